// Package compose runs docker-compose.yaml on a real Docker daemon.
package compose

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	storagev1 "k8s.io/api/storage/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/test/harness"
	"github.com/basalt-sh/basalt/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainIsolated(m)) }

// stack is a copy of what the stack needs from the checkout, so that a stack of the developer's own keeps its kubeconfig.
type stack struct{ rig.Shell }

func newStack(t *testing.T) stack {
	docker := rig.StartDocker(t)
	docker.BuildNATS()
	buildPrometheus(docker)
	dir := t.TempDir()
	docker.Run("cp", "-R", "docker-compose.yaml", ".dockerignore", "LICENSE", "deploy", dir)
	// Compose is left one image to build, as it would compress all of bin/ for each.
	docker.Run("install", "-D", "-t", filepath.Join(dir, "bin"), harness.Binary("basalt-eventwatch"))
	for _, program := range []string{"admission", "controller", "history", "sandbox", "scheduler"} {
		docker.Build(harness.Binary("basalt-"+program), "basalt-"+program+":dev")
	}
	return stackIn(docker, dir, "BASALT_BUILD=prebuilt")
}

func stackIn(docker rig.Docker, dir string, variables ...string) stack {
	if plugin, err := exec.LookPath("docker-compose"); err == nil {
		docker.AddPlugin(plugin)
	}
	s := stack{docker.Shell}
	s.Dir, s.Env = dir, slices.Concat(s.Env, variables, []string{"KUBECACHEDIR=" + s.T.TempDir()})
	return s
}

func (s stack) compose(args ...string) string {
	s.T.Helper()
	return s.Run("docker", append([]string{"compose"}, args...)...)
}

// follow runs the commands under a heading of the guide, and then some more.
func (s stack) follow(heading, more string) string {
	s.T.Helper()
	output, err := s.Try("bash", "-euo", "pipefail", "-c", rig.Documented(s.T, "compose.md", heading)+more)
	if err != nil {
		s.T.Fatalf("%v\n%s", err, s.compose("logs", "--tail=20"))
	}
	return output
}

// up starts the stack, and connects as the guide tells a user to.
func (s stack) up() *harness.Sandbox {
	s.T.Helper()
	dir := layout.Dir(s.T.TempDir())
	s.follow("Start it", `printf 'export KUBECONFIG=%s\nexport NATS_URL=%s\n' "$KUBECONFIG" "$NATS_URL" >`+layout.ShellQuote(dir.Env()))
	sandbox, err := harness.Attach(string(dir))
	rig.Must(s.T, err)
	return sandbox
}

func TestStack(t *testing.T) {
	s := newStack(t)
	t.Cleanup(func() { s.compose("down", "--volumes") })
	e := s.up().NewEnv(t)
	e.Unpinned = true
	s.compose("up", "--wait", "prometheus")

	t.Log("a job waits for a slow claim, and the host hears it")
	bus := e.Record()
	e.Claim("data", e.StorageClass("10s", storagev1.VolumeBindingImmediate))
	slow := e.Job("slow-claim").Task("main", 2).Mount("data").Create()
	e.AwaitPhase(slow, vcbatch.Completed)
	for _, kind := range []string{"signal.recoverable", "incident.opened", "incident.resolved", "gang.scheduled", "job.completed"} {
		bus.Await(kind, "")
	}
	if slow.Status.RetryCount != 0 {
		t.Errorf("the job spent %d retries on waiting", slow.Status.RetryCount)
	}
	checkContainers(s)

	t.Log("Prometheus scrapes the services, and runs every query")
	checkMonitoring(e)
	s.compose("rm", "--stop", "--force", "prometheus")

	t.Log("a running job and the stored events survive down and up")
	long := e.Job("long").Task("main", 1).RunFor("forever").Create()
	e.AwaitPhase(long, vcbatch.Running)
	pod := e.Pods("long")[0]
	s.compose("down")
	s.up()
	e.Exit(pod, 0)
	e.AwaitPhase(long, vcbatch.Completed)
	if e.Pods("long")[0].UID != pod.UID {
		t.Error("the job's pod was replaced")
	}
	if !slices.Contains(harness.Kinds(e.Stored()), "incident.resolved") {
		t.Error("the stored events are gone")
	}
	e.AwaitRecord("slow-claim", string(vcbatch.Completed))
	if backup := s.compose("exec", "-T", "history", "/basalt", "--backup=-"); !strings.HasPrefix(backup, "SQLite format 3") || !strings.Contains(backup, "slow-claim") {
		t.Errorf("history's backup of %d bytes lacks the job", len(backup))
	}
	if e.TryCreate(e.Job("refused").Task("main", 1).MinAvailable(2).Build()) == nil {
		t.Error("admission accepted a Job with fewer pods than its minimum")
	}
	bus.Await("job.rejected", "refused")

	t.Log("the override serves a cluster that is not the stack's")
	useAsOwnCluster(s, e)
	e.AwaitPhase(e.Job("elsewhere").Task("main", 1).Create(), vcbatch.Completed)
}

func checkContainers(s stack) {
	if mode := s.Run("stat", "-c", "%a", "deploy/compose/kubeconfig"); mode != "600\n" {
		s.T.Errorf("the host's kubeconfig has mode %s", mode)
	}
	for _, service := range append(deploy.AllServices(), "control-plane", "nats") {
		id := strings.TrimSpace(s.compose("ps", "--quiet", service))
		const format = "{{.State.Health.Status}} restarts={{.RestartCount}} read-only={{.HostConfig.ReadonlyRootfs}}" +
			`{{range .NetworkSettings.Ports}}{{range .}}{{if ne .HostIp "127.0.0.1"}} on {{.HostIp}}{{end}}{{end}}{{end}}`
		if state := s.Run("docker", "inspect", "--format", format, id); state != "healthy restarts=0 read-only=true\n" {
			s.T.Errorf("%s is %s", service, state)
		}
	}
	if logs := s.compose("logs"); strings.Contains(logs, "Violation") || strings.Contains(logs, "permission denied") {
		s.T.Errorf("a service was refused something:\n%s", logs)
	}
}

// useAsOwnCluster strips the stack to its control plane, less the webhooks, and follows the guide against that.
func useAsOwnCluster(s stack, e *harness.Env) {
	s.compose(append([]string{"rm", "--stop", "--force", "nats"}, deploy.AllServices()...)...)
	internal := filepath.Join(s.Dir, "internal-kubeconfig")
	s.Env = append(slices.Clone(s.Env), "KUBECONFIG="+e.Kubeconfig, "BASALT_CLUSTER_NETWORK=basalt_default", "BASALT_CLUSTER_KUBECONFIG="+internal)
	s.Run("sh", "-c", `sed 's/127.0.0.1/control-plane/' "$KUBECONFIG" >"$BASALT_CLUSTER_KUBECONFIG"`)
	s.Run("kubectl", "delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "basalt-admission")
	s.Run("kubectl", "delete", "namespace", layout.Namespace)
	s.T.Cleanup(func() {
		s.compose("-f", "docker-compose.yaml", "-f", "deploy/compose/own-cluster.yaml", "down", "--volumes")
	})
	s.follow("Your own cluster", "")
}
