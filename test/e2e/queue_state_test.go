package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/test/harness"
)

func queueCreate(e *harness.Env, name, parent string) *scheduling.Queue {
	e.T.Helper()
	queue := &scheduling.Queue{ObjectMeta: metav1.ObjectMeta{Name: e.Unique(name)}, Spec: vcscheduling.QueueSpec{Parent: parent}}
	e.Create(queue)
	queueAwait(e, vcscheduling.QueueStateOpen, queue)
	return queue
}

func queueAwait(e *harness.Env, state vcscheduling.QueueState, queues ...*scheduling.Queue) {
	e.T.Helper()
	for _, queue := range queues {
		e.Await(queue, "to be "+string(state), func() bool { return queue.Status.State == state })
	}
}

// queueCommand sends a Command and waits until it has been dealt with.
func queueCommand(e *harness.Env, queue *scheduling.Queue, action vcbus.Action) {
	e.T.Helper()
	command := &bus.Command{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "command-"}, Action: string(action),
		Target: metav1.NewControllerRef(queue, scheduling.GroupVersion().WithKind("Queue")),
	}
	e.Create(command)
	e.AwaitGone(command)
}

func TestClosingAQueueCascadesAndOpeningRestores(t *testing.T) {
	e := flowEnv(t)
	parent := queueCreate(e, "parent", "")
	busy, shut := queueCreate(e, "busy", parent.Name), queueCreate(e, "shut", parent.Name)
	if parent.Spec.Parent != "root" {
		t.Errorf("the parent defaults to %q", parent.Spec.Parent)
	}
	job := e.Job("a").Queue(busy.Name).Task("main", 1).RunFor("forever").Create()
	e.Await(busy, "to count the Job and its CPU", func() bool { return busy.Status.Running == 1 && busy.Status.Allocated.Cpu().Value() == 1 })

	queueCommand(e, shut, vcbus.CloseQueueAction)
	queueCommand(e, parent, vcbus.CloseQueueAction)
	queueAwait(e, vcscheduling.QueueStateClosed, parent, shut)
	queueAwait(e, vcscheduling.QueueStateClosing, busy)
	if busy.Annotations["volcano.sh/closed-by-parent"] != "true" {
		t.Errorf("the annotations are %v", busy.Annotations)
	}
	e.Exit(e.AwaitPods("a", 1, corev1.PodRunning)[0], 0)
	e.AwaitPhase(job, vcbatch.Completed)
	queueAwait(e, vcscheduling.QueueStateClosed, busy)

	queueCommand(e, shut, vcbus.OpenQueueAction)
	queueCommand(e, parent, vcbus.OpenQueueAction)
	queueAwait(e, vcscheduling.QueueStateOpen, parent, busy)
	e.Await(busy, "to lose its mark", func() bool { return busy.Annotations["volcano.sh/closed-by-parent"] == "" })
	e.Await(shut, "to stay closed, and forget its Commands", func() bool {
		return shut.Status.State == vcscheduling.QueueStateClosed && len(shut.Status.Commands) == 0
	})
}

func TestCommandWithoutATargetIsRemovedWithAnEvent(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	job := e.Job("a").Task("main", 1).Create()
	var commands []*bus.Command
	for _, name := range []string{"missing", job.Name} {
		command := &bus.Command{ObjectMeta: e.Meta("abort-" + name), Action: string(vcbus.AbortJobAction), Target: &metav1.OwnerReference{
			APIVersion: batch.GroupVersion().String(), Kind: "Job", Name: name, UID: "of-an-earlier-job",
		}}
		e.Create(command)
		commands = append(commands, command)
	}
	for i, text := range []string{`Job "missing" does not exist`, `Job "a" has been replaced`} {
		e.AwaitGone(commands[i])
		e.AwaitEvent(commands[i].Name, "TargetNotFound", text)
	}
	e.AwaitPhase(job, vcbatch.Pending)
}
