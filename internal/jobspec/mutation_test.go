package jobspec_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/basalt-sh/basalt/internal/jobspec"
)

func podWithSpec(t *testing.T, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestWhatTheAPIServerDoesToEveryPodIsNoMutation(t *testing.T) {
	sent := podWithSpec(t, `{hostNetwork: true, containers: [{name: a, ports: [{containerPort: 22}], resources: {limits: {cpu: 1000m}}}]}`)
	admitted := podWithSpec(t, `{hostNetwork: true, priority: 0, serviceAccountName: default, volumes: [{name: token}],
  tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}],
  containers: [{name: a, env: [{name: INJECTED}], ports: [{containerPort: 22, hostPort: 22, protocol: TCP}], resources: {limits: {cpu: 1}, requests: {cpu: 1}}}]}`)
	mutations := jobspec.Mutations{"a": json.RawMessage(`{"spec":{"nodeName":"stale"}}`)}
	if err := mutations.Record("a", sent, admitted); err != nil || mutations.String() != "" {
		t.Errorf("got %q and %v, want nothing", mutations.String(), err)
	}
}

func TestAMutationTurnsTheTemplateIntoThePod(t *testing.T) {
	const template = `{schedulerName: volcano, nodeSelector: {pool: cpu}, containers: [{name: a, resources: {requests: {cpu: 4}}}]}`
	for name, spec := range map[string]string{
		"a RuntimeClass": `{schedulerName: volcano, nodeSelector: {pool: cpu, runtime: kata}, tolerations: [{key: kata}], overhead: {cpu: 250m},
  containers: [{name: a, resources: {requests: {cpu: 4}}}]}`,
		"a sidecar": `{schedulerName: volcano, nodeSelector: {pool: cpu}, containers: [{name: a, resources: {requests: {cpu: 4}}}],
  initContainers: [{name: proxy, restartPolicy: Always, resources: {requests: {cpu: 1}}}]}`,
		"less, elsewhere": `{schedulerName: other, priorityClassName: low, containers: [{name: a, resources: {requests: {memory: 1Gi}}}]}`,
	} {
		pod, want, mutations := podWithSpec(t, template), podWithSpec(t, spec), jobspec.Mutations{}
		want.Labels = map[string]string{"injected": "true"}
		if err := mutations.Record("a", pod, want); err != nil {
			t.Fatal(err)
		}
		if jobspec.ParseMutations(mutations.String()).Apply("a", pod); !equality.Semantic.DeepEqual(want, pod) {
			t.Errorf("%s (-want +got):\n%s", name, cmp.Diff(want, pod))
		}
	}
}

func TestABadMutationLeavesTheTemplate(t *testing.T) {
	const template = `{containers: [{name: a, resources: {requests: {cpu: 4}}}]}`
	for _, text := range []string{
		"", "null", "[", `{"a":7}`, `{"a":{"spec":{"containers":"x"}}}`, `{"b":{"spec":null}}`,
		`{"a":{"spec":{"overhead":{"cpu":"1e-999999999"}}}}`, `{"a":{"Spec":{"overhead":{"cpu": 1.5E-999999999 }}}}`,
		`{"a":{"spec":{"overhead":{"cpu":"` + "\u00a01e-999999999\u0085" + `"}}}}`,
	} {
		pod := podWithSpec(t, template)
		if jobspec.ParseMutations(text).Apply("a", pod); !equality.Semantic.DeepEqual(podWithSpec(t, template), pod) {
			t.Errorf("%q gives %+v", text, pod.Spec)
		}
	}
}

func TestMutationsKeepWithinAnAnnotation(t *testing.T) {
	mutations := jobspec.Mutations{}
	for i := range jobspec.MaxTasks {
		mutations["task"+strconv.Itoa(i)] = json.RawMessage(`{"spec":{"nodeName":"` + strings.Repeat("n", 500) + `"}}`)
	}
	text := mutations.String()
	if kept := len(jobspec.ParseMutations(text)); len(text) > 64<<10 || kept < 100 {
		t.Errorf("%d bytes hold %d tasks", len(text), kept)
	}
}
