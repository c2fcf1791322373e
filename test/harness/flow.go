package harness

import (
	"fmt"
	"strings"

	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
)

// CreateTemplate submits the Job's spec as a JobTemplate of the Job's name.
func (b *JobBuilder) CreateTemplate() {
	b.env.T.Helper()
	b.env.Create(&flowapi.JobTemplate{ObjectMeta: b.job.ObjectMeta, Spec: b.job.Spec})
}

// QuickTemplates creates JobTemplates of one pod that succeeds at once.
func (e *Env) QuickTemplates(names ...string) {
	e.T.Helper()
	for _, name := range names {
		e.Job(name).Task("main", 1).RunFor("0s").CreateTemplate()
	}
}

// Steps reads a graph written like "a b:a c:a,b", where c depends on a and b.
func Steps(graph string) (steps []vcflow.Flow) {
	for word := range strings.FieldsSeq(graph) {
		name, targets, dependent := strings.Cut(word, ":")
		step := vcflow.Flow{Name: name}
		if dependent {
			step.DependsOn = &vcflow.DependsOn{Targets: strings.Split(targets, ",")}
		}
		steps = append(steps, step)
	}
	return steps
}

// Flow creates a JobFlow from a graph, as Steps reads it.
func (e *Env) Flow(name, graph string) *flowapi.JobFlow {
	e.T.Helper()
	flow := &flowapi.JobFlow{ObjectMeta: e.Meta(name), Spec: vcflow.JobFlowSpec{Flows: Steps(graph)}}
	e.Create(flow)
	return flow
}

// AwaitFlow waits until the phases of a flow and its steps are as written, like "Failed a=Failed b=Skipped".
func (e *Env) AwaitFlow(flow *flowapi.JobFlow, want string) {
	e.T.Helper()
	e.Await(flow, "to be "+want, func() bool {
		words := []string{string(flow.Status.State.Phase)}
		for _, step := range flow.Status.Steps {
			words = append(words, fmt.Sprintf("%s=%s", step.Name, step.Phase))
		}
		return strings.Join(words, " ") == want
	})
}
