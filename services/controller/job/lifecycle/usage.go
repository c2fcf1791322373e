package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/eventdata"
	"github.com/basalt-sh/basalt/internal/ordering"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

const (
	maxNodeNameBytes = 1 << 10
	// recountAfter is how soon pods that were scaled away, and are still there, are counted again.
	recountAfter = 5 * time.Second
)

// account adds to the usage the pods that were live in the stored status and are not in the next, and describes the new events.
// It changes nothing in a step that would not be written anyway.
func (m *machine) account() {
	stored, status := &m.Job.Status, m.status
	scaledAway := m.scaledAway()
	if len(scaledAway) == 0 && status.Outbox.Sequence == stored.Outbox.Sequence && status.State.Phase == stored.State.Phase &&
		status.Version == stored.Version && slices.Equal(status.Tasks, stored.Tasks) {
		return
	}
	if status.Usage == nil {
		status.Usage = &batch.Usage{Incomplete: len(stored.Attempts) > 0 || stored.RetryCount+stored.Succeeded+stored.Failed > 0}
	}
	ended := m.attemptsJustEnded()
	m.noteFirstStart()
	before := newRoster(m.Job, stored, m.Pods)
	noteNodes(ended, before)

	meter := newMeter(status.Usage, m.Now)
	meter.stuckSince, meter.stuck.cause = m.stuckSince(stored, ended)
	var (
		running, succeeded, failed, dropped period
		live, lost                          []*corev1.Pod
	)
	for old := range before.liveMembers() {
		switch place, _ := m.roster.placeOf(m.Job, old.pod); {
		case m.roster.live(place):
			live = append(live, old.pod)
		case m.accountTrial(meter, old.pod, place):
		case place.task.succeeded.Has(place.index):
			meter.add(old.pod, &succeeded)
		case place.task.failed.Has(place.index):
			meter.add(old.pod, &failed)
		default:
			meter.add(old.pod, &dropped)
			lost = append(lost, old.pod)
		}
	}
	// Nothing in the status marks a pod that was scaled away, or the end of being stuck. All pods are then counted up to now.
	stuckNext, _ := m.stuckSince(status, nil)
	if len(scaledAway) > 0 || len(live) > 0 && !meter.stuckSince.IsZero() && !stuckNext.Equal(meter.stuckSince) {
		for _, pod := range slices.Concat(live, scaledAway) {
			meter.add(pod, &running)
		}
		status.Usage.CountedUntil = new(metav1.NewTime(meter.now))
	}
	meter.decide(meter.stuck)
	for _, trials := range meter.trials {
		meter.decide(trials)
	}
	meter.postpone(running, corev1.PodRunning)
	meter.postpone(succeeded, corev1.PodSucceeded)
	meter.postpone(failed, corev1.PodFailed)
	m.decideOutcome(meter, dropped, ended)
	if !stored.Finished() && m.failedEarly() {
		status.Usage.Freed = meter.holding(lost)
	}
	m.describeEvents(live)
}

func newMeter(usage *batch.Usage, now time.Time) *meter {
	return &meter{usage: usage, now: now.Truncate(time.Second), stuck: period{outcome: string(events.OutcomeStuck)}, requests: map[*corev1.Container]amounts{}}
}

