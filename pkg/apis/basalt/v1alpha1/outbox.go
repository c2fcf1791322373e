package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Outbox holds an object's lifecycle events from the status write that causes them until the bus has them.
type Outbox struct {
	// Sequence is the number of the object's latest event.
	Sequence int64 `json:"sequence,omitempty"`
	// Unsent are the events that the bus may not have yet, oldest first.
	Unsent []UnsentEvent `json:"unsent,omitempty"`
}

// UnsentEvent is enough to publish the same event again.
type UnsentEvent struct {
	Sequence int64            `json:"sequence"`
	Noun     string           `json:"noun"`
	Verb     string           `json:"verb"`
	Time     metav1.MicroTime `json:"time"`
	// Data is the event's data as JSON.
	Data string `json:"data"`
}
