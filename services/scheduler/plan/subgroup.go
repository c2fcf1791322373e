package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/internal/topology"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/fit"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
)

// otherSubGroups is how many sub-groups that find no room may be passed over for others, in one turn.
const otherSubGroups = 3

// subGroup counts the members of one sub-group, as of its gang's last review.
type subGroup struct {
	name   string
	policy *gang.SubGroupPolicy
	// have is how many members count towards its size, and unplaced is how many exist and have no node.
	have, unplaced int
	placed         []*pod
	// waiting are the pods that can be placed now, and standIns are for those that are yet to be made.
	waiting  []*pod
	standIns []*cluster.Pod
}

// lacks returns how many more members would make the sub-group whole. It is 0 for nil.
func (s *subGroup) lacks() int {
	if s == nil {
		return 0
	}
	return max(s.policy.Size-s.have, 0)
}

// subGroups are those of one gang. The zero value is for a gang that has no policy.
type subGroups struct {
	spec   *gang.Spec
	byName map[string]*subGroup
	// inOrder has those that are partly placed first, and then goes by name.
	inOrder []*subGroup
}

func newSubGroups(spec *gang.Spec) subGroups {
	if len(spec.SubGroups) == 0 {
		return subGroups{}
	}
	return subGroups{spec: spec, byName: map[string]*subGroup{}}
}

// of returns the sub-group of a pod with some labels, or nil.
func (all *subGroups) of(labels map[string]string) *subGroup {
	if all.spec == nil {
		return nil
	}
	policy, name := all.spec.SubGroupOf(labels)
	if policy != nil && all.byName[name] == nil {
		all.byName[name] = &subGroup{name: name, policy: policy}
	}
	return all.byName[name]
}

// add counts a member that is live, or that has ended for good.
func (all *subGroups) add(m *pod) {
	m.subGroup = all.of(m.Object.Labels)
	switch s := m.subGroup; {
	case s == nil:
	case m.state == waiting || m.state == gated:
		s.unplaced++
	case m.Node != nil:
		s.placed = append(s.placed, m)
		s.have++
	default:
		s.have++
	}
}

// finish is for when every pod has been added and the waiting ones are in order.
func (all *subGroups) finish(c *memberCounts, lost []lostMember) {
	if all.spec == nil {
		return
	}
	for i := range c.tasks {
		if c.tasks[i].standIn != nil {
			all.addUnmade(&c.tasks[i])
		}
	}
	for _, m := range c.waiting {
		if s := m.subGroup; s != nil {
			s.waiting = append(s.waiting, m)
		}
	}
	for _, member := range lost {
		all.of(member.standIn.Object.Labels)
	}
	all.inOrder = slices.SortedFunc(maps.Values(all.byName), func(a, b *subGroup) int {
		return cmp.Or(ordering.Bools(b.have > 0, a.have > 0), topology.CompareNames(a.name, b.name))
	})
}

// addUnmade counts, for each partition of a task, the members that are recorded as ended or have yet to be made.
func (all *subGroups) addUnmade(t *taskCounts) {
	replicas := min(t.Replicas, gang.MostPods)
	size := cmp.Or(t.PartitionSize, replicas)
	for first := 0; size > 0 && first < replicas; first += size {
		labels, end := t.Template.Labels, min(first+size, replicas)
		if t.PartitionSize > 0 {
			labels = t.LabelsOfPartition(first / size)
		}
		s := all.of(labels)
		if s == nil {
			return
		}
		for index := first; index < end; index++ {
			if t.Ended.Has(index) {
				s.have++
			}
		}
		unmade := t.unmade
		if t.PartitionSize > 0 {
			unmade = max(end-first-s.have-s.unplaced, 0)
		}
		if t.ours {
			s.standIns = append(s.standIns, slices.Repeat([]*cluster.Pod{t.standIn}, min(unmade, replicas))...)
		} else {
			s.have += unmade
		}
	}
}

// stillNeeded returns, for each policy, how many more of its sub-groups must be made whole.
func (all *subGroups) stillNeeded() map[*gang.SubGroupPolicy]int {
	needed := map[*gang.SubGroupPolicy]int{}
	for i := range all.spec.SubGroups {
		needed[&all.spec.SubGroups[i]] = min(all.spec.SubGroups[i].Minimum, gang.MostPods+1)
	}
	for _, s := range all.inOrder {
		if s.lacks() == 0 {
			needed[s.policy]--
		}
	}
	return needed
}

