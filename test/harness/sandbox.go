// Package harness runs end-to-end tests against the real binaries in a sandbox.
//
// A package's TestMain calls Main, which starts one sandbox for all its tests.
// Each test calls New for a namespace and nodes of its own.
//
//	BASALT_TEST_SANDBOX=DIR    use a sandbox that is already up, started with --audit
//	BASALT_TEST_SERVICES=a,b   start only these services
//	BASALT_TEST_BIN=DIR        take the binaries from here and not from bin/
//	BASALT_TEST_ARGS=--flag    further arguments for basalt-sandbox up
//	BASALT_TEST_TIMEOUT=30s    how long a wait may last
package harness

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/pkg/apis"
)

const (
	sandboxVariable = "BASALT_TEST_SANDBOX"
	startTimeout    = 5 * time.Minute
)

// Options say how to start a sandbox.
type Options struct {
	// Services are those to run: all if nil, none if empty.
	Services []string
	// Nodes is the number of default, untainted nodes.
	Nodes int
	// Env holds extra variables, such as "BASALT_PREEMPTION=true".
	Env []string
	// Args are extra arguments for basalt-sandbox up.
	Args []string
	// Dir is the sandbox's directory. By default it is temporary, and kept only after a failure.
	Dir string
	// Bin is the folder of the programs, if they are not the usual ones.
	Bin string
}

// Sandbox is an administrator's access to a running sandbox.
type Sandbox struct {
	layout.Access
	Dir       layout.Dir
	Config    *rest.Config
	Client    client.WithWatch
	Clientset kubernetes.Interface

	command *exec.Cmd
	exited  chan struct{}
	schemas *schemaAudit
}

// Main runs a package's tests against one sandbox and returns the exit code.
// The run fails if a service was denied anything.
func Main(m *testing.M, options Options) int {
	flag.Parse()
	if flag.Lookup("test.list").Value.String() != "" {
		return m.Run()
	}
	if err := runShared(m, options); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		return 1
	}
	return 0
}

func runShared(m *testing.M, options Options) error {
	began := time.Now()
	sandbox, err := startOrAttach(options)
	if err != nil {
		return err
	}
	if err = os.Setenv(sandboxVariable, string(sandbox.Dir)); err == nil && m.Run() != 0 {
		err = errors.New("tests failed")
	}
	if err = errors.Join(err, sandbox.Stop(), sandbox.CheckDenials(began)); err != nil {
		return fmt.Errorf("%w\nthe logs are in %s", err, sandbox.Dir.Path("logs"))
	}
	if sandbox.command == nil || options.Dir != "" {
		return nil
	}
	return os.RemoveAll(string(sandbox.Dir))
}

func startOrAttach(options Options) (*Sandbox, error) {
	if dir := os.Getenv(sandboxVariable); dir != "" {
		return Attach(dir)
	}
	if list, set := os.LookupEnv("BASALT_TEST_SERVICES"); set {
		options.Services = strings.Split(list, ",")
	}
	return Launch(options)
}

// Start gives one test a sandbox of its own, and checks for denials when the test ends.
func Start(t testing.TB, options Options) *Sandbox {
	t.Helper()
	sandbox, err := Launch(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(sandbox.Stop(), sandbox.CheckDenials(time.Time{})); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("the logs are in %s", sandbox.Dir.Path("logs"))
		} else if options.Dir == "" {
			if err := os.RemoveAll(string(sandbox.Dir)); err != nil {
				t.Error(err)
			}
		}
	})
	return sandbox
}

