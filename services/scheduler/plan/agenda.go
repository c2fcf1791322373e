package plan

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
)

// rank is a gang's place in its queue.
type rank struct {
	// urgent gangs are partly placed or hold room already.
	urgent   bool
	priority int32
	preempts bool
	// share is the gang's dominant share of the cluster.
	share  float64
	born   time.Time
	serial uint64
}

func (a rank) compare(b rank) int {
	if order := cmp.Or(compareFlags(b.urgent, a.urgent), cmp.Compare(b.priority, a.priority), cmp.Compare(a.share, b.share)); order != 0 {
		return order
	}
	return cmp.Or(a.born.Compare(b.born), cmp.Compare(a.serial, b.serial))
}

func (p *Planner) rankOf(g *gang) rank {
	c := &g.census
	r := rank{
		urgent: c.short > 0 && (c.bound > 0 || g.hold != nil) || g.preemption != nil,
		share:  g.used.Fraction(p.cluster.allocatable),
		serial: g.serial,
	}
	r.priority, r.preempts = p.priorityOf(g)
	switch {
	case g.job() != nil:
		// A restarted Job has a new PodGroup, and keeps its place.
		r.born, r.serial = g.job().CreationTimestamp.Time, g.owner.serial
	case g.group != nil:
		r.born = g.group.CreationTimestamp.Time
	case len(g.pods) > 0:
		r.born = g.pods[0].object.CreationTimestamp.Time
	}
	return r
}

// gangHeap orders gangs by rank or, if it is timed, by alarm. A gang is in at most one of each sort.
type gangHeap struct {
	gangs []*gang
	timed bool
}

func (h *gangHeap) first() *gang { return h.gangs[0] }
func (h *gangHeap) Len() int     { return len(h.gangs) }

func (h *gangHeap) Less(i, j int) bool {
	if h.timed {
		return h.gangs[i].alarm.Before(h.gangs[j].alarm)
	}
	return h.gangs[i].rank.compare(h.gangs[j].rank) < 0
}

func (h *gangHeap) Swap(i, j int) {
	h.gangs[i], h.gangs[j] = h.gangs[j], h.gangs[i]
	*h.slot(h.gangs[i]), *h.slot(h.gangs[j]) = i, j
}

func (h *gangHeap) Push(item any) {
	g := item.(*gang)
	*h.slot(g) = len(h.gangs)
	h.gangs = append(h.gangs, g)
}

func (h *gangHeap) Pop() any {
	last := len(h.gangs) - 1
	g := h.gangs[last]
	h.gangs[last], h.gangs = nil, h.gangs[:last]
	return g
}

func (h *gangHeap) slot(g *gang) *int {
	if h.timed {
		return &g.alarmSlot
	}
	return &g.heapSlot
}

// setAlarm has the gang looked at again no later than a time. Each survey clears the alarm.
func (p *Planner) setAlarm(g *gang, at time.Time) {
	switch {
	case !at.After(p.now):
	case g.alarm.IsZero():
		g.alarm = at
		heap.Push(&p.timers, g)
	case at.Before(g.alarm):
		g.alarm = at
		heap.Fix(&p.timers, g.alarmSlot)
	}
}

func (p *Planner) clearAlarm(g *gang) {
	if !g.alarm.IsZero() {
		heap.Remove(&p.timers, g.alarmSlot)
		g.alarm = time.Time{}
	}
}

// lane is the gangs of one queue.
type lane struct {
	queue *quota.Queue
	gangs int
	// agenda holds those that are due a turn.
	agenda  gangHeap
	cohorts map[*cohort]struct{}
	// waiting is how many are below their minimum and have a reason to wait.
	waiting int
	// head is the first of those that others could keep from ever starting.
	head *gang
	// headless is set when the head may no longer be that.
	headless bool
	// priorities counts the gangs that have pods on nodes, by priority.
	priorities map[int32]int
}

func (p *Planner) joinLane(name string) *lane {
	l := p.lanes[name]
	if l == nil {
		l = &lane{queue: p.tree.Join(name), cohorts: map[*cohort]struct{}{}, priorities: map[int32]int{}}
		p.lanes[name] = l
	}
	l.gangs++
	return l
}

func (p *Planner) leaveLane(g *gang) {
	l := g.lane
	p.setStanding(g, false, 0)
	if l.gangs--; l.gangs == 0 {
		p.tree.Leave(l.queue)
		delete(p.lanes, l.queue.Name)
	}
}

