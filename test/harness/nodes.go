package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
)

// Resources parses a list such as "cpu=2,memory=4Gi,nvidia.com/gpu=1". It panics on a malformed one.
func Resources(list string) corev1.ResourceList {
	resources := corev1.ResourceList{}
	for item := range strings.SplitSeq(list, ",") {
		if name, quantity, _ := strings.Cut(strings.TrimSpace(item), "="); name != "" {
			resources[corev1.ResourceName(name)] = resource.MustParse(quantity)
		}
	}
	return resources
}

// AddNodes gives the test simulated nodes and waits until they take pods.
// Their capacity is 8 CPUs, 64Gi and 110 pods, less what capacity overrides.
func (e *Env) AddNodes(count int, capacity string, edits ...func(*corev1.Node)) []*corev1.Node {
	e.T.Helper()
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		node := sim.NewNode(e.Unique(fmt.Sprintf("n%d", e.nodes)), Resources("cpu=8,memory=64Gi,"+capacity))
		e.nodes++
		node.Labels[TestKey] = e.Namespace
		if !e.Unpinned {
			node.Spec.Taints = []corev1.Taint{{Key: TestKey, Value: e.Namespace, Effect: corev1.TaintEffectNoSchedule}}
		}
		for _, edit := range edits {
			edit(node)
		}
		e.Must(e.Client.Create(e.Ctx, node))
		nodes[i] = node
	}
	for _, node := range nodes {
		e.Await(node, "to be ready", func() bool {
			return !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady })
		})
	}
	return nodes
}

// Labelled is an edit for AddNodes.
func Labelled(key, value string) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Labels[key] = value }
}

// Exit makes the running containers of a simulated pod, and their later runs, end at once with this code.
func (e *Env) Exit(pod *corev1.Pod, code int) {
	e.T.Helper()
	e.Annotate(pod, sim.RunFor, "0s", sim.ExitCode, strconv.Itoa(code))
}

// StorageClass creates a class whose claims get a volume after delay, such as "10s" or "forever", and returns its name.
func (e *Env) StorageClass(delay string, mode storagev1.VolumeBindingMode) string {
	e.T.Helper()
	class := &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{GenerateName: e.Unique("")},
		Provisioner:       sim.Provisioner,
		Parameters:        map[string]string{sim.DelayParameter: delay},
		VolumeBindingMode: &mode,
	}
	e.Create(class)
	return class.Name
}

// Claim creates a claim for 1Gi of a storage class.
func (e *Env) Claim(name, class string) *corev1.PersistentVolumeClaim {
	e.T.Helper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: e.Meta(name), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class,
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		Resources:        corev1.VolumeResourceRequirements{Requests: Resources("storage=1Gi")},
	}}
	e.Create(claim)
	return claim
}
