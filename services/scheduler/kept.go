package scheduler

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/basalt-sh/basalt/services/scheduler/plan"
)

// writeKept records on a pod which queue it stays in.
func (r *reports) writeKept(ctx context.Context, kept plan.KeptPod) error {
	pod, err := r.pods.Pods(kept.Pod.Namespace).Get(kept.Pod.Name)
	if err != nil || pod.UID != kept.Pod.UID {
		return err
	}
	patch, err := json.Marshal(statusPatch[corev1.PodStatus]{
		Metadata: metadataPatch{UID: pod.UID},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{
			Type: plan.KeptInCondition, Status: corev1.ConditionTrue, Reason: "QueuePolicy", Message: kept.Message, LastTransitionTime: metav1.Now(),
		}}},
	})
	if err != nil {
		return err
	}
	_, err = r.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
