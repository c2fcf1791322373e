package plan

import (
	"container/heap"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

const (
	// storageEchoAfter is when a change to storage is acted on a second time. The plugins
	// have caches of their own, which can be a moment behind the news of the change.
	storageEchoAfter = 500 * time.Millisecond
	// preemptionRetry is how soon gangs that found no victims look again once shares have moved.
	preemptionRetry = 2 * time.Second
)

// waker is a kind of change that could end a wait.
type waker uint8

const (
	// onRoom is room on a node that one of the cohort's shapes could use.
	onRoom waker = 1 << iota
	onQuota
	onBacklog
	onStorage
	// onNeighbours is any pod leaving any node, and onArrivals any pod coming to one.
	onNeighbours
	onArrivals
)

// cohort is gangs of one queue that wait for the same thing. If the first cannot be placed, none can.
type cohort struct {
	key    string
	lane   *lane
	parked gangHeap
	// scout is the gang that was woken to find out. Unless it comes back, the next is woken too.
	scout *gang

	wakers    waker
	shapes    []*shape
	need      resources.Vector
	namespace string
}

// changes is what has happened since the cohorts were last roused.
type changes struct {
	freed, added []*node
	queues       []string
	namespaces   []string

	everything, anyNode, quota, backlog, storage, arrivals bool
	// asks and shares say that queues' usage or demand has moved.
	asks, shares bool

	storageEcho, retryPreemption time.Time
}

func (c *changes) free(n *node) {
	if len(c.freed) == 0 || c.freed[len(c.freed)-1] != n {
		c.freed = append(c.freed, n)
	}
	c.quota = true
}

// kinds returns the wakers that the changes can concern.
func (c *changes) kinds() (kinds waker) {
	add := func(happened bool, kind waker) {
		if happened {
			kinds |= kind
		}
	}
	add(len(c.freed) > 0, onRoom|onNeighbours)
	add(len(c.added) > 0 || c.anyNode, onRoom)
	add(c.quota, onQuota)
	add(c.backlog, onBacklog)
	add(c.storage || len(c.namespaces) > 0, onStorage)
	add(c.arrivals, onArrivals)
	return kinds
}

// StorageChanged says that a volume, claim, device or namespace has changed, in one namespace or, if empty, in any.
func (p *Planner) StorageChanged(namespace string) {
	if namespace == "" {
		p.changes.storage = true
		p.rules.NamespacesChanged()
		p.reviewDeviceClasses()
	} else if !slices.Contains(p.changes.namespaces, namespace) {
		p.changes.namespaces = append(p.changes.namespaces, namespace)
	}
	p.changes.storageEcho = p.now.Add(storageEchoAfter)
}

// reviewDeviceClasses forgets which nodes are full if a resource has come to be supplied by devices, or ceased to.
func (p *Planner) reviewDeviceClasses() {
	for id, was := range p.cluster.deviceBacked {
		if is := p.rules.DeviceBacked(p.names.Name(id)); is != was {
			p.cluster.deviceBacked[id], p.changes.anyNode = is, true
			for _, sh := range p.shapes.byKey {
				sh.loosening = reader{}
			}
		}
	}
}

// RetryAll gives the first gang of every cohort a turn.
func (p *Planner) RetryAll() {
	p.changes.everything = true
}

// rouse wakes the cohorts that the changes could help.
func (p *Planner) rouse() {
	c := &p.changes
	if !c.storageEcho.IsZero() && !p.now.Before(c.storageEcho) {
		c.storage, c.storageEcho = true, time.Time{}
	}
	if c.shares && p.config.Preemption && len(p.cohorts) > 0 {
		c.retryPreemption = earliest(c.retryPreemption, p.now.Add(preemptionRetry))
	}
	if !c.retryPreemption.IsZero() && !p.now.Before(c.retryPreemption) {
		c.anyNode, c.quota, c.retryPreemption = true, true, time.Time{}
	}
	kinds := c.kinds()
	for wakers, cohorts := range p.sleepers {
		if wakers&kinds == 0 && !c.everything {
			continue
		}
		for waiting := range cohorts {
			if waiting.scout == nil && p.couldHelp(waiting) {
				p.wake(waiting)
			}
		}
	}
	*c = changes{freed: c.freed[:0], queues: c.queues, asks: c.asks, storageEcho: c.storageEcho, retryPreemption: c.retryPreemption}
}

func (p *Planner) couldHelp(w *cohort) bool {
	c := &p.changes
	on := func(kind waker) bool { return w.wakers&kind != 0 }
	switch {
	case c.everything,
		on(onBacklog) && c.backlog,
		on(onStorage) && (c.storage || slices.Contains(c.namespaces, w.namespace)),
		on(onNeighbours) && len(c.freed) > 0,
		on(onArrivals) && c.arrivals,
		on(onRoom) && c.anyNode:
		return true
	case on(onQuota) && c.quota && (p.config.Preemption || len(p.pledges) > 0 || w.lane.queue.Headroom(nil).Allows(w.need)):
		return true
	}
	return on(onRoom) && slices.ContainsFunc(w.shapes, p.gainedRoom)
}

// gainedRoom reports whether a node that has come, or that a pod has left, is of any use to a shape.
func (p *Planner) gainedRoom(sh *shape) bool {
	c := p.cluster
	for _, n := range p.changes.added {
		if sh.selection.allows(c, n) {
			return true
		}
	}
	for _, n := range p.changes.freed {
		taken := n.used
		if len(n.pledged) > 0 {
			taken = n.used.Beyond(n.pledged)
		}
		if (p.config.Preemption || c.fits(n, taken, sh.request)) && sh.selection.allows(c, n) {
			return true
		}
	}
	return false
}

// wake sends out the first gang of a cohort.
func (p *Planner) wake(c *cohort) {
	if c.parked.Len() == 0 {
		p.disband(c)
		return
	}
	g := c.parked.first()
	c.scout, g.scouting = g, c
	p.withdraw(g)
	p.touch(g)
}

// disband forgets a cohort if it is empty.
func (p *Planner) disband(c *cohort) {
	if c.parked.Len() == 0 && c.scout == nil {
		delete(p.cohorts, c.key)
		delete(c.lane.cohorts, c)
		delete(p.sleepers[c.wakers], c)
	}
}

// park ends a gang's turn. With a wait, the gang joins the cohort of those like it.
func (p *Planner) park(g *gang, w *wait) {
	p.setWait(g, w)
	if w != nil {
		key := cohortKey(g, w)
		c := p.cohorts[key]
		if c == nil {
			c = &cohort{key: key, lane: g.lane}
			p.cohorts[key], g.lane.cohorts[c] = c, struct{}{}
		}
		p.setWakers(c, w.wakers)
		c.shapes, c.need, c.namespace = w.shapes, w.need, g.key.namespace
		g.cohort, g.heap = c, &c.parked
		heap.Push(g.heap, g)
	}
	if sentBy := g.scouting; sentBy != nil {
		g.scouting, sentBy.scout = nil, nil
		if sentBy != g.cohort {
			p.wake(sentBy)
		}
	}
}

func (p *Planner) setWakers(c *cohort, wakers waker) {
	delete(p.sleepers[c.wakers], c)
	if p.sleepers[wakers] == nil {
		p.sleepers[wakers] = map[*cohort]struct{}{}
	}
	c.wakers, p.sleepers[wakers][c] = wakers, struct{}{}
}

func (p *Planner) setWait(g *gang, w *wait) {
	l := g.lane
	if g.wait != nil && !g.wait.surplus {
		l.waiting--
	}
	if g.wait = w; w != nil && !w.surplus {
		l.waiting++
	}
	switch starves := w != nil && w.starves; {
	case l.head == g && !starves:
		l.head, l.headless = nil, true
	case starves && (l.head == nil || g.rank.compare(l.head.rank) < 0):
		// It stands in until the election, which starts the clock.
		l.head, l.headless = g, true
	}
}

// cohortKey is equal for two gangs only if the one that ranks lower cannot succeed where the other fails.
func cohortKey(g *gang, w *wait) string {
	if w.alone || g.rank.urgent || g.reservation != nil {
		return g.lane.queue.Name + " " + strconv.FormatUint(g.serial, 10)
	}
	key := fmt.Appendf(nil, "%s %s %q %d %t %t %t %d %v",
		g.lane.queue.Name, w.reason, w.key, w.wakers, w.starves, g.admitted, g.rank.preempts, g.estimate(), w.need)
	for i, sh := range w.shapes {
		key = fmt.Appendf(key, " %d×%d", w.counts[i], sh.id)
	}
	return string(key)
}
