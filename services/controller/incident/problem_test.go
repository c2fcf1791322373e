package incident

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/internal/denial"
	"github.com/basalt-sh/basalt/internal/diagnosis"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

func TestAlternatingPullErrorsDoNotRestartTheClock(t *testing.T) {
	r := newRig(t)
	pod := r.pod("a")
	for range 5 {
		r.event(pod, "Pulling", pullingText)
		r.event(pod, "Failed", notFoundText)
		r.wait(pod, "ErrImagePull", notFoundText)
		r.pass(10 * time.Second)
		r.event(pod, "BackOff", backOffText)
		r.wait(pod, "ImagePullBackOff", backOffText)
		r.pass(10 * time.Second)
	}
	r.expectVerdict("image.not-found Fail", 90*time.Second, `image "registry.test/app:1"`, "not found", diagnosis.Lookup(diagnosis.ImageNotFound).Mend)
	r.expectChanges("opened image.not-found", "expired image.not-found")
	if r.writes != 2 {
		t.Errorf("the status was written %d times, want once to open and once to close", r.writes)
	}
}

func TestTheRegistrysLatestAnswerCounts(t *testing.T) {
	r := newRig(t)
	pod := r.pod("a")
	r.event(pod, "Failed", notFoundText)
	r.pass(30 * time.Second)
	for range 16 {
		r.event(pod, "Failed", throttledText)
		r.pass(30 * time.Second)
		r.event(pod, "Failed", unreachableText)
		r.pass(30 * time.Second)
	}
	r.expectVerdict("image.rate-limited Retry", 15*time.Minute+30*time.Second)
}

func TestStartUpRulesSpareAPodThatHasStarted(t *testing.T) {
	r := newRig(t)
	pod := r.pod("a")
	run(pod)
	r.event(pod, "FailedMount", secretMountText)
	r.wait(pod, "ErrImagePull", notFoundText)
	pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1}
	r.pass(time.Hour)
	r.expectOpen()
}

func TestAPodWithOneContainerUpHasNotStarted(t *testing.T) {
	r := newRig(t)
	pod := r.pod("a")
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "proxy"})
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{waiting("main", "ErrImagePull"), running("proxy")}
	failed, started := signalOf(pod, events.OriginEvent, "Failed", notFoundText, r.Now), signalOf(pod, events.OriginEvent, "Started", "", r.Now.Add(time.Second))
	failed.Container, started.Container = "main", "proxy"
	r.hear(failed)
	r.hear(started)
	r.pass(time.Hour)
	r.expectVerdict("image.not-found Fail", 90*time.Second)
}

func TestFailBecomesRetryOnceTheTaskHasStarted(t *testing.T) {
	r := newRig(t)
	r.Started = func(string) bool { return true }
	run(r.pod("a"))
	r.event(r.pod("b"), "Failed", notFoundText)
	r.pass(time.Hour)
	if verdict := r.expectVerdict("image.not-found Retry", 90*time.Second); len(verdict.Pods) != 1 || verdict.Pods[0].Name != "b" {
		t.Errorf("got %+v, want only b replaced", verdict)
	}
}

func TestClaims(t *testing.T) {
	const provisionText = `failed to provision volume with StorageClass "fast": rpc error: code = DeadlineExceeded desc = context deadline exceeded`
	t.Run("the message names the claim", func(t *testing.T) {
		r := newRig(t)
		pod, _ := r.podWithClaim("a")
		r.unschedulable(pod, unboundText)
		r.pass(time.Hour)
		r.expectVerdict("volume.claim-unbound Fail", 10*time.Minute, `PersistentVolumeClaim "data"`, unboundText, "StorageClass")
	})
	t.Run("binding closes the incident", func(t *testing.T) {
		r := newRig(t)
		pod, claim := r.podWithClaim("a")
		r.unschedulable(pod, unboundText)
		r.pass(9 * time.Minute)
		claim.Status.Phase = corev1.ClaimBound
		r.pass(time.Hour)
		r.expectChanges("opened volume.claim-unbound", "resolved volume.claim-unbound")
	})
	t.Run("the claim's own error is more specific", func(t *testing.T) {
		r := newRig(t)
		pod, claim := r.podWithClaim("a")
		r.event(claim, "ProvisioningFailed", provisionText)
		r.unschedulable(pod, unboundText)
		r.pass(time.Minute)
		r.expectOpen("volume.provision-retry Fail")

		r.setRules(basalt.FailureRule{Cause: "volume.claim-unbound", Timeout: "2m", Action: basalt.ActionFail})
		r.pass(time.Hour)
		r.expectVerdict("volume.claim-unbound Fail", 3*time.Minute, provisionText)
	})
	t.Run("waiting for room runs no claim's clock", func(t *testing.T) {
		r := newRig(t)
		pod, claim := r.podWithClaim("a")
		r.unschedulable(pod, unboundText)
		r.pass(9 * time.Minute)
		r.unschedulable(pod, noRoomText)
		r.event(claim, "ProvisioningFailed", provisionText)
		r.pass(24 * time.Hour)
		r.expectOpen("capacity.insufficient Wait")
	})
	t.Run("nor does waiting for the gang", func(t *testing.T) {
		r := newRig(t)
		pod, _ := r.podWithClaim("a")
		r.unschedulable(pod, unboundText)
		r.pass(9 * time.Minute)
		r.unschedulable(pod, "2/3 tasks in gang unschedulable: pod group is not ready")
		r.pass(24 * time.Hour)
		r.expectOpen("scheduling.gang Wait")
	})
	t.Run("silent provisioning has a deadline", func(t *testing.T) {
		r := newRig(t)
		_, claim := r.podWithClaim("a")
		r.pass(time.Hour)
		r.expectOpen()
		claim.Annotations = map[string]string{SelectedNodeAnnotation: "n1"}
		r.pass(time.Hour)
		r.expectVerdict("volume.claim-unbound Fail", 70*time.Minute, `"data"`)
	})
}

