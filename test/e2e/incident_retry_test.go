package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/test/harness"
)

// retryGang starts a gang of two, of which one member is stuck on a faulty node, and then adds a spare node.
func retryGang(e *harness.Env, cause, handle, value string, policies ...vcbatch.LifecyclePolicy) (job *batch.Job, healthy, stuck *corev1.Pod) {
	e.T.Helper()
	nodes := e.AddNodes(2, "cpu=1")
	e.Annotate(nodes[1], handle, value)
	job = e.Job("a").MaxRetry(0).Policies(policies...).Task("w", 2).RunFor(sim.Forever).Create()
	e.AwaitIncident(job, cause)
	healthy, stuck = e.AwaitPods("a", 1, corev1.PodRunning)[0], e.AwaitPods("a", 1, corev1.PodPending)[0]
	e.AddNodes(1, "cpu=1")
	return job, healthy, stuck
}

func retryRecovers(e *harness.Env, job *batch.Job, faulty string) []*corev1.Pod {
	e.T.Helper()
	pods := e.AwaitPods("a", 2, corev1.PodRunning)
	e.Await(job, "runs with no incident", func() bool { return job.Status.State.Phase == vcbatch.Running && len(job.Status.Incidents) == 0 })
	if job.Status.RetryCount != 0 || job.Status.Disruptions != 1 {
		e.T.Errorf("spent %d retries and %d disruptions, want 0 and 1", job.Status.RetryCount, job.Status.Disruptions)
	}
	if pods[0].Spec.NodeName == faulty || pods[1].Spec.NodeName == faulty {
		e.T.Errorf("a pod is on %s again", faulty)
	}
	return pods
}

func TestRetryReplacesOnlyTheStuckPodOnAnotherNode(t *testing.T) {
	t.Parallel()
	// Fail means Retry here, as the other pod of the task has started.
	for _, action := range []basalt.Action{basalt.ActionRetry, basalt.ActionFail} {
		t.Run(string(action), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			job, healthy, stuck := retryGang(e, "network.sandbox", sim.Stuck, incidentBrokenCNI)
			e.FailurePolicy("default", incidentRule("network.*", "2s", action))
			if pods := retryRecovers(e, job, stuck.Spec.NodeName); pods[0].UID != healthy.UID && pods[1].UID != healthy.UID {
				t.Error("the healthy pod was replaced too")
			}
		})
	}
}

func TestRetryRestartsTheAttemptWhereThePoliciesAsk(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	job, healthy, stuck := retryGang(e, "network.sandbox", sim.Stuck, incidentBrokenCNI, vcbatch.LifecyclePolicy{Event: vcbus.PodEvictedEvent, Action: vcbus.RestartJobAction})
	e.FailurePolicy("default", incidentRule("network.*", "2s", basalt.ActionRetry))
	e.AwaitGone(healthy)
	retryRecovers(e, job, stuck.Spec.NodeName)
	if past := job.Status.Attempts; len(past) != 1 || past[0].Reason != "network.sandbox" || past[0].Charge != batch.ChargeDisruption {
		t.Errorf("got the attempts %+v, want one, ended by network.sandbox and charged as a disruption", past)
	}
}

func TestASpentDisruptionBudgetFailsTheJobWithTheCause(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	bus := e.Record()
	e.Create(&basalt.FailurePolicy{ObjectMeta: e.Meta("default"), Spec: basalt.FailurePolicySpec{
		MaxDisruptions: new(int32(1)), Rules: []basalt.FailureRule{incidentRule("network.sandbox", "2s", basalt.ActionRetry)},
	}})
	job := e.Job("a").Task("w", 3).AnnotatePods(sim.Stuck, incidentBrokenCNI).Create()
	incidentFails(e, job, "network.sandbox", "budget")
	bus.Await("job.failed", "a")
	if expired := bus.Messages("incident.expired", "a"); len(expired) != 2 {
		t.Errorf("%d incidents expired, want one that was retried and one that ended the job", len(expired))
	}
}

func TestAPodThatItsNodeIgnoresIsRetriedElsewhere(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	// Without the label nothing plays the node's kubelet.
	silent := e.AddNodes(1, "")[0]
	e.Patch(silent, `{"metadata":{"labels":{"`+sim.NodeLabel+`":null}}}`)
	e.FailurePolicy("default", incidentRule("node.no-status", "6s", basalt.ActionRetry))
	job := e.Job("a").MaxRetry(0).Task("w", 1).EditPod(func(pod *corev1.PodSpec) { pod.TerminationGracePeriodSeconds = new(int64(0)) }).Create()
	e.AwaitIncident(job, "node.no-status")
	e.AddNodes(1, "")
	e.AwaitPhase(job, vcbatch.Completed)
	if job.Status.RetryCount != 0 {
		t.Errorf("spent %d retries, want none", job.Status.RetryCount)
	}
}

func TestAPodStuckTerminatingOnALostNodeIsForcedOff(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	lost := e.AddNodes(1, "")[0]
	e.FailurePolicy("default", incidentRule("pod.stuck-terminating", "3s", basalt.ActionRetry))
	job := e.Job("a").MaxRetry(0).Task("w", 1).RunFor(sim.Forever).EditPod(func(pod *corev1.PodSpec) { pod.TerminationGracePeriodSeconds = new(int64(1)) }).Create()
	pod := e.AwaitPods("a", 1, corev1.PodRunning)[0]
	e.AddNodes(1, "")
	e.Annotate(lost, sim.Down, "true")
	e.AwaitIncident(job, "node.not-ready")
	e.Delete(pod)
	e.AwaitIncident(job, "pod.stuck-terminating")
	e.AwaitGone(pod)
	e.AwaitPods("a", 1, corev1.PodRunning)
	if e.Get(job); job.Status.RetryCount != 0 || job.Status.Disruptions != 1 {
		t.Errorf("spent %d retries and %d disruptions, want 0 and 1", job.Status.RetryCount, job.Status.Disruptions)
	}
}
