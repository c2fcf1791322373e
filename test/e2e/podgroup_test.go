package e2e

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/test/harness"
)

// groupWorkload is a workload whose pods of 1 CPU run for ever. It takes an API version, a kind, a minimum, more of the spec and a restart policy.
const groupWorkload = `
apiVersion: %s
kind: %s
metadata: {name: w, annotations: {scheduling.volcano.sh/group-min-member: "%d"}}
spec:
  %s
  template:
    metadata: {labels: {app: w}, annotations: {sim.basalt.sh/run-for: forever}}
    spec:
      schedulerName: volcano
      restartPolicy: %s
      containers: [{name: main, image: "app:1", resources: {requests: {cpu: 1}}}]
`

const groupSelector = "selector: {matchLabels: {app: w}}"

func groupOfPod(e *harness.Env, pod *corev1.Pod) *scheduling.PodGroup {
	e.T.Helper()
	e.Await(pod, "to name a group", func() bool { return pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey] != "" })
	group := &scheduling.PodGroup{ObjectMeta: e.Meta(pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey])}
	e.Get(group)
	return group
}

func TestWorkloadGetsOneGroupThatGoesWithIt(t *testing.T) {
	for kind, c := range map[string]struct{ version, spec, restart string }{
		"Deployment":  {"apps/v1", "replicas: 2\n  " + groupSelector, "Always"},
		"StatefulSet": {"apps/v1", "replicas: 2\n  podManagementPolicy: Parallel\n  " + groupSelector, "Always"},
		"DaemonSet":   {"apps/v1", groupSelector, "Always"},
		"Job":         {"batch/v1", "parallelism: 2", "Never"},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.AddNodes(2, "cpu=2")
			workload := e.Apply(fmt.Sprintf(groupWorkload, c.version, kind, 2, c.spec, c.restart))[0]
			pods := e.AwaitPods("", 2, corev1.PodRunning)
			group := groupOfPod(e, pods[0])
			got := fmt.Sprintln(group.Name, groupOfPod(e, pods[1]).Name, group.Spec.MinMember, group.Spec.MinResources.Cpu(), group.Spec.Queue)
			name := "podgroup-" + string(metav1.GetControllerOf(pods[0]).UID)
			if want := fmt.Sprintln(name, name, 2, 2, "default"); got != want {
				t.Errorf("got %swant %s", got, want)
			}
			e.Await(group, "to be Running", func() bool { return group.Status.Phase == vcscheduling.PodGroupRunning })
			e.Delete(workload, client.PropagationPolicy(metav1.DeletePropagationBackground))
			e.AwaitGone(group)
		})
	}
}

func TestDeploymentsGroupFollowsItsMinimumAndItsScale(t *testing.T) {
	e := flowEnv(t)
	e.Apply(fmt.Sprintf(groupWorkload, "apps/v1", "Deployment", 3, "replicas: 2\n  "+groupSelector, "Always"))
	group := groupOfPod(e, e.AwaitPods("", 2, corev1.PodPending)[0])
	if group.Spec.MinMember != 3 {
		t.Fatalf("minMember is %d", group.Spec.MinMember)
	}

	deployment := &appsv1.Deployment{ObjectMeta: e.Meta("w")}
	e.Annotate(deployment, vcscheduling.VolcanoGroupMinMemberAnnotationKey, "2")
	e.AwaitPods("", 2, corev1.PodRunning)
	e.Patch(deployment, `{"spec":{"replicas":0}}`)
	e.AwaitGone(group)
	e.Patch(deployment, `{"spec":{"replicas":2}}`)
	e.AwaitPods("", 2, corev1.PodRunning)
}

func TestBarePodGetsAGroupInItsQueueAndKeepsOne(t *testing.T) {
	e := flowEnv(t)
	queue := queueCreate(e, "q", "")
	pod := e.Pod("p")
	pod.Spec.SchedulerName, pod.Annotations[vcscheduling.QueueNameAnnotationKey] = "basalt", queue.Name
	e.Create(pod)
	e.AwaitPods("", 1, corev1.PodRunning)
	group := groupOfPod(e, pod)
	if group.Name != "podgroup-"+string(pod.UID) || group.Spec.Queue != queue.Name || !metav1.IsControlledBy(group, pod) {
		t.Errorf("got %+v", group)
	}

	deleted := group.UID
	e.Delete(group)
	e.Await(group, "to be made again", func() bool { return group.UID != deleted })
	e.Delete(pod)
	e.AwaitGone(group)
}
