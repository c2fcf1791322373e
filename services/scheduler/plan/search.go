package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

const (
	// reorderings is how often a member that found no node is moved to the front for another trial.
	reorderings = 3
	// anchors is how many topology domains are tried for a gang whose members must be near each other.
	anchors = 32
)

// outcome is the end of a search. Exactly one field is set.
type outcome struct {
	// found has a seat for every member, and is not undone.
	found     *trial
	shortfall *quota.Shortfall
	failure   *failure
}

// failure describes the first trial of a search that found no plan.
type failure struct {
	*obstacle
	fit int
	// seats are those of the members that fit.
	seats  []seat
	nodes  nodeCounts
	judged bool
}

// fit looks for a plan that the nodes and the queues allow, passing what reservations the gang may.
func (p *Planner) fit(g *gang, d *demand) outcome {
	out := p.fitAround(g, d)
	if out.found != nil {
		return out
	}
	passable := p.passable(g, d)
	if len(passable) == 0 {
		return out
	}
	p.lift(passable...)
	out = p.fitAround(g, d)
	p.restore(passable...)
	if out.found != nil {
		p.trespass(g, d, passable)
	}
	return out
}

func (p *Planner) fitAround(g *gang, d *demand) outcome {
	queue := g.lane.queue
	over := queue.OverCapability(d.need, nil)
	if over != nil && len(d.spare) == 0 {
		return outcome{shortfall: over}
	}
	found, failed := p.search(g, d)
	switch {
	case found == nil && over != nil:
		return outcome{shortfall: over}
	case found == nil:
		return outcome{failure: failed}
	}
	if over := p.tree.OverGuarantees(queue, found.total); over != nil {
		found.undo()
		return outcome{shortfall: over}
	}
	return outcome{found: found}
}

// search runs trials until one places the whole demand. Packing is NP-hard, so it tries a few tactics and no more.
func (p *Planner) search(g *gang, d *demand) (*trial, *failure) {
	order := p.hardestFirst(d)
	hints := g.hints()
	usual := tactics{emptiest: p.config.Spread, hints: hints}
	first := p.newTrial(g, usual)
	if first.run(d, order) {
		return first, nil
	}
	failed := first.explain(d)
	first.undo()
	failed.seats = first.seats
	if failed.fit == 0 || failed.problem != nil || d.uniform() && !first.judged {
		return nil, failed
	}
	last := first
	try := func(how tactics, order []*pod) bool {
		last = p.newTrial(g, how)
		if last.run(d, order) {
			return true
		}
		last.undo()
		return false
	}
	if hints != nil && try(tactics{hints: hints, insist: true}, order) ||
		try(tactics{emptiest: !usual.emptiest}, order) {
		return last, nil
	}
	for i, reordered, stuck := 0, order, first.obstacle; i < reorderings && stuck != nil; i, stuck = i+1, last.obstacle {
		if reordered = stuckFirst(reordered, stuck.member); reordered == nil {
			break
		}
		if try(tactics{}, reordered) {
			return last, nil
		}
	}
	provisioned, static := p.sharedClaims(d)
	if key := anchorKey(g, d, static); key != "" {
		how := tactics{emptiest: true, anchorKey: key}
		for last = first; len(how.shunned) < anchors && len(last.seats) > 0; {
			how.shunned = append(how.shunned, last.seats[0].node.object.Labels[key])
			if try(how, order) {
				return last, nil
			}
		}
	}
	if provisioned && try(tactics{emptiest: usual.emptiest, loose: true}, order) {
		return last, nil
	}
	return nil, failed
}

// stuckFirst moves a member, and the plain ones like it, to the front. It returns nil if that changes nothing.
func stuckFirst(order []*pod, stuck *pod) []*pod {
	alike := func(m *pod) bool {
		return m == stuck || m.shape == stuck.shape && m.traits == stuck.traits && !m.traits.Has(rules.Volumes|rules.Devices)
	}
	reordered := slices.Clone(order)
	slices.SortStableFunc(reordered, func(a, b *pod) int { return compareFlags(alike(b), alike(a)) })
	if slices.Equal(reordered, order) {
		return nil
	}
	return reordered
}

// anchorKey returns the topology key within which the first member placed ties the others down, or "".
func anchorKey(g *gang, d *demand, sharesVolume bool) string {
	if sharesVolume {
		return corev1.LabelHostname
	}
	if g.census.bound > 0 || !d.traits.Has(rules.Affinity) {
		return ""
	}
	i := slices.IndexFunc(d.members, func(m *pod) bool { return m.traits.Has(rules.Affinity) })
	return rules.Seeks(d.members[i].object)
}

// sharedClaims reports whether members share a claim that is to be provisioned, and one that is to get an existing volume.
func (p *Planner) sharedClaims(d *demand) (provisioned, static bool) {
	seen := map[string]*pod{}
	for _, m := range d.members {
		if !m.traits.Has(rules.Volumes) {
			continue
		}
		for _, claim := range p.rules.UnboundClaims(m.object) {
			if user := seen[claim.Name]; user != nil && user != m {
				provisioned, static = provisioned || !claim.Static, static || claim.Static
			}
			seen[claim.Name] = m
		}
	}
	return provisioned, static
}
