package lifecycle_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/incident"
)

// These tests are about a diagnosis that meets something else: a preemption, a timer, an incident or a log that cannot be read.

func TestAPodWhoseLogCannotBeReadIsNoVictim(t *testing.T) {
	w := newWorld(t, task("w", 2), on(vcbus.PodFailedEvent, vcbus.RestartPodAction))
	w.runAll()
	w.die("j-w-0", unreadableLog)
	w.runAll()
	w.wait(time.Minute)
	w.die("j-w-1", unreadableLog)
	w.runAll()
	w.expectVerdict(verdict{vcbatch.Running, 2, 0, basalt.BlameUnknown, "j-w-1", ""})
}

func TestNoEndingRuleFailsAJobForAPreemptedPeer(t *testing.T) {
	w := newWorld(t, task("w", 2), on(vcbus.PodFailedEvent, vcbus.RestartJobAction))
	w.failurePolicy("endings: [{exitCode: 1, action: Fail}]")
	w.runAll()
	w.pod("j-w-1").Annotations[basalt.EvictedForAnnotation] = basalt.EvictedForPreemption
	w.delete("j-w-1")
	w.wait(20 * time.Second)
	w.die("j-w-0", victimLog)
	w.runAll()
	w.expect(state{phase: vcbatch.Running, pods: 2})
	w.expectMade("j-w-0", 2)
}

func TestAPolicysTimeoutDoesNotForgetTheBrokenNodeOfALongRun(t *testing.T) {
	w := newWorld(t, task("w", 2), onAfter(vcbus.PodFailedEvent, vcbus.RestartJobAction, time.Minute))
	w.runAll()
	w.job.Status.ExcludeNodes = []string{"mended-long-ago"}
	w.wait(2 * time.Hour)
	w.die("j-w-1", eccLog)
	w.wait(61 * time.Second)
	w.expectVerdict(verdict{vcbatch.Restarting, 0, 1, basalt.BlameHardware, "j-w-1", "node-of-j-w-1"})
}

func TestAHungCulpritLeavesItsNodeAfterAPolicysTimeout(t *testing.T) {
	w := newWorld(t, task("w", 3), onAfter(vcbus.PodFailedEvent, vcbus.RestartPodAction, time.Minute))
	w.runAll()
	w.pod("j-w-2").Annotations[logKey] = eccLog
	w.die("j-w-0", victimLog)
	w.wait(61 * time.Second)
	w.runAll()
	w.expectVerdict(verdict{vcbatch.Running, 0, 1, basalt.BlameHardware, "j-w-2", "node-of-j-w-2"})
	w.expectMade("j-w-2", 2)
}

func TestARetryForAnUnhealthyNodeExcludesIt(t *testing.T) {
	w := newWorld(t, task("w", 2))
	w.runAll()
	w.input.Incidents.Verdicts = []incident.Verdict{{
		Incident: basalt.Incident{Cause: string(diagnosis.NodeUnhealthy)}, Action: basalt.ActionRetry, Pods: []*corev1.Pod{w.pod("j-w-1")},
	}}
	w.runAll()
	w.expectVerdict(verdict{phase: vcbatch.Running, disruptions: 1, excluded: "node-of-j-w-1"})
}

func TestAStallIsPutDownToThePodThatHoldsTheGangUp(t *testing.T) {
	const culprit, node = "j-w-1", "node-of-j-w-1"
	for name, c := range map[string]struct {
		action basalt.Action
		log    string
		node   diagnosis.Cause
		want   verdict
	}{
		"a broken GPU":           {action: basalt.ActionRetry, log: eccLog, want: verdict{vcbatch.Restarting, 0, 1, basalt.BlameHardware, culprit, node}},
		"a node that reports it": {action: basalt.ActionRetry, node: diagnosis.NodeUnhealthy, want: verdict{vcbatch.Restarting, 0, 1, basalt.BlameHardware, culprit, node}},
		"a bug":                  {action: basalt.ActionFail, log: bugLog, want: verdict{vcbatch.Failed, 0, 0, basalt.BlameWorkload, culprit, ""}},
		"an outlived error":      {action: basalt.ActionRetry, log: eccLog + "step 1\nstep 2\n", want: verdict{phase: vcbatch.Restarting, disruptions: 1}},
		"a mark for maintenance": {action: basalt.ActionRetry, node: diagnosis.NodeMaintenance, want: verdict{phase: vcbatch.Restarting, disruptions: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, task("w", 3))
			w.runAll()
			w.pod(culprit).Annotations[logKey] = c.log
			w.report(culprit, c.node)
			w.input.Incidents.Verdicts = []incident.Verdict{{Incident: basalt.Incident{Cause: string(diagnosis.JobStalled)}, Action: c.action, Pods: w.podList()}}
			w.expectVerdict(c.want)
			if reason := w.job.Status.Attempts[0].Reason; reason != string(diagnosis.JobStalled) {
				t.Errorf("the attempt's reason is %s", reason)
			}
		})
	}
}

