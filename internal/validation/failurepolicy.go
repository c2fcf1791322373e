package validation

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/review"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// The limits of one FailurePolicy. The controller, which all tenants share, tries its rules on each signal.
const (
	MaxFailureRules   = 500
	MaxMessagePattern = 1024
)

func checkFailurePolicy(report *review.Report, policy *basalt.FailurePolicy) {
	path := field.NewPath("spec")
	if !report.WithinLimit(path.Child("rules"), len(policy.Spec.Rules), MaxFailureRules, `match by class, or by a cause's prefix such as "volume.*"`) {
		return
	}
	spec := *policy.Spec.DeepCopy()
	for i, rule := range spec.Rules {
		if len(rule.Message) > MaxMessagePattern {
			report.Forbidden(path.Child("rules").Index(i).Child("message"), "is %d bytes long and the limit is %d; match a part of the message", len(rule.Message), MaxMessagePattern)
			spec.Rules[i].Message = "." // spares compiling it
		}
	}
	report.Merge(review.Report{Errors: failurepolicy.Validate(spec, path), Warnings: failurepolicy.Warnings(spec, path)})
}
