package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/harness"
)

// admissionRefuses checks that an error is a refusal that blames exactly these fields.
func admissionRefuses(e *harness.Env, err error, fields ...string) {
	e.T.Helper()
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) {
		e.T.Fatalf("want a refusal of %v, got: %v", fields, err)
	}
	var got []string
	for _, cause := range status.ErrStatus.Details.Causes {
		got = append(got, cause.Field)
	}
	if diff := cmp.Diff(fields, got); diff != "" {
		e.T.Errorf("refused fields (-want +got):\n%s\n%v", diff, err)
	}
}

type admissionWarnings []string

func (w *admissionWarnings) HandleWarningHeader(_ int, _, text string) {
	*w = append(*w, text)
}

// admissionWarns checks that what act does to the API server draws exactly one warning for each of these fields.
func admissionWarns(e *harness.Env, act func(*harness.Env), fields ...string) {
	e.T.Helper()
	var warnings admissionWarnings
	act(admissionClient(e, func(config *rest.Config) { config.WarningHandler, config.WarningHandlerWithContext = &warnings, nil }))
	if !slices.EqualFunc(warnings, fields, func(warning, field string) bool { return strings.HasPrefix(warning, field+": ") }) {
		e.T.Errorf("want warnings for %v, got %q", fields, warnings)
	}
}

// admissionClient returns the same Env with a client of its own.
func admissionClient(e *harness.Env, configure func(*rest.Config)) *harness.Env {
	e.T.Helper()
	config, sandbox, env := rest.CopyConfig(e.Config), *e.Sandbox, *e
	configure(config)
	var err error
	sandbox.Client, err = client.NewWithWatch(config, client.Options{Scheme: e.Client.Scheme(), Mapper: e.Client.RESTMapper()})
	e.Must(err)
	env.Sandbox = &sandbox
	return &env
}

func TestAnInvalidJobIsRefusedWithEveryFieldAndItsMend(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	bus := e.Record()
	invalid := func(name string) *batch.Job { return e.Job(name).Task("a", 1).Task("a", 1).MinAvailable(3).Build() }

	admissionRefuses(e, e.TryCreate(invalid("rehearsal"), client.DryRunAll), "spec.minAvailable", "spec.tasks[1].name")
	err := e.TryCreate(invalid("real"))
	admissionRefuses(e, err, "spec.minAvailable", "spec.tasks[1].name")

	var rejected events.Job
	e.Must(bus.Await("job.rejected", "real").DataAs(&rejected))
	for _, mend := range []string{"lower it or add replicas", "give each task a name of its own"} {
		if !strings.Contains(err.Error(), mend) || !strings.Contains(rejected.Message, mend) {
			t.Errorf("%q is missing from the refusal %q or the event %q", mend, err, rejected.Message)
		}
	}
	if heard := bus.Messages("", "rehearsal"); len(heard) > 0 {
		t.Errorf("a dry run was announced: %v", harness.Kinds(heard))
	}
	for _, spec := range []string{"", ", spec: {}", ", spec: {tasks: []}"} {
		_, err := e.TryApply("{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: empty}" + spec + "}")
		admissionRefuses(e, err, "spec.tasks")
		if !strings.Contains(err.Error(), "add at least one task") {
			t.Errorf("no mend in %q", err)
		}
	}
}

func TestEveryKindIsValidated(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	const tasks = "tasks: [{replicas: 1, template: {spec: {containers: [{name: main, image: app}]}}}]"
	for field, manifest := range map[string]string{
		"spec.schedule":           "kind: CronJob, apiVersion: batch.volcano.sh/v1alpha1, spec: {schedule: daily, jobTemplate: {spec: {" + tasks + "}}}",
		"spec.minAvailable":       "kind: JobTemplate, apiVersion: flow.volcano.sh/v1alpha1, spec: {minAvailable: 2, " + tasks + "}",
		"spec.flows[1].name":      "kind: JobFlow, apiVersion: flow.volcano.sh/v1alpha1, spec: {flows: [{name: a}, {name: a}]}",
		"spec.queue":              "kind: PodGroup, apiVersion: scheduling.volcano.sh/v1beta1, spec: {queue: root}",
		"spec.deserved[cpu]":      "kind: Queue, apiVersion: scheduling.volcano.sh/v1beta1, spec: {deserved: {cpu: 2}, capability: {cpu: 1}}",
		"target":                  "kind: Command, apiVersion: bus.volcano.sh/v1alpha1, action: AbortJob",
		"spec.rules[0].message":   "kind: FailurePolicy, apiVersion: basalt.sh/v1alpha1, spec: {rules: [{message: '(', action: Wait}]}",
		"spec.tasks[0].dependsOn": "kind: Job, apiVersion: batch.volcano.sh/v1alpha1, spec: {" + strings.Replace(tasks, "{", "{name: a, dependsOn: {name: [a]}, ", 1) + "}",
	} {
		_, err := e.TryApply("{metadata: {name: $NAMESPACE}, " + manifest + "}")
		admissionRefuses(e, err, field)
	}
}

