package flow

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestJobIsMarkedAndInheritsOnlyBasaltsKeys(t *testing.T) {
	flow := newFacts("a").flow
	flow.Name = strings.Repeat("f", 61)
	flow.Labels = map[string]string{"basalt.sh/failure-policy": "strict", "team": "x"}
	template := &unstructured.Unstructured{}
	template.SetName("a")
	template.SetLabels(map[string]string{"basalt.sh/failure-policy": "patient"})
	template.SetAnnotations(map[string]string{"basalt.sh/active-deadline": "1h", "note": "x"})

	job, err := manifest(flow, template, nil)
	if err != nil {
		t.Fatal(err)
	}
	// The flow's mark is too long for a label.
	expect(t, "labels", job.GetLabels(), map[string]string{"basalt.sh/failure-policy": "strict", createdByTemplate: "ns.a"})
	expect(t, "annotations", job.GetAnnotations(), map[string]string{
		"basalt.sh/active-deadline": "1h", createdByTemplate: "ns.a", createdByFlow: "ns." + flow.Name,
	})
}
