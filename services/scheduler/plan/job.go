package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// mournFor is how long the room of a lost member is kept when it is not known whether a replacement will come.
const mournFor = 10 * time.Second

// jobEntry is a Job and its gang. Either may be seen first.
type jobEntry struct {
	uid    types.UID
	object *batch.Job
	serial uint64
	gang   *gang
}

// template is one task of a Job.
type template struct {
	model    *pod
	replicas int
}

// SetJob adds or changes a Job.
func (p *Planner) SetJob(object *batch.Job) {
	if object.DeletionTimestamp != nil {
		p.DeleteJob(object.UID)
		return
	}
	entry := p.jobEntry(object.UID)
	old := entry.object
	entry.object = object
	if g := entry.gang; g != nil && (old == nil || old.Generation != object.Generation) {
		p.forgetTemplates(g)
		p.redefine(g)
	} else if g != nil && (old.Status.Blocked == nil) != (object.Status.Blocked == nil) {
		g.lapsed = false
		p.touch(g)
	}
}

// DeleteJob removes a Job.
func (p *Planner) DeleteJob(uid types.UID) {
	entry := p.jobs[uid]
	if entry == nil {
		return
	}
	if g := entry.gang; g != nil {
		entry.object = nil
		p.forgetTemplates(g)
		p.redefine(g)
		return
	}
	delete(p.jobs, uid)
}

func (p *Planner) jobEntry(uid types.UID) *jobEntry {
	entry := p.jobs[uid]
	if entry == nil {
		entry = &jobEntry{uid: uid, serial: p.nextSerial()}
		p.jobs[uid] = entry
	}
	return entry
}

// job returns the gang's Job, or nil.
func (g *gang) job() *batch.Job {
	if g.owner == nil {
		return nil
	}
	return g.owner.object
}

// orphaned reports whether the gang is all that is left of a Job that never started, or has come before its Job.
func (g *gang) orphaned() bool {
	return g.owner != nil && g.job() == nil && !g.admitted && len(g.pods) == 0
}

// expectsPods reports whether room is worth holding for members that do not exist yet.
func (g *gang) expectsPods() bool {
	return !g.lapsed && (!g.admitted || g.job() == nil || g.job().Status.Blocked == nil)
}

// estimate returns how long the gang says that it will run, or 0.
func (g *gang) estimate() time.Duration {
	if job := g.job(); job != nil && job.Spec.RunningEstimate != nil {
		return max(job.Spec.RunningEstimate.Duration, 0)
	}
	return 0
}

// linkJob finds the Job that owns the gang's PodGroup, and makes stand-ins from its templates.
func (p *Planner) linkJob(g *gang) {
	if g.group == nil {
		return
	}
	if g.owner == nil {
		owner := metav1.GetControllerOfNoCopy(g.group)
		if owner == nil || owner.Kind != "Job" || owner.APIVersion != vcbatch.SchemeGroupVersion.String() {
			return
		}
		// Anyone can write an owner reference. The Job's own group has one of two names.
		if g.key.name != owner.Name && g.key.name != owner.Name+"-"+string(owner.UID) {
			return
		}
		entry := p.jobEntry(owner.UID)
		if entry.gang != nil || entry.object != nil && entry.object.Namespace != g.key.namespace {
			return
		}
		g.owner, entry.gang = entry, g
	}
	if g.templates == nil && g.job() != nil {
		g.templates = p.templatesOf(g.job())
	}
}

// templatesOf returns no templates for a Job that cannot be built. The controller says what is wrong with it.
func (p *Planner) templatesOf(object *batch.Job) []template {
	templates := []template{}
	job := object.DeepCopy()
	jobspec.Default(job)
	builder, err := jobspec.NewBuilder(job)
	if err != nil {
		return templates
	}
	for _, task := range job.Spec.Tasks {
		built := builder.Pod(task.Name, 0)
		jobspec.DefaultRequests(&built.Spec)
		if built.Spec.HostNetwork {
			defaultHostPorts(built.Spec.Containers)
		}
		built.UID = job.UID + "/" + types.UID(task.Name)
		model := p.newStandIn(Trim(built))
		model.deferred = task.DependsOn != nil && len(task.DependsOn.Name) > 0
		model.ours = p.serves(built) && built.Spec.NodeName == ""
		templates = append(templates, template{model: model, replicas: int(task.Replicas)})
	}
	return templates
}

// defaultHostPorts does what the API server does to a pod on the host's network.
func defaultHostPorts(containers []corev1.Container) {
	for _, container := range containers {
		for i, port := range container.Ports {
			if port.HostPort == 0 {
				container.Ports[i].HostPort = port.ContainerPort
			}
		}
	}
}

// newStandIn describes a pod that is yet to be made. Its claims may not exist before it does, so they are left out.
func (p *Planner) newStandIn(like *corev1.Pod) *pod {
	object := &corev1.Pod{ObjectMeta: like.ObjectMeta, Spec: like.Spec}
	object.DeletionTimestamp = nil
	object.Spec.NodeName, object.Spec.Volumes, object.Spec.ResourceClaims = "", nil, nil
	m := &pod{ours: true, state: standIn, seen: p.now}
	p.describe(m, object, p.names.Request(object))
	m.traits &^= rules.Devices
	return m
}

func (p *Planner) forgetTemplates(g *gang) {
	for _, t := range g.templates {
		p.shapes.release(t.model.shape)
	}
	g.templates = nil
}

func (p *Planner) forgetJob(g *gang) {
	p.forgetTemplates(g)
	if entry := g.owner; entry != nil {
		entry.gang, g.owner = nil, nil
		if entry.object == nil {
			delete(p.jobs, entry.uid)
		}
	}
}

// mourn remembers a member that was taken from a running gang, so that its room can be kept for the next.
func (p *Planner) mourn(m *pod) {
	g := m.gang
	if g == nil || !m.ours || m.state != bound || m.doomed || g.owner != nil || g.placedMinimum < 2 || len(g.ghosts) >= g.minimum() {
		return
	}
	g.ghosts = append(g.ghosts, p.newStandIn(m.object))
}

// expireGhosts forgets the members that were lost too long ago, and all of them once no member runs.
func (p *Planner) expireGhosts(g *gang) {
	g.ghosts = slices.DeleteFunc(g.ghosts, func(ghost *pod) bool {
		until := ghost.seen.Add(mournFor)
		if g.census.bound > 0 && g.census.short > 0 && p.now.Before(until) {
			p.setAlarm(g, until)
			return false
		}
		p.shapes.release(ghost.shape)
		return true
	})
}

func (p *Planner) forgetGhosts(g *gang) {
	for _, ghost := range g.ghosts {
		p.shapes.release(ghost.shape)
	}
	g.ghosts = nil
}
