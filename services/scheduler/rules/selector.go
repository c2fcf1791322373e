package rules

import (
	"encoding/binary"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/tainttoleration"
)

// taintPenalty puts a PreferNoSchedule taint above the weights of any likely set of preferred affinities.
const taintPenalty = 1000

// Selector answers the questions whose answer depends only on a pod's node selector, node
// affinity and tolerations, and on a Node object. Answers hold until that object changes.
type Selector struct {
	rules   *Rules
	pod     *corev1.Pod
	state   fwk.CycleState
	filters []fwk.FilterPlugin
	scorers []fwk.ScorePlugin
	// problem rules out every node.
	problem string
}

// AppendSelectorKey appends bytes that are equal for two pods only if one Selector serves both.
func AppendSelectorKey(key []byte, pod *corev1.Pod) []byte {
	spec := &pod.Spec
	key = binary.AppendUvarint(key, uint64(len(spec.NodeSelector)))
	if len(spec.NodeSelector) > 0 {
		for _, label := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
			key = appendTexts(key, label, spec.NodeSelector[label])
		}
	}
	key = binary.AppendUvarint(key, uint64(len(spec.Tolerations)))
	for _, t := range spec.Tolerations {
		key = appendTexts(key, t.Key, string(t.Operator), t.Value, string(t.Effect))
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		// Marshalling into a buffer of the right size cannot fail.
		affinity, _ := spec.Affinity.NodeAffinity.Marshal()
		key = append(key, affinity...)
	}
	return key
}

func appendTexts(key []byte, texts ...string) []byte {
	for _, text := range texts {
		key = append(binary.AppendUvarint(key, uint64(len(text))), text...)
	}
	return key
}

// Selector returns the selector of a pod.
func (r *Rules) Selector(pod *corev1.Pod) *Selector {
	s := &Selector{rules: r, state: framework.NewCycleState(), pod: &corev1.Pod{Spec: corev1.PodSpec{
		NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations, Affinity: pod.Spec.Affinity,
	}}}
	for _, plugin := range r.local {
		filter, status := r.preFilter(plugin, s.state, s.pod, nil)
		if !status.IsSuccess() {
			s.problem = status.Message()
		} else if filter != nil {
			s.filters = append(s.filters, filter)
		}
		if scorer := r.preScore(plugin, s.state, s.pod, nil); scorer != nil {
			s.scorers = append(s.scorers, scorer)
		}
	}
	return s
}

// Judge returns why the node is ruled out or, if it is not, how much the pod prefers it.
func (s *Selector) Judge(node *Node) (preference int64, objection string) {
	if s.problem != "" {
		return 0, s.problem
	}
	for _, filter := range s.filters {
		if status := filter.Filter(s.rules.ctx, s.state, s.pod, node.info); !status.IsSuccess() {
			return 0, status.Message()
		}
	}
	for _, scorer := range s.scorers {
		// A preference that cannot be scored scores 0.
		score, _ := scorer.Score(s.rules.ctx, s.state, s.pod, node.info)
		if scorer.Name() == tainttoleration.Name {
			score *= -taintPenalty
		}
		preference += score
	}
	return preference, ""
}

// preFilter returns the plugin as a filter, or nil if it has nothing to say about the pod.
func (r *Rules) preFilter(plugin fwk.Plugin, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (fwk.FilterPlugin, *fwk.Status) {
	if pre, ok := plugin.(fwk.PreFilterPlugin); ok {
		if _, status := pre.PreFilter(r.ctx, state, pod, nodes); status.IsSkip() {
			return nil, nil
		} else if !status.IsSuccess() {
			return nil, status
		}
	}
	filter, _ := plugin.(fwk.FilterPlugin)
	return filter, nil
}

// preScore returns the plugin as a scorer, or nil if it has no preference for the pod.
func (r *Rules) preScore(plugin fwk.Plugin, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) fwk.ScorePlugin {
	if pre, ok := plugin.(fwk.PreScorePlugin); ok && !pre.PreScore(r.ctx, state, pod, nodes).IsSuccess() {
		return nil
	}
	scorer, _ := plugin.(fwk.ScorePlugin)
	return scorer
}
