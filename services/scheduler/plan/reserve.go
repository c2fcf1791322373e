package plan

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/fit"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

const (
	// reserveBackOff is how many times ReserveAfter a gang for which no reservation could be planned lets others be the head.
	reserveBackOff = 4
	// firstReview is how many times ReserveAfter a reservation stands before it is first reviewed.
	firstReview = 4
)

// The kinds of pods that a reservation can wait for, from the most to the least promising.
const (
	estimated = iota
	finite
	endless
)

// electHeads finds the head of each queue that may have lost its own, and starts the head's clock.
func (p *Planner) electHeads() {
	for _, q := range p.queues {
		if !q.headUnsure {
			continue
		}
		q.head, q.headUnsure = nil, false
		for list := range q.waitLists {
			if g := list.gangs.first(); g.wait.mayStarve && (q.head == nil || g.rank.compare(q.head.rank) < 0) {
				q.head = g
			}
		}
		if g := q.head; g != nil && p.config.ReserveAfter > 0 {
			if g.headSince.IsZero() {
				g.headSince = p.now
			}
			if !p.sleepUntil(g, g.headSince.Add(p.config.ReserveAfter)) && g.reservation == nil {
				p.markDirty(g)
			}
		}
	}
}

// considerReservation keeps room for a gang that has been at the head of its queue for long enough.
// The shortfall is the queue's limit that is in the way, or nil if the nodes are.
func (p *Planner) considerReservation(g *gangState, d *demand, over *quota.Shortfall, w *wait) {
	// A gang that waits for a limit has its place at that limit instead.
	if w.mayStarve = w.mayStarve && p.config.ReserveAfter > 0 && (over == nil || w.limit == nil); !w.mayStarve {
		return
	}
	if p.sleepUntil(g, g.reserveAt) {
		w.mayStarve, w.alone = false, true
		return
	}
	onlyQuota := over != nil && !over.Guarantee && over.Of == nil
	if h := g.reservation; h != nil && !onlyQuota && len(h.pods) != len(d.Members) {
		p.drop(&g.reservation)
	}
	if g.reservation == nil {
		if g.queue.head != g || g.headSince.IsZero() || p.sleepUntil(g, g.headSince.Add(p.config.ReserveAfter)) {
			return
		}
		if !p.reserve(g, d, onlyQuota, time.Time{}) {
			g.reserveAt = p.now.Add(reserveBackOff * p.config.ReserveAfter)
			p.setAlarm(g, g.reserveAt)
			w.mayStarve, w.alone = false, true
			return
		}
	}
	if !onlyQuota {
		p.reviewReservation(g, d)
	}
	w.add(fmt.Sprintf("it is first in queue %q, and room is reserved for it as other pods end", g.queue.Name), "reserved")
	h := g.reservation
	h.backfill = slices.DeleteFunc(h.backfill, func(other backfiller) bool { return other.gang.forgotten })
	for _, other := range h.backfill {
		p.setAlarm(g, p.mustLeaveBy(other).Add(time.Second))
	}
}

// reviewReservation moves a reservation off pods that may never end, if other room has changed hands meanwhile.
// The time between reviews doubles, so that a reservation outlasts any pod that does end.
func (p *Planner) reviewReservation(g *gangState, d *demand) {
	old := g.reservation
	if p.sleepUntil(g, ordering.Latest(old.reviewAt, old.clearAt)) {
		return
	}
	if p.reserve(g, d, false, old.made) {
		// A deadline's clock starts late, so it may run out only after this review.
		g.reservation.backfill = keep(old.backfill, func(b backfiller) bool { return b.isDeadline })
	}
	g.reservation.reviewAt = p.now.Add(2 * p.now.Sub(old.made))
	p.setAlarm(g, g.reservation.reviewAt)
}

