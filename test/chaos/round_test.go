package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/test/chaos/checker"
	"github.com/basalt-sh/basalt/test/harness"
)

const (
	releaseAfter = 20 * time.Second
	// takeovers allows for what each new leader must read and redo, several times in a row.
	takeovers    = 100 * time.Second
	pollInterval = 200 * time.Millisecond
	submitters   = 8
)

// errFinal marks an error that waiting cannot mend.
var errFinal = errors.New("that is final")

// options say how to start a round.
type options struct {
	seed     uint64
	replicas int
	// size multiplies the nodes and the queues' limits.
	size int
	// env holds further settings of the services.
	env []string
}

// round is a sandbox of its own whose services reach the API server through a proxy, and all that is known of it.
type round struct {
	*harness.Env
	options
	// patience bounds a wait for something that a fault may be delaying.
	patience time.Duration
	// uninterrupted ends with SIGINT or SIGTERM. Every wait then gives up, so that the round is still judged and its record kept.
	uninterrupted context.Context
	proxy         *proxy
	balancer      balancer
	recorder      *checker.Recorder
	faultLog      *log.Logger
	// slots holds the labels of each place for a node.
	slots map[string]map[string]string
	// serial makes names unique.
	serial atomic.Int64

	// mutex guards what faults write from the background.
	mutex sync.Mutex
	rules checker.Rules
	// wiped are the events of the stores that were wiped, and events all that were last read.
	wiped, events []checker.Event
	// injected counts the faults by name, and replaced holds the nodes that have been deleted.
	injected map[string]int
	replaced map[string]bool
}

func newRound(t *testing.T, o options) *round {
	sandbox := harness.Start(t, harness.Options{Args: []string{fmt.Sprint("--replicas=", o.replicas)}, Env: append([]string{
		"BASALT_PREEMPTION=true", "BASALT_RELEASE_AFTER=" + releaseAfter.String(), "BASALT_RESTART_BACKOFF_MAX=2s",
		"BASALT_TOPOLOGY_KEYS=" + checker.RackLabel, "BASALT_SICK_NODE_COOLDOWN=10s",
		// Many jobs lack their image on purpose, which the breaker would take for an outage of the registry.
		"BASALT_BREAKER_THRESHOLD=0",
	}, o.env...)})
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	uninterrupted, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	t.Cleanup(stop)
	patience := time.Duration(setting(t, "CHAOS_PATIENCE", 600)) * time.Second
	r := &round{
		// NewEnv would delete every Job and pod at the end, which takes minutes and destroys the evidence.
		Env:     &harness.Env{Sandbox: sandbox, T: t, Ctx: ctx, Namespace: lab, Timeout: patience, Unpinned: true},
		options: o, patience: patience, uninterrupted: uninterrupted, rules: checker.Rules{PartialGang: releaseAfter + takeovers},
		injected: map[string]int{}, replaced: map[string]bool{},
	}
	faultLog, err := os.Create(r.Dir.Log("faults"))
	r.Must(err)
	t.Cleanup(func() { _ = faultLog.Close() })
	r.faultLog = log.New(faultLog, "", log.Ltime|log.Lmicroseconds)
	r.proxy, err = newProxy(r.Config, o.seed)
	r.Must(err)
	t.Cleanup(r.proxy.close)
	if o.replicas > 1 {
		r.addAdmissionReplica()
	}
	r.routeThroughProxy()
	r.recorder, err = checker.Record(r.Ctx, r.Config, layout.Namespace)
	r.Must(err)
	t.Cleanup(func() {
		if t.Failed() {
			r.keep()
		}
	})
	r.Must(r.retry(r.servicesAnswer))
	r.furnish()
	return r
}

func (r *round) routeThroughProxy() {
	var restarting errgroup.Group
	for _, service := range deploy.AllServices() {
		kubeconfig := r.Dir.Kubeconfig(service + "-proxied")
		r.Must(r.proxy.redirect(r.Dir.Kubeconfig(service), kubeconfig))
		for _, process := range r.processes(service) {
			r.Must(layout.WriteFile(r.Dir.ArgsFile(process), []byte("--kubeconfig="+kubeconfig)))
			restarting.Go(func() error { return r.end(process, syscall.SIGTERM) })
		}
	}
	r.Must(restarting.Wait())
}

