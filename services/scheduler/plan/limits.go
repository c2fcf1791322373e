package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/fit"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

// A policy's limits are charged beside the queue, with the pod's namespace and the labels of its node.
// When the limits, the tree or those labels change, everything is counted again before the next turn.

// gangLimits is a gang's dealings with the limits of its queue.
type gangLimits struct {
	// confining are the limits that all of its last demand was confined to.
	confining []quota.Allowance
	// wholeMinimum and wholeUse are its minimum, and what it took or held, when it was last seen whole.
	// recovered is set instead while only an earlier scheduler has seen it so.
	wholeMinimum int
	wholeUse     resources.Vector
	recovered    bool
	// lost is where the members ran that it has lost since it was last whole.
	lost []lostRoom
	// waitsAt is the limit that it waits for, and since is when it first waited for any.
	waitsAt *quota.Limit
	since   time.Time
}

// lostRoom is what a member took, and the labels of its node.
type lostRoom struct {
	labels  map[string]string
	request resources.Vector
}

// limitHead is the first gang that waits for a limit, and what it needs of it. A limit has a head of its own
// because a queue has only one reservation, which a tenant who is at a limit must not keep from the others.
type limitHead struct {
	gang *gangState
	need resources.Vector
}

// chargeUsed charges a pod on a node to its gang's queue, and to that queue's limits.
func (p *Planner) chargeUsed(m *pod) {
	p.tree.Charge(m.gang.queue.Queue, quota.Used, m.Request)
	p.tree.ChargeLimits(fit.SpotOf(m.gang.queue.Queue, &m.Pod, m.Node), quota.Used, m.Request)
}

// refundUsed undoes chargeUsed. The pod must still be on its node.
func (p *Planner) refundUsed(m *pod) {
	p.tree.Refund(m.gang.queue.Queue, quota.Used, m.Request)
	p.tree.RefundLimits(fit.SpotOf(m.gang.queue.Queue, &m.Pod, m.Node), quota.Used, m.Request)
}

// spot returns where an amount of the gang's is charged that is on a node with these labels, or for nil on no node.
func (g *gangState) spot(nodeLabels map[string]string) quota.Spot {
	return quota.Spot{Queue: g.queue.Queue, Namespace: g.key.namespace, NodeLabels: nodeLabels}
}

// noteRelabelled is for a node whose labels are about to change. They are nil while it does not exist.
func (p *Planner) noteRelabelled(name string, next map[string]string) {
	if n := p.cluster.Lookup(name); p.tree.Limited() && n != nil && len(n.Pods)+n.Holds > 0 && !p.tree.CountsAlike(n.Labels(), next) {
		p.changes.limits = true
	}
}

// recountLimits makes the limits anew, and charges them with all that is placed, held or promised.
func (p *Planner) recountLimits() {
	was := p.tree.Limited()
	if p.tree.ResetLimits(); !was && !p.tree.Limited() {
		return
	}
	clear(p.limitHeads)
	for _, g := range p.gangs {
		for _, m := range g.pods {
			if m.Node != nil {
				p.tree.ChargeLimits(g.spot(m.Node.Labels()), quota.Used, m.Request)
			}
		}
		if !g.promiseLifted && len(g.promise) > 0 {
			p.tree.ChargeLimits(g.spot(nil), quota.Promised, g.promise)
		}
		if g.limits.confining = nil; !g.scaleUp.IsZero() || g.queue.Limited() && g.wait != nil && g.wait.lacksNodes() {
			p.markDirty(g)
		}
	}
	for h := range p.holds {
		for _, held := range h.pods {
			if !h.lifted {
				p.tree.ChargeLimits(h.gang.spot(held.node.Labels()), h.account(), held.request)
			}
		}
	}
	p.changes.everything = true
}

// overQuota returns the capability, or the limit on all nodes, that a need would exceed, or nil.
func (p *Planner) overQuota(g *gangState, need resources.Vector) *quota.Shortfall {
	if over := g.queue.OverCapability(need, nil); over != nil {
		return over
	}
	for limit := range g.queue.Limits(g.key.namespace) {
		a := p.allowanceOf(g, limit)
		if over := a.Over(need); over != nil && limit.Covers(nil) {
			return over
		}
	}
	return nil
}

