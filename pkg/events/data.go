package events

import "time"

// Data is what an event carries: a *Signal, *Incident, *Job, *Gang, *Flow, *Node or *Heartbeat.
type Data interface {
	// Noun returns the noun of the events that carry this data.
	Noun() Noun
	// About returns the object whose namespace and name are in the subject.
	About() ObjectRef
	// Workload returns the UID of the workload whose story the event belongs to, if there is one.
	Workload() string
}

// NewData returns empty data of the type that a noun's events carry, or nil for an unknown noun.
func NewData(noun Noun) Data {
	switch noun {
	case NounSignal:
		return &Signal{}
	case NounIncident:
		return &Incident{}
	case NounJob:
		return &Job{}
	case NounGang:
		return &Gang{}
	case NounFlow:
		return &Flow{}
	case NounNode:
		return &Node{}
	case NounHeartbeat:
		return &Heartbeat{}
	}
	return nil
}

// ObjectRef names a Kubernetes object.
type ObjectRef struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
}

// Origin is where a signal was read.
type Origin string

// The origins.
const (
	OriginEvent      Origin = "event"
	OriginWaiting    Origin = "waiting"
	OriginTerminated Origin = "terminated"
	OriginPod        Origin = "pod"
	OriginNode       Origin = "node"
)

// Signal is one classified observation about an object. It is evidence, not a verdict.
type Signal struct {
	// Cause is a stable slug such as volume.claim-unbound.
	Cause string `json:"cause"`
	Class Class  `json:"class"`
	// Reason and Message are Kubernetes' own words.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Count is how many times Kubernetes has seen it.
	Count  int32  `json:"count"`
	Origin Origin `json:"origin"`
	// Object is the pod, claim, node or owner that was observed.
	Object ObjectRef `json:"object"`
	// Owner is the controller of Object.
	Owner *ObjectRef `json:"owner,omitempty"`
	// Container is set when the signal is about one container of a pod.
	Container string `json:"container,omitempty"`
	// Node is where the pod is bound.
	Node string `json:"node,omitempty"`
	// ObservedAt is when Kubernetes last saw it. A repeat by eventwatch leaves it unchanged.
	ObservedAt time.Time `json:"observedAt,omitzero"`
}

// Incident.Labels is a pointer so that Incident stays comparable, as it was released.

// Incident is a cause that affects a workload.
type Incident struct {
	// Object is the workload.
	Object  ObjectRef `json:"object"`
	Cause   string    `json:"cause"`
	Class   Class     `json:"class"`
	Message string    `json:"message,omitempty"`
	// Pods is how many pods are affected.
	Pods  int32     `json:"pods"`
	Since time.Time `json:"since"`
	// Deadline is when Action is due. It is absent when the action is Wait.
	Deadline time.Time `json:"deadline,omitzero"`
	// Action is Wait, Retry or Fail.
	Action string `json:"action"`
	// Interrupted is true if the incident was resolved only because its pods went, as when the job failed or restarted.
	// The cause was not seen to clear.
	Interrupted bool `json:"interrupted,omitempty"`
	// Queue is that of a Volcano Job.
	Queue string `json:"queue,omitempty"`
	// Labels are those of a Volcano Job. A step of a flow has the flow's labels too.
	Labels *map[string]string `json:"labels,omitempty"`
}

// Job is the state of a job just after something happened to it.
// Only job.diagnosed and job.ended are about other operators' workloads, and they have no queue or usage.
type Job struct {
	Object ObjectRef `json:"object"`
	Queue  string    `json:"queue,omitempty"`
	Phase  string    `json:"phase,omitempty"`
	// Reason is a cause slug when a cause is behind the event.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Attempt is the number of the current run, from 1.
	Attempt int32 `json:"attempt,omitempty"`
	// Retries is how much of maxRetry is spent.
	Retries int32 `json:"retries"`
	// Succeeded and Failed count the pods of the current run.
	Succeeded int32 `json:"succeeded"`
	Failed    int32 `json:"failed"`
	// Diagnosis is set on job.restarted, job.failed, job.diagnosed and job.ended, if a pod's ending is behind the event.
	Diagnosis *Diagnosis `json:"diagnosis,omitempty"`
	// By says who restarted, suspended, terminated or completed the job, if someone did. A suspension by annotation has none.
	By *Actor `json:"by,omitempty"`
	// JobDetails is nil on job.rejected, and on events before the final one that had to wait long for the bus.
	*JobDetails
}

