package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/harness"
)

func TestAJobWithoutARestartPolicyCompletesOnce(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	job := e.Job("once").Task("main", 1).Create()

	e.AwaitPhase(job, vcbatch.Completed)
	if status := job.Status; status.Succeeded != 1 || status.RetryCount != 0 {
		t.Errorf("succeeded %d with %d retries, want 1 with none", status.Succeeded, status.RetryCount)
	}
	pod := e.AwaitPods(job.Name, 1, corev1.PodSucceeded)[0]
	if restarts := pod.Status.ContainerStatuses[0].RestartCount; restarts != 0 {
		t.Errorf("the container restarted %d times", restarts)
	}
}

func TestASlowVolumeIsWaitedForAndTheBusTellsIt(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	bus := e.Record()
	// The test brings the volume itself, once it has seen the incident, so that no machine is too slow to see it.
	claim := e.Claim("data", e.StorageClass(sim.Forever, storagev1.VolumeBindingImmediate))
	job := e.Job("slow").Task("main", 1).Mount("data").Create()

	e.AwaitEvent("slow-main-0", "FailedScheduling", "pod has unbound immediate PersistentVolumeClaims")
	incident := e.AwaitIncident(job, "volume.claim-unbound")
	if incident.Deadline == nil || incident.Deadline.Sub(incident.Since.Time).Round(time.Minute) != 10*time.Minute || incident.Action != basalt.ActionFail {
		t.Errorf("incident %+v, want Fail after 10 minutes", incident)
	}
	if reason := printedColumn(e, job, "REASON"); reason != "volume.claim-unbound" {
		t.Errorf("kubectl get shows the reason %q", reason)
	}
	e.Holds(job, "to wait", 10*time.Second, func() bool { return job.Status.State.Phase == vcbatch.Pending })
	e.Create(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: e.Unique("data")}, Spec: corev1.PersistentVolumeSpec{
		StorageClassName: *claim.Spec.StorageClassName, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests,
		ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}},
	}})

	e.AwaitPhase(job, vcbatch.Completed)
	if status := job.Status; status.RetryCount != 0 || len(status.Incidents) != 0 {
		t.Errorf("%d retries and incidents %+v, want neither", status.RetryCount, status.Incidents)
	}
	for _, kind := range []string{"job.completed", "gang.admitted", "gang.scheduled"} {
		bus.Await(kind, job.Name)
	}
	story := slices.DeleteFunc(harness.Kinds(bus.Messages("", job.Name)), func(kind string) bool { return strings.HasPrefix(kind, "gang.") })
	if want := []string{"job.created", "incident.opened", "incident.resolved", "job.started", "job.completed"}; !slices.Equal(story, want) {
		t.Errorf("heard %v, want %v", story, want)
	}
	var signal events.Signal
	e.Must(bus.Await("signal.recoverable", "slow-main-0").DataAs(&signal))
	if signal.Cause != "volume.claim-unbound" || signal.Object.UID == "" || signal.Owner == nil || signal.Owner.UID != string(job.UID) {
		t.Errorf("signal %+v, want volume.claim-unbound about a pod of job %s", signal, job.UID)
	}
}

func TestAClaimThatNeverBindsFailsAtTheTimeout(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	bus := e.Record()
	e.FailurePolicy("default", basalt.FailureRule{Cause: "volume.claim-unbound", Timeout: "5s", Action: basalt.ActionFail})
	e.Claim("never-bound", e.StorageClass(sim.Forever, storagev1.VolumeBindingImmediate))
	submitted := time.Now()
	job := e.Job("stuck").Task("main", 1).Mount("never-bound").Create()

	e.AwaitPhase(job, vcbatch.Failed)
	if after := bus.Await("job.failed", job.Name).Time().Sub(submitted); after < 5*time.Second {
		t.Errorf("failed after %s, before the timeout", after)
	}
	state, mend := job.Status.State, diagnosis.Lookup(diagnosis.VolumeClaimUnbound).Mend
	if state.Reason != "volume.claim-unbound" || !strings.Contains(state.Message, "never-bound") || !strings.Contains(state.Message, mend) {
		t.Errorf("failed for %q with %q, want the cause, the claim's name and %q", state.Reason, state.Message, mend)
	}
}