func (p *Planner) allowanceOf(g *gangState, limit *quota.Limit) quota.Allowance {
	a := quota.Allowance{Limit: limit}
	// What a gang has reserved is charged to the limit already.
	if head := p.limitHeads[limit]; head.gang != nil && head.gang.reservation == nil && g.reservation == nil && !g.rank.urgent &&
		head.gang.rank.compare(g.rank) < 0 && p.now.Sub(head.gang.limits.since) >= p.config.ReserveAfter {
		a.Kept = head.need
	}
	return a
}

// placeWithinLimits looks for nodes for a demand whose domain has been chosen. If a limit rules out some of the nodes
// and the others have no room, it reports the limit: an autoscaler might add nodes of the very kind that the gang may not use.
func (p *Planner) placeWithinLimits(g *gangState, d *demand) fit.Result {
	p.applyLimits(g, d)
	result := p.placeInDomain(g, d)
	if f := result.Failure; f != nil && f.Limit != nil {
		return fit.Result{Shortfall: f.Limit}
	}
	return result
}

// applyLimits holds a demand, whose domain has been chosen, to the limits of the gang's queue.
func (p *Planner) applyLimits(g *gangState, d *demand) {
	d.limits, g.limits.confining = nil, nil
	if !g.queue.Limited() {
		return
	}
	for limit := range g.queue.Limits(g.key.namespace) {
		if limit.Most.Bounds(d.Need) || len(d.Spare) > 0 {
			d.limits = append(d.limits, p.allowanceOf(g, limit))
		}
	}
	p.placer.Confine(&d.Demand, d.domain, d.limits)
	for i := range d.limits {
		a := &d.limits[i]
		confined := a.Covers(nil) || !a.Most.Bounds(d.Need.Beyond(a.Confined))
		if g.isRepair() {
			a.Floor = g.lostOf(a.Limit, d, confined)
		}
		if confined {
			g.limits.confining = append(g.limits.confining, *a)
		}
	}
}

// lostOf returns what a running gang may take of a limit to be whole again: what its lost members had, or what is held for it.
func (g *gangState) lostOf(limit *quota.Limit, d *demand, confined bool) resources.Vector {
	rooms := g.limits.lost
	if g.hold != nil && len(g.hold.pods) > len(rooms) {
		rooms = nil
		for _, held := range g.hold.pods {
			rooms = append(rooms, lostRoom{held.node.Labels(), held.request})
		}
	}
	var floor resources.Vector
	for _, room := range rooms {
		if limit.Covers(room.labels) {
			floor.Add(room.request)
		}
	}
	if len(rooms) >= len(d.Members) {
		return floor
	}
	// After a restart, or with its node, it is not known where a member ran. It is taken to have run where the others do.
	beside := func(m *pod) bool {
		return m.Node != nil && limit.Covers(m.Node.Labels()) && limit.Most.Bounds(m.Request)
	}
	switch {
	case !confined && !slices.ContainsFunc(g.pods, beside):
		return floor
	case g.limits.recovered:
		return d.Need
	}
	gone := slices.Clone(g.limits.wholeUse)
	for _, m := range g.pods {
		if m.Node != nil && !m.leaves() {
			gone.Sub(m.Request)
		}
	}
	floor.Raise(gone)
	return floor
}

// noteWhole keeps what a repair may restore. Its PodGroup cannot tell, since whoever owns that can write anything on it.
func (g *gangState) noteWhole() {
	c, l := &g.members, &g.limits
	if c.short == 0 || c.bound == 0 {
		l.lost = nil
	}
	if (c.short == 0 || c.shortIsHeld) && c.bound > 0 && g.spec.Declared {
		l.wholeMinimum, l.wholeUse, l.recovered = g.spec.LeastPods(), append(l.wholeUse[:0], g.used...), false
		if g.hold != nil {
			l.wholeUse.Add(g.hold.charge)
		}
	}
}

// rememberLostRoom is for a member that has left a node without having succeeded.
func (g *gangState) rememberLostRoom(m *pod, left *cluster.Node) {
	if m.state == bound && left.Object != nil && g.placedMinimum > 1 && len(g.limits.lost) < g.spec.Minimum {
		g.limits.lost = append(g.limits.lost, lostRoom{left.Labels(), m.Request})
	}
}