// scaledAway returns the pods that have lost their place and have yet to be counted.
func (m *machine) scaledAway() (pods []*corev1.Pod) {
	stored := &m.Job.Status
	recent := stored.Usage != nil && stored.Usage.CountedUntil != nil && m.Now.Sub(stored.Usage.CountedUntil.Time) < recountAfter
	if !active(stored.State.Phase) || recent && m.status.Terminating <= stored.Terminating {
		return nil
	}
	for _, pod := range m.roster.surplus {
		if tracked(pod) && pod.Spec.NodeName != "" && !m.roster.outdated(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// attemptsJustEnded returns the part of the next status's attempts that the stored status lacks.
func (m *machine) attemptsJustEnded() []batch.Attempt {
	var known int32
	for _, attempt := range m.Job.Status.Attempts {
		known = attempt.Number
	}
	first := slices.IndexFunc(m.status.Attempts, func(attempt batch.Attempt) bool { return attempt.Number > known })
	if first < 0 {
		return nil
	}
	return m.status.Attempts[first:]
}

func (m *machine) noteFirstStart() {
	usage := m.status.Usage
	for _, attempt := range m.status.Attempts {
		if usage.FirstStart == nil {
			usage.FirstStart = attempt.StartTime.DeepCopy()
		}
	}
	if usage.FirstStart == nil {
		usage.FirstStart = m.status.StartTime.DeepCopy()
	}
}

// noteNodes names the nodes of the first attempt that has just ended. Any further one had no pods of its own.
func noteNodes(ended []batch.Attempt, before *roster) {
	if len(ended) == 0 {
		return
	}
	nodes := sets.New[string]()
	for member := range before.members() {
		if member.pod.Spec.NodeName != "" && (before.live(member) || member.task.ended(member.index)) {
			nodes.Insert(member.pod.Spec.NodeName)
		}
	}
	attempt, room := &ended[0], maxNodeNameBytes
	attempt.NodeCount = int32(len(nodes))
	var named []string
	for _, node := range sets.List(nodes) {
		if room -= len(node) + len(`"",`); room >= 0 {
			named = append(named, node)
			attempt.Nodes = &named
		}
	}
}

// stuckSince returns since when, and why, a job's pods have held their nodes for nothing. That is while
// it has an incident and is not Running, and from its last progress if it has stalled.
func (m *machine) stuckSince(status *batch.JobStatus, ended []batch.Attempt) (since time.Time, cause string) {
	incidents := slices.Clone(status.Incidents)
	for _, attempt := range ended {
		// One with no timeout expires without ever being stored.
		if attempt.Incident != nil {
			incidents = append(incidents, *attempt.Incident)
		}
	}
	for _, incident := range incidents {
		start := ordering.Latest(incident.Since.Time, status.State.LastTransitionTime.Time)
		switch open := diagnosis.Cause(incident.Cause); {
		case open == diagnosis.JobStalled && status.Sweep == nil:
			if rule := m.Incidents.Policy.Stall(); rule != nil {
				start = incident.Since.Add(-rule.After)
			}
		case status.State.Phase == vcbatch.Running || open.Family() == "progress" || open == diagnosis.NodeUnhealthy:
			continue
		}
		if start = start.Truncate(time.Second); since.IsZero() || start.Before(since) {
			since, cause = start, incident.Cause
		}
	}
	return since, cause
}

// decideOutcome gives the pods that this step has written off, and the undecided time that goes with them, the outcome of their attempt.
func (m *machine) decideOutcome(meter *meter, dropped period, ended []batch.Attempt) {
	attempt := m.lastAttempt()
	if len(ended) > 0 {
		attempt = &ended[0]
	}
	if attempt == nil {
		meter.postpone(dropped, corev1.PodRunning)
		return
	}
	phase, all := m.status.State.Phase, []corev1.PodPhase{corev1.PodRunning, corev1.PodFailed, corev1.PodSucceeded}
	dropped.label(outcomeOf(attempt))
	switch {
	case phase == vcbatch.Completing || phase == vcbatch.Completed:
		dropped.label(events.OutcomeUseful, "", "")
		meter.decide(dropped, all...)
	case phase == vcbatch.Aborting || phase == vcbatch.Aborted:
		// Pods that have succeeded do not run again when the job is resumed.
		meter.decide(dropped, corev1.PodRunning, corev1.PodFailed)
	case !m.active() || m.status.Version != m.Job.Status.Version:
		meter.decide(dropped, all...)
	case m.roster.failed() < m.Job.Status.Failed:
		meter.decide(dropped, corev1.PodFailed)
	default:
		meter.decide(dropped)
	}
}

// outcomeOf says what the end of an attempt makes of the time that was lost with it.
func outcomeOf(attempt *batch.Attempt) (outcome events.Outcome, cause, node string) {
	reason, d := diagnosis.Cause(attempt.Reason), attempt.Diagnosis
	switch {
	case reason == diagnosis.PodPreempted:
		return events.OutcomePreemption, attempt.Reason, ""
	case d != nil:
		return eventdata.Diagnosis(d, false).Outcome(), d.Cause, d.Node
	case attempt.Reason == string(vcbus.TaskCompletedEvent):
		return events.OutcomeUseful, "", ""
	case attempt.Reason == batch.ReasonSuspended || attempt.Reason == string(vcbus.CommandIssuedEvent):
		return events.OutcomeStopped, attempt.Reason, ""
	case attempt.Reason == batch.ReasonGangReleased || attempt.StartTime == nil && attempt.Incident != nil:
		return events.OutcomeStuck, attempt.Reason, ""
	case reason.Family() == "node":
		return events.OutcomeHardware, attempt.Reason, ""
	case diagnosis.Lookup(reason).Class == events.Disruption:
		return events.OutcomeDisruption, attempt.Reason, ""
	}
	return events.OutcomeError, attempt.Reason, ""
}

// failedEarly reports whether an incident's deadline failed the job, or a rule about its ending did while it had retries left.
func (m *machine) failedEarly() bool {
	last := m.lastAttempt()
	if m.status.State.Phase != vcbatch.Failed || last == nil {
		return false
	}
	return last.Incident != nil || last.Diagnosis != nil && last.Reason == last.Diagnosis.Cause && m.status.RetryCount < m.Job.Spec.MaxRetry
}

// CountsRunningPods reports whether the next status has counted pods that the stored one would let go uncounted. It must not wait.
func CountsRunningPods(stored, next *batch.JobStatus) bool {
	until := func(status *batch.JobStatus) *metav1.Time {
		if status.Usage == nil {
			return nil
		}
		return status.Usage.CountedUntil
	}
	return !equality.Semantic.DeepEqual(until(stored), until(next))
}
