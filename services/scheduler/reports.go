package scheduler

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
	"github.com/basalt-sh/basalt/services/scheduler/plan"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
)

const (
	// countsDelay lets the changes to a gang's counts gather into one write.
	countsDelay = time.Second
	// eventBacklog is how many Events of one sort may wait to be written.
	eventBacklog = 20_000
)

// reports writes what the scheduler has to say: statuses, conditions and Events. All but admissions give way to a burst of starts.
type reports struct {
	*loop
	groups   *writer[types.UID, plan.GroupUpdate]
	queues   *writer[string, plan.QueueUsage]
	policies *writer[string, plan.PolicyUpdate]
	pastUse  *writer[string, plan.PastUseUpdate]
	missing  *writer[string, string]
	notices  *writer[types.UID, plan.Notice]
	kept     *writer[types.UID, plan.KeptPod]
	// warnings are kept apart from the Events of successful binds, so that a flood of those does not delay them.
	warnings, successes *writer[eventKey, pendingEvent]
	// waits are the Events of gangs that wait. Those of a busy queue are dropped unwritten as its gangs start.
	waits *writer[eventKey, pendingEvent]
}

func newReports(l *loop) *reports {
	r := &reports{loop: l}
	r.groups = newWriter[types.UID](l, "PodGroup status", pace{busy: 10, idle: 300}, r.writeGroup)
	r.queues = newWriter[string](l, "Queue status", pace{busy: 10, idle: 100}, r.writeQueue)
	r.policies = newWriter[string](l, "QueuePolicy status", pace{busy: 10, idle: 100}, r.writePolicy)
	r.pastUse = newWriter[string](l, "past use", pace{busy: 10, idle: 100}, r.writePastUse)
	r.missing = newWriter[string](l, "Queue", pace{busy: 10, idle: 10}, r.createQueue)
	r.notices = newWriter[types.UID](l, "pod condition", pace{busy: 25, idle: 200}, r.writeNotice)
	r.kept = newWriter[types.UID](l, "a pod's queue", pace{busy: 25, idle: 200}, r.writeKept)
	r.warnings = newWriter[eventKey](l, "Event", pace{busy: 25, idle: 200}, r.writeEvent)
	r.successes = newWriter[eventKey](l, "Event", pace{busy: 5, idle: 200}, r.writeEvent)
	r.waits = newWriter[eventKey](l, "Event", pace{busy: 2, idle: 50}, r.writeEvent)
	r.warnings.limit, r.successes.limit, r.waits.limit = eventBacklog, eventBacklog, eventBacklog
	return r
}

func (r *reports) start(ctx context.Context) {
	r.groups.start(ctx, &r.workers)
	r.queues.start(ctx, &r.workers)
	r.policies.start(ctx, &r.workers)
	r.pastUse.start(ctx, &r.workers)
	r.missing.start(ctx, &r.workers)
	r.notices.start(ctx, &r.workers)
	r.kept.start(ctx, &r.workers)
	r.warnings.start(ctx, &r.workers)
	r.successes.start(ctx, &r.workers)
	r.waits.start(ctx, &r.workers)
}

type objectPatch struct {
	Metadata metadataPatch `json:"metadata"`
}

// metadataPatch names the object that a patch is meant for, so that it fails on another of the same name.
type metadataPatch struct {
	UID             types.UID          `json:"uid"`
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
	// ManagedFields, if it is one empty entry, ends the API server's tracking of who wrote which field.
	ManagedFields []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
}

type statusPatch[T any] struct {
	Metadata metadataPatch `json:"metadata"`
	Status   T             `json:"status"`
}

type groupStatusPatch struct {
	Phase      vcscheduling.PodGroupPhase       `json:"phase"`
	Running    *int32                           `json:"running"`
	Succeeded  *int32                           `json:"succeeded"`
	Failed     *int32                           `json:"failed"`
	Conditions []vcscheduling.PodGroupCondition `json:"conditions"`
}

// orNull returns nil for the zero value, which a merge patch takes as a removal.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func (r *reports) group(update plan.GroupUpdate) {
	switch update.Urgency {
	case plan.AtOnce:
		r.starts.Note(time.Now())
		r.groups.putNow(update.Group.UID, update)
	case plan.Soon:
		r.groups.put(update.Group.UID, update, 0)
	default:
		r.groups.put(update.Group.UID, update, countsDelay)
	}
	if update.ConditionChanged {
		r.groupCondition(update)
	}
}