func TestDerivedNamesAreChecked(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	generated := e.Job("").Task("w", 1).Edit(func(job *batch.Job) { job.GenerateName = strings.Repeat("a", 55) })
	admissionRefuses(e, e.TryCreate(generated.Build()), "metadata.name")

	e.Job("step").Task(strings.Repeat("t", 40), 1).CreateTemplate()
	_, err := e.TryApply("{apiVersion: flow.volcano.sh/v1alpha1, kind: JobFlow, metadata: {name: a-flow-of-twenty-chars}, spec: {flows: [{name: step}]}}")
	admissionRefuses(e, err, "spec.flows[0]")
}

func TestADryRunShowsDefaultsAndWarningsAndStoresNothing(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	job := e.Job("dry").MaxRetry(6).Task("loops", 1).RestartPolicy(corev1.RestartPolicyAlways).Task("", 2).Build()
	admissionWarns(e, func(e *harness.Env) { e.Must(e.TryCreate(job, client.DryRunAll)) }, "spec.maxRetry", "spec.tasks[0].template.spec.restartPolicy")
	if task := job.Spec.Tasks[1]; task.Name != "default1" || task.Template.Spec.RestartPolicy != corev1.RestartPolicyOnFailure || job.Spec.MinAvailable != 3 {
		t.Errorf("not defaulted: %+v", job.Spec)
	}
	if err := e.Client.Get(e.Ctx, client.ObjectKeyFromObject(job), job); !apierrors.IsNotFound(err) {
		t.Errorf("reading the job back: %v", err)
	}
}

func TestThePodIsLeftToTheClusterToJudge(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=2")
	privileged := func(pod *corev1.PodSpec) {
		pod.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	}
	e.AwaitPhase(e.Job("privileged").Task("a", 1).EditPod(privileged).Task("b", 1).EditPod(privileged).Create(), vcbatch.Completed)
}

func TestTheSameManifestCanBeAppliedAgainAndScaled(t *testing.T) {
	t.Parallel()
	const manifest = `
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: again}
spec:
  maxRetry: 0
  plugins: {mpi: [--master=default0, --worker=default1]}
  tasks:
  - {replicas: 1, maxRetry: 0, template: &pod {spec: {hostNetwork: true, containers: [{name: main, image: %s}]}}}
  - {replicas: %d, template: *pod}`
	// kubectl apply sends a merge patch, which replaces a list whole; with --server-side it sends the manifest.
	for name, patchType := range map[string]types.PatchType{"client": types.MergePatchType, "server": types.ApplyYAMLPatchType} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			job := &batch.Job{ObjectMeta: e.Meta("again")}
			apply := func(patchType types.PatchType, image string, workers int) error {
				patch, err := yaml.YAMLToJSON(fmt.Appendf(nil, manifest, image, workers))
				e.Must(err)
				job = &batch.Job{ObjectMeta: e.Meta("again")}
				return e.Client.Patch(e.Ctx, job, client.RawPatch(patchType, patch), client.FieldOwner("kubectl"))
			}
			e.Must(apply(types.ApplyYAMLPatchType, "app", 3))
			e.Must(apply(patchType, "app", 3))
			if job.Generation != 1 || job.Spec.MaxRetry != 0 || job.Spec.Tasks[0].MaxRetry != 0 || job.Spec.Tasks[1].MaxRetry != 3 {
				t.Errorf("applying twice gave generation %d of %+v", job.Generation, job.Spec)
			}
			for _, workers := range []int{5, 1} {
				e.Must(apply(patchType, "app", workers))
				if int(job.Spec.MinAvailable) != workers+1 {
					t.Errorf("with %d workers, minAvailable = %d", workers, job.Spec.MinAvailable)
				}
			}
			admissionRefuses(e, apply(patchType, "other", 1), "spec.tasks[0].template", "spec.tasks[1].template")
		})
	}
}

