package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/diagnosis/blame"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/faults"
	"github.com/basalt-sh/basalt/internal/jobspec"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/controller/incident"
	"github.com/basalt-sh/basalt/services/controller/suspects"
)

const (
	// trialsPerStep is how many failed trials one step diagnoses. The others wait for the next.
	trialsPerStep = 32
	// maxFailedPulls is how many trials must fail to pull their image, with none started, for the rest to be given up.
	maxFailedPulls = 3
)

// loss is why a trial's pod was written off.
type loss struct {
	trigger
	// incident is set if one reached its deadline.
	incident *basalt.Incident
}

func (l loss) attempt() *batch.Attempt {
	attempt := &batch.Attempt{Reason: l.reason, Diagnosis: l.diagnosis, Incident: l.incident}
	if l.pod != nil && started(l.pod) {
		attempt.StartTime = &l.pod.CreationTimestamp
	}
	return attempt
}

// FailedTrials returns what must be diagnosed before a sweep's next step. Each trial is the only suspect of its own failure.
func FailedTrials(job *batch.Job, pods []*corev1.Pod, now time.Time) (trials []suspects.Failures) {
	if !slices.ContainsFunc(pods, suspects.MayHaveFailed) {
		return nil
	}
	for place := range newRoster(job, &job.Status, pods).liveMembers() {
		if end, ended := endingOf(place, now); ended && end.outcome == failed {
			suspect, _ := suspectAt(place, 0)
			suspect.EndedAs(end.finding, end.at, false)
			trials = append(trials, suspects.Failures{Suspects: []suspects.Suspect{suspect}, Runs: []suspects.Run{suspect.Run}, First: end.at})
			if len(trials) == trialsPerStep {
				break
			}
		}
	}
	return trials
}

// recordTrials takes the endings of a sweep's pods. None has any effect on another trial.
func (m *machine) recordTrials() {
	for member := range m.roster.liveMembers() {
		member.task.started = member.task.started || incident.HasStarted(member.pod)
	}
	for member := range m.roster.liveMembers() {
		end, ended := endingOf(member, m.Now)
		found, diagnosed := m.Trials[member.pod.UID]
		switch {
		case !ended:
		case end.outcome == succeeded:
			member.task.record(member.index, true)
		case end.outcome == disrupted:
			m.disruptTrial(end, m.diagnoseDisruption(end))
		case !diagnosed:
		case found.Disruption:
			end.finding = disruptionOf(found.Diagnosis)
			m.disruptTrial(end, &found.Diagnosis)
		case !m.trialFailedToStart(end):
			m.judgeTrial(end, found)
		}
	}
	m.endTrialAttempt()
}

// judgeTrial deals with a trial that ran and failed. Its diagnosis says who pays.
func (m *machine) judgeTrial(end ending, found blame.Result) {
	cause := trigger{member: end.member, event: vcbus.PodFailedEvent, at: end.at, why: end.why(), charge: batch.ChargeRetry}
	failure := explained{trigger: cause, action: basalt.ActionCount}
	if found.Diagnosis.Blame != "" {
		cause.diagnosis = &found.Diagnosis
		failure = m.ruleOn(cause, found.ExitCode)
	}
	switch failure.action {
	case basalt.ActionFail:
		failure.why = why{found.Diagnosis.Cause, fmt.Sprintf("%s; %s says to fail", failure.message, failure.rule)}
		m.failTrial(loss{trigger: failure.trigger})
		return
	case basalt.ActionRetry:
		failure.charge = batch.ChargeDisruption
		if found.Diagnosis.Blame == basalt.BlameHardware {
			m.status.ExcludeNodes = faults.WithNode(m.status.ExcludeNodes, found.Diagnosis.Node)
		}
	}
	m.restartTrial(loss{trigger: failure.trigger})
}

// trialFailedToStart gives the FailurePolicy a trial that failed without ever running, and reports whether it took it.
func (m *machine) trialFailedToStart(end ending) bool {
	cause, rule, taken := m.startFailure(end)
	switch {
	case !taken:
	case rule.Action == basalt.ActionRetry || end.task.started:
		m.avoid(end.pod.Spec.NodeName)
		m.restartTrial(loss{trigger: cause})
	default:
		m.failTrial(loss{trigger: cause})
	}
	return taken
}

