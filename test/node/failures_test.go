package node

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/test/harness"
)

const podName = "job-main-0"

func (s site) wantFailure(job *batch.Job, cause string) {
	s.T.Helper()
	s.AwaitPhase(job, vcbatch.Failed)
	if state := job.Status.State; state.Reason != cause {
		s.T.Errorf("failed for %q (%s), want %s", state.Reason, state.Message, cause)
	}
}

// wantOneCleanRun checks that the job completes with no retry and no restart.
func (s site) wantOneCleanRun(job *batch.Job) {
	s.T.Helper()
	s.AwaitPhase(job, vcbatch.Completed)
	restarts := s.AwaitPods(job.Name, 1, corev1.PodSucceeded)[0].Status.ContainerStatuses[0].RestartCount
	if status := job.Status; status.Succeeded != 1 || status.RetryCount != 0 || status.Disruptions != 0 || restarts != 0 {
		s.T.Errorf("succeeded %d, with %d retries, %d disruptions and %d restarts; want 1 and none", status.Succeeded, status.RetryCount, status.Disruptions, restarts)
	}
}

func TestAJobPrintsItsResultAndDoesNotLoop(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		s.wantOneCleanRun(s.job("echo $((6 * 7))").AnnotatePods(sim.Output, "42").Create())
		if log := s.logOf(podName); log != "42\n" {
			t.Errorf("printed %q, want 42", log)
		}
	})
}

// The loop that a Job's default policy prevents: the test above would pass on a node that never restarted anything.
func TestAlwaysLoopsAfterExitZero(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		pod := &corev1.Pod{ObjectMeta: s.Meta("loop"), Spec: s.job("true").Build().Spec.Tasks[0].Template.Spec}
		s.Create(pod)
		s.AwaitEvent(pod.Name, "BackOff", "Back-off restarting failed container main in pod loop_")
		s.Await(pod, "to back off", func() bool {
			return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
				return c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff"
			})
		})
		if last := pod.Status.ContainerStatuses[0].LastTerminationState.Terminated; pod.Status.Phase != corev1.PodRunning || last == nil || last.Reason != "Completed" {
			t.Errorf("the pod is %s after %+v, want Running after Completed", pod.Status.Phase, last)
		}
	})
}

func TestABadImageName(t *testing.T) {
	onBoth(t, func(_ *testing.T, s site) {
		s.wantFailure(s.job("true").Image("Not/A:Valid:Name").Create(), "image.invalid-name")
	})
}

func TestARegistryThatAnswers404(t *testing.T) {
	onBoth(t, func(_ *testing.T, s site) {
		s.FailurePolicy("default", basalt.FailureRule{Cause: "image.not-found", Timeout: "3s", Action: basalt.ActionFail})
		s.wantFailure(s.job("true").Image(s.imageFrom("missing", sim.MissingHost)).Create(), "image.not-found")
	})
}

func TestARegistryThatAnswers401(t *testing.T) {
	onBoth(t, func(_ *testing.T, s site) {
		s.FailurePolicy("default", basalt.FailureRule{Cause: "image.access-denied", Timeout: "3s", Action: basalt.ActionFail})
		s.wantFailure(s.job("true").Image(s.imageFrom("denied", sim.DeniedHost)).Create(), "image.access-denied")
	})
}

func TestARegistryThatAnswers429AndThenServes(t *testing.T) {
	onBoth(t, func(_ *testing.T, s site) {
		job := s.job("true").Image(s.imageFrom("throttled", sim.ThrottledHost)).Create()
		s.AwaitIncident(job, "image.rate-limited")
		s.wantOneCleanRun(job)
	})
}

// A missing Secret volume and a pull both show as ContainerCreating, so only Events tell that the first is over.
func TestALateSecretAndThenAPullThatOutlastsItsDeadline(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		s.FailurePolicy("default", basalt.FailureRule{Cause: "config.missing-object", Timeout: "35s", Action: basalt.ActionFail})
		job := s.job("grep -q open /secret/word").Image(s.imageFrom("slow", sim.SlowHost)).AnnotatePods(sim.PullFor, slowPull.String()).
			EditPod(func(pod *corev1.PodSpec) {
				pod.Volumes = []corev1.Volume{{Name: "late", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "late"}}}}
				pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "late", MountPath: "/secret"}}
			}).Create()
		incident := s.AwaitIncident(job, "config.missing-object")
		s.Create(&corev1.Secret{ObjectMeta: s.Meta("late"), StringData: map[string]string{"word": "open"}})

		s.wantOneCleanRun(job)
		if pulled := s.AwaitEvent(podName, "Pulled", "Successfully pulled").LastTimestamp; incident.Deadline == nil || !incident.Deadline.Before(&pulled) {
			t.Errorf("the pull ended at %s, which proves nothing about the deadline %s", pulled.Format(time.TimeOnly), incident.Deadline)
		}
	})
}

func TestAMissingExecutable(t *testing.T) {
	t.Parallel()
	for _, policy := range []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure} {
		t.Run(string(policy), func(t *testing.T) {
			onBoth(t, func(_ *testing.T, s site) {
				job := s.job("").MaxRetry(0).RestartPolicy(policy).AnnotatePods(sim.ExitCode, sim.StartError).
					EditPod(func(pod *corev1.PodSpec) { pod.Containers[0].Command = []string{"/no/such/program"} }).Create()
				s.wantFailure(job, "container.bad-command")
			})
		})
	}
}

func TestOutOfMemory(t *testing.T) {
	onBoth(t, func(_ *testing.T, s site) {
		job := s.job("sleep 1; exec tail /dev/zero").MaxRetry(0).RestartPolicy(corev1.RestartPolicyNever).AnnotatePods(sim.ExitCode, sim.OOMKilled).Create()
		s.wantFailure(job, "limit.oom-killed")
	})
}

func TestAPodBoundWhereItDoesNotFit(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		pod := s.Pod("large")
		pod.Spec.Containers[0].Resources.Requests = harness.Resources("cpu=4000")
		pod.Spec.NodeName = s.node
		s.Create(pod)
		s.Await(pod, "to be rejected", func() bool { return pod.Status.Phase == corev1.PodFailed })
		if want := "Pod was rejected: Node didn't have enough resource: cpu, requested: 4000000, used: 0,"; pod.Status.Reason != "OutOfcpu" || !strings.HasPrefix(pod.Status.Message, want) {
			t.Errorf("rejected for %s with %q, want OutOfcpu with %q", pod.Status.Reason, pod.Status.Message, want)
		}
	})
}
