package failurepolicy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/diagnosis/ending"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// Layer is a FailurePolicySpec made ready for matching. The zero value has no rules.
type Layer struct {
	rules          []layerRule
	maxDisruptions *int32
	signatures     ending.Signatures
	endings        []endingRule
	stall          *stallRule
	// binding is set only in the cluster's layer.
	binding *Layer
}

type layerRule struct {
	cause, class, reason string
	message              *regexp.Regexp
	outcome              Rule
}

// NameOf returns what statuses call the FailurePolicy of a name.
func NameOf(policy string) string { return fmt.Sprintf("FailurePolicy %q", policy) }

// Compile prepares a spec. The name says where it comes from, such as `FailurePolicy "default"`.
//
// A spec that was stored without passing admission may be invalid. Its errors are returned
// with a usable layer, in which a faulty rule means Wait for all that its readable matchers match:
// skipping the rule could end a job sooner than its author meant. A faulty ending rule means
// the built-in action, a faulty signature is left out, and a faulty stall rule watches nothing.
func Compile(name string, spec basalt.FailurePolicySpec) (Layer, field.ErrorList) {
	return compile(name, spec, field.NewPath("spec"))
}

// EffectOf says in a sentence what follows from one of the errors of Compile.
func EffectOf(fault *field.Error) string {
	switch {
	case strings.HasPrefix(fault.Field, "spec.endings"):
		return "An invalid ending rule gives the built-in action."
	case strings.HasPrefix(fault.Field, "spec.signatures"):
		return "An invalid signature is left out."
	case strings.HasPrefix(fault.Field, "spec.stall"):
		return "The job is not watched for stalls."
	}
	return "An invalid rule acts as Wait."
}

// compile is also the validation, so that the two cannot disagree.
func compile(name string, spec basalt.FailurePolicySpec, path *field.Path) (Layer, field.ErrorList) {
	var layer Layer
	var faults, endingFaults, signatureFaults, stallFaults field.ErrorList
	if spec.MaxDisruptions != nil && *spec.MaxDisruptions < 0 {
		faults = append(faults, field.Invalid(path.Child("maxDisruptions"), *spec.MaxDisruptions, "must not be negative; 0 allows no disruption"))
	} else {
		layer.maxDisruptions = spec.MaxDisruptions
	}
	var patterns PatternBudget
	for i, rule := range spec.Rules {
		compiled, own := compileRule(rule, fmt.Sprintf("%s, rule %d", name, i+1), path.Child("rules").Index(i), &patterns)
		layer.rules, faults = append(layer.rules, compiled), append(faults, own...)
	}
	layer.signatures, signatureFaults = compileSignatures(spec.Signatures, path.Child("signatures"), &patterns)
	layer.endings, endingFaults = compileEndings(name, spec.Endings, path.Child("endings"))
	layer.stall, stallFaults = compileStall(name, spec.Stall, path.Child("stall"), &patterns)
	return layer, slices.Concat(faults, signatureFaults, endingFaults, stallFaults)
}

func compileRule(rule basalt.FailureRule, source string, path *field.Path, patterns *PatternBudget) (layerRule, field.ErrorList) {
	compiled := layerRule{reason: rule.Reason, outcome: Rule{Action: rule.Action, Source: source}}
	if validCause(rule.Cause) {
		compiled.cause = rule.Cause
	}
	if validClass(rule.Class) {
		compiled.class = rule.Class
	}
	faults := validateRule(rule, path)
	if rule.Message != "" {
		var unusable field.ErrorList
		compiled.message, unusable = compilePattern(rule.Message, path.Child("message"), patterns)
		faults = append(faults, unusable...)
	}
	if len(faults) > 0 {
		compiled.outcome = Rule{Action: basalt.ActionWait, Source: source + ", which is invalid"}
	} else if timeout, err := parseTimeout(rule.Timeout); err == nil && rule.Action != basalt.ActionWait {
		compiled.outcome.Timeout = timeout
	}
	return compiled, faults
}

func (r layerRule) matches(finding diagnosis.Finding) bool {
	return r.covers(finding) && (r.reason == "" || r.reason == finding.Reason) && (r.message == nil || r.message.MatchString(finding.Message))
}

// covers is matches for the cause and the class alone.
func (r layerRule) covers(finding diagnosis.Finding) bool {
	return ruleCovers(r.cause, finding.Cause) && (r.class == "" || r.class == string(finding.Class))
}

func (r layerRule) pattern() string {
	if r.message == nil {
		return ""
	}
	return r.message.String()
}

// ruleCovers is causeMatches for the rules about incidents. Only its exact name matches a cause that concerns
// pods which run, so that a rule which was written for pods that cannot start ends no running job.
func ruleCovers(pattern string, cause diagnosis.Cause) bool {
	if cause == diagnosis.JobDeadlineNear {
		return false
	}
	if ConcernsRunningPods(cause) {
		return pattern == string(cause)
	}
	return causeMatches(pattern, cause)
}

// ConcernsRunningPods reports whether an incident of this cause is about pods that run, and not about pods that are stuck.
func ConcernsRunningPods(cause diagnosis.Cause) bool {
	return cause == diagnosis.JobStalled || cause == diagnosis.NodeUnhealthy || cause == diagnosis.NodeMaintenance
}

func causeMatches(pattern string, cause diagnosis.Cause) bool {
	if prefix, wild := strings.CutSuffix(pattern, "*"); wild {
		return strings.HasPrefix(string(cause), prefix)
	}
	return pattern == "" || pattern == string(cause)
}
