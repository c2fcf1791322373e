package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// KeptInCondition is on a running pod that stays in its queue although an edit names another. Its message is QUEUE/PODGROUP.
// The next scheduler goes by it. It is no annotation, since whoever made the edit could write that too.
const KeptInCondition corev1.PodConditionType = "basalt.sh/KeptIn"

// KeptPod is a pod and the message of its KeptInCondition.
type KeptPod struct {
	Pod     *corev1.Pod
	Message string
}

// keepQueue leaves a gang that runs in its queue if a policy calls for that, and otherwise moves it to the one in its spec.
func (p *Planner) keepQueue(g *gangState) {
	named := g.spec.Queue
	if g.queueKnown && slices.ContainsFunc(g.pods, func(m *pod) bool { return p.policyKeeps(m, named) }) {
		g.spec.Queue = g.queue.Name
	}
	g.queueKnown = g.queueKnown || g.group != nil || g.key.pod != ""
	p.moveGang(g, g.spec.Queue)
	for _, m := range g.pods {
		if m.state != bound || m.leaves() || m.keptIn == "" && !p.namesAnotherQueue(m, named) {
			continue
		}
		if keptIn := g.queue.Name + "/" + g.key.name; keptIn != m.keptIn {
			m.keptIn = keptIn
			p.out.Kept = append(p.out.Kept, KeptPod{Pod: m.Object, Message: keptIn})
		}
	}
}

// namesAnotherQueue reports whether a restart would take a pod past a policy. ofGroup is the queue that its gang's PodGroup names.
func (p *Planner) namesAnotherQueue(m *pod, ofGroup string) bool {
	if len(p.policies) == 0 || !m.ours {
		return false
	}
	if key, _ := keyOf(m); key != m.gang.key {
		return true
	}
	if m.gang.group == nil {
		return p.policyKeeps(m, p.queueOfPod(m.Object))
	}
	return p.policyKeeps(m, ofGroup)
}

// loadKeptGang returns the gang in which an earlier scheduler kept a pod, or else the one that it names.
func loadKeptGang(m *pod, named gangKey) gangKey {
	conditions := m.Object.Status.Conditions
	i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == KeptInCondition })
	if i < 0 || !m.ours || m.state != bound {
		return named
	}
	m.keptIn = conditions[i].Message
	if _, group, _ := strings.Cut(m.keptIn, "/"); group != "" {
		return gangKey{namespace: named.namespace, name: group}
	}
	return gangKey{namespace: named.namespace, pod: m.Object.UID}
}

// loadKeptQueue puts a gang back in the queue in which an earlier scheduler kept its pods.
func (p *Planner) loadKeptQueue(g *gangState) {
	if i := slices.IndexFunc(g.pods, func(m *pod) bool { return m.keptIn != "" }); i >= 0 && !g.queueKnown {
		queue, _, _ := strings.Cut(g.pods[i].keptIn, "/")
		p.moveGang(g, queue)
		g.queueKnown = true
	}
}
