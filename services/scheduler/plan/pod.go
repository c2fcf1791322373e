package plan

import (
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/podstate"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// TaskPriorityAnnotation orders the pods of one gang.
const TaskPriorityAnnotation = "volcano.sh/task-priority"

type podState uint8

const (
	// absent pods take no room and count for nothing.
	absent podState = iota
	waiting
	gated
	// elsewhere pods wait for another scheduler.
	elsewhere
	// placing pods have a node in the plan, and bound ones in the API server too.
	placing
	bound
	ended
	// standIn pods do not exist yet.
	standIn
)

type pod struct {
	object *corev1.Pod
	gang   *gang
	// position is the pod's index in its gang's list.
	position int
	task     string
	index    int
	leads    bool
	priority int32
	serial   uint64
	seen     time.Time
	// vacated is when the pod was seen to give up its node.
	vacated time.Time

	state   podState
	ours    bool
	request resources.Vector
	traits  rules.Traits
	// shape is set until the pod is bound.
	shape     *shape
	node      *node
	placement *placement
	// doomed pods are being evicted. Marked ones are victims in a plan that is being tried.
	doomed, marked bool
	// deferred stand-ins are made only once other pods of their gang run.
	deferred bool

	told    told
	refusal *refusal
}

// leaves reports whether the pod is on its way out.
func (m *pod) leaves() bool {
	return m.doomed && m.state != ended || m.object.DeletionTimestamp != nil
}

// boundAt returns when a pod that has a node got it.
func (m *pod) boundAt() time.Time {
	if condition := scheduledCondition(m.object); condition != nil && condition.Status == corev1.ConditionTrue {
		return condition.LastTransitionTime.Time
	}
	if m.object.Spec.NodeName == "" {
		return m.gang.lastBind
	}
	return m.object.CreationTimestamp.Time
}

func scheduledCondition(object *corev1.Pod) *corev1.PodCondition {
	for i := range object.Status.Conditions {
		if object.Status.Conditions[i].Type == corev1.PodScheduled {
			return &object.Status.Conditions[i]
		}
	}
	return nil
}

// groupWasRefused reports whether the controller has said, on a pod, that it cannot make the pod's PodGroup.
func groupWasRefused(object *corev1.Pod) bool {
	return slices.ContainsFunc(object.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == basalt.PodGroupCondition && c.Status == corev1.ConditionFalse
	})
}

// keyOf returns the value of a key that may be an annotation or a label.
func keyOf(meta *metav1.ObjectMeta, key string) string {
	if value, set := meta.Annotations[key]; set {
		return value
	}
	return meta.Labels[key]
}

// SetPod adds or changes a pod, of any scheduler.
func (p *Planner) SetPod(object *corev1.Pod) {
	m := p.pods[object.UID]
	if m == nil {
		m = &pod{object: object, ours: p.serves(object), serial: p.nextSerial(), seen: p.now}
		p.pods[object.UID] = m
	} else if p.unchanged(m, object) {
		if m.object.Status.Phase != object.Status.Phase {
			p.touch(m.gang)
		}
		p.swapObject(m, object)
		return
	}
	state, target := p.stateOf(m, object), m.node
	if state != placing && state != bound {
		target = nil
	} else if object.Spec.NodeName != "" {
		target = p.cluster.node(object.Spec.NodeName)
	}
	request := p.names.Request(object)
	left := m.node
	stays := left == target && request.Equal(m.request) && maps.Equal(m.object.Labels, object.Labels)
	if left != nil {
		p.unseat(m)
		if target == nil {
			m.vacated = p.now
		}
		if target == nil && object.DeletionTimestamp != nil {
			p.mourn(m)
		}
	}
	if m.state == placing && (state != placing || object.DeletionTimestamp != nil) {
		p.cancel(m.placement)
	}
	m.state = state
	p.describe(m, object, request)
	p.enrol(m)
	if target != nil {
		p.seat(m, target)
	}
	if !stays {
		p.moved(m, left, target)
	}
}

// unchanged reports whether a new version of a pod makes no difference to any plan.
func (p *Planner) unchanged(m *pod, object *corev1.Pod) bool {
	old := m.object
	return p.stateOf(m, object) == m.state && old.Generation == object.Generation &&
		(object.Spec.NodeName == "" || m.node == nil || m.node.name == object.Spec.NodeName) &&
		old.DeletionTimestamp.Equal(object.DeletionTimestamp) && groupWasRefused(old) == groupWasRefused(object) &&
		maps.Equal(old.Labels, object.Labels) && maps.Equal(old.Annotations, object.Annotations) &&
		len(old.Status.ContainerStatuses)+len(object.Status.ContainerStatuses) == 0 &&
		old.Spec.Resources == nil && len(old.Spec.Tolerations) == len(object.Spec.Tolerations) &&
		(len(object.Spec.ResourceClaims) == 0 || equality.Semantic.DeepEqual(old.Status.ResourceClaimStatuses, object.Status.ResourceClaimStatuses))
}

// swapObject lets go of the old version of a pod.
func (p *Planner) swapObject(m *pod, object *corev1.Pod) {
	if m.node != nil {
		p.rules.RemovePod(m.node.view, m.object)
		p.rules.AddPod(m.node.view, object)
	}
	m.object = object
}