func TestRulesMatchAnySignalOfTheProblemButOnlyItsCause(t *testing.T) {
	for want, rule := range map[string]basalt.FailureRule{
		"image.not-found Wait": {Reason: "ImagePullBackOff", Action: basalt.ActionWait},
		"image.not-found Fail": {Class: "recoverable", Action: basalt.ActionWait},
	} {
		r := newRig(t, rule)
		pod := r.pod("a")
		r.event(pod, "Failed", notFoundText)
		r.wait(pod, "ImagePullBackOff", backOffText)
		r.pass(time.Second)
		r.expectOpen(want)
	}
}

func TestACrashLoopIsOneIncidentNamedForItsLatestExit(t *testing.T) {
	r := newRig(t)
	pod := r.pod("a")
	pod.Status.Phase = corev1.PodRunning
	exit := func(reason string) {
		r.Now = r.Now.Add(time.Minute)
		r.hear(signalOf(pod, events.OriginTerminated, reason, "", r.Now))
		r.pass(time.Second)
	}
	exit("Error")
	r.expectOpen()
	r.wait(pod, "CrashLoopBackOff", "back-off 10s restarting failed container")
	exit("OOMKilled")
	r.expectOpen("limit.oom-killed Wait")
	exit("Error")
	r.expectOpen("container.crash-backoff Wait")
	exit("OOMKilled")
	r.setRules(basalt.FailureRule{Cause: "container.crash-backoff", Timeout: "10m", Action: basalt.ActionFail})
	r.pass(time.Hour)
	r.expectVerdict("container.crash-backoff Fail", 13*time.Minute+2*time.Second)
}

func TestNoRuleTakesAnExitThatIsHeardBeforeThePodIsSeenToEnd(t *testing.T) {
	exited := corev1.ContainerStatus{Name: "main", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}}}
	for reason, cause := range map[string]string{"Error": "container.failed", "OOMKilled": "limit.oom-killed"} {
		for _, seen := range []corev1.ContainerStatus{waiting("main", "ContainerCreating"), exited} {
			for _, policy := range []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure} {
				r := newRig(t, basalt.FailureRule{Cause: cause, Action: basalt.ActionFail})
				pod := r.pod("a")
				pod.Spec.RestartPolicy, pod.Status.ContainerStatuses[0] = policy, seen
				r.hear(signalOf(pod, events.OriginTerminated, reason, "", r.Now))
				if r.pass(time.Minute); policy == corev1.RestartPolicyNever {
					r.expectOpen()
				} else {
					r.expectVerdict(cause+" Fail", 0)
				}
			}
		}
	}
}

func TestASilentNodeIsRetried(t *testing.T) {
	r := newRig(t)
	r.pod("a").Status.ContainerStatuses = nil
	r.pass(10 * time.Second)
	r.expectOpen()
	r.pass(time.Hour)
	if verdict := r.expectVerdict("node.no-status Retry", 10*time.Minute, "node n1"); verdict.Force {
		t.Errorf("got %+v, want no force", verdict)
	}
}