// Launch starts a sandbox and waits until it is ready. The caller must stop it.
func Launch(options Options) (*Sandbox, error) {
	if options.Dir == "" {
		dir, err := os.MkdirTemp("", "basalt-test-")
		if err != nil {
			return nil, err
		}
		options.Dir = dir
	}
	dir := layout.Dir(options.Dir)
	// A sandbox that was killed may have left its env file behind.
	if err := layout.Remove(dir.Env()); err != nil {
		return nil, err
	}
	var output strings.Builder
	command := exec.Command(filepath.Join(cmp.Or(options.Bin, Binary("")), "basalt-sandbox"), options.arguments()...)
	command.Env = append(os.Environ(), options.Env...)
	command.Stdout, command.Stderr = &output, &output
	// The pipe closes when this process ends, however it ends.
	if _, err := command.StdinPipe(); err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("%w; run make build", err)
	}
	sandbox := &Sandbox{Dir: dir, command: command, exited: make(chan struct{})}
	go func() {
		defer close(sandbox.exited)
		_ = command.Wait() // Stop reports the state.
	}()
	if err := sandbox.awaitReady(); err != nil {
		return nil, errors.Join(err, sandbox.Stop(), errors.New(output.String()))
	}
	if sandbox.NATSURL == "" {
		return sandbox, nil
	}
	var err error
	if sandbox.schemas, err = auditSchemas(sandbox.NATSURL); err != nil {
		return nil, errors.Join(err, sandbox.Stop())
	}
	return sandbox, nil
}

func (o Options) arguments() []string {
	args := []string{"up", "--dir", o.Dir, "--nodes", strconv.Itoa(o.Nodes), "--audit", "--stop-with-stdin"}
	if o.Services != nil {
		args = append(args, "--services="+strings.Join(o.Services, ","))
	}
	return slices.Concat(args, strings.Fields(os.Getenv("BASALT_TEST_ARGS")), o.Args)
}

func (s *Sandbox) awaitReady() error {
	timeout := time.After(startTimeout)
	for {
		if _, err := os.Stat(s.Dir.Env()); err == nil {
			return s.connect()
		}
		select {
		case <-s.exited:
			return errors.New("the sandbox ended before it was ready")
		case <-timeout:
			return fmt.Errorf("the sandbox was not ready within %s", startTimeout)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Attach connects to a sandbox that is already up.
func Attach(dir string) (*Sandbox, error) {
	sandbox := &Sandbox{Dir: layout.Dir(dir)}
	return sandbox, sandbox.connect()
}

func (s *Sandbox) connect() (err error) {
	log.SetLogger(logr.Discard())
	if s.Access, err = s.Dir.ReadAccess(); err != nil {
		return fmt.Errorf("no sandbox is up in %s: %w", s.Dir, err)
	}
	if s.Config, err = clientcmd.BuildConfigFromFlags("", s.Kubeconfig); err != nil {
		return err
	}
	s.Config.QPS = -1
	if s.Clientset, err = kubernetes.NewForConfig(s.Config); err != nil {
		return err
	}
	s.Client, err = client.NewWithWatch(s.Config, client.Options{Scheme: apis.NewScheme()})
	return err
}

// Stop ends a sandbox that this process started, and leaves any other alone.
// It fails if a service published an event that docs/asyncapi.yaml does not describe.
func (s *Sandbox) Stop() error {
	return errors.Join(s.stop(), s.schemas.finish())
}

func (s *Sandbox) stop() error {
	if s.command == nil {
		return nil
	}
	if err := s.command.Process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-s.exited:
	case <-time.After(time.Minute):
		return errors.Join(errors.New("the sandbox ignored SIGTERM"), s.command.Process.Kill())
	}
	if !s.command.ProcessState.Success() {
		return fmt.Errorf("the sandbox ended with %s", s.command.ProcessState)
	}
	return nil
}

// Kill ends a sandbox that this process started with SIGKILL, which it sends to the parent alone.
func (s *Sandbox) Kill() error {
	err := s.command.Process.Kill()
	<-s.exited
	s.command = nil
	return err
}

// Binary returns the path of one of Basalt's built programs, such as "basalt".
func Binary(name string) string {
	if dir := os.Getenv("BASALT_TEST_BIN"); dir != "" {
		return filepath.Join(dir, name)
	}
	return RepoPath("bin", name)
}

// RepoPath joins names to the root of the checkout.
func RepoPath(names ...string) string {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, filepath.Join(names...))
		}
	}
	return filepath.Join(names...)
}
