package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/fit"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
)

// layoutName returns the name under which a sub-group has a domain of its own, or "" if it has none or is nil.
func (s *subGroup) layoutName() string {
	if s == nil || s.policy.Topology == nil {
		return ""
	}
	return s.name
}

// rankedPod is a member, or a stand-in for one, with its place in the gang's order.
type rankedPod struct {
	*cluster.Pod
	leads    bool
	rank     gang.Rank
	subGroup *subGroup
}

func (m *pod) ranked() rankedPod {
	return rankedPod{Pod: &m.Pod, leads: m.role.Leads, rank: m.rank, subGroup: m.subGroup}
}

func (a rankedPod) compare(b rankedPod) int {
	return cmp.Or(ordering.Bools(b.leads, a.leads), a.rank.Compare(b.rank))
}

// layOut puts a demand's members in the order of their ranks, and says how they must lie in the network.
// They join the members that have nodes, and those for which room is kept in the given holds.
func (p *Planner) layOut(g *gangState, d *demand, holds ...*hold) {
	if !g.spec.HasTopology() {
		return
	}
	members := p.inRankOrder(d)
	var placed []rankedPod
	for _, m := range g.placedPods() {
		placed = append(placed, m.ranked())
	}
	slices.SortFunc(placed, rankedPod.compare)
	l := &fit.Layout{Network: p.networkOf(g), Wanted: g.members.unplaced}
	l.Gang, _ = constraintOf(g.spec.Topology, l.Network.Tree)
	// The member that precedes the first new one in rank comes first, so that they are neighbors in the network too.
	after, _ := slices.BinarySearchFunc(placed, members[0], rankedPod.compare)
	start := max(after-1, 0)
	bySubGroup := map[string][]*cluster.Node{}
	join := func(n *cluster.Node, subGroup string) {
		l.Gang.Placed, bySubGroup[subGroup] = append(l.Gang.Placed, n), append(bySubGroup[subGroup], n)
	}
	for _, m := range slices.Concat(placed[start:], placed[:start]) {
		join(m.Node, m.subGroup.layoutName())
	}
	for _, h := range append(holds, g.hold) {
		for i := 0; h != nil && !h.lifted && i < len(h.pods); i++ {
			join(h.pods[i].node, h.pods[i].subGroup)
		}
	}
	if slices.ContainsFunc(members, func(m rankedPod) bool { return m.subGroup.layoutName() != "" }) {
		l.SubGroups = g.layOutSubGroups(members, l.Network, bySubGroup)
	}
	d.Layout = l
}

// inRankOrder sorts a demand's members, and returns them with their ranks.
func (p *Planner) inRankOrder(d *demand) []rankedPod {
	members := make([]rankedPod, len(d.Members))
	for i, part := range d.Members {
		if m := p.podOf(part); m != nil {
			members[i] = m.ranked()
			continue
		}
		role := gang.RoleOf(part.Object)
		members[i] = rankedPod{Pod: part, leads: role.Leads, rank: gang.Rank{Set: gang.RankOf(part.Object, role).Set, Index: math.MaxInt}}
		if d.subGroups != nil {
			members[i].subGroup = d.subGroups[i]
		}
	}
	slices.SortStableFunc(members, rankedPod.compare)
	for i, m := range members {
		if d.Members[i] = m.Pod; d.subGroups != nil {
			d.subGroups[i] = m.subGroup
		}
	}
	return members
}

func (g *gangState) layOutSubGroups(members []rankedPod, network *cluster.Network, placed map[string][]*cluster.Node) (list []fit.SubGroup) {
	positions := map[string]int{}
	for _, m := range members {
		name := m.subGroup.layoutName()
		if _, listed := positions[name]; !listed {
			s := fit.SubGroup{Name: name}
			if name != "" {
				s.Constraint, _ = constraintOf(m.subGroup.policy.Topology, network.Tree)
				s.Placed = placed[name]
			}
			positions[name], list = len(list), append(list, s)
		}
		list[positions[name]].Members = append(list[positions[name]].Members, m.Pod)
	}
	for _, h := range []*hold{g.hold, g.preemption} {
		for i := 0; h != nil && i < len(h.pods); i++ {
			held := h.pods[i]
			if position, listed := positions[held.subGroup]; listed {
				s := &list[position]
				if s.Hints == nil {
					s.Hints = map[string][]*cluster.Node{}
				}
				s.Hints[held.pod.Task] = append(s.Hints[held.pod.Task], held.node)
			}
		}
	}
	return list
}

// describeShortage says what a hard constraint needs, and how near the best domain comes.
func describeShortage(s *fit.Shortage) string {
	subject, kind, more := "it", s.Tier.Kind(), ""
	if s.SubGroup != "" {
		subject = "sub-group " + s.SubGroup
	}
	if s.Started {
		more = "more "
	}
	needs, has := fmt.Sprintf("room for %d %s%s", s.Needed, more, plural("pod", s.Needed)), fmt.Sprintf("room for %d", s.Fit)
	if s.OnePerNode {
		needs, has = fmt.Sprintf("%d %s%s", s.Needed, more, plural("node", s.Needed)), fmt.Sprintf("%d free", s.Fit)
	}
	switch {
	case s.Best == nil && s.Started:
		return fmt.Sprintf("%s must share one %s, and its members that have nodes do not", subject, kind)
	case s.Best == nil:
		return fmt.Sprintf("%s needs %s in one %s, and there is none", subject, needs, kind)
	case s.Started:
		return fmt.Sprintf("%s needs %s in its %s, %s, which has %s", subject, needs, s.Best.Kind(), s.Best.Name, has)
	}
	return fmt.Sprintf("%s needs %s in one %s; the best, %s, has %s", subject, needs, kind, s.Best.Name, has)
}

func plural(noun string, count int) string {
	if count == 1 {
		return noun
	}
	return noun + "s"
}

// sayShortage makes a wait for nodes, and its pods' notice, say which domain came nearest. It does nothing for nil.
func (w *wait) sayShortage(s *fit.Shortage, nodes string) {
	if s == nil {
		return
	}
	shortage := describeShortage(s)
	w.message, w.podNotice.message = shortage+": "+nodes, fmt.Sprintf("%s. By the gang's topology, %s.", nodes, shortage)
	w.key, w.detail = w.key+" in one "+s.Tier.Kind(), shortage
}

// appendLayoutKey adds to the key of a wait list all that confines a gang in the network.
func (g *gangState) appendLayoutKey(key []byte) []byte {
	if !g.spec.HasTopology() && len(g.spec.SubGroups) == 0 {
		return key
	}
	if g.members.bound+g.members.placing > 0 || len(g.spec.SubGroups) > 0 && !g.spec.Templated {
		// What it needs depends on where its members are, or on how its pods are labeled.
		return fmt.Appendf(key, " gang %d", g.id)
	}
	key = fmt.Appendf(key, " %s", g.spec.Topology)
	for _, policy := range g.spec.SubGroups {
		key = fmt.Appendf(key, " %q %d×%d %s", policy.Name, policy.Minimum, policy.Size, policy.Topology)
	}
	for _, t := range g.members.tasks {
		if len(g.spec.SubGroups) > 0 && t.standIn != nil {
			key = fmt.Appendf(key, " %q %d %d %d %d", t.Name, t.standIn.Shape.ID, t.Minimum, t.have, t.Replicas)
		}
	}
	return key
}
