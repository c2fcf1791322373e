package e2e

import (
	"testing"

	"github.com/basalt-sh/basalt/test/harness"
	"github.com/basalt-sh/basalt/test/script"
)

func TestCLI(t *testing.T) {
	t.Parallel()
	script.Run(t, "testdata/cli", harness.New)
}
