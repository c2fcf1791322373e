package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/test/harness"
)

const (
	incidentMissingImage = sim.MissingHost + "/app:1"
	incidentBrokenCNI    = `FailedCreatePodSandBox: Failed to create pod sandbox: rpc error: code = Unknown desc = failed to setup network for sandbox "0a": plugin type="bridge" failed (add)`
)

func incidentRule(cause, timeout string, action basalt.Action) basalt.FailureRule {
	return basalt.FailureRule{Cause: cause, Timeout: timeout, Action: action}
}

// incidentFails waits until a Job has failed for a cause, with a message that has some words in it.
func incidentFails(e *harness.Env, job *batch.Job, cause string, mentions ...string) {
	e.T.Helper()
	e.AwaitPhase(job, vcbatch.Failed)
	if job.Status.State.Reason != cause || job.Status.RetryCount != 0 || len(job.Status.Incidents) > 0 {
		e.T.Errorf("got reason %q after %d retries with %v open, want %s with no retry and no incident", job.Status.State.Reason, job.Status.RetryCount, job.Status.Incidents, cause)
	}
	for _, text := range mentions {
		if !strings.Contains(job.Status.State.Message, text) {
			e.T.Errorf("the message lacks %q: %s", text, job.Status.State.Message)
		}
	}
}

func incidentStory(e *harness.Env, bus *harness.Recorder, name string, want ...string) {
	e.T.Helper()
	bus.Await(want[len(want)-1], name)
	if got := harness.Kinds(bus.Messages("incident.", name)); !slices.Equal(got, want) {
		e.T.Errorf("got the events %q, want %q", got, want)
	}
}

func TestAMissingImageIsOneIncidentThatEndsAtItsDeadline(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	bus := e.Record()
	// The timeout spans the kubelet's second try, and so both of its waiting reasons.
	e.FailurePolicy("default", incidentRule("image.not-found", "13s", basalt.ActionFail))
	job := e.Job("a").Task("w", 4).Image(incidentMissingImage).Create()

	open := e.AwaitIncident(job, "image.not-found")
	if got := open.Deadline.Sub(open.Since.Time); got != 13*time.Second || open.Action != basalt.ActionFail {
		t.Errorf("got %s after %s, want Fail after 13s", open.Action, got)
	}
	e.Await(job, "counts every pod", func() bool { return len(job.Status.Incidents) == 1 && job.Status.Incidents[0].Pods == 4 })
	incidentFails(e, job, "image.not-found", incidentMissingImage, diagnosis.Lookup(diagnosis.ImageNotFound).Mend)
	if ended := job.Status.State.LastTransitionTime; ended.Before(open.Deadline) {
		t.Errorf("the job failed at %s, before its deadline of %s", ended, open.Deadline)
	}
	bus.Await("incident.expired", "a")
	if resolved := bus.Messages("incident.resolved", "a"); slices.ContainsFunc(resolved, func(m harness.Message) bool { return strings.Contains(string(m.Data()), "image.not-found") }) {
		t.Errorf("the incident closed on the way: %v", resolved)
	}
}

func TestAnIncidentNamesTheClaimThatNeverBinds(t *testing.T) {
	t.Parallel()
	for _, mode := range []storagev1.VolumeBindingMode{storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.AddNodes(1, "")
			bus := e.Record()
			e.FailurePolicy("default", incidentRule("volume.claim-unbound", "4s", basalt.ActionFail))
			e.Claim("corpus", e.StorageClass(sim.Forever, mode))
			job := e.Job("a").Task("reader", 1).Mount("corpus").Task("peer", 2).Create()
			incidentFails(e, job, "volume.claim-unbound", `PersistentVolumeClaim "corpus"`, diagnosis.Lookup(diagnosis.VolumeClaimUnbound).Mend)
			bus.Await("incident.expired", "a")
		})
	}
}

func TestALateSecretAndASlowPullEndNoJob(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	e.FailurePolicy("default", incidentRule("config.missing-object", "1h", basalt.ActionFail))
	job := e.Job("a").Task("w", 1).Image(sim.SlowHost+"/app").AnnotatePods(sim.PullFor, "8s").EditPod(func(pod *corev1.PodSpec) {
		pod.Volumes = []corev1.Volume{{Name: "keys", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "api-keys"}}}}
		pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "keys", MountPath: "/keys"}}
	}).Create()
	if open := e.AwaitIncident(job, "config.missing-object"); !strings.Contains(open.Message, `"api-keys"`) {
		t.Errorf("the message does not name the Secret: %s", open.Message)
	}

	// The deadline passes before the kubelet has even noticed the Secret.
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("api-keys")})
	e.Patch(&basalt.FailurePolicy{ObjectMeta: e.Meta("default")}, `{"spec":{"rules":[{"cause":"config.*","timeout":"0s","action":"Fail"}]}}`)
	e.AwaitPhase(job, vcbatch.Completed)
}

