package fit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/internal/topology"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
)

// arranger is one search for a demand that has a layout. It counts the room in every domain, and
// runs ordinary searches in those that the counts do not rule out, the best first, until one succeeds.
type arranger struct {
	*Placer
	// request has no layout.
	request Request
	network *cluster.Network
	gang    *part
	// subGroups are in the order in which to place them.
	subGroups []*part
	// reach is the widest domain that the gang could use. Room is counted only there.
	reach *topology.Domain
	rooms map[roomKey]*room
	// onHints keeps each sub-group to the nodes of its hints.
	onHints bool
	// makeRoom, if set, is given each sub-group that finds no domain, with the trial of those before it.
	makeRoom func(s *part, within *topology.Domain, earlier *trial) *trial

	// pluginObjected and problem sum up the searches that failed. A problem rules out every domain.
	pluginObjected bool
	problem        *Failure
}

func (p *Placer) newArranger(r Request) *arranger {
	l, plain := r.Layout, *r.Demand
	plain.Layout, r.Demand = nil, &plain
	a := &arranger{Placer: p, request: r, network: l.Network, reach: l.Network.Root, rooms: map[roomKey]*room{}}
	a.gang = p.newPart("", l.Gang, &plain, r.Hints)
	a.gang.wanted = max(a.gang.size, p.inPodsOf(a.gang.kind().shape, l.Wanted))
	if around := l.Network.Around(l.Gang.Placed); l.Gang.Hard && around != nil {
		a.reach = cmp.Or(around.Widest(l.Gang.Tier.Number), around)
	}
	for _, s := range l.SubGroups {
		a.subGroups = append(a.subGroups, p.newPart(s.Name, s.Constraint, demandOf(s.Members), s.Hints))
	}
	// Those with the least choice go first. Sub-groups that are alike stay in the order of their ranks.
	all := p.Cluster.Allocatable()
	slices.SortStableFunc(a.subGroups, func(x, y *part) int {
		return cmp.Or(ordering.Bools(len(y.Placed) > 0, len(x.Placed) > 0), ordering.Bools(y.Hard, x.Hard), ordering.Bools(y.Close, x.Close),
			cmp.Compare(x.Tier.Number, y.Tier.Number), cmp.Compare(y.demand.Need.Fraction(all), x.demand.Need.Fraction(all)))
	})
	return a
}

// arrange is search for a request that has a layout.
func (p *Placer) arrange(r Request) (*trial, *Failure) {
	if found := p.arrangeOnHints(r); found != nil {
		return found, nil
	}
	a := p.newArranger(r)
	if found := a.run(); found != nil {
		return found, nil
	}
	return a.explain()
}

// arrangeOnHints tries the nodes that were held or freed for the gang. It returns nil if they will not do.
func (p *Placer) arrangeOnHints(r Request) *trial {
	if r.Hints == nil {
		return nil
	}
	r.Domain = r.Domain.Part(nodesOf(r.Hints), "")
	a := p.newArranger(r)
	a.onHints = true
	return a.run()
}

// run returns a trial that has placed the whole demand, or nil.
func (a *arranger) run() *trial {
	for d := range inOrder(a.candidates(a.gang, a.reach, false), a.byFit(a.gang)) {
		if found := a.placeGangIn(d); found != nil || a.problem != nil {
			return found
		}
	}
	return nil
}

func (a *arranger) placeGangIn(d *topology.Domain) *trial {
	if len(a.subGroups) == 0 {
		return a.try(a.requestIn(a.gang, d, nil))
	}
	order := a.subGroups
	for range 1 + reorderings {
		whole, stuck := a.placeSubGroups(order, d)
		if stuck == nil {
			return whole
		}
		a.undo(whole.assignments)
		if a.problem != nil || stuck == order[0] || stuck.alike(order[0]) && stuck.demand.Traits == 0 {
			break
		}
		order = slices.Insert(slices.DeleteFunc(slices.Clone(order), func(s *part) bool { return s == stuck }), 0, stuck)
	}
	return nil
}

