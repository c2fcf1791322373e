package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

const (
	// reorderings is how often a member that found no node is moved to the front for another trial.
	reorderings = 3
	// anchorValues is how many values of a topology key are tried for a gang whose members must be near each other.
	anchorValues = 32
)

// search runs trials until one places the whole demand. Packing is NP-hard, so it tries a few tactics and no more.
func (p *Placer) search(r Request) (*trial, *Failure) {
	if r.Layout != nil {
		return p.arrange(r)
	}
	return p.searchAnywhere(r)
}

// searchAnywhere is search for a request that has no layout.
func (p *Placer) searchAnywhere(r Request) (*trial, *Failure) {
	order := p.hardestFirst(r)
	first := p.newTrial(r, tactics{emptiest: p.Spread, hints: r.Hints, route: r.route})
	if first.run(order) {
		return first, nil
	}
	failure := first.explain()
	p.Undo(first.assignments)
	if len(failure.Partial) == 0 || failure.Problem != nil || r.uniform() && !first.pluginObjected {
		return nil, failure
	}
	last := first
	try := func(how tactics, order []*cluster.Pod) bool {
		last = p.newTrial(r, how)
		if last.run(order) {
			return true
		}
		p.Undo(last.assignments)
		return false
	}
	if r.Hints != nil && try(tactics{hints: r.Hints, hintsFirst: true}, order) || try(tactics{emptiest: !p.Spread}, order) {
		return last, nil
	}
	for i, reordered, stuck := 0, order, first.obstacle; i < reorderings && stuck != nil; i, stuck = i+1, last.obstacle {
		if reordered = stuckFirst(reordered, stuck.pod); reordered == nil {
			break
		}
		if try(tactics{}, reordered) {
			return last, nil
		}
	}
	provisioned, static := p.sharedClaims(r.Demand)
	if key := anchorKey(r, static); key != "" {
		how := tactics{emptiest: true, anchorKey: key}
		for last = first; len(how.triedAnchors) < anchorValues && len(last.assignments) > 0; {
			how.triedAnchors = append(how.triedAnchors, last.assignments[0].Node.Object.Labels[key])
			if try(how, order) {
				return last, nil
			}
		}
	}
	if provisioned && try(tactics{emptiest: p.Spread, followClaims: true, route: r.route}, order) {
		return last, nil
	}
	return nil, failure
}

// stuckFirst moves a member to the front, with those like it that have no claims. It returns nil if that changes nothing.
func stuckFirst(order []*cluster.Pod, stuck *cluster.Pod) []*cluster.Pod {
	alike := func(pod *cluster.Pod) bool {
		return pod == stuck || pod.Shape == stuck.Shape && pod.Traits == stuck.Traits && !pod.Traits.Has(rules.Volumes|rules.Devices)
	}
	reordered := slices.Clone(order)
	slices.SortStableFunc(reordered, func(a, b *cluster.Pod) int { return ordering.Bools(alike(b), alike(a)) })
	if slices.Equal(reordered, order) {
		return nil
	}
	return reordered
}

// anchorKey returns the topology key whose value the first member to be placed fixes for the others, or "".
func anchorKey(r Request, sharesVolume bool) string {
	if sharesVolume {
		return corev1.LabelHostname
	}
	if r.Started || !r.Traits.Has(rules.Affinity) {
		return ""
	}
	i := slices.IndexFunc(r.Members, func(pod *cluster.Pod) bool { return pod.Traits.Has(rules.Affinity) })
	return rules.AffinityKey(r.Members[i].Object)
}

// sharedClaims reports whether members share a claim that is to be provisioned, and one that is to get an existing volume.
func (p *Placer) sharedClaims(d *Demand) (provisioned, static bool) {
	seen := map[string]*cluster.Pod{}
	for _, pod := range d.Members {
		if !pod.Traits.Has(rules.Volumes) {
			continue
		}
		for _, claim := range p.Rules.UnboundClaims(pod.Object) {
			if user := seen[claim.Name]; user != nil && user != pod {
				provisioned, static = provisioned || !claim.Static, static || claim.Static
			}
			seen[claim.Name] = pod
		}
	}
	return provisioned, static
}