// short returns how many more members must be placed to meet the policies' minimums.
func (all *subGroups) short() (short int) {
	if all.spec == nil {
		return 0
	}
	needed := all.stillNeeded()
	for _, s := range all.inOrder {
		if s.lacks() > 0 && needed[s.policy] > 0 {
			needed[s.policy]--
			short += s.lacks()
		}
	}
	for policy, count := range needed {
		short += max(count, 0) * policy.Size
	}
	return short
}

// selection gathers the minimum of a gang that has sub-groups.
type selection struct {
	*demand
	counts *memberCounts
	// tasks and anyTask are how many members are still needed. They can fall below 0, because sub-groups are taken whole.
	tasks   map[string]int
	anyTask int
	// left holds the members that have not been taken, by sub-group or under nil. whole holds the sub-groups that will be whole.
	left  map[*subGroup][]*cluster.Pod
	whole map[*subGroup]bool
}

// minimumOfSubGroups is minimumDemand for a gang that has sub-groups. It leaves out those that are passed over.
func minimumOfSubGroups(g *gangState, passedOver []*subGroup) *demand {
	s, all := newSelection(g), &g.members.subGroups
	groups := slices.DeleteFunc(slices.Clone(all.inOrder), func(group *subGroup) bool { return slices.Contains(passedOver, group) })
	needed := all.stillNeeded()
	for _, group := range groups {
		if needed[group.policy] > 0 && s.takeWhole(group) {
			needed[group.policy]--
		}
	}
	s.takeWhile(groups, func(member *cluster.Pod) bool { return s.tasks[member.Task] > 0 })
	s.takeWhile(groups, func(*cluster.Pod) bool { return s.anyTask > 0 })
	tasksShort := 0
	for _, count := range s.tasks {
		tasksShort += max(count, 0)
	}
	s.AnyTask, s.missing = len(s.Members), max(s.missingFrom(groups, needed), tasksShort, s.anyTask)
	return s.demand
}

func newSelection(g *gangState) *selection {
	c := &g.members
	s := &selection{
		demand: &demand{}, counts: c, tasks: map[string]int{}, anyTask: g.spec.Minimum - c.have,
		left: map[*subGroup][]*cluster.Pod{}, whole: map[*subGroup]bool{},
	}
	for _, m := range c.waiting {
		s.left[m.subGroup] = append(s.left[m.subGroup], &m.Pod)
	}
	for _, group := range c.subGroups.inOrder {
		s.left[group], s.whole[group] = append(s.left[group], group.standIns...), group.lacks() == 0
	}
	for _, deferred := range []bool{false, true} {
		for _, t := range c.tasks {
			if s.tasks[t.Name] = t.short(); t.ours && t.Deferred == deferred && c.subGroups.of(t.Template.Labels) == nil {
				s.left[nil] = append(s.left[nil], slices.Repeat([]*cluster.Pod{t.standIn}, min(t.unmade, c.short))...)
			}
		}
	}
	for _, lost := range g.lostMembers {
		group := c.subGroups.of(lost.standIn.Object.Labels)
		s.left[group] = append(s.left[group], lost.standIn)
	}
	return s
}

func (s *selection) take(member *cluster.Pod, group *subGroup) {
	s.Add(member, 1)
	s.subGroups = append(s.subGroups, group)
	s.tasks[member.Task]--
	s.anyTask--
	if task := s.counts.task(member.Task); member.StandIn && task != nil && task.Deferred {
		s.deferred++
	} else if member.StandIn {
		s.awaited++
	}
}

// takeWhole takes what a sub-group lacks, if it lacks anything and all of that is there.
func (s *selection) takeWhole(group *subGroup) bool {
	if s.whole[group] || len(s.left[group]) < group.lacks() {
		return false
	}
	for _, member := range s.left[group][:group.lacks()] {
		s.take(member, group)
	}
	s.left[group], s.whole[group] = s.left[group][group.lacks():], true
	return true
}

// takeWhile takes members for as long as they are wanted: those in no sub-group, then whole sub-groups, then those beyond a sub-group's size.
func (s *selection) takeWhile(groups []*subGroup, wanted func(*cluster.Pod) bool) {
	takeSingly := func(group *subGroup) {
		s.left[group] = slices.DeleteFunc(s.left[group], func(member *cluster.Pod) bool {
			if !wanted(member) {
				return false
			}
			s.take(member, group)
			return true
		})
	}
	takeSingly(nil)
	for _, group := range groups {
		if slices.ContainsFunc(s.left[group], wanted) {
			s.takeWhole(group)
		}
	}
	for _, group := range groups {
		if s.whole[group] {
			takeSingly(group)
		}
	}
}

