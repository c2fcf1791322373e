package diagnosis

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

type podEdit func(*corev1.Pod)

func second(n int) metav1.Time { return metav1.NewTime(time.Unix(1_800_000_000+int64(n), 0)) }

func newPod(phase corev1.PodPhase, edits ...podEdit) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "n", RestartPolicy: corev1.RestartPolicyNever}, Status: corev1.PodStatus{Phase: phase}}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

func waiting(reason string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
}

func running() corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
}

func exited(reason string, code int32, at int) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code, FinishedAt: second(at)}}
}

// statusOf takes the present state, and perhaps the last one.
func statusOf(name string, states []corev1.ContainerState) corev1.ContainerStatus {
	states = append(states, corev1.ContainerState{})
	return corev1.ContainerStatus{Name: name, State: states[0], LastTerminationState: states[1]}
}

func container(name string, states ...corev1.ContainerState) podEdit {
	return func(p *corev1.Pod) {
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, statusOf(name, states))
	}
}

func initContainer(name string, states ...corev1.ContainerState) podEdit {
	return func(p *corev1.Pod) {
		p.Status.InitContainerStatuses = append(p.Status.InitContainerStatuses, statusOf(name, states))
	}
}

func sidecar(name string, states ...corev1.ContainerState) podEdit {
	return func(p *corev1.Pod) {
		p.Spec.InitContainers = append(p.Spec.InitContainers, corev1.Container{Name: name, RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways)})
		initContainer(name, states...)(p)
	}
}

func deleted(at, grace int) podEdit {
	return func(p *corev1.Pod) {
		p.DeletionTimestamp, p.DeletionGracePeriodSeconds = ptr.To(second(at+grace)), ptr.To(int64(grace))
	}
}

func condition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason string, at int) podEdit {
	return func(p *corev1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: kind, Status: status, Reason: reason, LastTransitionTime: second(at)})
	}
}

func targeted(reason string, at int) podEdit {
	return condition(corev1.DisruptionTarget, corev1.ConditionTrue, reason, at)
}

func because(reason, message string) podEdit {
	return func(p *corev1.Pod) { p.Status.Reason, p.Status.Message = reason, message }
}

func onFailure(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyOnFailure }
func unbound(p *corev1.Pod)   { p.Spec.NodeName = "" }
func addressed(p *corev1.Pod) { p.Status.PodIP = "192.0.2.1" }

