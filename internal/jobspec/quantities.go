package jobspec

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/basalt-sh/basalt/internal/review"
)

// CheckQuantities refuses malformed resource names and negative amounts.
func CheckQuantities(report *review.Report, resources corev1.ResourceList, path *field.Path) {
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		if faults := validation.IsQualifiedName(string(name)); len(faults) > 0 {
			report.Invalid(path, name, "is not the name of a resource: %s", strings.Join(faults, "; "))
		} else if amount := resources[name]; amount.Sign() < 0 {
			report.Invalid(path.Key(string(name)), amount.String(), "must not be negative")
		}
	}
}
