package controller

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// trim drops from cached objects the bulky fields that no reconciler reads.
// Cached pods and nodes are therefore only ever patched, never updated.
func trim(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	switch object := object.(type) {
	case *corev1.Pod:
		delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
		spec := &object.Spec
		spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints, spec.SecurityContext = nil, nil, nil, nil
		for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i, container := range containers {
				containers[i] = corev1.Container{Name: container.Name, Image: container.Image, Resources: container.Resources, RestartPolicy: container.RestartPolicy}
			}
		}
		for i := range spec.Volumes {
			spec.Volumes[i].Projected = nil
		}
		for _, statuses := range [][]corev1.ContainerStatus{object.Status.InitContainerStatuses, object.Status.ContainerStatuses} {
			for i := range statuses {
				statuses[i].VolumeMounts, statuses[i].Resources, statuses[i].AllocatedResources, statuses[i].User = nil, nil, nil, nil
			}
		}
	case *corev1.Node:
		object.Status.Images = nil
	}
	return object, nil
}
