// Package cron makes the Jobs of CronJobs.
package cron

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/cronspec"
	"github.com/basalt-sh/basalt/internal/jobspec"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/owned"
)

// decision is what a CronJob needs now.
type decision struct {
	status batch.CronJobStatus
	// run is the scheduled time of the Job to create, or zero, and replace are the Jobs that make way for it.
	run     time.Time
	replace []*batch.Job
	// prune are the Jobs beyond the history limits, to delete once the status is stored.
	prune []*batch.Job
	// wakeAt is the next scheduled time, or zero.
	wakeAt time.Time
}

// decide works out what is due for a CronJob that owns these Jobs.
func decide(cron *batch.CronJob, jobs []*batch.Job, now time.Time) decision {
	jobs = slices.SortedFunc(slices.Values(jobs), func(a, b *batch.Job) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	d := decision{status: observe(cron.Status, jobs), prune: beyondHistory(cron.Spec, jobs)}
	d.status.Schedule = scheduleText(cron.Spec)
	schedule, invalid := cronspec.Schedule(cron.Spec)
	if len(invalid) > 0 {
		return d.because(batch.ReasonInvalidSchedule, "%v", invalid.ToAggregate())
	}
	if ptr.Deref(cron.Spec.Suspend, false) {
		return d.because(batch.ReasonSuspended, "no Job is made while spec.suspend is true")
	}

	last := ptr.Deref(d.status.LastScheduleTime, cron.CreationTimestamp).Time
	if changed := d.status.ScheduleChangeTime; changed != nil && changed.After(last) {
		last = changed.Time
	}
	due := latestRun(schedule, last, now)
	if due.IsZero() {
		if d.wakeAt = schedule.Next(last); d.wakeAt.IsZero() {
			return d.because(batch.ReasonInvalidSchedule, "spec.schedule: %q names no date within five years; check the day and the month", cron.Spec.Schedule)
		}
		return d
	}
	d.wakeAt = schedule.Next(due)
	return d.start(cron.Spec, slices.DeleteFunc(jobs, func(job *batch.Job) bool { return !active(job) }), due, now)
}

// start applies the starting deadline and the concurrency policy to a run that is due.
func (d decision) start(spec vcbatch.CronJobSpec, active []*batch.Job, due, now time.Time) decision {
	when := due.UTC().Format(time.RFC3339)
	if limit := spec.StartingDeadlineSeconds; limit != nil && int64(now.Sub(due)/time.Second) > *limit {
		return d.because(batch.ReasonRunMissed, "the run of %s did not start within spec.startingDeadlineSeconds (%d)", when, *limit)
	}
	if spec.ConcurrencyPolicy == vcbatch.ForbidConcurrent && len(active) > 0 {
		return d.because(batch.ReasonJobStillActive, "the run of %s waits for Job %s, as spec.concurrencyPolicy is Forbid", when, active[0].Name)
	}
	if spec.ConcurrencyPolicy == vcbatch.ReplaceConcurrent {
		d.replace = active
	}
	d.run = due
	return d
}

func (d decision) because(reason, format string, args ...any) decision {
	d.status.Reason, d.status.Message = reason, fmt.Sprintf(format, args...)
	return d
}

// active reports whether a Job runs or will run by itself. An aborted one does neither, unless it is only suspended.
func active(job *batch.Job) bool {
	aborted := job.Status.State.Phase == vcbatch.Aborted && !jobspec.Suspended(job)
	return !job.Status.Finished() && !aborted && job.DeletionTimestamp == nil
}

// observe reads the status from the Jobs. Its times never go back, so they outlive the Jobs,
// and a Job that was created just before a crash counts as scheduled.
func observe(before batch.CronJobStatus, jobs []*batch.Job) batch.CronJobStatus {
	var status batch.CronJobStatus
	status.LastScheduleTime, status.LastSuccessfulTime = before.LastScheduleTime, before.LastSuccessfulTime
	status.ScheduleChangeTime = before.ScheduleChangeTime
	for _, job := range jobs {
		if active(job) {
			status.Active = append(status.Active, corev1.ObjectReference{
				APIVersion: batch.GroupVersion().String(), Kind: "Job", Namespace: job.Namespace, Name: job.Name, UID: job.UID,
			})
		}
		if scheduled, err := time.Parse(time.RFC3339, job.Annotations[vcbatch.CronJobScheduledTimestampAnnotation]); err == nil {
			status.LastScheduleTime = later(status.LastScheduleTime, scheduled)
		}
		if job.Status.State.Phase == vcbatch.Completed {
			status.LastSuccessfulTime = later(status.LastSuccessfulTime, job.Status.State.LastTransitionTime.Time)
		}
	}
	return status
}

func later(known *metav1.Time, t time.Time) *metav1.Time {
	if t.IsZero() || known != nil && !t.After(known.Time) {
		return known
	}
	return &metav1.Time{Time: t}
}

// beyondHistory returns the finished Jobs that the limits have no room for, once they are settled.
// The Jobs come oldest first.
func beyondHistory(spec vcbatch.CronJobSpec, jobs []*batch.Job) []*batch.Job {
	successes, failures := ptr.Deref(spec.SuccessfulJobsHistoryLimit, 3), ptr.Deref(spec.FailedJobsHistoryLimit, 1)
	var beyond []*batch.Job
	for _, job := range slices.Backward(jobs) {
		if !job.Status.Finished() || job.DeletionTimestamp != nil {
			continue
		}
		room := &failures
		if job.Status.State.Phase == vcbatch.Completed {
			room = &successes
		}
		if *room--; *room < 0 && owned.Settled(job) {
			beyond = append(beyond, job)
		}
	}
	return beyond
}
