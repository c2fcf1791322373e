package plan_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/plan"
)

// setPolicy replaces all of a policy but its fairShare.
func (l line) setPolicy() {
	if slices.Contains(l.words, "deleted") {
		delete(l.w.policies, l.words[1])
		l.w.tell().DeleteQueuePolicy(l.words[1])
		return
	}
	l.w.editPolicy(l.words[1], func(policy *basalt.QueuePolicy) {
		spec := basalt.QueuePolicySpec{PerNamespace: l.cpus("per-namespace"), FairShare: policy.Spec.FairShare}
		if team := l.get("team"); team != "" {
			spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": team}}
		}
		if l.get("max-priority") != "" {
			spec.MaxPriority = new(int32(l.number("max-priority", 0)))
		}
		for limit := range strings.FieldsFuncSeq(l.get("limits"), func(r rune) bool { return r == ',' }) {
			zone, cpus, _ := strings.Cut(limit, ":")
			spec.Limits = append(spec.Limits, basalt.NodeLimit{
				NodeSelector: map[string]string{"zone": zone}, Resources: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus)},
			})
		}
		policy.Spec = spec
	})
}

func (w *world) labelNamespace(name, team string) {
	w.namespaces[name] = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}}}
	w.tell().SetNamespace(w.namespaces[name])
}

func (w *world) rezone(name, zone string) {
	node := w.nodes[name].DeepCopy()
	node.Labels["zone"], w.nodes[name] = zone, node
	w.tell().SetNode(node)
}

// describeLimits writes each limit of a queue's status as its zone or namespace, its use and its size.
func describeLimits(limits []scheduling.LimitUse) string {
	var parts []string
	for _, limit := range limits {
		parts = append(parts, fmt.Sprintf("%s:%s/%s", cmp.Or(limit.Namespace, limit.NodeSelector["zone"]), limit.Used.Cpu(), limit.Limit.Cpu()))
	}
	return strings.Join(parts, ",")
}

// describePolicy writes the conditions that a policy is to get.
func (w *world) describePolicy(name string) string {
	var parts []string
	for _, update := range w.planner.PolicyUpdates() {
		for _, condition := range update.Conditions {
			if update.Policy.Name == name {
				parts = append(parts, fmt.Sprintf("%s=%s", condition.Type, condition.Status))
			}
		}
	}
	return strings.Join(parts, " ")
}

// lineageOf returns the queue of any pod and that queue's ancestors, the root included.
func (w *world) lineageOf(pod *corev1.Pod) []string {
	name := cmp.Or(pod.Annotations[vcscheduling.QueueNameAnnotationKey], "default")
	if g := w.gangs[gangName(pod)]; g != nil && g.group != nil {
		name = g.group.Spec.Queue
	}
	var path []string
	for ; w.queues[name] != nil && name != "root" && !slices.Contains(path, name); name = w.queues[name].Spec.Parent {
		path = append(path, name)
	}
	if name == "default" {
		path = append(path, name)
	}
	return append(path, "root")
}

// lacksMembers reports whether a gang has started, and has fewer pods on nodes than its minimum.
func (w *world) lacksMembers(name string) bool {
	g, running := w.gangs[name], len(slices.DeleteFunc(w.podsOf(name), func(pod *corev1.Pod) bool { return !runs(pod) }))
	return g != nil && g.group != nil && running > 0 && running < int(g.group.Spec.MinMember)
}

// checkPolicies holds a binding of new work to every policy above it, sharing no code with the planner.
func (w *world) checkPolicies(binding plan.Binding) {
	first := binding.Pods[0].Pod
	if len(w.policies) == 0 || w.pods[first.Name] == nil || w.lacksMembers(gangName(first)) {
		return
	}
	for _, name := range w.lineageOf(first) {
		policy := w.policies[name]
		if policy == nil {
			continue
		}
		w.checkAccess(policy, first)
		if limit, set := policy.Spec.PerNamespace[corev1.ResourceCPU]; set {
			w.checkLimit(binding, name, limit, func(pod *corev1.Pod, _ *corev1.Node) bool { return pod.Namespace == first.Namespace })
		}
		for _, limit := range policy.Spec.Limits {
			w.checkLimit(binding, name, *limit.Resources.Cpu(), func(_ *corev1.Pod, node *corev1.Node) bool {
				return node != nil && labels.SelectorFromSet(limit.NodeSelector).Matches(labels.Set(node.Labels))
			})
		}
	}
}

