// Package foreign follows the incidents and failures of workloads that another controller runs.
//
// A workload of a kind in package operators is failed or retried if it has the failure policy label.
// Any other is only told, by Events and on the bus.
package foreign

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/basalt-sh/basalt/internal/operators"
	"github.com/basalt-sh/basalt/internal/outbox"
	"github.com/basalt-sh/basalt/internal/schedulername"
	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/controller/incident"
	"github.com/basalt-sh/basalt/services/controller/incident/tracker"
	"github.com/basalt-sh/basalt/services/controller/inquiry"
	"github.com/basalt-sh/basalt/services/controller/podlogs"
)

const (
	ownerIndex = "foreign.owner"
	workers    = 4
	// loadingDelay is how often a workload looks whether its kind has been listed.
	loadingDelay = 200 * time.Millisecond
)

type reconciler struct {
	client  client.Client
	api     client.Reader
	log     *slog.Logger
	tracker *tracker.Tracker
	records *recordStore
	sender  *outbox.Sender
	owners  *owners
	// publish sends an event that no record keeps.
	publish   func(events.Event)
	inquirer  *inquiry.Inquirer
	endedPods endedPods
	// told holds the workloads whose end has been announced lately.
	told *cache.Expiring
	// leadingSince is when this process began to reconcile.
	leadingSince    func() time.Time
	schedulers      schedulername.Names
	publishEvidence bool
}

// Options configure the controller.
type Options struct {
	Schedulers schedulername.Names
	// Logs is nil if logs may not be read.
	Logs *podlogs.Reader
	// PublishEvidence lets the lines of a log leave their namespace.
	PublishEvidence bool
}

// Setup adds the controller to a service.
func Setup(ctx context.Context, runtime *service.Runtime, incidents *tracker.Tracker, options Options) error {
	mgr := runtime.Manager
	r := &reconciler{
		client: mgr.GetClient(), api: mgr.GetAPIReader(), log: runtime.Log, tracker: incidents,
		records: newRecordStore(runtime), sender: outbox.NewSender(runtime.Publish, runtime.Log), publish: runtime.Announce,
		inquirer: &inquiry.Inquirer{Logs: options.Logs, Tracker: incidents, Cache: mgr.GetClient()},
		told:     cache.NewExpiring(), leadingSince: sync.OnceValue(time.Now), schedulers: options.Schedulers, publishEvidence: options.PublishEvidence,
	}
	var err error
	r.owners, err = newOwners(ctx, runtime, func(ref events.ObjectRef, regrouped bool) { incidents.Wake(r.concerned(ctx, ref, regrouped)...) })
	if err != nil {
		return err
	}
	if err := mgr.Add(r.sender); err != nil {
		return err
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, ownerIndex, ownerKeys); err != nil {
		return err
	}
	return builder.TypedControllerManagedBy[events.ObjectRef](mgr).
		Named("foreign-workloads").
		WithOptions(controller.TypedOptions[events.ObjectRef]{MaxConcurrentReconciles: workers}).
		Watches(&corev1.Pod{}, handler.TypedEnqueueRequestsFromMapFunc(r.workloadOfPod), builder.WithPredicates(tracker.WithoutRetries())).
		Watches(&batchv1.Job{}, handler.TypedEnqueueRequestsFromMapFunc(r.workloadsOfJob)).
		WatchesRawSource(source.TypedFunc[events.ObjectRef](r.records.load)).
		WatchesRawSource(incidents.OtherSource(func(owner events.ObjectRef) events.ObjectRef { return r.topOf(ctx, owner) })).
		Complete(r)
}

func ownerKeys(object client.Object) []string {
	pod := object.(*corev1.Pod)
	if owner := incident.OwnerOf(pod); incident.OptsIn(pod) || operators.InTable(owner.APIVersion, owner.Kind) {
		return []string{owner.UID}
	}
	return nil
}

func (r *reconciler) workloadOfPod(ctx context.Context, object client.Object) []events.ObjectRef {
	pod := object.(*corev1.Pod)
	owner := incident.OwnerOf(pod)
	if len(ownerKeys(pod)) == 0 || incident.IsVolcanoJob(owner) && r.tracker.RunsJobs() {
		return nil
	}
	top := r.topOf(ctx, owner)
	r.endedPods.observe(top, pod)
	return []events.ObjectRef{top}
}

func (r *reconciler) workloadsOfJob(ctx context.Context, job client.Object) []events.ObjectRef {
	return r.concerned(ctx, refTo(operators.Job, job), false)
}

// concerned returns the workloads that a change to an owner may affect. Those that were workloads until now have records to close.
func (r *reconciler) concerned(ctx context.Context, owner events.ObjectRef, regrouped bool) []events.ObjectRef {
	refs := []events.ObjectRef{owner, r.topOf(ctx, owner)}
	if regrouped {
		// The parts of a kind that is still loading are each announced when they arrive.
		parts, _ := r.owners.partsOf(ctx, owner)
		for _, p := range parts {
			refs = append(refs, p.ref)
		}
	}
	return refs
}

// topOf returns an owner's workload as far as the caches tell now. If that is not the last word, Reconcile passes the turn on.
func (r *reconciler) topOf(ctx context.Context, owner events.ObjectRef) events.ObjectRef {
	top, _ := r.owners.workloadOf(ctx, owner)
	return top
}

