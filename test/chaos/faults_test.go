package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/test/chaos/checker"
)

const (
	// pastLease is longer than a lease lasts.
	pastLease = 18 * time.Second
	outage    = 4 * time.Second
)

// fault is one kind of trouble. Faults overlap in time, unless they have the same target.
type fault struct {
	name, target string
	lasts        time.Duration
	// inject returns what ends the fault, or nil if that happens by itself.
	inject func(*rand.Rand) (heal func() error, err error)
}

func (r *round) faults() []fault {
	viaProxy := func(name string, with interference) fault {
		return fault{name, "proxy", outage, func(*rand.Rand) (func() error, error) { return r.proxy.interfere(with), nil }}
	}
	faults := []fault{
		// This stays first, as Kubernetes takes a minute to give up the pods of a deleted node.
		{"delete a node of a hard gang", "gang that loses a node", 0, r.loseNodeOfHardGang},
		{"pause the leading controller", "controller", pastLease, r.pause("controller")},
		{"pause the leading scheduler", "scheduler", pastLease, r.pause("scheduler")},
		{"stop NATS", layout.NATS, outage, r.stopNATS},
		{"wipe NATS", layout.NATS, time.Second, r.wipeNATS},
		{"kill the API server", layout.APIServer, 0, r.killAPIServer},
		viaProxy("answer 429", r.proxy.refusing(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)),
		viaProxy("answer 500", r.proxy.refusing(http.StatusInternalServerError, metav1.StatusReasonInternalError)),
		viaProxy("drop replies to writes", r.proxy.droppingReplies),
		{"expire watches", "proxy", outage, func(*rand.Rand) (func() error, error) { return r.proxy.expireWatches(), nil }},
		{"delete pods", "pods", 0, r.deletePods},
		{"replace a node", "nodes", 0, r.replaceNode},
		{"break a GPU that an agent reports", watchedPool, 0, r.breakGPU},
		{"break a GPU that no agent reports", unwatchedPool, 0, r.makeLemon},
		{"preempt a hard gang", "gang that is preempted", 0, r.preemptHardGang},
		{"lose the past use", "past use", 0, r.losePastUse},
		{"stop history", deploy.History, 0, r.stopHistory},
	}
	for _, service := range deploy.AllServices() {
		faults = append(faults, fault{"kill " + service, service, 0, r.kill(service)})
	}
	return faults
}

// schedule returns a number of faults: every kind in a random order, again and again.
func (r *round) schedule(count int, random *rand.Rand) (faults []fault) {
	for len(faults) < count {
		deck := r.faults()
		rest := deck[1:]
		random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
		faults = append(faults, deck...)
	}
	return faults[:count]
}

// injector runs faults in the background, and counts those that happened.
type injector struct {
	*round
	running sync.WaitGroup
	targets map[string]*sync.Mutex
}

func (i *injector) start(f fault, seed uint64) {
	if i.targets[f.target] == nil {
		i.targets[f.target] = &sync.Mutex{}
	}
	target := i.targets[f.target]
	i.running.Go(func() {
		target.Lock()
		defer target.Unlock()
		i.journal("begin: %s", f.name)
		heal, err := f.inject(rand.New(rand.NewPCG(seed, 0)))
		if err == nil {
			i.note(func() { i.injected[f.name]++ })
		}
		if heal != nil {
			time.Sleep(f.lasts)
			err = errors.Join(err, heal())
		}
		if i.journal("end: %s", f.name); err != nil {
			i.T.Errorf("%s: cannot %s: %v", time.Now().Format(time.TimeOnly), f.name, err)
		}
	})
}

// signal sends a signal to one of the sandbox's processes, waiting for it if it is being restarted.
func (r *round) signal(process string, signal syscall.Signal) error {
	r.journal("signal %s: %s", process, signal)
	return r.retry(func() error {
		pid, err := r.Dir.PID(process)
		if err != nil {
			return err
		}
		return syscall.Kill(pid, signal)
	})
}

// end signals a process and waits until it has ended.
func (r *round) end(process string, signal syscall.Signal) error {
	r.journal("signal %s: %s", process, signal)
	var pid int
	err := r.retry(func() (err error) {
		if pid, err = r.Dir.PID(process); err != nil {
			return err
		}
		return syscall.Kill(pid, signal)
	})
	if err != nil {
		return err
	}
	return r.retry(func() error {
		if current, err := r.Dir.PID(process); err == nil && current == pid {
			return fmt.Errorf("%s is still running", process)
		}
		return nil
	})
}

// leader waits until a replica of a service leads, and returns it.
func (r *round) leader(service string) (leader string, err error) {
	err = r.retry(func() error {
		for _, leader = range r.processes(service) {
			if leads, err := r.metric(leader, "leader_election_master_status"); err == nil && leads == 1 {
				return nil
			}
		}
		return fmt.Errorf("no %s leads", service)
	})
	return leader, err
}

