package exclusive

import (
	"regexp"
	"testing"

	"github.com/basalt-sh/basalt/test/harness"
)

func TestDoctorOnlyWarnsOfAControllerThatMayNotReadLogs(t *testing.T) {
	e := harness.New(t)
	says := func(pattern string, passes bool) {
		t.Helper()
		e.Eventually("doctor to say "+pattern, func() bool {
			report, err := e.Doctor()
			return regexp.MustCompile(pattern).Match(report) && (err == nil) == passes
		})
	}
	e.Revoke("controller", "get", "pods/log")
	says(`warning +controller permissions .* may not read logs`, true)
	e.Revoke("controller", "create", "pods")
	says(`controller permissions .* may not .*create pods`, false)
}
