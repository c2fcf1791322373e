package podstate

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
)

// PlaceholderSuffix follows the name of the pod that a placeholder stands for.
const PlaceholderSuffix = "-placeholder"

// IsPlaceholder reports whether a pod only shows autoscalers what a Job's dependent task will need. It never runs, and is
// no member of the Job. Its name tells, because nobody can edit that, and the names of a Job's other pods end in a number.
func IsPlaceholder(pod *corev1.Pod) bool {
	return strings.HasSuffix(pod.Name, PlaceholderSuffix) && OwningJob(pod) != nil
}

// OwningJob returns the object's controller if that is one of Basalt's Jobs, and otherwise nil.
func OwningJob(object metav1.Object) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(object); IsVolcanoJob(owner) {
		return owner
	}
	return nil
}

// IsVolcanoJob reports whether a reference, which may be nil, names one of Basalt's Jobs.
func IsVolcanoJob(ref *metav1.OwnerReference) bool {
	return ref != nil && ref.Kind == "Job" && ref.APIVersion == vcbatch.SchemeGroupVersion.String()
}
