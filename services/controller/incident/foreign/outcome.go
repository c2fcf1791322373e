package foreign

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/eventdata"
	"github.com/basalt-sh/basalt/internal/operators"
	"github.com/basalt-sh/basalt/internal/outbox"
	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/controller/incident"
	"github.com/basalt-sh/basalt/services/controller/incident/attempts"
)

// The phases that job.diagnosed and job.ended give.
const (
	phaseRunning   = "Running"
	phaseCompleted = "Completed"
	phaseFailed    = "Failed"
	phaseDeleted   = "Deleted"
	// phaseEnded is that of a workload which cannot be read, and whose pods have gone.
	phaseEnded = "Ended"
)

const (
	// podlessWait is how long a workload that cannot be read may be without pods, as between two attempts, before it counts as ended.
	podlessWait = 10 * time.Minute
	// podLag is how long the watch of pods may take to show the failure for which their workload has failed.
	podLag = time.Second
	// maxOutcomeBytes bounds what an operator says of an ending.
	maxOutcomeBytes = 1024
)

// life is what is known of a job from its start to its end.
type life struct {
	// Followed is true once it has taken part, and Told once its end has been announced.
	Followed bool `json:"followed,omitempty"`
	Told     bool `json:"told,omitempty"`
	// Submission is set if it can be read.
	Submission *events.Submission `json:"submission,omitempty"`
	StartedAt  time.Time          `json:"startedAt,omitzero"`
	// PodlessSince is when one that cannot be read lost its last pod.
	PodlessSince time.Time `json:"podlessSince,omitzero"`
}

// follow notes what will be needed to tell of a job after it has gone.
func (e *entry) follow(w *workload) {
	e.Life.Followed, e.Life.Told, e.Life.PodlessSince, e.policy = true, false, time.Time{}, w.policy
	if w.known != nil {
		e.Life.Submission = eventdata.Submission(w.known.Object)
		// Admission vouches for that only on Basalt's own kinds.
		e.Life.Submission.Submitter = ""
	}
	for _, pod := range w.pods {
		if at := pod.Status.StartTime; at != nil && incident.HasStarted(pod) && e.Life.StartedAt.IsZero() {
			e.Life.StartedAt = at.UTC()
		}
	}
}

// conclude diagnoses the last failures of a workload that is over, and announces its outcome.
// It reports whether its record is still needed, and when to look again if nothing else happens.
func (r *reconciler) conclude(ctx context.Context, w *workload, entry *entry, now time.Time) (keep bool, wakeAt time.Time) {
	if r.endedUnseen(w, entry, now) {
		entry.follow(w)
	}
	if !entry.Life.Followed || entry.Life.Told || r.topOf(ctx, entry.Workload) != entry.Workload {
		r.endedPods.take(entry.Workload)
		return false, time.Time{}
	}
	if len(w.pods) > 0 {
		entry.follow(w)
	}
	if done, wakeAt := r.diagnose(ctx, w, entry, r.tracker.PolicyOf(ctx, objectOf(entry.Workload, entry.policy)), now); !done {
		return true, wakeAt
	}
	r.reportFaults(ctx, w, entry, now)
	if w.state.Phase == operators.Failed {
		entry.endings.failedAt = cmp.Or(entry.endings.failedAt, now)
		if until := entry.endings.failedAt.Add(podLag); now.Before(until) {
			return true, until
		}
	}
	hasFailures := len(entry.Log.Attempts) > 0
	switch {
	case w.state.Phase == operators.Succeeded:
		r.announceEnd(w, entry, phaseCompleted, batch.ReasonSucceeded, now)
	case w.state.Phase == operators.Failed:
		r.announceEnd(w, entry, phaseFailed, cmp.Or(w.known.FailedBy(), w.state.Reason, phaseFailed), now)
	case w.known != nil:
		// It has no pods for now, and its watch will tell of its end.
		return hasFailures || entry.Outbox.Sequence == 0, time.Time{}
	case entry.Life.Submission != nil && !w.unreadable:
		r.announceEnd(w, entry, phaseDeleted, phaseDeleted, now)
	case hasFailures:
		entry.Life.PodlessSince = cmp.Or(entry.Life.PodlessSince, now)
		if until := entry.Life.PodlessSince.Add(podlessWait); now.Before(until) {
			return true, until
		}
		r.announceEnd(w, entry, phaseEnded, phaseEnded, entry.Life.PodlessSince)
	}
	return false, time.Time{}
}

