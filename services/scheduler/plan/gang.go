package plan

import (
	"cmp"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

// gangKey names a PodGroup, or the one pod of a gang that has none.
type gangKey struct {
	namespace, name string
	pod             types.UID
}

type gang struct {
	key    gangKey
	serial uint64
	// group is nil for a lone pod, and while pods name a PodGroup that does not exist.
	group *scheduling.PodGroup
	lane  *lane
	pods  []*pod
	// used and wanted are what is charged to the queue for pods that have a node, and for those that do not.
	used, wanted resources.Vector

	census census
	rank   rank
	// wait is why the gang's last turn placed nothing.
	wait           *wait
	dirty, retired bool
	// stands is set while the gang is counted in its lane's priorities.
	stands bool
	// heap is the agenda or the cohort that holds the gang, if any.
	heap                *gangHeap
	heapSlot, alarmSlot int
	alarm               time.Time
	// cohort is where the gang is parked. If it was woken from there, scouting is that cohort instead.
	cohort, scouting *cohort

	// core is the placement in flight that brings the gang to its minimum.
	core *placement
	// hold keeps room for members that are on their way; the others wait for room that is in use.
	hold, preemption, reservation *hold
	// salvage keeps what room there is for the lost members of a broken gang, until there is enough.
	salvage *hold
	// evicting counts the gang's pods in evictions that are in flight.
	evicting int
	// ask is what the gang's Unschedulable pods would take of the queue's capability.
	ask resources.Vector
	// promise is the unused part of minResources, as charged.
	promise       resources.Vector
	promiseLifted bool
	// exposure is the gang's part in the backlog.
	exposure              exposure
	lastArrival, lastBind time.Time

	life
}

// life is what a gang forgets when its PodGroup is made anew.
type life struct {
	// owner is the gang's Job, once that has been seen.
	owner *jobEntry
	// templates stand in for a Job's pods, and ghosts for pods that were lost from another kind of gang.
	templates []template
	ghosts    []*pod
	groupSeen time.Time

	admitted bool
	// placedMinimum is minMember as of when the gang last had that many members. It is 0 if it never had.
	placedMinimum int32
	wholeSince    time.Time
	promisedUntil time.Time
	// lapsed is set when a hold ran out before the pods came.
	lapsed bool
	// headSince is when the gang first stood at the head of its queue.
	headSince time.Time
	// refusal is why the last placement of the minimum failed.
	refusal *refusal
	// The gang does not reserve before reserveAt, nor cause evictions before evictAt.
	reserveAt, evictAt time.Time

	report report
}

func (g *gang) lone() bool {
	return g.key.pod != ""
}

func (g *gang) minimum() int {
	if g.group == nil {
		return 1
	}
	return int(g.group.Spec.MinMember)
}

func (g *gang) String() string {
	if g.lone() && len(g.pods) > 0 {
		return g.key.namespace + "/" + g.pods[0].object.Name
	}
	if g.owner != nil && g.owner.object != nil {
		return g.key.namespace + "/" + g.owner.object.Name
	}
	return g.key.namespace + "/" + g.key.name
}

// gang returns the gang of a key. A new one starts in the named queue.
func (p *Planner) gang(key gangKey, queue string) *gang {
	g := p.gangs[key]
	if g == nil {
		g = &gang{key: key, serial: p.nextSerial(), lane: p.joinLane(cmp.Or(queue, quota.Default))}
		g.admitted = g.lone()
		p.gangs[key] = g
	}
	return g
}

// SetGroup adds or changes a PodGroup. A version older than the one that the planner has is ignored.
func (p *Planner) SetGroup(object *scheduling.PodGroup) {
	g := p.gang(gangKey{namespace: object.Namespace, name: object.Name}, object.Spec.Queue)
	if g.group != nil && g.group.UID != object.UID {
		p.endLife(g)
	}
	old := g.group
	if old != nil && object.Generation < old.Generation {
		return
	}
	g.group = object
	switch {
	case old == nil:
		g.groupSeen = p.now
		p.recall(g)
	case !equality.Semantic.DeepEqual(old.Spec, object.Spec):
		p.redefine(g)
	case old.Annotations[basalt.EndedMembersAnnotation] == object.Annotations[basalt.EndedMembersAnnotation] && maps.Equal(old.Labels, object.Labels):
		p.checkReport(g)
		return
	}
	p.moveGang(g, cmp.Or(object.Spec.Queue, quota.Default))
	p.touch(g)
}

// RefreshGroup is SetGroup for a PodGroup that was read outside the watch, and so may have been deleted since.
func (p *Planner) RefreshGroup(object *scheduling.PodGroup) {
	if g := p.gangs[gangKey{namespace: object.Namespace, name: object.Name}]; g != nil && g.group != nil && g.group.UID == object.UID {
		p.SetGroup(object)
	}
}

// DeleteGroup removes a PodGroup. Its pods stay charged to its queue.
func (p *Planner) DeleteGroup(namespace, name string, uid types.UID) {
	if g := p.gangs[gangKey{namespace: namespace, name: name}]; g != nil && g.group != nil && g.group.UID == uid {
		p.endLife(g)
		p.touch(g)
	}
}

// redefine is for a gang whose spec has changed: what was planned for the old one may not do.
func (p *Planner) redefine(g *gang) {
	g.lapsed = false
	if g.hold != nil {
		g.hold.stale = true
	}
	p.drop(&g.reservation)
	p.cancel(g.core)
	p.touch(g)
}

func (p *Planner) endLife(g *gang) {
	p.cancel(g.core)
	p.dropHolds(g)
	p.setPromise(g, nil)
	p.forgetJob(g)
	p.forgetGhosts(g)
	g.group, g.life = nil, life{}
}

// retire forgets a gang that has neither a PodGroup nor pods.
func (p *Planner) retire(g *gang) {
	p.endLife(g)
	p.setWanted(g, nil)
	p.setAsk(g, nil)
	p.setExposure(g, exposure{})
	p.park(g, nil)
	p.leaveLane(g)
	g.retired = true
	delete(p.gangs, g.key)
}

func (p *Planner) moveGang(g *gang, queue string) {
	if g.lane.queue.Name == queue {
		return
	}
	p.withdraw(g)
	p.dropHolds(g)
	p.setPromise(g, nil)
	p.setWanted(g, nil)
	p.park(g, nil)
	p.tree.Refund(g.lane.queue, quota.Used, g.used)
	p.leaveLane(g)
	g.lane = p.joinLane(queue)
	p.tree.Charge(g.lane.queue, quota.Used, g.used)
	p.changes.quota = true
}

func (p *Planner) setWanted(g *gang, wanted resources.Vector) {
	if !g.wanted.Equal(wanted) {
		p.tree.Refund(g.lane.queue, quota.Wanted, g.wanted)
		p.tree.Charge(g.lane.queue, quota.Wanted, wanted)
		g.wanted = wanted
		p.changes.shares = true
	}
}

// SetPriorityClass adds or changes a PriorityClass.
func (p *Planner) SetPriorityClass(class *schedulingv1.PriorityClass) {
	p.classes[class.Name] = class
	for _, g := range p.gangs {
		if g.group != nil && (class.GlobalDefault || g.group.Spec.PriorityClassName == class.Name) {
			p.touch(g)
		}
	}
}

// DeletePriorityClass removes a PriorityClass. Gangs that name it fall back on their pods' priority.
func (p *Planner) DeletePriorityClass(name string) {
	delete(p.classes, name)
}

// priorityOf returns the priority of the gang's class, or else the highest of its pods, and whether it may preempt.
func (p *Planner) priorityOf(g *gang) (priority int32, preempts bool) {
	if g.group != nil {
		if class := p.classes[g.group.Spec.PriorityClassName]; class != nil {
			return class.Value, mayPreempt(class.PreemptionPolicy)
		}
	}
	found := false
	consider := func(value int32, policy *corev1.PreemptionPolicy) {
		if !found || value > priority {
			priority, preempts, found = value, mayPreempt(policy), true
		}
	}
	for _, m := range g.pods {
		consider(ptr.Deref(m.object.Spec.Priority, 0), m.object.Spec.PreemptionPolicy)
	}
	for _, t := range g.templates {
		if class := p.classOf(t.model.object.Spec.PriorityClassName); class != nil {
			consider(class.Value, class.PreemptionPolicy)
		}
	}
	return priority, preempts || !found
}

// classOf returns the class that the API server would give a pod that names this one.
func (p *Planner) classOf(name string) *schedulingv1.PriorityClass {
	if name != "" {
		return p.classes[name]
	}
	for _, class := range p.classes {
		if class.GlobalDefault {
			return class
		}
	}
	return nil
}

func mayPreempt(policy *corev1.PreemptionPolicy) bool {
	return policy == nil || *policy != corev1.PreemptNever
}
