package fit

import (
	"cmp"
	"slices"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// sparingProbes bounds the plugin calls that are spent on finding victims that can be spared.
const sparingProbes = 2500

// Displacement is a plan that would work if some pods were gone. Its room is not occupied.
type Displacement struct {
	Assignments []Assignment
	Victims     []Victim
}

// Displace returns a plan for the request with the pods that are in its way, or nil if there is none.
func (p *Placer) Displace(r Request, policy Policy) *Displacement {
	if r.Layout != nil {
		return p.displaceByLayout(r, policy, p.Displace)
	}
	return (&displacer{Placer: p, request: r, policy: policy}).run()
}

// DisplaceForQuota is like Displace, but looks at the queue's limits alone, and assigns no nodes.
func (p *Placer) DisplaceForQuota(r Request, policy Policy) *Displacement {
	return (&displacer{Placer: p, request: r, policy: policy, onlyQuota: true}).run()
}

// DisplaceFewest is like Displace, but works harder, as is fitting for evictions.
// Choosing member by member can take many small pods where one large pod would do.
func (p *Placer) DisplaceFewest(r Request, policy Policy) *Displacement {
	if r.Layout != nil {
		return p.displaceByLayout(r, policy, p.DisplaceFewest)
	}
	first := p.Displace(r, policy)
	if first == nil || len(first.Victims) < 2 || len(r.Members) < 2 {
		return first
	}
	second := (&displacer{Placer: p, request: r, policy: policy, forWholeDemand: true}).run()
	if second != nil && CostOf(second.Victims).compare(CostOf(first.Victims)) < 0 {
		return second
	}
	return first
}

// displacer is one search for victims. It changes the live cluster as it goes, and puts everything back.
type displacer struct {
	*Placer
	request   Request
	policy    Policy
	onlyQuota bool
	// forWholeDemand prefers the victims that do most for the whole demand to those that free just enough for one member.
	forWholeDemand bool

	trial *trial
	taken []Victim
	// options are the nodes on which room could be made for optionsFor, the cheapest first.
	options    []option
	optionsFor *cluster.Shape
}

func (x *displacer) run() *Displacement {
	defer x.putAllBack()
	if !x.clearQuota() {
		return nil
	}
	t := x.newTrial(x.request, tactics{hints: x.request.Hints, hintsFirst: true})
	t.makeRoom, x.trial = x.makeRoom, t
	defer func() { x.Undo(t.assignments) }()
	if !x.onlyQuota && !t.run(x.hardestFirst(x.request)) {
		return nil
	}
	return x.finish(t)
}

func (x *displacer) putAllBack() {
	for _, v := range x.taken {
		x.putBack(v)
	}
}

// finish returns the plan of a trial that has placed every member, with only the victims that it needs, or nil if it is not allowed.
func (x *displacer) finish(t *trial) *Displacement {
	if x.spareVictims(t); x.shortfall() != nil || !x.allowedForWholePlan(t) {
		return nil
	}
	return &Displacement{Assignments: t.assignments, Victims: slices.Clone(x.taken)}
}

// allowedForWholePlan asks the policy about each victim again, with all that the whole plan lacks. One member may lack only
// CPUs where its gang lacks GPUs too, and two gangs that were judged by different resources could evict each other for ever.
func (x *displacer) allowedForWholePlan(t *trial) bool {
	for _, v := range x.taken {
		x.putBack(v)
		defer x.remove(v)
	}
	var lacking resources.Vector
	if over := x.shortfall(); over != nil {
		lacking = x.request.Need.Only(over.Resource)
	}
	for _, a := range t.assignments {
		lacking.Raise(x.Cluster.Lacking(a.Node, a.Node.Used.Beyond(a.Pod.Request), a.Pod.Request))
	}
	return !slices.ContainsFunc(x.taken, func(v Victim) bool { return !x.policy.Allows(v, lacking) })
}

func (x *displacer) shortfall() *quota.Shortfall {
	r := &x.request
	if over := cmp.Or(r.Queue.OverCapability(r.Need, nil), r.overLimits()); over != nil {
		return over
	}
	return x.Quota.OverGuarantees(r.Queue, r.Need)
}

// clearQuota takes victims until the queue's limits allow the demand, and reports whether they do.
// Limits are counted over the whole cluster, so these victims may be outside the domain.
func (x *displacer) clearQuota() bool {
	over := x.shortfall()
	if over == nil || over.Forever {
		return over == nil
	}
	limited := over.Queue
	if over.Guarantee || len(x.request.Limits) > 0 {
		// Once one bound is met, that of a queue further up may be next.
		limited = nil
	}
	for _, v := range x.candidates(x.policy.PodsUnder(limited), x.request.Need, nil) {
		if v = v.remaining(); v.relieves(over) && x.policy.Allows(v, x.request.Need.Only(over.Resource)) {
			x.take(v)
			if over = x.shortfall(); over == nil {
				return true
			}
		}
	}
	return false
}

// candidates returns the victims among some pods, the cheapest first. Among
// equals, those come first that free most of what is lacking on a node, pod for pod.
func (x *displacer) candidates(pods []*cluster.Pod, lacking resources.Vector, n *cluster.Node) []Victim {
	type candidate struct {
		Victim
		use, size float64
	}
	var list []candidate
	var listedGangs []uint64
	for _, pod := range pods {
		if pod.Displaced || pod.Node == nil {
			continue
		}
		for _, v := range x.policy.Victims(pod) {
			if v.Cost.WholeGang && len(v.Pods) > 1 {
				if slices.Contains(listedGangs, pod.GangID) {
					continue
				}
				listedGangs = append(listedGangs, pod.GangID)
			}
			freed := v.Frees(n)
			list = append(list, candidate{v, coverage(freed, lacking) / float64(len(v.Pods)), freed.Fraction(x.Cluster.Allocatable())})
		}
	}
	slices.SortFunc(list, func(a, b candidate) int {
		return cmp.Or(slices.Compare(a.Cost.Rank[:], b.Cost.Rank[:]), ordering.Bools(a.Cost.WholeGang, b.Cost.WholeGang),
			cmp.Compare(b.use, a.use), cmp.Compare(a.size, b.size), cmp.Compare(b.Pods[0].Serial, a.Pods[0].Serial))
	})
	victims := make([]Victim, len(list))
	for i := range list {
		victims[i] = list[i].Victim
	}
	return victims
}

// countAsGone makes the policy and the queues count a victim as gone, or no longer. It leaves the nodes alone.
func (x *displacer) countAsGone(v Victim, gone bool) {
	for _, pod := range v.Pods {
		pod.Displaced = gone
		if gone {
			x.policy.Count(pod, 1)
			x.Quota.Refund(v.Queue, quota.Used, pod.Request)
			x.Quota.RefundLimits(SpotOf(v.Queue, pod, pod.Node), quota.Used, pod.Request)
		} else {
			x.policy.Count(pod, -1)
			x.Quota.Charge(v.Queue, quota.Used, pod.Request)
			x.Quota.ChargeLimits(SpotOf(v.Queue, pod, pod.Node), quota.Used, pod.Request)
		}
	}
}

func (x *displacer) remove(v Victim) {
	x.countAsGone(v, true)
	for _, pod := range v.Pods {
		x.Cluster.Vacate(pod.Node, pod.Request, pod.Object)
	}
}

func (x *displacer) putBack(v Victim) {
	x.countAsGone(v, false)
	for _, pod := range v.Pods {
		x.Cluster.Occupy(pod.Node, pod.Request, pod.Object)
	}
}

func (x *displacer) take(v Victim) {
	x.remove(v)
	x.taken = withVictim(x.taken, v)
}

// spareVictims puts back each victim that the finished plan can do without, the most costly first.
func (x *displacer) spareVictims(t *trial) {
	probed := slices.DeleteFunc(slices.Clone(t.assignments), func(a Assignment) bool { return a.Probe == nil })
	// If there are too many members to ask about each, a victim is taken to be in the way of those on its own nodes.
	tooMany := len(probed)*len(x.taken) > sparingProbes
	slices.SortStableFunc(x.taken, func(a, b Victim) int { return b.Cost.compare(a.Cost) })
	x.taken = slices.DeleteFunc(x.taken, func(v Victim) bool {
		x.putBack(v)
		if x.shortfall() == nil && !t.spending.exceeds() && !x.crowds(t, v, tooMany) && !x.holdsPlannedDevices(v) &&
			(tooMany || !slices.ContainsFunc(probed, x.isRuledOut)) {
			return true
		}
		x.remove(v)
		return false
	})
}

// crowds reports whether a victim that is back in place leaves a member without room.
// If cautious is set, sharing a node with a member that has a probe counts too.
func (x *displacer) crowds(t *trial, v Victim, cautious bool) bool {
	return slices.ContainsFunc(t.assignments, func(a Assignment) bool {
		if !slices.ContainsFunc(v.Pods, func(pod *cluster.Pod) bool { return pod.Node == a.Node }) {
			return false
		}
		return cautious && a.Probe != nil || !x.Cluster.Fits(a.Node, a.Node.Used.Beyond(a.Pod.Request), a.Pod.Request)
	})
}

// isRuledOut reports whether the pods that are now around an assignment rule it out.
func (x *displacer) isRuledOut(a Assignment) bool {
	x.Rules.RemovePod(a.Node.View, a.Object)
	defer x.Rules.AddPod(a.Node.View, a.Object)
	probe, err := x.Rules.Probe(a.Object, x.Cluster.TraitsOf(a.Pod)&(rules.InterPod|rules.Volumes))
	return err != nil || probe.Filter(a.Node.View) != nil
}
