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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

// groupCondition is on a pod, and False, while it cannot be given its group.
const groupCondition corev1.PodConditionType = "basalt.sh/PodGroup"

const (
	reasonGroupRefused = "PodGroupRefused"
	parallelPods       = 8
)

var errOwnerGone = errors.New("the pod's owner is gone")

// reconciler keeps one group, which a request names, in step with its pods.
type reconciler struct {
	client client.Client
	live   client.Reader
}

// Reconcile makes, revises or removes a group, and puts its pods in it.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	return reconciling.Result(r.reconcile(ctx, request.NamespacedName))
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	var pods corev1.PodList
	if err := r.client.List(ctx, &pods, client.InNamespace(key.Namespace), client.MatchingFields{groupIndex: key.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	if len(pods.Items) == 0 {
		return 0, r.remove(ctx, key)
	}
	members := make([]*corev1.Pod, len(pods.Items))
	for i := range pods.Items {
		members[i] = &pods.Items[i]
	}
	first := founder(key.Name, members)
	if first == nil {
		return 0, nil
	}

	groupErr := r.ensure(ctx, first)
	if errors.Is(groupErr, errOwnerGone) {
		// The pods are about to be collected or orphaned, and a new group would be too.
		return 0, nil
	}
	if errors.Is(groupErr, reconciling.ErrStale) {
		return 0, groupErr
	}
	failures := make([]error, len(members))
	workqueue.ParallelizeUntil(ctx, parallelPods, len(members), func(i int) {
		failures[i] = r.admit(ctx, members[i], key.Name, groupErr)
	})
	if err := errors.Join(failures...); err != nil || groupErr == nil {
		return 0, err
	}
	return reconciling.RetryRefused, nil
}

// remove deletes a group that has no pods left, so that it holds no place in its queue. The next pod makes it again.
func (r *reconciler) remove(ctx context.Context, key client.ObjectKey) error {
	group := &scheduling.PodGroup{}
	if err := r.client.Get(ctx, key, group); err != nil || !automatic(group) {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(r.client.Delete(ctx, group, client.Preconditions{UID: &group.UID}))
}

// ensure makes a pod's group exist with the settings that its workload has now.
func (r *reconciler) ensure(ctx context.Context, pod *corev1.Pod) error {
	workload, err := r.workloadOf(ctx, pod)
	if err != nil {
		return err
	}
	want := wanted(pod, workload.Annotations)
	stored := &scheduling.PodGroup{}
	err = r.client.Get(ctx, client.ObjectKeyFromObject(want), stored)
	if apierrors.IsNotFound(err) {
		err = r.client.Create(ctx, want)
	} else if next := revised(stored, want); err == nil && next != nil {
		err = r.client.Patch(ctx, next, client.MergeFrom(stored))
	}
	if apierrors.IsAlreadyExists(err) {
		return reconciling.ErrStale
	}
	return err
}

// workloadOf reads the owner that sets a pod's minimum, which is empty if there is none. It asks the API
// server: pods may arrive before the edit that came with them, and must not be placed by the old minimum.
func (r *reconciler) workloadOf(ctx context.Context, pod *corev1.Pod) (*metav1.PartialObjectMetadata, error) {
	workload := &metav1.PartialObjectMetadata{}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return workload, nil
	}
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	if !slices.Contains(workloadKinds(), kind) {
		return workload, nil
	}
	workload.SetGroupVersionKind(kind)
	err := r.live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, workload)
	if apierrors.IsNotFound(err) || err == nil && (workload.UID != owner.UID || workload.DeletionTimestamp != nil) {
		return nil, errOwnerGone
	}
	return workload, err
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
