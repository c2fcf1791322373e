package jobspec_test

import (
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/indexset"
	"github.com/basalt-sh/basalt/internal/jobspec"
)

// FuzzAnnotations reads a text as each value that has a structure, and that a job's owner can write: index sets, trials, parameters and more.
func FuzzAnnotations(f *testing.F) {
	for _, text := range []string{
		"0-3,7", "7,0-3,+9,-1,5-y", "8-9223372036854775807", "master=0;worker=0-3,7;worker=1;=",
		"1,3,10-50:10", "0-2147483647:2147483647", "5-100004",
		`{"RATE": "0.01", "TITLE": "<$(A)> \u00e9\n"}`, `{"worker": 3, "ps": -1}`, `{"job": ["zone", "rack"], "partitions": {"worker": ["rack", "host"]}}`,
		`{"worker": {"metadata": {"labels": {"a": null}}, "spec": {"overhead": {"cpu": " 1e-99 "}, "containers": [{"resources": {"requests": {"cpu": 1e99}}}]}}}`,
	} {
		f.Add(text, uint8(10))
	}

	f.Fuzz(func(t *testing.T, text string, replicas uint8) {
		if len(text) > 4<<10 {
			t.Skip("longer inputs only slow the search")
		}
		checkIndexSets(t, text, int(replicas))
		checkTrials(t, text, int(replicas))
		if parameters, err := jobspec.ParseParameters(text); err == nil {
			if again, err := jobspec.ParseParameters(parameters.String()); err != nil || !maps.Equal(again, parameters) {
				t.Fatalf("%s is read back as %s, %v", parameters, again, err)
			}
		}
		if wanted := jobspec.ParsePlaceholders(text); !maps.Equal(wanted, jobspec.ParsePlaceholders(wanted.String())) {
			t.Fatalf("%s is not read back", wanted)
		}
		checkChangesToPods(t, text)
	})
}

func checkIndexSets(t *testing.T, text string, replicas int) {
	set := indexset.Parse(text, replicas)
	if indexes := sets.List(set); len(indexes) > 0 && (indexes[0] < 0 || indexes[len(indexes)-1] >= replicas) {
		t.Fatalf("%v are not all among %d replicas", indexes, replicas)
	}
	if written := indexset.Format(set); len(written) > len(text) || !indexset.Parse(written, replicas).Equal(set) {
		t.Fatalf("%v is written as %q", sets.List(set), written)
	}
	size := func(string) int { return replicas }
	if written := indexset.ParseByTask(text, size).String(); indexset.ParseByTask(written, size).String() != written {
		t.Fatalf("%q is not read back", written)
	}
}

func checkTrials(t *testing.T, text string, most int) {
	trials, err := jobspec.ParseTrials(text)
	if err != nil {
		return
	}
	count := trials.Count()
	if count < 1 || count > jobspec.MaxReplicas {
		t.Fatalf("there are %d trials", count)
	}
	indexes := indexset.Set{}
	for index := max(count-1-most, 0); index < count; index++ {
		if indexes.Insert(index); index > 0 && trials.Number(index) <= trials.Number(index-1) {
			t.Fatalf("trial %d follows trial %d", trials.Number(index), trials.Number(index-1))
		}
	}
	// A user can paste what a message says into a new sweep.
	described, cut := strings.CutSuffix(trials.Describe(indexes), ",...")
	again, err := jobspec.ParseTrials(described)
	if err != nil || !cut && (again.Count() != len(indexes) || again.Number(len(indexes)-1) != trials.Number(count-1)) {
		t.Fatalf("%d trials are described as %q: %v", len(indexes), described, err)
	}
}

func checkChangesToPods(t *testing.T, text string) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}
	pod.Labels = map[string]string{vcbatch.TaskSpecKey: "worker"}
	jobspec.AddDomainHints(pod, jobspec.ParseDomainLabels(text))
	if jobspec.RemoveDomainHints(&pod.Spec); pod.Spec.Affinity != nil {
		t.Fatalf("the hints leave %v", pod.Spec.Affinity)
	}
	// The fuzzer reports an amount that takes too long to read.
	mutations, again := jobspec.ParseMutations(text), pod.DeepCopy()
	mutations.Apply("worker", pod)
	if jobspec.ParseMutations(mutations.String()).Apply("worker", again); !maps.Equal(pod.Labels, again.Labels) || len(pod.Spec.Containers) != len(again.Spec.Containers) {
		t.Fatalf("%s does not do the same once it is read back", mutations)
	}
}
