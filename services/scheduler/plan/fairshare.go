package plan

import (
	"time"

	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

const (
	// savePastEvery is how often, at most, a policy's record of past use is written.
	savePastEvery = time.Minute
	// savePastAfter lets the placements of a burst gather into the first write after a quiet time.
	savePastAfter = 2 * time.Second
	// Time alone changes the order by past use. These bound how often the gangs that wait look at it again.
	soonestReorder, latestReorder = 5 * time.Second, 5 * time.Minute
)

// pastUse is what the planner knows of the stored records of past use. The use itself is in the quota tree.
type pastUse struct {
	// unread names the policies that have been seen for the first time since the last pass.
	unread []string
	// savedAt is when each policy's record was last written.
	savedAt map[string]time.Time
	// saveAt is when to write the records that are due, and reorderAt when to look at the order again.
	saveAt, reorderAt time.Time
}

// PastUseUpdate is a new record of past use for a QueuePolicy. A nil record removes the old one.
type PastUseUpdate struct {
	Policy *basalt.QueuePolicy
	Record *basalt.PastUse
}

// meter tells the tree what the gang holds: its pods that have nodes, and the room that is held for pods to come.
func (p *Planner) meter(g *gangState) {
	held := g.used
	if g.hold != nil {
		held = held.Plus(g.hold.charge)
	}
	p.setMetered(g, held)
}

func (p *Planner) setMetered(g *gangState, held resources.Vector) {
	if !g.metered.Equal(held) {
		p.tree.Use(g.queue.Queue, g.key.namespace, g.metered, held)
		g.metered = append(g.metered[:0], held...)
	}
}

// restorePastUse takes up the records of the policies that are new to this planner. Every gang must have been reviewed.
func (p *Planner) restorePastUse() {
	for _, name := range p.past.unread {
		if policy := p.policies[name].object; policy != nil && policy.Status.PastUse != nil {
			p.tree.Restore(name, policy.Status.PastUse)
			p.past.savedAt[name] = ordering.Earliest(policy.Status.PastUse.Time.Add(time.Second), p.now)
		}
	}
	p.past.unread = nil
}

// savePastUse has the records written that have changed, each at most once in savePastEvery.
func (p *Planner) savePastUse() {
	past := &p.past
	due := !past.saveAt.IsZero() && !p.now.Before(past.saveAt)
	if due {
		past.saveAt = time.Time{}
	}
	for _, name := range p.tree.Unsaved() {
		switch policy, next := p.policies[name].object, past.savedAt[name].Add(savePastEvery); {
		case policy == nil:
			p.tree.Save(name)
		case due && !p.now.Before(next):
			past.savedAt[name] = p.now
			p.out.PastUse = append(p.out.PastUse, PastUseUpdate{Policy: policy, Record: p.tree.Save(name)})
		default:
			past.saveAt = ordering.Earliest(past.saveAt, ordering.Latest(next, p.now.Add(savePastAfter)))
		}
	}
}

// reorder has the heads elected again, and reserved room offered to the gangs that may have come to outrank its owner.
func (p *Planner) reorder() {
	if at := p.past.reorderAt; at.IsZero() || p.now.Before(at) {
		return
	}
	p.past.reorderAt = time.Time{}
	for _, h := range p.reservations() {
		p.changes.quota = true
		for _, held := range h.pods {
			p.changes.free(held.node)
		}
	}
	for _, q := range p.queues {
		q.headUnsure = true
		// A gang that is queued behind another waits for no room.
		p.changes.everything = p.changes.everything || p.isFIFO(q)
	}
}

// planReorder keeps reorder coming while fair share is in force and any gang waits.
func (p *Planner) planReorder() {
	if drift := p.tree.Drift(); drift > 0 && p.past.reorderAt.IsZero() && len(p.waitLists.byKey) > 0 {
		p.past.reorderAt = p.now.Add(min(max(drift, soonestReorder), latestReorder))
	}
}
