package flow

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/owned"
)

func terminated(flow *flowapi.JobFlow) bool {
	return metav1.HasAnnotation(flow.ObjectMeta, basalt.TerminateAnnotation)
}

// reopen makes the failed steps wait again. A sweep whose own trials have been retried since it failed is kept, and followed again.
func reopen(steps []flowapi.StepStatus, jobs map[string]*batch.Job) {
	for i, step := range steps {
		job := jobs[step.Name]
		ending := job != nil && job.Status.State.Phase == vcbatch.Terminating
		if !hasFailed(step) && !ending {
			continue
		}
		steps[i] = observe(flowapi.StepStatus{Name: step.Name}, job)
		if hasFailed(steps[i]) || ending {
			steps[i] = flowapi.StepStatus{Name: step.Name, Phase: flowapi.StepWaiting, Replaces: job.UID}
		}
	}
}

// isReplaced reports whether a Job is the one that failed before its step was retried.
func isReplaced(step flowapi.StepStatus, job *batch.Job) bool {
	return job != nil && step.Replaces != "" && step.Replaces == job.UID
}

// replaced returns the Jobs that stand in the way of retried steps. It looks only at the stored status, so that no Job goes before the retry is on record.
// It waits for a Job's last event to be sent, which for one that is Terminating is still to come.
func replaced(f facts) []*batch.Job {
	var jobs []*batch.Job
	for _, step := range f.flow.Status.Steps {
		job := f.jobs[step.Name]
		if isReplaced(step, job) && job.DeletionTimestamp == nil && job.Status.State.Phase != vcbatch.Terminating && owned.Settled(job) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// awaitsRemoval says what a retried step waits for.
func awaitsRemoval(job *batch.Job) string {
	if len(job.Status.Outbox.Unsent) > 0 && job.DeletionTimestamp == nil {
		return fmt.Sprintf("runs again once the bus has the events of its failed Job %s, and that Job has gone", job.Name)
	}
	return fmt.Sprintf("runs again once its failed Job %s has gone", job.Name)
}
