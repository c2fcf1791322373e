package lifecycle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/indexset"
	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/podstate"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// maxTrialFailures is how many reasons for failed trials the status keeps.
const maxTrialFailures = 16

// sweep is a batch.SweepStatus while it is being decided.
type sweep struct {
	spent    map[Place]trialBudget
	failures []trialFailure
	retry    string
	// restarted are the trials that have been restarted since an attempt was last ended.
	restarted []loss
	// losses say why this step has written off pods, by name.
	losses map[string]loss
}

// trialBudget is what one trial has spent on restarts.
type trialBudget struct {
	retries, disruptions, unconfirmed int32
	// restartAt is the end of the back-off in Unix seconds, or 0.
	restartAt int64
}

type trialFailure struct {
	batch.TrialFailure
	indexes indexset.Set
}

// readSweep returns nil for a job that is no sweep.
func readSweep(job *batch.Job, r *roster) *sweep {
	if !jobspec.IsSweep(job) {
		return nil
	}
	stored := cmp.Or(r.status.Sweep, &batch.SweepStatus{Retry: retryAtCreation(job)})
	s := &sweep{spent: map[Place]trialBudget{}, losses: map[string]loss{}, retry: stored.Retry}
	indexesOf := func(name, text string) indexset.Set {
		if t := r.byName[name]; t != nil {
			return indexset.Parse(text, len(t.pods))
		}
		return indexset.Set{}
	}
	for _, group := range stored.Restarts {
		budget := trialBudget{retries: group.Retries, disruptions: group.Disruptions, unconfirmed: group.Unconfirmed}
		if group.RestartAt != nil {
			budget.restartAt = group.RestartAt.Unix()
		}
		for index := range indexesOf(group.Task, group.Indexes) {
			s.spent[Place{group.Task, index}] = budget
		}
	}
	for _, failure := range stored.Failures {
		s.failures = append(s.failures, trialFailure{failure, indexesOf(failure.Task, failure.Indexes)})
	}
	return s
}

// retryAtCreation returns the request that a new Job was copied with. It asks for nothing.
func retryAtCreation(job *batch.Job) string {
	request, _ := jobspec.RetryRequested(job, "")
	return request
}

// record writes what is still of use: the budgets of unfinished trials, and the reasons of failed ones.
func (s *sweep) record(r *roster) *batch.SweepStatus {
	type alike struct {
		task string
		trialBudget
	}
	groups := map[alike][]int{}
	for place, budget := range s.spent {
		if budget != (trialBudget{}) && !r.byName[place.Task].ended(place.Index) {
			key := alike{place.Task, budget}
			groups[key] = append(groups[key], place.Index)
		}
	}
	status := &batch.SweepStatus{Retry: s.retry}
	for _, key := range slices.SortedFunc(maps.Keys(groups), func(a, b alike) int {
		return cmp.Or(cmp.Compare(a.task, b.task), cmp.Compare(a.retries, b.retries), cmp.Compare(a.disruptions, b.disruptions),
			cmp.Compare(a.unconfirmed, b.unconfirmed), cmp.Compare(a.restartAt, b.restartAt))
	}) {
		group := batch.TrialRestarts{
			Task: key.task, Indexes: indexset.Format(sets.New(groups[key]...)), Retries: key.retries, Disruptions: key.disruptions, Unconfirmed: key.unconfirmed,
		}
		if key.restartAt != 0 {
			group.RestartAt = new(metav1.Unix(key.restartAt, 0))
		}
		status.Restarts = append(status.Restarts, group)
	}
	for _, failure := range s.failures {
		if len(failure.indexes) > 0 {
			failure.Indexes = indexset.Format(failure.indexes)
			status.Failures = append(status.Failures, failure.TrialFailure)
		}
	}
	return status
}

// noteFailure lists a trial under its reason, if there is room for that.
func (s *sweep) noteFailure(cause trigger) {
	reason := cause.reason
	if !vague(cause.diagnosis) {
		reason = cause.diagnosis.Cause
	}
	if at := slices.IndexFunc(s.failures, func(f trialFailure) bool { return f.Task == cause.task.Name && f.Reason == reason }); at >= 0 {
		s.failures[at].indexes.Insert(cause.index)
	} else if len(s.failures) < maxTrialFailures {
		failure := batch.TrialFailure{Task: cause.task.Name, Reason: reason, Message: shorten(cause.message), Diagnosis: cause.diagnosis}
		s.failures = append(s.failures, trialFailure{failure, sets.New(cause.index)})
	}
}

// forget gives every trial a fresh start.
func (s *sweep) forget() {
	if s != nil {
		clear(s.spent)
		s.failures = nil
	}
}

