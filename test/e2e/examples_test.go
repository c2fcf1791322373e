package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	"github.com/basalt-sh/basalt/internal/validation"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	flow "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	"github.com/basalt-sh/basalt/test/harness"
)

// exampleRefusal matches the comments in which an invalid example names the fields at fault.
var exampleRefusal = regexp.MustCompile(`(?m)^# Refused: (.+)$`)

func eachExample(t *testing.T, folder string, run func(e *harness.Env, text string)) {
	files, err := filepath.Glob(harness.RepoPath("examples", folder, "*.yaml"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no examples in %s: %v", folder, err)
	}
	for _, file := range files {
		t.Run(folder+"/"+filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			text, err := os.ReadFile(file)
			e.Must(err)
			run(e, string(text))
		})
	}
}

// The demo's examples are meant to get into trouble, and the demo checks them.
func TestExamples(t *testing.T) {
	t.Parallel()
	for _, folder := range []string{"jobs", "training", "queues", "flows", "cron"} {
		eachExample(t, folder, func(e *harness.Env, text string) {
			e.AddNodes(1, "cpu=8,memory=16Gi")
			objects := e.Apply(text)
			for _, object := range objects {
				exampleAwait(e, object)
			}
			ours := slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool { return !validation.IsKind(object.GetKind()) })
			for _, report := range validation.CheckAll(ours) {
				if len(report.Errors) > 0 || len(report.Warnings) > 0 {
					e.T.Errorf("lint finds fault: %+v", report)
				}
			}
		})
	}
	eachExample(t, "invalid", func(e *harness.Env, text string) {
		var fields []string
		for _, match := range exampleRefusal.FindAllStringSubmatch(text, -1) {
			fields = append(fields, match[1])
		}
		_, err := e.TryApply(text)
		admissionRefuses(e, err, fields...)
	})
}

func exampleAwait(e *harness.Env, object *unstructured.Unstructured) {
	e.T.Helper()
	switch meta := e.Meta(object.GetName()); object.GetKind() {
	case "Job":
		job, phase := &batch.Job{ObjectMeta: meta}, vcbatch.Completed
		e.Get(job)
		if _, endless := job.Spec.Plugins["ray"]; endless {
			phase = vcbatch.Running
		}
		e.AwaitPhase(job, phase)
	case "JobFlow":
		jobFlow := &flow.JobFlow{ObjectMeta: meta}
		e.Await(jobFlow, "to succeed", func() bool { return jobFlow.Status.State.Phase == vcflow.Succeed })
	case "Deployment":
		deployment := &appsv1.Deployment{ObjectMeta: meta}
		e.Await(deployment, "to be ready", func() bool { return deployment.Status.ReadyReplicas == *deployment.Spec.Replicas })
	}
}
