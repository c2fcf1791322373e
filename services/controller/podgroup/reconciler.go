package podgroup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/schedulername"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

// groupCondition is on a pod, and False, while it cannot be given its group.
const groupCondition corev1.PodConditionType = "basalt.sh/PodGroup"

const (
	reasonGroupRefused = "PodGroupRefused"
	parallelPods       = 8
	// recheckPeriod is how often an unsettled minimum is worked out again.
	recheckPeriod = 3 * time.Second
)

// reconciler keeps one group, which a request names, in step with its pods.
type reconciler struct {
	client     client.Client
	live       client.Reader
	recorder   record.EventRecorder
	schedulers schedulername.Names
	// denied holds the kinds that the controller was lately not allowed to read.
	denied *cache.Expiring
	starts startTimes
}

// Reconcile makes, revises or removes a group, and puts its pods in it.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	return reconciling.Result(r.reconcile(ctx, request.NamespacedName))
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	members, err := r.listPods(ctx, key.Namespace, groupIndex, key.Name)
	if err != nil {
		return 0, err
	}
	first := modelPod(key.Name, members)
	if first == nil {
		r.starts.forget(key)
	}
	switch {
	case len(members) == 0:
		return 0, r.remove(ctx, key)
	case first == nil:
		return 0, r.shrink(ctx, key, count(members))
	case ofJobSet(first):
		return r.reconcileJobSet(ctx, key, first, members)
	}

	unsettled, groupErr := r.ensure(ctx, first, count(members))
	if errors.Is(groupErr, errOwnerGone) {
		// The pods are about to be collected or orphaned, and a new group would be too.
		return 0, nil
	}
	if errors.Is(groupErr, reconciling.ErrStale) {
		return 0, groupErr
	}
	switch err := inParallel(ctx, members, func(pod *corev1.Pod) error { return r.admit(ctx, pod, key.Name, groupErr) }); {
	case err != nil:
		return 0, err
	case groupErr != nil:
		return reconciling.RetryRefused, nil //nolint:nilerr // The pods carry the refusal, and a fixed pause suits it better than a back-off.
	case unsettled:
		return recheckPeriod, nil
	}
	return 0, nil
}

// listPods returns the cache's own pods, which must not be changed.
func (r *reconciler) listPods(ctx context.Context, namespace, index, value string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	err := r.client.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, err
}

func inParallel(ctx context.Context, pods []*corev1.Pod, act func(*corev1.Pod) error) error {
	failures := make([]error, len(pods))
	workqueue.ParallelizeUntil(ctx, parallelPods, len(pods), func(i int) { failures[i] = act(pods[i]) })
	return errors.Join(failures...)
}