func TestEnding(t *testing.T) {
	const failed, succeeded = corev1.PodFailed, corev1.PodSucceeded
	success, crash := container("a", exited("Completed", 0, 10)), container("a", exited("Error", 1, 10))
	for name, c := range map[string]struct {
		pod  *corev1.Pod
		want Cause
	}{
		"success":                              {newPod(succeeded, success), ProgressContainer},
		"success with a killed sidecar":        {newPod(succeeded, success, sidecar("s", exited("Error", 137, 40))), ProgressContainer},
		"exit code":                            {newPod(failed, crash), ContainerFailed},
		"out of memory outranks an exit code":  {newPod(failed, crash, container("b", exited("OOMKilled", 137, 9))), LimitOOMKilled},
		"init container failed":                {newPod(failed, initContainer("i", exited("Error", 2, 10)), container("a", exited("ContainerStatusUnknown", 137, 0))), ContainerFailed},
		"crash loop":                           {newPod(corev1.PodRunning, onFailure, container("a", waiting("CrashLoopBackOff"), exited("OOMKilled", 137, 5))), LimitOOMKilled},
		"failed with no status":                {newPod(failed), ContainerFailed},
		"deleted while running":                {newPod(corev1.PodRunning, container("a", running()), deleted(5, 30)), PodDeleted},
		"deleted before it had a node":         {newPod(corev1.PodPending, unbound, deleted(5, 0)), PodDeleted},
		"and then marked by the pod collector": {newPod(failed, unbound, deleted(5, 0)), PodDeleted},
		"deleted, saved its state, exit 0":     {newPod(succeeded, success, deleted(5, 30)), PodDeleted},
		"deleted and ended in the same second": {newPod(succeeded, success, deleted(10, 30)), PodDeleted},
		"deleted, after the kubelet confirms":  {newPod(failed, container("a", exited("Error", 143, 10)), deleted(11, 0)), PodDeleted},
		"deleted in a crash loop":              {newPod(failed, onFailure, crash, deleted(20, 0)), PodDeleted},
		"ended, then deleted":                  {newPod(failed, crash, deleted(11, 0)), ContainerFailed},
		"succeeded, deleted in that second":    {newPod(succeeded, success, deleted(10, 0)), ProgressContainer},
		"ended before the API server knew":     {newPod(succeeded, success, deleted(11, 30)), ProgressContainer},
		"preempted, exit 0":                    {newPod(succeeded, success, targeted("PreemptionByScheduler", 5), deleted(11, 0)), PodPreempted},
		"target for a reason of its own":       {newPod(failed, crash, targeted("Completed", 5)), PodEvicted},
		"ended, then drained":                  {newPod(failed, crash, targeted("EvictionByEvictionAPI", 20), deleted(20, 0)), ContainerFailed},
		"collected from a lost node":           {newPod(failed, container("a", running()), targeted("DeletionByPodGC", 20)), NodeLost},
		"evicted by the node":                  {newPod(failed, crash, because("Evicted", "The node was low on resource: memory.")), NodePressureEviction},
		"evicted for its own limit":            {newPod(failed, crash, targeted("TerminationByKubelet", 9), because("Evicted", `Usage of EmptyDir volume "v" exceeds the limit "1Gi".`)), LimitEphemeralStorage},
		"rejected for a new reason":            {newPod(failed, because("NovelRefusal", "")), NodeAdmissionRejected},
	} {
		if got := Ending(c.pod).Cause; got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestFromPodReadsEverySource(t *testing.T) {
	pod := newPod(corev1.PodPending, because("NodeLost", ""),
		condition(corev1.PodScheduled, corev1.ConditionFalse, "NewReason", 0), condition(corev1.PodReady, corev1.ConditionFalse, "ContainersNotReady", 0),
		targeted("EvictionByEvictionAPI", 0), initContainer("init", exited("Completed", 0, 1)), sidecar("side", waiting("InvalidImageName")),
		container("up", running()), container("loop", waiting("CrashLoopBackOff"), exited("OOMKilled", 137, 1)))
	var got []string
	for _, o := range FromPod(pod) {
		got = append(got, o.Container+" "+string(Classify(o).Cause))
	}
	want := []string{
		" node.lost", " scheduling.gang", " pod.evicted", "init progress.container",
		"side image.invalid-name", "loop container.crash-backoff", "loop limit.oom-killed",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAContainerThatWasNeverMadeIsNotALostNode(t *testing.T) {
	lost := container("a", exited("ContainerStatusUnknown", 137, 0))
	for name, c := range map[string]struct {
		pod  *corev1.Pod
		want bool
	}{
		"deleted":     {newPod(corev1.PodFailed, lost, deleted(0, 30)), false},
		"out of time": {newPod(corev1.PodFailed, lost, because("DeadlineExceeded", "")), false},
		"init failed": {newPod(corev1.PodFailed, lost, initContainer("i", exited("Error", 1, 0))), false},
		"unexplained": {newPod(corev1.PodFailed, lost), true},
	} {
		if got := slices.ContainsFunc(FromPod(c.pod), func(o Observation) bool { return Classify(o).Cause == NodeLost }); got != c.want {
			t.Errorf("%s: node.lost is %t", name, got)
		}
	}
}

func TestFromEventFindsTheContainer(t *testing.T) {
	for path, want := range map[string]string{"spec.containers{a}": "a", "spec.initContainers{b}": "b", "spec.containers[0]": "", "": ""} {
		if got := FromEvent(&corev1.Event{InvolvedObject: corev1.ObjectReference{FieldPath: path}}).Container; got != want {
			t.Errorf("%q: got %q, want %q", path, got, want)
		}
	}
}

func TestStarted(t *testing.T) {
	for name, c := range map[string]struct {
		edit podEdit
		want bool
	}{
		"running":             {container("a", running()), true},
		"crashed":             {container("a", waiting("CrashLoopBackOff"), exited("Error", 1, 1)), true},
		"could not be run":    {container("a", waiting("CrashLoopBackOff"), exited("StartError", 128, 1)), false},
		"never made":          {container("a", exited("ContainerStatusUnknown", 137, 0)), false},
		"only init container": {initContainer("i", running()), false},
	} {
		if got := Started(newPod(corev1.PodPending, c.edit)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestCleared(t *testing.T) {
	pod := func(edits ...podEdit) LiveState { return LiveState{Pod: newPod(corev1.PodPending, edits...)} }
	in := func(name string, edits ...podEdit) LiveState {
		state := pod(edits...)
		state.Container = name
		return state
	}
	claim := func(c *corev1.PersistentVolumeClaim) LiveState {
		state := pod(unbound)
		state.Claims = map[string]*corev1.PersistentVolumeClaim{"data": c}
		return state
	}
	node := func(kind corev1.NodeConditionType, status corev1.ConditionStatus) LiveState {
		return LiveState{Node: &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: kind, Status: status}}}}}
	}
	pending, bound := &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaim{Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound}}
	creating := container("a", waiting("ContainerCreating"))
	onHost := func(p *corev1.Pod) { p.Spec.HostNetwork = true }
	for _, c := range []struct {
		cause         Cause
		lasts, clears LiveState
	}{
		{CapacityInsufficient, pod(unbound), pod()},
		{AdmissionWebhookUnavailable, LiveState{}, pod(unbound)},
		{VolumeClaimMissing, claim(nil), claim(pending)},
		{VolumeClaimUnbound, claim(pending), claim(bound)},
		{VolumeInvalidParameters, claim(pending), claim(bound)},
		{VolumeAttachRetry, pod(creating), pod(container("a", waiting("ErrImagePull")))},
		{NetworkSandbox, pod(creating, onHost, addressed), pod(creating, addressed)},
		{ConfigMissingObject, pod(creating), pod(creating, condition(corev1.PodReadyToStartContainers, corev1.ConditionTrue, "", 0))},
		{ConfigMissingObject, in("b", container("a", running()), container("b", waiting("CreateContainerConfigError"))), in("b", container("b", running()))},
		{ImageNotFound, in("b", container("a", running()), container("b", waiting("ImagePullBackOff"))), in("b", container("b", waiting("CreateContainerConfigError")))},
		{ContainerBadCommand, in("a", container("a", exited("StartError", 128, 0))), in("a", container("a", running()))},
		{ContainerCrashBackoff, in("a", container("a", exited("Error", 1, 0))), in("a", container("a", exited("Completed", 0, 0)))},
		{NodeNoStatus, pod(), pod(creating)},
		{NodeNotReady, node(corev1.NodeReady, corev1.ConditionUnknown), node(corev1.NodeReady, corev1.ConditionTrue)},
		{NodePressure, node(corev1.NodeDiskPressure, corev1.ConditionTrue), node(corev1.NodeDiskPressure, corev1.ConditionFalse)},
		{PodPreempted, pod(targeted("PreemptionByScheduler", 0)), pod()},
		{PodStuckTerminating, pod(deleted(0, 30)), LiveState{}},
	} {
		if Cleared(c.cause, c.lasts) || !Cleared(c.cause, c.clears) {
			t.Errorf("%s: cleared is %t while it lasts and %t after", c.cause, Cleared(c.cause, c.lasts), Cleared(c.cause, c.clears))
		}
	}
}

// No evidence, however it was come by, may outlast a pod that is plainly well.
func TestAHealthyPodClearsEveryCause(t *testing.T) {
	pod := newPod(corev1.PodRunning, container("a", running()))
	pod.Status.ContainerStatuses[0].Ready = true
	node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	for _, entry := range append(Catalog(), Lookup("from.a-newer-version")) {
		Cleared(entry.Cause, LiveState{}) // It must not need any of them.
		for _, name := range []string{"", "a", "no-such-container"} {
			if !Cleared(entry.Cause, LiveState{Pod: pod, Container: name, Node: node}) {
				t.Errorf("%s, about container %q, is not cleared", entry.Cause, name)
			}
		}
	}
}