func (w *world) checkAccess(policy *basalt.QueuePolicy, pod *corev1.Pod) {
	if selector := policy.Spec.NamespaceSelector; selector != nil {
		if namespace := w.namespaces[pod.Namespace]; namespace == nil || namespace.Labels["team"] != selector.MatchLabels["team"] {
			w.t.Fatalf("pod %s is bound, though policy %s does not admit namespace %s", pod.Name, policy.Name, pod.Namespace)
		}
	}
	priority := ptr.Deref(pod.Spec.Priority, 0)
	if g := w.gangs[gangName(pod)]; g != nil && g.group != nil && w.classes[g.group.Spec.PriorityClassName] != nil {
		priority = w.classes[g.group.Spec.PriorityClassName].Value
	}
	if most := policy.Spec.MaxPriority; most != nil && priority > *most {
		w.t.Fatalf("pod %s is bound with priority %d, though policy %s allows %d", pod.Name, priority, policy.Name, *most)
	}
}

func (w *world) checkLimit(binding plan.Binding, queue string, limit resource.Quantity, counts func(*corev1.Pod, *corev1.Node) bool) {
	var used, added resource.Quantity
	for _, pod := range w.pods {
		if occupies(pod) && slices.Contains(w.lineageOf(pod), queue) && counts(pod, w.nodes[pod.Spec.NodeName]) {
			used.Add(*pod.Spec.Containers[0].Resources.Requests.Cpu())
		}
	}
	for _, a := range binding.Pods {
		if counts(a.Pod, w.nodes[a.Node]) {
			added.Add(*a.Pod.Spec.Containers[0].Resources.Requests.Cpu())
		}
	}
	if used.Add(added); !added.IsZero() && used.Cmp(limit) > 0 {
		w.t.Fatalf("the pods of %s take a limit of queue %s to %s CPUs, above its %s", gangName(binding.Pods[0].Pod), queue, &used, &limit)
	}
}

// tenants is a random script for two namespaces that share a tree of queues, on two zones.
type tenants struct{ *chance }

func newTenants(t *rapid.T, config string) tenants {
	c := tenants{newChance(t, config)}
	c.do("nodes %d cpu=4 zone=a", c.between(1, 3))
	c.do("nodes %d cpu=4 zone=b", c.between(1, 2))
	c.do("queue parent")
	c.do("queue left parent=parent")
	c.do("queue right parent=parent")
	c.do("team ns red")
	c.do("team other blue")
	c.editPolicy()
	c.editPolicy()
	return c
}

func (c tenants) sometimes(option string, most int) string {
	return c.oneOf("", strings.ReplaceAll(option, "%d", fmt.Sprint(c.between(0, most))))
}

func (c tenants) editPolicy() {
	c.do("policy %s %s %s %s %s", c.oneOf("root", "parent", "left", "left", "right"), c.oneOf("", "", "", "team=red", "team=blue"),
		c.oneOf("", c.sometimes("max-priority=%d", 2)), c.sometimes("per-namespace=%d", 8),
		c.oneOf(c.sometimes("limits=a:%d", 6), fmt.Sprintf("limits=a:%d,b:%d", c.between(0, 6), c.between(0, 6))))
}

func (c tenants) addWork() {
	c.gangs++
	name, size := fmt.Sprint("g", c.gangs), c.between(1, 4)
	in, queue := "in="+c.oneOf("ns", "other"), "queue="+c.oneOf("left", "left", "right", "default")
	priority, pods := fmt.Sprint("priority=", c.between(0, 2)), fmt.Sprintf("cpu=%d %s", c.between(1, 2), c.oneOf("", "", "zone=a", "zone=b"))
	switch minimum := c.oneOf(fmt.Sprint(size), fmt.Sprint(c.between(1, size))); c.between(0, 3) {
	case 0:
		c.do("pods %s %d group=none %s %s %s %s", name, size, in, queue, priority, pods)
	case 1:
		c.do("group %s min=%s %s %s %s %s", name, minimum, in, queue, priority, c.oneOf("", "minResources=2"))
		c.do("pods %s %d %s %s", name, size, in, pods)
	default:
		c.do("job %s %d min=%s %s %s %s %s", name, size, minimum, in, queue, priority, pods)
	}
}

