package plan

import (
	"cmp"
	"time"

	"github.com/basalt-sh/basalt/internal/ordering"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/fit"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

const (
	// jobLag is how long a PodGroup waits for the watch to bring its Job.
	jobLag = 5 * time.Second
	// groupLag is how long a pod that has a controller waits for the PodGroup that Basalt's
	// controller makes for it, before it is placed alone. It is longer than a change of leader takes.
	groupLag = 20 * time.Second
	// claimLag is how long a hold outlasts a claim that is not ready. Some claims are made only once their pod exists.
	claimLag = 2 * time.Second
)

// review reads and counts a gang that has changed. It then gives the gang a turn, or puts it in line for one.
func (p *Planner) review(g *gangState) {
	p.withdraw(g)
	p.clearAlarm(g)
	if g.group == nil && len(g.pods) == 0 && g.starting == nil {
		p.forgetGang(g)
		return
	}
	if !p.started {
		p.loadKeptQueue(g)
	}
	g.spec = p.readSpec(g)
	p.keepQueue(g)
	g.members = p.countMembers(g)
	p.shareClaims(g)
	if !p.started {
		p.loadPreemption(g)
	}
	p.enforceDomains(g)
	p.expire(g)
	g.setRank(p.rankOf(g))
	p.chargeUnplaced(g)
	p.meter(g)
	if c := &g.members; len(c.waiting) > 0 || g.spec.Declared && (c.short > 0 || !g.admitted) {
		p.addToAgenda(g)
	} else {
		// It needs no room, so it need not wait for the gangs ahead.
		p.takeTurn(g)
	}
}

// expire ends what has run out, and sets the alarm for what will.
func (p *Planner) expire(g *gangState) {
	if h := g.hold; h != nil && !h.until.IsZero() && !p.sleepUntil(g, h.until) {
		p.drop(&g.hold)
		g.holdExpired = true
	}
	if g.reservation != nil && g.reservation.stale {
		p.drop(&g.reservation)
	}
	for _, m := range g.members.backOff {
		p.setAlarm(g, m.refusal.until)
	}
	p.expireLostMembers(g)
}

// chargeUnplaced brings up to date what the gang's queue is charged for pods that have no node.
func (p *Planner) chargeUnplaced(g *gangState) {
	p.setPromise(g, p.promiseDue(g))
	var wanted resources.Vector
	if g.spec.Missing != gang.GroupNotFound {
		wanted = g.members.unplaced
	}
	if !g.admitted && !g.spec.Templated && g.spec.Missing == gang.NothingMissing {
		wanted = wanted.Plus(p.minResources(g).Beyond(wanted))
	}
	if len(g.promise) > 0 {
		wanted = wanted.Plus(g.promise.Beyond(wanted))
	}
	if g.hold != nil {
		wanted = wanted.Beyond(g.hold.charge)
	}
	if g.forbidden {
		// Work that may not use the queue must not win it a larger share.
		wanted = nil
	}
	p.setWanted(g, wanted)
}

// takeTurn places what can be placed of a gang, and says why the rest waits.
func (p *Planner) takeTurn(g *gangState) {
	p.turns++
	w := p.decide(g)
	if w == nil || !w.mayStarve {
		p.drop(&g.reservation)
	}
	if w == nil || w.reason != scheduling.ReasonWaitingForPreemption {
		p.drop(&g.preemption)
	}
	p.holdForRepair(g, w)
	p.restore(g.hold, g.preemption, g.reservation, g.repair)
	p.chargeUnplaced(g)
	p.meter(g)
	p.setBacklogEntry(g, p.backlogEntryOf(g, w))
	p.notifyPods(g, w)
	requestPlaceholders(g, w)
	p.notifyPlaceholders(g, w)
	p.considerRelease(g, w)
	p.updateStatus(g, w)
	p.endTurn(g, w)
}

// decide returns why the gang waits, or nil if it has nothing to wait for or something has just been placed.
func (p *Planner) decide(g *gangState) *wait {
	c := &g.members
	switch {
	case g.spec.Missing == gang.GroupNotFound:
		return p.waitForGroup(g)
	case g.evicting > 0:
		// What is left of the gang is known only once the evictions have been answered.
		return nil
	case !g.spec.Declared && len(c.waiting) == 0 && g.starting == nil:
		return p.waitForRefusal(g)
	case p.awaitsSource(g):
		return nil
	case g.starting != nil && (c.short > 0 || len(c.waiting) == 0):
		return p.waitForVolumes(g)
	case c.short == 0 && len(c.waiting) == 0 && g.admitted:
		p.drop(&g.hold)
		return nil
	}
	if w := cmp.Or(waitForQueue(g), p.waitForTopology(g)); w != nil {
		p.drop(&g.hold)
		return w
	}
	if w := p.waitForAccess(g); w != nil {
		p.drop(&g.hold)
		g.promisedUntil = time.Time{}
		return w
	}
	if w := p.waitInLine(g); w != nil {
		return w
	}
	if w := p.waitForDiagnosis(g); w != nil {
		return w
	}
	if !g.admitted && !g.spec.Templated {
		if w := p.admitByMinResources(g); w != nil {
			return w
		}
	}
	if c.short > 0 {
		return p.placeMinimum(g)
	}
	if g.starting == nil {
		p.drop(&g.hold)
	}
	if w := p.admitWithoutPlacing(g); w != nil {
		return w
	}
	return p.placeSurplus(g)
}

// awaitsSource reports whether to leave the gang alone until an object that should describe it has been seen.
func (p *Planner) awaitsSource(g *gangState) bool {
	switch g.spec.Missing {
	case gang.JobNotFound:
		return g.orphaned() || p.sleepUntil(g, g.groupSeen.Add(jobLag))
	case gang.GroupExpected:
		return g.starting == nil && p.sleepUntil(g, g.lastArrival.Add(groupLag))
	case gang.GroupRefused:
		return g.starting == nil
	}
	return false
}

// placeMinimum is the turn of a gang that is below its minimum.
func (p *Planner) placeMinimum(g *gangState) *wait {
	if g.refusal.lasts(p.now) {
		p.setAlarm(g, g.refusal.until)
		return p.waitForRefusal(g)
	}
	if g.members.short > gang.MostPods {
		return waitForever(g)
	}
	d := minimumDemand(g)
	if d.missing > 0 || d.awaited > 0 && !g.expectsPods() {
		p.drop(&g.hold)
		return p.waitForMembers(g, d)
	}
	if h := g.hold; h != nil && !h.stale && len(h.pods) == len(d.Members) {
		if d.deferred == len(d.Members) {
			g.members.shortIsHeld = true
			return p.placeSurplus(g)
		}
		if d.awaited > 0 {
			return p.waitWhileHeld(g, d)
		}
	}
	p.liftOwn(g)
	result := p.place(g, d)
	if result.Found() {
		return p.commitMinimum(g, d, result.Assignments)
	}
	if other, assignments := p.placeOtherSubGroups(g, result.Failure); other != nil {
		return p.commitMinimum(g, other, assignments)
	}
	if h := g.hold; h != nil && result.Failure != nil && result.Failure.Problem != nil && !h.stale {
		h.until = ordering.Earliest(h.until, g.lastArrival.Add(claimLag))
		if p.sleepUntil(g, h.until) {
			return p.waitForClaims(g, d, result.Failure)
		}
	}
	p.drop(&g.hold)
	return p.cannotPlace(g, d, result)
}

// liftOwn lets the searches that follow use all that is kept for the gang. The end of the turn restores it.
func (p *Planner) liftOwn(g *gangState) {
	p.lift(g.preemption, g.reservation, g.repair)
	if !g.members.shortIsHeld && g.starting == nil {
		p.lift(g.hold)
	}
	p.liftPromise(g)
}

// cannotPlace finds what can still be done for a minimum that does not fit, and returns why it waits.
func (p *Planner) cannotPlace(g *gangState, d *demand, result fit.Result) *wait {
	if f := result.Failure; f != nil {
		p.freeDevices(f)
		if f.Problem != nil {
			return p.waitForClaims(g, d, f)
		}
	}
	if w := p.preempt(g, d); w != nil {
		return w
	}
	// The gang's pods exist or are about to, so their requests count from here on, and minResources do not.
	g.promisedUntil = time.Time{}
	var w *wait
	if over := result.Shortfall; over != nil {
		w = p.waitForQuota(g, d.Need, over)
		if !over.Forever {
			w.noteNever(p.placer.WhyNever(&d.Demand, d.domain))
		}
		w.mayStarve = w.tooLargeFor == ""
		if over.Of != nil {
			// Whether a limit is in the way depends on the nodes that the pods can use.
			w.shapes, w.counts = cluster.ShapesOf(d.Members)
			w.alone, w.triggers = over.Spills && d.Traits != 0, w.triggers|pluginTriggers(d.Traits, over.Spills && d.Traits != 0)
		}
		if len(d.Spare) > 0 {
			w.alone, w.need, w.triggers = true, nil, onQuota|onRoom
			w.shapes, w.counts = cluster.ShapesOf(forPlacement(g.members.waiting))
		}
	} else {
		w = p.waitForNodes(g, d, result.Failure)
		if w.lacksNodes() && !g.admitted {
			p.admitToBacklog(g, w)
		}
	}
	p.considerReservation(g, d, result.Shortfall, w)
	return w
}

func (p *Planner) freeDevices(f *fit.Failure) {
	if f.FreeDevices != nil {
		p.out.Cleanups = append(p.out.Cleanups, f.FreeDevices)
	}
}