// disruptTrial deals with a trial whose pod was taken away.
func (m *machine) disruptTrial(end ending, found *basalt.Diagnosis) {
	cause := trigger{member: end.member, event: vcbus.PodEvictedEvent, at: end.at, why: end.why(), diagnosis: found}
	switch rule := m.Incidents.Policy.Match(end.finding); {
	case end.pod.Annotations[basalt.EvictedForAnnotation] != "":
		cause.diagnosis = nil
		cause.why, cause.by = whyPreempted(end.pod)
	case !m.Incidents.Enforce:
	case rule.Action == basalt.ActionRetry:
		cause.charge, cause.delay = batch.ChargeDisruption, rule.Timeout
	case rule.Action == basalt.ActionFail:
		m.failTrial(loss{trigger: cause})
		return
	}
	m.avoidNodeAtFault(end)
	m.restartTrial(loss{trigger: cause})
}

// enforceTrialVerdicts acts on the trials that an incident has held up for too long.
func (m *machine) enforceTrialVerdicts() {
	if !m.active() {
		return
	}
	for _, verdict := range m.Incidents.Verdicts {
		expired := verdict.Incident
		expired.Message = ""
		lost := loss{incident: &expired, trigger: m.triggerOf(verdict)}
		if len(verdict.Pods) == 0 && m.Blocked != nil && m.roster.byName[m.Blocked.Task] != nil {
			m.failUnmadeTrials(m.roster.byName[m.Blocked.Task], lost)
		}
		for _, pod := range verdict.Pods {
			if lost.member, _ = m.roster.placeOf(m.Job, pod); lost.task != nil && m.roster.live(lost.member) {
				m.enforceOnTrial(verdict.Action, lost)
			}
		}
	}
	m.endTrialAttempt()
}

func (m *machine) enforceOnTrial(action basalt.Action, lost loss) {
	cause, node := diagnosis.Cause(lost.reason), lost.pod.Spec.NodeName
	if cause == diagnosis.NodeUnhealthy {
		m.status.ExcludeNodes = faults.WithNode(m.status.ExcludeNodes, node)
	}
	if action != basalt.ActionFail {
		m.avoid(node)
		m.restartTrial(lost)
		return
	}
	m.failTrial(lost)
	if m.lacksImage(lost.task, cause) {
		// They would wait out the same deadline, a few at a time.
		m.failUnmadeTrials(lost.task, lost)
	}
}

// lacksImage reports whether a task's image has proved impossible to pull. Any other fault may be that of one trial or one node.
func (m *machine) lacksImage(t *task, cause diagnosis.Cause) bool {
	ofEveryTrial := cause == diagnosis.ImageNotFound || cause == diagnosis.ImageAccessDenied || cause == diagnosis.ImageInvalidName
	return ofEveryTrial && !t.started && len(t.succeeded) == 0 && slices.ContainsFunc(m.sweep.failures, func(f trialFailure) bool {
		return f.Task == t.Name && f.Reason == string(cause) && len(f.indexes) >= maxFailedPulls
	})
}

// failUnmadeTrials fails the trials of a task that have no pod yet, for a fault of its template.
func (m *machine) failUnmadeTrials(t *task, lost loss) {
	for index, pod := range t.pods {
		if pod == nil && !t.ended(index) {
			lost.member = member{task: t, index: index}
			m.failTrial(lost)
		}
	}
}

// failTrial ends a trial for good.
func (m *machine) failTrial(lost loss) {
	lost.task.replacing.Delete(lost.index)
	lost.task.record(lost.index, false)
	delete(m.sweep.spent, Place{lost.task.Name, lost.index})
	m.sweep.noteFailure(lost.trigger)
	m.status.LastFailure = &batch.Failure{Reason: lost.reason, Message: shorten(lost.message)}
	m.status.Diagnosis = lost.diagnosis
	if lost.pod != nil {
		m.sweep.losses[lost.pod.Name] = lost
	}
}

// restartTrial replaces a trial's pod at that trial's own cost, or fails the trial if it cannot pay.
func (m *machine) restartTrial(lost loss) {
	place := Place{lost.task.Name, lost.index}
	spent := m.sweep.spent[place]
	quickRestarts := spent.retries + spent.disruptions
	if start := lost.pod.Status.StartTime; start != nil && started(lost.pod) {
		ran := lost.at.Sub(start.Time) - lost.idle
		if ran >= failurepolicy.SteadyRun {
			spent.unconfirmed, quickRestarts = 0, 0
		}
		if ran >= failurepolicy.HealthyRun {
			spent.disruptions = 0
		}
	}
	if refusal := m.payForTrial(&lost.trigger, &spent); refusal != "" {
		lost.message += "; " + refusal
		m.failTrial(lost)
		return
	}
	// The stored time has whole seconds.
	spent.restartAt = m.Now.Add(m.backoffAfter(lost.trigger, quickRestarts) + time.Second - 1).Unix()
	m.sweep.spent[place], m.sweep.losses[lost.pod.Name] = spent, lost
	m.sweep.restarted = append(m.sweep.restarted, lost)
	lost.task.replace(lost.index, lost.index)
}

