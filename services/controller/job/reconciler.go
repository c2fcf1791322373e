package job

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/basalt-sh/basalt/internal/burst"
	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/outbox"
	"github.com/basalt-sh/basalt/internal/schedulername"
	"github.com/basalt-sh/basalt/internal/service"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/incident/tracker"
	"github.com/basalt-sh/basalt/services/controller/inquiry"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

const (
	// writeInterval is the least time between status writes that announce nothing, such as new counts.
	writeInterval = 500 * time.Millisecond
	// busyWriteInterval replaces it during a burst of starts, which come first.
	busyWriteInterval = 10 * time.Second
	// startingWriteInterval replaces that for a job that is about to start, and will then be written anyway.
	startingWriteInterval = time.Minute
	// maxOutboxPoll bounds how long a job goes without looking whether the bus is back.
	maxOutboxPoll = 10 * time.Second
)

type reconciler struct {
	client          client.Client
	live            client.Reader
	core            corev1client.CoreV1Interface
	podsByJob       toolscache.Indexer
	tracker         *tracker.Tracker
	backoff         lifecycle.Backoff
	schedulers      schedulername.Names
	sender          *outbox.Sender
	reporter        *reporter
	ending          *endingPods
	pacer           reconciling.Pacer
	policies        *service.OptionalInformer
	inquirer        *inquiry.Inquirer
	publishEvidence bool
	// queue lets work in the background wake a job.
	queue queue
	// mutating holds the namespaces in which admission has lately changed where a pod can go.
	mutating *cache.Expiring
	// lastPods holds, by UID, those of jobs that are being deleted.
	lastPods *cache.Expiring
	// writes holds a token for each pod write in flight.
	writes chan struct{}
	// starts counts the groups and pods that are created.
	starts *burst.Detector

	mutex    sync.Mutex
	memories map[types.NamespacedName]*memory
	// lastCheck is the latest turn that a job has been given to read its plugins' objects.
	lastCheck time.Time
}

// pass is one reconcile of one job.
type pass struct {
	*reconciler
	observed
	job    *batch.Job
	memory *memory
	now    time.Time
	wakeAt time.Time
	// postponed is set if a change of status was left for a later pass.
	postponed bool
	// stuck are the pods that this pass has been told to delete by force.
	stuck []*corev1.Pod
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if wait := r.pacer.Wait(request.NamespacedName, time.Now()); wait > 0 {
		return reconciling.Result(wait, nil)
	}
	job := &batch.Job{}
	if err := r.client.Get(ctx, request.NamespacedName, job); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	p := &pass{reconciler: r, memory: r.memoryOf(request.NamespacedName, job.UID), now: time.Now()}
	p.job = p.memory.latest(job)
	jobspec.Default(p.job)
	var err error
	if p.observed, err = r.observe(ctx, request.NamespacedName, p.job); err != nil {
		return reconcile.Result{}, err
	}
	r.pacer.Began(request.NamespacedName, len(p.pods)+len(p.abandoned), p.now)
	p.rememberAbandoned()
	if job.UID == "" || job.DeletionTimestamp != nil {
		err = p.changePods(ctx, lifecycle.Abandon(p.abandoned))
	} else {
		err = p.run(ctx)
	}
	if p.wakeAt.IsZero() {
		return reconciling.Result(0, err)
	}
	return reconciling.Result(max(time.Until(p.wakeAt), time.Millisecond), err)
}

func (p *pass) run(ctx context.Context) error {
	if err := p.advance(ctx); err != nil {
		return err
	}
	if !p.memory.confirmed {
		if err := p.confirm(ctx); err != nil {
			return err
		}
	}
	p.sender.Send(p.job.UID, p.job.Status.Outbox)
	if flushAt := outbox.FlushAt(p.job.Status.Outbox); !flushAt.IsZero() && !p.postponed {
		p.wake(p.now.Add(max(flushAt.Sub(p.now), min(p.now.Sub(flushAt), maxOutboxPoll), writeInterval)))
	}
	return errors.Join(p.carryOut(ctx, lifecycle.Plan(p.job, p.pods, p.group, p.now)), p.expire(ctx))
}

