package validation_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/basalt-sh/basalt/internal/flowspec"
	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/review"
	"github.com/basalt-sh/basalt/internal/validation"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

func cluster(t *testing.T, texts ...string) validation.Surroundings {
	t.Helper()
	var queues []scheduling.Queue
	for _, text := range texts {
		object, errs := validation.Decode(parse(t, text))
		queue, ok := object.(*scheduling.Queue)
		if !ok {
			t.Fatal(errs)
		}
		queues = append(queues, *queue)
	}
	return validation.Surroundings{Queues: validation.NewQueues(queues), Complete: true}
}

func TestTheClusterDecidesWhereWorkMayGo(t *testing.T) {
	around := cluster(t,
		`{kind: Queue, metadata: {name: new}}`,
		`{kind: Queue, metadata: {name: closing}, status: {state: Closing}}`,
		`{kind: Queue, metadata: {name: busy}, status: {state: Open, allocated: {cpu: 1}}}`,
		`{kind: Queue, metadata: {name: idle}, status: {state: Open, allocated: {cpu: 0}}}`)
	for manifest, want := range map[string]scenario{
		`{kind: Job, spec: {queue: new, tasks: [{replicas: 1, POD}]}}`:     {},
		`{kind: Job, spec: {queue: later, tasks: [{replicas: 1, POD}]}}`:   {Warnings: []string{"spec.queue: does not exist yet"}},
		`{kind: Job, spec: {queue: closing, tasks: [{replicas: 1, POD}]}}`: {Errors: []string{"spec.queue: is Closing"}},
		`{kind: PodGroup, spec: {queue: closing}}`:                         {Errors: []string{"spec.queue: is Closing"}},
		`{kind: Queue, spec: {parent: later}}`:                             {Warnings: []string{"spec.parent: does not exist yet"}},
		`{kind: Queue, spec: {parent: busy}}`:                              {Errors: []string{"spec.parent: has running pods"}},
		`{kind: Queue, spec: {parent: idle}}`:                              {},
		`{kind: JobFlow, spec: {flows: [{name: later}]}}`:                  {Warnings: []string{`spec.flows: for "later"`}},
	} {
		t.Run(manifest, func(t *testing.T) {
			expectReport(t, validation.Create(parse(t, manifest), around), want.Errors, want.Warnings)
		})
	}
}

func TestUpdates(t *testing.T) {
	const job = `{kind: Job, spec: {minAvailable: 2, tasks: [{name: w, replicas: 2, POD}]}}`
	const hard = `{kind: Job, spec: {minAvailable: 1, networkTopology: {highestTierAllowed: 1, highestTierName: rack}, tasks: [{name: w, replicas: %d, POD}]}}`
	for name, test := range map[string]struct {
		stored, sent string
		errors       []string
	}{
		"scaling and priority may change": {job, `{kind: Job, spec: {minAvailable: 3, priorityClassName: high, tasks: [{name: w, replicas: 4, POD}]}}`, nil},
		"counts are checked again":        {job, `{kind: Job, spec: {minAvailable: 2, tasks: [{name: w, replicas: 1, POD}]}}`, []string{"spec.minAvailable: more than"}},
		"nothing else may change": {job, `{kind: Job, spec: {queue: other, minSuccess: 1, tasks: [{name: w, replicas: 2, template: {spec: {containers: [{name: main, image: new}]}}}]}}`,
			[]string{"spec.minSuccess: cannot be changed", "spec.tasks[0].template: cannot be changed"}},
		"a running job keeps its queue": {`{kind: Job, spec: {tasks: [{replicas: 1, POD}]}, status: {running: 1, state: {phase: Pending}}}`,
			`{kind: Job, spec: {queue: other, tasks: [{replicas: 1, POD}]}}`, []string{"spec.queue: suspend it first"}},
		"a finished job keeps its queue": {`{kind: Job, spec: {tasks: [{replicas: 1, POD}]}, status: {state: {phase: Failed}}}`,
			`{kind: Job, spec: {queue: other, tasks: [{replicas: 1, POD}]}}`, []string{"spec.queue: basalt resubmit"}},
		"tasks cannot be added": {job, `{kind: Job, spec: {tasks: [{name: w, replicas: 2, POD}, {POD}]}}`, []string{"spec.tasks: added or removed"}},
		"old faults may stay":   {fmt.Sprintf(hard, 1), fmt.Sprintf(hard, 2), nil},
		"the root queue has no limits": {`{kind: Queue, metadata: {name: root}}`, `{kind: Queue, metadata: {name: root}, spec: {capability: {cpu: 1}}}`,
			[]string{"spec.capability: cannot be changed"}},
	} {
		t.Run(name, func(t *testing.T) {
			expectReport(t, validation.Update(parse(t, test.sent), parse(t, test.stored), validation.Surroundings{}), test.errors, nil)
		})
	}
}