func TestScalingUpARunningJobLeavesItsMinimum(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=3")
	job := e.Job("grows").Task("w", 2).RunFor(sim.Forever).Create()
	e.Await(job, "to run", func() bool { return job.Status.Running == 2 })
	scaleUp := `[{"op":"replace","path":"/spec/tasks/0/replicas","value":5},{"op":"remove","path":"/spec/tasks/0/minAvailable"}]`
	e.Must(e.Client.Patch(e.Ctx, job, client.RawPatch(types.JSONPatchType, []byte(scaleUp))))
	e.Await(job, "to get a third pod", func() bool { return job.Status.Running == 3 && job.Spec.MinAvailable == 2 })
}

func TestAChosenMinimumAndTheSettingsAreCheckedOnUpdate(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	job := e.Job("chosen").Task("w", 2).MinAvailable(2).Create()
	scaleDown := client.RawPatch(types.JSONPatchType, []byte(`[{"op":"replace","path":"/spec/tasks/0/replicas","value":1}]`))
	admissionRefuses(e, e.Client.Patch(e.Ctx, job, scaleDown), "spec.minAvailable")
	suspend := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"basalt.sh/suspend":"yes"}}}`))
	admissionRefuses(e, e.Client.Patch(e.Ctx, job, suspend), "metadata.annotations["+basalt.SuspendAnnotation+"]")
}

func TestAFolderCanBeAppliedInAnyOrder(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=1")
	var job *batch.Job
	var leaf, parent *scheduling.Queue
	admissionWarns(e, func(e *harness.Env) { job = e.Job("early").Queue(e.Unique("leaf")).Task("w", 1).Create() }, "spec.queue")
	admissionWarns(e, func(e *harness.Env) { leaf = queueCreate(e, "leaf", e.Unique("parent")) }, "spec.parent")
	admissionWarns(e, func(e *harness.Env) { parent = queueCreate(e, "parent", "") })
	e.AwaitPhase(job, vcbatch.Completed)

	admissionRefuses(e, e.TryCreate(e.Job("inner").Queue(parent.Name).Task("w", 1).Build()), "spec.queue")
	admissionRefuses(e, e.Client.Delete(e.Ctx, parent), "metadata.name")
	e.Delete(leaf)
	e.Delete(parent)
	admissionRefuses(e, e.Client.Delete(e.Ctx, &scheduling.Queue{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, client.DryRunAll), "metadata.name")
}

func TestAClosedQueueTakesNoNewWorkButItsJobsCanBeScaled(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	queue := queueCreate(e, "closing", "")
	job := e.Job("inside").Queue(queue.Name).Task("w", 2).Create()
	queueCommand(e, queue, vcbus.CloseQueueAction)

	var err error
	e.Eventually("new Jobs to be refused", func() bool {
		err = e.TryCreate(e.Job("late").Queue(queue.Name).Task("w", 1).Build(), client.DryRunAll)
		return err != nil
	})
	admissionRefuses(e, err, "spec.queue")
	e.Patch(job, `{"spec":{"minAvailable":1}}`)
}

func TestANamespaceCanNameItsDefaultQueue(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	queue := queueCreate(e, "home", "")
	e.Annotate(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}}, vcscheduling.QueueNameAnnotationKey, queue.Name)
	e.Eventually("a PodGroup to go to the namespace's queue", func() bool {
		group := &scheduling.PodGroup{ObjectMeta: e.Meta("group")}
		e.Must(e.TryCreate(group, client.DryRunAll))
		return group.Spec.Queue == queue.Name
	})
	job := e.Job("homed").Task("w", 1).Create()
	e.Patch(job, `{"spec":{"queue":"default"}}`)
	if job.Spec.Queue != queue.Name {
		t.Errorf("queue = %q, want %q", job.Spec.Queue, queue.Name)
	}
}

func TestLargeJobsAndFlowsAreAccepted(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Must(e.TryCreate(e.Job("large").Task("w", 10_000).Build(), client.DryRunAll))
	admissionRefuses(e, e.TryCreate(e.Job("too-large").Task("w", 100_001).Build()), "spec.tasks")

	text := "apiVersion: flow.volcano.sh/v1alpha1\nkind: JobFlow\nmetadata: {name: long}\nspec:\n  flows:\n  - {name: s0}\n"
	for i := 1; i < 1000; i++ {
		text += fmt.Sprintf("  - {name: s%d, dependsOn: {targets: [s%d]}}\n", i, i-1)
	}
	long := &unstructured.Unstructured{}
	e.Must(yaml.Unmarshal([]byte(text), long))
	admissionWarns(e, func(e *harness.Env) { e.Must(e.TryCreate(long, client.DryRunAll)) }, "spec.flows")
}