// missingFrom returns how many pods would have to come for so many more sub-groups to be whole.
func (s *selection) missingFrom(groups []*subGroup, needed map[*gang.SubGroupPolicy]int) (missing int) {
	for _, group := range groups {
		if !s.whole[group] && needed[group.policy] > 0 {
			needed[group.policy]--
			missing += group.lacks() - len(s.left[group])
		}
	}
	for policy, count := range needed {
		missing += max(count, 0) * policy.Size
	}
	return missing
}

// placeOtherSubGroups is for a minimum that found no place. It tries again without the
// sub-group that was stuck, if others can stand for it. It returns nil if that places nothing.
func (p *Planner) placeOtherSubGroups(g *gangState, failure *fit.Failure) (*demand, []fit.Assignment) {
	var passedOver []*subGroup
	for failure != nil && len(passedOver) < otherSubGroups {
		stuck := g.members.subGroups.byName[failure.SubGroup]
		if m := p.podOf(failure.Pod); m != nil {
			stuck = m.subGroup
		}
		if stuck == nil || g.spec.Templated && stuck.have == 0 && failure.Pod.Traits == 0 {
			// Any other partition is just like it.
			break
		}
		passedOver = append(passedOver, stuck)
		d := minimumOfSubGroups(g, passedOver)
		if d.missing > 0 || d.awaited > 0 && !g.expectsPods() {
			break
		}
		result := p.place(g, d)
		if result.Found() {
			return d, result.Assignments
		}
		failure = result.Failure
	}
	return nil, nil
}

// inBatches divides pods above the minimum into those that must be placed together: what a sub-group
// lacks, or else one pod. It leaves out the pods of a sub-group that they would not make whole.
func inBatches(pods []*pod) [][]*pod {
	batches := make([][]*pod, 0, len(pods))
	var bySubGroup map[*subGroup][]*pod
	for i, m := range pods {
		s := m.subGroup
		if s.lacks() == 0 {
			batches = append(batches, pods[i:i+1])
			continue
		}
		if bySubGroup == nil {
			bySubGroup = map[*subGroup][]*pod{}
		}
		if bySubGroup[s] = append(bySubGroup[s], m); len(bySubGroup[s]) == s.lacks() {
			batches = append(batches, bySubGroup[s])
		}
	}
	if bySubGroup != nil {
		// A sub-group that has lost a member is mended before another is begun.
		mends := func(batch []*pod) bool { return batch[0].subGroup.lacks() > 0 && batch[0].subGroup.have > 0 }
		slices.SortStableFunc(batches, func(a, b []*pod) int { return ordering.Bools(mends(b), mends(a)) })
	}
	return batches
}

// waitForSubGroup is for pods above the minimum whose sub-group has too few pods to place.
func (p *Planner) waitForSubGroup(g *gangState, s *subGroup) *wait {
	return &wait{
		reason: scheduling.ReasonNotEnoughTasks, surplus: true, alone: true, key: strconv.Quote(s.name),
		message: fmt.Sprintf("sub-group %s needs %d members, and only %d of those pods are placed or can be", s.name, s.policy.Size, s.have+len(s.waiting)),
		quiet:   p.sleepUntil(g, g.lastArrival.Add(quietFor)),
	}
}

// subGroupVictim returns the sub-group of a pod as one victim. It has no pods if the sub-group cannot go by itself.
func (e *evictable) subGroupVictim(m *pod, t *target) fit.Victim {
	s := m.subGroup
	if s == nil || len(s.placed) < 2 || slices.ContainsFunc(s.placed, func(m *pod) bool { return m.role.Leads || m.state != bound || e.protected(m) }) {
		return fit.Victim{}
	}
	return fit.Victim{Pods: forPlacement(s.placed), Queue: m.gang.queue.Queue, Cost: fit.Cost{Rank: t.rankOf(m.gang, false), Pods: len(s.placed)}}
}

// canSpare reports whether some pods of one sub-group may go without leaving a part of it behind, or the gang with too few.
func (t *target) canSpare(all *subGroups, s *subGroup, pods int) bool {
	isWhole := func(s *subGroup) bool { return s.have-t.goneBySubGroup[s] >= s.policy.Size }
	if s == nil || s.lacks() > 0 || s.have-t.goneBySubGroup[s]-pods >= s.policy.Size {
		return true
	}
	others := 0
	for _, other := range all.inOrder {
		if other != s && other.policy == s.policy && isWhole(other) {
			others++
		}
	}
	return t.goneBySubGroup[s]+pods == len(s.placed) && others >= s.policy.Minimum
}
