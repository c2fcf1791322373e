package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/harness"
)

func flowEnv(t *testing.T) *harness.Env {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=8")
	return e
}

// flowJob waits for a step's Job.
func flowJob(e *harness.Env, name string) *batch.Job {
	e.T.Helper()
	job := &batch.Job{ObjectMeta: e.Meta(name)}
	e.Await(job, "to exist", func() bool { return true })
	return job
}

func flowCommand(e *harness.Env, job *batch.Job, action vcbus.Action) {
	e.T.Helper()
	e.Create(&bus.Command{
		ObjectMeta: metav1.ObjectMeta{GenerateName: job.Name + "-"}, Action: string(action),
		Target: metav1.NewControllerRef(job, batch.GroupVersion().WithKind("Job")),
	})
}

func TestFlowExampleRunsInOrderAndCleansUp(t *testing.T) {
	e := flowEnv(t)
	heard := e.Record()
	e.ApplyFile("examples/flows/pipeline.yaml")
	flow := &flowapi.JobFlow{ObjectMeta: e.Meta("pipeline")}
	e.AwaitFlow(flow, "Succeed fetch=Succeeded clean=Succeeded train=Succeeded baseline=Succeeded report=Succeeded")

	e.Eventually("the Jobs to be deleted", func() bool {
		var jobs batch.JobList
		e.Must(e.Client.List(e.Ctx, &jobs, client.InNamespace(e.Namespace)))
		return len(jobs.Items) == 0
	})
	for _, step := range flow.Spec.Flows {
		created := heard.Await("job.created", "pipeline-"+step.Name)
		heard.Await("job.completed", "pipeline-"+step.Name)
		for _, target := range ptr.Deref(step.DependsOn, vcflow.DependsOn{}).Targets {
			if done := heard.Await("job.completed", "pipeline-"+target); created.Time().Before(done.Time()) {
				t.Errorf("%s was created before %s completed", step.Name, target)
			}
		}
	}
	heard.Await("flow.succeeded", "pipeline")
	if got := harness.Kinds(heard.Messages("flow.", "")); !slices.Equal(got, []string{"flow.started", "flow.succeeded"}) {
		t.Errorf("heard %v", got)
	}
	e.Await(flow, "to empty its outbox", func() bool { return len(flow.Status.Outbox.Unsent) == 0 })
	if s := flow.Status; len(s.CompletedJobs) != 5 || len(s.JobStatusList) != 5 || s.Conditions["pipeline-train"].Phase != vcbatch.Completed {
		t.Errorf("Volcano's fields forget the deleted Jobs: %+v", s.JobFlowStatus)
	}
	version := flow.ResourceVersion
	e.Holds(flow, "unwritten", time.Second, func() bool { return flow.ResourceVersion == version })
}

func TestFlowFailsNamingTheStepHoweverItEnds(t *testing.T) {
	for name, c := range map[string]struct {
		end    func(*harness.Env, *batch.Job)
		listed func(*vcflow.JobFlowStatus) []string
	}{
		"failed": {
			func(e *harness.Env, job *batch.Job) { e.Exit(e.Pods(job.Name)[0], 3) },
			func(s *vcflow.JobFlowStatus) []string { return s.FailedJobs },
		},
		"terminated": {
			func(e *harness.Env, job *batch.Job) { flowCommand(e, job, vcbus.TerminateJobAction) },
			func(s *vcflow.JobFlowStatus) []string { return s.TerminatedJobs },
		},
		"deleted": {
			func(e *harness.Env, job *batch.Job) { e.Delete(job) },
			func(s *vcflow.JobFlowStatus) []string { return s.FailedJobs },
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := flowEnv(t)
			heard := e.Record()
			e.Job("a").Task("main", 1).RunFor("forever").RestartPolicy(corev1.RestartPolicyNever).CreateTemplate()
			e.QuickTemplates("b")
			flow := e.Flow("f", "a b:a")
			e.AwaitFlow(flow, "Running a=Running b=Waiting")

			c.end(e, flowJob(e, "f-a"))
			e.AwaitFlow(flow, "Failed a=Failed b=Skipped")
			cause := flow.Status.Steps[0].Reason
			if want := fmt.Sprintf("step a failed (%s)", cause); cause == "" || !strings.HasPrefix(flow.Status.Message, want) || !strings.HasSuffix(flow.Status.Message, "skipped: b") {
				t.Errorf("the message is %q", flow.Status.Message)
			}
			if got := c.listed(&flow.Status.JobFlowStatus); !slices.Equal(got, []string{"f-a"}) {
				t.Errorf("the Job is not in its list: %+v", flow.Status.JobFlowStatus)
			}
			var data events.Flow
			e.Must(heard.Await("flow.failed", "f").DataAs(&data))
			if data.Step != "a" || data.Reason != cause {
				t.Errorf("the event says %+v", data)
			}
		})
	}
}

