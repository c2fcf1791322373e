package plan

import (
	"slices"
	"time"

	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// holdFor is how long room is kept for a gang after it was admitted, or after its last pod came.
const holdFor = time.Minute

// hold keeps room on nodes and in a queue for a gang.
type hold struct {
	gang   *gang
	serial uint64
	seats  []heldSeat
	charge resources.Vector
	// pledged room is still in use by others, and passes to the gang as they end.
	pledged bool
	// withClaims is set if the members' volumes and devices are kept from others too.
	withClaims bool
	// until is when the hold runs out. It is zero if it does not.
	until time.Time
	// lifted is set while a trial is shown the cluster without it.
	lifted bool
	// stale is set when the gang or one of the nodes has changed.
	stale bool

	// A reservation that still waits at reviewAt may move to room whose pods have all come since it was made.
	made, reviewAt time.Time
	// start is when a reservation should be clear, by the estimates. It is zero if any is missing.
	start time.Time
	// guests use the room meanwhile, having said that they will be gone by then.
	guests []*gang
}

type heldSeat struct {
	seat
	request resources.Vector
}

// newHold takes the room of seats that no trial occupies.
func (p *Planner) newHold(g *gang, seats []seat, pledged bool) *hold {
	h := &hold{gang: g, serial: p.nextSerial(), pledged: pledged, lifted: true}
	p.holds[h] = struct{}{}
	if pledged {
		p.pledges = append(p.pledges, h)
	}
	p.extend(h, seats, nil)
	return h
}

// extend adds seats to a hold, and a charge to its queue that is on no node.
func (p *Planner) extend(h *hold, seats []seat, charge resources.Vector) {
	p.lift(h)
	for _, s := range seats {
		m := s.member
		s.node.guests++
		h.seats = append(h.seats, heldSeat{seat{member: m, node: s.node, object: rules.Shadow(m.object, m.traits)}, m.request})
		h.charge.Add(m.request)
	}
	h.charge.Add(charge)
	p.restore(h)
	p.changes.asks = true
}

func (h *hold) account() quota.Account {
	if h.pledged {
		return quota.Reserved
	}
	return quota.Used
}

// lift hides holds from the trials that follow, until restore or drop. A nil hold is none.
func (p *Planner) lift(holds ...*hold) {
	for _, h := range holds {
		if h == nil || h.lifted {
			continue
		}
		h.lifted = true
		p.tree.Refund(h.gang.lane.queue, h.account(), h.charge)
		for i, s := range slices.Backward(h.seats) {
			if s.probe != nil {
				s.probe.Unreserve()
				h.seats[i].probe = nil
			}
			p.cluster.vacate(s.node, s.request, s.object)
			if h.pledged {
				s.node.pledged.Sub(s.request)
			}
		}
	}
}

func (p *Planner) restore(holds ...*hold) {
	for _, h := range holds {
		if h == nil || !h.lifted {
			continue
		}
		h.lifted = false
		p.tree.Charge(h.gang.lane.queue, h.account(), h.charge)
		for _, s := range h.seats {
			p.cluster.occupy(s.node, s.request, s.object)
			if h.pledged {
				s.node.pledged.Add(s.request)
			}
		}
		if h.withClaims {
			p.holdClaims(h)
		}
	}
}

// holdClaims sets aside, in memory, the volumes and devices that the members would use on their nodes.
func (p *Planner) holdClaims(h *hold) {
	p.rules.EndPlan()
	defer p.rules.EndPlan()
	for i, s := range h.seats {
		traits := s.member.traits & (rules.Volumes | rules.Devices)
		if traits == 0 || s.member.state != waiting || s.node.object == nil {
			continue
		}
		// What cannot be had any more is found out on the gang's next turn.
		if probe, err := p.rules.Probe(s.member.object, traits); err == nil && probe.Filter(s.node.view) == nil && probe.Reserve(s.node.view) == nil {
			h.seats[i].probe = probe
		}
	}
}

// drop ends the hold in one of a gang's fields, if there is one, and offers its room to others.
func (p *Planner) drop(field **hold) {
	h := *field
	if h == nil {
		return
	}
	*field = nil
	for _, s := range h.seats {
		p.changes.free(s.node)
		p.changes.storage = p.changes.storage || h.withClaims && s.member.traits.Has(rules.Volumes|rules.Devices)
	}
	p.changes.quota = true
	p.discard(h)
}

// discard ends a hold that has kept nothing from anyone, or whose room another has taken over. A nil hold is none.
func (p *Planner) discard(h *hold) {
	if h == nil {
		return
	}
	p.lift(h)
	delete(p.holds, h)
	if h.pledged {
		p.pledges = slices.DeleteFunc(p.pledges, func(other *hold) bool { return other == h })
	}
	for _, s := range h.seats {
		s.node.guests--
		p.cluster.tidy(s.node)
	}
}

func (p *Planner) dropHolds(g *gang) {
	p.drop(&g.hold)
	p.drop(&g.preemption)
	p.drop(&g.reservation)
	p.drop(&g.salvage)
}

// reviewHolds has the holds on a node that has changed planned again.
func (p *Planner) reviewHolds(n *node) {
	if n.guests == 0 {
		return
	}
	for h := range p.holds {
		if slices.ContainsFunc(h.seats, func(s heldSeat) bool { return s.node == n }) {
			h.stale = true
			p.touch(h.gang)
		}
	}
}

// hints returns the nodes that the gang holds, by task, or nil.
func (g *gang) hints() map[string][]*node {
	var hints map[string][]*node
	for _, h := range []*hold{g.hold, g.preemption} {
		if h == nil {
			continue
		}
		if hints == nil {
			hints = map[string][]*node{}
		}
		for _, s := range h.seats {
			hints[s.member.task] = append(hints[s.member.task], s.node)
		}
	}
	return hints
}
