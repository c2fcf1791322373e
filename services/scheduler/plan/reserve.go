package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/services/scheduler/quota"
)

const (
	// reserveRest is how many times ReserveAfter a gang for which no reservation could be planned lets others have the head.
	reserveRest = 4
	// firstReview is how many times ReserveAfter a reservation stands before it is first reviewed.
	firstReview = 4
)

// The kinds of pods that a reservation can wait for, from the most to the least promising.
const (
	estimated = iota
	finite
	endless
)

// electHeads finds the head of each queue that has lost its own, and starts its clock.
func (p *Planner) electHeads() {
	for _, l := range p.lanes {
		if !l.headless {
			continue
		}
		l.head, l.headless = nil, false
		for c := range l.cohorts {
			if g := c.parked.first(); g.wait.starves && (l.head == nil || g.rank.compare(l.head.rank) < 0) {
				l.head = g
			}
		}
		if g := l.head; g != nil && p.config.ReserveAfter > 0 {
			if g.headSince.IsZero() {
				g.headSince = p.now
			}
			if !p.sleepUntil(g, g.headSince.Add(p.config.ReserveAfter)) && g.reservation == nil {
				p.touch(g)
			}
		}
	}
}

// considerReservation keeps room for a gang that has been at the head of its queue for long enough.
func (p *Planner) considerReservation(g *gang, d *demand, out outcome, w *wait) {
	if w.starves = w.starves && p.config.ReserveAfter > 0; !w.starves {
		return
	}
	if p.sleepUntil(g, g.reserveAt) {
		w.starves, w.alone = false, true
		return
	}
	onlyQuota := out.shortfall != nil && !out.shortfall.Guarantee
	if h := g.reservation; h != nil && !onlyQuota && len(h.seats) != len(d.members) {
		p.drop(&g.reservation)
	}
	if g.reservation == nil {
		if g.lane.head != g || g.headSince.IsZero() || p.sleepUntil(g, g.headSince.Add(p.config.ReserveAfter)) {
			return
		}
		if !p.reserve(g, d, onlyQuota, time.Time{}) {
			g.reserveAt = p.now.Add(reserveRest * p.config.ReserveAfter)
			p.setAlarm(g, g.reserveAt)
			w.starves, w.alone = false, true
			return
		}
	}
	if !onlyQuota {
		p.reviewReservation(g, d)
	}
	w.key += " reserved"
	w.message = fmt.Sprintf("%s; it is first in queue %q, and room is reserved for it as other pods end", w.message, g.lane.queue.Name)
	h := g.reservation
	h.guests = slices.DeleteFunc(h.guests, func(guest *gang) bool { return guest.retired })
	for _, guest := range h.guests {
		p.setAlarm(g, p.expectedEnd(guest).Add(time.Second))
	}
}

// reviewReservation moves a reservation off pods that may never end, if other room has turned over meanwhile.
// The time between reviews doubles, so that a reservation outlasts any pod that does end.
func (p *Planner) reviewReservation(g *gang, d *demand) {
	old := g.reservation
	if p.sleepUntil(g, latest(old.reviewAt, old.start)) {
		return
	}
	p.reserve(g, d, false, old.made)
	g.reservation.reviewAt = p.now.Add(2 * p.now.Sub(old.made))
	p.setAlarm(g, g.reservation.reviewAt)
}

// reserve pledges to the gang the room that is likely to be free first, of that which is
// free or has been taken since a time. A queue has one reservation at a time.
func (p *Planner) reserve(g *gang, d *demand, onlyQuota bool, since time.Time) bool {
	others := keep(p.reservations(), func(h *hold) bool { return h.gang != g })
	own := keep(others, func(h *hold) bool { return h.gang.lane == g.lane })
	defer func() { p.restore(keep(others, func(h *hold) bool { return h.gang.reservation == h })...) }()
	p.lift(own...)
	policy := awaitable{p, since, map[*gang]time.Time{}}
	seats, awaited, found := p.displace(g, d, policy, onlyQuota)
	if !found && len(p.holds) > len(own) {
		// It will have to come after the others, and after the pods for which room is held.
		held := keep(slices.Collect(maps.Keys(p.holds)), func(h *hold) bool { return !h.pledged && !h.lifted })
		p.lift(slices.Concat(others, held)...)
		seats, awaited, found = p.displace(g, d, policy, onlyQuota)
		p.restore(held...)
	}
	if !found {
		return false
	}
	for _, h := range own {
		p.drop(&h.gang.reservation)
		p.touch(h.gang)
	}
	p.drop(&g.reservation)
	g.reservation = p.newHold(g, seats, true)
	g.reservation.made, g.reservation.reviewAt = p.now, p.now.Add(firstReview*p.config.ReserveAfter)
	if onlyQuota {
		p.extend(g.reservation, nil, d.need)
	}
	if last := priceOf(awaited); last.pods > 0 && last.grade[0] == estimated {
		g.reservation.start = time.Unix(last.grade[1], 0)
	}
	return true
}

