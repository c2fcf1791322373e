package plan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/internal/ordering"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
)

const (
	// mostListed is how many of a queue's waiting gangs its status lists.
	mostListed = 1000
	// mostForecast is how many waiting gangs get a start, over all queues.
	mostForecast = 2000
	// A start is written anew only if it has moved by more than leastShift, and by more than one in shiftsPerWait of the wait that is left.
	leastShift, shiftsPerWait = 2 * time.Second, 100
	// overdueLag is how long after its estimate has run out a gang that still runs is taken to be overdue.
	overdueLag = 10 * time.Second
)

// Forecast is the order of the waiting gangs, and all that is needed to estimate their starts.
// It shares nothing that the planner changes, so it can be run on another goroutine.
type Forecast struct {
	// StaleAt is when to make another although nothing has changed. It is zero if there is no need.
	StaleAt time.Time

	now    time.Time
	queues []queueForecast
	// state is nil if no running gang says when it will end.
	state *snapshot
	// unknown says, by queue, why gangs have no start. It is for when there is no state.
	unknown map[string]scheduling.StartUnknown
	// settledAt is when room that is being freed, or offered to the gangs, will have been. It is zero if there is none.
	settledAt time.Time
}

type queueForecast struct {
	queue *scheduling.Queue
	order scheduling.WaitingOrder
	// followed are the first gangs of the order, whose starts are to be estimated.
	followed []gangKey
}

// WaitingUpdate is a new order for a Queue's status. It is nil if no gang waits.
type WaitingUpdate struct {
	Queue string
	Order *scheduling.WaitingOrder
}

// Forecast lists the gangs that wait, as of the last Pass.
func (p *Planner) Forecast() *Forecast {
	f := &Forecast{now: p.now}
	crowded := 0
	for _, q := range p.queues {
		crowded += min(q.waiting, 1)
	}
	var followed []*gangState
	for name, object := range p.queueObjects {
		entry := queueForecast{queue: object}
		if q := p.queues[name]; q != nil && q.waiting > 0 {
			followed = append(followed, entry.list(q, max(mostForecast/crowded, 1))...)
		}
		if entry.order.Total > 0 || object.Status.Waiting != nil {
			f.queues = append(f.queues, entry)
		}
	}
	if len(followed) > 0 && f.noteEnds(p) {
		f.state = p.snapshot(followed)
	} else {
		f.unknown = p.whyNoStarts(followed)
	}
	return f
}

// list fills in the order of a queue, and returns the gangs whose starts are to be estimated.
func (entry *queueForecast) list(q *queueState, mostFollowed int) []*gangState {
	gangs, total := q.inOrder(mostListed)
	entry.order.Total = int32(total)
	for _, g := range gangs {
		entry.order.Gangs = append(entry.order.Gangs, scheduling.WaitingGang{ID: scheduling.WaitingID(g.uid())})
	}
	if q.ClosedBy() != nil {
		entry.order.Unknown = scheduling.StartQueueClosed
		return nil
	}
	gangs = gangs[:min(len(gangs), mostFollowed)]
	for _, g := range gangs {
		entry.followed = append(entry.followed, g.key)
	}
	return gangs
}

// timedGangs returns the running gangs that say when they will end.
func (p *Planner) timedGangs() (timed []*gangState) {
	for _, g := range p.gangs {
		if g.spec.Estimate > 0 && !g.used.IsZero() {
			timed = append(timed, g)
		}
	}
	return timed
}

// whyNoStarts says, for the queue of each of some gangs, why the first of them has not started. It goes by the timed gangs that could be in its way.
func (p *Planner) whyNoStarts(waiting []*gangState) map[string]scheduling.StartUnknown {
	reasons := map[string]scheduling.StartUnknown{}
	if len(waiting) == 0 {
		return reasons
	}
	timed := p.timedGangs()
	for _, g := range waiting {
		if reasons[g.queue.Name] != "" {
			continue
		}
		reason := scheduling.StartNoEstimate
		for _, other := range timed {
			if !p.couldBeInTheWay(other, g) {
				continue
			}
			if reason = scheduling.StartOverdue; p.expectedEnd(other).Add(overdueLag).After(p.now) {
				reason = scheduling.StartTooFar
				break
			}
		}
		reasons[g.queue.Name] = reason
	}
	return reasons
}

