// Package checker records what the API server and the bus show during a round of faults, and judges the record.
//
// It knows Basalt only by its public contract, and imports none of its code,
// so that a mistake in the services cannot be repeated here.
package checker

import "time"

// History is all that was seen in a round.
type History struct {
	// Changes are in the order of their resource versions, which is the order in which they happened.
	Changes []Change
	// Gaps are the stretches in which a watch was broken, so that some changes may have been missed.
	Gaps []Gap
	// Events are those that the bus holds, or held when its store was wiped.
	Events []Event
	// End is when the record stops.
	End time.Time
}

// Gap is a range of resource versions.
type Gap struct{ After, Until uint64 }

// Change is one state of an object. The fields that are set depend on its kind.
type Change struct {
	Kind, Name, UID string
	Namespace       string `json:",omitzero"`
	Version         uint64
	// Seen is never earlier than the change.
	Seen time.Time
	Gone bool `json:",omitzero"`

	// Phase is that of a pod or a workload, or the state in a node's record. Reason and Message say why a job or a PodGroup waits or has ended.
	Phase, Reason, Message string `json:",omitzero"`
	// Retries is a Job's retryCount, and MinAvailable its gang's size.
	Retries, MinAvailable int64 `json:",omitzero"`
	// Sequence is the number of the latest event of a Job or a JobFlow, and Unsent how many are in its outbox.
	Sequence, Unsent int64 `json:",omitzero"`
	// MilliCPU is what a pod requests or a node offers.
	MilliCPU int64 `json:",omitzero"`
	// Claim is the UID of the claim that a volume is given to.
	Claim string `json:",omitzero"`
	// Queue is that of a pod or a PodGroup.
	Queue string `json:",omitzero"`
	// Foreign is set for the PodGroup of a batch/v1 Job, which lives as long as that Job.
	Foreign bool `json:",omitzero"`
	// QuotesLog is set if a node's record, or a Job's diagnosis, holds LogMark.
	QuotesLog bool `json:",omitzero"`

	Pod  Pod  `json:",omitzero"`
	Job  Job  `json:",omitzero"`
	Node Node `json:",omitzero"`
}

// Pod is what only a pod has.
type Pod struct {
	// Job is its owner's UID, and Run the owner's version, which rises when the whole job restarts.
	Job, Run, Node string
	// BoundAt is in whole seconds, and so never later than the binding.
	BoundAt time.Time `json:",omitzero"`
	// FinishedAt is when its last container ended, as its kubelet says.
	FinishedAt time.Time `json:",omitzero"`
	// Disrupted is set if it is being deleted or evicted, or its node refused it.
	Disrupted bool `json:",omitzero"`
	// Preempted is set if the scheduler has chosen it as a victim.
	Preempted  bool `json:",omitzero"`
	Finalizers int  `json:",omitzero"`
}

// Job is what only a Volcano Job has.
type Job struct {
	// Run is its version.
	Run int64
	// HasPolicies is set if it has lifecycle policies.
	HasPolicies  bool       `json:",omitzero"`
	Incidents    []Incident `json:",omitzero"`
	Attempts     []Attempt  `json:",omitzero"`
	ExcludeNodes []string   `json:",omitzero"`
}

// Incident is a cause that affects a job now, and what is to be done about it.
type Incident struct{ Cause, Action string }

// Attempt is a run that has ended. Action is the restart that followed, and Charge the budget that paid for it.
type Attempt struct {
	Number                 int
	Reason, Action, Charge string
	Diagnosis              Diagnosis `json:",omitzero"`
}

// Diagnosis says why an attempt failed.
type Diagnosis struct {
	Cause, Pod, Node string
	Confirmed        bool
}

// Node is what only a node, or its record, has.
type Node struct {
	Rack, Model string `json:",omitzero"`
	// Marked is set while a health agent reports it as broken.
	Marked bool `json:",omitzero"`
	// Failures are those in its record.
	Failures []NodeFailure `json:",omitzero"`
}

// NodeFailure says how a failure was traced to a node, and whose job met it.
type NodeFailure struct{ Source, Namespace string }

