package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
)

// templates are a Job's tasks, and a stand-in for the pods of each. They are kept until the Job's spec changes.
//
// Admission may change a pod, so a stand-in is made from the best source there is: a pod of the
// task, or else the template with what the controller's dry run found, or else the template alone.
type templates struct {
	tasks    []gang.Task
	standIns []*cluster.Pod
	// samples are the pods, by task, that the stand-ins are to resemble from the next review on.
	samples map[string]*corev1.Pod
}

// tasksOf returns the tasks of the gang's Job, and brings their stand-ins up to date.
func (p *Planner) tasksOf(g *gangState) []gang.Task {
	if g.templates == nil {
		g.templates = p.newTemplates(g)
	}
	t := g.templates
	if len(t.samples) == 0 {
		return t.tasks
	}
	t.tasks = slices.Clone(t.tasks)
	for i := range t.tasks {
		if task := &t.tasks[i]; t.samples[task.Name] != nil {
			task.Resemble(t.samples[task.Name])
			old := t.standIns[i]
			t.standIns[i] = p.cluster.NewStandIn(task.Template, task.Name)
			p.cluster.ReleaseShape(old.Shape)
		}
	}
	t.samples = nil
	return t.tasks
}

func (p *Planner) newTemplates(g *gangState) *templates {
	t := &templates{tasks: gang.TasksOf(g.job.object, g.group)}
	for _, task := range t.tasks {
		t.standIns = append(t.standIns, p.cluster.NewStandIn(Trim(task.Template), task.Name))
	}
	for _, m := range g.pods {
		t.learnFrom(m)
	}
	return t
}

// learnFrom has the stand-in of a pod's task resemble that pod. It does nothing for nil templates.
func (t *templates) learnFrom(m *pod) {
	if t == nil {
		return
	}
	if t.samples == nil {
		t.samples = map[string]*corev1.Pod{}
	}
	t.samples[m.Task] = m.Object
}

func (p *Planner) forgetTemplates(g *gangState) {
	if g.templates == nil {
		return
	}
	for _, standIn := range g.templates.standIns {
		p.cluster.ReleaseShape(standIn.Shape)
	}
	g.templates = nil
}
