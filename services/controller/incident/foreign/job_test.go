package foreign

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"
)

func TestRetryNeedsADeletedPodToBeIgnored(t *testing.T) {
	const ignore = `{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}`
	for rules, want := range map[string]bool{
		``:     false,
		ignore: true,
		`{action: Count, onPodConditions: [{type: DisruptionTarget, status: "True"}]}, ` + ignore: false,
		`{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "False"}]}`:          false,
		`{action: FailJob, onExitCodes: {operator: In, values: [42]}}, ` + ignore:                 true,
		`{action: FailJob, onExitCodes: {operator: In, values: [137]}}, ` + ignore:                false,
		`{action: FailJob, onExitCodes: {operator: NotIn, values: [42]}}, ` + ignore:              false,
		`{action: FailJob, onPodConditions: [{type: Ready, status: "False"}]}, ` + ignore:         false,
		`{action: FailJob, onPodConditions: [{type: ConfigIssue, status: "True"}]}, ` + ignore:    true,
	} {
		var job batchv1.Job
		if err := yaml.UnmarshalStrict([]byte("spec: {podFailurePolicy: {rules: ["+rules+"]}}"), &job); err != nil {
			t.Fatal(err)
		}
		if got := ignoresDisruptions(&job); got != want {
			t.Errorf("%s: got %t, want %t", rules, got, want)
		}
	}
}
