package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/pkg/history"
	"github.com/basalt-sh/basalt/test/harness"
)

func boundAt(pod *corev1.Pod) time.Time {
	at := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	return pod.Status.Conditions[at].LastTransitionTime.Time
}

// heldUntil is the seconds for which the pods have been bound, all together, at a time.
func heldUntil(at time.Time, pods ...*corev1.Pod) (seconds float64) {
	for _, pod := range pods {
		seconds += at.Truncate(time.Second).Sub(boundAt(pod)).Seconds()
	}
	return seconds
}

// awaitHeld lets running pods hold their nodes long enough to count.
func awaitHeld(e *harness.Env, job string, count int) []*corev1.Pod {
	pods := e.AwaitPods(job, count, corev1.PodRunning)
	e.Eventually("the pods to have run for a while", func() bool { return heldUntil(time.Now(), pods...) >= float64(3*count) })
	return pods
}

func secondsOf(job history.Job, outcome events.Outcome, resource string) (seconds float64) {
	for _, period := range job.Usage.Periods {
		if period.Outcome == outcome {
			seconds += period.ResourceSeconds[resource]
		}
	}
	return seconds
}

func TestHistoryTellsWhatABrokenNodeCostAJobThatIsGone(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(3, "cpu=4,nvidia.com/gpu=4")
	bus, class := e.Record(), e.PriorityClass(7)
	job := e.Job("train").Label("model", "big").Policies(vcbatch.LifecyclePolicy{Event: vcbus.PodFailedEvent, Action: vcbus.RestartJobAction}).
		Task("w", 2).Requests("cpu=1,nvidia.com/gpu=4").RunFor(sim.Forever).RestartPolicy(corev1.RestartPolicyNever).
		Edit(func(job *batch.Job) { job.Spec.PriorityClassName = class }).Create()
	first := awaitHeld(e, "train", 2)
	before := time.Now()
	die(e, first[0], eccLog)
	bus.Await("job.restarted", "train")
	after := time.Now()
	e.Await(job, "to run again", func() bool { return job.Status.Attempt == 2 && job.Status.Running == 2 })
	for _, pod := range awaitHeld(e, "train", 2) {
		e.Exit(pod, 0)
	}
	e.AwaitPhase(job, vcbatch.Completed)
	var useful float64
	for _, pod := range e.AwaitPods("train", 2, corev1.PodSucceeded) {
		useful += 4 * heldUntil(pod.Status.ContainerStatuses[0].State.Terminated.FinishedAt.Time, pod)
	}
	var final events.Job
	e.Must(bus.Await("job.completed", "train").DataAs(&final))
	e.Delete(job)
	bus.Await("job.deleted", "train")

	const gpu = string(sim.GPU)
	recorded, broken := e.AwaitRecord("train", "Completed"), first[0].Spec.NodeName
	lost := secondsOf(recorded, events.OutcomeHardware, gpu)
	if got := secondsOf(recorded, events.OutcomeUseful, gpu); got != useful || lost < 4*heldUntil(before, first...) || lost > 4*heldUntil(after, first...) {
		t.Errorf("%g GPU-seconds were useful and %g lost, want %g and about %g", got, lost, useful, 4*heldUntil(before, first...))
	}
	if final.Usage.ResourceSeconds[gpu] != useful+lost || final.Submitter != "admin" || final.Priority != 7 || final.Requests[gpu] != 8 || final.Labels["model"] != "big" {
		t.Errorf("the final event has %+v and %+v", final.Submission, final.Usage)
	}
	if attempt := recorded.Attempts[0]; len(recorded.Attempts) != 2 || attempt.Diagnosis.Cause != "gpu.ecc" || !slices.Contains(attempt.Nodes, broken) || attempt.NodeCount != 2 {
		t.Errorf("the attempts are %+v", recorded.Attempts)
	}
	if text, _ := json.Marshal(recorded); strings.Contains(string(text), "uncorrectable") {
		t.Errorf("history has a line of the log: %s", text)
	}
	report, err := e.History(e.Config).Report(e.Ctx, history.ReportQuery{Filter: history.Filter{Namespace: e.Namespace}, By: history.ByNode})
	e.Must(err)
	if len(report.Rows) != 2 || report.Rows[1].Key != broken || math.Abs(report.Rows[1].Resources[gpu].Hours[events.OutcomeHardware]*3600-lost) > 1e-6 {
		t.Errorf("the report is %+v, want %g GPU-seconds lost to %s", report.Rows, lost, broken)
	}
}

