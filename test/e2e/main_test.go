// Package e2e tests Basalt through its real binaries. The tests share one
// sandbox and run in parallel, each in its own namespace and on its own nodes.
package e2e

import (
	"os"
	"testing"

	"github.com/basalt-sh/basalt/test/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, harness.Options{}))
}