// placeSubGroups gives each sub-group a domain within the gang's, and stops at the first that finds none. It undoes nothing.
func (a *arranger) placeSubGroups(order []*part, within *topology.Domain) (whole *trial, stuck *part) {
	provisioned, _ := a.sharedClaims(a.gang.demand)
	whole = a.newTrial(a.request, tactics{followClaims: provisioned})
	var along func(*topology.Domain) int
	if a.gang.Close {
		along = nearnessOf(a.network, a.routeForSubGroups(within).nodes)
	}
	for _, s := range order {
		found := a.placeSubGroup(s, within, whole, along)
		if found == nil && a.makeRoom != nil && a.problem == nil {
			found = a.makeRoom(s, within, whole)
		}
		if found == nil {
			return whole, s
		}
		for i := range found.assignments {
			found.assignments[i].SubGroup = s.name
			a.recount(found.assignments[i].Node)
		}
		whole.absorb(found)
	}
	return whole, nil
}

func (a *arranger) routeForSubGroups(within *topology.Domain) *route {
	r, _ := a.roomForSubGroups(false)
	if r == nil || r.kind.shape != a.gang.kind().shape {
		r = a.roomFor(a.gang.kind(), false)
	}
	return newRoute(r, within, a.gang.wanted, a.gang.Placed)
}

// placeSubGroup takes the domains of each tier in the order of along, which keeps the gang close, or else the tightest first.
func (a *arranger) placeSubGroup(s *part, within *topology.Domain, earlier *trial, along func(*topology.Domain) int) *trial {
	if a.onHints && s.hints != nil {
		return a.placeOnHints(s, within, earlier)
	}
	compare := a.byFit(s)
	if along != nil {
		compare = func(x, y *topology.Domain) int {
			return cmp.Or(cmp.Compare(x.Tier, y.Tier), cmp.Compare(along(x), along(y)))
		}
	}
	for d := range inOrder(a.candidates(s, within, false), compare) {
		if found := a.try(a.requestIn(s, d, earlier)); found != nil || a.problem != nil {
			return found
		}
	}
	return nil
}

func (a *arranger) placeOnHints(s *part, within *topology.Domain, earlier *trial) *trial {
	nodes := nodesOf(s.hints)
	d := a.network.Around(slices.Concat(nodes, s.Placed))
	if d == nil || !s.Allows(d) || d.Join(within) != within {
		return nil
	}
	r := a.requestIn(s, d, earlier)
	r.Domain = a.request.Domain.Part(nodes, "")
	if r.route != nil {
		// The counts know nothing of which nodes are this sub-group's.
		r.route.planned = nil
	}
	return a.try(r)
}

// requestIn asks for a part within a domain, which may be nil for one with no nodes.
func (a *arranger) requestIn(s *part, d *topology.Domain, earlier *trial) Request {
	r := a.request
	r.Demand, r.Hints, r.earlier = s.demand, s.hints, earlier
	if d == nil {
		r.Domain = r.Domain.Part(nil, a.outsideReason(s))
		return r
	}
	if !d.IsRoot() {
		r.Domain = r.Domain.Part(a.network.NodesIn(d), a.outsideReason(s))
	}
	switch {
	case s.Close:
		r.route = newRoute(a.roomFor(s.kind(), false), d, s.wanted, s.Placed)
	case a.gang.Close:
		r.route = newRoute(a.roomFor(s.kind(), false), d, s.wanted, slices.Concat(a.gang.Placed, earlier.nodes()))
	}
	return r
}

func (a *arranger) outsideReason(s *part) string {
	if !s.Hard {
		s = a.gang
	}
	return fmt.Sprintf("node(s) didn't match the %s that it must share", s.Tier.Kind())
}

// try runs a search whose failure need not be explained.
func (a *arranger) try(r Request) *trial {
	r.quick = true
	found, failure := a.search(r)
	if found == nil {
		if a.pluginObjected = a.pluginObjected || failure.PluginObjected; failure.Problem != nil {
			a.problem = failure
		}
	}
	return found
}

func (a *arranger) undo(assignments []Assignment) {
	a.Undo(assignments)
	for i := range assignments {
		a.recount(assignments[i].Node)
	}
}

// absorb takes over the work of a trial that went on from this one.
func (t *trial) absorb(next *trial) {
	t.assignments = append(t.assignments, next.assignments...)
	t.total.Add(next.total)
	t.budget, t.spending, t.plannedDevices = next.budget, next.spending, t.Rules.PlannedDevices()
}

func (t *trial) nodes() []*cluster.Node {
	nodes := make([]*cluster.Node, len(t.assignments))
	for i := range nodes {
		nodes[i] = t.assignments[i].Node
	}
	return nodes
}