// payForTrial takes a restart from the trial's budget and adds it to the job's totals, or says why it cannot.
func (m *machine) payForTrial(cause *trigger, spent *trialBudget) (refusal string) {
	budget, onItsWord := m.Incidents.Policy.MaxDisruptions(), cause.failed() && unconfirmed(cause.diagnosis)
	if (cause.failed() || cause.orRetry) && (spent.disruptions >= budget || onItsWord && spent.unconfirmed >= failurepolicy.MaxUnconfirmed) {
		cause.charge = batch.ChargeRetry
	}
	switch cause.charge {
	case batch.ChargeRetry:
		if spent.retries >= m.Job.Spec.MaxRetry {
			return m.noRetryLeft()
		}
		spent.retries++
		m.status.RetryCount++
	case batch.ChargeDisruption:
		if spent.disruptions >= budget {
			return m.noDisruptionLeft()
		}
		spent.disruptions++
		if m.status.Disruptions++; onItsWord {
			spent.unconfirmed++
		}
	}
	return ""
}

// endTrialAttempt records and announces, as one restart, all the trials that have just been restarted.
// It tells of one whose hardware broke, if there is one, since the scheduler reads the attempts to find broken nodes.
func (m *machine) endTrialAttempt() {
	defer m.blameCommonestFailure()
	restarted := m.sweep.restarted
	if m.sweep.restarted = nil; len(restarted) == 0 {
		return
	}
	lost := restarted[max(0, slices.IndexFunc(restarted, func(l loss) bool { return l.diagnosis != nil && l.diagnosis.Blame == basalt.BlameHardware }))]
	who := fmt.Sprintf("trial %d restarts", jobspec.TrialsOf(m.Job).Number(lost.index))
	if len(restarted) > 1 {
		who = fmt.Sprintf("%d trials restart", len(restarted))
	}
	lost.message = who + ": " + lost.message
	ended := m.endAttempt(lost.at, lost.why)
	ended.Action, ended.Charge, ended.Incident, ended.By = vcbus.RestartPodAction, lost.charge, lost.incident, lost.by
	m.recordDiagnosis(ended, lost.diagnosis)
	m.status.Attempt++
	m.status.StartTime = nil
	m.announce(events.Restarted, lost.why)
}

// accountTrial decides at once what a trial's time was worth, since nothing that other trials do can change that.
// It reports false for a pod that went with the whole sweep.
func (m *machine) accountTrial(meter *meter, pod *corev1.Pod, place member) bool {
	if m.sweep == nil {
		return false
	}
	var outcome period
	if lost, known := m.sweep.losses[pod.Name]; known {
		outcome.label(outcomeOf(lost.attempt()))
	} else if place.task.succeeded.Has(place.index) {
		outcome.label(events.OutcomeUseful, "", "")
	} else {
		return false
	}
	key := [...]string{outcome.outcome, outcome.cause, outcome.node}
	at := slices.IndexFunc(meter.trials, func(p period) bool { return key == [...]string{p.outcome, p.cause, p.node} })
	if at < 0 {
		at, meter.trials = len(meter.trials), append(meter.trials, outcome)
	}
	meter.add(pod, &meter.trials[at])
	return true
}

// trialLogsToKeep returns the runs of the first few trials whose pods are about to be deleted, the culprit's first.
func (r *roster) trialLogsToKeep(going map[string]bool, culprit *basalt.Diagnosis) []suspects.Run {
	var runs []suspects.Run
	name := cmp.Or(culprit, &basalt.Diagnosis{}).Pod
	for place := range r.members() {
		switch {
		case !going[place.pod.Name] || !r.unwanted(place):
		case place.pod.Name == name:
			runs = append(withRunOf(place, nil), runs...)
		case len(runs) < firstRanks:
			runs = withRunOf(place, runs)
		}
	}
	return runs
}