func TestAPodIsForcedOnlyOffANodeThatIsNotReady(t *testing.T) {
	r := newRig(t)
	pod := r.pod("a")
	run(pod)
	pod.DeletionTimestamp = new(metav1.NewTime(r.Now.Add(2 * time.Hour)))
	r.pass(time.Hour)
	r.Nodes["n1"] = nodeThatIs(corev1.ConditionUnknown)
	r.pass(time.Hour + 4*time.Minute)
	r.Nodes["n1"] = nodeThatIs(corev1.ConditionTrue)
	r.pass(56 * time.Minute)
	r.expectOpen()
	r.Nodes["n1"] = nodeThatIs(corev1.ConditionUnknown)
	r.pass(time.Hour)
	if !r.expectVerdict("pod.stuck-terminating Retry", 3*time.Hour+5*time.Minute).Force {
		t.Error("the verdict does not use force")
	}
}

func TestRefusals(t *testing.T) {
	const rejected = `pods "a" is forbidden: violates PodSecurity "restricted:latest": privileged`
	r := newRig(t)
	r.Refusal = &batch.Blocker{Task: "w", Message: `pods "a" is forbidden: exceeded quota: compute`}
	r.pass(time.Hour)
	r.expectOpen("quota.exceeded Wait")

	r.Refusal = &batch.Blocker{Task: "w", Reason: denial.Reason, Message: rejected}
	r.pass(time.Hour)
	r.expectOpen()

	r.Refusal.Reason, r.Started = "", func(string) bool { return true }
	r.pass(time.Hour)
	r.expectOpen("security.rejected Wait")

	r.Started = nil
	r.pass(time.Hour)
	r.expectVerdict("security.rejected Fail", 3*time.Hour, "PodSecurity")
}

func TestASignalCountsOnlyForTheObjectThatItNames(t *testing.T) {
	r := newRig(t)
	pod := r.pod("a")
	earlier, elsewhere := pod.DeepCopy(), pod.DeepCopy()
	earlier.UID, elsewhere.Namespace = "an earlier pod of the same name", "another"
	r.event(earlier, "InvalidImageName", "")
	r.event(elsewhere, "InvalidImageName", "")
	r.pass(time.Hour)
	r.expectOpen()
	r.event(pod, "InvalidImageName", "")
	r.pass(time.Hour)
	r.expectVerdict("image.invalid-name Fail", time.Hour)
}

func TestAnUnrecognisedWarningChangesNoOtherDeadline(t *testing.T) {
	t.Run("a silent node is still retried", func(t *testing.T) {
		r := newRig(t)
		pod := r.pod("a")
		pod.Status.ContainerStatuses = nil
		r.event(pod, "PolicyViolation", "label team is required")
		r.pass(time.Hour)
		r.expectVerdict("node.no-status Retry", 10*time.Minute)
	})
	t.Run("a turn in the queue does not run its clock", func(t *testing.T) {
		r := newRig(t, basalt.FailureRule{Class: "unknown", Timeout: "5m", Action: basalt.ActionFail})
		pod, _ := r.podWithClaim("a")
		r.unschedulable(pod, noRoomText)
		r.event(pod, "PolicyViolation", "label team is required")
		r.pass(time.Hour)
		r.expectOpen("capacity.insufficient Wait")
	})
}

func TestAMemoryLimitTooLowToStartFailsAtOnce(t *testing.T) {
	for _, reason := range []string{"FailedCreatePodSandBox", "Failed"} {
		r := newRig(t)
		r.event(r.pod("a"), reason, "Error: OCI runtime create failed: unable to start container process: container init was OOM-killed (memory limit too low?)")
		r.pass(time.Minute)
		r.expectVerdict("limit.oom-killed Fail", 0)
	}
}

func TestProvisioningKeepsItsClockWhenTheGangLosesItsNodes(t *testing.T) {
	r := newRig(t, basalt.FailureRule{Cause: "volume.claim-unbound", Timeout: "15m", Action: basalt.ActionFail})
	pod, claim := r.podWithClaim("a")
	claim.Annotations = map[string]string{SelectedNodeAnnotation: "n1"}
	r.pass(10 * time.Minute)
	r.unschedulable(pod, noRoomText)
	r.pass(time.Hour)
	r.expectVerdict("volume.claim-unbound Fail", 15*time.Minute)
}

func TestAPodThatFailedWithoutStartingIsJudgedOnRequest(t *testing.T) {
	r := newRig(t)
	pod := r.pod("a")
	pod.Status.Phase = corev1.PodFailed
	pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: 128, Reason: "StartError", Message: `unable to start container process: exec: "train": executable file not found in $PATH`,
	}}
	r.pass(time.Minute)
	r.expectOpen()
	r.JudgeEnded = true
	r.pass(time.Minute)
	r.expectVerdict("container.bad-command Fail", time.Minute)
}
