package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
)

// gangKey names a PodGroup, or the one pod of a gang that has none.
type gangKey struct {
	namespace, name string
	pod             types.UID
}

// jobEntry is a Job and its gang. Either may be seen first.
type jobEntry struct {
	uid    types.UID
	object *batch.Job
	serial uint64
	gang   *gangState
}

// readSpec describes the gang from the objects that are known now. It is the only place that asks what kind of gang it is.
func (p *Planner) readSpec(g *gangState) gang.Spec {
	switch {
	case g.key.pod != "":
		// No controller waits for a single pod's admission.
		g.admitted = true
		if len(g.pods) == 0 {
			return g.spec
		}
		if p.keepsQueue(g.pods[0]) {
			return gang.ForPod(g.pods[0].Object, g.queue.Name)
		}
		return gang.ForPod(g.pods[0].Object, p.queueOfPod(g.pods[0].Object))
	case g.group == nil:
		return gang.ForMissingGroup(g.key.namespace, g.key.name)
	case !p.linkJob(g):
		return withFaults(g, atItsStage(gang.ForGroup(g.group), g.pods))
	case g.job.object == nil:
		return gang.ForMissingJob(g.group)
	}
	return gang.ForJob(g.group, g.job.object, p.tasksOf(g))
}

// firstSeen orders gangs that were created in the same second. A Job keeps its place when its PodGroup is made anew.
func (g *gangState) firstSeen() uint64 {
	if g.job != nil && g.job.object != nil {
		return g.job.serial
	}
	return g.id
}

// keyOf returns the gang that a pod names. A pod of ours that names none is a gang by itself, and any other has no gang.
func keyOf(m *pod) (key gangKey, hasGang bool) {
	key = gangKey{namespace: m.Object.Namespace, name: gang.GroupOf(m.Object)}
	if key.name == "" && m.ours {
		key.pod = m.Object.UID
	}
	return key, key.name != "" || m.ours
}

// queueOfPod returns the queue that a pod is charged to while it has no PodGroup.
func (p *Planner) queueOfPod(object *corev1.Pod) string {
	var ofNamespace string
	if namespace := p.namespaces[object.Namespace]; namespace != nil {
		ofNamespace = namespace.Annotations[vcscheduling.QueueNameAnnotationKey]
	}
	return cmp.Or(gang.QueueOf(object), ofNamespace, quota.Default)
}

// keepsQueue reports whether a pod's annotations no longer choose its queue. No webhook sees them
// change, so a pod that runs could otherwise leave its limits, and fill a queue that it may not use.
func (p *Planner) keepsQueue(m *pod) bool {
	return (p.started || m.keptIn != "") && (m.state == placing || m.state == bound)
}

// policyKeeps reports whether a pod that runs must stay in its queue, because a move to the other would take it past a policy.
// Work may always leave a queue that has been deleted, where it could not be repaired.
func (p *Planner) policyKeeps(m *pod, other string) bool {
	own := m.gang.queue
	return m.ours && p.keepsQueue(m) && other != "" && other != own.Name && own.Exists() && (p.tree.HasPolicy(own.Name) || p.tree.HasPolicy(other))
}

// SetGroup adds or changes a PodGroup. A version older than the one that the planner has is ignored.
func (p *Planner) SetGroup(object *scheduling.PodGroup) {
	g := p.ensureGang(gangKey{namespace: object.Namespace, name: object.Name}, cmp.Or(object.Spec.Queue, quota.Default))
	if g.group != nil && g.group.UID != object.UID {
		p.forgetGroup(g)
	}
	old := g.group
	if old != nil && object.Generation < old.Generation {
		return
	}
	g.group = object
	newFaults := p.readFaults(g, old)
	switch {
	case old == nil:
		g.groupSeen = p.now
		p.loadStatus(g)
	case old.Annotations[basalt.PodMutationsAnnotation] != object.Annotations[basalt.PodMutationsAnnotation]:
		p.forgetTemplates(g)
		p.replan(g)
	case newFaults || !equality.Semantic.DeepEqual(old.Spec, object.Spec):
		p.replan(g)
	case gang.SameMetadata(old, object):
		p.checkStatus(g)
		return
	}
	p.markDirty(g)
}

// RefreshGroup is SetGroup for a PodGroup that was read outside the watch, and so may have been deleted since.
func (p *Planner) RefreshGroup(object *scheduling.PodGroup) {
	if g := p.gangs[gangKey{namespace: object.Namespace, name: object.Name}]; g != nil && g.group != nil && g.group.UID == object.UID {
		p.SetGroup(object)
	}
}

// DeleteGroup removes a PodGroup. Its pods stay charged to its queue.
func (p *Planner) DeleteGroup(namespace, name string, uid types.UID) {
	if g := p.gangs[gangKey{namespace: namespace, name: name}]; g != nil && g.group != nil && g.group.UID == uid {
		p.forgetGroup(g)
		p.markDirty(g)
	}
}

// SetJob adds or changes a Job.
func (p *Planner) SetJob(object *batch.Job) {
	if object.DeletionTimestamp != nil {
		p.DeleteJob(object.UID)
		return
	}
	entry := p.ensureJob(object.UID)
	old := entry.object
	entry.object = object
	switch g := entry.gang; {
	case g == nil:
	case old == nil || old.Generation != object.Generation:
		p.forgetTemplates(g)
		p.replan(g)
	case !slices.Equal(old.Status.ExcludeNodes, object.Status.ExcludeNodes):
		p.replan(g)
	case (old.Status.Blocked == nil) != (object.Status.Blocked == nil):
		g.holdExpired = false
		p.markDirty(g)
	case jobspec.WaitingTime(old.Annotations) != jobspec.WaitingTime(object.Annotations), jobspec.SweepLimit(old) != jobspec.SweepLimit(object),
		jobspec.DeadlineOf(old, old.Status.RunTime).Limit != jobspec.DeadlineOf(object, object.Status.RunTime).Limit:
		p.markDirty(g)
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
		p.replan(g)
		return
	}
	delete(p.jobs, uid)
}

func (p *Planner) ensureJob(uid types.UID) *jobEntry {
	entry := p.jobs[uid]
	if entry == nil {
		entry = &jobEntry{uid: uid, serial: p.nextSerial()}
		p.jobs[uid] = entry
	}
	return entry
}

// linkJob finds the Job that owns the gang's PodGroup, seen or not, and reports whether there is one.
func (p *Planner) linkJob(g *gangState) bool {
	if g.job != nil {
		return true
	}
	uid := gang.JobOf(g.group)
	if uid == "" {
		return false
	}
	entry := p.ensureJob(uid)
	if entry.gang != nil || entry.object != nil && entry.object.Namespace != g.key.namespace {
		return false
	}
	g.job, entry.gang = entry, g
	return true
}

func (p *Planner) forgetJob(g *gangState) {
	p.forgetTemplates(g)
	if entry := g.job; entry != nil {
		entry.gang, g.job = nil, nil
		if entry.object == nil {
			delete(p.jobs, entry.uid)
		}
	}
}
