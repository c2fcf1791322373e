package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

const (
	// countInterval is the least time between two writes of a queue's counts.
	countInterval       = time.Second
	reasonUpdateRefused = "UpdateRefused"
)

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// reconciler keeps the whole tree of queues, so all its requests are the same one.
type reconciler struct {
	client   client.Client
	recorder record.EventRecorder
}

// Setup adds the controllers of Queues and of orphan Commands to a manager.
func Setup(manager ctrl.Manager, recorder record.EventRecorder) error {
	err := ctrl.NewControllerManagedBy(manager).Named("queue").WithOptions(reconciling.Options(1)).
		Watches(&scheduling.Queue{}, wake(0, queueChanged)).
		Watches(&bus.Command{}, wake(0, nil)).
		Watches(&scheduling.PodGroup{}, wake(countInterval, nil)).
		Complete(&reconciler{client: manager.GetClient(), recorder: recorder})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(manager).Named("orphan-command").WithOptions(reconciling.Options(1)).
		For(&bus.Command{}).
		Complete(&sweeper{client: manager.GetClient(), live: manager.GetAPIReader(), recorder: recorder})
}

// wake asks for a pass after a delay when an object comes or goes, or changes in a way that is urgent.
// Other changes wait for the next count.
func wake(delay time.Duration, urgent func(event.UpdateEvent) bool) handler.Funcs {
	all := reconcile.Request{NamespacedName: client.ObjectKey{Name: rootQueue}}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, queue workQueue) { queue.AddAfter(all, delay) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, queue workQueue) { queue.AddAfter(all, delay) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue workQueue) {
			if urgent != nil && urgent(e) {
				queue.AddAfter(all, delay)
			} else {
				queue.AddAfter(all, countInterval)
			}
		},
	}
}

func queueChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*scheduling.Queue), e.ObjectNew.(*scheduling.Queue)
	return before.Generation != after.Generation || stateChanged(before.Status, after.Status)
}

func stateChanged(before, after scheduling.QueueStatus) bool {
	return before.State != after.State || !slices.Equal(before.Commands, after.Commands)
}

// Reconcile brings every queue up to date. One that fails holds up no other.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var (
		queues   scheduling.QueueList
		groups   scheduling.PodGroupList
		commands bus.CommandList
	)
	for _, list := range []client.ObjectList{&queues, &groups, &commands} {
		if err := r.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return reconcile.Result{}, err
		}
	}
	var retry time.Duration
	var failures []error
	for _, p := range decide(queues.Items, count(groups.Items), commands.Items) {
		result, err := reconciling.Result(r.apply(ctx, p))
		if err != nil {
			failures = append(failures, fmt.Errorf("queue %s: %w", p.queue.Name, err))
		}
		retry = reconciling.Soonest(retry, result.RequeueAfter)
	}
	if len(failures) > 0 {
		return reconcile.Result{}, errors.Join(failures...)
	}
	return reconcile.Result{RequeueAfter: retry}, nil
}

func count(groups []scheduling.PodGroup) map[string]counts {
	byQueue := map[string]counts{}
	for i := range groups {
		queue := groups[i].Spec.Queue
		if byQueue[queue] == nil {
			byQueue[queue] = counts{}
		}
		byQueue[queue][groups[i].Status.Phase]++
	}
	return byQueue
}

// apply makes a queue what its plan says. A write that is refused shows in its status.
func (r *reconciler) apply(ctx context.Context, p *plan) (retry time.Duration, err error) {
	queue, status := p.queue.DeepCopy(), p.status
	refuse := func(what string, err error) {
		refusal := reconciling.Refused(reasonUpdateRefused, what, err)
		status.Reason, status.Message, retry = refusal.Reason, refusal.Message, reconciling.RetryRefused
	}
	if err := r.defaultParent(ctx, queue); apierrors.IsConflict(err) {
		return 0, err
	} else if err != nil {
		refuse("set spec.parent to root", err)
	}
	if err := r.mark(ctx, queue, p); apierrors.IsConflict(err) {
		return 0, err
	} else if err != nil {
		status.State, status.Commands, p.results = queue.Status.State, queue.Status.Commands, nil
		refuse("update the annotation "+closedByParentAnnotation, err)
	}
	for _, command := range p.spent {
		if err := deleteCommand(ctx, r.client, command); err != nil {
			refuse("delete Command "+command.Name+", which has been carried out", err)
		}
	}
	if err := r.store(ctx, queue, status); err != nil {
		return 0, err
	}
	r.announce(queue, p.results)
	return retry, nil
}

func (r *reconciler) defaultParent(ctx context.Context, queue *scheduling.Queue) error {
	if queue.Spec.Parent != "" || queue.Name == rootQueue {
		return nil
	}
	return r.patch(ctx, queue, func(next *scheduling.Queue) { next.Spec.Parent = rootQueue })
}

// mark writes the annotation that tells who closed a queue. It is set before the queue closes and taken
// off after it has opened, so a crash between the two never leaves it looking as if it had been closed itself.
func (r *reconciler) mark(ctx context.Context, queue *scheduling.Queue, p *plan) error {
	opening := isClosed(queue.Status.State) && !isClosed(p.status.State)
	if opening || markedClosedByParent(queue) == p.closedByParent {
		return nil
	}
	return r.patch(ctx, queue, func(next *scheduling.Queue) {
		if p.closedByParent {
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, closedByParentAnnotation, "true")
		} else {
			delete(next.Annotations, closedByParentAnnotation)
		}
	})
}

// patch edits a queue, on the API server and then in place.
func (r *reconciler) patch(ctx context.Context, queue *scheduling.Queue, edit func(*scheduling.Queue)) error {
	next := queue.DeepCopy()
	edit(next)
	if err := r.client.Patch(ctx, next, client.MergeFromWithOptions(queue, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	*queue = *next
	return nil
}

// store patches the controller's fields of the status. Counts alone need no lock, and so never conflict with the scheduler.
func (r *reconciler) store(ctx context.Context, queue *scheduling.Queue, status scheduling.QueueStatus) error {
	if equality.Semantic.DeepEqual(queue.Status, status) {
		return nil
	}
	var options []client.MergeFromOption
	if stateChanged(queue.Status, status) {
		options = append(options, client.MergeFromWithOptimisticLock{})
	}
	next := queue.DeepCopy()
	next.Status = status
	return r.client.Status().Patch(ctx, next, client.MergeFromWithOptions(queue, options...))
}

func (r *reconciler) announce(queue *scheduling.Queue, results []result) {
	for _, result := range results {
		command := client.ObjectKeyFromObject(result.command)
		if result.refusal != "" {
			r.recorder.Eventf(queue, corev1.EventTypeWarning, "CommandRefused", "Command %s was refused: %s", command, result.refusal)
		} else {
			r.recorder.Eventf(queue, corev1.EventTypeNormal, "CommandIssued", "Command %s: %s", command, result.command.Action)
		}
	}
}

// deleteCommand deletes a Command, and never another that has taken its name.
func deleteCommand(ctx context.Context, c client.Client, command *bus.Command) error {
	err := c.Delete(ctx, command.DeepCopy(), client.Preconditions{UID: &command.UID})
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
