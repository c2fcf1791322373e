package scheduler

import (
	"context"
	"log/slog"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/services/scheduler/plan"
	"github.com/basalt-sh/basalt/test/harness"
)

// lead runs the scheduler in this process, so that a test can reach its inbox.
func lead(t *testing.T, sandbox *harness.Sandbox) *leader {
	o, definition, made := &options{}, Definition(), make(chan *leader, 1)
	definition.Flags = o.addFlags
	definition.Setup = func(_ context.Context, rt *service.Runtime) error {
		s, err := newLeader(rt, o)
		if err != nil {
			return err
		}
		made <- s
		return rt.Manager.Add(s)
	}
	args := []string{"--kubeconfig=" + sandbox.Dir.Kubeconfig("scheduler"), "--nats-url=" + sandbox.NATSURL, "--http-addr=127.0.0.1:0"}
	ended := make(chan error, 1)
	go func() { ended <- service.Run(t.Context(), definition, args, slog.New(slog.DiscardHandler)) }()
	select {
	case err := <-ended:
		t.Fatal(err)
		return nil
	case s := <-made:
		t.Cleanup(func() {
			if err := <-ended; err != nil {
				t.Error(err)
			}
		})
		return s
	}
}

func TestAnObjectThatPanicsThePlannerHarmsOnlyItself(t *testing.T) {
	sandbox := harness.Start(t, harness.Options{Services: []string{"admission", "controller"}})
	s, e := lead(t, sandbox), sandbox.NewEnv(t)
	e.AddNodes(1, "cpu=3")
	running := e.Job("running").Task("w", 2).RunFor(sim.Forever).Create()
	e.AwaitPhase(running, vcbatch.Running)
	bad := e.Group("bad", vcscheduling.PodGroupSpec{MinMember: 1})

	var previous *loop
	nextLoop := func() *loop {
		e.Eventually("a new loop", func() bool { l := s.current.Load(); return l != nil && l != previous })
		previous = s.current.Load()
		return previous
	}
	for _, object := range slices.Repeat([]metav1.Object{bad, e.Pod("running-w-0")}, strikes) {
		l := nextLoop()
		l.inbox.post(func(*plan.Planner) { l.present(object, func(metav1.Object) { panic("a bug") }) })
	}
	nextLoop()
	member := e.Member("bad", "member")
	e.AwaitGroupReason(bad, reasonSetAside, "left out")

	e.AwaitPhase(e.Job("fits").Task("w", 1).Create(), vcbatch.Completed)
	// The new planner knows what the old one had placed, the pod that is set aside too.
	e.AwaitGroupReason(e.GroupOf(e.Job("too-large").Task("w", 2).Create()), plan.ReasonNotEnoughResources, "")
	if e.Get(running); running.Status.Running != 2 || running.Status.Attempt != 1 || e.CountBound("member") != 0 {
		t.Errorf("the running job has %+v, and %d pods of the bad group are bound", running.Status, e.CountBound("member"))
	}

	e.Delete(bad)
	e.Group("bad", vcscheduling.PodGroupSpec{MinMember: 1})
	e.AwaitBound(member)
}
