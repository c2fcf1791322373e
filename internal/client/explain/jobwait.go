package explain

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// jobWaits says what an unfinished job waits for, the most pressing first. The status decides what
// comes first, and the evidence, which a list does not have, adds detail and what else the pods show.
func jobWaits(job *batch.Job, evidence Evidence) []Finding {
	status := &job.Status
	findings := slices.Concat(incidentFindings(status, evidence), timerFindings(status))
	wait := jobGangWait(status, evidence)
	if wait != nil {
		findings = wait.before(findings)
	}
	state := stateFinding(job, evidence.Group)
	// The PodGroup has the scheduler's answer a moment before the job's status does.
	outdated := state.Cause == batch.ReasonWaitingForScheduler && wait != nil
	if state.Cause != "" && !outdated && !has(findings, state.Cause) && (state.Cause != batch.ReasonStarting || len(findings) == 0) && mendForGang(state.Cause) == "" {
		findings = slices.Insert(findings, 0, state)
	}
	if status.PolicyProblem != "" && !has(findings, batch.ReasonFailurePolicyNotUsed) {
		findings = append(findings, policyFinding(status.PolicyProblem))
	}
	if len(status.Incidents) == 0 && len(status.Timers) == 0 && status.RestartAt == nil && wait == nil {
		if unreported := unreportedFindings(evidence, findings, jobspec.IsSweep(job)); len(unreported) > 0 {
			findings = append(slices.DeleteFunc(findings, func(f Finding) bool { return f.Cause == batch.ReasonStarting }), unreported...)
		}
	}
	if deadline := jobspec.DeadlineOf(job, status.RunTime); deadline.Limit > 0 && status.State.Phase == vcbatch.Running && !has(findings, string(diagnosis.JobDeadlineNear)) {
		// It is no trouble, so it comes last unless it overtakes another deadline.
		ends := activeDeadlineFinding(status, deadline)
		if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Deadline.After(ends.Deadline) }) {
			return append(byDeadline(findings), ends)
		}
		findings = append(findings, ends)
	}
	return byDeadline(findings)
}

func incidentFindings(status *batch.JobStatus, evidence Evidence) []Finding {
	var findings []Finding
	for _, incident := range slices.SortedStableFunc(slices.Values(status.Incidents), basalt.CompareUrgency) {
		f := incidentFinding(incident)
		if status.Blocked != nil && status.State.Reason == incident.Cause && status.Blocked.Reason == incident.Cause {
			// The state also names any older job that has first call on a quota.
			f.Evidence = []string{cmp.Or(status.State.Message, status.Blocked.Message)}
		}
		if family(f.Cause) == "volume" {
			f.Evidence = append(f.Evidence, evidence.claimNews()...)
		}
		if f.Cause == string(diagnosis.ContainerCrashBackoff) && f.Action == "" {
			f.Next = "The kubelet keeps restarting it, and the task fails if it crashes more often in a row than the task's maxRetry"
		}
		findings = append(findings, f)
	}
	return findings
}

func timerFindings(status *batch.JobStatus) []Finding {
	var findings []Finding
	for _, timer := range status.Timers {
		f := finding(cmp.Or(timer.Reason, string(timer.Event)), timer.Message, Troubled)
		f.Next, f.Action, f.Deadline = "Unless the pods run again, Basalt will carry out "+string(timer.Action), string(timer.Action), timer.Due.Time
		f.Rule = fmt.Sprintf("the job's lifecycle policy for %s", timer.Event)
		findings = append(findings, f)
	}
	return findings
}

// jobGangWait returns the scheduler's word as the job's status has it, with the detail that only the PodGroup has.
func jobGangWait(status *batch.JobStatus, evidence Evidence) *gangWait {
	wait, state := waitOf(evidence.Group), status.State
	switch fromScheduler := mendForGang(state.Reason) != ""; {
	case fromScheduler && (wait == nil || wait.reason != state.Reason):
		wait = &gangWait{reason: state.Reason, message: state.Message, since: state.LastTransitionTime.Time}
	case !fromScheduler && status.ReleaseAt != nil:
		// Another reason has taken the scheduler's place in the status.
		wait = cmp.Or(wait, &gangWait{message: "Fewer than the minimum of its pods have nodes."})
		wait.reason = "BelowMinimum"
	}
	if wait != nil {
		wait.releaseAt = timeOf(status.ReleaseAt)
	}
	return wait
}

func isAdmitted(group *scheduling.PodGroup) bool {
	return group != nil && (group.Status.Phase == vcscheduling.PodGroupInqueue || group.Status.Phase == vcscheduling.PodGroupRunning)
}

func stateFinding(job *batch.Job, group *scheduling.PodGroup) Finding {
	status := &job.Status
	f := finding(status.State.Reason, status.State.Message, Waiting)
	f.Since, f.Next = status.State.LastTransitionTime.Time, waitsOpenly
	switch {
	case f.Cause == batch.ReasonBackOff && status.RestartAt != nil:
		f.Next, f.Action, f.Deadline = fmt.Sprintf("Basalt will start attempt %d", status.Attempt), "Restart", status.RestartAt.Time
		f.Tone, f.Rule = Troubled, "restarts in quick succession back off"
	case f.Cause == batch.ReasonWaitingForScheduler && isAdmitted(group):
		f.Evidence = []string{"The scheduler has admitted the job, and the controller has yet to act on that."}
	case f.Cause == batch.ReasonWaitingForScheduler:
		f.Mend = "If this lasts more than a moment, the scheduler may be down. " + runDoctor
	case f.Cause == batch.ReasonFailurePolicyNotUsed:
		return policyFinding(status.State.Message)
	case status.Blocked != nil:
		f.Tone, f.Next = Troubled, "Basalt keeps asking, and goes on as soon as this clears"
	case status.State.Phase == vcbatch.Restarting:
		f.Tone = Troubled
	}
	return f
}

func policyFinding(problem string) Finding {
	f := finding(batch.ReasonFailurePolicyNotUsed, problem, Troubled)
	f.Next = "Basalt goes by the cluster's and the built-in rules meanwhile"
	f.Mend = "Create or mend that FailurePolicy, or change the label " + basalt.FailurePolicyLabel + "."
	return f
}

// unreportedFindings are what the pods show and the job's status does not: pods that have failed, and trouble that eventwatch has not passed on.
func unreportedFindings(evidence Evidence, known []Finding, sweep bool) []Finding {
	// The controller accounts for the pods that are on their way out.
	evidence.Pods = slices.DeleteFunc(slices.Clone(evidence.Pods), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	var findings []Finding
	for _, f := range evidence.podFindings() {
		// A sweep's status lists its failed trials.
		if has(known, f.Cause) || f.Class == string(events.Benign) || sweep && f.Tone == Failed {
			continue
		}
		f.Next = "No incident is open for this, so no clock is running"
		if f.Tone == Failed {
			f.Next = "No lifecycle policy restarts these pods, so the job ends when the others have"
		}
		findings = append(findings, f)
	}
	return findings
}

func activeDeadlineFinding(status *batch.JobStatus, deadline jobspec.Deadline) Finding {
	left := deadline.Limit
	if status.ActiveTime != nil {
		left -= status.ActiveTime.Duration
	}
	return Finding{
		Cause: "ActiveDeadline", Tone: Active, Meaning: fmt.Sprintf("The job may run for %s in all.", prose.Duration(deadline.Limit)),
		Next: "Unless it has ended, Basalt will fail the job", Action: string(basalt.ActionFail), Deadline: status.State.LastTransitionTime.Add(left),
		Rule: deadline.Source("the"), Mend: deadline.Mend(),
	}
}
