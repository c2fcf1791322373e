package lifecycle

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/faults"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

const (
	// togetherWindow is how soon after the first pod others must end to share its restart.
	togetherWindow = 5 * time.Second
	maxAttempts    = 20
)

// Backoff is the wait before a restart. It doubles with each restart in quick succession.
type Backoff struct{ Initial, Max time.Duration }

func (b Backoff) after(quickRestarts int32) time.Duration {
	wait := b.Initial
	for ; quickRestarts > 0 && 0 < wait && wait < b.Max; quickRestarts-- {
		wait *= 2
	}
	return min(wait, b.Max)
}

// act carries out an action, if the current phase allows it.
func (m *machine) act(action vcbus.Action, cause trigger) {
	phase, allowed := m.phaseAfter(action)
	switch {
	case !allowed:
	case action == vcbus.ResumeJobAction:
		m.status.Attempt++
		m.status.StartTime, m.status.AllStarted = nil, false
		m.enter(phase, cause.why)
		m.announce(events.Resumed, cause.why)
	case active(phase):
		m.restart(action, phase, cause)
	default:
		m.stop(phase, cause)
	}
}

// stop enters a phase in which the job wants no pods.
func (m *machine) stop(phase vcbatch.JobPhase, cause trigger) {
	m.status.StoppedBy = cause.stoppedBy(phase)
	// A job that is terminated while it is suspended has no attempt left to end.
	running := m.active()
	ended := m.endAttempt(m.Now, cause.why)
	if m.recordDiagnosis(ended, cause.diagnosis); running {
		ended.By = m.status.StoppedBy
	}
	m.enter(phase, cause.why)
}

func (m *machine) restart(action vcbus.Action, phase vcbatch.JobPhase, cause trigger) {
	if action != vcbus.RestartJobAction && cause.task == nil {
		// A restart of one pod or task needs a pod.
		return
	}
	joins := m.joinsLastRestart(cause)
	if !joins {
		if (cause.failed() || cause.orRetry) && cause.charge == batch.ChargeDisruption && !m.earnsFreeRestart(cause) {
			cause.charge = batch.ChargeRetry
		}
		if refusal := m.pay(cause); refusal != "" {
			cause.message += "; " + refusal
			m.stop(vcbatch.Failed, cause)
			return
		}
		m.nextAttempt(action, cause)
	} else if action == vcbus.RestartJobAction {
		m.lastAttempt().Action = action
	}
	m.discard(action, cause.member)
	m.setPhase(phase, cause.why)
	if !joins {
		m.announce(events.Restarted, cause.why)
	}
}

// lastAttempt returns the latest attempt that has ended, or nil.
func (m *machine) lastAttempt() *batch.Attempt {
	if len(m.status.Attempts) == 0 {
		return nil
	}
	return &m.status.Attempts[len(m.status.Attempts)-1]
}

// joinsLastRestart reports whether the trigger is part of the trouble that the last restart has already paid for.
func (m *machine) joinsLastRestart(cause trigger) bool {
	last := m.lastAttempt()
	if last == nil || last.Action == "" || cause.task == nil {
		return false
	}
	if cause.pod != nil {
		if madeFor, err := strconv.Atoi(cause.pod.Annotations[basalt.AttemptAnnotation]); err == nil && madeFor > int(last.Number) {
			return false
		}
	}
	switch since := cause.at.Sub(last.EndTime.Time); {
	case since <= togetherWindow:
		return true
	case last.Action == vcbus.RestartJobAction:
		return false
	case cause.victim && since <= failurepolicy.VictimWindow:
		return true
	}
	// A pod that fails while a disruption keeps the gang below its minimum is not at fault, however long that takes.
	return (cause.charge == batch.ChargeRetry || cause.failed()) && last.Charge != batch.ChargeRetry && !m.status.AllStarted && m.shortAt(cause.at)
}

// shortAt reports whether the gang, or a task whose minimum binds, had too few members up at a time.
func (m *machine) shortAt(at time.Time) bool {
	startedLater := func(container corev1.ContainerStatus) bool {
		return container.RestartCount == 0 && container.State.Running != nil && container.State.Running.StartedAt.After(at)
	}
	up, total := map[*task]int{}, 0
	for member := range m.roster.liveMembers() {
		if member.pod.Status.Phase != corev1.PodPending && !slices.ContainsFunc(member.pod.Status.ContainerStatuses, startedLater) {
			up[member.task]++
		}
	}
	tasksBind := m.status.MinAvailable >= m.roster.sum((*task).minimum)
	for _, t := range m.roster.tasks {
		count := up[t] + len(t.succeeded) + len(t.failed)
		if total += count; tasksBind && count < t.minimum() {
			return true
		}
	}
	return total < int(m.status.MinAvailable)
}

