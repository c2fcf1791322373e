package fit

import (
	"cmp"
	"math"
	"slices"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/internal/topology"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
)

// route is the order in which a trial fills a domain. It uses few of the domains within, and
// each of them in one stretch, so that members that are next to each other in rank share one.
type route struct {
	// planned has one node for each pod of the shape.
	shape   *cluster.Shape
	planned []*cluster.Node
	// nodes is every node of the domain: the planned ones, and then the others, the nearest first.
	nodes []*cluster.Node
}

// branch is a domain or a node, with its room.
type branch struct {
	domain *topology.Domain
	node   *cluster.Node
	room   int
	// nearness is low for a domain that holds placed members, and far for any other branch.
	nearness int
}

const far = math.MaxInt

// newRoute plans for so many pods. It goes down the tree a level at a time, and at each keeps as few branches as will do.
func newRoute(r *room, d *topology.Domain, pods int, placed []*cluster.Node) *route {
	nearness := nearnessOf(r.network, placed)
	kept, others := []branch{{domain: d}}, []branch(nil)
	for slices.ContainsFunc(kept, func(b branch) bool { return b.domain != nil }) {
		var left []branch
		kept, left = fewest(r.split(kept, nearness), pods)
		others = append(left, others...)
	}
	// Only the branch that was chosen last has room to spare.
	for i := range kept {
		kept[i].room = min(kept[i].room, pods)
		kept[i].nearness = nearness(r.network.DomainOf(kept[i].node))
		pods -= kept[i].room
	}
	slices.SortFunc(kept, func(a, b branch) int {
		return cmp.Or(cmp.Compare(a.nearness, b.nearness), cmp.Compare(r.network.Position(a.node), r.network.Position(b.node)))
	})
	way := &route{shape: r.kind.shape, nodes: make([]*cluster.Node, 0, len(d.Nodes))}
	for _, b := range kept {
		for range b.room {
			way.planned = append(way.planned, b.node)
		}
	}
	for _, b := range slices.Concat(kept, others) {
		if b.domain != nil {
			way.nodes = append(way.nodes, r.network.NodesIn(b.domain)...)
		} else {
			way.nodes = append(way.nodes, b.node)
		}
	}
	return way
}

// nearnessOf returns a function that gives, for a domain, the index of the first of some nodes that is in it, or far.
func nearnessOf(network *cluster.Network, nodes []*cluster.Node) func(*topology.Domain) int {
	first := map[*topology.Domain]int{}
	for i, n := range nodes {
		for d := network.DomainOf(n); d != nil && first[d] == 0; d = d.Parent {
			first[d] = i + 1
		}
	}
	return func(d *topology.Domain) int { return cmp.Or(first[d], far) }
}

// split replaces each domain by its children and its own nodes.
func (r *room) split(branches []branch, nearness func(*topology.Domain) int) (finer []branch) {
	for _, b := range branches {
		d := b.domain
		if d == nil {
			finer = append(finer, b)
			continue
		}
		for _, child := range d.Children {
			finer = append(finer, branch{domain: child, room: r.in(child), nearness: nearness(child)})
		}
		nodes := r.network.NodesIn(d)
		for i := len(nodes) - len(d.OwnNodes()); i < len(nodes); i++ {
			finer = append(finer, branch{node: nodes[i], room: int(r.onNode[d.First+i]), nearness: far})
		}
	}
	return finer
}

// fewest takes the branches that hold placed members, then the roomiest, and last the tightest one that holds the remainder.
func fewest(branches []branch, pods int) (taken, left []branch) {
	slices.SortStableFunc(branches, func(a, b branch) int {
		return cmp.Or(ordering.Bools(a.room == 0, b.room == 0), cmp.Compare(a.nearness, b.nearness), cmp.Compare(b.room, a.room))
	})
	count := 0
	for ; pods > 0 && count < len(branches) && branches[count].room > 0; count++ {
		tightest := count
		for i := count + 1; branches[count].nearness == far && i < len(branches) && branches[i].room >= pods; i++ {
			if branches[i].room < branches[tightest].room {
				tightest = i
			}
		}
		branches[count], branches[tightest] = branches[tightest], branches[count]
		pods -= branches[count].room
	}
	return branches[:count:count], branches[count:]
}

// progress is how far one trial has come along its route.
type progress struct {
	planned int
	// last is, by shape, where in the route's nodes a search last ended.
	last map[*cluster.Shape]int
	// preferredAreFull holds the shapes for which no preferred node was left.
	preferredAreFull map[*cluster.Shape]bool
}

// followRoute returns the member's planned node if that will do, or else the next one that does, or nil.
func (t *trial) followRoute(pod *cluster.Pod, accepts func(*cluster.Node) bool) *cluster.Node {
	allowed, at := t.Cluster.Allowed(pod.Shape, t.domain), &t.progress
	if allowed.Ranks() > 1 && !at.preferredAreFull[pod.Shape] {
		if n := t.nextOnRoute(pod, func(n *cluster.Node) bool { return allowed.Prefers(n) && accepts(n) }); n != nil {
			return n
		}
		if at.preferredAreFull == nil {
			at.preferredAreFull = map[*cluster.Shape]bool{}
		}
		at.preferredAreFull[pod.Shape], at.planned = true, 0
	}
	return t.nextOnRoute(pod, func(n *cluster.Node) bool { return allowed.Contains(n) && accepts(n) })
}

func (t *trial) nextOnRoute(pod *cluster.Pod, accepts func(*cluster.Node) bool) *cluster.Node {
	way, at := t.route, &t.progress
	for pod.Shape == way.shape && at.planned < len(way.planned) {
		n := way.planned[at.planned]
		if at.planned++; !t.Cluster.Fits(n, n.Used, pod.Request) {
			continue
		}
		if accepts(n) {
			return n
		}
		// The objection may be to this member alone, so the rest of the plan is left to the others.
		break
	}
	for step := range way.nodes {
		i := (at.last[pod.Shape] + step) % len(way.nodes)
		if n := way.nodes[i]; t.Cluster.Fits(n, n.Used, pod.Request) && accepts(n) {
			if at.last == nil {
				at.last = map[*cluster.Shape]int{}
			}
			at.last[pod.Shape] = i
			return n
		}
	}
	return nil
}