func TestPolicyEditsAndAMissingPolicyShowInTheStatus(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	job := e.Job("a").Label(basalt.FailurePolicyLabel, "patient").Task("w", 1).AnnotatePods(sim.Stuck, incidentBrokenCNI).Create()
	if open := e.AwaitIncident(job, "network.sandbox"); open.Action != basalt.ActionRetry || open.Deadline.Sub(open.Since.Time) != 10*time.Minute {
		t.Errorf("got %+v, want the built-in rule", open)
	}
	says := func(text string) bool {
		return strings.Contains(job.Status.State.Message, text) ||
			slices.ContainsFunc(job.Status.Incidents, func(open basalt.Incident) bool { return strings.Contains(open.Rule, text) })
	}
	e.Await(job, "says that its policy is missing", func() bool { return says(`FailurePolicy "patient" does not exist`) })

	policy := e.FailurePolicy("patient", basalt.FailureRule{Reason: "FailedCreatePodSandBox", Message: "brid?ge", Action: basalt.ActionWait})
	e.Await(job, "waits by the new policy", func() bool {
		return len(job.Status.Incidents) == 1 && job.Status.Incidents[0].Deadline == nil && !says("does not exist")
	})
	e.Patch(policy, `{"spec":{"rules":[{"class":"recoverable","timeout":"1s","action":"Fail"}]}}`)
	incidentFails(e, job, "network.sandbox", "bridge")
}

func TestAPassingWarningEndsNoJob(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=1")
	bus := e.Record()
	job := e.Job("a").Task("w", 2).RunFor(sim.Forever).Create()
	if open := e.AwaitIncident(job, "capacity.insufficient"); open.Action != basalt.ActionWait || open.Deadline != nil {
		t.Errorf("got %+v, want Wait with no deadline", open)
	}
	e.AddNodes(1, "cpu=1")
	pods := e.AwaitPods("a", 2, corev1.PodRunning)
	bus.Await("incident.resolved", "a")

	// Even the harshest policy leaves a started pod to its start-up warnings.
	e.FailurePolicy("default", incidentRule("volume.*", "0s", basalt.ActionFail))
	e.Warn(pods[0], "FailedMount", "Unable to attach or mount volumes: timed out waiting for the condition")
	e.Eventually("the warning is on the bus", func() bool {
		return slices.ContainsFunc(bus.Messages("signal.", pods[0].Name), func(m harness.Message) bool { return strings.Contains(string(m.Data()), "FailedMount") })
	})
	e.AwaitPhase(job, vcbatch.Running)
	e.Holds(job, "keeps running", 4*time.Second, func() bool { return job.Status.State.Phase == vcbatch.Running })
}

func TestOnlyEventsThatNameThePodCount(t *testing.T) {
	t.Parallel()
	e, other := harness.New(t), harness.New(t)
	e.AddNodes(1, "")
	job := e.Job("a").Task("w", 1).AnnotatePods(sim.Stuck, incidentBrokenCNI).Create()
	e.AwaitIncident(job, "network.sandbox")
	pod := e.Pods("a")[0]

	const hopeless = `MountVolume.SetUp failed for volume "keys" : secret "api-keys" not found`
	earlier, elsewhere := pod.DeepCopy(), pod.DeepCopy()
	earlier.UID, elsewhere.Namespace = "an-earlier-pod", other.Namespace
	e.FailurePolicy("default", incidentRule("image.*", "0s", basalt.ActionFail), incidentRule("config.*", "0s", basalt.ActionFail))
	for _, named := range []*corev1.Pod{earlier, elsewhere} {
		e.Warn(named, "FailedMount", hopeless)
		e.Warn(named, "InvalidImageName", "")
	}
	e.Holds(job, "has only its own incident", 4*time.Second, func() bool {
		return len(job.Status.Incidents) == 1 && job.Status.Incidents[0].Cause == "network.sandbox"
	})

	// Age alone does not discredit an Event about a pod that is still stuck.
	old := e.Warn(pod, "Noted", "")
	e.Patch(old, `{"reason":"InvalidImageName","count":2,"lastTimestamp":"`+time.Now().Add(-10*time.Minute).UTC().Format(time.RFC3339)+`"}`)
	incidentFails(e, job, "image.invalid-name")
}

func TestARefusedPodFailsItsJob(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	namespace := &corev1.Namespace{}
	namespace.Name = e.Namespace
	e.Patch(namespace, `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
	job, plain := e.Job("a").Task("w", 1).Create(), plainJob(e, "plain", "registry.test/app")
	e.Create(plain)
	incidentFails(e, job, "security.rejected", "PodSecurity")
	plainJobFails(e, plain, "security.rejected")
}

func TestAMissingExecutableFailsItsJobAtOnce(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	var jobs []*batch.Job
	for _, policy := range []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure} {
		jobs = append(jobs, e.Job(strings.ToLower(string(policy))).
			Task("peer", 1).RunFor(sim.Forever).
			Task("w", 1).RestartPolicy(policy).AnnotatePods(sim.ExitCode, sim.StartError).Create())
	}
	for _, job := range jobs {
		incidentFails(e, job, "container.bad-command")
	}
}
