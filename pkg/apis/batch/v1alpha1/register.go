// Package v1alpha1 holds Job and CronJob: Volcano's specs, with Basalt's status fields beside Volcano's.
//
// +kubebuilder:object:generate=true
// +groupName=batch.volcano.sh
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion returns the API group and version of this package's kinds.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "batch.volcano.sh", Version: "v1alpha1"}
}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &Job{}, &JobList{}, &CronJob{}, &CronJobList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
