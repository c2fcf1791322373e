package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FailurePolicy says how long a workload may be stuck for each cause, and what happens then.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=failurepolicies,shortName=fp
type FailurePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FailurePolicySpec `json:"spec,omitempty"`
}

// FailurePolicySpec is one layer of rules. The cluster's rules and the built-in ones come after it.
type FailurePolicySpec struct {
	// MaxDisruptions is how many restarts the infrastructure may cause before the job fails.
	// The budget refills after an hour of healthy running.
	// +kubebuilder:validation:Minimum=0
	MaxDisruptions *int32 `json:"maxDisruptions,omitempty"`
	// Rules are tried in order, and the first match wins.
	Rules []FailureRule `json:"rules,omitempty"`
}

// FailureRule matches a signal when every matcher that is set matches it.
type FailureRule struct {
	// Cause is a cause slug, or a prefix followed by "*".
	Cause string `json:"cause,omitempty"`
	// Class is recoverable, disruption, unrecoverable or unknown.
	Class string `json:"class,omitempty"`
	// Reason is the reason of the Event, container state or pod condition.
	Reason string `json:"reason,omitempty"`
	// Message is a regular expression that is searched for in the signal's message.
	Message string `json:"message,omitempty"`
	// Timeout is a duration such as "90s". It is a string so that one unparsable
	// value cannot stop the other policies from being listed.
	Timeout string `json:"timeout,omitempty"`
	// Action is taken when the timeout has passed.
	Action Action `json:"action"`
}

// Action is what happens when an incident reaches its deadline.
type Action string

// The actions of a FailureRule.
const (
	// ActionWait shows the incident and sets no deadline.
	ActionWait Action = "Wait"
	// ActionRetry replaces the affected pods, from the disruption budget.
	ActionRetry Action = "Retry"
	// ActionFail ends the job.
	ActionFail Action = "Fail"
)

// FailurePolicyList is a list of FailurePolicies.
//
// +kubebuilder:object:root=true
type FailurePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []FailurePolicy `json:"items"`
}
