package plan

import (
	"cmp"
	"slices"
	"time"

	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

// deadlineLag is how long the controller gets to end a Job at its deadline. An eviction would restart the Job instead.
const deadlineLag = 5 * time.Second

// backfiller is a gang that uses reserved room, with the estimate that got it there. No later edit changes that.
type backfiller struct {
	gang       *gangState
	estimate   time.Duration
	isDeadline bool
}

// passable returns the nominations of other gangs whose room this gang may take.
func (p *Planner) passable(g *gangState, need resources.Vector) []*hold {
	return keep(p.nominations, func(h *hold) bool {
		switch {
		case h.gang == g || h.lifted:
			return false
		case g.hold != nil && g.hold.lifted:
			// The gang held its room before any of it was nominated.
			return true
		case h.gang.repair == h:
			// Two partial gangs must not keep each other from becoming whole.
			return g.members.bound > 0 && g.members.short > 0
		case h.gang.reservation != h:
			return false
		case g.preemption != nil:
			// The gang's victims were chosen with no regard for reservations.
			return true
		}
		return overrules(g, need, h) || p.leavesInTime(g, h)
	})
}

// overrules reports whether the gang has a better claim than the one that a reservation is for.
func overrules(g *gangState, need resources.Vector, h *hold) bool {
	owner := h.gang
	order := cmp.Or(ordering.Bools(g.rank.urgent, owner.rank.urgent), cmp.Compare(g.queue.Priority(), owner.queue.Priority()))
	switch {
	case order != 0:
		return order > 0
	case g.queue == owner.queue && g.rank.priority != owner.rank.priority:
		return g.rank.priority > owner.rank.priority
	}
	switch used := quota.CompareUsed(g.queue.Queue, g.key.namespace, owner.queue.Queue, owner.key.namespace); {
	case g.queue == owner.queue:
		return cmp.Or(used, g.rank.compareDue(owner.rank)) < 0
	case used < 0:
		return true
	case used > 0:
		// The oldest reservation passes all others, or three of them could wait for each other in a ring.
		return g.reservation != nil && g.reservation.serial < h.serial || g.queue.Guarantees(need)
	}
	// A reservation guards against smaller gangs. Against any other gang, the queues' shares decide.
	switch turn := quota.Compare(g.queue.Queue, owner.queue.Queue); {
	case turn < 0 && h.charge.Within(need):
		return true
	case g.reservation != nil:
		return g.reservation.serial < h.serial && (turn <= 0 || !need.Within(h.charge))
	}
	return g.queue.Guarantees(need)
}

// leavesInTime reports whether the gang, by its estimate, would be gone before a reservation's room is free.
func (p *Planner) leavesInTime(g *gangState, h *hold) bool {
	return g.spec.Estimate > 0 && !h.clearAt.IsZero() && p.now.Before(h.clearAt) && !p.expectedEnd(g).After(h.clearAt)
}

// recordBackfill notes the reservations whose room the gang was given only because of its estimate.
func (p *Planner) recordBackfill(g *gangState, need resources.Vector, passed []*hold) {
	for _, h := range passed {
		if h.gang.reservation == h && p.leavesInTime(g, h) && !overrules(g, need, h) && !slices.ContainsFunc(h.backfill, func(b backfiller) bool { return b.gang == g }) {
			h.backfill = append(h.backfill, backfiller{gang: g, estimate: g.spec.Estimate, isDeadline: g.spec.EstimateIsDeadline})
			p.setAlarm(h.gang, p.expectedEnd(g).Add(time.Second))
		}
	}
}

// overstays reports whether a gang has used the room that is reserved for another for longer than it said.
func (p *Planner) overstays(g, reserver *gangState) bool {
	return reserver.reservation != nil && slices.ContainsFunc(reserver.reservation.backfill, func(b backfiller) bool {
		return b.gang == g && p.now.After(p.mustLeaveBy(b))
	})
}

// mustLeaveBy returns when a gang starts to overstay. While a deadline's clock stands still, that keeps moving away.
func (p *Planner) mustLeaveBy(b backfiller) time.Time {
	start, job := p.startOf(b.gang), b.gang.job
	if !b.isDeadline || job == nil || job.object == nil {
		return start.Add(b.estimate)
	}
	runningSince := p.now
	if state := job.object.Status.State; state.Phase == vcbatch.Running {
		runningSince = state.LastTransitionTime.Time
	}
	return ordering.Latest(start, runningSince).Add(b.estimate).Add(deadlineLag)
}

// expectedEnd returns when a gang with an estimate will be gone, if it is running or starts now.
func (p *Planner) expectedEnd(g *gangState) time.Time {
	return p.startOf(g).Add(g.spec.Estimate)
}

// startOf returns when the first of a gang's pods was bound, or else now.
func (p *Planner) startOf(g *gangState) time.Time {
	start := p.now
	for _, m := range g.pods {
		if m.state == bound {
			start = ordering.Earliest(start, m.boundAt())
		}
	}
	return start
}
