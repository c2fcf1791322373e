// Package oldest runs end-to-end cases against the oldest Kubernetes that Basalt supports.
package oldest

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/basalt-sh/basalt/test/harness"
	"github.com/basalt-sh/basalt/test/rig"
)

const oldest = "v1.34."

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// Arguments after -args go to the tests of test/e2e, as in: -args -- -run Gang
func TestEndToEndCases(t *testing.T) {
	server, err := exec.LookPath("kube-apiserver")
	rig.Must(t, err)
	sandbox := harness.Start(t, harness.Options{Args: []string{"--kube-bin-dir", filepath.Dir(server)}})
	version, err := sandbox.Clientset.Discovery().ServerVersion()
	rig.Must(t, err)
	if !strings.HasPrefix(version.GitVersion, oldest) {
		t.Fatalf("%s is %s, want %sx", server, version.GitVersion, oldest)
	}
	shell := rig.Shell{T: t, Env: []string{"BASALT_TEST_SANDBOX=" + string(sandbox.Dir)}}
	output := shell.Run("go", append([]string{"test", "-vet=off", "-count=1", "-v", "-parallel=8", "./test/e2e"}, flag.Args()...)...)
	passed := strings.Count(output, "\n--- PASS")
	if passed == 0 {
		t.Fatalf("no test ran:\n%s", output)
	}
	t.Logf("%d tests passed against Kubernetes %s", passed, version.GitVersion)
}
