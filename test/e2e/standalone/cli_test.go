package standalone

import (
	"testing"

	"github.com/basalt-sh/basalt/test/harness"
	"github.com/basalt-sh/basalt/test/script"
)

// The scripts delete CRDs and store what admission would refuse, so each has a cluster with no service in it.
func TestCLIWithoutBasalt(t *testing.T) {
	script.Run(t, "testdata/cli", func(t testing.TB) *harness.Env {
		return harness.Start(t, harness.Options{Services: []string{}}).NewEnv(t)
	})
}
