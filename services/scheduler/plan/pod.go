package plan

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/internal/podstate"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

type podState uint8

const (
	// absent pods take no room and count for nothing.
	absent podState = iota
	waiting
	gated
	// elsewhere pods wait for another scheduler.
	elsewhere
	// placeholder pods are never placed, and are no members.
	placeholder
	// placing pods have a node in the plan, and bound pods have one in the API server too.
	placing
	bound
	ended
)

// pod is a pod that exists, with what the planner has decided about it.
type pod struct {
	cluster.Pod
	gang *gangState
	// position is the pod's index in its gang's list.
	position int
	role     gang.Role
	rank     gang.Rank
	// subGroup is as of the gang's last review. It is nil if the pod is in none.
	subGroup *subGroup
	seen     time.Time
	// vacated is when the pod was seen to give up its node.
	vacated time.Time

	state podState
	// ours is set if the pod names this scheduler.
	ours bool
	// evicted is set from the moment that the planner decides to evict the pod.
	evicted   bool
	placement *placement
	// devices is nil if the pod has no resource claims.
	devices *podDevices

	// keptIn is the message of the pod's KeptInCondition, if it has one.
	keptIn     string
	lastNotice noticeID
	refusal    *refusal
}

// podOf returns the planner's record of a pod. It returns nil for a stand-in, and for a pod that has been deleted.
func (p *Planner) podOf(part *cluster.Pod) *pod {
	if part.StandIn {
		return nil
	}
	if m := p.podSlots.pods[part.Slot]; m != nil && &m.Pod == part {
		return m
	}
	return nil
}

// podSlots finds the record of a cluster.Pod. That is done for each pod of each plan, and looking up its UID would cost a tenth of the rate.
type podSlots struct {
	pods []*pod
	free []int
}

func (s *podSlots) add(m *pod) {
	if last := len(s.free) - 1; last >= 0 {
		m.Slot, s.free = s.free[last], s.free[:last]
		s.pods[m.Slot] = m
	} else {
		m.Slot, s.pods = len(s.pods), append(s.pods, m)
	}
}

func (s *podSlots) remove(m *pod) {
	s.pods[m.Slot], s.free = nil, append(s.free, m.Slot)
}

// leaves reports whether the pod is on its way out.
func (m *pod) leaves() bool {
	return m.evicted && m.state != ended || m.Object.DeletionTimestamp != nil
}

// boundAt returns when a pod that has a node got it.
func (m *pod) boundAt() time.Time {
	if condition := scheduledCondition(m.Object); condition != nil && condition.Status == corev1.ConditionTrue {
		return condition.LastTransitionTime.Time
	}
	if m.Object.Spec.NodeName == "" {
		return m.gang.lastBind
	}
	return m.Object.CreationTimestamp.Time
}

// reason returns why the pod was last said to have no node, if it was.
func (m *pod) reason() string {
	if stored := scheduledCondition(m.Object); m.lastNotice.reason == "" && stored != nil {
		return stored.Reason
	}
	return m.lastNotice.reason
}

func scheduledCondition(object *corev1.Pod) *corev1.PodCondition {
	for i := range object.Status.Conditions {
		if object.Status.Conditions[i].Type == corev1.PodScheduled {
			return &object.Status.Conditions[i]
		}
	}
	return nil
}

// SetPod adds or changes a pod, of any scheduler.
func (p *Planner) SetPod(object *corev1.Pod) {
	m := p.pods[object.UID]
	if m == nil {
		m = &pod{Pod: cluster.Pod{Object: object, Serial: p.nextSerial()}, ours: p.serves(object), seen: p.now}
		p.pods[object.UID] = m
		p.podSlots.add(m)
	} else if m.unchanged(object) {
		if m.Object.Status.Phase != object.Status.Phase {
			p.markDirty(m.gang)
		}
		p.cluster.ReplaceObject(&m.Pod, object)
		return
	}
	p.endNomination(m)
	state, target := m.stateOf(object), m.Node
	if state != placing && state != bound {
		target = nil
	} else if object.Spec.NodeName != "" {
		target = p.cluster.Ensure(object.Spec.NodeName)
	}
	request := p.requestOf(m, object, target)
	left := m.Node
	stays := left == target && request.Equal(m.Request) && maps.Equal(m.Object.Labels, object.Labels)
	if left != nil {
		p.detach(m)
		if target == nil {
			p.noteVacated(m, left, object)
		}
	}
	if m.state == placing && (state != placing || object.DeletionTimestamp != nil) {
		p.cancel(m.placement)
	}
	m.state, m.role = state, gang.RoleOf(object)
	m.Task, m.rank = m.role.Task, gang.RankOf(object, m.role)
	p.cluster.Describe(&m.Pod, object, request, m.ours && object.Spec.NodeName == "" && state != ended)
	p.joinGang(m)
	if target != nil {
		p.cluster.Occupy(target, m.Request, object)
		p.attach(m, target)
	}
	p.nominate(m)
	if state == placeholder {
		placeholderCame(m)
	}
	if !stays {
		p.noteMove(m, left, target)
	}
}

// noteVacated is for a pod that has given up its node, as its next version shows. That is nil if the pod is gone.
func (p *Planner) noteVacated(m *pod, left *cluster.Node, next *corev1.Pod) {
	m.vacated = p.now
	p.noteFailure(m, next)
	if next == nil || next.DeletionTimestamp != nil {
		p.rememberLostMember(m)
	}
	if m.gang != nil && (next == nil || next.Status.Phase != corev1.PodSucceeded) {
		m.gang.templates.learnFrom(m)
		m.gang.rememberLostRoom(m, left)
	}
}

