package plan

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/fit"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
)

// reservationRecord is the value of ReservationAnnotation.
type reservationRecord struct {
	Since time.Time `json:"since"`
	// Nodes is empty if only the queue's capability is reserved.
	Nodes []string `json:"nodes,omitempty"`
}

// recordReservation returns the annotation for the gang's reservation, or "" if it has none.
func (g *gangState) recordReservation() string {
	h := g.reservation
	if h == nil {
		return ""
	}
	if h.recorded == "" {
		record := reservationRecord{Since: h.made.UTC().Truncate(time.Second)}
		for _, held := range h.pods {
			record.Nodes = append(record.Nodes, held.node.Name)
		}
		slices.Sort(record.Nodes)
		record.Nodes = slices.Compact(record.Nodes)
		record.Nodes = record.Nodes[:min(len(record.Nodes), recordedPods)]
		// Strings and a time of this era always marshal.
		text, _ := json.Marshal(record)
		h.recorded = string(text)
	}
	return h.recorded
}

// loadReservations makes again, the oldest first and before any gang has a turn, the reservations that an earlier scheduler recorded.
// Each is planned afresh, so a record gets no more than the gang could reserve today. If the gang no longer needs it, its turn ends it.
func (p *Planner) loadReservations() {
	if p.config.ReserveAfter == 0 {
		return
	}
	records := map[*gangState]reservationRecord{}
	var gangs []*gangState
	for _, g := range p.gangs {
		var record reservationRecord
		if text := g.report.status.Reservation; text != "" && g.agenda != nil && json.Unmarshal([]byte(text), &record) == nil {
			records[g], gangs = record, append(gangs, g)
		}
	}
	slices.SortFunc(gangs, func(a, b *gangState) int {
		if order := records[a].Since.Compare(records[b].Since); order != 0 {
			return order
		}
		return a.rank.compare(b.rank)
	})
	for _, g := range gangs {
		p.workOn(g, func(g *gangState) { p.loadReservation(g, records[g]) })
	}
}

func (p *Planner) loadReservation(g *gangState, record reservationRecord) {
	d, onlyQuota := p.recordedDemand(g), len(record.Nodes) == 0
	if d == nil {
		return
	}
	var nodes []*cluster.Node
	for _, name := range record.Nodes {
		if n := p.cluster.Lookup(name); n != nil {
			nodes = append(nodes, n)
		}
	}
	if len(d.Members) > 0 {
		p.layOut(g, d)
		p.exclude(g, d)
		p.relaxExclusion(g, d)
		p.applyLimits(g, d)
	}
	onRecorded := *d
	onRecorded.domain = d.domain.Only(nodes, "")
	if (onlyQuota || !p.reserve(g, &onRecorded, false, time.Time{})) && !p.reserve(g, d, onlyQuota || len(d.Members) == 0, time.Time{}) {
		return
	}
	made := ordering.Latest(ordering.Earliest(record.Since, p.now), g.spec.Created)
	g.reservation.made, g.headSince = made, made.Add(-p.config.ReserveAfter)
}

// recordedDemand returns what a gang that had a reservation would reserve for, or nil if there is nothing.
func (p *Planner) recordedDemand(g *gangState) *demand {
	if g.members.short == 0 || g.members.short > gang.MostPods || g.preemption != nil || cmp.Or(waitForQueue(g), p.waitForTopology(g)) != nil {
		return nil
	}
	if !g.admitted && !g.spec.Templated {
		return &demand{Demand: fit.Demand{Need: p.minResources(g).Beyond(g.used)}}
	}
	if d := minimumDemand(g); d.missing == 0 {
		return d
	}
	return nil
}