// The kinds that are recorded.
const (
	KindPod        = "Pod"
	KindJob        = "Job"
	KindBatchJob   = "batch/v1 Job"
	KindFlow       = "JobFlow"
	KindGroup      = "PodGroup"
	KindNode       = "Node"
	KindNodeRecord = "NodeRecord"
	KindVolume     = "PersistentVolume"
	KindLease      = "Lease"
)

// How a round must label and mark its nodes, and what its workloads must print, for the checker to know them.
const (
	RackLabel  = "chaos.example/rack"
	ModelLabel = "chaos.example/model"
	// AgentCondition is the condition by which a health agent reports a broken GPU.
	AgentCondition = "GpuMemWatch"
	// LogMark is in every error that a workload prints, and nowhere else.
	LogMark = "confidential"
	// HardwareCause and TransientCause are what those errors say.
	HardwareCause  = "gpu.ecc"
	TransientCause = "service.unavailable"
)

// Event is a CloudEvent that carries a sequence number, or quotes a log.
type Event struct {
	ID, Type string
	// Object is the UID of what it tells of.
	Object    string
	Sequence  int64
	QuotesLog bool `json:",omitzero"`
	// Wiped is set if it was found only in a store that was wiped.
	Wiped bool `json:",omitzero"`
}

// Promise is how a workload would end without faults.
type Promise struct {
	Kind, Name string
	// Phase is the last phase, and Reason, if it is set, why.
	Phase, Reason string
	// Retries is how many retries a Job spends. With MaySpendFewer, that depends on the faults that it meets.
	Retries       int64
	MaySpendFewer bool
	// FreeRestarts is the most failures that its logs may excuse. A fault can keep a log from being read, so there is no least.
	FreeRestarts int
	// MaxDisruptions, if it is set, is that of its FailurePolicy.
	MaxDisruptions int
	// Deadline is the least time from its first pod's binding to a job's failure.
	Deadline time.Duration
	// Logs is set if its logs cannot be read.
	Logs Unreadable
	// OneRack is set if its topology is hard.
	OneRack bool
	// WaitsWith is set if that topology can never be met. It is the reason that the Job must give, and takes the place of Phase.
	WaitsWith string
}

// Unreadable says what happens to whoever reads a log.
type Unreadable string

// The ways in which a log is unreadable. One that hangs answers long after a reader should have given up.
const (
	Refused Unreadable = "refused"
	Hanging Unreadable = "hanging"
)

// Limit is the most CPU that a queue's pods may hold: those of one namespace, those on one model of node, or all.
type Limit struct {
	Queue, Namespace, Model string
	MilliCPU                int64
}

// Outage is a time for which history was kept down. The Job was submitted after it began.
type Outage struct {
	Job   string
	Until time.Time
}

// Rules are what a history is judged by.
type Rules struct {
	Promises []Promise
	Limits   []Limit
	// ForbiddenUntil holds, for queues that admit none of their work at first, the resource version from which they do.
	ForbiddenUntil map[string]uint64
	// FairQueue has nodes of its own and work of one priority, so that only past use could lead to a preemption in it.
	FairQueue string
	// PartialGang is how long a gang may hold nodes while below its minimum, beside the time without a leader.
	PartialGang time.Duration
	// Resumed are the times at which a scheduler woke after losing its lease. A bind that was in flight may then land.
	Resumed        []time.Time
	HistoryOutages []Outage
}

// inGap reports whether changes just before a version may have been missed.
func (h History) inGap(version uint64) bool {
	return h.gapWithin(version, version)
}

func (h History) gapWithin(first, last uint64) bool {
	for _, gap := range h.Gaps {
		if gap.After < last && first <= gap.Until {
			return true
		}
	}
	return false
}

// Latest returns the last state of each object of a kind, whether or not it still exists, by UID.
func (h History) Latest(kind string) map[string]Change {
	latest := map[string]Change{}
	for _, change := range h.Changes {
		if change.Kind == kind {
			latest[change.UID] = change
		}
	}
	return latest
}

func (c Change) isWorkload() bool {
	return c.Kind == KindJob || c.Kind == KindBatchJob || c.Kind == KindFlow
}

// Ended reports whether a pod or a workload is in a final phase.
func (c Change) Ended() bool {
	switch c.Phase {
	case "Succeeded", "Completed", "Succeed", "Failed", "Terminated":
		return true
	}
	return false
}