// unchanged reports whether a new version of a pod makes no difference to any plan.
func (m *pod) unchanged(object *corev1.Pod) bool {
	old := m.Object
	return m.stateOf(object) == m.state && old.Generation == object.Generation && m.sameNomination(object) &&
		(object.Spec.NodeName == "" || m.Node == nil || m.Node.Name == object.Spec.NodeName) &&
		old.DeletionTimestamp.Equal(object.DeletionTimestamp) && gang.GroupWasRefused(old) == gang.GroupWasRefused(object) &&
		maps.Equal(old.Labels, object.Labels) && maps.Equal(old.Annotations, object.Annotations) &&
		len(old.OwnerReferences) == len(object.OwnerReferences) &&
		len(old.Status.ContainerStatuses)+len(object.Status.ContainerStatuses) == 0 &&
		old.Spec.Resources == nil && len(old.Spec.Tolerations) == len(object.Spec.Tolerations) &&
		(len(object.Spec.ResourceClaims) == 0 || equality.Semantic.DeepEqual(old.Status.ResourceClaimStatuses, object.Status.ResourceClaimStatuses))
}

func (m *pod) stateOf(object *corev1.Pod) podState {
	switch {
	case podstate.Ended(object):
		return ended
	case object.Spec.NodeName != "":
		return bound
	case m.Node != nil:
		// The watch has yet to show our own bind.
		return m.state
	case object.DeletionTimestamp != nil:
		return absent
	case podstate.IsPlaceholder(object):
		return placeholder
	case !m.ours:
		return elsewhere
	case len(object.Spec.SchedulingGates) > 0:
		return gated
	}
	return waiting
}

// joinGang puts a pod that is on no node in the gang that it names.
func (p *Planner) joinGang(m *pod) {
	key, hasGang := keyOf(m)
	if !p.started {
		key = loadKeptGang(m, key)
	}
	if named := p.gangs[key]; m.gang != nil && (m.gang.key == key || named != nil && m.gang.queueKnown && p.policyKeeps(m, named.queue.Name)) {
		p.markDirty(m.gang)
		return
	}
	queue, known := p.queueOfPod(m.Object), false
	if m.gang != nil && p.keepsQueue(m) {
		queue, known = m.gang.queue.Name, m.gang.queueKnown
	}
	p.leaveGang(m)
	if !hasGang {
		return
	}
	g := p.ensureGang(key, queue)
	g.queueKnown = g.queueKnown || known
	m.gang, m.GangID, m.position = g, g.id, len(g.pods)
	g.pods = append(g.pods, m)
	g.lastArrival, g.holdExpired = p.now, false
	if g.hold != nil && !g.hold.until.IsZero() {
		g.hold.until = ordering.Latest(g.hold.until, p.now.Add(holdFor))
	}
	p.markDirty(g)
}

func (p *Planner) leaveGang(m *pod) {
	g := m.gang
	if g == nil {
		return
	}
	last := len(g.pods) - 1
	g.pods[m.position] = g.pods[last]
	g.pods[m.position].position = m.position
	g.pods[last] = nil
	g.pods, m.gang, m.GangID = g.pods[:last], nil, 0
	p.markDirty(g)
}

// DeletePod removes a pod.
func (p *Planner) DeletePod(uid types.UID) {
	m := p.pods[uid]
	if m == nil {
		return
	}
	p.endNomination(m)
	if left := m.Node; left != nil {
		p.detach(m)
		p.noteVacated(m, left, nil)
		p.noteMove(m, left, nil)
	}
	if m.state == placing {
		p.cancel(m.placement)
	}
	p.cluster.ReleaseShape(m.Shape)
	m.state, m.Shape = absent, nil
	if m.devices != nil {
		p.setClaims(m, nil)
	}
	p.leaveGang(m)
	delete(p.pods, uid)
	p.podSlots.remove(m)
}

// noteMove records, for the gangs that wait, that a pod has left a node, come to one, or changed on one.
func (p *Planner) noteMove(m *pod, left, joined *cluster.Node) {
	if left != nil {
		p.changes.free(left)
		p.changes.storage = p.changes.storage || m.Traits.Has(rules.Volumes)
		p.cluster.ForgetIfUnused(left)
	}
	if joined != nil {
		p.changes.arrivals = true
	}
}

// attach puts a pod on a node whose room is occupied for it already, and charges the pod's queue.
func (p *Planner) attach(m *pod, n *cluster.Node) {
	p.cluster.Attach(&m.Pod, n)
	p.noteClaimsMoved(m)
	if m.leaves() {
		p.leaving[m] = struct{}{}
	}
	if m.gang != nil {
		m.gang.used.Add(m.Request)
		p.chargeUsed(m)
		p.changes.scaleUps = true
		// A guarantee that is in use no longer keeps other gangs from asking for nodes, and a limit that is full does.
		p.changes.quota = p.changes.quota || m.gang.queue.HasGuarantee() || m.gang.queue.Limited()
	}
}

// detach takes a pod off its node, and refunds its queue.
func (p *Planner) detach(m *pod) {
	delete(p.leaving, m)
	if m.gang != nil {
		m.gang.used.Sub(m.Request)
		p.refundUsed(m)
	}
	p.cluster.Detach(&m.Pod)
	p.noteClaimsMoved(m)
}

// forPlacement returns the part of each pod that the cluster and the placer know.
func forPlacement(pods []*pod) []*cluster.Pod {
	parts := make([]*cluster.Pod, len(pods))
	for i, m := range pods {
		parts[i] = &m.Pod
	}
	return parts
}
