package rules

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
)

// mostArrivals is how many pods may be placed before counting afresh is taken to be cheaper than catching up.
const mostArrivals = 64

// affinityCounts is the affinity plugin's count of the whole cluster for one pod. The next member of the gang
// is usually just like that pod, and then only the pods placed since need counting. Any other change drops it.
//
// The spread plugin cannot be served so: it tracks only the two emptiest domains as pods are added.
type affinityCounts struct {
	pod      *corev1.Pod
	state    fwk.CycleState
	arrivals []arrival
}

type arrival struct {
	pod  *corev1.Pod
	node *Node
}

// NamespacesChanged says that the labels of a namespace, which affinities can select, may have changed.
func (r *Rules) NamespacesChanged() {
	r.counted = nil
}

func (r *Rules) noteArrival(node *Node, pod *corev1.Pod) {
	switch c := r.counted; {
	case c == nil:
	case len(c.arrivals) == mostArrivals || node.info.Node() == nil || r.view.nodes[node.info.Node().Name] != node:
		r.counted = nil
	default:
		c.arrivals = append(c.arrivals, arrival{pod, node})
	}
}

// preFilterAffinity is preFilter for the affinity plugin. It returns the state to filter with too.
func (r *Rules) preFilterAffinity(plugin *interpodaffinity.InterPodAffinity, pod *corev1.Pod, nodes []fwk.NodeInfo) (filter, *fwk.Status) {
	if c := r.counted; c != nil && r.alike(c.pod, pod) && r.catchUpCounts(plugin, c) {
		return filter{plugin, c.state}, nil
	}
	r.counted = nil
	state := framework.NewCycleState()
	active, status := r.preFilter(plugin, state, pod, nodes)
	if active != nil {
		r.counted = &affinityCounts{pod: pod, state: state}
	}
	return filter{active, state}, status
}

func (r *Rules) catchUpCounts(plugin *interpodaffinity.InterPodAffinity, c *affinityCounts) bool {
	for _, a := range c.arrivals {
		info, err := framework.NewPodInfo(a.pod)
		if err != nil || !plugin.AddPod(r.ctx, c.state, c.pod, info, a.node.info).IsSuccess() {
			return false
		}
	}
	c.arrivals = c.arrivals[:0]
	return true
}

// alike reports whether two pods have the same terms, and no term, theirs or a placed pod's, tells them apart.
func (r *Rules) alike(a, b *corev1.Pod) bool {
	if a.Namespace != b.Namespace || a.Spec.Affinity != b.Spec.Affinity && !equality.Semantic.DeepEqual(a.Spec.Affinity, b.Spec.Affinity) {
		return false
	}
	parts := func(selector labels.Selector) bool {
		return selector.Matches(labels.Set(a.Labels)) != selector.Matches(labels.Set(b.Labels))
	}
	for _, namespace := range []string{a.Namespace, anyNamespace} {
		for _, entry := range r.view.repels[namespace] {
			if parts(entry.selector) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(affinityOf(a), func(term corev1.PodAffinityTerm) bool { return parts(selectorOf(term)) })
}