func TestFlowWaitsForAnAbortedStepToBeResumed(t *testing.T) {
	e := flowEnv(t)
	e.Job("a").Task("main", 1).RunFor("forever").CreateTemplate()
	e.QuickTemplates("b")
	flow := e.Flow("f", "a b:a")
	job := flowJob(e, "f-a")
	e.AwaitPhase(job, vcbatch.Running)

	flowCommand(e, job, vcbus.AbortJobAction)
	e.AwaitPhase(job, vcbatch.Aborted)
	e.Await(flow, "to name the aborted step", func() bool {
		return flow.Status.Reason == "JobAborted" && strings.Contains(flow.Status.Message, "step a: Job f-a is Aborted; resume it")
	})
	flowCommand(e, job, vcbus.ResumeJobAction)
	e.Exit(e.AwaitPods("f-a", 1, corev1.PodRunning)[0], 0)
	e.AwaitFlow(flow, "Succeed a=Succeeded b=Succeeded")
}

func TestFlowWaitsForALateTemplateAndTakesNewSteps(t *testing.T) {
	e := flowEnv(t)
	e.QuickTemplates("a", "c")
	flow := e.Flow("f", "a b:a")
	e.AwaitFlow(flow, "Running a=Succeeded b=Waiting")
	if flow.Status.Reason != "TemplateNotFound" || !strings.Contains(flow.Status.Message, `JobTemplate "b" does not exist`) {
		t.Errorf("the status says %s: %s", flow.Status.Reason, flow.Status.Message)
	}

	e.Patch(flow, `{"spec":{"flows":[{"name":"a"},{"name":"b","dependsOn":{"targets":["c"]}},{"name":"c"}]}}`)
	e.AwaitFlow(flow, "Running a=Succeeded b=Waiting c=Succeeded")
	e.QuickTemplates("b")
	e.AwaitFlow(flow, "Succeed a=Succeeded b=Succeeded c=Succeeded")

	template := &flowapi.JobTemplate{ObjectMeta: e.Meta("b")}
	e.Await(template, "to list its Job", func() bool { return slices.Equal(template.Status.JobDependsOnList, []string{"f-b"}) })
	job := flowJob(e, "f-b")
	e.Delete(flow)
	e.AwaitGone(job)
}

func TestFlowStepRemovedByItsTTLDoesNotRunAgain(t *testing.T) {
	e := flowEnv(t)
	heard := e.Record()
	e.Job("a").Edit(func(job *batch.Job) { job.Spec.TTLSecondsAfterFinished = ptr.To[int32](0) }).Task("main", 1).RunFor("0s").CreateTemplate()
	flow := e.Flow("f", "a b:a")
	e.AwaitFlow(flow, "Running a=Succeeded b=Waiting")
	e.AwaitGone(&batch.Job{ObjectMeta: e.Meta("f-a")})

	e.QuickTemplates("b")
	e.AwaitFlow(flow, "Succeed a=Succeeded b=Succeeded")
	heard.Await("job.completed", "f-b")
	if runs := len(heard.Messages("job.created", "f-a")); runs != 1 {
		t.Errorf("a ran %d times", runs)
	}
}

