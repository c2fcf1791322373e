package validation_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/diagnosis/ending"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/queuepolicy"
	"github.com/basalt-sh/basalt/internal/validation"
	"github.com/basalt-sh/basalt/internal/validation/yamlfile"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// FuzzPolicies reads a text as the cluster's rules, as the spec of a FailurePolicy and of a QueuePolicy, and as limits on node groups.
// What it reads is then matched against the subject, which stands for a message, a log or a label.
func FuzzPolicies(f *testing.F) {
	for _, text := range []string{
		"- {cause: volume.*, timeout: 1h, action: Retry}\n- {class: recoverable, reason: 404, action: Wait}\n---\nmaxDisruptions: 4\n",
		"rules:\n- &r {cause: image.not-found, message: '(?i)bad \\pL{2,9}|x+$', timeout: 90s, action: Fail}\n- {<<: *r, cause: '*'}\n- {action: Fail}\n",
		"signatures:\n- cause: data.bad-shard\n  blame: workload\n  mend: Rebuild it.\n  log: |-\n    bad (shard|[a-é]+) \\d*\nendings: [{cause: data.*, action: Fail}]\n",
		"endings: [{blame: hardware, action: Count}, {exitCode: 42, cause: gpu.ecc, action: Retry}, {exitCode: 300, action: Fail}]\n",
		"stall: {after: 30m, progress: '^step \\d+', action: Retry}\nbinding: {maxDisruptions: 2, stall: {after: 2h, action: Fail}, rules: [{timeout: 9h, action: Fail}]}\n",
		`{"rules": [{"cause": "job.stalled", "action": "Fail", "timeout": "-1s"}, {"cause": "Volume", "class": "odd", "message": "("}]}`,
		"namespaceSelector: {matchLabels: {team: a}, matchExpressions: [{key: tier, operator: NotIn, values: [b]}]}\nmaxPriority: 10\nrunTime: {default: 4h, max: 48h}\n",
		"perNamespace: {cpu: 500m, memory: '1e-9'}\nlimits: [{nodeSelector: {gpu: h100}, resources: {nvidia.com/gpu: '16e0'}}]\nfairShare: {halfLife: 168h}\n",
		`{"h100": {"nvidia.com/gpu": "16", "cpu": 1.5e3}, "a100": {"memory": "1Ti"}}`,
	} {
		f.Add(text, "step 1 loss 2\nValueError: bad shard 7")
	}

	f.Fuzz(func(t *testing.T, text, subject string) {
		if len(text)+len(subject) > 4<<10 {
			t.Skip("longer inputs only slow the search")
		}
		checkClusterRules(t, text, subject)
		if object, accepted := policyWithSpec("FailurePolicy", text); object != nil {
			layer, faults := failurepolicy.Compile("it", object.(*basalt.FailurePolicy).Spec)
			if accepted && len(faults) > 0 {
				t.Fatalf("it was accepted, and the controller finds %v", faults)
			}
			// One that was stored without admission must be usable too.
			checkDecisions(t, failurepolicy.New(layer), subject)
		}
		if object, accepted := policyWithSpec("QueuePolicy", text); object != nil {
			checkQueuePolicy(t, object.(*basalt.QueuePolicy), accepted, subject)
		}
		limits, _ := queuepolicy.NodeGroupLimits(map[string]string{queuepolicy.NodeGroupLimitsAnnotation: text})
		checkLimits(t, limits)
	})
}

// policyWithSpec returns nil for a spec that cannot be read.
func policyWithSpec(kind, text string) (object client.Object, accepted bool) {
	var spec map[string]any
	if documents, err := yamlfile.Read([]byte(text)); err != nil || len(documents) != 1 || documents[0].Into(&spec) != nil {
		return nil, false
	}
	manifest := &unstructured.Unstructured{Object: map[string]any{"kind": kind, "spec": spec}}
	manifest.SetName("it")
	object, _ = validation.Decode(manifest)
	return object, len(validation.Create(manifest, validation.Surroundings{}).Errors) == 0
}

func checkClusterRules(t *testing.T, text, subject string) {
	layer, _, err := failurepolicy.ParseClusterRules([]byte(text))
	if err != nil {
		return
	}
	policy := failurepolicy.New(layer)
	checkDecisions(t, policy, subject)
	if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\uFEFF") {
		return
	}
	resaved, _, err := failurepolicy.ParseClusterRules([]byte("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")))
	if err != nil || !reflect.DeepEqual(policy.Table(), failurepolicy.New(resaved).Table()) {
		t.Fatalf("a byte-order mark and CRLF change the rules: %v", err)
	}
}

func checkDecisions(t *testing.T, policy failurepolicy.Policy, subject string) {
	for _, entry := range diagnosis.Catalog() {
		rule := policy.Match(diagnosis.Finding{Cause: entry.Cause, Class: entry.Class, Observation: diagnosis.Observation{Message: subject}})
		acts := (rule.Action == basalt.ActionFail || rule.Action == basalt.ActionRetry) && rule.Timeout >= 0 && entry.Class != events.Benign
		if waits := rule.Action == basalt.ActionWait && rule.Timeout == 0; !acts && !waits {
			t.Fatalf("%s gets %+v", entry.Cause, rule)
		}
	}
	reading := ending.Read(ending.Process{Log: subject, ExitCode: 42}, policy.Signatures())
	if reading.Cause == "" || !slices.Contains(basalt.Blames(), reading.Blame) {
		t.Fatalf("the log is read as %+v", reading)
	}
	rule := policy.MatchEnding(basalt.Diagnosis{Cause: reading.Cause, Blame: reading.Blame}, new(int32(42)))
	if !slices.Contains([]basalt.Action{basalt.ActionCount, basalt.ActionRetry, basalt.ActionFail}, rule.Action) {
		t.Fatalf("the ending %s gets %+v", reading.Cause, rule)
	}
	if stall := policy.Stall(); policy.MaxDisruptions() < 0 || stall != nil && stall.After < failurepolicy.MinStall {
		t.Fatalf("it allows %d disruptions, and its stall is %+v", policy.MaxDisruptions(), stall)
	}
}

func checkQueuePolicy(t *testing.T, object *basalt.QueuePolicy, accepted bool, subject string) {
	policy, faults := queuepolicy.Parse(object)
	if accepted && len(faults) > 0 {
		t.Fatalf("it was accepted, and the scheduler finds %v", faults)
	}
	chain := queuepolicy.Chain{policy}
	for _, fault := range faults {
		if strings.HasPrefix(fault.Field, "spec.namespaceSelector") && chain.WhyNotNamespace("a", labels.Set{"team": subject}) == "" {
			t.Fatalf("the queue is open in spite of %v", fault)
		}
	}
	if r := chain.RunTime(); r.Default < 0 || r.Max != 0 && r.Default > r.Max || policy.HalfLife != 0 && policy.HalfLife < time.Second {
		t.Fatalf("the run time is %+v and the half-life %s", r, policy.HalfLife)
	}
	checkAmounts(t, policy.PerNamespace)
	checkLimits(t, policy.Limits)
}

func checkLimits(t *testing.T, limits []basalt.NodeLimit) {
	for _, limit := range limits {
		if _, err := labels.ValidatedSelectorFromSet(limit.NodeSelector); err != nil {
			t.Fatal(err)
		}
		checkAmounts(t, limit.Resources)
	}
}

func checkAmounts(t *testing.T, amounts corev1.ResourceList) {
	for name, amount := range amounts {
		if jobspec.Absurd(amount) || amount.Sign() < 0 {
			t.Fatalf("the amount of %s cannot be used", name)
		}
	}
}
