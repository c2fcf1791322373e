package flow

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
)

// Volcano's details of a Job take several times the room of its step, so they are bounded.
const (
	maxDetailedJobs  = 100
	maxHistory       = 8
	maxDetailedTasks = 16
)

// volcanoStatus fills in the fields that Volcano's clients read. A Job that is gone stays as it was last seen.
func volcanoStatus(f facts, steps []flowapi.StepStatus) vcflow.JobFlowStatus {
	before := f.flow.Status.JobFlowStatus
	terminated := sets.New(before.TerminatedJobs...)
	var status vcflow.JobFlowStatus
	phases := make(map[string]vcbatch.JobPhase, len(steps))
	for _, step := range steps {
		if step.Job != "" {
			phases[step.Name] = listedPhase(step, f.jobs[step.Name], terminated.Has(step.Job))
			list := listFor(&status, phases[step.Name])
			*list = append(*list, step.Job)
		}
	}

	entries := make(map[string]vcflow.JobStatus, len(before.JobStatusList))
	for _, entry := range before.JobStatusList {
		entries[entry.Name] = entry
	}
	status.Conditions = map[string]vcflow.Condition{}
	for _, step := range detailed(steps) {
		entry, known := entries[step.Job]
		condition := before.Conditions[step.Job]
		if job := f.jobs[step.Name]; job != nil {
			entry, condition = entryOf(job, entry.RunningHistories), conditionOf(job)
		} else if !known {
			continue
		}
		entry.State, condition.Phase = phases[step.Name], phases[step.Name]
		status.JobStatusList = append(status.JobStatusList, entry)
		status.Conditions[step.Job] = condition
	}
	return status
}

// listedPhase is the phase of a step's Job, which may be gone.
func listedPhase(step flowapi.StepStatus, job *batch.Job, wasTerminated bool) vcbatch.JobPhase {
	switch {
	case step.Phase == flowapi.StepRunning:
		return job.Status.State.Phase
	case step.Phase == flowapi.StepSucceeded:
		return vcbatch.Completed
	case wasTerminated || job != nil && job.Status.State.Phase == vcbatch.Terminated:
		return vcbatch.Terminated
	}
	return vcbatch.Failed
}

func listFor(status *vcflow.JobFlowStatus, phase vcbatch.JobPhase) *[]string {
	switch phase {
	case vcbatch.Pending:
		return &status.PendingJobs
	case vcbatch.Running, vcbatch.Completing, vcbatch.Terminating:
		return &status.RunningJobs
	case vcbatch.Completed:
		return &status.CompletedJobs
	case vcbatch.Failed:
		return &status.FailedJobs
	case vcbatch.Terminated:
		return &status.TerminatedJobs
	}
	return &status.UnKnowJobs
}

// detailed chooses the steps whose Jobs are described in full: in a large flow, those that succeeded give way.
func detailed(steps []flowapi.StepStatus) []flowapi.StepStatus {
	started := slices.DeleteFunc(slices.Clone(steps), func(step flowapi.StepStatus) bool { return step.Job == "" })
	for _, phase := range []flowapi.StepPhase{flowapi.StepSucceeded, flowapi.StepRunning, flowapi.StepFailed} {
		excess := len(started) - maxDetailedJobs
		started = slices.DeleteFunc(started, func(step flowapi.StepStatus) bool {
			if excess <= 0 || step.Phase != phase {
				return false
			}
			excess--
			return true
		})
	}
	return started
}

func entryOf(job *batch.Job, history []vcflow.JobRunningHistory) vcflow.JobStatus {
	state := job.Status.State
	if last := len(history) - 1; state.Phase != "" && (last < 0 || history[last].State != state.Phase) {
		history = append(slices.Clone(history), vcflow.JobRunningHistory{State: state.Phase, StartTimestamp: state.LastTransitionTime})
		if last >= 0 {
			history[last].EndTimestamp = state.LastTransitionTime
		}
	}
	var end metav1.Time
	if job.Status.Finished() {
		end = state.LastTransitionTime
	}
	return vcflow.JobStatus{
		Name:             job.Name,
		StartTimestamp:   job.CreationTimestamp,
		EndTimestamp:     end,
		RestartCount:     job.Status.RetryCount,
		RunningHistories: history[max(0, len(history)-maxHistory):],
	}
}

func conditionOf(job *batch.Job) vcflow.Condition {
	condition := vcflow.Condition{CreateTimestamp: job.CreationTimestamp, RunningDuration: job.Status.RunningDuration}
	if len(job.Status.TaskStatusCount) <= maxDetailedTasks {
		condition.TaskStatusCount = job.Status.TaskStatusCount
	}
	// The Job belongs to the cache.
	return *condition.DeepCopy()
}
