// Package job runs Jobs. It reads the caches, asks package lifecycle, writes the status, and then does what that status calls for.
package job

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/burst"
	"github.com/basalt-sh/basalt/internal/outbox"
	"github.com/basalt-sh/basalt/internal/podstate"
	"github.com/basalt-sh/basalt/internal/schedulername"
	"github.com/basalt-sh/basalt/internal/service"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/controller/incident/tracker"
	"github.com/basalt-sh/basalt/services/controller/inquiry"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
	"github.com/basalt-sh/basalt/services/controller/podlogs"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

const (
	jobIndex   = "job.name"
	quotaIndex = "job.short-of-quota"

	workers = 16
	// podEventDelay lets the events of a gang's pods share one reconcile.
	podEventDelay = 50 * time.Millisecond
	gapPerPod     = 200 * time.Microsecond
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Options are the settings of the Job reconciler.
type Options struct {
	// Schedulers are the names of Basalt's scheduler.
	Schedulers schedulername.Names
	Backoff    lifecycle.Backoff
	// Logs is nil if logs may not be read.
	Logs *podlogs.Reader
	// PublishEvidence lets events carry a diagnosis's log lines.
	PublishEvidence bool
}

// Setup adds the Job reconciler to the runtime's manager.
func Setup(ctx context.Context, runtime *service.Runtime, incidents *tracker.Tracker, options Options) error {
	manager := runtime.Manager
	policies, err := runtime.NewOptionalInformer(&basalt.QueuePolicy{}, &basalt.QueuePolicyList{}, "QueuePolicies cannot be read, so their runTime is not enforced")
	if err != nil {
		return err
	}
	podsByJob, err := indexPodsByJob(ctx, manager.GetCache())
	if err != nil {
		return err
	}
	core, err := corev1client.NewForConfigAndClient(runtime.Config, manager.GetHTTPClient())
	if err != nil {
		return err
	}
	r := &reconciler{
		client: manager.GetClient(), live: manager.GetAPIReader(), core: core, podsByJob: podsByJob,
		tracker: incidents, policies: policies, backoff: options.Backoff, schedulers: options.Schedulers,
		inquirer: &inquiry.Inquirer{Logs: options.Logs, Tracker: incidents, Cache: runtime.Manager.GetClient()}, publishEvidence: options.PublishEvidence,
		sender:   outbox.NewSender(runtime.Publish, runtime.Log),
		reporter: newReporter(runtime),
		ending:   newEndingPods(),
		pacer:    reconciling.NewPacer(gapPerPod),
		starts:   burst.NewDetector(),
		memories: map[types.NamespacedName]*memory{},
		mutating: cache.NewExpiring(),
		lastPods: cache.NewExpiring(),
		writes:   make(chan struct{}, maxWrites),
	}
	byJob := func(object client.Object) []string {
		if name := jobNameOf(object); name != "" {
			return []string{name}
		}
		return nil
	}
	indexer := manager.GetFieldIndexer()
	return errors.Join(
		indexer.IndexField(ctx, &scheduling.PodGroup{}, jobIndex, byJob),
		indexer.IndexField(ctx, &bus.Command{}, jobIndex, byJob),
		indexer.IndexField(ctx, &batch.Job{}, quotaIndex, func(object client.Object) []string {
			if lifecycle.ShortOfQuota(&object.(*batch.Job).Status) {
				return []string{"true"}
			}
			return nil
		}),
		manager.Add(r.sender),
		ctrl.NewControllerManagedBy(manager).Named("job").WithOptions(reconciling.Options(workers)).
			For(&batch.Job{}).
			Watches(&batch.Job{}, handler.Funcs{DeleteFunc: func(ctx context.Context, e event.DeleteEvent, _ queue) {
				r.announceDeleted(ctx, e.Object.(*batch.Job))
			}}).
			Watches(&corev1.Pod{}, r.podEvents(), builder.WithPredicates(tracker.WithoutRetries())).
			Watches(&scheduling.PodGroup{}, handler.EnqueueRequestsFromMapFunc(requestFor)).
			Watches(&corev1.PersistentVolumeClaim{}, handler.EnqueueRequestsFromMapFunc(requestFor)).
			Watches(&bus.Command{}, handler.EnqueueRequestsFromMapFunc(requestFor)).
			WatchesRawSource(incidents.JobSource()).
			WatchesRawSource(source.Func(r.followPolicies)).
			WatchesRawSource(source.Func(func(_ context.Context, q queue) error { r.queue = q; return nil })).
			Complete(r),
	)
}

func (r *reconciler) podEvents() handler.Funcs {
	wake := func(ctx context.Context, pod client.Object, q queue) {
		for _, request := range requestFor(ctx, pod) {
			q.AddAfter(request, podEventDelay)
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { wake(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			r.ending.observe(e.ObjectNew.(*corev1.Pod))
			wake(ctx, e.ObjectNew, q)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) {
			r.ending.forget(e.Object.GetUID())
			wake(ctx, e.Object, q)
		},
	}
}

func requestFor(_ context.Context, object client.Object) []reconcile.Request {
	name := jobNameOf(object)
	if name == "" {
		return nil
	}
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: object.GetNamespace(), Name: name}}}
}

// jobNameOf returns the name of the Job that a pod, PodGroup, claim or Command concerns, if any.
func jobNameOf(object client.Object) string {
	ref := metav1.GetControllerOfNoCopy(object)
	if command, ok := object.(*bus.Command); ok {
		ref = command.Target
	}
	switch {
	case podstate.IsVolcanoJob(ref):
		return ref.Name
	case !controllerutil.ContainsFinalizer(object, basalt.TrackingFinalizer):
		return ""
	case object.GetLabels()[vcbatch.JobNameKey] != "":
		// It was orphaned, and some reconcile has to take the finalizer off.
		return object.GetLabels()[vcbatch.JobNameKey]
	}
	return object.GetName()
}