// admitTrials keeps trials back until their back-off is over, and gives the free turns to the lowest indexes.
// A trial has its turn in the stored status before it has a pod, so no stale cache can make the sweep pass its limit.
func (m *machine) admitTrials() {
	if m.sweep == nil {
		return
	}
	for place, budget := range m.sweep.spent {
		if budget.restartAt == 0 {
			continue
		}
		if m.active() && !m.due(metav1.Unix(budget.restartAt, 0).Time) {
			m.roster.byName[place.Task].replacing.Insert(place.Index)
		} else {
			budget.restartAt = 0
			m.sweep.spent[place] = budget
		}
	}
	free := jobspec.SweepLimit(m.Job) - m.keepTurns()
	for _, t := range m.roster.tasks {
		for index := 0; index < len(t.pods) && free > 0 && m.active(); index++ {
			if !t.ended(index) && !t.active.Has(index) {
				t.active.Insert(index)
				free--
			}
		}
	}
	m.status.Sweep = m.sweep.record(m.roster)
}

// turnsNotStored tells of a CRD that drops a sweep's status. No trial then gets its turn.
func turnsNotStored(job *batch.Job) *batch.Blocker {
	if !jobspec.IsSweep(job) || job.Status.Attempt == 0 || job.Status.Sweep != nil {
		return nil
	}
	return &batch.Blocker{Reason: batch.ReasonRequestRefused, Message: "no trial can start, as the Job CRD has no status.sweep; upgrade the CRDs"}
}

// keepTurns ends the turns of trials that are over, and counts the rest. A pod that is being stopped still counts.
func (m *machine) keepTurns() (taken int) {
	for _, t := range m.roster.tasks {
		for index := range t.active {
			if pod := t.pods[index]; !m.active() || t.ended(index) && (pod == nil || podstate.Ended(pod)) {
				t.active.Delete(index)
			}
		}
		taken += len(t.active)
	}
	// A trial that was scaled away and back may have kept its pod.
	for member := range m.roster.liveMembers() {
		if !member.task.active.Has(member.index) {
			member.task.active.Insert(member.index)
			taken++
		}
	}
	for _, pod := range m.roster.surplus {
		if !podstate.Ended(pod) {
			taken++
		}
	}
	return taken
}

// retryTrials obeys a new value of the retry annotation. A sweep that is suspended or aborted does so once it is resumed.
func (m *machine) retryTrials() {
	if m.sweep == nil {
		return
	}
	request, isNew := jobspec.RetryRequested(m.Job, m.sweep.retry)
	phase := m.status.State.Phase
	if !isNew || !m.active() && !m.status.Finished() {
		return
	}
	m.sweep.retry = request
	// A sweep that failed as a whole, as at its deadline, has trials that never ended.
	count := m.roster.failed()
	if !m.active() {
		count = m.roster.replicas() - m.roster.succeeded()
	}
	if count == 0 || phase == vcbatch.Terminated {
		return
	}
	for _, t := range m.roster.tasks {
		for index := range t.failed {
			t.replace(index, index)
		}
	}
	m.sweep.failures, m.status.LastFailure = nil, nil
	cause := why{batch.ReasonRetried, fmt.Sprintf("%d of %d trials run again, as the annotation asks", count, m.roster.replicas())}
	if m.active() {
		m.announce(events.Resumed, cause)
		return
	}
	m.sweep.forget()
	m.status.Attempt++
	m.status.Version++
	m.status.StartTime, m.status.ActiveTime, m.status.RunningDuration, m.ObjectsDeleted = nil, nil, nil, false
	m.recordResources()
	m.enter(vcbatch.Restarting, cause)
	m.announce(events.Resumed, cause)
	m.refuseInvalidSpec()
}

// trialsUnderWay reports whether a sweep is Running. It stays so from one trial to the next, unless the next has to wait in line.
func (m *machine) trialsUnderWay() bool {
	ended := m.roster.succeeded() + m.roster.failed()
	if m.up() > ended || m.roster.replicas() == 0 {
		return true
	}
	_, waits := groupWait(m.Group)
	return ended > 0 && !waits && slices.ContainsFunc(m.roster.tasks, func(t *task) bool { return t.started })
}

// failedTrials says which trials have failed, if that keeps the sweep from completing.
func (m *machine) failedTrials() string {
	failed, minimum := m.roster.failed(), m.Job.Spec.MinSuccess
	if minimum == nil && failed == 0 || minimum != nil && m.roster.succeeded() >= *minimum {
		return ""
	}
	text := fmt.Sprintf("%d of %d trials failed", failed, m.roster.replicas())
	if len(m.roster.tasks) == 1 && failed > 0 {
		text += " (" + jobspec.TrialsOf(m.Job).Describe(m.roster.tasks[0].failed) + ")"
	}
	if minimum != nil {
		text += fmt.Sprintf(", and minSuccess is %d", *minimum)
	}
	return text
}

// blameCommonestFailure gives a sweep whose trials have all ended the reason for which most of them failed.
func (m *machine) blameCommonestFailure() {
	if len(m.sweep.failures) == 0 || !m.active() || !m.allEnded() {
		return
	}
	commonest := slices.MaxFunc(m.sweep.failures, func(a, b trialFailure) int { return cmp.Compare(len(a.indexes), len(b.indexes)) })
	if len(commonest.indexes) > 0 {
		m.status.LastFailure, m.status.Diagnosis = &batch.Failure{Reason: commonest.Reason, Message: commonest.Message}, commonest.Diagnosis
	}
}
