package plan

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// Decisions are what the caller of Pass must do.
type Decisions struct {
	Preparations []Preparation
	// Cancellations are preparations to stop. Prepared must still be called for each.
	Cancellations []Ticket
	Bindings      []Binding
	Evictions     []Eviction
	// Cleanups are writes whose outcome the planner need not be told.
	Cleanups      []Step
	Groups        []GroupUpdate
	Notices       []Notice
	Kept          []KeptPod
	Announcements []Announcement
	PastUse       []PastUseUpdate
	// WakeAt is when to call Pass again if nothing happens first. It is zero if there is no need.
	WakeAt time.Time
}

// OnlyCounts reports whether there is nothing to do but update counts.
func (d *Decisions) OnlyCounts() bool {
	return len(d.Preparations)+len(d.Bindings)+len(d.Evictions)+len(d.Notices)+len(d.Announcements) == 0 &&
		!slices.ContainsFunc(d.Groups, func(update GroupUpdate) bool { return update.Urgency != Eventually })
}

// Ticket names a piece of work whose outcome the planner must be told.
type Ticket uint64

// Step is a write that kube-scheduler's plugins make.
type Step func(context.Context) error

// Preparation gets a gang's volumes and devices ready. Its steps may run at once. Report to Prepared.
type Preparation struct {
	Ticket Ticket
	Steps  []Step
}

// Binding puts pods on nodes. Report to Bound.
type Binding struct {
	Ticket Ticket
	Pods   []Assignment
	// Together means that the pods are of no use without each other: after one fails, skip the rest.
	Together bool
	// DryRunFirst asks for a dry run of every bind first, because one was refused before.
	DryRunFirst bool
	// Confirm, if set, is a PodGroup to read afresh first. If its minimum
	// has changed, give the new one to RefreshGroup and skip every pod.
	Confirm *scheduling.PodGroup
}

// Assignment is a pod and its node.
type Assignment struct {
	Pod  *corev1.Pod
	Node string
	// Annotations are for the bind to put on the pod.
	Annotations map[string]string
}

// The outcomes of a bind that are not refusals.
var (
	// ErrSkipped means that the bind was not tried.
	ErrSkipped = errors.New("not tried")
	// ErrGone means that the pod no longer waits for a node.
	ErrGone = errors.New("the pod is gone or bound elsewhere")
)

// Eviction takes pods away, all of them or none. Report to Evicted.
type Eviction struct {
	Ticket Ticket
	// Cause is the value of the pods' evicted-for annotation.
	Cause   string
	Message string
	Pods    []*corev1.Pod
	// Record, if set, must be written before any pod is touched.
	Record *GroupUpdate
	// Abandoned means that the pods stay, and only the annotation must go.
	Abandoned bool
}

// GroupUpdate is a new status for a PodGroup.
type GroupUpdate struct {
	Group   *scheduling.PodGroup
	Status  GroupStatus
	Urgency Urgency
	// ConditionChanged is set if the status has another type of condition than the last one had.
	ConditionChanged bool
	// Members is how many members the gang needs or has, and Unplaced how many of those lack a node.
	Members, Unplaced int
}

// Urgency says how soon a status must be written.
type Urgency int

// The degrees of urgency.
const (
	// Eventually is for counts.
	Eventually Urgency = iota
	// Soon is for what people read.
	Soon
	// AtOnce is for an admission, which a controller waits for.
	AtOnce
)

// Notice says why a pod has no node.
type Notice struct {
	Pod *corev1.Pod
	// Reason is Unschedulable only if more nodes, or other volumes, would help.
	Reason  string
	Message string
	// Held is set if the pod has room, and is Unschedulable only so that autoscalers keep that node.
	Held bool
}

// Announcement is something that has happened to a gang, for the bus and the metrics.
type Announcement struct {
	Verb events.Verb
	// Group is nil for a pod that has none.
	Group *scheduling.PodGroup
	Queue string
	// Pods is how many were bound, were evicted, or would fit.
	Pods            int
	Reason, Message string
	// Remaining is how many pods keep their nodes after an eviction.
	Remaining int
	// Distinction tells this apart from other announcements of the same verb and group.
	Distinction string
	// Waited and Took are set when a gang is first scheduled: the time from its
	// creation to the choice of its nodes, and from then until the last bind.
	Waited, Took time.Duration
}