func (r *reports) writeGroup(ctx context.Context, update plan.GroupUpdate) error {
	cached := &scheduling.PodGroup{}
	err := r.rt.Manager.GetCache().Get(ctx, client.ObjectKeyFromObject(update.Group), cached, client.UnsafeDisableDeepCopy)
	if err != nil || cached.UID != update.Group.UID {
		return err
	}
	s := update.Status
	patch := statusPatch[groupStatusPatch]{
		Metadata: metadataPatch{UID: update.Group.UID, Annotations: map[string]*string{
			plan.PlacedMinimumAnnotation:            orNull(s.PlacedMinimum),
			plan.PromisedUntilAnnotation:            orNull(s.PromisedUntil),
			plan.PreemptionAnnotation:               orNull(s.Preemption),
			basalt.PlaceholdersAnnotation:           orNull(s.Placeholders),
			basalt.ReleaseAtAnnotation:              orNull(s.ReleaseAt),
			basalt.TooLargeForAnnotation:            orNull(s.TooLargeFor),
			basalt.DomainLabelsAnnotation:           orNull(s.DomainLabels),
			basalt.DomainAnnotation:                 orNull(s.Location),
			scheduling.AllocatedHyperNodeAnnotation: orNull(s.Domain),
			plan.ReservationAnnotation:              orNull(s.Reservation),
		}},
		Status: groupStatusPatch{Phase: s.Phase, Running: orNull(s.Running), Succeeded: orNull(s.Succeeded), Failed: orNull(s.Failed)},
	}
	if gang.JobOf(cached) != "" {
		// Only Basalt writes a Job's group, and the tracking would double its size.
		patch.Metadata.ManagedFields = make([]metav1.ManagedFieldsEntry, 1)
	}
	if s.Condition != "" {
		patch.Status.Conditions = []vcscheduling.PodGroupCondition{{
			Type: s.Condition, Status: corev1.ConditionTrue, Reason: s.Reason, Message: s.Message, LastTransitionTime: metav1.Unix(s.Since, 0),
		}}
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return r.patchGroup(ctx, update.Group, body)
}

// recordPreemption writes a preemption's plan at once.
func (r *reports) recordPreemption(ctx context.Context, update plan.GroupUpdate) error {
	body, err := json.Marshal(objectPatch{metadataPatch{
		UID: update.Group.UID, Annotations: map[string]*string{plan.PreemptionAnnotation: &update.Status.Preemption},
	}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return r.patchGroup(ctx, update.Group, body)
}

func (r *reports) patchGroup(ctx context.Context, group *scheduling.PodGroup, body []byte) error {
	// The answer is not read, and only its metadata is cheaper to send.
	target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: group.Namespace, Name: group.Name}}
	target.SetGroupVersionKind(scheduling.GroupVersion().WithKind("PodGroup"))
	return r.rt.Manager.GetClient().Patch(ctx, target, client.RawPatch(types.MergePatchType, body))
}

// usage refreshes the queues' metrics, and the status of those where it has changed.
func (r *reports) usage(queues []plan.QueueUsage) {
	r.metrics.setQueues(queues)
	for _, u := range queues {
		// Readers expect these two even when nothing runs.
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if _, listed := u.Allocated[name]; !listed {
				u.Allocated[name] = resource.Quantity{Format: resource.DecimalSI}
			}
		}
		status := u.Queue.Status
		if !ptr.Equal(&u.Gangs, status.Gangs) || !equality.Semantic.DeepEqual(u.Allocated, status.Allocated) || !equality.Semantic.DeepEqual(u.Share, status.Share) ||
			!equality.Semantic.DeepEqual(u.Limits, status.Limits) {
			r.queues.put(u.Queue.Name, u, 0)
		}
	}
}

// listPatch is a merge patch that turns one list of resources into another.
type listPatch map[corev1.ResourceName]*resource.Quantity

func patchOf(from, to corev1.ResourceList) listPatch {
	patch := listPatch{}
	for name := range from {
		patch[name] = nil
	}
	for name, quantity := range to {
		patch[name] = &quantity
	}
	return patch
}

func (r *reports) writeQueue(ctx context.Context, u plan.QueueUsage) error {
	type status struct {
		Allocated listPatch             `json:"allocated"`
		Share     listPatch             `json:"share"`
		Gangs     scheduling.GangCounts `json:"gangs"`
		Limits    []scheduling.LimitUse `json:"limits"`
	}
	body, err := json.Marshal(struct {
		Status status `json:"status"`
	}{status{patchOf(u.Queue.Status.Allocated, u.Allocated), patchOf(u.Queue.Status.Share, u.Share), u.Gangs, u.Limits}})
	if err != nil {
		return err
	}
	target := &scheduling.Queue{ObjectMeta: metav1.ObjectMeta{Name: u.Queue.Name}}
	return r.rt.Manager.GetClient().Status().Patch(ctx, target, client.RawPatch(types.MergePatchType, body))
}

// ensureQueue has one of the queues that always exist created, unless it is there.
func (r *reports) ensureQueue(name string) {
	r.missing.putNow(name, name)
}

func (r *reports) createQueue(ctx context.Context, name string) error {
	queue := &scheduling.Queue{}
	if err := r.rt.Manager.GetCache().Get(ctx, client.ObjectKey{Name: name}, queue); !apierrors.IsNotFound(err) {
		return err
	}
	queue.Name, queue.Spec = name, vcscheduling.QueueSpec{Weight: 1, Reclaimable: ptr.To(true)}
	if name != quota.Root {
		queue.Spec.Parent = quota.Root
		// Admission wants a parent to exist first.
		if err := r.createQueue(ctx, quota.Root); err != nil {
			return fmt.Errorf("creating its parent: %w", err)
		}
	}
	return client.IgnoreAlreadyExists(r.rt.Manager.GetClient().Create(ctx, queue))
}
