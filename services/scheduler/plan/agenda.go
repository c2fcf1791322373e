package plan

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
)

// rank is a gang's place in its queue.
type rank struct {
	// urgent gangs are partly placed, or hold room already.
	urgent   bool
	priority int32
	preempts bool
	// tenant orders namespaces by past use. That changes with time, so no heap holds the gangs of two tenants.
	tenant quota.Tenant
	// due is when the gang's sla-waiting-time runs out. It is zero if there is none.
	due time.Time
	// share is the gang's dominant share of the cluster.
	share   float64
	created time.Time
	serial  uint64
}

func (a rank) compare(b rank) int {
	if order := cmp.Or(ordering.Bools(b.urgent, a.urgent), cmp.Compare(b.priority, a.priority)); order != 0 {
		return order
	}
	if order := a.tenant.Compare(b.tenant); order != 0 {
		return order
	}
	return cmp.Or(a.compareDue(b), cmp.Compare(a.share, b.share), a.created.Compare(b.created), cmp.Compare(a.serial, b.serial))
}

// compareDue puts the earlier waiting time first, and none last.
func (a rank) compareDue(b rank) int {
	if a.due.IsZero() || b.due.IsZero() {
		return ordering.Bools(a.due.IsZero(), b.due.IsZero())
	}
	return a.due.Compare(b.due)
}

func (p *Planner) rankOf(g *gangState) rank {
	c := &g.members
	r := rank{
		urgent:  c.short > 0 && (c.bound > 0 || g.hold != nil) || g.preemption != nil,
		share:   g.used.Fraction(p.cluster.Allocatable()),
		created: g.spec.Created, serial: g.firstSeen(), tenant: g.queue.Tenant(g.key.namespace),
	}
	if g.spec.WaitingTime > 0 {
		r.due = g.spec.Created.Add(g.spec.WaitingTime)
	}
	r.priority, r.preempts = p.priorityOf(g)
	r.priority = g.cappedPriority(r.priority)
	return r
}

// agenda holds the gangs of a queue that are due a turn. Under fair share each namespace has its own.
type agenda struct {
	gangHeap
	queue     *queueState
	namespace string
}

// addToAgenda puts a gang in line for a turn.
func (p *Planner) addToAgenda(g *gangState) {
	q, namespace := g.queue, g.rank.tenant.Namespace()
	a := q.agendas[namespace]
	if a == nil {
		a = &agenda{queue: q, namespace: namespace}
		q.agendas[namespace], p.busy = a, append(p.busy, a)
	}
	g.agenda, g.heap = a, &a.gangHeap
	heap.Push(g.heap, g)
}

// withdraw takes a gang off its queue's agenda, or off its wait list.
func (p *Planner) withdraw(g *gangState) {
	if g.heap == nil {
		return
	}
	heap.Remove(g.heap, g.heapSlot)
	g.heap = nil
	if list := g.waitList; list != nil {
		g.waitList = nil
		p.waitLists.removeIfEmpty(list)
	} else if a := g.agenda; a.Len() == 0 {
		delete(a.queue.agendas, a.namespace)
		p.busy = slices.DeleteFunc(p.busy, func(other *agenda) bool { return other == a })
	}
	g.agenda = nil
}

// next takes the gang whose turn it is off its agenda.
func (p *Planner) next() *gangState {
	g := slices.MinFunc(p.busy, func(a, b *agenda) int {
		x, y := a.first().rank, b.first().rank
		return cmp.Or(ordering.Bools(y.urgent, x.urgent), quota.Compare(a.queue.Queue, b.queue.Queue), x.compare(y))
	}).first()
	p.withdraw(g)
	return g
}

// setAlarm has the gang reviewed no later than a time. Each review clears the alarm.
func (p *Planner) setAlarm(g *gangState, at time.Time) {
	switch {
	case !at.After(p.now):
	case g.alarm.IsZero():
		g.alarm = at
		heap.Push(&p.alarms, g)
	case at.Before(g.alarm):
		g.alarm = at
		heap.Fix(&p.alarms, g.alarmSlot)
	}
}

// sleepUntil reports whether a time is still to come, and if so sets the gang's alarm for it.
func (p *Planner) sleepUntil(g *gangState, at time.Time) bool {
	p.setAlarm(g, at)
	return p.now.Before(at)
}

func (p *Planner) clearAlarm(g *gangState) {
	if !g.alarm.IsZero() {
		heap.Remove(&p.alarms, g.alarmSlot)
		g.alarm = time.Time{}
	}
}

// gangHeap orders gangs by rank, or else by alarm. A gang is in at most one heap of each sort.
type gangHeap struct {
	gangs   []*gangState
	byAlarm bool
}

func (h *gangHeap) first() *gangState { return h.gangs[0] }
func (h *gangHeap) Len() int          { return len(h.gangs) }

func (h *gangHeap) Less(i, j int) bool {
	if h.byAlarm {
		return h.gangs[i].alarm.Before(h.gangs[j].alarm)
	}
	return h.gangs[i].rank.compare(h.gangs[j].rank) < 0
}

func (h *gangHeap) Swap(i, j int) {
	h.gangs[i], h.gangs[j] = h.gangs[j], h.gangs[i]
	*h.slot(h.gangs[i]), *h.slot(h.gangs[j]) = i, j
}

func (h *gangHeap) Push(item any) {
	g := item.(*gangState)
	*h.slot(g) = len(h.gangs)
	h.gangs = append(h.gangs, g)
}

func (h *gangHeap) Pop() any {
	last := len(h.gangs) - 1
	g := h.gangs[last]
	h.gangs[last], h.gangs = nil, h.gangs[:last]
	return g
}

func (h *gangHeap) slot(g *gangState) *int {
	if h.byAlarm {
		return &g.alarmSlot
	}
	return &g.heapSlot
}
