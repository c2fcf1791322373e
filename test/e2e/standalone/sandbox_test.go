// Package standalone holds the end-to-end tests that each start a sandbox of their own.
// They run one at a time, because a sandbox keeps two cores busy while it starts.
package standalone

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/test/harness"
)

// sandboxProcesses returns the living processes whose command line names the directory.
func sandboxProcesses(e *harness.Env) (lines []string) {
	all, err := exec.Command("ps", "-A", "-ww", "-o", "args=").Output()
	e.Must(err)
	for line := range strings.Lines(string(all)) {
		if strings.Contains(line, string(e.Dir)) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestSandboxLeavesNothingWhenKilledAndResumes(t *testing.T) {
	options := harness.Options{Dir: filepath.Join(t.TempDir(), "it's a sandbox"), Services: []string{}}
	first := harness.Start(t, options)
	e := first.NewEnv(t)
	e.AddNodes(1, "")
	pod := e.Pod("survivor")
	e.Create(pod)
	before := e.AwaitPods("", 1, corev1.PodRunning)[0].Status

	output, err := exec.Command(harness.Binary("basalt-sandbox"), "up", "--dir", options.Dir, "--services=").CombinedOutput()
	if _, stillUp := e.Dir.ReadAccess(); err == nil || stillUp != nil || !strings.Contains(string(output), "already running") {
		t.Errorf("a second up gave %v and %q, and left the env file with %v; want a harmless refusal", err, output, stillUp)
	}

	if count := len(sandboxProcesses(e)); count < 7 {
		t.Fatalf("found only %d processes of the sandbox", count)
	}
	e.Must(syscall.Kill(e.Process(layout.NATS).PID(), syscall.SIGSTOP))
	e.Must(first.Kill())
	e.Eventually("every process to end", func() bool { return len(sandboxProcesses(e)) == 0 })
	if _, err := os.Stat(e.Dir.Env()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the env file of a dead sandbox: %v", err)
	}

	// The old credentials and addresses still work, and so does the old pod.
	if second := harness.Start(t, options); second.Access != first.Access {
		t.Errorf("resumed with %+v, want %+v", second.Access, first.Access)
	}
	e.Exit(pod, 0)
	after := e.AwaitPods("", 1, corev1.PodSucceeded)[0].Status
	if after.PodIP != before.PodIP || after.ContainerStatuses[0].ContainerID != before.ContainerStatuses[0].ContainerID {
		t.Errorf("the pod went from %+v to %+v, want the same run", before, after)
	}
}
