// Package queue keeps the state and the counts of Queues, carries out their Commands, and removes Commands that have no target.
package queue

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

const (
	rootQueue = "root"
	// closedByParentAnnotation is "true" on a queue that opens again when its parent does.
	closedByParentAnnotation = "volcano.sh/closed-by-parent"
)

// The reasons why a queue is not Open.
const (
	reasonClosed         = "Closed"
	reasonClosedByParent = "ClosedByParent"
	reasonDraining       = "PodGroupsRemain"
)

// counts holds the number of a queue's PodGroups in each phase.
type counts map[vcscheduling.PodGroupPhase]int32

// plan is what one queue should become.
type plan struct {
	queue          *scheduling.Queue
	status         scheduling.QueueStatus
	closedByParent bool
	// closedItself is set if the queue stays closed whatever its parent does.
	closedItself bool
	// results are the Commands that this status carries out or refuses.
	results []result
	// spent are the Commands that the stored status has recorded, which may therefore go.
	spent []*bus.Command
}

// result is what came of a Command. An empty refusal means that it was carried out.
type result struct {
	command *bus.Command
	refusal string
}

// tree holds each queue's plan, by name.
type tree map[string]*plan

// decide plans all queues at once, parents first, so that Commands for a parent and its child take effect in their order.
func decide(queues []scheduling.Queue, groups map[string]counts, commands []bus.Command) []*plan {
	t := make(tree, len(queues))
	plans := make([]*plan, len(queues))
	for i := range queues {
		queue := &queues[i]
		plans[i] = &plan{queue: queue, status: *queue.Status.DeepCopy(), closedItself: closedItself(queue)}
		plans[i].status.Commands = nil
		t[queue.Name] = plans[i]
	}
	for _, command := range inOrder(commands) {
		if p := t[command.Target.Name]; p != nil && matches(command, p.queue.UID) {
			t.obey(p, command)
		}
	}
	for _, p := range plans {
		p.settle(t.closedAncestor(p), groups[p.queue.Name])
	}
	slices.SortFunc(plans, func(a, b *plan) int {
		return cmp.Or(cmp.Compare(len(t.ancestors(a)), len(t.ancestors(b))), cmp.Compare(a.queue.Name, b.queue.Name))
	})
	return plans
}

func isClosed(state vcscheduling.QueueState) bool {
	return state == vcscheduling.QueueStateClosed || state == vcscheduling.QueueStateClosing
}

func markedClosedByParent(queue *scheduling.Queue) bool {
	return queue.Annotations[closedByParentAnnotation] == "true"
}

func closedItself(queue *scheduling.Queue) bool {
	return queue.Name != rootQueue && isClosed(queue.Status.State) && !markedClosedByParent(queue)
}

func targetsQueue(command *bus.Command) bool {
	return command.Target != nil && command.Target.Kind == "Queue"
}

// matches reports whether a Command means the object of its target's name that has this UID.
func matches(command *bus.Command, uid types.UID) bool {
	return command.Target.UID == "" || command.Target.UID == uid
}

// inOrder returns the Commands for Queues, oldest first. Creation times are
// whole seconds, so resource versions, which are decimal numbers, break ties.
func inOrder(commands []bus.Command) []*bus.Command {
	var ordered []*bus.Command
	for i := range commands {
		if targetsQueue(&commands[i]) {
			ordered = append(ordered, &commands[i])
		}
	}
	slices.SortFunc(ordered, func(a, b *bus.Command) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	return ordered
}

// obey carries out a Command, unless the stored status says that it has been.
func (t tree) obey(p *plan, command *bus.Command) {
	p.status.Commands = append(p.status.Commands, command.UID)
	if slices.Contains(p.queue.Status.Commands, command.UID) {
		p.spent = append(p.spent, command)
		return
	}
	refusal := t.refusal(p, vcbus.Action(command.Action))
	if refusal == "" {
		p.closedItself = vcbus.Action(command.Action) == vcbus.CloseQueueAction
	}
	p.results = append(p.results, result{command, refusal})
}

func (t tree) refusal(p *plan, action vcbus.Action) string {
	switch action {
	case vcbus.CloseQueueAction:
		if p.queue.Name == rootQueue {
			return "the root queue cannot be closed"
		}
	case vcbus.OpenQueueAction:
		if ancestor := t.closedAncestor(p); ancestor != "" {
			return fmt.Sprintf("queue %s above it is closed; open that first", ancestor)
		}
	default:
		return fmt.Sprintf("action %.64q does not apply to a Queue; use OpenQueue or CloseQueue", action)
	}
	return ""
}

// ancestors returns the queues above one, nearest first. It stops at a missing parent or a loop.
func (t tree) ancestors(p *plan) []*plan {
	var above []*plan
	for next := t[p.queue.Spec.Parent]; next != nil && next != p && !slices.Contains(above, next); next = t[next.queue.Spec.Parent] {
		above = append(above, next)
	}
	return above
}

// closedAncestor names the highest queue whose closing has closed this one, or is "".
func (t tree) closedAncestor(p *plan) string {
	for _, ancestor := range slices.Backward(t.ancestors(p)) {
		if ancestor.closedItself && p.queue.Name != rootQueue {
			return ancestor.queue.Name
		}
	}
	return ""
}

// settle fills in the counts, and the state that follows from them and from who closed the queue.
func (p *plan) settle(closedAncestor string, groups counts) {
	s := &p.status
	s.Pending = groups[vcscheduling.PodGroupPending] + groups[""]
	s.Inqueue, s.Running = groups[vcscheduling.PodGroupInqueue], groups[vcscheduling.PodGroupRunning]
	s.Unknown, s.Completed = groups[vcscheduling.PodGroupUnknown], groups[vcscheduling.PodGroupCompleted]

	p.closedByParent = !p.closedItself && closedAncestor != ""
	switch {
	case p.closedItself:
		s.Reason, s.Message = reasonClosed, "it takes no new work until an OpenQueue Command"
	case p.closedByParent:
		s.Reason, s.Message = reasonClosedByParent, fmt.Sprintf("it takes no new work until queue %s opens", closedAncestor)
	default:
		s.State, s.Reason, s.Message = vcscheduling.QueueStateOpen, "", ""
		return
	}
	s.State = vcscheduling.QueueStateClosed
	if s.Pending+s.Inqueue+s.Running+s.Unknown+s.Completed > 0 {
		s.State, s.Reason = vcscheduling.QueueStateClosing, reasonDraining
		s.Message += ", and is Closed once its PodGroups are gone"
	}
}
