package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

const (
	noNodesMessage = "no nodes available to schedule pods"
	avoidedMessage = "node(s) were avoided after faults in several jobs"
)

// nodeCounts says what ruled the nodes out.
type nodeCounts struct {
	// message is in kube-scheduler's words.
	message string
	// key names what ruled out the nodes that came closest, without counts. Other nodes come and go without changing it.
	key string
}

// explain describes a trial that has failed and is not undone yet.
func (t *trial) explain(d *demand) *failure {
	f := &failure{obstacle: t.obstacle, fit: len(t.seats), judged: t.judged}
	if f.obstacle == nil {
		// Only the queue's capability was in the way, and the caller reports that.
		f.obstacle = &obstacle{member: d.members[0]}
	}
	if f.problem != nil {
		f.nodes = nodeCounts{message: t.problemMessage(f.problem), key: f.problem.Error()}
	} else {
		f.nodes = t.countNodes(f.obstacle)
	}
	return f
}

func (p *Planner) problemMessage(problem error) string {
	return fmt.Sprintf("0/%d nodes are available: %v.", p.cluster.count, problem)
}

func (p *Planner) countNodes(o *obstacle) nodeCounts {
	c, sh := p.cluster, o.member.shape
	if c.count == 0 {
		return nodeCounts{message: noNodesMessage, key: noNodesMessage}
	}
	sh.selection.refresh(c)
	ruledOut, lacking := make([]int, len(sh.selection.objections)), make([]int, len(sh.request))
	near := map[string]int{}
	for _, n := range c.bySlot {
		switch {
		case n == nil || n.object == nil:
		case sh.selection.ruledOut[n.slot] > 0:
			ruledOut[sh.selection.ruledOut[n.slot]-1]++
		case n.avoided && !sh.selection.allows(c, n):
			near[avoidedMessage]++
		case o.objections[n.slot] != nil:
			for _, reason := range o.objections[n.slot] {
				near[reason]++
			}
		default:
			for id, amount := range sh.request {
				if c.lacks(n, n.used, id, amount) {
					lacking[id]++
				}
			}
		}
	}
	for id, count := range lacking {
		if count > 0 {
			near[p.insufficient(id)] = count
		}
	}
	all := maps.Clone(near)
	for i, count := range ruledOut {
		if count > 0 {
			all[sh.selection.objections[i]] = count
		}
	}
	if len(near) == 0 {
		near = all
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(all)) {
		parts = append(parts, fmt.Sprintf("%d %s", all[reason], reason))
	}
	return nodeCounts{
		message: fmt.Sprintf("0/%d nodes are available: %s.", c.count, strings.Join(parts, ", ")),
		key:     strings.Join(slices.Sorted(maps.Keys(near)), ", "),
	}
}

func (p *Planner) insufficient(id resources.ID) string {
	if id == resources.Pods {
		return "Too many pods"
	}
	return "Insufficient " + string(p.names.Name(id))
}

// whyNever says why the present nodes could not hold the demand even if every pod
// that can end had ended. It returns "" unless arithmetic proves that.
func (p *Planner) whyNever(d *demand) string {
	c, members := p.cluster, d.irreplaceable()
	shapes, counts := shapeCounts(members)
	var usable bitset
	for i, sh := range shapes {
		like := keep(members, func(m *pod) bool { return m.shape == sh })
		if most := p.mostAtOnce(like, &usable); most == 0 {
			return fmt.Sprintf("no node is both allowed and large enough for %s", describeMember(like[0]))
		} else if most < counts[i] {
			return fmt.Sprintf("even empty, they would hold %d of the %d pods like %s", most, counts[i], describeMember(like[0]))
		}
	}
	if len(shapes) < 2 || len(members) < len(d.members) {
		return ""
	}
	var room resources.Vector
	for _, n := range c.bySlot {
		if n != nil && usable.has(n.slot) {
			room.Add(n.allocatable.Beyond(n.fixed))
		}
	}
	for id, amount := range d.need {
		if amount > room.At(id) && (id >= len(c.deviceBacked) || !c.deviceBacked[id]) {
			return fmt.Sprintf("it needs %s %s and they have %s", p.names.Quantity(id, amount), p.names.Name(id), p.names.Quantity(id, room.At(id)))
		}
	}
	return ""
}

func describeMember(m *pod) string {
	if m.state == standIn {
		return fmt.Sprintf("those of task %q", m.task)
	}
	return "pod " + m.object.Name
}

// mostAtOnce returns how many of some pods of one shape empty nodes could hold, and adds those nodes to usable.
func (p *Planner) mostAtOnce(like []*pod, usable *bitset) int {
	c, sh := p.cluster, like[0].shape
	sh.selection.refresh(c)
	apartBy := apartBy(like)
	domains := map[string]bool{}
	most := 0
	for _, n := range c.bySlot {
		if n == nil || n.object == nil || sh.selection.ruledOut[n.slot] > 0 || !c.fits(n, n.fixed, sh.request) {
			continue
		}
		usable.add(n.slot)
		if domain, labelled := n.object.Labels[apartBy]; labelled {
			domains[domain] = true
			continue
		}
		each := int64(len(like))
		for id, amount := range sh.request {
			if allocatable := n.allocatable.At(id); amount > 0 && allocatable > 0 {
				each = min(each, (allocatable-n.fixed.At(id))/amount)
			}
		}
		most += int(each)
	}
	return most + len(domains)
}

// apartBy returns a topology key of which no two of the pods can share a value, or "".
func apartBy(like []*pod) string {
	const compared = 64
	if len(like) < 2 || !like[0].traits.Has(rules.AntiAffinity) {
		return ""
	}
	// Pods of one task come from one template, so a sample tells of them all.
	if slices.ContainsFunc(like, func(m *pod) bool { return m.task != like[0].task }) || like[0].task == "" && len(like) > compared {
		return ""
	}
	objects := make([]*corev1.Pod, min(len(like), compared))
	for i := range objects {
		objects[i] = like[i].object
	}
	key := rules.Shuns(objects[0], objects[1])
	for i := range objects {
		if next := objects[(i+1)%len(objects)]; rules.Shuns(objects[i], next) != key {
			return ""
		}
	}
	return key
}