// endedUnseen reports whether a job has run and ended between two of this process's looks at it.
// An earlier process may have told of one that ended before that.
func (r *reconciler) endedUnseen(w *workload, entry *entry, now time.Time) bool {
	_, told := r.told.Get(entry.Workload)
	recent := !w.state.Since.Before(r.leadingSince().Truncate(time.Second)) && now.Sub(w.state.Since) < attempts.Stale
	return !entry.Life.Followed && w.state.Finished() && (w.enforced || len(w.pods) > 0) && recent && !told
}

func (r *reconciler) announceEnd(w *workload, entry *entry, phase, reason string, now time.Time) {
	ended := now.UTC().Truncate(time.Second)
	if since := w.state.Since; !since.IsZero() && since.Before(ended) {
		ended = since.UTC()
	}
	reason = prose.Ends(reason, maxOutcomeBytes)
	entry.Log.Ended(reason, phase == phaseFailed || phase == phaseEnded, w.pods, entry.Life.StartedAt, ended)
	data := r.describeJob(entry, phase)
	data.Reason, data.EndedAt = reason, ended
	// An operator may quote a log, as KubeRay does.
	if w.known != nil && (w.job != nil || w.known.FailedBy() != "" || r.publishEvidence) {
		data.Message = prose.Ends(w.state.Message, maxOutcomeBytes)
	}
	entry.Life.Told = true
	r.told.Set(entry.Workload, true, 2*attempts.Stale)
	if entry.Outbox.Sequence > 0 {
		outbox.Add(&entry.Outbox, now, events.Ended, data)
		return
	}
	// A job that has had no trouble has no record, and is not worth the writes for one.
	r.publish(events.Event{ID: events.NewID(string(entry.ID), string(events.Ended)), Time: now, Verb: events.Ended, Data: data})
}

// announceDiagnosis tells of the last attempt's diagnosis. Its evidence goes only into the Event, which is in the workload's namespace.
func (r *reconciler) announceDiagnosis(ctx context.Context, entry *entry, now time.Time) {
	last, e := entry.Log.Last(), &entry.endings
	whole := *last.Diagnosis
	if whole.Evidence != "" || e.evidenceOf != last.Diagnosis {
		e.evidence, e.evidenceOf = whole.Evidence, last.Diagnosis
	}
	if whole.Evidence = e.evidence; !r.publishEvidence {
		last.Diagnosis.Evidence = ""
	}
	data := r.describeJob(entry, phaseRunning)
	data.Reason, data.Message = last.Reason, last.Message
	outbox.Add(&entry.Outbox, now, events.Diagnosed, data)

	message := last.Message
	if whole.Victims > 0 {
		message += " Victims: " + strconv.Itoa(int(whole.Victims)) + "."
	}
	if whole.Mend != "" {
		message += " " + whole.Mend
	}
	event := eventOn(entry.Workload, note{kind: corev1.EventTypeWarning, reason: basalt.ReasonDiagnosed, message: message}, now)
	text, err := json.Marshal(whole)
	if err == nil {
		event.Annotations = map[string]string{basalt.DiagnosisAnnotation: string(text), basalt.AttemptAnnotation: strconv.Itoa(int(last.Number))}
		err = r.client.Create(ctx, event)
	}
	if err != nil {
		r.log.Debug("an Event was not recorded", "namespace", entry.Workload.Namespace, "name", entry.Workload.Name, "error", err)
	}
}

func (r *reconciler) describeJob(entry *entry, phase string) *events.Job {
	last := entry.Log.Last()
	details := &events.JobDetails{
		Submission: *cmp.Or(entry.Life.Submission, &events.Submission{}), StartedAt: entry.Life.StartedAt,
		Attempts: eventdata.Attempts(entry.Log.Attempts, r.publishEvidence),
	}
	return &events.Job{
		Object: entry.Workload, Phase: phase, Attempt: last.Number, Diagnosis: eventdata.Diagnosis(last.Diagnosis, r.publishEvidence), JobDetails: details,
	}
}
