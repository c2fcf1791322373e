// Package sandbox runs a real Kubernetes control plane, NATS and Basalt's services
// as processes on one machine. Only the nodes are simulated.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/internal/sandbox/pki"
	"github.com/basalt-sh/basalt/internal/sandbox/supervisor"
	"github.com/basalt-sh/basalt/pkg/apis"
)

// Reaper is the name under which RunCommand runs the process that ends all others when the sandbox dies.
const Reaper = "reaper"

// stepTimeout is far beyond the usual few seconds, for the sake of overloaded machines.
const stepTimeout = 4 * time.Minute

// Sandbox is a running sandbox.
type Sandbox struct {
	layout.Access
	Dir layout.Dir
	// UIURL is the address of the web page, if it runs.
	UIURL string
	// Client has an administrator's rights.
	Client client.Client

	options    Options
	state      state
	executable string
	progress   io.Writer
	began      time.Time
	authority  *pki.Authority
	clientset  kubernetes.Interface
	supervisor *supervisor.Supervisor
	// held are closed, last first, once every process has ended.
	held []io.Closer
}

// Start returns when a Job can be submitted, and writes what it is doing to progress.
// The caller must call Stop, unless there is an error.
func Start(ctx context.Context, options Options, progress io.Writer) (*Sandbox, error) {
	options.Services = slices.Compact(slices.Sorted(slices.Values(options.Services)))
	if !options.Install {
		options.Services = nil
	}
	if err := options.validate(); err != nil {
		return nil, err
	}
	s := &Sandbox{options: options, progress: progress, began: time.Now()}
	for _, step := range []func(context.Context) error{s.locate, s.claim, s.startControlPlane, s.startWorkers} {
		if err := step(ctx); err != nil {
			s.Stop()
			return nil, err
		}
	}
	return s, nil
}

func (s *Sandbox) say(format string, args ...any) {
	fmt.Fprintf(s.progress, "%5.1fs  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

// locate finds the directory and the programs, and changes nothing.
func (s *Sandbox) locate(context.Context) error {
	dir, err := filepath.Abs(s.options.Dir)
	if err != nil {
		return err
	}
	s.Dir = layout.Dir(dir)
	s.Kubeconfig = s.Dir.Kubeconfig(layout.Admin)
	if s.executable, err = os.Executable(); err != nil {
		return err
	}
	if s.executable, err = filepath.EvalSymlinks(s.executable); err != nil {
		return err
	}
	return errors.Join(s.checkPrograms(), s.checkRealNode())
}

// claim takes the directory and the ports.
func (s *Sandbox) claim(ctx context.Context) error {
	lock, err := lock(ctx, s.Dir)
	if err != nil {
		return err
	}
	s.held = append(s.held, lock)
	if s.state, err = loadState(s.Dir); err != nil {
		return err
	}
	if s.state.FirstPort != 0 {
		s.say("Resuming the sandbox in %s", s.Dir)
	}
	if s.options.Nodes != nil {
		s.state.Nodes = *s.options.Nodes
	}
	reservation, err := s.state.reservePorts()
	if err != nil {
		return err
	}
	s.held = append(s.held, reservation)
	if err := checkFree(s.apiBind().String()); err != nil {
		return fmt.Errorf("--api-addr: %w", err)
	}
	if err := errors.Join(s.state.save(s.Dir), Forget(s.Dir), s.issueCredentials()); err != nil {
		return err
	}
	if s.supervisor, err = supervisor.New(s.Dir, s.child(Reaper, string(s.Dir)).Command, lock, s.say); err != nil {
		return err
	}
	return layout.WriteFile(s.Dir.SandboxPIDFile(), []byte(strconv.Itoa(os.Getpid())+"\n"))
}

func (s *Sandbox) startControlPlane(ctx context.Context) error {
	if s.options.NATS {
		s.say("Starting NATS with JetStream on %s", s.state.address(natsSlot))
	}
	s.say("Starting etcd, and kube-apiserver on https://%s", s.apiBind())
	if err := errors.Join(s.startEtcd(), s.startAPIServer(), s.startNATS(), s.connect()); err != nil {
		return err
	}
	if err := errors.Join(s.await(ctx, "the API server", s.apiServerReady), s.await(ctx, "NATS", s.natsReady)); err != nil {
		return err
	}
	if s.options.Install {
		s.say("Installing Basalt's CRDs and RBAC")
	}
	return s.install(ctx)
}

func (s *Sandbox) connect() error {
	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	if s.clientset, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	scheme := apis.NewScheme()
	if err := apiextensionsv1.AddToScheme(scheme); err != nil {
		return err
	}
	s.Client, err = client.New(config, client.Options{Scheme: scheme})
	return err
}

// startWorkers comes after the CRDs, as the garbage collector looks for new kinds only every 30 s.
func (s *Sandbox) startWorkers(ctx context.Context) error {
	s.say("Starting kube-controller-manager, kube-scheduler and %d simulated nodes (they run no containers)", s.state.Nodes)
	if len(s.options.Services) > 0 {
		s.say("Starting Basalt: %s", strings.Join(s.options.Services, ", "))
	}
	if err := errors.Join(s.startControllerManager(), s.startSimulator(), s.startServices(), s.startKubeScheduler(), s.startUI(),
		s.startRealNode(ctx), s.createNodes(ctx)); err != nil {
		return err
	}
	for _, check := range []struct {
		what  string
		ready func(context.Context) error
	}{{"the services", s.servicesReady}, {"Jobs to be accepted", s.takesJobs}, {"the nodes", s.nodesReady}, {"the real node", s.realNodeReady}} {
		if err := s.await(ctx, check.what, check.ready); err != nil {
			return err
		}
	}
	if err := s.Dir.WriteAccess(s.Access); err != nil {
		return err
	}
	s.say("Ready")
	return nil
}

// await polls until ready returns nil. It says what holds it up, and gives up if a child keeps failing.
func (s *Sandbox) await(ctx context.Context, what string, ready func(context.Context) error) error {
	const patience = 15 * time.Second
	began := time.Now()
	for nextWord := patience; ; {
		asked := time.Now()
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := ready(attempt)
		cancel()
		waited := time.Since(began)
		switch {
		case err == nil:
			return nil
		case waited > stepTimeout:
			return fmt.Errorf("waited %s for %s: %w; the logs are in %s", stepTimeout, what, err, s.Dir.Path("logs"))
		case waited > nextWord:
			s.say("Still waiting for %s: %.200s", what, strings.Join(strings.Fields(err.Error()), " "))
			nextWord += patience
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-s.supervisor.Failing():
			return err
		// A costly question, such as a list of thousands of nodes, is asked less often.
		case <-time.After(100*time.Millisecond + min(4*time.Since(asked), waited/5)):
		}
	}
}

// Stop ends every process within a few seconds. The directory stays, to be resumed.
func (s *Sandbox) Stop() {
	if s.supervisor != nil {
		if err := layout.Remove(s.Dir.Env()); err != nil {
			s.say("%v", err)
		}
		// The services go first, while they can still give up their leases and flush their events.
		clients := []string{layout.UI, layout.RealNode, layout.Simulator, layout.KubeScheduler, layout.ControllerManager}
		for _, r := range s.replicas() {
			clients = append(clients, r.name)
		}
		s.supervisor.Stop(clients...)
		s.supervisor.Stop(layout.APIServer)
		s.supervisor.Close()
	}
	for _, held := range slices.Backward(s.held) {
		if err := held.Close(); err != nil {
			s.say("%v", err)
		}
	}
}
