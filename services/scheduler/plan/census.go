package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/indexset"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

// census is a count of a gang's members.
type census struct {
	// waiting can be placed now, the first in line first. Resting ones were refused a moment ago.
	waiting, resting      []*pod
	gated, placing, bound int
	// running, succeeded and failed are for the PodGroup's status.
	running, succeeded, failed int
	// have is how many members count towards the minimum, and ended how many of those have ended.
	have, ended int
	// short is how many more must be placed to meet the minimum and the tasks' minimums.
	short int
	// secured is set, during a turn, if room is held for all of those and they are made only once the others run.
	secured bool
	tasks   []taskCount
	// unplaced is the requests of the members, made or not, that have no node.
	unplaced resources.Vector
	// unmade is how many pods the gang's Job has yet to make.
	unmade int
}

// taskCount is the count of a task that has a minimum or a template.
type taskCount struct {
	name          string
	minimum, have int
	// unplaced pods exist and have no node; unmade ones do not exist yet.
	unplaced, unmade int
	model            *pod
	recorded         indexset.Set
}

func (t *taskCount) short() int {
	return max(t.minimum-t.have, 0)
}

func (c *census) task(name string) int {
	return slices.IndexFunc(c.tasks, func(t taskCount) bool { return t.name == name })
}

func (p *Planner) count(g *gang) census {
	c := census{tasks: tasksOf(g)}
	var failed []*pod
	for _, m := range g.pods {
		var task *taskCount
		if i := c.task(m.task); i >= 0 {
			task = &c.tasks[i]
		}
		switch {
		case m.state == absent || m.leaves():
		case m.state != ended:
			c.addLive(m, task, p.now)
		case m.object.Status.Phase == corev1.PodSucceeded:
			c.succeeded++
			c.addEnded(m, task)
		default:
			c.failed++
			failed = append(failed, m)
		}
	}
	c.addFailed(g, p.mourned(g, &c, failed))
	c.addUnmade(g)
	taskShort := 0
	for i := range c.tasks {
		taskShort += c.tasks[i].short()
	}
	c.short = max(g.minimum()-c.have, taskShort, 0)
	slices.SortFunc(c.waiting, compareMembers)
	return c
}

func tasksOf(g *gang) []taskCount {
	if g.group == nil {
		return nil
	}
	var tasks []taskCount
	for _, t := range g.templates {
		tasks = append(tasks, taskCount{name: t.model.task, model: t.model, unmade: t.replicas})
	}
	c := census{tasks: tasks}
	if text := g.group.Annotations[basalt.EndedMembersAnnotation]; text != "" {
		recorded := indexset.ParseByTask(text, func(name string) int {
			if i := c.task(name); i >= 0 {
				return min(tasks[i].unmade, largestGang)
			}
			return 0
		})
		for i := range tasks {
			tasks[i].recorded = recorded[tasks[i].name]
		}
	}
	// As in Volcano, the tasks' minimums hold only if the gang's covers them all.
	minimums, sum := g.group.Spec.MinTaskMember, 0
	for _, minimum := range minimums {
		sum += int(minimum)
	}
	if sum == 0 || sum > g.minimum() {
		return tasks
	}
	for _, name := range slices.Sorted(maps.Keys(minimums)) {
		if i := c.task(name); i >= 0 {
			tasks[i].minimum = int(minimums[name])
		} else {
			tasks = append(tasks, taskCount{name: name, minimum: int(minimums[name])})
			c.tasks = tasks
		}
	}
	return tasks
}

func (c *census) addLive(m *pod, task *taskCount, now time.Time) {
	if task != nil {
		// If the index is recorded as ended, the record is behind: it is being run again.
		task.recorded.Delete(m.index)
	}
	if m.object.Status.Phase == corev1.PodRunning {
		c.running++
	}
	switch m.state {
	case waiting, gated:
		c.unplaced.AddTimes(m.request, 1)
		if task != nil {
			task.unplaced++
		}
		switch {
		case m.state == gated:
			c.gated++
		case m.refusal.lasts(now):
			c.resting = append(c.resting, m)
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

func (c *census) addEnded(m *pod, task *taskCount) {
	if task != nil {
		if task.recorded.Has(m.index) {
			return
		}
		task.have++
	}
	c.have++
	c.ended++
}

// mourned returns the failed pods that are no longer expected back. While the rest of a Job runs, its
// controller has a moment to replace one or to record it as ended, and the room is kept meanwhile.
func (p *Planner) mourned(g *gang, c *census, failed []*pod) []*pod {
	if g.job() == nil || c.bound == 0 {
		return failed
	}
	return keep(failed, func(m *pod) bool { return !p.sleepUntil(g, m.vacated.Add(mournFor)) })
}

// addFailed counts failed pods as ended members. Outside a Job they may be left behind by a controller
// that makes new ones, so there they count only while others run, and only until they are replaced.
func (c *census) addFailed(g *gang, failed []*pod) {
	if g.job() == nil {
		unplaced := len(c.waiting) + len(c.resting) + c.gated
		if c.bound == 0 && unplaced > 0 {
			return
		}
		failed = failed[:min(len(failed), max(g.minimum()-c.have-unplaced, 0))]
	}
	for _, m := range failed {
		var task *taskCount
		if i := c.task(m.task); i >= 0 {
			task = &c.tasks[i]
		}
		c.addEnded(m, task)
	}
}

// addUnmade counts the members of a Job that have ended and are gone, and those that it has yet to make.
func (c *census) addUnmade(g *gang) {
	for i := range g.templates {
		t := &c.tasks[i]
		t.have += len(t.recorded)
		c.have += len(t.recorded)
		c.ended += len(t.recorded)
		t.unmade = max(t.unmade-t.have-t.unplaced, 0)
		c.unplaced.AddTimes(t.model.request, t.unmade)
		if !t.model.ours {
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
	if a.priority != b.priority {
		return cmp.Compare(b.priority, a.priority)
	}
	return cmp.Or(compareFlags(b.leads, a.leads), cmp.Compare(a.index, b.index), cmp.Compare(a.serial, b.serial))
}

// compareFlags orders false before true.
func compareFlags(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// isLeader reports whether a pod is a driver or head, without which the rest of its gang is useless.
func isLeader(object *corev1.Pod, task string) bool {
	labels := object.Labels
	for _, role := range []string{task, labels["spark-role"], labels["ray.io/node-type"], labels["training.kubeflow.org/job-role"]} {
		switch role {
		case "driver", "head", "headgroup", "master", "mpimaster", "launcher", "chief":
			return true
		}
	}
	return false
}
