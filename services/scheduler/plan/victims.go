package plan

import (
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

// criticalPriority is where the priorities of the system's own classes begin.
const criticalPriority = 2_000_000_000

// The grounds on which a gang can be evicted, in the order in which they are used.
const (
	overstayed = iota
	borrowed
	outranked
)

// evictable is the policy of a preemption.
type evictable struct {
	*Planner
	preemptor *gang
	// need is all that the preemptor's queue would gain.
	need  resources.Vector
	gangs map[*gang]*prey
	// spent is the evictions that each disruption budget would have to allow.
	spent map[*policyv1.PodDisruptionBudget]int32
}

// prey is what is known of a gang that might lose pods.
type prey struct {
	fair  bool
	grade [3]int64
	// members is nil if any of them must not be evicted.
	members []*pod
	// marked counts its marked pods, in all and by task.
	marked int
	byTask map[string]int
}

// SetBudget adds or changes a PodDisruptionBudget.
func (p *Planner) SetBudget(budget *policyv1.PodDisruptionBudget) {
	if p.budgets[budget.Namespace] == nil {
		p.budgets[budget.Namespace] = map[string]*policyv1.PodDisruptionBudget{}
	}
	p.budgets[budget.Namespace][budget.Name] = budget
	p.changes.shares = true
}

// DeleteBudget removes a PodDisruptionBudget.
func (p *Planner) DeleteBudget(namespace, name string) {
	if delete(p.budgets[namespace], name); len(p.budgets[namespace]) == 0 {
		delete(p.budgets, namespace)
	}
	p.changes.shares = true
}

func (p *Planner) newEvictable(g *gang, need resources.Vector) *evictable {
	e := &evictable{Planner: p, preemptor: g, need: need, gangs: map[*gang]*prey{}, spent: map[*policyv1.PodDisruptionBudget]int32{}}
	for m := range p.leaving {
		if m.object.DeletionTimestamp == nil {
			// The budget's status does not count it yet.
			e.spend(m, 1)
		}
	}
	return e
}

// budgetsOf returns the budgets that the Eviction API would hold a pod to.
func (p *Planner) budgetsOf(m *pod) []*policyv1.PodDisruptionBudget {
	var matching []*policyv1.PodDisruptionBudget
	if m.object.Status.Phase == corev1.PodPending {
		return nil
	}
	for _, budget := range p.budgets[m.object.Namespace] {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(m.object.Labels)) {
			matching = append(matching, budget)
		}
	}
	return matching
}

func (e *evictable) spend(m *pod, change int32) {
	for _, budget := range e.budgetsOf(m) {
		e.spent[budget] += change
	}
}

func (e *evictable) preyOf(g *gang) *prey {
	if known := e.gangs[g]; known != nil {
		return known
	}
	found := &prey{byTask: map[string]int{}}
	e.gangs[g] = found
	own, theirs := e.preemptor.lane.queue, g.lane.queue
	ground := int64(borrowed)
	switch {
	case g.core != nil || g.census.placing > 0:
		return found
	case e.overstays(g, e.preemptor):
		ground = overstayed
	case own == theirs && g.rank.priority < e.preemptor.rank.priority:
		ground = outranked
	case own == theirs || !own.Entitled(e.need, theirs):
		return found
	}
	found.fair, found.grade = true, [3]int64{ground, int64(theirs.Priority()), int64(g.rank.priority)}
	found.members = keep(g.pods, func(m *pod) bool { return m.node != nil && !m.leaves() })
	if slices.ContainsFunc(found.members, e.protected) {
		found.members = nil
	}
	return found
}

// protected reports whether a pod must not be evicted, for now or ever.
func (e *evictable) protected(m *pod) bool {
	object := m.object
	if !m.ours || object.Namespace == metav1.NamespaceSystem || ptr.Deref(object.Spec.Priority, 0) >= criticalPriority || isFixture(object) {
		return true
	}
	if text := m.setting(vcscheduling.PodPreemptable); text != "" {
		// What cannot be read was meant to say something, and only "no" needs saying.
		if preemptable, err := strconv.ParseBool(text); err != nil || !preemptable {
			return true
		}
	}
	if cooldown, err := time.ParseDuration(m.setting(vcscheduling.CooldownTime)); err == nil {
		if until := m.boundAt().Add(cooldown); e.now.Before(until) {
			e.setAlarm(e.preemptor, until)
			return true
		}
	}
	// The Eviction API refuses a pod that two budgets cover.
	return len(e.budgetsOf(m)) > 1
}

// setting returns a label or annotation of the pod, or else of its PodGroup.
func (m *pod) setting(key string) string {
	if value := keyOf(&m.object.ObjectMeta, key); value != "" || m.gang.group == nil {
		return value
	}
	return keyOf(&m.gang.group.ObjectMeta, key)
}

func (e *evictable) victims(m *pod) []victim {
	if m.gang == nil || m.state != bound || m.leaves() {
		return nil
	}
	prey := e.preyOf(m.gang)
	if !prey.fair {
		return nil
	}
	var victims []victim
	if m.gang.group != nil && m.gang.census.have > m.gang.minimum() && !m.leads && !e.protected(m) {
		victims = append(victims, victim{pods: []*pod{m}, price: price{grade: prey.grade, pods: 1}})
	}
	if prey.members != nil {
		victims = append(victims, victim{pods: prey.members, price: price{whole: true, grade: prey.grade, pods: len(prey.members)}})
	}
	return victims
}

func (e *evictable) allows(v victim) bool {
	m := v.pods[0]
	g, prey := m.gang, e.preyOf(m.gang)
	if c := &g.census; !v.price.whole {
		i := c.task(m.task)
		if c.short > 0 || c.have-prey.marked <= g.minimum() || i >= 0 && c.tasks[i].have-prey.byTask[m.task] <= c.tasks[i].minimum {
			return false
		}
	}
	if prey.grade[0] == borrowed && !g.lane.queue.Yields(v.on(nil), e.need, e.preemptor.lane.queue) {
		return false
	}
	if len(e.budgets[g.key.namespace]) == 0 {
		return true
	}
	more := map[*policyv1.PodDisruptionBudget]int32{}
	for _, m := range v.pods {
		for _, budget := range e.budgetsOf(m) {
			if more[budget]++; e.spent[budget]+more[budget] > allowance(budget) {
				return false
			}
		}
	}
	return true
}

func allowance(budget *policyv1.PodDisruptionBudget) int32 {
	if budget.Status.ObservedGeneration < budget.Generation {
		return 0
	}
	return budget.Status.DisruptionsAllowed
}

func (e *evictable) count(m *pod, change int) {
	prey := e.preyOf(m.gang)
	prey.marked += change
	prey.byTask[m.task] += change
	e.spend(m, int32(change))
}

// anyPrey reports, cheaply, whether the gang could evict anything at all.
func (p *Planner) anyPrey(g *gang, need resources.Vector) bool {
	if g.reservation != nil && len(g.reservation.guests) > 0 {
		return true
	}
	lowest := int32(math.MaxInt32)
	for priority := range g.lane.priorities {
		lowest = min(lowest, priority)
	}
	if lowest < g.rank.priority {
		return true
	}
	for _, l := range p.lanes {
		if len(l.priorities) > 0 && l.queue.Yields(nil, need, g.lane.queue) && g.lane.queue.Entitled(need, l.queue) {
			return true
		}
	}
	return false
}
