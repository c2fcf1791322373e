package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/faults"
	"github.com/basalt-sh/basalt/internal/jobspec"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/controller/incident"
)

// Workload describes the job to the incident tracker. Pods that are only waiting to be deleted are left out.
func Workload(job *batch.Job, pods []*corev1.Pod, group *scheduling.PodGroup, blocked *batch.Blocker) incident.Workload {
	r := newRoster(job, &job.Status, pods)
	workload := incident.Workload{
		Object: job, Open: slices.DeleteFunc(slices.Clone(job.Status.Incidents), isDeadlineNotice),
		Queued:      !admitted(group) && len(pods) == 0,
		Running:     job.Status.State.Phase == vcbatch.Running,
		Independent: jobspec.IsSweep(job),
		Started:     func(name string) bool { return r.byName[name] != nil && r.byName[name].started },
	}
	for member := range r.members() {
		if r.live(member) || member.pod.DeletionTimestamp != nil {
			workload.Pods = append(workload.Pods, member.pod)
			member.task.started = member.task.started || incident.HasStarted(member.pod)
		}
	}
	for _, pod := range r.surplus {
		if pod.DeletionTimestamp != nil {
			workload.Pods = append(workload.Pods, pod)
		}
	}
	// A sweep that fills its quota only waits for its own trials to end.
	takesTurns := workload.Independent && refusedByQuota(blocked) && len(workload.Pods) > 0
	if blocked != nil && blocked.Task != "" && active(job.Status.State.Phase) && !takesTurns {
		workload.Refusal = blocked
	}
	return workload
}

func (m *machine) recordIncidents() {
	notices := slices.DeleteFunc(m.status.Incidents, func(open basalt.Incident) bool { return !isDeadlineNotice(open) })
	m.status.Incidents = slices.Concat(m.Incidents.Open, notices)
	m.announceIncidents(m.Incidents.Changes)
	if !m.Incidents.WakeAt.IsZero() {
		m.due(m.Incidents.WakeAt)
	}
}

// closeIncidents resolves what is still open when the job ends, so that every opened incident is closed on the bus.
func (m *machine) closeIncidents() {
	m.announceIncidents(incident.Resolve(m.Job, m.status.Incidents))
	m.status.Incidents = nil
}

// enforceVerdicts acts on the incidents whose deadline has passed.
func (m *machine) enforceVerdicts() {
	if m.sweep != nil {
		m.enforceTrialVerdicts()
		return
	}
	for _, verdict := range m.Incidents.Verdicts {
		cause := m.triggerOf(verdict)
		var affected []member
		for _, pod := range verdict.Pods {
			if place, ok := m.roster.placeOf(m.Job, pod); ok && m.roster.live(place) {
				affected = append(affected, place)
			}
		}
		if isAboutStall(verdict) {
			cause.diagnosis = m.stallDiagnosis()
		}
		before := m.lastAttemptNumber()
		switch {
		case len(affected) == 0 && len(verdict.Pods) > 0 && verdict.Incident.Cause != string(diagnosis.PodStuckTerminating):
			// Those pods are on their way out already.
		case verdict.Action == basalt.ActionFail:
			m.act(failJob, cause)
		case isAboutStall(verdict):
			// Whichever pod hangs, the others wait for it.
			if m.act(vcbus.RestartJobAction, cause); cause.diagnosis != nil {
				m.leaveBrokenNode(cause)
			}
		default:
			m.retry(affected, cause)
			if verdict.Incident.Cause == string(diagnosis.NodeUnhealthy) && m.active() {
				// The scheduler avoids only so many nodes for everyone.
				for _, place := range affected {
					m.status.ExcludeNodes = faults.WithNode(m.status.ExcludeNodes, place.pod.Spec.NodeName)
				}
			}
		}
		if m.lastAttemptNumber() != before {
			expired := verdict.Incident
			// The attempt has the message.
			expired.Message = ""
			m.status.Attempts[len(m.status.Attempts)-1].Incident = &expired
		}
	}
}

// triggerOf describes an incident whose deadline has passed.
func (m *machine) triggerOf(verdict incident.Verdict) trigger {
	return trigger{
		event: vcbus.PodEvictedEvent, at: m.Now, idle: verdict.Idle, why: why{verdict.Incident.Cause, verdict.Message},
		charge: batch.ChargeDisruption, orRetry: failurepolicy.ConcernsRunningPods(diagnosis.Cause(verdict.Incident.Cause)),
	}
}

// stallDiagnosis returns what the gang waits for: a pod that failed and was not replaced, or else one that hangs. It is nil if nothing says.
func (m *machine) stallDiagnosis() *basalt.Diagnosis {
	if standing := m.standingDiagnosis(); namesCulprit(standing) {
		return standing
	}
	if m.Diagnosed.Stall {
		return &m.Diagnosed.Diagnosis
	}
	return nil
}

// lastAttemptNumber is that of the latest attempt that has ended, or 0.
func (m *machine) lastAttemptNumber() int32 {
	if len(m.status.Attempts) == 0 {
		return 0
	}
	return m.status.Attempts[len(m.status.Attempts)-1].Number
}

// retry replaces the affected pods, preferably on other nodes.
func (m *machine) retry(affected []member, cause trigger) {
	for _, cause.member = range affected {
		if m.avoid(cause.pod.Spec.NodeName); m.roster.live(cause.member) {
			m.replace(cause)
		}
	}
}

// replace restarts only the trigger's pod if the job can lose a pod and go on, which its PodEvicted policy tells.
func (m *machine) replace(cause trigger) {
	partial := []vcbus.Action{vcbus.RestartPodAction, vcbus.RestartPartitionAction, vcbus.RestartTaskAction}
	switch policy, found := m.policyFor(trigger{member: cause.member, event: vcbus.PodEvictedEvent}); {
	case !found:
		m.act(replacePod, cause)
	case slices.Contains(partial, policy.Action):
		m.act(policy.Action, cause)
	default:
		m.act(vcbus.RestartJobAction, cause)
	}
}
