package plan

import (
	"cmp"
	"slices"

	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// largestGang is the most pods that Kubernetes supports in a cluster.
const largestGang = 150_000

// demand is a set of members to place together.
type demand struct {
	// members are the first choice. One stand-in may appear many times.
	members []*pod
	// spare pods can take the place of members that do not fit.
	spare []*pod
	// byTask is how many of each task in the census are needed, and loose how many more of any.
	byTask []int
	loose  int
	// need is the members' requests.
	need resources.Vector
	// awaited is how many members are stand-ins for pods that should come at any moment.
	awaited int
	// missing is how many members nothing stands for.
	missing int
	traits  rules.Traits
}

// demandOf chooses the members that would bring the gang to its minimum.
func demandOf(g *gang) *demand {
	c := &g.census
	d := &demand{byTask: make([]int, len(c.tasks)), loose: c.short, members: make([]*pod, 0, min(c.short, len(c.waiting)))}
	for i := range c.tasks {
		d.byTask[i] = c.tasks[i].short()
		d.loose -= d.byTask[i]
	}
	byTask, loose := slices.Clone(d.byTask), d.loose
	// take adds up to count copies of a member, as far as they are needed, and returns how many.
	take := func(m *pod, count int, forLoose bool) int {
		taken := 0
		if i := c.task(m.task); i >= 0 {
			taken = min(count, byTask[i])
			byTask[i] -= taken
		}
		if forLoose {
			more := min(count-taken, loose)
			loose -= more
			taken += more
		}
		d.add(m, taken)
		return taken
	}
	for _, m := range c.waiting {
		if take(m, 1, true) == 0 {
			d.spare = append(d.spare, m)
		}
	}
	// Gated and resting pods exist, so nothing else will be made in their place.
	for _, deferred := range []bool{false, true} {
		for _, t := range c.tasks {
			if t.model != nil && t.model.ours && t.model.deferred == deferred {
				take(t.model, t.unmade, !deferred || c.gated+len(c.resting) == 0)
			}
		}
	}
	for _, ghost := range g.ghosts {
		take(ghost, 1, true)
	}
	d.missing = c.short - len(d.members)
	return d
}

// demandFor is the demand of one pod above the minimum.
func demandFor(m *pod) *demand {
	d := &demand{loose: 1}
	d.add(m, 1)
	return d
}

func (d *demand) add(m *pod, count int) {
	if count == 0 {
		return
	}
	for range count {
		d.members = append(d.members, m)
	}
	d.need.AddTimes(m.request, count)
	d.traits |= m.traits
	if m.state == standIn && !m.deferred {
		d.awaited += count
	}
}

// onlyDeferred reports whether every member is a pod that is made once the rest of the gang runs.
func (d *demand) onlyDeferred() bool {
	return !slices.ContainsFunc(d.members, func(m *pod) bool { return !m.deferred })
}

// irreplaceable returns the members for which no spare pod of another shape could stand.
func (d *demand) irreplaceable() []*pod {
	type kind struct {
		task  string
		shape *shape
	}
	spares := map[kind]bool{}
	for _, m := range d.spare {
		spares[kind{m.task, m.shape}] = true
	}
	return keep(d.members, func(m *pod) bool {
		for spare := range spares {
			if spare.shape != m.shape && (d.loose > 0 || spare.task == m.task) {
				return false
			}
		}
		return true
	})
}

// uniform reports whether the order of the members can make no difference.
func (d *demand) uniform() bool {
	return d.traits == 0 && !slices.ContainsFunc(d.members, func(m *pod) bool { return m.shape != d.members[0].shape })
}

// shapeCounts returns the distinct shapes of some pods, and how many have each.
func shapeCounts(members []*pod) (shapes []*shape, counts []int) {
	position := map[*shape]int{}
	for _, m := range members {
		i, seen := position[m.shape]
		if !seen {
			i, position[m.shape] = len(shapes), len(shapes)
			shapes, counts = append(shapes, m.shape), append(counts, 0)
		}
		counts[i]++
	}
	return shapes, counts
}

// hardestFirst returns the members in the order in which to place them.
func (p *Planner) hardestFirst(d *demand) []*pod {
	if d.uniform() {
		return d.members
	}
	type difficulty struct {
		member *pod
		nodes  int
		bytes  int64
		size   float64
	}
	list := make([]difficulty, len(d.members))
	for i, m := range d.members {
		list[i] = difficulty{member: m, nodes: m.shape.selection.size(p.cluster), size: m.request.Fraction(p.cluster.allocatable)}
		if m.traits.Has(rules.Volumes) {
			for _, claim := range p.rules.UnboundClaims(m.object) {
				list[i].bytes = max(list[i].bytes, claim.Bytes)
			}
		}
	}
	slices.SortStableFunc(list, func(a, b difficulty) int {
		x, y := a.member.traits, b.member.traits
		return cmp.Or(
			// A pod that must be near others comes after those.
			compareFlags(x.Has(rules.Affinity), y.Has(rules.Affinity)),
			cmp.Compare(b.bytes, a.bytes),
			cmp.Compare(a.nodes, b.nodes),
			compareFlags(y&^rules.Preferences != 0, x&^rules.Preferences != 0),
			cmp.Compare(b.size, a.size),
		)
	})
	ordered := make([]*pod, len(list))
	for i := range list {
		ordered[i] = list[i].member
	}
	return ordered
}