// Actor is who stopped or restarted a job. No user can choose it.
type Actor struct {
	// Kind is User, Gang for one that preempted the job, or LifecyclePolicy.
	Kind string `json:"kind"`
	// Name is the user's, the gang's NAMESPACE/NAME, or the event that the policy took.
	Name string `json:"name"`
	// Queue is that of a gang.
	Queue string `json:"queue,omitempty"`
}

// Diagnosis is the one ending that explains why an attempt failed.
type Diagnosis struct {
	// Cause is a stable slug such as gpu.ecc.
	Cause string `json:"cause"`
	// Blame is hardware, transient, victim, resources, workload or unknown.
	Blame string `json:"blame"`
	// Pod, Container and Node are the culprit's.
	Pod       string `json:"pod,omitempty"`
	Container string `json:"container,omitempty"`
	Node      string `json:"node,omitempty"`
	// Evidence is text from the workload's log. It is absent unless the controller is allowed to publish it.
	Evidence string `json:"evidence,omitempty"`
	// Victims is how many other pods ended because of the culprit.
	Victims int32 `json:"victims"`
}

// Gang is a scheduling decision about a PodGroup.
type Gang struct {
	// Object is the PodGroup.
	Object ObjectRef `json:"object"`
	// Owner is the PodGroup's controller.
	Owner     *ObjectRef `json:"owner,omitempty"`
	Queue     string     `json:"queue,omitempty"`
	MinMember int32      `json:"minMember"`
	// Pods is how many pods were bound, were evicted, or would fit.
	Pods int32 `json:"pods"`
	// Remaining is how many pods keep their nodes. Only gang.preempted has it, and not from an older scheduler.
	Remaining *int32 `json:"remaining,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Message   string `json:"message,omitempty"`
	*Submission
}

// Flow is the state of a JobFlow just after something happened to it.
type Flow struct {
	Object ObjectRef `json:"object"`
	// Step is the step that failed the flow.
	Step    string `json:"step,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	*Submission
}

// Node says that the scheduler avoids a node, or uses it again.
type Node struct {
	Object  ObjectRef `json:"object"`
	Cause   string    `json:"cause,omitempty"`
	Message string    `json:"message,omitempty"`
	// Until is the end of the cool-down of an avoided node.
	Until time.Time `json:"until,omitzero"`
}

// Heartbeat says that eventwatch has published all that it saw before the event's time.
type Heartbeat struct {
	// Namespaces are the ones that eventwatch is limited to. Empty means all.
	Namespaces []string `json:"namespaces,omitempty"`
}

// Noun implements Data.
func (*Signal) Noun() Noun { return NounSignal }

// About implements Data.
func (s *Signal) About() ObjectRef { return s.Object }

// Workload implements Data.
func (s *Signal) Workload() string { return uidOf(s.Owner) }

// Noun implements Data.
func (*Incident) Noun() Noun { return NounIncident }

// About implements Data.
func (i *Incident) About() ObjectRef { return i.Object }

// Workload implements Data.
func (i *Incident) Workload() string { return i.Object.UID }

// Noun implements Data.
func (*Job) Noun() Noun { return NounJob }

// About implements Data.
func (j *Job) About() ObjectRef { return j.Object }

// Workload implements Data.
func (j *Job) Workload() string { return j.Object.UID }

// Noun implements Data.
func (*Gang) Noun() Noun { return NounGang }

// About returns the gang's Job, if it belongs to one, so that one subject
// filter follows a job's whole story. Otherwise it returns the PodGroup.
func (g *Gang) About() ObjectRef {
	if g.Owner != nil && g.Owner.Kind == "Job" && g.Owner.APIVersion == "batch.volcano.sh/v1alpha1" {
		job := *g.Owner
		job.Namespace = g.Object.Namespace
		return job
	}
	return g.Object
}

// Workload implements Data.
func (g *Gang) Workload() string { return uidOf(g.Owner) }

// Noun implements Data.
func (*Flow) Noun() Noun { return NounFlow }

// About implements Data.
func (f *Flow) About() ObjectRef { return f.Object }

// Workload implements Data.
func (f *Flow) Workload() string { return f.Object.UID }

// Noun implements Data.
func (*Node) Noun() Noun { return NounNode }

// About implements Data.
func (n *Node) About() ObjectRef { return n.Object }

// Workload implements Data.
func (*Node) Workload() string { return "" }

// Noun implements Data.
func (*Heartbeat) Noun() Noun { return NounHeartbeat }

// About implements Data.
func (*Heartbeat) About() ObjectRef { return ObjectRef{} }

// Workload implements Data.
func (*Heartbeat) Workload() string { return "" }

func uidOf(ref *ObjectRef) string {
	if ref == nil {
		return ""
	}
	return ref.UID
}