// pay takes a restart from its budget, or says why it cannot.
func (m *machine) pay(cause trigger) (refusal string) {
	m.creditRun(cause.at.Add(-cause.idle))
	switch cause.charge {
	case batch.ChargeRetry:
		if m.status.RetryCount >= m.Job.Spec.MaxRetry {
			return m.noRetryLeft()
		}
		m.status.RetryCount++
	case batch.ChargeDisruption:
		if m.status.Disruptions >= m.Incidents.Policy.MaxDisruptions() {
			return m.noDisruptionLeft()
		}
		m.status.Disruptions++
		if cause.failed() && unconfirmed(cause.diagnosis) {
			m.status.UnconfirmedRestarts++
		}
	}
	return ""
}

func (m *machine) noRetryLeft() string {
	return fmt.Sprintf("no retry is left (maxRetry is %d)", m.Job.Spec.MaxRetry)
}

func (m *machine) noDisruptionLeft() string {
	return fmt.Sprintf("the disruption budget is spent (maxDisruptions is %d; a FailurePolicy can raise it)", m.Incidents.Policy.MaxDisruptions())
}

// creditRun forgets old trouble if the job has run well until now.
func (m *machine) creditRun(until time.Time) {
	if m.status.StartTime == nil || m.status.State.Phase != vcbatch.Running {
		return
	}
	ran := min(until.Sub(m.status.StartTime.Time), until.Sub(m.status.State.LastTransitionTime.Time))
	if ran >= failurepolicy.SteadyRun {
		m.status.QuickRestarts, m.status.UnconfirmedRestarts = 0, 0
	}
	if ran >= failurepolicy.HealthyRun {
		m.status.Disruptions, m.status.ExcludeNodes = 0, nil
	}
}

func (m *machine) nextAttempt(action vcbus.Action, cause trigger) {
	m.holdCreation(m.backoffAfter(cause, m.status.QuickRestarts))
	m.status.QuickRestarts++

	ended := m.endAttempt(cause.at, cause.why)
	ended.Action, ended.Charge, ended.By = action, cause.charge, cause.by
	standing := m.standingDiagnosis()
	if m.recordDiagnosis(ended, cause.diagnosis); standing != nil && !cause.failed() && action != vcbus.RestartJobAction {
		// The pods that have failed stay, and the job may yet fail of them.
		m.status.Diagnosis = standing
	}
	if action == replacePod {
		ended.Action = vcbus.RestartPodAction
	}
	m.status.Attempt++
	m.status.StartTime, m.status.AllStarted = nil, false
}

// endAttempt adds the current attempt to the history, once.
func (m *machine) endAttempt(at time.Time, cause why) *batch.Attempt {
	history := m.status.Attempts
	if len(history) == 0 || history[len(history)-1].Number != m.status.Attempt {
		history = append(history, batch.Attempt{
			Number: m.status.Attempt, StartTime: m.status.StartTime, EndTime: wholeSecond(at),
			Reason: cause.reason, Message: shorten(cause.message),
		})
		m.status.Attempts = history[max(0, len(history)-maxAttempts):]
	}
	return m.lastAttempt()
}

// discard writes off the pods that a restart covers.
func (m *machine) discard(action vcbus.Action, at member) {
	switch {
	case action == vcbus.RestartJobAction:
		m.status.Version++
		m.status.Timers, m.status.LastFailure, m.status.StartTime = nil, nil, nil
		m.sweep.forget()
		for _, t := range m.roster.tasks {
			t.replace(0, len(t.pods)-1)
		}
	case action == vcbus.RestartTaskAction:
		at.task.replace(0, len(at.task.pods)-1)
	case action == vcbus.RestartPartitionAction && at.task.PartitionPolicy != nil:
		size := int(max(at.task.PartitionPolicy.PartitionSize, 1))
		first := at.index - at.index%size
		at.task.replace(first, first+size-1)
	default:
		at.task.replace(at.index, at.index)
	}
}

func (m *machine) holdCreation(wait time.Duration) {
	until := metav1.NewMicroTime(m.Now.Add(wait).Truncate(time.Microsecond))
	if m.status.RestartAt == nil || m.status.RestartAt.Before(&until) {
		m.status.RestartAt = &until
	}
}

func (m *machine) backoffOver() bool {
	return m.status.RestartAt == nil || m.due(m.status.RestartAt.Time)
}

// avoid makes new pods prefer other nodes.
func (m *machine) avoid(node string) {
	m.status.AvoidNodes = faults.WithNode(m.status.AvoidNodes, node)
}