// kill prefers the replica that is doing the work.
func (r *round) kill(service string) func(*rand.Rand) (func() error, error) {
	return func(random *rand.Rand) (_ func() error, err error) {
		replicas := r.processes(service)
		victim := replicas[random.IntN(len(replicas))]
		if service != "admission" && service != deploy.History && random.IntN(2) == 0 {
			if victim, err = r.leader(service); err != nil {
				return nil, err
			}
		}
		return nil, r.end(victim, syscall.SIGKILL)
	}
}

func (r *round) pause(service string) func(*rand.Rand) (func() error, error) {
	return func(*rand.Rand) (func() error, error) {
		leader, err := r.leader(service)
		if err != nil {
			return nil, err
		}
		return func() error {
			if service == "scheduler" {
				r.note(func() { r.rules.Resumed = append(r.rules.Resumed, time.Now()) })
			}
			return r.signal(leader, syscall.SIGCONT)
		}, r.signal(leader, syscall.SIGSTOP)
	}
}

// hold ends a process and keeps it down. It first waits until the process answers: one that has yet to be restarted
// after the last fault cannot be signalled, and one that is still starting may miss the signal.
func (r *round) hold(process string, answers func() error, signal syscall.Signal) (release func() error, err error) {
	if err := r.retry(answers); err != nil {
		return nil, err
	}
	file := r.Dir.HoldFile(process)
	return func() error { return layout.Remove(file) }, errors.Join(layout.WriteFile(file, nil), r.end(process, signal))
}

func (r *round) stopNATS(*rand.Rand) (func() error, error) {
	return r.hold(layout.NATS, r.natsAnswers, syscall.SIGTERM)
}

func (r *round) wipeNATS(*rand.Rand) (func() error, error) {
	release, err := r.hold(layout.NATS, r.natsAnswers, syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	aside := r.Dir.Path("data", fmt.Sprint("nats-wiped-", time.Now().UnixNano()))
	if err := os.Rename(r.Dir.Path("data", "nats"), aside); err != nil {
		return nil, err
	}
	wiped, err := checker.ReadWipedEvents(r.Ctx, aside)
	r.note(func() { r.wiped = append(r.wiped, wiped...) })
	return release, err
}

func (r *round) killAPIServer(*rand.Rand) (func() error, error) {
	killed := time.Now()
	return func() error {
		if err := r.retry(r.apiAnswers); err != nil {
			return err
		}
		return r.ExcuseDenials(killed, time.Now())
	}, r.end(layout.APIServer, syscall.SIGKILL)
}

// pick returns some of the pods that have lately entered a phase. It waits a while for there to be any, unless they are to have ended.
func (r *round) pick(phase corev1.PodPhase, count int, random *rand.Rand, also func(checker.Change) bool) (pods []checker.Change) {
	const latest = 12
	match := func(pod checker.Change) bool {
		return pod.Kind == checker.KindPod && pod.Phase == string(phase) && also(pod)
	}
	// If there are none, the fault falls on an idle cluster.
	_ = r.retryFor(pastLease, func() error {
		if phase == corev1.PodSucceeded {
			pods = r.recorder.Live(checker.KindPod, match)
		} else if pods = r.recorder.Busy(match); len(pods) == 0 {
			return errors.New("there are none")
		}
		return nil
	})
	slices.SortFunc(pods, func(a, b checker.Change) int { return cmp.Compare(b.Version, a.Version) })
	pods = pods[:min(len(pods), latest)]
	random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	return pods[:min(len(pods), count)]
}

// deletePods deletes a few running, finished and pending pods, as a user would.
func (r *round) deletePods(random *rand.Rand) (func() error, error) {
	for _, phase := range []corev1.PodPhase{corev1.PodRunning, corev1.PodSucceeded, corev1.PodPending} {
		for _, pod := range r.pick(phase, 3, random, func(pod checker.Change) bool { return !strings.HasPrefix(pod.Name, targetPrefix) }) {
			r.journal("delete pod %s, which is %s", pod.Name, phase)
			if err := r.remove(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}

// replaceNode replaces a node in a rack, a busy one if there is one.
func (r *round) replaceNode(random *rand.Rand) (func() error, error) {
	node := r.recorder.Live(checker.KindNode, func(node checker.Change) bool { return r.inRack(node.Name) })[0].Name
	for _, pod := range r.pick(corev1.PodRunning, 1, random, func(pod checker.Change) bool { return r.inRack(pod.Pod.Node) }) {
		node = pod.Pod.Node
	}
	return nil, r.replace(node, outage)
}

// replace deletes a node with its pods, unless another fault has, and after a while brings one of another name.
func (r *round) replace(node string, after time.Duration) error {
	var already bool
	if r.note(func() { already, r.replaced[node] = r.replaced[node], true }); already {
		return nil
	}
	r.journal("delete node %s", node)
	if err := r.remove(&corev1.Node{ObjectMeta: named(node)}); err != nil {
		return err
	}
	time.Sleep(after)
	return r.create(r.newNode(fmt.Sprint(slotOf(node), "-r", r.serial.Add(1))))
}

func (r *round) remove(object client.Object) error {
	return r.retry(func() error { return client.IgnoreNotFound(r.Client.Delete(r.Ctx, object)) })
}
