package plan

import (
	"fmt"
	"slices"
	"time"

	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
)

// replacementWait is how long the room of a lost member is kept when it is not known whether a replacement will come.
const replacementWait = 10 * time.Second

// lostMember is a pod that was taken from a running gang.
type lostMember struct {
	standIn *cluster.Pod
	lostAt  time.Time
}

// rememberLostMember notes a pod that was taken from a running gang, so that its room can be kept for its replacement.
func (p *Planner) rememberLostMember(m *pod) {
	g := m.gang
	if g == nil || !m.ours || m.state != bound || m.evicted || !g.spec.ReplacesUnannounced || g.placedMinimum < 2 || len(g.lostMembers) >= g.spec.Minimum {
		return
	}
	g.lostMembers = append(g.lostMembers, lostMember{standIn: p.cluster.NewStandIn(m.Object, m.Task), lostAt: p.now})
}

// expireLostMembers forgets the members that were lost too long ago, and all of them once the gang is whole or no member runs.
func (p *Planner) expireLostMembers(g *gangState) {
	g.lostMembers = slices.DeleteFunc(g.lostMembers, func(lost lostMember) bool {
		if g.members.bound > 0 && g.members.short > 0 && p.sleepUntil(g, lost.lostAt.Add(replacementWait)) {
			return false
		}
		p.cluster.ReleaseShape(lost.standIn.Shape)
		return true
	})
}

// releasable reports whether a gang is below its minimum, and will be released if it stays so.
func (p *Planner) releasable(g *gangState, w *wait) bool {
	c := &g.members
	if p.config.ReleaseAfter == 0 || w == nil || w.surplus || c.bound == 0 || !g.spec.Declared || g.starting != nil || !w.deniesNodes() {
		return false
	}
	raised := g.spec.Minimum > int(g.placedMinimum) && c.have >= int(g.placedMinimum)
	// Workers that started before their launcher would otherwise hold their nodes for as long as it finds none.
	awaitsLauncher := g.spec.HasLauncher && g.spec.Stage != nil && raised && g.placedMinimum == g.spec.Stage.Minimum
	return g.placedMinimum == 0 || g.spec.Supervised && !raised || awaitsLauncher
}

// holdForRepair keeps the room that a partial gang has found so far. Otherwise nodes that return one by one would
// each go to another gang. Only a release ends that hold, so a gang that cannot be released keeps nothing.
func (p *Planner) holdForRepair(g *gangState, w *wait) {
	if !p.releasable(g, w) || len(w.partial) == 0 || g.reservation != nil {
		p.drop(&g.repair)
		return
	}
	p.replace(&g.repair, p.newHold(g, w.partial, true))
}

// considerRelease evicts what there is of a gang that has been unable to become whole for too long.
func (p *Planner) considerRelease(g *gangState, w *wait) {
	c := &g.members
	if !p.releasable(g, w) {
		return
	}
	// The clock runs from when a member first waited while the others had their nodes.
	var since time.Time
	for _, m := range slices.Concat(c.waiting, c.backOff) {
		since = ordering.Earliest(since, m.Object.CreationTimestamp.Time)
	}
	members := keep(g.pods, func(m *pod) bool { return m.state == bound && m.ours && !m.leaves() })
	if since.IsZero() || len(members) == 0 {
		return
	}
	for _, m := range members {
		since = ordering.Latest(since, m.boundAt())
	}
	if g.report.status.Condition == vcscheduling.PodGroupUnschedulableType {
		// A pod above the minimum may have waited for long before the gang fell below it.
		since = ordering.Latest(since, time.Unix(g.report.status.Since, 0))
	} else {
		since = p.now
	}
	// Those times are rounded down to whole seconds. One second is added so that a release is never early.
	if w.releaseAt = since.Add(p.config.ReleaseAfter + time.Second); !p.sleepUntil(g, ordering.Latest(w.releaseAt, g.evictAt)) {
		p.drop(&g.hold)
		p.evict(g, members, basalt.EvictedForRelease, fmt.Sprintf("released, as its gang has been below its minimum for %s", p.config.ReleaseAfter))
	}
}