func TestHistoryCountsAJobThatIsScaledSuspendedAndDeleted(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=4")
	job := e.Job("elastic").Task("w", 3).RunFor(sim.Forever).Create()
	var least, most float64
	// stop notes that a change, and the wait for it, ends the time of some pods.
	stop := func(pods []*corev1.Pod, change func()) {
		least += heldUntil(time.Now(), pods...)
		change()
		most += heldUntil(time.Now(), pods...)
	}
	pods := awaitHeld(e, "elastic", 3)
	stop(pods[2:], func() {
		e.Must(e.Client.Patch(e.Ctx, job, client.RawPatch("application/json-patch+json", []byte(`[{"op":"replace","path":"/spec/tasks/0/replicas","value":2}]`))))
		e.AwaitPods("elastic", 2, corev1.PodRunning)
	})
	stop(pods[:2], func() {
		e.Annotate(job, basalt.SuspendAnnotation, "true")
		e.AwaitPhase(job, vcbatch.Aborted)
	})
	e.Annotate(job, basalt.SuspendAnnotation, "false")
	var recorded history.Job
	stop(awaitHeld(e, "elastic", 2), func() {
		e.Delete(job, client.PropagationPolicy(metav1.DeletePropagationForeground))
		recorded = e.AwaitRecord("elastic", history.PhaseDeleted)
	})
	if got := secondsOf(recorded, events.OutcomeStopped, "cpu"); got < least || got > most || got != recorded.Usage.ResourceSeconds["cpu"] || recorded.Usage.Incomplete || len(recorded.Attempts) != 2 {
		t.Errorf("want from %g to %g CPU-seconds, all stopped, in two attempts: %+v", least, most, recorded)
	}
}

func TestHistoryKnowsWhoSubmittedAJobWhateverItClaims(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=4")
	user, tenant := e.Unique("user"), tenantOf(e)
	job := tenant.Job("own").Annotate(basalt.SubmitterAnnotation, "someone-else").Task("w", 1).RunFor(sim.Forever).Create()
	for _, value := range []string{`"someone-else"`, "null"} {
		e.Patch(job, fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, basalt.SubmitterAnnotation, value))
		if e.Get(job); job.Annotations[basalt.SubmitterAnnotation] != user {
			t.Errorf("after an edit to %s, the submitter is %q", value, job.Annotations[basalt.SubmitterAnnotation])
		}
	}
	if got := e.AwaitRecord("own", "Running").Submitter; got != user {
		t.Errorf("the submitter is recorded as %q", got)
	}

	claims := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: e.Namespace, Name: name, Labels: map[string]string{"team": "vision"}, Annotations: map[string]string{basalt.SubmitterAnnotation: "someone-else"}}
	}
	spec := e.Job("step").Task("w", 1).RunFor("0s").Build().Spec
	flow := &flowapi.JobFlow{ObjectMeta: claims("flow"), Spec: vcflow.JobFlowSpec{Flows: harness.Steps("step")}}
	cron := &batch.CronJob{ObjectMeta: claims("cron"), Spec: vcbatch.CronJobSpec{Schedule: "0 0 1 1 *", JobTemplate: vcbatch.JobTemplateSpec{Spec: spec}}}
	admissionClient(e, func(config *rest.Config) {
		config.Impersonate = rest.ImpersonationConfig{UserName: "researcher", Groups: []string{"system:masters"}}
	}).Create(&flowapi.JobTemplate{ObjectMeta: claims("step"), Spec: spec}, flow, cron)
	if step := e.AwaitRecord("flow-step", "Completed"); step.Submitter != "researcher" || step.Flow.Name != "flow" || step.Flow.Labels["team"] != "vision" {
		t.Errorf("the step was submitted by %q for %+v", step.Submitter, step.Flow)
	}
	if e.Get(cron); cron.Annotations[basalt.SubmitterAnnotation] != "researcher" {
		t.Errorf("the cron job's annotations are %v", cron.Annotations)
	}

	e.Get(flow)
	adopted := tenant.Job("adopted").Annotate(basalt.SubmitterAnnotation, "researcher").Task("w", 1).Edit(func(job *batch.Job) {
		job.OwnerReferences = []metav1.OwnerReference{{APIVersion: flowapi.GroupVersion().String(), Kind: "JobFlow", Name: flow.Name, UID: flow.UID, Controller: new(true)}}
	}).Create()
	if got := adopted.Annotations[basalt.SubmitterAnnotation]; got != user {
		t.Errorf("a Job that names a flow as its owner was submitted by %q", got)
	}
}

func TestHistoryRecordsAnotherOperatorsGang(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=4")
	group := e.Group("bert", vcscheduling.PodGroupSpec{MinMember: 2, MinResources: new(harness.Resources("cpu=2"))})
	e.Members("bert", "worker", 2)
	started := e.AwaitRecord("bert", "Running").StartedAt
	awaitHeld(e, "", 2)
	e.Delete(group)
	gang := e.AwaitRecord("bert", history.PhaseEnded)
	if want := 2 * gang.EndedAt.Sub(started).Seconds(); gang.Gang != "bert" || want == 0 || secondsOf(gang, events.OutcomeUnknown, "cpu") != want {
		t.Errorf("want %g CPU-seconds of unknown outcome: %+v", want, gang)
	}
}
