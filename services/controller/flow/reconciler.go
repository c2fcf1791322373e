package flow

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	"github.com/basalt-sh/basalt/internal/denial"
	"github.com/basalt-sh/basalt/internal/flowspec"
	"github.com/basalt-sh/basalt/internal/outbox"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/owned"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

const (
	parallelStarts = 8
	gapPerStep     = 500 * time.Microsecond
	// retryPerRefusal slows the retries of a flow that has many refused steps.
	retryPerRefusal = 10 * time.Millisecond
)

type reconciler struct {
	client client.Client
	live   client.Reader
	jobs   owned.Jobs
	sender *outbox.Sender
	pacer  reconciling.Pacer
}

// Reconcile takes a flow one pass further.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if wait := r.pacer.Wait(request.NamespacedName, time.Now()); wait > 0 {
		return reconciling.Result(wait, nil)
	}
	flow := &flowapi.JobFlow{}
	if err := r.client.Get(ctx, request.NamespacedName, flow); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	r.sender.Send(flow.UID, flow.Status.Outbox)
	if flow.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	r.pacer.Began(request.NamespacedName, len(flow.Spec.Flows), time.Now())
	return reconciling.Result(r.reconcile(ctx, flow))
}

func (r *reconciler) reconcile(ctx context.Context, flow *flowapi.JobFlow) (time.Duration, error) {
	f, err := r.gather(ctx, flow)
	if err != nil {
		status := *flow.Status.DeepCopy()
		if refusal := reconciling.Refused("", "read the flow's Jobs", err); refusal.Reason == denial.Reason && !finished(status.State.Phase) {
			status.Reason, status.Message = refusal.Reason, refusal.Message
		}
		return 0, errors.Join(err, r.store(ctx, flow, status))
	}
	var retry time.Duration
	d := decide(f)
	if len(d.start) > 0 {
		if err := r.start(ctx, f, d.start); err != nil {
			return 0, err
		}
		if refused := countRefused(f, d.start); refused > 0 {
			retry = reconciling.RetryRefused + time.Duration(refused)*retryPerRefusal
		}
		// Steps that this brings due, if a Job was found finished, start in the pass that the write below causes.
		d = decide(f)
	}
	if err := r.jobs.Delete(ctx, expendable(f)); err != nil {
		refusal := reconciling.Refused(flowapi.ReasonCleanUpFailed, "delete the flow's Jobs", err)
		d.status.Reason, d.status.Message, retry = refusal.Reason, refusal.Message, reconciling.RetryRefused
	}
	if err := r.jobs.DeleteWithPods(ctx, replaced(f)); err != nil {
		refusal := reconciling.Refused(flowapi.ReasonCleanUpFailed, "delete the Jobs of the failed steps", err)
		d.status.Reason, d.status.Message, retry = refusal.Reason, refusal.Message, reconciling.RetryRefused
	}
	announce(flow, &d.status, time.Now())
	if err := r.store(ctx, flow, d.status); err != nil {
		return 0, err
	}
	if len(flow.Status.Outbox.Unsent) > 0 {
		retry = reconciling.Soonest(retry, outbox.FlushDelay)
	}
	return retry, nil
}

func (r *reconciler) gather(ctx context.Context, flow *flowapi.JobFlow) (facts, error) {
	f := facts{flow: flow, jobs: map[string]*batch.Job{}, obstacles: map[string]reconciling.Refusal{}}
	var running []string
	for _, step := range recorded(flow) {
		if step.Phase == flowapi.StepRunning {
			running = append(running, step.Job)
		}
	}
	jobs, err := r.jobs.List(ctx, flow, running)
	if err != nil {
		return f, err
	}
	for _, job := range jobs {
		if step, ours := strings.CutPrefix(job.Name, flow.Name+"-"); ours {
			f.jobs[step] = job
		}
	}
	// A step far down the graph tells of its missing template now, not when its turn comes.
	for _, step := range flow.Spec.Flows {
		key := client.ObjectKey{Namespace: flow.Namespace, Name: step.Name}
		if err := r.client.Get(ctx, key, &flowapi.JobTemplate{}, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
			f.obstacles[step.Name] = templateMissing(step.Name)
		} else if err != nil {
			return f, err
		}
	}
	return f, nil
}