// remove deletes a group that has no pods left, so that it holds no place in its queue. The next pod makes it again.
func (r *reconciler) remove(ctx context.Context, key client.ObjectKey) error {
	group := &scheduling.PodGroup{}
	if err := r.client.Get(ctx, key, group); err != nil || !automatic(group) {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(r.client.Delete(ctx, group, client.Preconditions{UID: &group.UID}))
}

// ensure makes a pod's group exist with the settings that its workload has now. It reports whether
// the minimum may change with nothing that is watched: the workload's status, or its other pods.
func (r *reconciler) ensure(ctx context.Context, pod *corev1.Pod, members tally) (unsettled bool, err error) {
	workload, err := r.workloadOf(ctx, pod)
	if err != nil {
		return false, err
	}
	others, err := r.peersOf(ctx, workload)
	if err != nil {
		return false, err
	}
	peers := count(others)
	want := wanted(pod, workload.GetAnnotations(), minimum(workload, members, peers))
	made, err := r.store(ctx, want)
	if made && oneByOne(workload) && askedMinimum(workload) > 1 {
		r.recorder.Eventf(workload, corev1.EventTypeWarning, "NotAGang",
			"The annotation %s is ignored, because each pod is made only when the one before it is ready; set podManagementPolicy: Parallel",
			vcscheduling.VolcanoGroupMinMemberAnnotationKey)
	}
	return peers.live > 0 || members.bound > 0 && members.live+members.succeeded < want.Spec.MinMember, err
}

// store makes a group, or gives it the wanted settings. It reports whether it made it.
func (r *reconciler) store(ctx context.Context, want *scheduling.PodGroup) (made bool, err error) {
	stored := &scheduling.PodGroup{}
	err = r.client.Get(ctx, client.ObjectKeyFromObject(want), stored)
	if apierrors.IsNotFound(err) {
		if err = r.client.Create(ctx, want); apierrors.IsAlreadyExists(err) {
			return false, reconciling.ErrStale
		}
		return err == nil, err
	}
	if next := revised(stored, want); err == nil && next != nil {
		err = r.client.Patch(ctx, next, client.MergeFrom(stored))
	}
	return false, err
}

// shrink lowers the minimum of a group whose pods have lost their owner, or have another, as they leave it one by one.
func (r *reconciler) shrink(ctx context.Context, key client.ObjectKey, members tally) error {
	stored := &scheduling.PodGroup{}
	if err := r.client.Get(ctx, key, stored); err != nil || !automatic(stored) || members.bound == 0 || stored.Spec.MinMember <= members.live+members.succeeded {
		return client.IgnoreNotFound(err)
	}
	group := stored.DeepCopy()
	group.Spec.MinMember, group.Spec.MinResources = members.live+members.succeeded, nil
	return client.IgnoreNotFound(r.client.Patch(ctx, group, client.MergeFrom(stored)))
}

// admit names the group on a pod that lacks it, or else shows on the pod what prevents that.
func (r *reconciler) admit(ctx context.Context, cached *corev1.Pod, group string, groupErr error) error {
	if !live(cached) {
		return nil
	}
	if groupErr != nil {
		if cached.Spec.NodeName != "" && !unjoined(cached) {
			return nil
		}
		return r.report(ctx, cached, reconciling.Refused(reasonGroupRefused, "make PodGroup "+group, groupErr))
	}
	if unjoined(cached) {
		pod := cached.DeepCopy()
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, vcscheduling.KubeGroupNameAnnotationKey, group)
		if err := r.client.Patch(ctx, pod, samePod(cached)); client.IgnoreNotFound(err) != nil {
			return errors.Join(err, r.report(ctx, cached, reconciling.Refused(reasonGroupRefused, "join PodGroup "+group, err)))
		}
	}
	return r.report(ctx, cached, reconciling.Refusal{})
}

// report sets a pod's group condition, or removes it if the refusal is empty.
func (r *reconciler) report(ctx context.Context, cached *corev1.Pod, refusal reconciling.Refusal) error {
	isOurs := func(condition corev1.PodCondition) bool { return condition.Type == groupCondition }
	var shown reconciling.Refusal
	if i := slices.IndexFunc(cached.Status.Conditions, isOurs); i >= 0 {
		shown = reconciling.Refusal{Reason: cached.Status.Conditions[i].Reason, Message: cached.Status.Conditions[i].Message}
	}
	if shown == refusal {
		return nil
	}
	pod := cached.DeepCopy()
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, isOurs)
	if refusal.Reason != "" {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: groupCondition, Status: corev1.ConditionFalse, Reason: refusal.Reason, Message: refusal.Message, LastTransitionTime: metav1.Now(),
		})
	}
	// Without the lock, removing the last condition would also remove any that were added meanwhile.
	if err := r.client.Status().Patch(ctx, pod, client.StrategicMergeFrom(cached, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("pod %s: %w", pod.Name, err)
	}
	return nil
}

// samePod is a patch that carries the pod's UID, so that it cannot change a later pod of the same name.
func samePod(cached *corev1.Pod) client.Patch {
	base := cached.DeepCopy()
	base.UID = ""
	return client.MergeFrom(base)
}
