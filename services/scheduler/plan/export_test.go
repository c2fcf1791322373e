package plan

import "github.com/basalt-sh/basalt/services/scheduler/resources"

// Remnants counts what the planner holds about pods, gangs and jobs.
func (p *Planner) Remnants() map[string]int {
	counts := map[string]int{
		"pods": len(p.pods), "gangs": len(p.gangs), "jobs": len(p.jobs), "lanes": len(p.lanes), "cohorts": len(p.cohorts),
		"timers": p.timers.Len(), "holds": len(p.holds) + len(p.pledges), "askers": len(p.askers), "leaving": len(p.leaving),
		"placements": len(p.placements), "evictions": len(p.evictions), "backlog": p.backlog.pods + len(p.backlog.kinds),
		"shapes in use": len(p.shapes.byKey) - p.shapes.idle, "shapes beyond the spare": max(len(p.shapes.byKey)-spareShapes, 0),
		"absent nodes": len(p.cluster.byName) - p.cluster.count,
	}
	charged := func(what string, vectors ...resources.Vector) {
		for _, v := range vectors {
			if !v.IsZero() {
				counts[what]++
			}
		}
	}
	for _, n := range p.cluster.byName {
		charged("room on nodes", n.used, n.pledged)
	}
	for _, q := range p.tree.Queues() {
		charged("charges to queues", q.Allocated(), q.Reserved())
	}
	for what, count := range counts {
		if count == 0 {
			delete(counts, what)
		}
	}
	return counts
}

// TouchAll gives every gang a turn, whether or not anything could help it.
func (p *Planner) TouchAll() {
	for _, g := range p.gangs {
		p.touch(g)
	}
}

// Turns returns how many turns gangs have had.
func (p *Planner) Turns() int {
	return p.turns
}

// Corrupt makes the next turn of a PodGroup's gang panic.
func (p *Planner) Corrupt(namespace, name string) {
	p.gangs[gangKey{namespace: namespace, name: name}].pods[0].shape = nil
}