func templateMissing(name string) reconciling.Refusal {
	return reconciling.Refusal{Reason: flowapi.ReasonTemplateNotFound, Message: fmt.Sprintf("JobTemplate %q does not exist; create it in this namespace", name)}
}

func countRefused(f facts, steps []string) (count int) {
	for _, step := range steps {
		if f.jobs[step] == nil {
			count++
		}
	}
	return count
}

// start creates the Jobs of steps, and adds each Job, or what kept it from being created, to the facts.
func (r *reconciler) start(ctx context.Context, f facts, steps []string) error {
	// A stale flow may not know that a step has run, and its Job may have gone since.
	stored, err := reconciling.Stored(ctx, r.live, r.client, f.flow)
	if errors.Is(err, reconciling.ErrStale) {
		return err
	}
	if err != nil {
		for _, step := range steps {
			f.obstacles[step] = reconciling.Refused(flowapi.ReasonJobRefused, "read the flow", err)
		}
		return nil
	}
	patches := patchesOf(stored)
	var mutex sync.Mutex
	workqueue.ParallelizeUntil(ctx, parallelStarts, len(steps), func(i int) {
		job, err := r.startStep(ctx, f.flow, steps[i], patches[steps[i]])
		mutex.Lock()
		defer mutex.Unlock()
		if err != nil {
			f.obstacles[steps[i]] = reconciling.Refused(flowapi.ReasonJobRefused, "create Job "+jobName(f.flow, steps[i]), err)
		} else {
			f.jobs[steps[i]] = job
		}
	})
	return ctx.Err()
}

func (r *reconciler) startStep(ctx context.Context, flow *flowapi.JobFlow, step string, patch flowspec.Object) (*batch.Job, error) {
	template := &unstructured.Unstructured{}
	template.SetGroupVersionKind(flowapi.GroupVersion().WithKind("JobTemplate"))
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: flow.Namespace, Name: step}, template); err != nil {
		return nil, err
	}
	job, err := manifest(flow, template, patch)
	if err == nil {
		err = noteFlowLabels(job, flow)
	}
	if err != nil {
		return nil, err
	}
	return r.jobs.Create(ctx, flow, job)
}

// store writes a status if it is news, or if its sent events are due to leave it, and sends its events.
func (r *reconciler) store(ctx context.Context, flow *flowapi.JobFlow, status flowapi.JobFlowStatus) error {
	news := !equality.Semantic.DeepEqual(flow.Status, status)
	status.Outbox = r.sender.Trim(flow.UID, status.Outbox)
	flush := len(status.Outbox.Unsent) < len(flow.Status.Outbox.Unsent) && time.Now().After(outbox.FlushAt(flow.Status.Outbox))
	if !news && !flush {
		return nil
	}
	// The spec, which may be large, takes no part in the patch.
	identity := metav1.ObjectMeta{Namespace: flow.Namespace, Name: flow.Name, ResourceVersion: flow.ResourceVersion}
	patch := client.MergeFromWithOptions(&flowapi.JobFlow{ObjectMeta: identity, Status: flow.Status}, client.MergeFromWithOptimisticLock{})
	next := &flowapi.JobFlow{ObjectMeta: identity, Status: status}
	if flow.Status.State.Phase == vcflow.Failed && status.State.Phase != vcflow.Failed {
		// An older CRD drops the record of the request, which would then be obeyed for ever.
		tried := next.DeepCopy()
		if err := r.client.Status().Patch(ctx, tried, patch, client.DryRunAll); err != nil {
			return err
		}
		if tried.Status.Retry != status.Retry {
			const why = "the flow cannot be retried, as the JobFlow CRD has no status.retry; upgrade the CRDs"
			failed := *flow.Status.DeepCopy()
			failed.Message = why + "; " + strings.TrimPrefix(failed.Message, why+"; ")
			return errors.Join(errors.New(why), r.store(ctx, flow, failed))
		}
	}
	if err := r.client.Status().Patch(ctx, next, patch); err != nil {
		return err
	}
	flow.Status = next.Status
	r.sender.Send(flow.UID, flow.Status.Outbox)
	return nil
}
