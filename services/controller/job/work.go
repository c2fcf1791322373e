package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/denial"
	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/prose"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	flow "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
	"github.com/basalt-sh/basalt/services/controller/owned"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

const (
	// A refused request is tried again after a quarter of the time that it has been refused, within these bounds.
	minRefusedRetry = time.Second
	maxRefusedRetry = 10 * time.Second
)

// refusal is a failed request that trying again at once will not mend. It goes into the job's status.
type refusal struct{ batch.Blocker }

func (r *refusal) Error() string { return r.Message }

// failure describes a request that failed, such as "create Service a".
func failure(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case !lasting(err):
		return fmt.Errorf("%s: %w", what, err)
	}
	refused := reconciling.Refused(batch.ReasonRequestRefused, what, err)
	return &refusal{batch.Blocker{Reason: refused.Reason, Message: refused.Message}}
}

func lasting(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || strings.Contains(err.Error(), "webhook")
}

// podFailure is failure for the creation of a pod, whose refusal is a signal like any other.
func podFailure(task, name string, err error) error {
	if _, denied := denial.Explain(err); denied || !lasting(err) {
		return failure("create pod "+name, err)
	}
	blocker := batch.Blocker{Task: task, Reason: batch.ReasonFailedCreate, Message: prose.Head(err.Error(), reconciling.MaxMessage)}
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		blocker.Code = status.Status().Code
	}
	if finding := diagnosis.Refusal(blocker.Code, err.Error()); finding.Class != events.Unknown {
		blocker.Reason = string(finding.Cause)
	}
	return &refusal{blocker}
}

func nameTaken(kind, name string) error {
	return &refusal{batch.Blocker{Reason: batch.ReasonNameTaken, Message: fmt.Sprintf("%s %s exists and is not this job's; the job carries on once it is deleted", kind, name)}}
}

// carryOut does the work, and notes for the next status what blocks it.
func (p *pass) carryOut(ctx context.Context, work lifecycle.Work) error {
	p.memory.sees(p.observed)
	if jobspec.IsSweep(p.job) {
		p.memory.expectRoom(work.Pods, p.now)
	}
	resting := p.now.Before(p.memory.retryAt)
	if !p.keepLogs(ctx, work) {
		work.Pods = nil
	}
	// The scheduler must know of an ended member before its pod can vanish.
	err := p.syncGroup(ctx, work)
	if err == nil || errors.As(err, new(*refusal)) {
		err = errors.Join(err, p.changePods(ctx, append(work.Pods, lifecycle.Abandon(p.abandoned)...)))
	}
	placeholders := p.wantedPlaceholders()
	if err = errors.Join(err, p.deletePlaceholders(ctx, placeholders)); err == nil && !resting {
		if err = p.createPods(ctx, work.Create[:work.Needed]); err == nil {
			err = p.createPods(ctx, work.Create[work.Needed:])
		}
	}
	if err == nil {
		err = p.createPlaceholders(ctx, placeholders)
	}
	err = errors.Join(err, p.forceDeletePods(ctx), p.syncObjects(ctx, work), p.deleteCommands(ctx))

	var refused *refusal
	untried := work.Incomplete && (resting || len(work.Create) == 0) && p.memory.blocked != nil && (resting || p.memory.blocked.Task != "")
	switch {
	case errors.As(err, &refused):
		p.setBlocked(&refused.Blocker)
		return nil
	case err != nil:
		return err
	case work.Blocked != nil:
		p.setBlocked(work.Blocked)
	case untried && resting:
		p.wake(p.memory.retryAt)
	case !untried:
		p.setBlocked(nil)
	}
	return nil
}

func (p *pass) setBlocked(blocker *batch.Blocker) {
	memory := p.memory
	// The same refusal names another pod or usage each time, which is not worth a write.
	same := blocker != nil && memory.blocked != nil && blocker.Reason == memory.blocked.Reason && blocker.Task != "" && blocker.Task == memory.blocked.Task
	if !same && !equality.Semantic.DeepEqual(blocker, memory.blocked) {
		memory.blocked, memory.blockedSince = blocker, p.now
		p.wake(p.now)
	}
	memory.retryAt = time.Time{}
	if blocker != nil {
		memory.retryAt = p.now.Add(min(max(p.now.Sub(memory.blockedSince)/4, minRefusedRetry), maxRefusedRetry))
		for _, open := range p.job.Status.Incidents {
			// A verdict on a refusal must rest on a fresh answer.
			if open.Deadline != nil && open.Deadline.Sub(p.now) < maxRefusedRetry && open.Held == "" {
				memory.retryAt = p.now.Add(minRefusedRetry)
			}
		}
		p.wake(memory.retryAt)
	}
}

func (p *pass) deleteCommands(ctx context.Context) error {
	var errs []error
	for _, command := range p.commands {
		// A job that Volcano finished keeps no record, and no Command can change it.
		if slices.Contains(p.job.Status.Commands, command.UID) || p.job.Status.Finished() {
			errs = append(errs, failure("delete Command "+command.Name, p.remove(ctx, command)))
		}
	}
	return errors.Join(errs...)
}

// remove deletes an object, and never another that has taken its name since.
func (r *reconciler) remove(ctx context.Context, object client.Object) error {
	err := r.client.Delete(ctx, object.DeepCopyObject().(client.Object), client.Preconditions{UID: new(object.GetUID())})
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// expire deletes a finished job at the end of its time to live, once nothing needs its status any more.
func (p *pass) expire(ctx context.Context) error {
	at, expires := lifecycle.ExpiresAt(p.job)
	if !expires || p.now.Before(at) {
		p.wake(at)
		return nil
	}
	if len(p.sender.Trim(p.job.UID, p.job.Status.Outbox).Unsent) > 0 {
		return nil
	}
	if awaited, err := p.awaitedByFlow(ctx); awaited || err != nil {
		p.wake(p.now.Add(time.Second))
		return err
	}
	return owned.Delete(ctx, p.client, p.job, metav1.DeletePropagationBackground)
}

// awaitedByFlow reports whether the job is a step whose outcome its flow has yet to record.
func (p *pass) awaitedByFlow(ctx context.Context) (bool, error) {
	ref := metav1.GetControllerOfNoCopy(p.job)
	if ref == nil || ref.Kind != "JobFlow" {
		return false, nil
	}
	var owner flow.JobFlow
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: p.job.Namespace, Name: ref.Name}, &owner); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	recorded := slices.ContainsFunc(owner.Status.Steps, func(step flow.StepStatus) bool {
		return step.Job == p.job.Name && (step.Phase == flow.StepSucceeded || step.Phase == flow.StepFailed)
	})
	return owner.UID == ref.UID && !recorded, nil
}

func (p *pass) builder() (*jobspec.Builder, error) {
	builder, err := jobspec.NewBuilder(p.job)
	if err != nil {
		return nil, &refusal{batch.Blocker{Reason: string(diagnosis.SpecInvalid), Message: err.Error()}}
	}
	return builder, nil
}