func (c tenants) step() {
	w := c.w
	node := c.oneOf(slices.Sorted(maps.Keys(w.nodes))...)
	switch action := c.between(0, 12); {
	case action <= 1:
		c.editPolicy()
	case action == 2:
		c.do("team %s %s", c.oneOf("ns", "other"), c.oneOf("red", "blue"))
	case action == 3:
		c.do("%s", c.oneOf("rezone "+node+" a", "rezone "+node+" b", "queue right", "queue right parent=parent", "policy left deleted"))
	case action == 4:
		c.do("restart")
	case action == 5:
		c.do("wait %s", c.oneOf("1s", "31s"))
	case action == 6 && len(w.pods) > 0:
		c.do("end %s", gangName(w.pods[c.oneOf(slices.Sorted(maps.Keys(w.pods))...)]))
	case action <= 8:
		c.loseMember()
	default:
		c.addWork()
		c.addWork()
	}
	w.settle()
	w.checkGangs()
}

// loseMember takes a pod from a running Job, and expects the gang to be whole again whatever the policies say by now.
func (c tenants) loseMember() {
	w := c.w
	var members []string
	for _, pod := range sorted(w.pods) {
		if pod.DeletionTimestamp != nil {
			// The room that the member leaves may be promised to a preemptor.
			return
		}
		g := w.gangs[gangName(pod)]
		if zone := pod.Spec.NodeSelector["zone"]; runs(pod) && g != nil && g.job != nil && g.group.Spec.MinMember > 1 && !w.lacksMembers(g.job.Name) &&
			(zone == "" || zone == w.nodes[pod.Spec.NodeName].Labels["zone"]) {
			members = append(members, pod.Name)
		}
	}
	if len(members) == 0 {
		return
	}
	lost := w.pods[c.oneOf(members...)]
	c.do("kill %s", lost.Name)
	w.deliverAll()
	if w.settle(); w.lacksMembers(gangName(lost)) {
		c.Fatalf("gang %s is not repaired: %v", gangName(lost), w.observeGang(gangName(lost)))
	}
}

// The world checks each binding against the policies as it is made.
func TestNoNewWorkPassesAPolicyAndRunningGangsAreRepaired(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		c := newTenants(t, rapid.SampledFrom([]string{"", "spread", "preemption grace=5s"}).Draw(t, "config"))
		for range c.between(4, 20) {
			c.step()
		}
		if !c.w.config.Preemption && c.w.evictions > 0 {
			t.Fatalf("%d running pods were evicted", c.w.evictions)
		}
		c.w.checkNothingRemains()
	})
}

func TestNoWakeUpIsMissedUnderPolicies(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		c := newTenants(t, rapid.SampledFrom([]string{"reserve-after=0", ""}).Draw(t, "config"))
		for range c.between(4, 12) {
			c.step()
			before := c.w.observeGang("*")["bound"]
			c.w.tell().MarkAllDirty()
			if c.w.settle(); c.w.observeGang("*")["bound"] != before {
				t.Fatalf("a gang that could be placed was left asleep")
			}
		}
	})
}

func (w *world) writeKept(kept plan.KeptPod) {
	if pod := w.pods[kept.Pod.Name]; pod == nil || pod.UID != kept.Pod.UID {
		return
	}
	w.writes++
	w.editPod(kept.Pod.Name, func(pod *corev1.Pod) {
		others := slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == plan.KeptInCondition })
		pod.Status.Conditions = append(others, corev1.PodCondition{Type: plan.KeptInCondition, Status: corev1.ConditionTrue, Message: kept.Message})
	})
}