func TestAMissingImageFailsItsGangAndFreesTheRoom(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(2, "cpu=2")
	bus := e.Record()
	policy := e.FailurePolicy("default", basalt.FailureRule{Cause: "image.not-found", Timeout: "1h", Action: basalt.ActionFail})
	submitted := time.Now()
	hopeless := e.Job("hopeless").Task("worker", 4).Image(sim.MissingHost + "/train:1").Create()
	e.AwaitIncident(hopeless, "image.not-found")
	next := e.Job("next").Task("worker", 4).Create()
	bus.Await("gang.waiting", next.Name)

	e.Patch(policy, `{"spec":{"rules":[{"cause":"image.not-found","timeout":"5s","action":"Fail"}]}}`)
	e.AwaitPhase(hopeless, vcbatch.Failed)
	if after := bus.Await("job.failed", hopeless.Name).Time().Sub(submitted); after < 5*time.Second || hopeless.Status.State.Reason != "image.not-found" {
		t.Errorf("failed for %q after %s, want image.not-found after its grace", hopeless.Status.State.Reason, after)
	}
	e.Eventually("the failed gang's pods to go", func() bool { return len(e.Pods(hopeless.Name)) == 0 })
	e.AwaitPhase(next, vcbatch.Completed)
}

func TestTwoGangsOnRoomForOneRunInTurn(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(5, "cpu=2")
	first := e.Job("a").Task("worker", 10).RunFor(sim.Forever).Create()
	second := e.Job("b").Task("worker", 10).RunFor(sim.Forever).Create()

	running := e.AwaitPods("", 10, corev1.PodRunning)
	if running[0].Labels[vcbatch.JobNameKey] == second.Name {
		first, second = second, first
	}
	e.AwaitPods(first.Name, 10, corev1.PodRunning)
	noneBound := func() bool {
		return !slices.ContainsFunc(e.Pods(second.Name), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	}
	for _, pod := range running[1:] {
		e.Exit(pod, 0)
	}
	e.AwaitPods(first.Name, 9, corev1.PodSucceeded)
	e.Consistently("that the second gang has no node while 9 of its 10 pods would fit", 2*time.Second, noneBound)

	e.Exit(running[0], 0)
	e.AwaitPhase(first, vcbatch.Completed)
	e.AwaitPods(second.Name, 10, corev1.PodRunning)
}

func TestAnInvalidJobIsRefusedWithItsFieldsAndMends(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	for name, test := range map[string]struct {
		job  *batch.Job
		want []string
	}{
		"no tasks":         {e.Job("a").Build(), []string{"spec.tasks", "add at least one task"}},
		"too many needed":  {e.Job("b").MinAvailable(3).Task("worker", 2).Build(), []string{"spec.minAvailable", "lower it or add replicas"}},
		"a repeated name":  {e.Job("c").Task("worker", 1).Task("worker", 1).Build(), []string{"spec.tasks[1].name", "a name of its own"}},
		"two faults, both": {e.Job("d").MinAvailable(3).Task("worker", 1).Task("worker", 1).Build(), []string{"spec.minAvailable", "spec.tasks[1].name"}},
	} {
		err := e.TryCreate(test.job)
		for _, want := range test.want {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want a refusal that says %q", name, err, want)
			}
		}
	}
}

// printedColumn returns what kubectl get shows for a Job under a heading.
func printedColumn(e *harness.Env, job *batch.Job, heading string) string {
	text, err := e.Clientset.Discovery().RESTClient().Get().AbsPath("/apis", batch.GroupVersion().String(), "namespaces", job.Namespace, "jobs", job.Name).
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(e.Ctx)
	e.Must(err)
	var table metav1.Table
	e.Must(json.Unmarshal(text, &table))
	for i, column := range table.ColumnDefinitions {
		if strings.EqualFold(column.Name, heading) {
			return fmt.Sprint(table.Rows[0].Cells[i])
		}
	}
	return ""
}
