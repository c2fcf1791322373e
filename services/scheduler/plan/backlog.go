package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/basalt-sh/basalt/internal/ordering"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// podsExpectedFor is how long after a group's admission, or its last new pod, the pods that it
// has yet to make count in the backlog. The group of a suspended workload may never get any.
const podsExpectedFor = 30 * time.Second

// backlog counts the pods of admitted gangs that do not fit. Those pods exist so that autoscalers can see them.
type backlog struct {
	pods int
	// kinds counts those gangs by what they need.
	kinds map[string]int
}

// backlogEntry is one gang's part in the backlog.
type backlogEntry struct {
	pods int
	kind string
}

// admitToBacklog admits a gang whose templates do not fit, if the backlog can take its pods.
func (p *Planner) admitToBacklog(g *gangState, w *wait) {
	if p.backlogTakes(entryFromTemplates(g)) {
		p.admit(g)
		return
	}
	w.triggers |= onBacklog
	w.add(p.backlogMessage(), scheduling.ReasonTooManyWaitingPods)
	w.unschedulable = nil
}

func (p *Planner) backlogMessage() string {
	return fmt.Sprintf("its pods are not made yet, because the pods that wait for nodes are at the bound of %d", p.config.MaxWaitingPods)
}

// backlogTakes reports whether more pods may be made that have nowhere to go. One gang of each
// kind may go beyond the bound, so that a flood of one kind does not hide another from autoscalers.
func (p *Planner) backlogTakes(e backlogEntry) bool {
	bound := p.config.MaxWaitingPods
	return p.backlog.pods+min(e.pods, bound) <= bound || p.backlog.kinds[e.kind] == 0 && p.backlog.pods < 2*bound
}

func entryFromTemplates(g *gangState) backlogEntry {
	c := &g.members
	var kind []byte
	for _, t := range c.tasks {
		if t.standIn != nil {
			kind = fmt.Appendf(kind, "%d ", t.standIn.Shape.ID)
		}
	}
	return backlogEntry{pods: c.unmade + len(c.waiting) + len(c.backOff), kind: string(kind)}
}

func entryFromMinResources(g *gangState) backlogEntry {
	var kind []byte
	if g.spec.MinResources != nil {
		kind = fmt.Append(kind, slices.Sorted(maps.Keys(g.spec.MinResources)))
	}
	return backlogEntry{pods: max(g.spec.Minimum, len(g.members.waiting)), kind: string(kind)}
}

// backlogEntryOf returns the part in the backlog of a gang whose turn has ended.
func (p *Planner) backlogEntryOf(g *gangState, w *wait) backlogEntry {
	switch {
	case w == nil || w.surplus || !g.admitted || g.hold != nil || g.starting != nil:
	case g.spec.Templated && w.reason != scheduling.ReasonNotEnoughTasks:
		return entryFromTemplates(g)
	case !g.spec.Templated && g.spec.AwaitsAdmission && g.placedMinimum == 0 && g.spec.MinResources != nil:
		e := entryFromMinResources(g)
		if !p.sleepUntil(g, ordering.Latest(g.admittedAt, g.lastArrival).Add(podsExpectedFor)) {
			e.pods = len(g.members.waiting)
		}
		return e
	}
	return backlogEntry{}
}

func (p *Planner) setBacklogEntry(g *gangState, e backlogEntry) {
	// One enormous gang must not also use up the room beyond the bound.
	e.pods = min(e.pods, p.config.MaxWaitingPods)
	b, old := &p.backlog, g.backlog
	if old == e {
		return
	}
	if old.pods > 0 {
		if b.kinds[old.kind]--; b.kinds[old.kind] == 0 {
			delete(b.kinds, old.kind)
		}
	}
	if e.pods > 0 {
		b.kinds[e.kind]++
	}
	b.pods += e.pods - old.pods
	g.backlog = e
	p.changes.backlog = p.changes.backlog || e.pods < old.pods
}