// advance stores the job's next status, if it has one.
func (p *pass) advance(ctx context.Context) error {
	in := lifecycle.Input{
		Job: p.job, Pods: p.ending.firstSeen(p.pods), Group: p.group, Commands: p.commands,
		Blocked: p.memory.blocked, ObjectsDeleted: p.memory.objectsDeleted, Backoff: p.backoff, Schedulers: p.schedulers,
		PublishEvidence: p.publishEvidence, Priority: p.priorities(ctx)(p.job.Spec.PriorityClassName), Now: p.now,
	}
	var err error
	if in.OlderShortOfQuota, err = p.olderShortOfQuota(ctx); err != nil {
		return err
	}
	if in.RunTime, err = p.runTime(ctx); err != nil {
		return err
	}
	if p.job.Status.Finished() {
		p.tracker.Forget(p.job.UID)
	} else {
		// A sweep that is retried has its objects again.
		p.memory.objectsDeleted, in.ObjectsDeleted = false, false
		in.Incidents = p.tracker.Assess(ctx, lifecycle.Workload(p.job, p.pods, p.group, p.memory.blocked), p.now)
	}
	var diagnosed bool
	if jobspec.IsSweep(p.job) {
		in.Trials, diagnosed = p.inquirer.DiagnoseTrials(ctx, &p.memory.inquiry, p.asWorkload(), lifecycle.FailedTrials(p.job, in.Pods, p.now), in.Incidents.Policy)
	} else {
		in.Diagnosed, diagnosed = p.diagnose(ctx, in.Pods, in.Incidents)
	}
	if !diagnosed {
		return nil
	}
	for _, verdict := range in.Incidents.Verdicts {
		if verdict.Force {
			p.stuck = append(p.stuck, verdict.Pods...)
		}
	}
	decision := lifecycle.Advance(in)
	p.wake(decision.WakeAt)

	stored, next := &p.job.Status, decision.Status
	trimmed := p.sender.Trim(p.job.UID, next.Outbox)
	flush := len(trimmed.Unsent) < len(next.Outbox.Unsent) && !p.now.Before(outbox.FlushAt(next.Outbox))
	if !flush && equality.Semantic.DeepEqual(stored, &next) {
		return nil
	}
	if p.postponed = canWait(stored, &next) && p.postpone(stored, &next); p.postponed {
		return nil
	}
	next.Outbox = trimmed
	return p.writeStatus(ctx, next)
}

// canWait reports whether a change only keeps the books. The next pass finds it again.
func canWait(stored, next *batch.JobStatus) bool {
	return next.Outbox.Sequence == stored.Outbox.Sequence && next.State.Phase == stored.State.Phase && !lifecycle.CountsRunningPods(stored, next) &&
		len(next.Commands) == 0 && next.MinAvailable == stored.MinAvailable && (next.RestartAt == nil) == (stored.RestartAt == nil)
}

// postpone reports whether it is too soon for such a change, and arranges another look.
func (p *pass) postpone(stored, next *batch.JobStatus) bool {
	since := p.now.Sub(p.memory.wroteAt)
	if since < writeInterval {
		p.wake(p.memory.wroteAt.Add(writeInterval))
		return true
	}
	// Finished pods wait for their record, and users for the news of a refusal.
	awaited := !slices.Equal(stored.Tasks, next.Tasks) || stored.AllStarted != next.AllStarted || next.Blocked != nil
	interval := busyWriteInterval
	if reason := next.State.Reason; (reason == batch.ReasonWaitingForScheduler || reason == batch.ReasonStarting) && next.Running == stored.Running {
		interval = startingWriteInterval
	}
	if !awaited && since < interval && p.starts.Active(p.now) {
		// Thousands of jobs may be in this state, so each looks less often the longer it has waited.
		p.wake(p.now.Add(min(max(since, outbox.FlushDelay), busyWriteInterval, interval-since)))
		return true
	}
	return false
}

func (p *pass) writeStatus(ctx context.Context, next batch.JobStatus) error {
	// The API server takes nothing but the status from this, and only if the job is as it was read.
	update := &batch.Job{Status: next, ObjectMeta: metav1.ObjectMeta{Namespace: p.job.Namespace, Name: p.job.Name, UID: p.job.UID, ResourceVersion: p.job.ResourceVersion}}
	if err := p.client.Status().Update(ctx, update); err != nil {
		// Unless it was refused, the write may have happened.
		p.memory.confirmed = p.memory.confirmed && apierrors.IsConflict(err)
		p.reporter.cannotWrite(p.job, err)
		return err
	}
	p.reporter.changed(p.job, &update.Status)
	p.job.ResourceVersion, p.job.Status = update.ResourceVersion, update.Status
	p.memory.wrote(update, p.now)
	return nil
}

// confirm makes sure that the cache has the latest status. A stale one could lack the record of a pod that is gone.
func (p *pass) confirm(ctx context.Context) error {
	if p.job.Status.Finished() {
		return nil
	}
	if _, err := reconciling.Stored(ctx, p.live, p.client, p.job); err != nil {
		return err
	}
	p.memory.confirmed = true
	return nil
}

func (p *pass) wake(at time.Time) {
	if !at.IsZero() && (p.wakeAt.IsZero() || at.Before(p.wakeAt)) {
		p.wakeAt = at
	}
}