// reservations returns the holds against starvation, oldest first.
func (p *Planner) reservations() []*hold {
	return keep(p.pledges, func(h *hold) bool { return h.gang.reservation == h })
}

// passable returns the pledges whose room the gang may use.
func (p *Planner) passable(g *gang, d *demand) []*hold {
	return keep(p.pledges, func(h *hold) bool {
		switch {
		case h.gang == g || h.lifted:
			return false
		case g.hold != nil && g.hold.lifted:
			// The room was its own before any of it was pledged.
			return true
		case h.gang.salvage == h:
			// Two broken gangs must not keep each other broken.
			return g.census.bound > 0 && g.census.short > 0
		case h.gang.reservation != h:
			return false
		case g.preemption != nil:
			// Its victims were chosen with no regard for reservations.
			return true
		}
		return p.overrules(g, d, h) || p.leavesInTime(g, h)
	})
}

// overrules reports whether the gang has a better claim than the one that a reservation is for.
func (p *Planner) overrules(g *gang, d *demand, h *hold) bool {
	owner := h.gang
	order := cmp.Or(compareFlags(g.rank.urgent, owner.rank.urgent), cmp.Compare(g.lane.queue.Priority(), owner.lane.queue.Priority()))
	switch {
	case order != 0:
		return order > 0
	case g.lane == owner.lane:
		return g.rank.priority > owner.rank.priority
	}
	// A reservation is a guard against smaller gangs. Against any other, the queues' shares decide.
	switch turn := quota.Compare(g.lane.queue, owner.lane.queue); {
	case turn < 0 && h.charge.Within(d.need):
		return true
	case g.reservation != nil:
		return g.reservation.serial < h.serial && (turn <= 0 || !d.need.Within(h.charge))
	}
	return g.lane.queue.Guarantees(d.need)
}

func (p *Planner) leavesInTime(g *gang, h *hold) bool {
	return g.estimate() > 0 && !h.start.IsZero() && p.now.Before(h.start) && !p.expectedEnd(g).After(h.start)
}

// trespass records that the gang has been given reserved room on the strength of its estimate.
func (p *Planner) trespass(g *gang, d *demand, passed []*hold) {
	for _, h := range passed {
		if h.gang.reservation == h && p.leavesInTime(g, h) && !p.overrules(g, d, h) && !slices.Contains(h.guests, g) {
			h.guests = append(h.guests, g)
			p.setAlarm(h.gang, p.expectedEnd(g).Add(time.Second))
		}
	}
}

// overstays reports whether a gang is on room reserved for host for longer than it said.
func (p *Planner) overstays(g, host *gang) bool {
	return host.reservation != nil && slices.Contains(host.reservation.guests, g) && p.now.After(p.expectedEnd(g))
}

// expectedEnd returns when a gang with an estimate will be gone, if it is running or starts now.
func (p *Planner) expectedEnd(g *gang) time.Time {
	start := p.now
	for _, m := range g.pods {
		if m.state == bound {
			start = earliest(start, m.boundAt())
		}
	}
	return start.Add(g.estimate())
}

// reservedBy returns another gang that has reserved room which the demand could use, or nil.
func (p *Planner) reservedBy(g *gang, d *demand) *gang {
	for _, h := range p.reservations() {
		if h.gang != g && slices.ContainsFunc(h.seats, func(s heldSeat) bool {
			m := d.members[0]
			return m.shape.selection.allows(p.cluster, s.node) && p.cluster.fits(s.node, s.node.used.Beyond(s.node.pledged), m.request)
		}) {
			return h.gang
		}
	}
	return nil
}

// awaitable is the policy of a reservation. It waits for any of this scheduler's pods, those that should end soonest first.
type awaitable struct {
	*Planner
	// since rules out the pods that had their node before it.
	since time.Time
	ends  map[*gang]time.Time
}

func (a awaitable) victims(m *pod) []victim {
	if !m.ours || isFixture(m.object) || m.state == bound && m.boundAt().Before(a.since) {
		return nil
	}
	// With nothing else to go by, a pod that has run twice as long is taken to have twice as long to go.
	age := int64(bits.Len64(uint64(max(a.now.Sub(m.boundAt())/time.Second, 0))))
	grade := [3]int64{finite, age}
	switch {
	case m.object.DeletionTimestamp != nil:
		grade = [3]int64{estimated, m.object.DeletionTimestamp.Unix()}
	case m.gang.estimate() > 0 && a.endOf(m.gang).After(a.now):
		grade = [3]int64{estimated, a.endOf(m.gang).Unix()}
	case m.object.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		grade[0] = endless
	}
	return []victim{{pods: []*pod{m}, price: price{grade: grade, pods: 1}}}
}

func (a awaitable) endOf(g *gang) time.Time {
	if _, known := a.ends[g]; !known {
		a.ends[g] = a.expectedEnd(g)
	}
	return a.ends[g]
}

func (awaitable) allows(victim) bool { return true }
func (awaitable) count(*pod, int)    {}