func (r *round) note(write func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	write()
}

// retry repeats something until it works, and returns its last error if it never does.
func (r *round) retry(try func() error) error {
	return r.retryFor(r.patience, try)
}

func (r *round) retryFor(limit time.Duration, try func() error) (last error) {
	// The last error says more than the timeout would.
	_ = wait.PollUntilContextTimeout(r.uninterrupted, pollInterval, limit, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil || errors.Is(last, errFinal), nil
	})
	return last
}

// create keeps trying, as the API server or admission may be down.
func (r *round) create(objects ...client.Object) error {
	for _, object := range objects {
		if err := r.retry(func() error { return client.IgnoreAlreadyExists(r.Client.Create(r.Ctx, object)) }); err != nil {
			return err
		}
	}
	return nil
}

// submit creates the workloads side by side, as each can take a second on a busy machine.
func (r *round) submit(workloads ...workload) error {
	var submitting errgroup.Group
	submitting.SetLimit(submitters)
	for _, w := range workloads {
		submitting.Go(func() error {
			if err := r.create(w.objects...); err != nil {
				return fmt.Errorf("submit %s: %w", w.promise.Name, err)
			}
			r.note(func() { r.rules.Promises = append(r.rules.Promises, w.promise) })
			return nil
		})
	}
	return submitting.Wait()
}

// processes names the replicas of a service.
func (r *round) processes(service string) []string {
	if _, err := os.Stat(r.Dir.HTTPFile(service + "-2")); err != nil {
		return []string{service}
	}
	return []string{service, service + "-2"}
}

func (r *round) get(process, path string) (string, error) {
	address, err := os.ReadFile(r.Dir.HTTPFile(process))
	if err != nil {
		return "", err
	}
	web := http.Client{Timeout: 5 * time.Second}
	response, err := web.Get("http://" + strings.TrimSpace(string(address)) + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", process, response.Status, body)
	}
	return string(body), err
}

// metric returns the first series of a name.
func (r *round) metric(process, name string) (float64, error) {
	body, err := r.get(process, "/metrics")
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, name) {
			fields := strings.Fields(line)
			return strconv.ParseFloat(fields[len(fields)-1], 64)
		}
	}
	return 0, errors.Join(err, fmt.Errorf("%s has no %s", process, name))
}

func (r *round) servicesAnswer() error {
	for _, service := range deploy.AllServices() {
		for _, process := range r.processes(service) {
			if _, err := r.get(process, "/readyz"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *round) apiAnswers() error {
	return r.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(r.Ctx).Error()
}

func (r *round) historyAnswers() error {
	_, err := r.get(deploy.History, "/healthz")
	return err
}

func (r *round) natsAnswers() error {
	connection, err := nats.Connect(r.NATSURL)
	connection.Close()
	return err
}

// settle waits until all work has ended and been cleaned up, for as long as that makes progress.
func (r *round) settle() error {
	busy := func() int { return len(r.recorder.Busy(func(checker.Change) bool { return true })) }
	unseen := func(p checker.Promise) bool { return r.recorder.Workload(p.Kind, p.Name).UID == "" }
	for {
		before := r.recorder.Unfinished()
		err := r.retry(func() error {
			if count := busy(); count > 0 || slices.ContainsFunc(r.rules.Promises, unseen) {
				return fmt.Errorf("%d objects have yet to end or to be cleaned up", count)
			}
			return nil
		})
		if err == nil || r.recorder.Unfinished() >= before {
			return err
		}
	}
}

// judge has the record checked.
func (r *round) judge() (history checker.History, violations []checker.Violation) {
	history = r.recorder.History()
	if err := r.retry(func() (err error) {
		history.Events, err = checker.ReadEvents(r.Ctx, r.NATSURL)
		return err
	}); err != nil {
		r.T.Errorf("the events cannot be read: %v", err)
	}
	history.Events = append(history.Events, r.wiped...)
	r.events = history.Events
	return history, checker.Check(history, r.rules)
}