func TestOnlyAddedLeavesCanBeDeleted(t *testing.T) {
	queues := cluster(t, `{kind: Queue, metadata: {name: team}}`, `{kind: Queue, metadata: {name: leaf}, spec: {parent: team}}`).Queues
	for name, want := range map[string][]string{
		"leaf": nil, "team": {`metadata.name: parent of "leaf"`}, "root": {"metadata.name: built in"}, "default": {"metadata.name: built in"},
	} {
		expectReport(t, review.Report{Errors: validation.DeleteQueue(name, queues)}, want, nil)
	}
}

func TestDepthCountsBothWays(t *testing.T) {
	for depth, want := range map[int][]string{validation.MaxQueueDepth: nil, validation.MaxQueueDepth + 1: {"spec.parent: 17 levels"}} {
		texts := []string{`{kind: Queue, metadata: {name: q1}}`}
		for level := 2; level <= depth; level++ {
			texts = append(texts, fmt.Sprintf(`{kind: Queue, metadata: {name: q%d}, spec: {parent: q%d}}`, level, level-1))
		}
		expectReport(t, validation.Create(parse(t, texts[5]), cluster(t, texts...)), want, nil)
	}
}

// chain returns a flow in which each step waits for the two before it, so that it has countless paths.
func chain(t testing.TB, steps int) *unstructured.Unstructured {
	var text strings.Builder
	text.WriteString("kind: JobFlow\nspec:\n  flows:\n  - {name: s0}\n  - {name: s1}\n")
	for i := 2; i < steps; i++ {
		fmt.Fprintf(&text, "  - {name: s%d, dependsOn: {targets: [s%d, s%d]}}\n", i, i-1, i-2)
	}
	return parse(t, text.String())
}

func jobOfTasks(t testing.TB, tasks int) *unstructured.Unstructured {
	return parse(t, "kind: Job\nspec:\n  plugins: {svc: []}\n  tasks:\n"+strings.Repeat("  - {replicas: 10, POD}\n", tasks))
}

func TestLimits(t *testing.T) {
	none := validation.Surroundings{}
	expectReport(t, validation.Create(chain(t, flowspec.MaxSteps), none), nil, nil)
	expectReport(t, validation.Create(chain(t, flowspec.MaxSteps+1), none), []string{"spec.flows: the limit is 1500"}, nil)
	expectReport(t, validation.Create(jobOfTasks(t, jobspec.MaxTasks), none), nil, nil)
	expectReport(t, validation.Create(jobOfTasks(t, jobspec.MaxTasks+1), none), []string{"spec.tasks: the limit is 1000"}, nil)
	volumes := "kind: Job\nspec:\n  tasks: [{replicas: 1, POD}]\n  volumes:\n"
	for i := range jobspec.MaxVolumes + 1 {
		volumes += fmt.Sprintf("  - {mountPath: /m%d, volumeClaimName: c%d}\n", i, i)
	}
	expectReport(t, validation.Create(parse(t, volumes), none), []string{"spec.volumes: the limit is 100"}, nil)
	policies := "kind: Job\nspec:\n  tasks: [{replicas: 1, POD}]\n  policies:\n"
	for i := range jobspec.MaxPolicies + 1 {
		policies += fmt.Sprintf("  - {exitCode: %d, action: RestartJob}\n", i+1)
	}
	expectReport(t, validation.Create(parse(t, policies), none), []string{"spec.policies: the limit is 300"}, nil)

	policy := func(rules, pattern int) *unstructured.Unstructured {
		text := "kind: FailurePolicy\nspec:\n  rules:\n"
		for i := range rules {
			text += fmt.Sprintf("  - {action: Wait, reason: R%d, message: %s}\n", i, strings.Repeat("a", pattern))
		}
		return parse(t, text)
	}
	expectReport(t, validation.Create(policy(validation.MaxFailureRules, 5), none), nil, nil)
	expectReport(t, validation.Create(policy(validation.MaxFailureRules+1, 5), none), []string{"spec.rules: the limit is 500"}, nil)
	expectReport(t, validation.Create(policy(1, validation.MaxMessagePattern+1), none), []string{"spec.rules[0].message: the limit is 1024"}, nil)
}

// A mutating webhook gets a new object before the API server has dropped its status.
func TestAStatusThatWouldTakeHoursToReadIsPassedOver(t *testing.T) {
	if object, errs := validation.Decode(parse(t, "{kind: Queue, status: {allocated: {cpu: '1e-999999999'}}}")); object == nil || len(errs) > 0 {
		t.Errorf("got %v and %v", object, errs)
	}
}

func BenchmarkCreate(b *testing.B) {
	run := func(name string, manifest *unstructured.Unstructured) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				validation.Create(manifest, validation.Surroundings{})
			}
		})
	}
	run("pods=10000", parse(b, `{kind: Job, spec: {plugins: {svc: [], ssh: []}, tasks: [{replicas: 10000, POD}]}}`))
	for _, size := range []int{100, 1000} {
		run(fmt.Sprint("tasks=", size), jobOfTasks(b, size))
		run(fmt.Sprint("steps=", size), chain(b, size))
	}
}
