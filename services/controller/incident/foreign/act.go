package foreign

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/operators"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/incident"
)

const (
	// refillAfter is how long a workload must go without a Retry for its disruption budget to be whole again.
	refillAfter = time.Hour
	// disruptionReason is the reason of the DisruptionTarget condition on a pod that Retry deletes.
	disruptionReason = "RetryByFailurePolicy"
	// askAgainAfter is how long the API server's refusal to let Basalt read or change a workload is believed.
	askAgainAfter = time.Minute
)

// withhold says why a verdict cannot be carried out, or returns "" if it can.
func (w *workload) withhold(verdict incident.Verdict) string {
	ref := w.owners[0]
	switch {
	case w.unreadable:
		return fmt.Sprintf("Basalt may not read %ss; to have it act on workloads with the label %s, set the controller chart's %s to true",
			ref.Kind, basalt.FailurePolicyLabel, operators.ValuesFor(kindOf(ref)))
	case w.known == nil:
		return "Basalt does not end or restart this kind of workload"
	case !w.enforced && w.job != nil:
		return "Basalt acts on a batch/v1 Job only if the Job itself has the label " + basalt.FailurePolicyLabel
	case !w.enforced:
		return fmt.Sprintf("Basalt acts on a %[1]s only if the %[1]s itself has the label %s", ref.Kind, basalt.FailurePolicyLabel)
	case w.denial != "":
		return w.denial
	case verdict.Action == basalt.ActionRetry:
		return w.known.ReplacementCost(verdict.Pods, verdict.Force)
	}
	return ""
}

// denialOf words an error that asking again at once would not mend, or returns "".
func (w *workload) denialOf(err error) string {
	switch {
	case apierrors.IsForbidden(err) && w.known.Kind.Value != "":
		return fmt.Sprintf("the API server refused, so check that the controller chart's %s is true: %v", w.known.Kind.Value, err)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsNotFound(err):
		return fmt.Sprintf("the API server refused: %v", err)
	}
	return ""
}

// carryOut acts on a verdict about a labelled workload, and reports whether that ended the workload.
func (r *reconciler) carryOut(ctx context.Context, w *workload, entry *entry, verdict incident.Verdict, budget int32, now time.Time) (bool, error) {
	if verdict.Action == basalt.ActionFail {
		return true, r.fail(ctx, w, verdict.Incident.Cause, verdict.Message, now)
	}
	if verdict.Incident.Since.Sub(entry.LastRetry) >= refillAfter {
		entry.Retries = 0
	}
	if entry.Retries >= budget {
		message := fmt.Sprintf("%s The disruption budget of %d is spent.", verdict.Message, budget)
		return true, r.fail(ctx, w, verdict.Incident.Cause, message, now)
	}
	for _, pod := range verdict.Pods {
		if err := r.replace(ctx, pod, verdict, now); err != nil {
			return false, err
		}
	}
	entry.Retries, entry.LastRetry = entry.Retries+1, now
	return false, nil
}

// fail ends a workload with one write, which is refused if the workload has changed since it was judged.
// When that reaches the cache, in this process or the next, release stops what the operator leaves running.
func (r *reconciler) fail(ctx context.Context, w *workload, cause, message string, now time.Time) error {
	write, err := w.known.Fail(operators.Failure{Cause: cause, Message: message, At: now})
	if err != nil {
		return err
	}
	return r.write(ctx, write)
}

// release frees the nodes of a workload that Basalt has failed.
func (r *reconciler) release(ctx context.Context, w *workload, now time.Time) error {
	if !w.enforced || !r.tracker.Enforces() {
		return nil
	}
	writes, err := w.known.Release(now)
	for _, write := range writes {
		if failure := r.write(ctx, write); !isStaleWrite(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// isStaleWrite reports whether a write failed only because its object has changed or gone, which the cache will tell of.
func isStaleWrite(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsConflict(err) }

func (r *reconciler) write(ctx context.Context, write operators.Write) error {
	target := &unstructured.Unstructured{}
	target.SetGroupVersionKind(write.Target.GroupVersionKind())
	target.SetNamespace(write.Target.Namespace)
	target.SetName(write.Target.Name)
	if write.StatusPatch == nil {
		return r.client.Delete(ctx, target, client.Preconditions{UID: &write.Target.UID})
	}
	return r.client.Status().Patch(ctx, target, client.RawPatch(types.MergePatchType, write.StatusPatch))
}

// replace deletes a pod in the way that its workload does not count.
func (r *reconciler) replace(ctx context.Context, pod *corev1.Pod, verdict incident.Verdict, now time.Time) error {
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	if !operators.BelongsToJob(pod) {
		// Given time, the kubelet would mark the pod Failed, which the operator holds against the workload.
		unchanged := client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}
		return client.IgnoreNotFound(r.client.Delete(ctx, target, unchanged, client.GracePeriodSeconds(0)))
	}
	// The version makes sure that the pod is still as it was when it was judged.
	marked := corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: pod.ResourceVersion}}
	marked.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: disruptionReason,
		Message: verdict.Incident.Cause + ": " + verdict.Message, LastTransitionTime: metav1.NewTime(now),
	}}
	options := []client.DeleteOption{client.Preconditions{UID: &pod.UID}}
	if verdict.Force {
		// No kubelet will report the end, which the Job controller waits for.
		marked.Status.Phase = corev1.PodFailed
		options = append(options, client.GracePeriodSeconds(0))
	}
	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status"`
	}{marked.ObjectMeta, marked.Status})
	if err != nil {
		return err
	}
	if err := r.client.Status().Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, patch)); err != nil {
		return client.IgnoreNotFound(err)
	}
	if err := r.client.Delete(ctx, target, options...); err != nil && !isStaleWrite(err) {
		return err
	}
	return nil
}
