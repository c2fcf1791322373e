package jobspec_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/basalt-sh/basalt/internal/jobspec"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// written reads the spec of the Job team/train. POD stands for a template with one container.
func written(t testing.TB, spec string) *batch.Job {
	t.Helper()
	job := &batch.Job{}
	job.Namespace, job.Name, job.UID = "team", "train", "uid-1"
	spec = strings.ReplaceAll(spec, "POD", "template: {spec: {containers: [{name: main, image: app}]}}")
	if err := yaml.UnmarshalStrict([]byte(spec), &job.Spec); err != nil {
		t.Fatal(err)
	}
	return job
}

func defaulted(t testing.TB, spec string) *batch.Job {
	t.Helper()
	job := written(t, spec)
	jobspec.Default(job)
	return job
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestDefaultFillsInWhatIsLeftOut(t *testing.T) {
	job := defaulted(t, `
plugins: {mpi: [], svc: [--publish-not-ready-addresses]}
tasks:
- {replicas: 2, POD}
- {name: spare, replicas: 3, minAvailable: 0, template: {spec: {hostNetwork: true, containers: [{name: main}]}}}
- {replicas: 6, partitionPolicy: {totalPartitions: 3, partitionSize: 2, minPartitions: 2}}`)
	want := written(t, `
schedulerName: volcano
queue: default
minAvailable: 6
plugins: {mpi: [], ssh: [], svc: [--publish-not-ready-addresses]}
tasks:
- {name: default0, replicas: 2, minAvailable: 2, template: {spec: {restartPolicy: OnFailure, containers: [{name: main, image: app}]}}}
- name: spare
  replicas: 3
  minAvailable: 0
  template: {spec: {restartPolicy: OnFailure, hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet, containers: [{name: main}]}}
- {name: default2, replicas: 6, minAvailable: 4, partitionPolicy: {totalPartitions: 3, partitionSize: 2, minPartitions: 2}}`)
	expect(t, "spec", job.Spec, want.Spec)
	jobspec.Default(job)
	expect(t, "spec defaulted twice", job.Spec, want.Spec)
}

func TestRestartPolicyIsNeverWhereAPolicyWaitsForFailure(t *testing.T) {
	for spec, want := range map[string]corev1.RestartPolicy{
		`{tasks: [{POD}]}`: corev1.RestartPolicyOnFailure,
		`{tasks: [{POD}], policies: [{event: PodEvicted}, {event: TaskFailed}]}`:                              corev1.RestartPolicyOnFailure,
		`{tasks: [{POD}, {policies: [{event: PodFailed}]}]}`:                                                  corev1.RestartPolicyOnFailure,
		`{tasks: [{POD}], policies: [{event: PodFailed}]}`:                                                    corev1.RestartPolicyNever,
		`{tasks: [{POD}], policies: [{event: "*"}]}`:                                                          corev1.RestartPolicyNever,
		`{tasks: [{POD, policies: [{exitCode: 3}]}]}`:                                                         corev1.RestartPolicyNever,
		`{tasks: [{POD, policies: [{events: [PodEvicted, PodFailed]}]}]}`:                                     corev1.RestartPolicyNever,
		`{tasks: [{policies: [{exitCode: 3}], template: {spec: {restartPolicy: Always, containers: [{}]}}}]}`: corev1.RestartPolicyAlways,
	} {
		expect(t, spec, defaulted(t, spec).Spec.Tasks[0].Template.Spec.RestartPolicy, want)
	}
}

func TestManifestKeepsZeroRetries(t *testing.T) {
	manifest, err := jobspec.Manifest(written(t, `{maxRetry: 0, tasks: [{maxRetry: 0, POD}, {maxRetry: 5, POD}]}`))
	if err != nil {
		t.Fatal(err)
	}
	tasks, _, err := unstructured.NestedSlice(manifest.Object, "spec", "tasks")
	if err != nil {
		t.Fatal(err)
	}
	var got []any
	for _, owner := range append(tasks, manifest.Object["spec"]) {
		got = append(got, owner.(map[string]any)["maxRetry"])
	}
	expect(t, "maxRetry of the tasks and the job", got, []any{int64(0), int64(5), int64(0)})
	expect(t, "apiVersion", manifest.GetAPIVersion(), "batch.volcano.sh/v1alpha1")
}
