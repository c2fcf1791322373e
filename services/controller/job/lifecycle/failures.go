package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/faults"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// transientBackoff is the first wait after a service or the network has failed.
const transientBackoff = 30 * time.Second

// explained is a failure with its diagnosis, and what the FailurePolicy says about that.
type explained struct {
	trigger
	action basalt.Action
	// rule says where the action is written.
	rule string
}

// explain gives a failure the diagnosis of this step, or the earlier one of which it is a victim.
func (m *machine) explain(cause trigger) explained {
	found := &m.Diagnosed.Diagnosis
	if found.Blame == "" {
		return explained{trigger: cause, action: basalt.ActionCount}
	}
	cause.diagnosis, cause.victim = found, m.Diagnosed.OnlyVictims || m.Diagnosed.Disruption
	// A pod fails once, but a crash loop is seen at every step.
	addVictim := func(earlier *basalt.Diagnosis) {
		if cause.diagnosis, m.status.Diagnosis = earlier, earlier; cause.event == vcbus.PodFailedEvent {
			earlier.Victims++
		}
	}
	switch standing, last := m.standingDiagnosis(), m.lastAttempt(); {
	case m.Diagnosed.Disruption:
		// The disruption has been dealt with first, and has paid.
		return explained{trigger: cause, action: actionIf(found.Confirmed && m.Incidents.Enforce, basalt.ActionRetry)}
	case vague(found) && m.joinsLastRestart(cause) && last.Diagnosis != nil && last.Diagnosis != found:
		addVictim(last.Diagnosis)
		return explained{trigger: cause, action: actionIf(cause.victim && last.Charge == batch.ChargeDisruption, basalt.ActionRetry)}
	case cause.victim && namesCulprit(standing) && standing != found:
		addVictim(standing)
		return m.ruleOn(cause, nil)
	case vague(standing):
		m.status.Diagnosis = found
	}
	if cause.victim && m.joinsLastRestart(cause) {
		// Basalt itself took the peer away, as by a preemption, so no ending rule may fail the job for it.
		return explained{trigger: cause, action: basalt.ActionCount}
	}
	return m.ruleOn(cause, m.Diagnosed.ExitCode)
}

// ruleOn looks up what the FailurePolicy says about a failure that has a diagnosis.
func (m *machine) ruleOn(cause trigger, exitCode *int32) explained {
	rule := failurepolicy.Rule{Action: basalt.ActionCount}
	if m.Incidents.Enforce {
		rule = m.Incidents.Policy.MatchEnding(*cause.diagnosis, exitCode)
	}
	cause.message = withDiagnosis(cause.message, cause.diagnosis)
	return explained{trigger: cause, action: rule.Action, rule: rule.Source}
}

func actionIf(holds bool, action basalt.Action) basalt.Action {
	if holds {
		return action
	}
	return basalt.ActionCount
}

// vague reports whether a diagnosis names no cause of its own.
func vague(d *basalt.Diagnosis) bool {
	return d == nil || d.Blame == basalt.BlameVictim || d.Blame == basalt.BlameUnknown
}

func namesCulprit(d *basalt.Diagnosis) bool { return d != nil && d.Blame != basalt.BlameVictim }

// standingDiagnosis explains the pods that have failed in this attempt and have not been replaced, if there are any.
func (m *machine) standingDiagnosis() *basalt.Diagnosis {
	if m.status.LastFailure == nil || m.roster.failed() == 0 {
		return nil
	}
	return m.status.Diagnosis
}

// hasExplanation reports whether the job already knows what the pod would be a victim of.
func (m *machine) hasExplanation(place member, at time.Time) bool {
	return namesCulprit(m.standingDiagnosis()) || m.joinsLastRestart(trigger{member: place, at: at, victim: true})
}