func TestAStallIsPutDownToAPodThatFailedBeforeIt(t *testing.T) {
	w := newWorld(t, task("w", 3))
	w.runAll()
	w.die("j-w-1", eccLog)
	w.wait(time.Minute)
	w.pod("j-w-0").Annotations[logKey] = victimLog
	w.input.Incidents.Verdicts = []incident.Verdict{{Incident: basalt.Incident{Cause: string(diagnosis.JobStalled)}, Action: basalt.ActionRetry, Pods: w.podList()}}
	w.expectVerdict(verdict{vcbatch.Restarting, 0, 1, basalt.BlameHardware, "j-w-1", "node-of-j-w-1"})
}

func TestARetryOfRunningPodsSpendsMaxRetryOnceTheDisruptionBudgetIsGone(t *testing.T) {
	for cause, retries := range map[diagnosis.Cause]int32{
		diagnosis.JobStalled: 1, diagnosis.NodeUnhealthy: 1, diagnosis.NodeMaintenance: 1,
		// A rule for a pod that cannot start fails the job, as it always has.
		diagnosis.ImageRateLimited: 0,
	} {
		for kind, ofKind := range map[string]option{"gang": minAvailable(1), "sweep": sweep(1)} {
			t.Run(string(cause)+" of a "+kind, func(t *testing.T) {
				w := newWorld(t, ofKind, maxRetry(1), task("w", 1))
				w.failurePolicy("maxDisruptions: 1")
				for range 2 + retries {
					w.runTrials()
					w.wait(time.Minute)
					w.verdictOn(basalt.ActionRetry, string(cause), "j-w-0")
				}
				if got := w.state(); got.phase != vcbatch.Failed || got.reason != string(cause) || got.disruptions != 1 || got.retries != retries {
					t.Errorf("got %+v, want a failure after one disruption and %d retries", got, retries)
				}
			})
		}
	}
}

func TestTheTimeOfAStallDoesNotRefillTheDisruptionBudget(t *testing.T) {
	w := newWorld(t, task("w", 1))
	w.failurePolicy("maxDisruptions: 1")
	for range 2 {
		w.runAll()
		w.wait(2 * time.Hour)
		w.input.Incidents.Verdicts = []incident.Verdict{{
			Incident: basalt.Incident{Cause: string(diagnosis.JobStalled)}, Action: basalt.ActionRetry, Pods: w.podList(), Idle: 2 * time.Hour,
		}}
		w.settle()
	}
	w.expectVerdict(verdict{phase: vcbatch.Restarting, retries: 1, disruptions: 1})
}

func TestATerminationMessageIsPublishedUnlessItMayBeTheLog(t *testing.T) {
	for policy, published := range map[corev1.TerminationMessagePolicy]bool{
		corev1.TerminationMessageReadFile: true, corev1.TerminationMessageFallbackToLogsOnError: false,
	} {
		w := newWorld(t, task("w", 1, func(spec *vcbatch.TaskSpec) { spec.Template.Spec.Containers[0].TerminationMessagePolicy = policy }))
		w.runAll()
		w.die("j-w-0", bugLog)
		w.pod("j-w-0").Status.ContainerStatuses[0].State.Terminated.Message = bugLog
		w.expectVerdict(verdict{vcbatch.Failed, 0, 0, basalt.BlameWorkload, "j-w-0", ""})
		unsent := w.job.Status.Outbox.Unsent
		if data := unsent[len(unsent)-1].Data; strings.Contains(data, "KeyError") != published {
			t.Errorf("under %s, job.failed has %s", policy, data)
		}
	}
}
