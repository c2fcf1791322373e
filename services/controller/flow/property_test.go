package flow

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"pgregory.net/rapid"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
)

func drawGraph(t *rapid.T) string {
	words := make([]string, rapid.IntRange(1, 8).Draw(t, "steps"))
	for i := range words {
		var targets []string
		for j := range i {
			if rapid.Bool().Draw(t, "depends") {
				targets = append(targets, fmt.Sprint("s", j))
			}
		}
		words[i] = strings.TrimSuffix(fmt.Sprintf("s%d:%s", i, strings.Join(targets, ",")), ":")
	}
	return strings.Join(rapid.Permutation(words).Draw(t, "order"), " ")
}

// world runs a flow whose Jobs have ttlSecondsAfterFinished: 0, under a controller that crashes.
type world struct {
	facts
	graph   graph
	failing string
	ran     map[string]vcbatch.JobPhase
}

// reconcile makes at most so many writes.
func (w *world) reconcile(t *rapid.T, writes int) {
	for _, step := range decide(w.facts).start {
		if writes--; writes < 0 {
			return
		}
		if _, again := w.ran[step]; again {
			t.Fatalf("%s ran twice", step)
		}
		for _, target := range w.graph[step] {
			if w.ran[target] != vcbatch.Completed {
				t.Fatalf("%s started while %s was %q", step, target, w.ran[target])
			}
		}
		w.ran[step] = w.set(step, vcbatch.Running).Status.State.Phase
	}
	if writes > 0 {
		w.pass()
	}
}

// progress ends a step's Job, or removes it once the flow has recorded that.
func (w *world) progress(step string) {
	switch {
	case w.ran[step] == vcbatch.Running && step == w.failing:
		w.ran[step] = w.set(step, vcbatch.Failed).Status.State.Phase
	case w.ran[step] == vcbatch.Running:
		w.ran[step] = w.set(step, vcbatch.Completed).Status.State.Phase
	case slices.ContainsFunc(w.flow.Status.Steps, func(s flowapi.StepStatus) bool { return s.Name == step && ended(s) }):
		delete(w.jobs, step)
	}
}

func TestCrashesAndTTLsChangeNeitherTheOutcomeNorTheRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{facts: newFacts(drawGraph(t)), ran: map[string]vcbatch.JobPhase{}}
		steps := w.flow.Spec.Flows
		w.graph = newGraph(steps)
		w.failing = fmt.Sprint("s", rapid.IntRange(0, 2*len(steps)).Draw(t, "failing"))
		for range rapid.IntRange(0, 40).Draw(t, "rounds") {
			w.reconcile(t, rapid.IntRange(0, 3).Draw(t, "writes"))
			w.progress(rapid.SampledFrom(steps).Draw(t, "step").Name)
		}
		for range len(steps) + 2 {
			w.reconcile(t, len(steps)+1)
			for _, step := range steps {
				w.progress(step.Name)
			}
		}

		phase, verbs := vcflow.Succeed, []string{"started", "succeeded"}
		if w.graph.has(w.failing) {
			phase, verbs = vcflow.Failed, []string{"started", "failed"}
		}
		if w.flow.Status.State.Phase != phase || !slices.Equal(w.verbs(), verbs) {
			t.Fatalf("got %s with events %v, want %s", w.summary(), w.verbs(), phase)
		}
		outcomes := map[vcbatch.JobPhase]flowapi.StepPhase{"": flowapi.StepSkipped, vcbatch.Completed: flowapi.StepSucceeded, vcbatch.Failed: flowapi.StepFailed}
		for _, step := range w.flow.Status.Steps {
			if step.Phase != outcomes[w.ran[step.Name]] {
				t.Fatalf("%s is %s, but its Job was %q", step.Name, step.Phase, w.ran[step.Name])
			}
		}
		if !equality.Semantic.DeepEqual(decide(w.facts).status, w.flow.Status) {
			t.Fatal("a steady flow would be written again")
		}
	})
}

// largeFlow has the longest names that fit a pod's, and every Job in trouble.
func largeFlow(steps int) facts {
	names := make([]string, steps)
	for i := range names {
		names[i] = fmt.Sprintf("step-%045d", i)
	}
	f := newFacts(strings.Join(names, " "))
	for _, name := range names {
		state := &f.set(name, vcbatch.Pending).Status.State
		state.Reason, state.Message = "volume.claim-unbound", strings.Repeat("é", 2000)
	}
	return f
}

func TestStatusOfAThousandStepsStaysSmall(t *testing.T) {
	f := largeFlow(1000)
	f.pass()
	text, err := json.Marshal(f.flow.Status)
	if err != nil {
		t.Fatal(err)
	}
	const etcdLimit = 1536 << 10
	if len(text) > etcdLimit/3 {
		t.Errorf("the status takes %d bytes", len(text))
	}
	expect(t, "listed Jobs", len(f.flow.Status.PendingJobs), 1000)
	expect(t, "detailed Jobs", len(f.flow.Status.JobStatusList), maxDetailedJobs)
}

func BenchmarkDecide(b *testing.B) {
	for _, steps := range []int{100, 1000} {
		b.Run(fmt.Sprint(steps), func(b *testing.B) {
			f := largeFlow(steps)
			for b.Loop() {
				f.pass()
			}
		})
	}
}
