package plan

import (
	"slices"
	"time"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
)

const (
	// storageRecheck is when a change to storage is acted on a second time.
	// The plugins have caches of their own, which can be a moment behind.
	storageRecheck = 500 * time.Millisecond
	// preemptionRetry is how soon gangs that found no victims look again once shares have moved.
	preemptionRetry = 2 * time.Second
)

// trigger is a set of the kinds of change that could end a wait.
type trigger uint8

const (
	// onRoom is room on a node that one of the waiting shapes could use.
	onRoom trigger = 1 << iota
	onQuota
	onBacklog
	onStorage
	// onDepartures is any pod leaving any node, and onArrivals is any pod coming to one.
	onDepartures
	onArrivals
)

// changes is what has happened since the wait lists were last checked.
type changes struct {
	freed, added []*cluster.Node
	queues       []string
	namespaces   []string

	everything, anyNode, quota, backlog, storage, arrivals bool
	// policies says that a QueuePolicy has changed, and limits that the policies' limits must be counted again.
	policies, limits bool
	// scaleUps and shares say that the queues' usage or demand has moved.
	scaleUps, shares bool

	recheckStorageAt, retryPreemptionAt time.Time
}

func (c *changes) free(n *cluster.Node) {
	if len(c.freed) == 0 || c.freed[len(c.freed)-1] != n {
		c.freed = append(c.freed, n)
	}
	c.quota = true
}

// triggers returns the kinds of change that have happened.
func (c *changes) triggers() (all trigger) {
	add := func(happened bool, kind trigger) {
		if happened {
			all |= kind
		}
	}
	add(len(c.freed) > 0, onRoom|onDepartures)
	add(len(c.added) > 0 || c.anyNode, onRoom)
	add(c.quota, onQuota)
	add(c.backlog, onBacklog)
	add(c.storage || len(c.namespaces) > 0, onStorage)
	add(c.arrivals, onArrivals)
	return all
}

// StorageChanged says that a volume, claim, device or namespace has changed, in one namespace or, if that is empty, in any.
func (p *Planner) StorageChanged(namespace string) {
	if namespace == "" {
		p.changes.storage = true
		p.rules.NamespacesChanged()
		if p.cluster.ReviewDeviceClasses() {
			p.changes.anyNode = true
		}
	} else if !slices.Contains(p.changes.namespaces, namespace) {
		p.changes.namespaces = append(p.changes.namespaces, namespace)
	}
	p.changes.recheckStorageAt = p.now.Add(storageRecheck)
}

// RetryAll gives the first gang of every wait list a turn.
func (p *Planner) RetryAll() {
	p.changes.everything = true
}

// wakeWaitLists wakes the first gang of each wait list that the changes could help.
func (p *Planner) wakeWaitLists() {
	p.recountClaims()
	c := &p.changes
	if !c.recheckStorageAt.IsZero() && !p.now.Before(c.recheckStorageAt) {
		c.storage, c.recheckStorageAt = true, time.Time{}
	}
	if c.shares && p.config.Preemption && len(p.waitLists.byKey) > 0 {
		c.retryPreemptionAt = ordering.Earliest(c.retryPreemptionAt, p.now.Add(preemptionRetry))
	}
	if !c.retryPreemptionAt.IsZero() && !p.now.Before(c.retryPreemptionAt) {
		c.anyNode, c.quota, c.retryPreemptionAt = true, true, time.Time{}
	}
	happened := c.triggers()
	for triggers, lists := range p.waitLists.byTriggers {
		if triggers&happened == 0 && !c.everything {
			continue
		}
		for list := range lists {
			if list.woken == nil && p.couldHelp(list) {
				p.wake(list)
			}
		}
	}
	*c = changes{freed: c.freed[:0], queues: c.queues, scaleUps: c.scaleUps, recheckStorageAt: c.recheckStorageAt, retryPreemptionAt: c.retryPreemptionAt}
}

func (p *Planner) couldHelp(list *waitList) bool {
	c := &p.changes
	on := func(kind trigger) bool { return list.triggers&kind != 0 }
	switch {
	case c.everything,
		on(onBacklog) && c.backlog,
		on(onStorage) && (c.storage || slices.Contains(c.namespaces, list.namespace)),
		on(onDepartures) && len(c.freed) > 0,
		on(onArrivals) && c.arrivals,
		on(onRoom) && c.anyNode:
		return true
	case on(onQuota) && c.quota && (p.config.Preemption || len(p.nominations) > 0 || list.queue.Headroom(nil).Allows(list.need)):
		return true
	}
	return on(onRoom) && slices.ContainsFunc(list.shapes, p.gainedRoom)
}

// gainedRoom reports whether a node that has come, or that a pod has left, could be of use to a shape in any domain.
func (p *Planner) gainedRoom(shape *cluster.Shape) bool {
	// An avoided node counts, because it may be all that a gang's domain has.
	allowed := p.cluster.Allowed(shape, cluster.Domain{}.WithAvoided())
	return slices.ContainsFunc(p.changes.added, allowed.Contains) || slices.ContainsFunc(p.changes.freed, func(n *cluster.Node) bool {
		taken := n.Used
		if len(n.Nominated) > 0 {
			taken = n.Used.Beyond(n.Nominated)
		}
		return (p.config.Preemption || p.cluster.Fits(n, taken, shape.Request)) && allowed.Contains(n)
	})
}
