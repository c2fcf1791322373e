// Package dist checks the two ways of getting Basalt's programs without a checkout.
package dist

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/basalt-sh/basalt/test/rig"
)

const module = "github.com/basalt-sh/basalt"

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// runDemo runs the programs in a folder, from an empty one. The demo fails unless each of its scenes ends as it should.
func runDemo(t *testing.T, programs string) {
	shell := rig.Shell{T: t, Dir: t.TempDir(), Env: []string{"HOME=" + t.TempDir(), "PATH=" + programs}}
	t.Log(shell.Run(filepath.Join(programs, "basalt"), "version"))
	t.Log(shell.Run(filepath.Join(programs, "basalt-sandbox"), "demo"))
}

func TestArchiveRunsTheDemo(t *testing.T) {
	shell, dist, unpacked := rig.Shell{T: t}, t.TempDir(), t.TempDir()
	shell.Run("make", "dist", "DIST="+dist)
	archives, err := filepath.Glob(filepath.Join(dist, "*"))
	rig.Must(t, err)
	if len(archives) != 1 {
		t.Fatalf("make dist left %v, want one archive", archives)
	}
	shell.Run("tar", "-xzf", archives[0], "-C", unpacked, "--strip-components=1")
	runDemo(t, unpacked)
}

// It installs the last commit, as the main branch of a repository that git takes for the public one.
func TestGoInstallRunsTheDemo(t *testing.T) {
	shell, origin, programs := rig.Shell{T: t}, t.TempDir(), t.TempDir()
	checkout := strings.TrimSpace(shell.Run("git", "rev-parse", "--show-toplevel"))
	shell.Dir = origin
	shell.Run("git", "init", "--bare", "--initial-branch=main")
	shell.Run("git", "fetch", "--update-shallow", checkout, "HEAD:main")

	shell.Dir, shell.Env = t.TempDir(), []string{
		"GOBIN=" + programs, "GOPRIVATE=" + module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
	forgetModuleAfterwards(shell)
	shell.Run("go", "install", "-ldflags=-s -w", module+"/cmd/...@main")
	runDemo(t, programs)
}

// forgetModuleAfterwards takes what the test adds of Basalt out of the module cache.
// A cache of the test's own would mean compiling Kubernetes again.
func forgetModuleAfterwards(shell rig.Shell) {
	cache := strings.TrimSpace(shell.Run("go", "env", "GOMODCACHE"))
	entries := func() map[string]bool {
		found := map[string]bool{}
		add := func(pattern string) {
			paths, err := filepath.Glob(pattern)
			rig.Must(shell.T, err)
			for _, path := range paths {
				found[path] = true
			}
		}
		add(filepath.Join(cache, module+"@*"))
		add(filepath.Join(cache, "cache/download", module))
		clones, err := filepath.Glob(filepath.Join(cache, "cache/vcs/*.info"))
		rig.Must(shell.T, err)
		for _, info := range clones {
			if remote, err := os.ReadFile(info); err == nil && strings.HasSuffix(string(remote), module) {
				add(strings.TrimSuffix(info, ".info") + "*")
			}
		}
		return found
	}
	before := entries()
	shell.T.Cleanup(func() {
		for path := range entries() {
			if !before[path] {
				shell.Run("chmod", "-R", "u+w", path)
				rig.Must(shell.T, os.RemoveAll(path))
			}
		}
	})
}
