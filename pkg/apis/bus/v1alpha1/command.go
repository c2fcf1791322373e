package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Command asks for one action on a Job or a Queue. It is carried out once and then deleted.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=commands
type Command struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Action string `json:"action,omitempty"`
	// Target is a Queue, or a Job in the Command's namespace.
	Target  *metav1.OwnerReference `json:"target,omitempty"`
	Reason  string                 `json:"reason,omitempty"`
	Message string                 `json:"message,omitempty"`
}

// CommandList is a list of Commands.
//
// +kubebuilder:object:root=true
type CommandList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Command `json:"items"`
}
