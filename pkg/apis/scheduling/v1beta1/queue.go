package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"
)

// Queue is a share of the cluster, in a tree of shares.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=queues,scope=Cluster,shortName=q;queue-v1beta1
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="PARENT",type=string,JSONPath=`.spec.parent`
// +kubebuilder:printcolumn:name="STATE",type=string,JSONPath=`.status.state`
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   vcscheduling.QueueSpec `json:"spec,omitempty"`
	Status QueueStatus            `json:"status,omitempty"`
}

// QueueStatus is Volcano's status and the queue's share. The scheduler writes
// Allocated and Share; the controller writes the rest.
type QueueStatus struct {
	vcscheduling.QueueStatus `json:",inline"`

	// Share is what the queue is entitled to now. What it uses beyond that is borrowed.
	Share corev1.ResourceList `json:"share,omitempty"`
	// Reason and Message say why the queue is not Open, or what the controller cannot do for it.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Commands are those that have been carried out and may not have been deleted yet.
	Commands []types.UID `json:"commands,omitempty"`
}

// QueueList is a list of Queues.
//
// +kubebuilder:object:root=true
type QueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Queue `json:"items"`
}