// withDiagnosis has no text from a log, because messages reach the bus and Kubernetes Events.
func withDiagnosis(message string, d *basalt.Diagnosis) string {
	if d.Blame == basalt.BlameUnknown {
		return message
	}
	message = fmt.Sprintf("%s; the cause is %s (%s) in pod %s", message, d.Cause, d.Blame, d.Pod)
	if d.Node != "" {
		message += " on node " + d.Node
	}
	return message
}

// raiseFailure gives a failure to the FailurePolicy's endings and the job's own policies, and reports whether either took it.
// restartsItself says that the job asks for the container to be restarted, although no lifecycle policy does.
func (m *machine) raiseFailure(failure explained, restartsItself bool) bool {
	cause := failure.trigger
	policy, hasPolicy := m.policyFor(cause)
	switch {
	case !m.active():
		return false
	case hasPolicy && stopsJob(policy.Action) || failure.action == basalt.ActionCount:
		return m.raise(cause)
	case failure.action == basalt.ActionFail:
		cause.why = why{cause.diagnosis.Cause, fmt.Sprintf("%s; %s says to fail", cause.message, failure.rule)}
		m.act(failJob, cause)
		return true
	}
	cause.charge = batch.ChargeDisruption
	switch {
	case hasPolicy:
		m.raise(cause)
	case (cause.diagnosis.Confirmed || restartsItself) && (m.joinsLastRestart(cause) || m.earnsFreeRestart(cause)):
		m.replace(cause)
	default:
		return false
	}
	m.leaveBrokenNode(cause)
	return true
}

func stopsJob(action vcbus.Action) bool {
	return action == vcbus.AbortJobAction || action == vcbus.TerminateJobAction || action == vcbus.CompleteJobAction
}

// earnsFreeRestart reports whether the disruption budget may pay for a failure or a stall.
func (m *machine) earnsFreeRestart(cause trigger) bool {
	m.creditRun(cause.at.Add(-cause.idle))
	onItsWord := !cause.orRetry && unconfirmed(cause.diagnosis)
	return m.status.Disruptions < m.Incidents.Policy.MaxDisruptions() && (!onItsWord || m.status.UnconfirmedRestarts < failurepolicy.MaxUnconfirmed)
}

func unconfirmed(d *basalt.Diagnosis) bool {
	return d != nil && d.Blame == basalt.BlameHardware && !d.Confirmed
}

// leaveBrokenNode keeps the job's new pods off the culprit's node, and takes the culprit off it if it hangs there.
func (m *machine) leaveBrokenNode(cause trigger) {
	broken := cause.diagnosis
	if broken.Blame != basalt.BlameHardware || broken.Node == "" || m.Diagnosed.Disruption || m.status.Finished() {
		return
	}
	m.status.ExcludeNodes = faults.WithNode(m.status.ExcludeNodes, broken.Node)
	culprit, found := m.roster.placeNamed(m.Job, broken.Pod)
	cause.member = culprit
	if found && m.roster.live(culprit) && culprit.pod.Spec.NodeName == broken.Node && m.joinsLastRestart(cause) {
		if _, ended := endingOf(culprit, m.Now); !ended {
			m.replace(cause)
		}
	}
}

// backoffAfter is the wait before the restart that a trigger calls for.
func (m *machine) backoffAfter(cause trigger, quickRestarts int32) time.Duration {
	backoff := m.Backoff
	if cause.failed() && cause.charge == batch.ChargeDisruption && cause.diagnosis.Blame == basalt.BlameTransient {
		backoff = Backoff{Initial: max(backoff.Initial, transientBackoff), Max: max(backoff.Max, transientBackoff)}
	}
	return max(backoff.after(quickRestarts), cause.delay)
}

// recordDiagnosis notes what ended an attempt.
func (m *machine) recordDiagnosis(attempt *batch.Attempt, d *basalt.Diagnosis) {
	attempt.Diagnosis = cmp.Or(attempt.Diagnosis, d)
	m.status.Diagnosis = cmp.Or(attempt.Diagnosis, m.status.Diagnosis)
}
