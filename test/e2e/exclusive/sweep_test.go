package exclusive

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/test/harness"
)

func schedulerPreemptsOneTrial(e *harness.Env) {
	e.AddNodes(1, "cpu=3")
	queue := e.Queue("q", vcscheduling.QueueSpec{}).Name
	sweep := schedulerJob(e, "search", queue, 3).Annotate(basalt.SweepAnnotation, "3").Requests("cpu=1").Create()
	before := e.AwaitPods("search", 3, corev1.PodRunning)

	urgent := schedulerJob(e, "urgent", queue, 1).Requests("cpu=1").Edit(schedulerUrgent(e)).Create()
	e.AwaitPhase(urgent, vcbatch.Running)
	e.Await(sweep, "to restart a trial", func() bool { return len(sweep.Status.Attempts) > 0 })
	e.Delete(urgent)

	replaced := slices.DeleteFunc(e.AwaitPods("search", 3, corev1.PodRunning), func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(before, func(old *corev1.Pod) bool { return old.UID == pod.UID })
	})
	if s := sweep.Status; len(replaced) != 1 || s.Attempts[0].Reason != "pod.preempted" || s.RetryCount+s.Disruptions > 0 {
		e.T.Errorf("%d pods were replaced, after %+v; want one, at no cost", len(replaced), s.Attempts)
	}
}

func TestEachTrialKeepsItsRetriesThroughACrashOfTheController(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "")
	sweep := e.Job("search").Annotate(basalt.SweepAnnotation, "10").MaxRetry(1).Task("w", 20).RunFor("0s").ExitCode(1).RestartPolicy(corev1.RestartPolicyNever).Create()
	e.Await(sweep, "to retry a trial", func() bool { return sweep.Status.RetryCount > 0 })
	e.Process("controller").Crash()
	e.AwaitPhase(sweep, vcbatch.Failed)
	if s := sweep.Status; s.RetryCount != 20 || s.Tasks[0].Failed != "0-19" {
		t.Errorf("got %d retries and %+v, want each trial retried once", s.RetryCount, s.Tasks)
	}
}

// storeSweeps gives the Job CRD the status fields of a sweep, or moves them aside as if it were older. The probe is any Job.
func storeSweeps(e *harness.Env, probe *batch.Job, stored bool) {
	e.T.Helper()
	const status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/"
	from, to := "", "Aside"
	if stored {
		from, to = to, from
	}
	var moves []string
	for _, field := range []string{status + "sweep", status + "tasks/items/properties/active"} {
		moves = append(moves, fmt.Sprintf(`{"op": "move", "from": %q, "path": %q}`, field+from, field+to))
	}
	crd := &unstructured.Unstructured{}
	crd.SetAPIVersion("apiextensions.k8s.io/v1")
	crd.SetKind("CustomResourceDefinition")
	crd.SetName("jobs.batch.volcano.sh")
	e.Must(e.Client.Patch(e.Ctx, crd, client.RawPatch(types.JSONPatchType, []byte("["+strings.Join(moves, ",")+"]"))))
	e.Eventually("the API server to take up the CRD", func() bool {
		tried := probe.DeepCopy()
		err := e.Client.Status().Patch(e.Ctx, tried, client.RawPatch(types.MergePatchType, []byte(`{"status": {"sweep": {}}}`)), client.DryRunAll)
		return err == nil && (tried.Status.Sweep != nil) == stored
	})
}

func TestASweepSaysThatItWaitsForANewerCRD(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "")
	probe := e.Job("probe").Task("w", 1).RunFor("0s").Create()
	storeSweeps(e, probe, false)
	upgrade := sync.OnceFunc(func() { storeSweeps(e, probe, true) })
	defer upgrade()

	sweep := e.Job("search").Annotate(basalt.SweepAnnotation, "2").Task("w", 3).RunFor("0s").Create()
	e.Await(sweep, "to say what it waits for", func() bool { return strings.Contains(sweep.Status.State.Message, "upgrade the CRDs") })
	upgrade()
	e.AwaitPhase(sweep, vcbatch.Completed)
}