// reserve nominates for the gang the room that is likely to be free first. It considers only room
// that is free, or that has been taken since a time. A queue has one reservation at a time.
func (p *Planner) reserve(g *gangState, d *demand, onlyQuota bool, since time.Time) bool {
	others := keep(p.reservations(), func(h *hold) bool { return h.gang != g })
	sameQueue := keep(others, func(h *hold) bool { return h.gang.queue == g.queue })
	defer func() { p.restore(keep(others, func(h *hold) bool { return h.gang.reservation == h })...) }()
	p.lift(sameQueue...)
	p.rules.AssumeGone(p.isGone)
	defer p.rules.AssumeGone(nil)
	policy := awaitable{victimSource{p}, g, since, map[*gangState]time.Time{}}
	displace := p.placer.Displace
	if onlyQuota {
		displace = p.placer.DisplaceForQuota
	}
	found := displace(g.request(d), policy)
	if found == nil && len(p.holds) > len(sameQueue) {
		// The gang will have to come after the other reservations, and after the pods for which room is held.
		held := keep(slices.Collect(maps.Keys(p.holds)), func(h *hold) bool { return !h.nominated && !h.lifted })
		p.lift(slices.Concat(others, held)...)
		found = displace(g.request(d), policy)
		p.restore(held...)
	}
	if found == nil {
		return false
	}
	for _, h := range sameQueue {
		p.drop(&h.gang.reservation)
		p.markDirty(h.gang)
	}
	p.drop(&g.reservation)
	g.reservation = p.newHold(g, found.Assignments, true)
	g.reservation.made, g.reservation.reviewAt = p.now, p.now.Add(firstReview*p.config.ReserveAfter)
	if onlyQuota {
		p.extend(g.reservation, nil, d.Need)
	}
	if last := fit.CostOf(found.Victims); last.Pods > 0 && last.Rank[0] == estimated {
		g.reservation.clearAt = time.Unix(last.Rank[1], 0)
	}
	return true
}

// reservations returns the holds against starvation, the oldest first.
func (p *Planner) reservations() []*hold {
	return keep(p.nominations, func(h *hold) bool { return h.gang.reservation == h })
}

// reservedBy returns another gang that has reserved room which the demand could use, or nil.
func (p *Planner) reservedBy(g *gangState, d *demand) *gangState {
	first := d.Members[0]
	for _, h := range p.reservations() {
		if h.gang != g && slices.ContainsFunc(h.pods, func(held heldPod) bool {
			n := held.node
			return p.cluster.Allowed(first.Shape, d.domain).Contains(n) && p.cluster.Fits(n, n.Used.Beyond(n.Nominated), first.Request)
		}) {
			return h.gang
		}
	}
	return nil
}

// awaitable is the fit.Policy of a reservation. It waits for any of this scheduler's pods, and prefers those that should end soonest.
type awaitable struct {
	victimSource
	reserver *gangState
	// since rules out the pods that had their node before it.
	since time.Time
	ends  map[*gangState]time.Time
}

func (a awaitable) Victims(part *cluster.Pod) []fit.Victim {
	m := a.podOf(part)
	if !m.ours || m.gang == a.reserver || m.IsPermanent() || m.state == bound && m.boundAt().Before(a.since) {
		return nil
	}
	// With nothing else to go by, a pod that has run twice as long is taken to have twice as long to go.
	age := int64(bits.Len64(uint64(max(a.now.Sub(m.boundAt())/time.Second, 0))))
	rank := fit.Rank{finite, age}
	switch {
	case m.Object.DeletionTimestamp != nil:
		rank = fit.Rank{estimated, m.Object.DeletionTimestamp.Unix()}
	case m.gang.spec.Estimate > 0 && a.endOf(m.gang).After(a.now):
		rank = fit.Rank{estimated, a.endOf(m.gang).Unix()}
	case m.Object.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		rank[0] = endless
	}
	return []fit.Victim{{Pods: []*cluster.Pod{part}, Queue: m.gang.queue.Queue, Cost: fit.Cost{Rank: rank, Pods: 1}}}
}

func (a awaitable) endOf(g *gangState) time.Time {
	if _, known := a.ends[g]; !known {
		a.ends[g] = a.expectedEnd(g)
	}
	return a.ends[g]
}

func (awaitable) Allows(fit.Victim, resources.Vector) bool { return true }
func (awaitable) Count(*cluster.Pod, int)                  {}
