package foreign

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/incident"
)

const (
	// refillAfter is how long a Job must go without a Retry for its disruption budget to be whole again.
	refillAfter = time.Hour
	// disruptionReason is the reason of the DisruptionTarget condition on a pod that Retry deletes.
	disruptionReason = "RetryByFailurePolicy"
	// The exit codes of containers that are stopped, or were never made, when their pod is deleted.
	exitKilled, exitTerminated = 137, 143
)

// carryOut acts on a verdict about a labelled batch/v1 Job, and reports whether that ended the Job.
func (r *reconciler) carryOut(ctx context.Context, w *workload, entry *entry, verdict incident.Verdict, budget int32, now time.Time) (bool, error) {
	if verdict.Action == basalt.ActionFail {
		return true, r.fail(ctx, w.job, verdict.Incident.Cause, verdict.Message, now)
	}
	if verdict.Incident.Since.Sub(entry.LastRetry) >= refillAfter {
		entry.Retries = 0
	}
	if entry.Retries >= budget {
		message := fmt.Sprintf("%s The disruption budget of %d is spent.", verdict.Message, budget)
		return true, r.fail(ctx, w.job, verdict.Incident.Cause, message, now)
	}
	for _, pod := range verdict.Pods {
		if err := r.disrupt(ctx, pod, verdict, now); err != nil {
			return false, err
		}
	}
	entry.Retries, entry.LastRetry = entry.Retries+1, now
	return false, nil
}

// fail asks the Job controller to end a Job. It stops the pods, and copies the reason and message to the Failed condition.
func (r *reconciler) fail(ctx context.Context, job *batchv1.Job, cause, message string, now time.Time) error {
	failing := job.DeepCopy()
	failing.Status.Conditions = append(failing.Status.Conditions, batchv1.JobCondition{
		Type: batchv1.JobFailureTarget, Status: corev1.ConditionTrue, Reason: cause, Message: message,
		LastProbeTime: metav1.NewTime(now), LastTransitionTime: metav1.NewTime(now),
	})
	return client.IgnoreNotFound(r.client.Status().Patch(ctx, failing, client.MergeFromWithOptions(job, client.MergeFromWithOptimisticLock{})))
}

// disrupt deletes a pod, marked so that the Job's podFailurePolicy does not count it.
func (r *reconciler) disrupt(ctx context.Context, pod *corev1.Pod, verdict incident.Verdict, now time.Time) error {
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
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	if err := r.client.Status().Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, patch)); err != nil {
		return client.IgnoreNotFound(err)
	}
	if err := r.client.Delete(ctx, target, options...); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// ignoresDisruptions reports whether the first rule of a Job's podFailurePolicy that can match a deleted pod ignores it.
func ignoresDisruptions(job *batchv1.Job) bool {
	if job.Spec.PodFailurePolicy == nil {
		return false
	}
	for _, rule := range job.Spec.PodFailurePolicy.Rules {
		ignores := rule.Action == batchv1.PodFailurePolicyActionIgnore
		if slices.ContainsFunc(rule.OnPodConditions, isDisruptionTarget) {
			return ignores
		}
		if !ignores && (slices.ContainsFunc(rule.OnPodConditions, isPodLifecycle) || matchesKill(rule.OnExitCodes)) {
			return false
		}
	}
	return false
}

func isDisruptionTarget(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
	return pattern.Type == corev1.DisruptionTarget && pattern.Status == corev1.ConditionTrue
}

// isPodLifecycle reports whether a pattern is about a condition that every pod has.
func isPodLifecycle(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
	return slices.Contains([]corev1.PodConditionType{
		corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady,
	}, pattern.Type)
}

func matchesKill(codes *batchv1.PodFailurePolicyOnExitCodesRequirement) bool {
	if codes == nil {
		return false
	}
	killed, terminated := slices.Contains(codes.Values, exitKilled), slices.Contains(codes.Values, exitTerminated)
	if codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn {
		return killed || terminated
	}
	return !killed || !terminated
}

// isDecided reports whether a Job's outcome is settled, though its pods may still be stopping.
func isDecided(job *batchv1.Job) bool {
	final := []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet}
	return job.DeletionTimestamp != nil || slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool {
		return condition.Status == corev1.ConditionTrue && slices.Contains(final, condition.Type)
	})
}

func failedFor(job *batchv1.Job, cause string) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool {
		return condition.Type == batchv1.JobFailureTarget && condition.Reason == cause
	})
}

func isManagedElsewhere(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName
}

// lacksPods reports whether the Job controller is trying to create more pods.
func lacksPods(job *batchv1.Job) bool {
	wanted := ptr.Deref(job.Spec.Parallelism, 1)
	if job.Spec.Completions != nil {
		wanted = min(wanted, *job.Spec.Completions-job.Status.Succeeded)
	} else if job.Status.Succeeded > 0 {
		return false
	}
	return job.Status.Active < wanted
}
