package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// levels is how finely nodes are sorted by fullness. Level 0 is for empty nodes.
const levels = 64

type node struct {
	name string
	slot int
	// object is nil while pods name a node that does not exist.
	object *corev1.Node
	view   *rules.Node

	allocatable resources.Vector
	// used includes holds. Of it, pledged is for gangs that wait for others to
	// end, so that used can exceed allocatable, and fixed is for pods that never end.
	used, pledged, fixed resources.Vector
	pods                 []*pod
	// guests counts the seats of holds, which keep the node's slot from being reused.
	guests  int
	level   int
	avoided bool
}

// cluster is the nodes, indexed by how full they are.
type cluster struct {
	rules  *rules.Rules
	byName map[string]*node
	bySlot []*node
	vacant []int
	// count is the number of nodes that exist, and allocatable their total.
	count       int
	allocatable resources.Vector
	// outside is what pods in no queue take.
	outside resources.Vector
	// shut are the nodes that are cordoned or down.
	shut map[*node]struct{}

	byLevel    [levels]bitset
	population [levels]int
	// loosened lists the nodes that gained room, and edited those whose object changed.
	loosened, edited journal
	// deviceBacked remembers which resources a DeviceClass can supply.
	deviceBacked []bool
}

func newCluster(r *rules.Rules) *cluster {
	return &cluster{rules: r, byName: map[string]*node{}, shut: map[*node]struct{}{}}
}

func (c *cluster) node(name string) *node {
	n := c.byName[name]
	if n != nil {
		return n
	}
	n = &node{name: name, view: rules.NewNode(), slot: len(c.bySlot)}
	if last := len(c.vacant) - 1; last >= 0 {
		n.slot, c.vacant = c.vacant[last], c.vacant[:last]
	} else {
		c.bySlot = append(c.bySlot, nil)
	}
	c.byName[name], c.bySlot[n.slot] = n, n
	c.byLevel[0].add(n.slot)
	c.population[0]++
	return n
}

// tidy forgets a node that is gone once nothing refers to it.
func (c *cluster) tidy(n *node) {
	if n.object != nil || len(n.pods)+n.guests > 0 || c.bySlot[n.slot] != n {
		return
	}
	c.byLevel[n.level].remove(n.slot)
	c.population[n.level]--
	c.bySlot[n.slot] = nil
	c.vacant = append(c.vacant, n.slot)
	c.rules.Forget(n.view)
	delete(c.byName, n.name)
}

// occupy takes room on a node. The plugins are shown the object, unless it is nil.
func (c *cluster) occupy(n *node, request resources.Vector, object *corev1.Pod) {
	n.used.Add(request)
	c.relevel(n)
	if object != nil {
		c.rules.AddPod(n.view, object)
	}
}

func (c *cluster) vacate(n *node, request resources.Vector, object *corev1.Pod) {
	n.used.Sub(request)
	c.relevel(n)
	c.loosened.record(n.slot, len(c.bySlot))
	if object != nil {
		c.rules.RemovePod(n.view, object)
	}
}

func (c *cluster) relevel(n *node) {
	level := 0
	if fullness := n.used.Fraction(n.allocatable); fullness > 0 {
		level = 1 + int(min(fullness, 1)*(levels-2))
	}
	if level != n.level {
		c.byLevel[n.level].remove(n.slot)
		c.population[n.level]--
		c.byLevel[level].add(n.slot)
		c.population[level]++
		n.level = level
	}
}

// lacks reports whether a node on which taken is in use is short of an amount of one resource.
func (c *cluster) lacks(n *node, taken resources.Vector, id resources.ID, amount int64) bool {
	allocatable := n.allocatable.At(id)
	if amount == 0 || amount <= allocatable-taken.At(id) {
		return false
	}
	// The devices plugin answers for a resource that the node does not advertise.
	return allocatable > 0 || id >= len(c.deviceBacked) || !c.deviceBacked[id]
}

// fits reports whether a node on which taken is in use has room for request.
func (c *cluster) fits(n *node, taken, request resources.Vector) bool {
	for id, amount := range request {
		if c.lacks(n, taken, id, amount) {
			return false
		}
	}
	return true
}

// SetNode adds or changes a node.
func (p *Planner) SetNode(object *corev1.Node) {
	c := p.cluster
	n := c.node(object.Name)
	before := n.object
	allocatable := p.names.Vector(object.Status.Allocatable)
	n.object = object
	p.rules.SetNode(n.view, object)
	if before != nil && allocatable.Equal(n.allocatable) && sameForPlacement(before, object) {
		return
	}
	if before == nil {
		c.count++
	}
	c.allocatable.Sub(n.allocatable)
	c.allocatable.Add(allocatable)
	n.allocatable = allocatable
	p.nodeEdited(n, before == nil)
}

func sameForPlacement(a, b *corev1.Node) bool {
	return a.UID == b.UID && a.Spec.Unschedulable == b.Spec.Unschedulable && maps.Equal(a.Labels, b.Labels) &&
		slices.Equal(a.Status.DeclaredFeatures, b.Status.DeclaredFeatures) &&
		slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, func(x, y corev1.Taint) bool {
			return x.Key == y.Key && x.Value == y.Value && x.Effect == y.Effect
		})
}

// DeleteNode removes a node. Its pods count for their gangs and queues until they are deleted too.
func (p *Planner) DeleteNode(name string) {
	c := p.cluster
	n := c.byName[name]
	if n == nil || n.object == nil {
		return
	}
	c.count--
	c.allocatable.Sub(n.allocatable)
	n.object, n.allocatable, n.avoided = nil, nil, false
	p.rules.DeleteNode(name)
	p.nodeEdited(n, false)
	c.tidy(n)
}

// SetAvoided says whether to keep pods off a node. A pod that can run nowhere else still goes there.
func (p *Planner) SetAvoided(name string, avoided bool) {
	if n := p.cluster.byName[name]; n != nil && n.object != nil && n.avoided != avoided {
		n.avoided = avoided
		p.nodeEdited(n, false)
	}
}

func isShut(object *corev1.Node) bool {
	return object.Spec.Unschedulable || slices.ContainsFunc(object.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
	})
}

// capacity returns what the queues have to share: all but what other pods take and what is free on shut nodes.
func (c *cluster) capacity() resources.Vector {
	lost := slices.Clone(c.outside)
	for n := range c.shut {
		lost.Add(n.allocatable.Beyond(n.used))
	}
	return c.allocatable.Beyond(lost)
}

func (p *Planner) nodeEdited(n *node, isNew bool) {
	c := p.cluster
	if delete(c.shut, n); n.object != nil && isShut(n.object) {
		c.shut[n] = struct{}{}
	}
	c.relevel(n)
	c.edited.record(n.slot, len(c.bySlot))
	c.loosened.record(n.slot, len(c.bySlot))
	p.changes.quota = true
	if isNew {
		p.changes.added = append(p.changes.added, n)
		// The first node changes the reason of every gang that waits for one.
		p.changes.anyNode = p.changes.anyNode || c.count == 1
		return
	}
	p.changes.anyNode = true
	p.reviewHolds(n)
	p.reviewPlacements(n)
}
