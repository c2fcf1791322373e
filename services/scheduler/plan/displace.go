package plan

import (
	"cmp"
	"slices"

	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

const (
	// quotesCompared is how many nodes' victims are compared at a time.
	quotesCompared = 512
	// reprieveProbes bounds the plugin calls spent on finding victims that can be spared.
	reprieveProbes = 2500
)

// policy says who may be displaced: evicted by a preemption, or waited for by a reservation.
type policy interface {
	// victims returns the ways to be rid of a pod.
	victims(*pod) []victim
	// allows reports whether a victim may go on top of those that are marked.
	allows(victim) bool
	// count is told of each pod as it is marked (1) or unmarked (-1).
	count(m *pod, change int)
}

// displacement looks for a plan that would work if some pods were gone.
// It changes the live cluster as it goes, and puts everything back.
type displacement struct {
	*Planner
	policy policy
	gang   *gang
	demand *demand
	// bulk prefers the victims that do most for the whole demand, and not just enough for one member.
	bulk  bool
	taken []victim
	// quotes are nodes for quoted, cheapest first.
	quotes []quote
	quoted *shape
}

type quote struct {
	node    *node
	victims []victim
	price   price
	// gain is how much of the whole demand the victims free. It counts only in bulk.
	gain float64
}

func (a quote) compare(b quote) int {
	return cmp.Or(a.price.compare(b.price), cmp.Compare(b.gain, a.gain))
}

// displace returns seats for the demand and the pods that are in their way, or no seats.
// With onlyQuota it looks at the queue's limits alone.
func (p *Planner) displace(g *gang, d *demand, policy policy, onlyQuota bool) (seats []seat, victims []victim, found bool) {
	return (&displacement{Planner: p, policy: policy, gang: g, demand: d}).run(onlyQuota)
}

// displaceFewest is displace for evictions. Choosing member by member can take many small pods where one large one would do.
func (p *Planner) displaceFewest(g *gang, d *demand, policy policy) (seats []seat, victims []victim, found bool) {
	seats, victims, found = p.displace(g, d, policy, false)
	if !found || len(victims) < 2 || len(d.members) < 2 {
		return seats, victims, found
	}
	bulk := &displacement{Planner: p, policy: policy, gang: g, demand: d, bulk: true}
	if otherSeats, fewer, ok := bulk.run(false); ok && priceOf(fewer).compare(priceOf(victims)) < 0 {
		return otherSeats, fewer, true
	}
	return seats, victims, true
}

func (x *displacement) run(onlyQuota bool) (seats []seat, victims []victim, found bool) {
	p, g, d := x.Planner, x.gang, x.demand
	defer func() {
		for _, v := range x.taken {
			x.putBack(v)
		}
	}()
	if !x.clearQuota() {
		return nil, nil, false
	}
	t := p.newTrial(g, tactics{hints: g.hints(), insist: true})
	t.makeRoom = x.makeRoom
	defer t.undo()
	if !onlyQuota && !t.run(d, p.hardestFirst(d)) {
		return nil, nil, false
	}
	x.reprieve(t)
	return t.seats, slices.Clone(x.taken), x.shortfall() == nil
}

func (x *displacement) shortfall() *quota.Shortfall {
	queue := x.gang.lane.queue
	if over := queue.OverCapability(x.demand.need, nil); over != nil {
		return over
	}
	return x.tree.OverGuarantees(queue, x.demand.need)
}

// clearQuota takes victims until the queue's limits allow the demand, and reports whether they do.
func (x *displacement) clearQuota() bool {
	over := x.shortfall()
	if over == nil || over.Forever {
		return over == nil
	}
	var pods []*pod
	for _, g := range x.gangs {
		if over.Guarantee || g.lane.queue.Under(over.Queue) {
			pods = append(pods, g.pods...)
		}
	}
	for _, v := range x.candidates(pods, x.demand.need, nil) {
		helps := over.Guarantee || v.pods[0].gang.lane.queue.Under(over.Queue)
		if v = v.unmarked(); helps && v.on(nil).At(over.Resource) > 0 && x.policy.allows(v) {
			x.take(v)
			if over = x.shortfall(); over == nil {
				return true
			}
		}
	}
	return false
}

// candidates returns the victims among some pods, the cheapest first, and
// of those the ones that do most for what is lacking on a node, pod for pod.
func (x *displacement) candidates(pods []*pod, lacking resources.Vector, n *node) []victim {
	type candidate struct {
		victim
		use, size float64
	}
	var list []candidate
	var offered []*gang
	for _, m := range pods {
		if m.marked || m.node == nil || m.gang == x.gang {
			continue
		}
		for _, v := range x.policy.victims(m) {
			if v.price.whole && len(v.pods) > 1 {
				if slices.Contains(offered, m.gang) {
					continue
				}
				offered = append(offered, m.gang)
			}
			freed := v.on(n)
			list = append(list, candidate{v, covers(freed, lacking) / float64(len(v.pods)), freed.Fraction(x.cluster.allocatable)})
		}
	}
	slices.SortFunc(list, func(a, b candidate) int {
		return cmp.Or(compareFlags(a.price.whole, b.price.whole), slices.Compare(a.price.grade[:], b.price.grade[:]),
			cmp.Compare(b.use, a.use), cmp.Compare(a.size, b.size), cmp.Compare(b.pods[0].serial, a.pods[0].serial))
	})
	victims := make([]victim, len(list))
	for i := range list {
		victims[i] = list[i].victim
	}
	return victims
}

// mark makes the policy and the queues count the victim as gone, or no longer.
func (x *displacement) mark(v victim, gone bool) {
	for _, m := range v.pods {
		m.marked = gone
		if gone {
			x.policy.count(m, 1)
			x.tree.Refund(m.gang.lane.queue, quota.Used, m.request)
		} else {
			x.policy.count(m, -1)
			x.tree.Charge(m.gang.lane.queue, quota.Used, m.request)
		}
	}
}

func (x *displacement) remove(v victim) {
	x.mark(v, true)
	for _, m := range v.pods {
		x.cluster.vacate(m.node, m.request, m.object)
	}
}

func (x *displacement) putBack(v victim) {
	x.mark(v, false)
	for _, m := range v.pods {
		x.cluster.occupy(m.node, m.request, m.object)
	}
}

func (x *displacement) take(v victim) {
	x.remove(v)
	x.taken = merged(x.taken, v)
}

// makeRoom seats a member on the node where that costs least.
func (x *displacement) makeRoom(t *trial, m *pod) bool {
	if !t.budget.Allows(m.request) {
		return false
	}
	fresh := false
	for misses := 0; misses < costlyFailures; {
		s, err := t.prepare(m)
		if err != nil {
			return false
		}
		if x.quoted != m.shape || len(x.quotes) == 0 {
			if fresh {
				return false
			}
			x.quoteNodes(m, s.probe)
			fresh = true
		}
		best, found := x.cheapest(m, s.probe)
		if !found {
			continue
		}
		before := slices.Clone(x.taken)
		for _, v := range best.victims {
			x.take(v)
		}
		if t.place(m) {
			if again, ok := x.quote(best.node, m, nil); ok {
				x.insert(again)
			}
			return true
		}
		for _, v := range best.victims {
			x.putBack(v)
		}
		x.taken = before
		misses++
	}
	return false
}

func (x *displacement) quoteNodes(m *pod, probe *rules.Probe) {
	x.quotes, x.quoted = nil, m.shape
	var none bitset
	x.cluster.walk(m.shape.selection, &none, true, func(n *node, _ int) bool {
		if q, ok := x.quote(n, m, probe); ok {
			x.quotes = append(x.quotes, q)
		}
		return len(x.quotes) < quotesCompared
	})
	slices.SortStableFunc(x.quotes, quote.compare)
}

// cheapest takes the best quote off the list. Each is checked again, since other victims have been taken meanwhile.
func (x *displacement) cheapest(m *pod, probe *rules.Probe) (quote, bool) {
	for len(x.quotes) > 0 {
		old := x.quotes[0]
		x.quotes = x.quotes[1:]
		q, ok := x.quote(old.node, m, probe)
		switch {
		case !ok:
		case len(x.quotes) == 0 || q.compare(x.quotes[0]) <= 0:
			return q, true
		default:
			x.insert(q)
		}
	}
	return quote{}, false
}

func (x *displacement) insert(q quote) {
	i, _ := slices.BinarySearchFunc(x.quotes, q, quote.compare)
	x.quotes = slices.Insert(x.quotes, i, q)
}

// quote finds the cheapest victims that would make room for a member on one node.
func (x *displacement) quote(n *node, m *pod, probe *rules.Probe) (quote, bool) {
	if !x.cluster.fits(n, n.fixed, m.request) {
		return quote{}, false
	}
	// If a plugin objects to the node's pods, there is no telling which: take them all, and spare some later.
	all := false
	if probe != nil {
		objection := probe.Filter(n.view)
		if all = objection != nil; all && objection.Firm {
			return quote{}, false
		}
	}
	used := slices.Clone(n.used)
	var victims []victim
	wanted := m.request
	if x.bulk {
		wanted = x.demand.need
	}
	for _, v := range x.candidates(n.pods, used.Plus(wanted).Beyond(n.allocatable), n) {
		if !all && x.cluster.fits(n, used, m.request) {
			break
		}
		if v = v.unmarked(); len(v.pods) > 0 && x.policy.allows(v) {
			x.mark(v, true)
			used.Sub(v.on(n))
			victims = merged(victims, v)
		}
	}
	for _, v := range victims {
		x.mark(v, false)
	}
	if len(victims) == 0 || !x.cluster.fits(n, used, m.request) {
		return quote{}, false
	}
	for i := len(victims) - 1; i >= 0 && !all; i-- {
		if with := used.Plus(victims[i].on(n)); x.cluster.fits(n, with, m.request) {
			used, victims = with, slices.Delete(victims, i, i+1)
		}
	}
	q := quote{node: n, victims: victims, price: priceOf(victims)}
	if x.bulk {
		q.gain = covers(n.used.Beyond(used), wanted)
	}
	return q, len(victims) > 0
}

// reprieve spares each victim that the finished plan can do without, the dearest first.
func (x *displacement) reprieve(t *trial) {
	judged := keep(t.seats, func(s seat) bool { return s.probe != nil })
	if len(judged)*len(x.taken) > reprieveProbes {
		// Too many to ask about every member. A victim can only be in the way of those on its own nodes, bar wider anti-affinity.
		judged = nil
	}
	slices.SortStableFunc(x.taken, func(a, b victim) int { return b.price.compare(a.price) })
	x.taken = slices.DeleteFunc(x.taken, func(v victim) bool {
		x.putBack(v)
		if x.shortfall() == nil && !x.crowds(t, v, judged == nil) && !slices.ContainsFunc(judged, x.objects) {
			return true
		}
		x.remove(v)
		return false
	})
}

// crowds reports whether a victim that is back in place leaves a member without room.
// If wary, sharing a node with a member that the plugins judged counts too.
func (x *displacement) crowds(t *trial, v victim, wary bool) bool {
	return slices.ContainsFunc(t.seats, func(s seat) bool {
		if !slices.ContainsFunc(v.pods, func(m *pod) bool { return m.node == s.node }) {
			return false
		}
		return wary && s.probe != nil || !x.cluster.fits(s.node, s.node.used.Beyond(s.member.request), s.member.request)
	})
}

// objects reports whether the pods now around a seat rule it out.
func (x *displacement) objects(s seat) bool {
	x.rules.RemovePod(s.node.view, s.object)
	defer x.rules.AddPod(s.node.view, s.object)
	probe, err := x.rules.Probe(s.object, x.traitsOf(s.member)&(rules.Neighbourly|rules.Volumes))
	return err != nil || probe.Filter(s.node.view) != nil
}