// Reconcile implements reconcile.TypedReconciler.
func (r *reconciler) Reconcile(ctx context.Context, ref events.ObjectRef) (reconcile.Result, error) {
	r.leadingSince()
	now := time.Now()
	entry := r.records.entry(ref)
	w, err := r.gather(ctx, entry)
	if errors.Is(err, errLoading) {
		return reconcile.Result{RequeueAfter: loadingDelay}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if w.over {
		return r.close(ctx, entry, w, now)
	}

	r.inherit(ctx, w, entry, now)
	described := r.describe(w, entry, now)
	assessment := r.tracker.Assess(ctx, described, now)
	if described.Refusal != nil && assessment.WakeAt.IsZero() {
		// Nothing announces that a refusal has grown too old to be believed.
		assessment.WakeAt = now.Add(time.Minute)
	}
	if (w.unreadable || w.denial != "") && len(assessment.Open) > 0 && assessment.WakeAt.IsZero() {
		// Nor that a permission has been granted.
		assessment.WakeAt = now.Add(askAgainAfter)
	}
	if ready, err := r.followEndings(ctx, w, entry, &assessment, now); err != nil {
		return reconcile.Result{}, err
	} else if !ready {
		return requeue(entry, assessment.WakeAt), nil
	}
	if err := r.carryOutAll(ctx, w, entry, &assessment, now); err != nil {
		return reconcile.Result{}, err
	}
	r.announce(ctx, entry, assessment, now)
	if err := r.store(ctx, entry); err != nil {
		return reconcile.Result{}, err
	}
	return requeue(entry, assessment.WakeAt), nil
}

// inherit opens on a workload, with their deadlines, the incidents that were stored under its parts. Those close their own.
func (r *reconciler) inherit(ctx context.Context, w *workload, entry *entry, now time.Time) {
	inherited := r.records.takeOver(entry, w.owners)
	if len(inherited) == 0 {
		return
	}
	opened := incident.Assessment{Open: slices.Concat(entry.Open, inherited), Notice: entry.notice}
	for _, open := range inherited {
		opened.Changes = append(opened.Changes, incident.ChangeOf(events.Opened, entry.Workload, open))
	}
	r.announce(ctx, entry, opened, now)
}

// carryOutAll comes before the assessment is stored: if it fails, the incident is still on record and the verdict is given again.
func (r *reconciler) carryOutAll(ctx context.Context, w *workload, entry *entry, assessment *incident.Assessment, now time.Time) error {
	for _, verdict := range assessment.Verdicts {
		ended, err := r.carryOut(ctx, w, entry, verdict, assessment.Policy.MaxDisruptions(), now)
		if err != nil {
			if denial := w.denialOf(err); denial != "" {
				// The next assessment withholds the action, and says why.
				entry.denial, entry.deniedAt = denial, now
			}
			return err
		}
		r.carriedOut(ctx, entry, verdict, ended, now)
		if assessment.WakeBy(r.reportFaults(ctx, w, entry, now)); ended {
			break
		}
	}
	return nil
}

// close ends the incidents of a workload that is over, and drops its record once the bus has all its events.
func (r *reconciler) close(ctx context.Context, entry *entry, w *workload, now time.Time) (reconcile.Result, error) {
	r.tracker.ForgetOther(entry.Workload)
	if top := r.topOf(ctx, entry.Workload); top != entry.Workload {
		r.tracker.Wake(top)
	}
	unreleased := r.release(ctx, w, now)
	changes := incident.Resolve(objectOf(entry.Workload, ""), entry.Open)
	for i, change := range changes {
		// The controller may have stopped between failing the workload and recording that.
		if w.known != nil && w.known.FailedBy() == change.Data.Cause {
			changes[i].Verb, changes[i].Data.Interrupted = events.Expired, false
		}
	}
	r.announce(ctx, entry, incident.Assessment{Changes: changes}, now)
	keep, wakeAt := r.conclude(ctx, w, entry, now)
	if entry.Outbox = r.sender.Trim(entry.ID, entry.Outbox); keep || len(entry.Outbox.Unsent) > 0 {
		if err := r.store(ctx, entry); err != nil {
			return reconcile.Result{}, err
		}
		return requeue(entry, wakeAt), nil
	}
	r.sender.Forget(entry.ID)
	return reconcile.Result{}, errors.Join(unreleased, r.records.remove(ctx, entry))
}

// store writes the record, and only then sends its events: after a restart, an unstored number would go to another event.
func (r *reconciler) store(ctx context.Context, entry *entry) error {
	entry.Outbox = r.sender.Trim(entry.ID, entry.Outbox)
	if err := r.records.save(ctx, entry); err != nil {
		return fmt.Errorf("incidents were not stored, so their events wait: %w", err)
	}
	r.sender.Send(entry.ID, entry.Outbox)
	return nil
}

func requeue(entry *entry, wakeAt time.Time) reconcile.Result {
	var after time.Duration
	if !wakeAt.IsZero() {
		after = max(time.Until(wakeAt), time.Millisecond)
	}
	if reminder := max(time.Until(entry.remindedAt.Add(remindEvery)), time.Second); len(entry.Open) > 0 && (after == 0 || after > reminder) {
		after = reminder
	}
	if len(entry.Outbox.Unsent) > 0 && (after == 0 || after > outbox.FlushDelay) {
		after = outbox.FlushDelay
	}
	return reconcile.Result{RequeueAfter: after}
}