// waitForLimit is waitForQuota for a limit of a policy.
func (p *Planner) waitForLimit(g *gangState, need resources.Vector, over *quota.Shortfall) *wait {
	limit, name := over.Of, p.names.Name(over.Resource)
	what := fmt.Sprintf("the limit of queue %q", over.Queue.Name)
	if limit.Namespace != "" {
		what = fmt.Sprintf("the perNamespace limit of queue %q for namespace %q", over.Queue.Name, limit.Namespace)
	} else if len(limit.NodeSelector) > 0 {
		what += fmt.Sprintf(" on the nodes with %s", labels.Set(limit.NodeSelector))
	}
	needed, most := p.names.Quantity(over.Resource, over.Need.At(over.Resource)), p.names.Quantity(over.Resource, over.Limit)
	w := &wait{reason: scheduling.ReasonQueueCapability, key: fmt.Sprint(what, " ", name, " ", most, " ", over.Forever, over.Spills), triggers: onQuota, need: need}
	switch {
	case over.Forever:
		w.tooLargeFor = basalt.TooLargeForQueue
		w.message = fmt.Sprintf("it can never fit: it needs %s %s, and %s is %s", needed, name, what, most)
	case over.Spills && !limit.Covers(nil):
		w.message = fmt.Sprintf("%s (%s %s) does not leave enough, and the other nodes have no room for it; it asks autoscalers for none, "+
			"unless its pods select nodes outside the limit", what, most, name)
	default:
		w.message = fmt.Sprintf("it needs %s %s, and %s (%s) does not leave that much", needed, name, what, most)
		if head := p.limitHeads[limit].gang; head != nil && head.rank.compare(g.rank) < 0 {
			w.message += fmt.Sprintf("; it queued behind %s", head.nameFor(g))
		}
	}
	if w.atOwnLimit = limit.Namespace != ""; !over.Spills && !over.Forever {
		w.limit = over
	}
	return w
}

// endTurnAtLimit keeps each limit's head up to date. A head stays one while it waits for nodes, or it would lose the limit meanwhile.
func (p *Planner) endTurnAtLimit(g *gangState, w *wait) {
	g.noteWhole()
	if w != nil && w.triggers&onRoom != 0 && g.queue.Limited() {
		w.triggers |= onQuota
	}
	var at *quota.Limit
	switch {
	case w == nil || w.surplus || w.tooLargeFor != "" || p.config.ReserveAfter == 0:
	case w.limit != nil:
		at = w.limit.Of
	case w.mayStarve:
		at = g.limits.waitsAt
	}
	if old := g.limits.waitsAt; old != nil && old != at && p.limitHeads[old].gang == g {
		delete(p.limitHeads, old)
		p.changes.quota = true
	}
	if g.limits.waitsAt = at; at == nil {
		g.limits.since = time.Time{}
		return
	}
	g.limits.since = ordering.Earliest(g.limits.since, p.now)
	if head := p.limitHeads[at].gang; w.limit != nil && (head == nil || g.rank.compare(head.rank) <= 0) {
		p.limitHeads[at] = limitHead{gang: g, need: w.limit.Need}
	}
}

// afterScaleUps returns the limits that confine a gang, less what the gangs ahead of it ask autoscalers for.
func (p *Planner) afterScaleUps(g *gangState) []quota.Allowance {
	var allowances []quota.Allowance
	for _, a := range g.limits.confining {
		var ahead resources.Vector
		for other := range p.scalingUp {
			if other.rank.compare(g.rank) < 0 && slices.ContainsFunc(other.limits.confining, func(b quota.Allowance) bool { return b.Limit == a.Limit }) {
				ahead.Add(other.scaleUp)
			}
		}
		if !g.promiseLifted && a.Covers(nil) {
			ahead.Sub(g.promise)
		}
		allowances = append(allowances, a.AfterScaleUps(ahead))
	}
	return allowances
}

// limitsOf returns a queue's own limits as its status shows them.
func (p *Planner) limitsOf(q *quota.Queue) (uses []scheduling.LimitUse) {
	for _, limit := range q.OwnLimits() {
		allocated := limit.Allocated()
		if limit.Namespace != "" && !limit.Most.Bounds(allocated) {
			continue
		}
		use := scheduling.LimitUse{NodeSelector: limit.NodeSelector, Namespace: limit.Namespace, Limit: corev1.ResourceList{}, Used: corev1.ResourceList{}}
		for id, most := range limit.Most {
			use.Limit[p.names.Name(id)], use.Used[p.names.Name(id)] = *p.names.Quantity(id, most), *p.names.Quantity(id, allocated.At(id))
		}
		uses = append(uses, use)
	}
	return uses
}
