package sicknode

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/faults"
	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

const (
	// A job has run well once it completes, or has run twice as long as when it failed, within these bounds.
	shortestProof, longestProof = time.Minute, 10 * time.Minute
	// maxStalledNodes is the most nodes that a gang may span for its stall to say anything about each.
	maxStalledNodes = 8
)

// trackedJob is a Job that has failed at least once.
type trackedJob struct {
	job *batch.Job
	// attempt is the number of the last one that was read.
	attempt int32
	claims  []claim
}

// claim is a failure that counts only once its job has run well without the node.
type claim struct {
	node    string
	failure basalt.NodeFailure
	// proof is how long a later attempt must run.
	proof time.Duration
}

// KeepStatus copies the parts of a Job's status that SetJob reads into one that has been trimmed for a cache.
func KeepStatus(kept, status *batch.JobStatus) {
	kept.State.Phase, kept.StartTime, kept.ExcludeNodes = status.State.Phase, status.StartTime, status.ExcludeNodes
	for _, incident := range status.Incidents {
		if incident.Cause == string(diagnosis.NodeNoStatus) {
			kept.Incidents = []basalt.Incident{{Cause: incident.Cause}}
		}
	}
	for _, attempt := range status.Attempts {
		if brief, counts := faults.Brief(attempt); counts {
			kept.Attempts = append(kept.Attempts, brief)
		}
	}
}

// SetJob takes a Job that is new or has changed.
func (t *Tracker) SetJob(job *batch.Job, now time.Time) {
	if slices.ContainsFunc(job.Status.Incidents, func(i basalt.Incident) bool { return i.Cause == string(diagnosis.NodeNoStatus) }) {
		t.recordSilenceEarly(job, now)
	}
	if len(job.Status.Attempts) == 0 {
		return
	}
	tracked := t.jobs[job.UID]
	if tracked == nil {
		tracked = &trackedJob{}
		t.jobs[job.UID] = tracked
	}
	tracked.job = job
	for _, attempt := range job.Status.Attempts {
		if attempt.Number > tracked.attempt && now.Sub(attempt.EndTime.Time) < day {
			tracked.attempt = attempt.Number
			t.readAttempt(tracked, attempt)
		}
	}
	t.wakeAt = ordering.Earliest(t.wakeAt, t.settleClaims(tracked, now))
}

// DeleteJob takes a Job that is gone. What it has counted against nodes stays.
func (t *Tracker) DeleteJob(job *batch.Job) { delete(t.jobs, job.UID) }

// recordSilenceEarly takes the controller's word for a silent node, since the job's policy may replace its pods before silentAfter.
func (t *Tracker) recordSilenceEarly(job *batch.Job, now time.Time) {
	for _, pod := range t.podsOf(job) {
		if s := t.silent[pod.UID]; s != nil && !s.counted && now.Before(s.due) {
			s.due, t.changed = now, true
		}
	}
}

func (t *Tracker) readAttempt(tracked *trackedJob, attempt batch.Attempt) {
	job := tracked.job
	f := basalt.NodeFailure{Time: attempt.EndTime, Source: basalt.SourceUnexplained, Cause: attempt.Reason, Namespace: job.Namespace, Name: job.Name, Key: string(job.UID)}
	var nodes []string
	if d := attempt.Diagnosis; d != nil && d.Node != "" {
		f.Source, f.Cause, nodes = sourceOf(d), d.Cause, []string{d.Node}
	} else if attempt.Reason == string(diagnosis.JobStalled) {
		nodes = t.nodesOf(job, attempt.EndTime.Time)
	}
	if GroupOf(job) != "" && !weightOf(f.Source).claim {
		// A tenant can write any number of PodGroups that cite one report of a node, so together they count once.
		f.Key = job.Namespace + "/"
	}
	// A sweep's other trials run other work, so that they run well says nothing of a node.
	unprovable := f.Source == basalt.SourceUnexplained && jobspec.IsSweep(job)
	if f = bounded(f); f.Source == "" || unprovable || len(nodes) > maxStalledNodes {
		return
	}
	proof := shortestProof
	if attempt.StartTime != nil {
		proof = min(max(2*attempt.EndTime.Sub(attempt.StartTime.Time), shortestProof), longestProof)
	}
	for _, node := range nodes {
		// Most jobs that fail for no known reason say nothing about their node, so those are not stored until they count.
		if f.Source != basalt.SourceUnexplained {
			t.edit(node).add(f)
		}
		if weightOf(f.Source).claim {
			tracked.claims = append(slices.DeleteFunc(tracked.claims, func(c claim) bool { return c.node == node }), claim{node, f, proof})
		}
	}
}

// sourceOf says how a diagnosis counts against its node, or "" if it does not.
func sourceOf(d *basalt.Diagnosis) basalt.FailureSource {
	cause := diagnosis.Cause(d.Cause)
	entry := diagnosis.Lookup(cause)
	switch {
	case entry.NodeLocal && !entry.BlamesNode():
		return ""
	case d.Blame == basalt.BlameHardware && d.Confirmed && (!entry.NodeLocal || cause == diagnosis.NodeUnhealthy):
		return basalt.SourceConfirmed
	// A user's signature can name any cause, so the cause alone is not the kubelet's word.
	case entry.BlamesNode() && d.Confirmed:
		return basalt.SourceKubelet
	case d.Blame == basalt.BlameHardware:
		return basalt.SourceLog
	case d.Blame == basalt.BlameUnknown:
		return basalt.SourceUnexplained
	}
	return ""
}

// nodesOf returns the nodes of a job's pods that were made before a time.
func (t *Tracker) nodesOf(job *batch.Job, before time.Time) (nodes []string) {
	for _, pod := range t.podsOf(job) {
		if pod.Spec.NodeName != "" && pod.CreationTimestamp.Time.Before(before) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// settleClaims decides the claims of a job that has run well since. It returns when the next can be decided, or zero.
func (t *Tracker) settleClaims(tracked *trackedJob, now time.Time) (next time.Time) {
	status := &tracked.job.Status
	tracked.claims = slices.DeleteFunc(tracked.claims, func(c claim) bool {
		switch phase := status.State.Phase; {
		case phase == vcbatch.Running && status.StartTime != nil:
			lastFailure := status.Attempts[len(status.Attempts)-1].EndTime.Time
			if due := slices.MaxFunc([]time.Time{status.StartTime.Time, lastFailure}, time.Time.Compare).Add(c.proof); now.Before(due) {
				next = ordering.Earliest(next, due)
				return false
			}
		case phase != vcbatch.Completed:
			return !now.Before(expiry(c.failure))
		}
		if t.ranWithout(tracked.job, c) {
			c.failure.RanElsewhere = true
			t.edit(c.node).add(c.failure)
		}
		return true
	})
	return next
}

// ranWithout reports whether a job that has run well did so with none of its work on the node of a claim.
func (t *Tracker) ranWithout(job *batch.Job, c claim) bool {
	pods := t.podsOf(job)
	if len(pods) == 0 {
		return slices.Contains(job.Status.ExcludeNodes, c.node)
	}
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == c.node })
}

func (t *Tracker) reviewJobs(now time.Time) (next time.Time) {
	for _, tracked := range t.jobs {
		next = ordering.Earliest(next, t.settleClaims(tracked, now))
	}
	return next
}
