package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

// memberCounts sorts a gang's members by their state.
type memberCounts struct {
	// waiting pods can be placed now, and are in the order in which to place them. Those in backOff were refused a moment ago.
	waiting, backOff      []*pod
	gated, placing, bound int
	// placeholders are not counted anywhere else.
	placeholders []*pod
	// running, succeeded and failed are for the PodGroup's status.
	running, succeeded, failed int
	// have is how many members count towards the minimum, and ended is how many of those have ended.
	have, ended int
	// short is how many more must be placed to meet the gang's minimum and the tasks' minimums.
	short int
	// shortIsHeld is set, during a turn, if room is held for all of those and they are made only once the others run.
	shortIsHeld bool
	tasks       []taskCounts
	subGroups   subGroups
	// unplaced is the sum of the requests of the members that have no node, whether or not they are made yet.
	unplaced resources.Vector
	// unmade is how many pods have yet to be made from the templates.
	unmade int
}

// taskCounts counts the members of one task of the gang's spec.
type taskCounts struct {
	*gang.Task
	// standIn is nil if the task has no template. ours is set if this scheduler places the template's pods.
	standIn *cluster.Pod
	ours    bool
	have    int
	// unplaced pods exist and have no node, and unmade pods do not exist yet.
	unplaced, unmade int
}

func (t *taskCounts) short() int {
	return max(t.Minimum-t.have, 0)
}

// task returns the counts of a task, or nil if it has neither a minimum nor a template.
func (c *memberCounts) task(name string) *taskCounts {
	for i := range c.tasks {
		if c.tasks[i].Name == name {
			return &c.tasks[i]
		}
	}
	return nil
}

func (p *Planner) countMembers(g *gangState) memberCounts {
	c := memberCounts{tasks: p.newTaskCounts(g), subGroups: newSubGroups(&g.spec)}
	var failed []*pod
	for _, m := range g.pods {
		switch {
		case m.state == absent || m.leaves():
		case m.state == placeholder:
			c.placeholders = append(c.placeholders, m)
		case m.state != ended:
			c.addLive(m, p.now)
		case m.Object.Status.Phase == corev1.PodSucceeded:
			c.succeeded++
			c.addEnded(m)
		default:
			c.failed++
			failed = append(failed, m)
		}
	}
	for _, m := range p.failedForGood(g, &c, withoutReplaced(failed, g.pods)) {
		c.addEnded(m)
	}
	c.addUnmade(g.spec.TrialsAtOnce)
	tasksShort := 0
	for i := range c.tasks {
		tasksShort += c.tasks[i].short()
	}
	slices.SortFunc(c.waiting, compareMembers)
	c.subGroups.finish(&c, g.lostMembers)
	c.short = max(g.spec.Minimum-c.have, tasksShort, c.subGroups.short())
	if g.spec.TrialsAtOnce > 0 && c.have == c.ended && len(c.waiting) > 0 {
		// Trials that have ended do not stand in for the next, which has a gang's right to a place in line and to a reservation.
		c.short = 1
	}
	return c
}

func (p *Planner) newTaskCounts(g *gangState) []taskCounts {
	tasks := make([]taskCounts, len(g.spec.Tasks))
	for i := range tasks {
		t := &tasks[i]
		if t.Task = &g.spec.Tasks[i]; t.Template != nil {
			t.standIn, t.ours = g.templates.standIns[i], p.serves(t.Template) && t.Template.Spec.NodeName == ""
		}
	}
	return tasks
}

func (c *memberCounts) addLive(m *pod, now time.Time) {
	c.subGroups.add(m)
	task := c.task(m.Task)
	if task != nil {
		// If the index is recorded as ended, the record is out of date, because the index is being run again.
		task.Ended.Delete(m.role.Index)
	}
	if m.Object.Status.Phase == corev1.PodRunning {
		c.running++
	}
	switch m.state {
	case waiting, gated:
		c.unplaced.AddTimes(m.Request, 1)
		if task != nil {
			task.unplaced++
		}
		switch {
		case m.state == gated:
			c.gated++
		case m.refusal.lasts(now):
			c.backOff = append(c.backOff, m)
		default:
			c.waiting = append(c.waiting, m)
		}
		return
	case placing:
		c.placing++
	case bound:
		c.bound++
	}
	c.have++
	if task != nil {
		task.have++
	}
}

func (c *memberCounts) addEnded(m *pod) {
	if task := c.task(m.Task); task != nil {
		if task.Ended.Has(m.role.Index) {
			return
		}
		task.have++
	}
	c.subGroups.add(m)
	c.have++
	c.ended++
}

// failedForGood returns the failed pods that count as ended members, because no replacement is expected.
func (p *Planner) failedForGood(g *gangState, c *memberCounts, failed []*pod) []*pod {
	unplaced := len(c.waiting) + len(c.backOff) + c.gated
	switch {
	case g.spec.Supervised && c.bound > 0:
		// The owner has a moment to replace the pod or to record it as ended, and its room is kept meanwhile.
		return keep(failed, func(m *pod) bool { return !p.sleepUntil(g, m.vacated.Add(replacementWait)) })
	case g.spec.Supervised:
		return failed
	case c.bound == 0 && unplaced > 0:
		// Other owners may leave failed pods behind when they start again.
		return nil
	}
	// Each pod that waits is taken to replace one that failed.
	return failed[:min(len(failed), max(g.spec.Minimum-c.have-unplaced, 0))]
}

// addUnmade counts the members that are recorded as ended, and those that have yet to be made from the templates.
// A sweep asks for no more pods than it may have at once.
func (c *memberCounts) addUnmade(atOnce int) {
	turns := max(atOnce-(c.have-c.ended)-len(c.waiting)-len(c.backOff)-c.gated, 0)
	for i := range c.tasks {
		t := &c.tasks[i]
		if t.standIn == nil {
			continue
		}
		t.have += len(t.Ended)
		c.have += len(t.Ended)
		c.ended += len(t.Ended)
		t.unmade = max(t.Replicas-t.have-t.unplaced, 0)
		if atOnce > 0 {
			t.unmade = min(t.unmade, turns)
			turns -= t.unmade
		}
		c.unplaced.AddTimes(t.standIn.Request, t.unmade)
		if !t.ours {
			// Another scheduler will place them, so they cannot be waited for.
			t.have += t.unmade
			c.have += t.unmade
			continue
		}
		c.unmade += t.unmade
	}
}

// compareMembers puts first the pods that the others depend on, and last those that were refused.
func compareMembers(a, b *pod) int {
	if a.refusal != nil || b.refusal != nil {
		if order := cmp.Compare(a.refusal.count(), b.refusal.count()); order != 0 {
			return order
		}
	}
	if a.role.Priority != b.role.Priority {
		return cmp.Compare(b.role.Priority, a.role.Priority)
	}
	return cmp.Or(ordering.Bools(b.role.Leads, a.role.Leads), cmp.Compare(a.rank.Group, b.rank.Group), cmp.Compare(a.rank.Index, b.rank.Index), cmp.Compare(a.Serial, b.Serial))
}
