package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"
)

// JobTemplate is the spec of a Job that a JobFlow can name as a step.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=jobtemplates,shortName=jt
// +kubebuilder:subresource:status
type JobTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   vcbatch.JobSpec          `json:"spec,omitempty"`
	Status vcflow.JobTemplateStatus `json:"status,omitempty"`
}

// JobTemplateList is a list of JobTemplates.
//
// +kubebuilder:object:root=true
type JobTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []JobTemplate `json:"items"`
}
