// Package flow runs JobFlows, and keeps the status of JobTemplates.
package flow

import (
	"cmp"
	"fmt"
	"slices"

	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	"github.com/basalt-sh/basalt/internal/flowspec"
	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/owned"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

const (
	// messageBudget bounds the messages of all steps together, in bytes.
	messageBudget = 128 << 10
	minMessage    = 64
)

// facts are all that a decision about a flow rests on.
type facts struct {
	flow *flowapi.JobFlow
	// jobs holds the flow's Jobs by step. A started step that has none here has none on the API server.
	jobs map[string]*batch.Job
	// obstacles holds, by step, why its Job cannot be created.
	obstacles map[string]reconciling.Refusal
}

// decision is what follows from the facts.
type decision struct {
	// status is the next status. Its outbox is still the stored one.
	status flowapi.JobFlowStatus
	// start names the steps whose Jobs are due.
	start []string
}

func finished(phase vcflow.Phase) bool {
	return phase == vcflow.Succeed || phase == vcflow.Failed
}

// decide works out the next status of a flow and the steps to start.
func decide(f facts) decision {
	g := newGraph(f.flow.Spec.Flows)
	steps := observeAll(f, g)
	// Steps that were taken out of the spec come last, and no longer count.
	current := steps[:len(g)]

	request, isNew := jobspec.RetryRequested(f.flow, f.flow.Status.Retry)
	phase := cmp.Or(f.flow.Status.State.Phase, vcflow.Pending)
	retried := isNew && phase == vcflow.Failed && !terminated(f.flow)
	if retried {
		phase = vcflow.Running
		reopen(current, f.jobs)
	}

	d := decision{status: flowapi.JobFlowStatus{Steps: steps, Retry: cmp.Or(request, f.flow.Status.Retry), Outbox: f.flow.Status.Outbox}}
	d.status.JobFlowStatus = volcanoStatus(f, steps)
	d.status.State.Phase = nextPhase(f, phase, current)
	switch invalid := flowspec.CheckGraph(f.flow.Spec.Flows); {
	case finished(d.status.State.Phase):
		d.status.Reason, d.status.Message = conclude(f.flow, d.status.State.Phase, current)
	case len(invalid) > 0:
		// Admission would have refused this, had it been there.
		d.status.Reason, d.status.Message = flowapi.ReasonInvalidSpec, invalid[0].Error()
	default:
		// A retry is stored before any step starts for it.
		if start := advance(current, g, f); !retried {
			d.start = start
		}
		d.status.Reason, d.status.Message = progress(current)
		if jobspec.Suspended(f.flow) {
			d.start, d.status.Reason, d.status.Message = nil, flowapi.ReasonSuspended, "no step starts until the annotation "+basalt.SuspendAnnotation+" is removed"
		}
	}
	boundMessages(&d.status)
	return d
}

// observeAll returns the steps of the spec, in order, and then any others that have started.
func observeAll(f facts, g graph) []flowapi.StepStatus {
	before := recorded(f.flow)
	records := make(map[string]flowapi.StepStatus, len(before))
	for _, step := range before {
		records[step.Name] = step
	}
	steps := make([]flowapi.StepStatus, 0, len(g))
	seen := make(map[string]bool, len(g))
	add := func(name string) {
		record := records[name]
		record.Name = name
		if step := observe(record, f.jobs[name]); !seen[name] && (g.has(name) || step.Job != "") {
			steps = append(steps, step)
			seen[name] = true
		}
	}
	for _, step := range f.flow.Spec.Flows {
		add(step.Name)
	}
	for _, step := range before {
		add(step.Name)
	}
	for name := range f.jobs {
		if !seen[name] {
			add(name)
		}
	}
	slices.SortFunc(steps[len(g):], func(a, b flowapi.StepStatus) int { return cmp.Compare(a.Name, b.Name) })
	return steps
}

func nextPhase(f facts, phase vcflow.Phase, steps []flowapi.StepStatus) vcflow.Phase {
	if finished(phase) {
		return phase
	}
	succeeded := len(named(steps, flowapi.StepSucceeded))
	switch {
	case slices.ContainsFunc(steps, hasFailed):
		return vcflow.Failed
	case succeeded > 0 && succeeded == len(steps):
		return vcflow.Succeed
	case terminated(f.flow):
		return vcflow.Failed
	case succeeded > 0:
		return vcflow.Running
	}
	for _, job := range f.jobs {
		if job.Status.State.Phase == vcbatch.Running {
			return vcflow.Running
		}
	}
	return phase
}

// named returns the names of the steps in a phase.
func named(steps []flowapi.StepStatus, phase flowapi.StepPhase) []string {
	var names []string
	for _, step := range steps {
		if step.Phase == phase {
			names = append(names, step.Name)
		}
	}
	return names
}

// advance says what each waiting step waits for, and returns those whose turn has come.
func advance(steps []flowapi.StepStatus, g graph, f facts) (start []string) {
	succeeded := map[string]bool{}
	for _, step := range steps {
		succeeded[step.Name] = step.Phase == flowapi.StepSucceeded
	}
	for i := range steps {
		step := &steps[i]
		if step.Phase != flowapi.StepWaiting {
			continue
		}
		awaited := slices.DeleteFunc(slices.Clone(g[step.Name]), func(target string) bool { return succeeded[target] })
		obstacle, blocked := f.obstacles[step.Name]
		switch {
		case blocked && len(awaited) > 0:
			step.Reason, step.Message = obstacle.Reason, obstacle.Message+"; the step also waits for "+enumerate(awaited)
		case blocked:
			step.Reason, step.Message = obstacle.Reason, obstacle.Message
		case isReplaced(*step, f.jobs[step.Name]):
			step.Reason, step.Message = flowapi.ReasonRetried, awaitsRemoval(f.jobs[step.Name])
		case len(awaited) > 0:
			step.Reason, step.Message = flowapi.ReasonWaitingForSteps, "waits for "+enumerate(awaited)
		default:
			start = append(start, step.Name)
		}
	}
	return start
}

// progress sums up an unfinished flow by its first step in trouble, or else by the steps that run.
func progress(steps []flowapi.StepStatus) (reason, message string) {
	// An obstacle comes before a Job's own wait, which often ends by itself.
	for _, phase := range []flowapi.StepPhase{flowapi.StepWaiting, flowapi.StepRunning} {
		for _, step := range steps {
			if step.Phase == phase && step.Reason != "" && step.Reason != flowapi.ReasonWaitingForSteps {
				return step.Reason, withDetail("step "+step.Name, step.Message)
			}
		}
	}
	return flowapi.ReasonStepsRunning, fmt.Sprintf("%d of %d steps succeeded; running: %s",
		len(named(steps, flowapi.StepSucceeded)), len(steps), enumerate(named(steps, flowapi.StepRunning)))
}

// conclude skips the steps of a finished flow that never started, and says why the flow ended.
func conclude(flow *flowapi.JobFlow, phase vcflow.Phase, steps []flowapi.StepStatus) (reason, message string) {
	before, skippedBefore := flow.Status, map[string]flowapi.StepStatus{}
	for _, step := range before.Steps {
		if step.Phase == flowapi.StepSkipped {
			skippedBefore[step.Name] = step
		}
	}
	culprit := slices.IndexFunc(steps, hasFailed)
	skip := flowapi.StepStatus{Phase: flowapi.StepSkipped, Reason: flowapi.ReasonFlowEnded, Message: "the flow had ended"}
	if culprit >= 0 {
		skip.Reason, skip.Message = flowapi.ReasonStepFailed, fmt.Sprintf("step %s failed", steps[culprit].Name)
	}
	for i, step := range steps {
		if step.Phase == flowapi.StepWaiting {
			skip.Name, skip.Replaces = step.Name, step.Replaces
			steps[i] = cmp.Or(skippedBefore[step.Name], skip)
		}
	}

	switch {
	case phase == vcflow.Succeed:
		return "", "every step succeeded"
	case before.State.Phase == vcflow.Failed && (before.Reason == flowapi.ReasonStepFailed || before.Reason == flowapi.ReasonTerminated):
		return before.Reason, before.Message
	case terminated(flow):
		return flowapi.ReasonTerminated, withDetail("the flow was terminated", flow.Annotations[basalt.TerminateAnnotation])
	case culprit < 0:
		return flowapi.ReasonStepFailed, "a step failed"
	}
	failed := steps[culprit]
	message = withDetail(fmt.Sprintf("step %s failed (%s)", failed.Name, failed.Reason), prose.Head(failed.Message, reconciling.MaxMessage/2))
	if skipped := named(steps, flowapi.StepSkipped); len(skipped) > 0 {
		message += "; skipped: " + enumerate(skipped)
	}
	return flowapi.ReasonStepFailed, message
}

// boundMessages keeps the status small however many steps have something to say.
func boundMessages(status *flowapi.JobFlowStatus) {
	status.Message = prose.Head(status.Message, reconciling.MaxMessage)
	limit := min(reconciling.MaxMessage, max(minMessage, messageBudget/max(1, len(status.Steps))))
	for i := range status.Steps {
		status.Steps[i].Message = prose.Head(status.Steps[i].Message, limit)
	}
}

// expendable returns the Jobs that the retain policy removes. It looks only at the stored
// status, so that an outcome is safe before its evidence goes, and it waits for a Job to be settled.
func expendable(f facts) []*batch.Job {
	status := f.flow.Status
	if f.flow.Spec.JobRetainPolicy != vcflow.Delete || status.State.Phase != vcflow.Succeed {
		return nil
	}
	var jobs []*batch.Job
	for _, step := range status.Steps {
		job := f.jobs[step.Name]
		if job != nil && ended(step) && job.DeletionTimestamp == nil && owned.Settled(job) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}