func (p *Planner) stateOf(m *pod, object *corev1.Pod) podState {
	switch {
	case podstate.Ended(object):
		return ended
	case object.Spec.NodeName != "":
		return bound
	case m.node != nil:
		// The watch is behind our own bind.
		return m.state
	case object.DeletionTimestamp != nil:
		return absent
	case !m.ours:
		return elsewhere
	case len(object.Spec.SchedulingGates) > 0:
		return gated
	}
	return waiting
}

func (p *Planner) describe(m *pod, object *corev1.Pod, request resources.Vector) {
	m.object, m.request, m.traits = object, request, rules.TraitsOf(object)
	m.task = keyOf(&object.ObjectMeta, vcbatch.TaskSpecKey)
	m.leads, m.index = isLeader(object, m.task), -1
	if text := keyOf(&object.ObjectMeta, vcbatch.TaskIndex); text != "" {
		if index, err := strconv.Atoi(text); err == nil {
			m.index = index
		}
	}
	m.priority = ptr.Deref(object.Spec.Priority, 0)
	if text := object.Annotations[TaskPriorityAnnotation]; text != "" {
		if priority, err := strconv.ParseInt(text, 10, 32); err == nil {
			m.priority = int32(priority)
		}
	}
	old := m.shape
	m.shape = nil
	if m.ours && object.Spec.NodeName == "" && m.state != ended {
		m.shape = p.shapes.acquire(object, request)
		m.request = m.shape.request
	}
	p.shapes.release(old)
}

// enrol puts a pod that takes no room in the gang that it names. A pod of ours that names none is a gang by itself.
func (p *Planner) enrol(m *pod) {
	key := gangKey{namespace: m.object.Namespace, name: m.object.Annotations[vcscheduling.KubeGroupNameAnnotationKey]}
	if key.name == "" && m.ours {
		key.pod = m.object.UID
	}
	if m.gang != nil && m.gang.key == key {
		p.touch(m.gang)
		return
	}
	p.dismiss(m)
	if key.name == "" && !m.ours {
		return
	}
	g := p.gang(key, p.queueOfPod(m.object))
	m.gang, m.position = g, len(g.pods)
	g.pods = append(g.pods, m)
	g.lastArrival, g.lapsed = p.now, false
	if g.hold != nil && !g.hold.until.IsZero() {
		g.hold.until = latest(g.hold.until, p.now.Add(holdFor))
	}
	p.touch(g)
}

func (p *Planner) dismiss(m *pod) {
	g := m.gang
	if g == nil {
		return
	}
	last := len(g.pods) - 1
	g.pods[m.position] = g.pods[last]
	g.pods[m.position].position = m.position
	g.pods[last] = nil
	g.pods, m.gang = g.pods[:last], nil
	p.touch(g)
}

// DeletePod removes a pod.
func (p *Planner) DeletePod(uid types.UID) {
	m := p.pods[uid]
	if m == nil {
		return
	}
	if left := m.node; left != nil {
		p.unseat(m)
		p.mourn(m)
		p.moved(m, left, nil)
	}
	if m.state == placing {
		p.cancel(m.placement)
	}
	p.shapes.release(m.shape)
	m.state, m.shape = absent, nil
	p.dismiss(m)
	delete(p.pods, uid)
}

// moved notes, for the gangs that wait, that a pod has left a node, come to one, or changed on one.
func (p *Planner) moved(m *pod, left, joined *node) {
	if left != nil {
		p.changes.free(left)
		p.changes.storage = p.changes.storage || m.traits.Has(rules.Volumes)
		p.cluster.tidy(left)
	}
	if joined != nil {
		p.changes.arrivals = true
	}
}

// seat puts a pod on a node and charges its queue.
func (p *Planner) seat(m *pod, n *node) {
	p.cluster.occupy(n, m.request, m.object)
	p.settleIn(m, n)
}

// settleIn is seat for a pod whose room is occupied already.
func (p *Planner) settleIn(m *pod, n *node) {
	m.node = n
	n.pods = append(n.pods, m)
	if m.leaves() {
		p.leaving[m] = struct{}{}
	}
	if isFixture(m.object) {
		n.fixed.Add(m.request)
	}
	if m.gang == nil {
		p.cluster.outside.Add(m.request)
		return
	}
	m.gang.used.Add(m.request)
	p.tree.Charge(m.gang.lane.queue, quota.Used, m.request)
	p.changes.asks = true
}

func (p *Planner) unseat(m *pod) {
	n := m.node
	p.cluster.vacate(n, m.request, m.object)
	i := slices.Index(n.pods, m)
	m.node, n.pods = nil, slices.Delete(n.pods, i, i+1)
	delete(p.leaving, m)
	if isFixture(m.object) {
		n.fixed.Sub(m.request)
	}
	if m.gang == nil {
		p.cluster.outside.Sub(m.request)
		return
	}
	m.gang.used.Sub(m.request)
	p.tree.Refund(m.gang.lane.queue, quota.Used, m.request)
}

// isFixture reports whether a pod lasts as long as its node.
func isFixture(object *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}
