package admission

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/basalt-sh/basalt/internal/review"
)

func TestAnAnswerIsBoundedAndPlainText(t *testing.T) {
	var report review.Report
	huge := "\x1b[2J\n" + strings.Repeat("é", 10_000)
	for i := range 500 {
		path := field.NewPath("spec").Index(i).Key("\x1b[2J")
		report.Invalid(path, huge, "%s", huge)
		report.Warn(path, "%s", huge)
	}
	response := respond(parse(t, `{kind: Job}`), report)
	causes := response.Result.Details.Causes
	if response.Allowed || len(causes) != maxErrors+1 || !strings.Contains(causes[maxErrors].Message, "400 more errors") {
		t.Errorf("allowed = %v with %d causes, the last being %v", response.Allowed, len(causes), causes[len(causes)-1])
	}
	text := response.Result.Message + strings.Join(response.Warnings, "")
	if len(text) > 200<<10 || strings.ContainsAny(text, "\x1b\n\uFFFD") {
		t.Errorf("the answer is %d bytes and begins %.80q", len(text), text)
	}
}