func TestFlowShowsTheIncidentOfARunningStep(t *testing.T) {
	e := flowEnv(t)
	e.Job("a").Task("main", 1).Image("missing.example/app:1").CreateTemplate()
	e.QuickTemplates("b")
	flow := e.Flow("f", "a b:a")
	e.Await(flow, "to show the incident", func() bool {
		return flow.Status.Reason == "image.not-found" && strings.Contains(flow.Status.Message, "missing.example/app:1")
	})
	if got := flow.Status.Steps[1].Message; got != "waits for a" {
		t.Errorf("b says %q", got)
	}
}

func TestFlowPatchChangesOnlyWhatItNames(t *testing.T) {
	e := flowEnv(t)
	e.Apply(`
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata: {name: a, labels: {basalt.sh/failure-policy: patient, team: x}}
spec:
  queue: $NAMESPACE
  maxRetry: 0
  tasks:
    - {name: ps, replicas: 1, template: {spec: {containers: [{name: main, image: "app:1"}]}}}
    - name: worker
      replicas: 1
      template: {spec: {containers: [{name: main, image: "app:1", ports: [{containerPort: 53, protocol: UDP}]}]}}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata: {name: b}
spec:
  maxRetry: 7
  tasks: [{name: main, replicas: 1, template: {spec: {containers: [{name: main, image: "app:1"}]}}}]
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: $NAMESPACE}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobFlow
metadata: {name: f}
spec:
  flows:
    - name: a
      patch:
        jobSpec:
          tasks:
            - name: worker
              replicas: 3
              template: {spec: {containers: [{name: main, args: [--fast], ports: [{containerPort: 53, name: dns}]}]}}
    - {name: b, patch: {jobSpec: {maxRetry: 0}}}
`)
	a, b := flowJob(e, "f-a"), flowJob(e, "f-b")
	worker := a.Spec.Tasks[1].Template.Spec.Containers[0]
	got := fmt.Sprintln(a.Spec.Queue == e.Namespace, a.Spec.MaxRetry, b.Spec.MaxRetry, a.Spec.Tasks[0].Replicas, a.Spec.Tasks[1].Replicas,
		worker.Image, worker.Args, worker.Ports[0].Name, worker.Ports[0].Protocol)
	if want := "true 0 0 1 3 app:1 [--fast] dns UDP\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	if diff := cmp.Diff(map[string]string{
		"basalt.sh/failure-policy": "patient", "volcano.sh/createdByJobFlow": e.Namespace + ".f", "volcano.sh/createdByJobTemplate": e.Namespace + ".a",
	}, a.Labels); diff != "" {
		t.Errorf("labels (-want +got):\n%s", diff)
	}
}

func TestFlowWaitsForAJobThatHasItsStepsName(t *testing.T) {
	e := flowEnv(t)
	squatter := e.Job("f-a").Task("main", 1).RunFor("0s").Create()
	e.AwaitPhase(squatter, vcbatch.Completed)
	e.QuickTemplates("a")
	flow := e.Flow("f", "a")
	e.Await(flow, "to say that the name is taken", func() bool { return strings.Contains(flow.Status.Message, "belongs to something else") })
	e.Delete(squatter)
	e.AwaitFlow(flow, "Succeed a=Succeeded")
}

func TestFlowWithACycleIsRefused(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	for graph, want := range map[string]string{"a:b b:a c:b d:b e:c,d": "a -> b -> a", "a b:nowhere": "nowhere"} {
		err := e.TryCreate(&flowapi.JobFlow{ObjectMeta: e.Meta("f"), Spec: vcflow.JobFlowSpec{Flows: harness.Steps(graph)}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal that says %q", graph, err, want)
		}
	}
}

func TestDurationThatNoClientCouldDecodeIsNotStored(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	for duration, stored := range map[string]bool{"1h30m": true, "0.5s": true, "soon": false, "10": false, "99999999999h": false} {
		flow := &unstructured.Unstructured{}
		e.Must(flow.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "flow.volcano.sh/v1alpha1", "kind": "JobFlow", "metadata": {"name": "f"},
			"spec": {"flows": [{"name": "a", "patch": {"jobSpec": {"runningEstimate": %q}}}]}}`, duration)))
		if err := e.TryCreate(flow, client.DryRunAll); (err == nil) != stored {
			t.Errorf("%s: got %v", duration, err)
		}
	}
}
