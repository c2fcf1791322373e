package plan

import (
	"fmt"
	"slices"
	"time"

	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// releasable reports whether a gang is broken, and is one that will be released if it stays so.
func (p *Planner) releasable(g *gang, w *wait) bool {
	c := &g.census
	if p.config.ReleaseAfter == 0 || w == nil || w.surplus || c.bound == 0 || g.group == nil || g.core != nil || !w.deniesNodes() {
		return false
	}
	raised := g.minimum() > int(g.placedMinimum) && c.have >= int(g.placedMinimum)
	return g.placedMinimum == 0 || g.job() != nil && !raised
}

// salvage keeps the room that a broken gang has found so far, or nodes that return one by one would
// each go to another gang. Only a release bounds that, so other broken gangs keep nothing.
func (p *Planner) salvage(g *gang, w *wait) {
	if !p.releasable(g, w) || len(w.seats) == 0 || g.reservation != nil {
		p.drop(&g.salvage)
		return
	}
	found := p.newHold(g, w.seats, true)
	if found.sameSeats(g.salvage) {
		p.discard(g.salvage)
	} else {
		p.drop(&g.salvage)
	}
	g.salvage = found
}

// considerRelease evicts what there is of a gang that has been unable to become whole for too long.
func (p *Planner) considerRelease(g *gang, w *wait) {
	c := &g.census
	if !p.releasable(g, w) {
		return
	}
	// The clock runs from when a member first waited while the others had their nodes.
	var since time.Time
	for _, m := range slices.Concat(c.waiting, c.resting) {
		since = earliest(since, m.object.CreationTimestamp.Time)
	}
	members := keep(g.pods, func(m *pod) bool { return m.state == bound && m.ours && !m.leaves() })
	if since.IsZero() || len(members) == 0 {
		return
	}
	for _, m := range members {
		since = latest(since, m.boundAt())
	}
	if g.report.status.Condition == vcscheduling.PodGroupUnschedulableType {
		// Pods above the minimum can wait for long before the gang breaks.
		since = latest(since, time.Unix(g.report.status.Since, 0))
	} else {
		since = p.now
	}
	// Those times are whole seconds, rounded down, and early is worse than late.
	if !p.sleepUntil(g, latest(since.Add(p.config.ReleaseAfter+time.Second), g.evictAt)) {
		p.drop(&g.hold)
		p.evict(g, members, basalt.EvictedForRelease, fmt.Sprintf("released, as its gang has been below its minimum for %s", p.config.ReleaseAfter))
	}
}
