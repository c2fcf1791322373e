package scheduler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/service"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/plan"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

const (
	// bindWorkers is how many binds are in flight at once. So many let the API server batch its
	// commits and watch events, and still fit the queue that its fairness gives one client.
	bindWorkers = 256
	// requestTimeout bounds one write.
	requestTimeout = 30 * time.Second
	// serverErrorTries is how often a bind meets an error of the server, such as a webhook that is down, before it counts as refused.
	serverErrorTries = 3
	// finishWithin is how long, on shutdown, a gang whose binds have begun has to finish.
	finishWithin = 3 * time.Second
)

// binder binds pods in the order in which they were planned, so that few gangs are ever partly bound.
type binder struct {
	*loop
	queue workqueue.TypedInterface[bindTask]
}

// bindRun is one go through the pods of a Binding.
type bindRun struct {
	plan.Binding
	dry             bool
	outcomes        []error
	left            atomic.Int64
	begun, hopeless atomic.Bool
}

type bindTask struct {
	run   *bindRun
	index int
}

func newBinder(l *loop) *binder {
	return &binder{loop: l, queue: workqueue.NewTyped[bindTask]()}
}

func (b *binder) start(ctx context.Context) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		b.queue.ShutDown()
		time.AfterFunc(finishWithin, cancel)
	})
	for range bindWorkers {
		b.workers.Go(func() {
			for task, closed := b.queue.Get(); !closed; task, closed = b.queue.Get() {
				if ctx.Err() == nil || task.run.begun.Load() {
					b.work(lingering, task)
				}
				b.queue.Done(task)
			}
		})
	}
}

func (b *binder) submit(ctx context.Context, binding plan.Binding) {
	if binding.Confirm == nil {
		b.enqueue(binding, binding.DryRunFirst)
		return
	}
	b.workers.Go(func() {
		if b.confirm(ctx, binding.Confirm) {
			b.enqueue(binding, false)
		} else {
			b.report(binding, skipped(len(binding.Pods)))
		}
	})
}

// confirm reports whether a PodGroup's minimum is still as the planner knows it, and tells the planner if not.
func (b *binder) confirm(ctx context.Context, known *scheduling.PodGroup) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	live := &scheduling.PodGroup{}
	if err := b.rt.Manager.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(known), live); err != nil || live.UID != known.UID {
		// The watch has yet to show that, or the API server is away. Do not ask again at once.
		service.Pause(ctx, 250*time.Millisecond)
		return false
	}
	if live.Spec.MinMember == known.Spec.MinMember && equality.Semantic.DeepEqual(live.Spec.MinTaskMember, known.Spec.MinTaskMember) {
		return true
	}
	b.inbox.post(func(p *plan.Planner) { p.RefreshGroup(live) })
	return false
}

func skipped(count int) []error {
	outcomes := make([]error, count)
	for i := range outcomes {
		outcomes[i] = plan.ErrSkipped
	}
	return outcomes
}

func (b *binder) enqueue(binding plan.Binding, dry bool) {
	run := &bindRun{Binding: binding, dry: dry, outcomes: skipped(len(binding.Pods))}
	run.left.Store(int64(len(binding.Pods)))
	for i := range binding.Pods {
		b.queue.Add(bindTask{run, i})
	}
}

func (b *binder) work(ctx context.Context, task bindTask) {
	run, assignment := task.run, task.run.Pods[task.index]
	if !run.hopeless.Load() {
		run.begun.Store(true)
		b.starts.Note(time.Now())
		err := b.bind(ctx, assignment, run.dry)
		switch {
		case err != nil:
			run.outcomes[task.index] = err
			run.hopeless.Store(run.Together)
			if !errors.Is(err, plan.ErrGone) {
				b.metrics.refusals.Inc()
				b.rt.Log.Warn("a bind was refused", "pod", client.ObjectKeyFromObject(assignment.Pod), "node", assignment.Node, "error", err)
			}
		case !run.dry:
			run.outcomes[task.index] = nil
			b.metrics.bound.Inc()
			b.reports.scheduled(assignment)
		}
	}
	switch {
	case run.left.Add(-1) > 0:
	case run.dry && !run.hopeless.Load():
		b.enqueue(run.Binding, false)
	default:
		b.report(run.Binding, run.outcomes)
	}
}

func (b *binder) report(binding plan.Binding, outcomes []error) {
	b.inbox.post(func(p *plan.Planner) { p.Bound(binding.Ticket, outcomes) })
}

// bind returns only once it is known whether the pod is on the node, since its room must not be given away before.
func (b *binder) bind(ctx context.Context, a plan.Assignment, dry bool) error {
	pods := b.client.CoreV1().Pods(a.Pod.Namespace)
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: a.Pod.Namespace, Name: a.Pod.Name, UID: a.Pod.UID, Annotations: a.Annotations},
		Target:     corev1.ObjectReference{Kind: "Node", Name: a.Node},
	}
	var options metav1.CreateOptions
	if dry {
		options.DryRun = []string{metav1.DryRunAll}
	}
	for tries := 1; ; tries++ {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		err := pods.Bind(attempt, binding, options)
		if err == nil {
			cancel()
			return nil
		}
		live, getErr := pods.Get(attempt, a.Pod.Name, metav1.GetOptions{})
		cancel()
		switch {
		case apierrors.IsNotFound(getErr):
			return plan.ErrGone
		case getErr != nil:
		case live.UID == a.Pod.UID && live.Spec.NodeName == a.Node:
			return nil
		case live.UID != a.Pod.UID || live.Spec.NodeName != "" || live.DeletionTimestamp != nil:
			return plan.ErrGone
		case isRefusal(err, tries):
			return err
		}
		if !service.Pause(ctx, min(time.Duration(tries)*100*time.Millisecond, 2*time.Second)) {
			return err
		}
	}
}

// isRefusal reports whether the API server has answered a request with no, rather than with not now.
func isRefusal(err error, tries int) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	if code == http.StatusTooManyRequests || code >= http.StatusInternalServerError {
		return tries >= serverErrorTries
	}
	return true
}

// prepare gets a gang's volumes and devices ready, on goroutines of its own. The first failure stops the rest.
func (l *loop) prepare(ctx context.Context, preparation plan.Preparation) {
	ctx, cancel := context.WithTimeoutCause(ctx, rules.PrepareTimeout, fmt.Errorf("not ready within %s", rules.PrepareTimeout))
	l.preparing[preparation.Ticket] = cancel
	l.workers.Go(func() {
		defer cancel()
		steps, stepsCtx := errgroup.WithContext(ctx)
		for _, step := range preparation.Steps {
			steps.Go(func() error { return step(stepsCtx) })
		}
		err := steps.Wait()
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
		l.inbox.post(func(p *plan.Planner) {
			delete(l.preparing, preparation.Ticket)
			p.Prepared(preparation.Ticket, err)
		})
	})
}
