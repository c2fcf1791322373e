package e2e

import (
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	"github.com/basalt-sh/basalt/test/harness"
)

func TestSimulatorProvisionsForTheFirstConsumerAndReclaims(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "", harness.Labelled("rack", "r7"))
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: e.Unique("local")}, Provisioner: sim.Provisioner,
		Parameters: map[string]string{sim.TopologyParameter: "rack"}, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	e.Create(class)
	claim := e.Claim("data", class.Name)
	e.Holds(claim, "to wait for a pod", time.Second, func() bool { return claim.Spec.VolumeName == "" })

	pod := &corev1.Pod{ObjectMeta: e.Meta("user"), Spec: e.Job("").Task("main", 1).Mount("data").Build().Spec.Tasks[0].Template.Spec}
	e.Create(pod)
	e.AwaitPods("", 1, corev1.PodRunning)
	e.Get(claim)
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
	e.Get(volume)
	if affinity := volume.Spec.NodeAffinity.String(); !strings.Contains(affinity, "r7") {
		t.Errorf("the volume's affinity is %s, want the node's rack", affinity)
	}

	e.Delete(pod)
	e.Delete(claim)
	e.AwaitGone(volume)
}

func TestSimulatedNodeThatIsDownHoldsItsPodsUntilItReturns(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	node := e.AddNodes(1, "")[0]
	pod := e.Pod("held")
	e.Create(pod)
	e.AwaitPods("", 1, corev1.PodRunning)

	e.Annotate(node, sim.Down, "true")
	e.Await(node, "to be tainted", func() bool { return strings.Contains(node.Spec.String(), corev1.TaintNodeUnreachable) })
	e.AwaitEvent(pod.Name, "NodeNotReady", "")
	e.Delete(pod)
	e.Holds(pod, "to stay", time.Second, func() bool { return pod.Status.Phase == corev1.PodRunning })

	e.Annotate(node, sim.Down, "")
	e.AwaitGone(pod)
}

func TestASimulatedNodeGetsTheLabelsThatAKubeletGives(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "", func(node *corev1.Node) {
		maps.DeleteFunc(node.Labels, func(key, _ string) bool { return strings.HasSuffix(key, corev1.LabelOSStable) })
	})
	job := e.Job("linux").Task("w", 1).EditPod(func(pod *corev1.PodSpec) { pod.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"} }).Create()
	e.AwaitPhase(job, vcbatch.Completed)
}
