package admission

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// parse reads a manifest. POD stands for a template as it is written, and DEFAULTED for the same as it is stored.
func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	if text == "" {
		return nil
	}
	encoded, err := yaml.YAMLToJSON([]byte(strings.NewReplacer(
		"POD", "template: {spec: {containers: [{name: main, future: 1}]}}",
		"DEFAULTED", "template: {spec: {restartPolicy: OnFailure, containers: [{name: main, future: 1}]}}",
		"OWNS_TASKS", `managedFields: [{fieldsV1: {"f:spec": {"f:tasks": {}}}}]`,
		"OWNS_MINIMUM", `managedFields: [{fieldsV1: {"f:spec": {"f:minAvailable": {}}}}]`,
		"ALL_NOTED", `annotations: {basalt.sh/default-minimums: '{"job":true,"tasks":"0"}'}`,
		"TASK_NOTED", `annotations: {basalt.sh/default-minimums: '{"tasks":"0"}'}`,
		"OWNS_DEADLINE", `managedFields: [{fieldsV1: {"f:metadata": {"f:annotations": {"f:basalt.sh/active-deadline": {}}}}}]`,
		"DEADLINE", "basalt.sh/active-deadline",
		"BASICS", "schedulerName: volcano, queue: default",
	).Replace(text)))
	if err != nil {
		t.Fatal(err)
	}
	object, err := manifest(runtime.RawExtension{Raw: encoded})
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func encode[T any](t *testing.T, value T) []byte {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// ofQueue gives a default deadline to the queues that are named like one.
func ofQueue(job *batch.Job) (time.Duration, error) {
	return map[string]time.Duration{"1h": time.Hour, "8h": 8 * time.Hour}[job.Spec.Queue], nil
}

// inQueue is the manifest of a Job with no tasks.
func inQueue(queue, metadata, status string) string {
	return `{kind: Job, metadata: {` + metadata + `}, spec: {schedulerName: volcano, maxRetry: 3, queue: ` + queue + `}, status: {` + status + `}}`
}

func TestDefaultsPatchNothingElse(t *testing.T) {
	const byDefault, chosen = "OWNS_TASKS, annotations: {DEADLINE: 4h}", "OWNS_DEADLINE, annotations: {DEADLINE: 4h}"
	const four = `{kind: Job, spec: {BASICS, minAvailable: 4, tasks: [{name: w, replicas: 4, minAvailable: 4, DEFAULTED}]}}`
	for name, test := range map[string]struct {
		stored, sent, namespaceQueue, want string
		warnings                           int
	}{
		"zeros and unknown fields survive": {
			sent: `{kind: Job, spec: {maxRetry: 0, minAvailable: 0, queue: "", future: 1, plugins: {ray: []}, tasks: [{replicas: 2, maxRetry: 0, POD}]}}`,
			want: `{kind: Job, metadata: {ALL_NOTED}, spec: {BASICS, maxRetry: 0, minAvailable: 2, future: 1, plugins: {ray: [], svc: []},
				tasks: [{name: default0, replicas: 2, minAvailable: 2, maxRetry: 0, DEFAULTED}]}}`,
		},
		"a task may be empty": {
			sent: `{kind: Job, spec: {tasks: [{}]}}`,
			want: `{kind: Job, metadata: {ALL_NOTED}, spec: {BASICS, tasks: [{name: default0, minAvailable: 0}]}}`,
		},
		"an empty list of tasks is left to the validator": {sent: `{kind: Job, spec: {tasks: []}}`, want: `{kind: Job, spec: {}}`},
		"what cannot be read is left alone":               {sent: `{kind: Job, spec: {tasks: 1}}`, want: `{kind: Job, spec: {tasks: 1}}`},
		"a queue without a spec": {
			sent: `{kind: Queue, metadata: {name: a, annotations: {volcano.sh/hierarchy: eng, volcano.sh/hierarchy-weights: "2"}}}`,
			want: `{kind: Queue, metadata: {name: a, annotations: {volcano.sh/hierarchy: root/eng, volcano.sh/hierarchy-weights: 1/2}},
				spec: {weight: 1, parent: root, reclaimable: true}}`,
		},
		"the namespace's queue stands in for the default": {
			sent: `{kind: PodGroup, spec: {queue: default}}`, namespaceQueue: "team", want: `{kind: PodGroup, spec: {queue: team}}`,
		},
		"a chosen queue stays": {sent: `{kind: PodGroup, spec: {queue: mine}}`, namespaceQueue: "team", want: `{kind: PodGroup, spec: {queue: mine}}`},
		"stored work does not move to the namespace's queue": {
			stored: `{kind: PodGroup, spec: {queue: default}}`, sent: `{kind: PodGroup, spec: {queue: default}}`, namespaceQueue: "team",
			want: `{kind: PodGroup, spec: {queue: default}}`,
		},
		"a minimum that nobody chose follows the tasks, even to zero": {
			stored: four,
			sent:   `{kind: Job, metadata: {OWNS_TASKS}, spec: {BASICS, minAvailable: 4, tasks: [{name: w, replicas: 0, POD}]}}`,
			want:   `{kind: Job, metadata: {OWNS_TASKS, ALL_NOTED}, spec: {BASICS, minAvailable: 0, tasks: [{name: w, replicas: 0, minAvailable: 0, DEFAULTED}]}}`,
		},
		"a chosen minimum stays": {
			stored: four,
			sent:   `{kind: Job, metadata: {OWNS_MINIMUM}, spec: {BASICS, minAvailable: 4, tasks: [{name: w, replicas: 6, POD}]}}`,
			want:   `{kind: Job, metadata: {OWNS_MINIMUM, TASK_NOTED}, spec: {BASICS, minAvailable: 4, tasks: [{name: w, replicas: 6, minAvailable: 6, DEFAULTED}]}}`,
		},
		"a patch of the replicas alone scales down": {
			stored: four, warnings: 1,
			sent: `{kind: Job, metadata: {OWNS_TASKS}, spec: {BASICS, minAvailable: 4, tasks: [{name: w, replicas: 2, minAvailable: 4, DEFAULTED}]}}`,
			want: `{kind: Job, metadata: {OWNS_TASKS, ALL_NOTED}, spec: {BASICS, minAvailable: 2, tasks: [{name: w, replicas: 2, minAvailable: 2, DEFAULTED}]}}`,
		},
		"a default deadline follows the queue": {
			stored: inQueue("old", byDefault, ""), sent: inQueue("1h", byDefault, ""), warnings: 1,
			want: inQueue("1h", "OWNS_TASKS, annotations: {DEADLINE: 1h}", ""),
		},
		"and goes if that has none": {
			stored: inQueue("old", byDefault, ""), sent: inQueue("free", "annotations: {DEADLINE: 4h, note: a}", ""), warnings: 1,
			want: inQueue("free", "annotations: {note: a}", ""),
		},
		"also as the only annotation": {
			stored: inQueue("old", byDefault, ""), sent: inQueue("free", byDefault, ""), warnings: 1,
			want: inQueue("free", "OWNS_TASKS, annotations: {}", ""),
		},
		"a job that has run gets a longer default": {
			stored: inQueue("old", byDefault, "activeTime: 3h"), sent: inQueue("8h", byDefault, ""), warnings: 1,
			want: inQueue("8h", "OWNS_TASKS, annotations: {DEADLINE: 8h}", ""),
		},
		"but no shorter one":      {stored: inQueue("old", byDefault, "activeTime: 3h"), sent: inQueue("1h", byDefault, ""), want: inQueue("1h", byDefault, "")},
		"a chosen deadline stays": {stored: inQueue("old", chosen, ""), sent: inQueue("1h", chosen, ""), want: inQueue("1h", chosen, "")},
		"so does one that comes with the move": {
			stored: inQueue("old", byDefault, ""), sent: inQueue("1h", "annotations: {DEADLINE: 5m}", ""), want: inQueue("1h", "annotations: {DEADLINE: 5m}", ""),
		},
		"and one that another webhook set": {
			stored: inQueue("old", byDefault, "attempt: 1"), sent: inQueue("1h", byDefault, ""), want: inQueue("1h", byDefault, ""),
		},
		"a Go client that drops a zero changes nothing": {
			stored: `{kind: Job, spec: {BASICS, maxRetry: 0}}`, sent: `{kind: Job, spec: {BASICS, maxRetry: 3}}`,
			want: `{kind: Job, spec: {BASICS, maxRetry: 0}}`, warnings: 1,
		},
		"a Job from Volcano keeps its claim and its retries": {
			stored: `{kind: Job, spec: {BASICS, maxRetry: 3, volumes: [{mountPath: /a, volumeClaim: {}, volumeClaimName: it-pvc-a1b2c3d4e5f6}]}}`,
			sent:   `{kind: Job, spec: {BASICS, maxRetry: 0, volumes: [{mountPath: /a, volumeClaim: {}}]}}`,
			want:   `{kind: Job, spec: {BASICS, maxRetry: 3, volumes: [{mountPath: /a, volumeClaim: {}, volumeClaimName: it-pvc-a1b2c3d4e5f6}]}}`, warnings: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			sent := parse(t, test.sent)
			operations, warnings, err := defaults(sent, parse(t, test.stored), test.namespaceQueue, nil, ofQueue)
			if err != nil {
				t.Fatal(err)
			}
			patch, err := jsonpatch.DecodePatch(encode(t, operations))
			if err != nil {
				t.Fatal(err)
			}
			patched, err := patch.Apply(encode(t, sent.Object))
			if err != nil {
				t.Fatalf("%s: %v", encode(t, operations), err)
			}
			if diff := cmp.Diff(parse(t, test.want).Object, parse(t, string(patched)).Object); diff != "" {
				t.Errorf("patched (-want +got):\n%s", diff)
			}
			if len(warnings) != test.warnings {
				t.Errorf("warnings = %q, want %d", warnings, test.warnings)
			}
		})
	}
}
