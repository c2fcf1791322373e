package kubelet

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Usage is amounts of resources in the kubelet's units: thousandths of a CPU, and whole units of the rest.
type Usage map[corev1.ResourceName]int64

// UsageOf returns what a pod takes up on its node.
func UsageOf(pod *corev1.Pod) Usage {
	usage := units(resource.PodRequests(pod, resource.PodResourcesOptions{}))
	usage[corev1.ResourcePods] = 1
	return usage
}

func units(list corev1.ResourceList) Usage {
	usage := Usage{}
	for name, quantity := range list {
		usage[name] = quantity.Value()
		if name == corev1.ResourceCPU {
			usage[name] = quantity.MilliValue()
		}
	}
	return usage
}

// Admit says why a node refuses a pod that was bound to it, or returns nil.
// A resource that the node does not list is not checked.
func Admit(pod *corev1.Pod, node *corev1.Node, used Usage) *Failure {
	wanted, room := UsageOf(pod), units(node.Status.Allocatable)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if capacity, listed := room[name]; listed && wanted[name] > 0 && wanted[name] > capacity-used[name] {
			return &Failure{
				Reason:  "OutOf" + string(name),
				Message: fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", name, wanted[name], used[name], capacity),
			}
		}
	}
	// Like the kubelet, take a malformed selector to match nothing.
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return &Failure{Reason: "NodeAffinity", Message: "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"}
	}
	return nil
}
