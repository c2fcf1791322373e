package lifecycle

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// trigger is something that may call for an action.
type trigger struct {
	// member has no task when the trigger is about the whole job.
	member
	why
	event     vcbus.Event
	exitCodes []int32
	at        time.Time
	// charge pays for a restart, if one follows.
	charge batch.Charge
	// orRetry lets maxRetry pay once the disruption budget is spent.
	orRetry bool
	// delay is the least wait before the pods are made again.
	delay time.Duration
	// idle is how long the job had been stalled, which does not refill its budget.
	idle time.Duration
	// diagnosis is set if a pod failed or was lost, and victim if this pod only followed the culprit.
	diagnosis *basalt.Diagnosis
	victim    bool
	// by is the user or the gang behind it, if there is one.
	by *batch.Actor
}

// failed reports whether the trigger is a pod that ran and failed, with a diagnosis.
func (t trigger) failed() bool { return t.diagnosis != nil && aboutFailure(t.event) }

func aboutFailure(event vcbus.Event) bool {
	return event == vcbus.PodFailedEvent || event == vcbus.TaskFailedEvent
}

// policyFor returns the first of the task's policies, and then of the job's, that matches.
func (m *machine) policyFor(cause trigger) (vcbatch.LifecyclePolicy, bool) {
	policies := m.Job.Spec.Policies
	if cause.task != nil && len(cause.task.Policies) > 0 {
		policies = slices.Concat(cause.task.Policies, policies)
	}
	for _, policy := range policies {
		names := func(event vcbus.Event) bool { return policy.Event == event || slices.Contains(policy.Events, event) }
		if cause.event == vcbus.PodPendingEvent && policy.Timeout == nil {
			continue
		}
		if names(cause.event) || names(vcbus.AnyEvent) || policy.ExitCode != nil && slices.Contains(cause.exitCodes, *policy.ExitCode) {
			return policy, true
		}
	}
	return vcbatch.LifecyclePolicy{}, false
}

// raise gives a lifecycle event to the job's policies, and reports whether one took it.
func (m *machine) raise(cause trigger) bool {
	policy, found := m.policyFor(cause)
	if !found {
		return false
	}
	if policy.Timeout == nil {
		m.act(policy.Action, cause)
	} else {
		m.actAfter(policy.Timeout.Duration, policy.Action, cause)
	}
	return true
}

// watchPending raises PodPending. It needs no timer, as a pod knows its own age.
func (m *machine) watchPending() {
	for member := range m.roster.liveMembers() {
		if member.pod.Status.Phase != corev1.PodPending {
			continue
		}
		cause := trigger{member: member, event: vcbus.PodPendingEvent, at: m.Now, charge: batch.ChargeRetry}
		policy, found := m.policyFor(cause)
		if !found {
			continue
		}
		if since, runs := m.pendingSince(member.pod); runs && m.due(since.Add(time.Second+policy.Timeout.Duration)) {
			cause.why = why{string(cause.event), fmt.Sprintf("pod %s was still pending after %s", member.pod.Name, policy.Timeout.Duration)}
			m.act(policy.Action, cause)
		}
	}
}

// pendingSince leaves out the wait for a turn in the queue, during which Volcano would not have made the pod.
func (m *machine) pendingSince(pod *corev1.Pod) (time.Time, bool) {
	since := pod.CreationTimestamp.Time
	later := func(at metav1.Time) {
		if at.After(since) {
			since = at.Time
		}
	}
	switch {
	case pod.Spec.NodeName != "":
		for _, condition := range pod.Status.Conditions {
			// A restart of all containers takes the pod back to Pending.
			if condition.Type == corev1.PodScheduled || condition.Type == corev1.AllContainersRestarting {
				later(condition.LastTransitionTime)
			}
		}
	case !m.Schedulers.Has(pod.Spec.SchedulerName):
	case waitsForItsTurn(m.Group):
		return since, false
	default:
		for _, condition := range m.Group.Status.Conditions {
			later(condition.LastTransitionTime)
		}
	}
	return since, true
}

// watchGroup raises Unknown while some pods run and the scheduler cannot make the gang whole.
func (m *machine) watchGroup() {
	if m.groupBroken() {
		m.raise(trigger{
			event: vcbus.JobUnknownEvent, at: m.Now, charge: batch.ChargeDisruption,
			why: why{string(vcbus.JobUnknownEvent), "some pods are running and the rest of the gang cannot be placed"},
		})
	}
}

func (m *machine) groupBroken() bool {
	return m.Group != nil && m.Group.Status.Phase == vcscheduling.PodGroupUnknown && !groupOutdated(m.Group, m.status)
}
