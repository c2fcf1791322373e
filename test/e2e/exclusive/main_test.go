// Package exclusive holds the end-to-end tests that disturb the whole sandbox:
// they stop processes, take rights away or change flags. They run one at a time.
package exclusive

import (
	"os"
	"testing"

	"github.com/basalt-sh/basalt/test/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, harness.Options{}))
}
