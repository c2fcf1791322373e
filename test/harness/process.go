package harness

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

// Process is a service, or another of the processes named in package layout.
// Whatever a test does to it is undone when the test ends.
type Process struct {
	env  *Env
	name string
}

// Process returns the process with this name, such as "controller" or "nats".
func (e *Env) Process(name string) Process { return Process{env: e, name: name} }

// PID waits until the process runs and returns its id.
func (p Process) PID() (pid int) {
	p.env.T.Helper()
	p.env.Eventually(p.name+" to run", func() bool {
		var err error
		pid, err = p.env.Dir.PID(p.name)
		return err == nil
	})
	return pid
}

func (p Process) signal(pid int, signal syscall.Signal) {
	p.env.T.Helper()
	process, err := os.FindProcess(pid)
	p.env.Must(err)
	p.env.Must(process.Signal(signal))
}

func (p Process) end(signal syscall.Signal) {
	p.env.T.Helper()
	pid := p.PID()
	p.signal(pid, signal)
	p.env.Eventually(p.name+" to end", func() bool {
		current, err := p.env.Dir.PID(p.name)
		return err != nil || current != pid
	})
}

func (p Process) hold() {
	p.env.T.Helper()
	p.env.Must(layout.WriteFile(p.env.Dir.HoldFile(p.name), nil))
	p.env.T.Cleanup(p.Start)
}

// Stop ends the process with SIGTERM and keeps it down until Start.
func (p Process) Stop() {
	p.env.T.Helper()
	p.hold()
	p.end(syscall.SIGTERM)
}

// Kill ends the process with SIGKILL and keeps it down until Start.
func (p Process) Kill() {
	p.env.T.Helper()
	p.hold()
	p.end(syscall.SIGKILL)
}

// Start lets a stopped process run again, and waits until it is ready.
func (p Process) Start() {
	p.env.T.Helper()
	p.env.Must(layout.Remove(p.env.Dir.HoldFile(p.name)))
	p.AwaitReady()
}

// Crash is Kill, and Recover at once.
func (p Process) Crash() {
	p.env.T.Helper()
	p.Kill()
	p.Recover()
}

// Recover is Start for a process that was killed. It spares the new process the wait for the old one's Lease.
func (p Process) Recover() {
	p.env.T.Helper()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: layout.Namespace, Name: "basalt-" + p.name}}
	if slices.Contains(deploy.Services(), p.name) {
		p.env.Must(client.IgnoreNotFound(p.env.Client.Delete(p.env.Ctx, lease)))
	}
	p.Start()
}

// Restart ends the process with SIGTERM and waits until it is ready again, with these extra arguments.
func (p Process) Restart(args ...string) {
	p.env.T.Helper()
	p.env.Must(layout.WriteFile(p.env.Dir.ArgsFile(p.name), []byte(strings.Join(args, "\n"))))
	if len(args) > 0 {
		p.env.T.Cleanup(func() { p.Restart() })
	}
	p.end(syscall.SIGTERM)
	p.AwaitReady()
}

// AwaitReady waits until the process runs and, if it is a service, NATS or the API server, answers.
func (p Process) AwaitReady() {
	p.env.T.Helper()
	p.PID()
	p.env.Eventually(p.name+" to be ready", func() bool {
		switch _, err := os.Stat(p.env.Dir.HTTPFile(p.name)); {
		case err == nil:
			status, _ := p.Get("/readyz")
			return status == http.StatusOK
		case p.name == layout.NATS:
			connection, err := nats.Connect(p.env.NATSURL)
			connection.Close()
			return err == nil
		default:
			return p.env.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(p.env.Ctx).Error() == nil
		}
	})
}

// Get asks a service's HTTP address for a path. The status is 0 if it does not answer.
func (p Process) Get(path string) (status int, body string) {
	p.env.T.Helper()
	address, err := os.ReadFile(p.env.Dir.HTTPFile(p.name))
	p.env.Must(err)
	web := http.Client{Timeout: 30 * time.Second}
	response, err := web.Get("http://" + strings.TrimSpace(string(address)) + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// Metric sums a service's series that have this name and all these labels, written like `verb="failed"`.
func (p Process) Metric(name string, labels ...string) (sum float64) {
	p.env.T.Helper()
	status, body := p.Get("/metrics")
	if status != http.StatusOK {
		p.env.Must(fmt.Errorf("%s answered /metrics with %d: %s", p.name, status, body))
	}
	for line := range strings.Lines(body) {
		named := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		if !named || slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		p.env.Must(err)
		sum += value
	}
	return sum
}

// Log returns all that the process has written, across restarts.
func (p Process) Log() string {
	p.env.T.Helper()
	text, err := os.ReadFile(p.env.Dir.Log(p.name))
	p.env.Must(err)
	return string(text)
}
