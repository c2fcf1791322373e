// Package node runs jobs in real containers, and the same jobs on simulated nodes,
// to show that both give the same causes and outcomes. It needs Linux and root.
package node

import (
	"fmt"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/sandbox/image"
	"github.com/basalt-sh/basalt/internal/sandbox/realnode"
	"github.com/basalt-sh/basalt/test/harness"
)

// registryVariable tells the tests where TestMain's registry listens. It is unset if there is no real node.
const registryVariable = "BASALT_TEST_REGISTRY"

func TestMain(m *testing.M) {
	if os.Getenv("BASALT_TEST_REAL_NODE") == "" {
		os.Exit(m.Run())
	}
	server := httptest.NewServer(newRegistry())
	address := server.Listener.Addr().(*net.TCPAddr)
	if err := os.Setenv(registryVariable, address.String()); err != nil {
		log.Fatal(err)
	}
	code := harness.Main(m, harness.Options{Args: []string{"--real-node", fmt.Sprint("--node-port=", address.Port)}})
	server.Close()
	os.Exit(code)
}

func needRealNode(t *testing.T) {
	t.Helper()
	if os.Getenv(registryVariable) == "" {
		t.Skip("needs a real kubelet: as root on Linux, run .ci/install-node and then make test-node")
	}
}

// site is a test's place on the real node or on a simulated one.
type site struct {
	*harness.Env
	real bool
	node string
}

func newSite(t *testing.T, onRealNode bool) site {
	t.Helper()
	needRealNode(t)
	t.Parallel()
	s := site{Env: harness.New(t), real: onRealNode, node: realnode.Name}
	if s.Unpinned = onRealNode; !onRealNode {
		s.node = s.AddNodes(1, "")[0].Name
	}
	return s
}

// onBoth runs one test on both sorts of node.
func onBoth(t *testing.T, test func(*testing.T, site)) {
	t.Helper()
	needRealNode(t)
	t.Parallel()
	t.Run("real", func(t *testing.T) { test(t, newSite(t, true)) })
	t.Run("simulated", func(t *testing.T) { test(t, newSite(t, false)) })
}

// task adds a task that runs a shell script. The real node ignores the simulator's annotations, and the simulator the script.
func (s site) task(job *harness.JobBuilder, name string, replicas int32, script string) *harness.JobBuilder {
	return job.Task(name, replicas).Requests("memory=64Mi").Image(image.Name).EditPod(func(pod *corev1.PodSpec) {
		pod.Containers[0].Command = []string{"sh", "-ec", script}
		pod.TerminationGracePeriodSeconds = new(int64(1))
		if s.real {
			pod.NodeSelector = map[string]string{realnode.Label: "true"}
		}
	})
}

// job begins a Job of one pod, "job-main-0".
func (s site) job(script string) *harness.JobBuilder { return s.task(s.Job("job"), "main", 1, script) }

// imageFrom names an image of this test alone: in a repository of the test's registry, or on the simulated host that acts like it.
func (s site) imageFrom(repository, simulatedHost string) string {
	if s.real {
		return os.Getenv(registryVariable) + "/" + repository + "/" + s.Namespace + ":1"
	}
	return simulatedHost + "/app:1"
}

func (s site) logOf(pod string) string {
	s.T.Helper()
	text, err := s.Clientset.CoreV1().Pods(s.Namespace).GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(s.Ctx)
	s.Must(err)
	return string(text)
}