// setStanding records in the gang's lane whether it has pods on nodes, and at what priority.
func (p *Planner) setStanding(g *gang, stands bool, priority int32) {
	priorities := g.lane.priorities
	if g.stands {
		if priorities[g.rank.priority]--; priorities[g.rank.priority] == 0 {
			delete(priorities, g.rank.priority)
		}
	}
	if g.stands = stands; stands {
		priorities[priority]++
	}
}

// schedule puts a gang on its queue's agenda.
func (p *Planner) schedule(g *gang) {
	l := g.lane
	if l.agenda.Len() == 0 {
		p.busy = append(p.busy, l)
	}
	g.heap = &l.agenda
	heap.Push(g.heap, g)
}

// withdraw takes a gang off its agenda or out of its cohort.
func (p *Planner) withdraw(g *gang) {
	if g.heap == nil {
		return
	}
	heap.Remove(g.heap, g.heapSlot)
	g.heap = nil
	if c := g.cohort; c != nil {
		g.cohort = nil
		p.disband(c)
	} else if g.lane.agenda.Len() == 0 {
		p.busy = slices.DeleteFunc(p.busy, func(l *lane) bool { return l == g.lane })
	}
}

// next takes the gang whose turn it is off its agenda.
func (p *Planner) next() *gang {
	g := slices.MinFunc(p.busy, func(a, b *lane) int {
		x, y := a.agenda.first().rank, b.agenda.first().rank
		return cmp.Or(compareFlags(y.urgent, x.urgent), quota.Compare(a.queue, b.queue), x.compare(y))
	}).agenda.first()
	p.withdraw(g)
	return g
}

// SetQueue adds or changes a queue.
func (p *Planner) SetQueue(object *scheduling.Queue) {
	old := p.queues[object.Name]
	p.queues[object.Name] = object
	if old == nil || old.Status.State != object.Status.State || !maps.Equal(old.Annotations, object.Annotations) ||
		!equality.Semantic.DeepEqual(old.Spec, object.Spec) {
		p.tree.Set(object)
		p.changes.queues = append(p.changes.queues, object.Name)
	}
}

// SetNamespace adds or changes a namespace, which can name the queue of its pods that have no group.
func (p *Planner) SetNamespace(object *corev1.Namespace) {
	if p.DeleteNamespace(object.Name); object.Annotations[vcscheduling.QueueNameAnnotationKey] != "" {
		p.namespaceQueues[object.Name] = object.Annotations[vcscheduling.QueueNameAnnotationKey]
	}
}

// DeleteNamespace removes a namespace.
func (p *Planner) DeleteNamespace(name string) {
	delete(p.namespaceQueues, name)
}

// queueOfPod returns the queue that a pod is charged to while it has no PodGroup.
func (p *Planner) queueOfPod(object *corev1.Pod) string {
	return cmp.Or(object.Annotations[vcscheduling.QueueNameAnnotationKey], keyOf(&object.ObjectMeta, vcbatch.QueueNameKey),
		p.namespaceQueues[object.Namespace], quota.Default)
}

// DeleteQueue removes a queue.
func (p *Planner) DeleteQueue(name string) {
	delete(p.queues, name)
	p.tree.Delete(name)
	p.changes.queues = append(p.changes.queues, name)
}

// applyQueueChanges gives every waiting gang in or below a queue that has changed a turn.
func (p *Planner) applyQueueChanges() {
	p.tree.SetCapacity(p.cluster.capacity())
	if len(p.changes.queues) == 0 {
		return
	}
	p.tree.Settle()
	for _, l := range p.lanes {
		if !slices.ContainsFunc(p.changes.queues, l.queue.Descends) {
			continue
		}
		for c := range l.cohorts {
			for _, g := range c.parked.gangs {
				p.touch(g)
			}
		}
	}
	for h := range p.holds {
		if h.gang.lane.queue.ClosedBy() != nil {
			p.touch(h.gang)
		}
	}
	p.changes.queues, p.changes.everything = nil, true
}

// QueueUsage is what a queue uses and is entitled to.
type QueueUsage struct {
	Queue            *scheduling.Queue
	Allocated, Share corev1.ResourceList
	// Waiting is how many gangs in the queue itself are below their minimum.
	Waiting int
}

// Usage returns the usage of each queue that exists.
func (p *Planner) Usage() []QueueUsage {
	p.tree.Settle()
	var usage []QueueUsage
	for _, q := range p.tree.Queues() {
		u := QueueUsage{Queue: p.queues[q.Name], Allocated: p.names.List(q.Allocated()), Share: p.names.List(q.Share())}
		delete(u.Share, corev1.ResourcePods)
		if l := p.lanes[q.Name]; l != nil {
			u.Waiting = l.waiting
		}
		usage = append(usage, u)
	}
	return usage
}