// couldBeInTheWay reports whether a running gang is in the queue of one that waits, or on a node that it could use.
func (p *Planner) couldBeInTheWay(running, g *gangState) bool {
	if running.queue == g.queue || g.wait == nil || len(g.wait.shapes) == 0 {
		return running.queue == g.queue
	}
	allowed := p.cluster.Allowed(g.wait.shapes[0], cluster.Domain{})
	return slices.ContainsFunc(running.pods, func(m *pod) bool { return m.Node != nil && allowed.Contains(m.Node) })
}

// noteEnds reports whether any running gang is expected to end.
func (f *Forecast) noteEnds(p *Planner) bool {
	for _, g := range p.timedGangs() {
		if overdueAt := p.expectedEnd(g).Add(overdueLag); overdueAt.After(p.now) {
			f.StaleAt = ordering.Earliest(f.StaleAt, overdueAt)
		}
	}
	if len(p.busy)+len(p.dirty)+len(p.leaving) > 0 {
		f.settledAt = p.now
	}
	for m := range p.leaving {
		if at := m.Object.DeletionTimestamp; at != nil {
			f.settledAt = ordering.Latest(f.settledAt, at.Time)
		}
	}
	return !f.StaleAt.IsZero()
}

// Run estimates the starts, and returns the order of each queue whose status is out of date.
func (f *Forecast) Run(ctx context.Context) ([]WaitingUpdate, error) {
	future := prediction{unknown: f.unknown}
	if f.state != nil {
		var err error
		if future, err = f.state.playForward(ctx); err != nil {
			return nil, err
		}
	}
	var updates []WaitingUpdate
	for i := range f.queues {
		entry := &f.queues[i]
		order := &entry.order
		if order.Total == 0 {
			order = nil
		} else if order.Unknown == "" {
			f.fillStarts(entry, future)
		}
		if !equality.Semantic.DeepEqual(order, entry.queue.Status.Waiting) {
			updates = append(updates, WaitingUpdate{Queue: entry.queue.Name, Order: order})
		}
	}
	return updates, nil
}

func (f *Forecast) fillStarts(entry *queueForecast, future prediction) {
	written := map[string]*metav1.Time{}
	if old := entry.queue.Status.Waiting; old != nil {
		for _, g := range old.Gangs {
			written[g.ID] = g.Start
		}
	}
	// If all that were followed have a start, nothing but their places keeps the others from one.
	unknown := cmp.Or(future.unknown[entry.queue.Name], scheduling.StartTooFar)
	for i := range entry.order.Gangs {
		g := &entry.order.Gangs[i]
		var start time.Time
		if i < len(entry.followed) {
			start = future.starts[entry.followed[i]]
		}
		switch {
		case i < len(entry.followed) && future.neverFits[entry.followed[i]]:
			g.Unknown = scheduling.StartNotRoom
		case start.IsZero():
			entry.order.Unknown = unknown
		case start.Equal(f.now) && f.settledAt.IsZero():
			// The copy has room for it now and the planner has not, so it waits for something that the copy lacks.
			g.Unknown = scheduling.StartNotRoom
		case start.Equal(f.now):
			g.Start = f.steady(f.settledAt, written[g.ID])
		default:
			g.Start = f.steady(start, written[g.ID])
		}
	}
}

// steady keeps the start that was written before if the new one is near it, so that a queue that stands still costs no writes.
func (f *Forecast) steady(start time.Time, written *metav1.Time) *metav1.Time {
	if written != nil && start.Sub(written.Time).Abs() <= max(leastShift, start.Sub(f.now)/shiftsPerWait) {
		return written
	}
	return new(metav1.NewTime(start.Truncate(time.Second)))
}
