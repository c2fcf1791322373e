package eventwatch

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
)

const (
	// podWait is how long a signal waits for its pod, which the other watch may deliver later, to learn its owner.
	podWait = 500 * time.Millisecond
	// maxHeld bounds the signals that wait so. More go out at once, without an owner.
	maxHeld = 2048
	// refusalLifetime outlasts the longest back-off of a controller that cannot create a pod.
	refusalLifetime = 20 * time.Minute
	recentBytes     = 16 << 20
)

// ledger decides which signals are news, and remembers those that would have to be
// said again. It does no I/O, and is safe for concurrent use. Its size follows the
// number of pods, whatever the number of Events.
type ledger struct {
	mutex sync.Mutex
	pods  map[key]*record
	// strays are pods that are gone or have not been seen, and others are claims, nodes and owners.
	// They are apart so that a storm about the first cannot push out the second.
	strays, others *recent
	held           []signal
	holding        map[key]bool
	// trace gives a signal that knows its owner a place in that owner's trace.
	trace func(signal) string
}

func newLedger(trace func(signal) string) *ledger {
	return &ledger{pods: map[key]*record{}, strays: newRecent(recentBytes), others: newRecent(recentBytes), holding: map[key]bool{}, trace: trace}
}

// addEvent files the signal of an Event. It returns it, unless it is held for release.
func (l *ledger) addEvent(s signal, listed bool) []signal {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	k := keyOf(s.Object)
	unseen := k.kind == kindPod && k.uid != "" && !listed && l.pods[k] == nil && l.strays.get(k) == nil
	// Later signals about the pod queue behind the first, to keep their order.
	if (unseen || l.holding[k]) && len(l.held) < maxHeld {
		l.held, l.holding[k] = append(l.held, s), true
		return nil
	}
	return []signal{l.file(s)}
}

func (l *ledger) file(s signal) signal {
	k := keyOf(s.Object)
	r := l.pods[k]
	if r == nil {
		shelf := l.others
		if k.kind == kindPod || k.kind == kindPodGroup {
			shelf = l.strays
		}
		r = shelf.take(k)
		defer shelf.put(r)
	}
	s = r.describe(s)
	s.traceParent = l.trace(s)
	// A ready pod has left its history behind, but fresh trouble may be ahead of its status.
	if ready := r.waiting == nil && l.pods[k] != nil; !r.over && (!ready || !s.benign()) {
		r.remember(s)
	}
	return s
}

// release returns the held signals whose pod has come or whose wait is over,
// and the time before which no signal is still held.
func (l *ledger) release(now time.Time) (released []signal, clearUntil time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	clear(l.holding)
	l.held = slices.DeleteFunc(l.held, func(s signal) bool {
		k := keyOf(s.Object)
		if l.holding[k] || l.pods[k] == nil && l.strays.get(k) == nil && now.Sub(s.heard) < podWait {
			l.holding[k] = true
			return false
		}
		released = append(released, l.file(s))
		return true
	})
	if len(l.held) > 0 {
		return released, l.held[0].heard
	}
	return released, now
}

// addPod files a version of a pod, and returns the signals that are new in it.
func (l *ledger) addPod(pod *corev1.Pod, c change, now time.Time) []signal {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	k := keyOf(refOfPod(pod))
	r := l.pods[k]
	if r == nil {
		r = l.strays.take(k)
		l.pods[k] = r
	}
	news := r.update(pod, c.listed, now)
	for i := range news {
		news[i] = r.describe(news[i])
		news[i].traceParent = l.trace(news[i])
		r.states[slices.IndexFunc(r.states, news[i].sameKind)] = news[i]
	}
	if c.deleted {
		l.retire(r)
	}
	return news
}

// retire keeps a deleted pod's owner and node for the Events that come after it.
func (l *ledger) retire(r *record) {
	delete(l.pods, r.key)
	l.strays.put(&record{key: r.key, owner: r.owner, node: r.node, over: true})
}

// doubtPods starts a list of a namespace's pods, or of all pods if it is empty.
func (l *ledger) doubtPods(namespace string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for k, r := range l.pods {
		if namespace == "" || k.namespace == namespace {
			r.unconfirmed = true
		}
	}
}

// dropDoubted ends that list: the pods that it did not show were deleted while the watch was down.
func (l *ledger) dropDoubted(namespace string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for k, r := range l.pods {
		if r.unconfirmed && (namespace == "" || k.namespace == namespace) {
			l.retire(r)
		}
	}
}

// repeats returns the latest signals of every pod that is still in trouble, of
// its claims and its node, and of every owner that still cannot create a pod.
func (l *ledger) repeats(now time.Time) []signal {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var again []signal
	related := map[key]bool{}
	for _, r := range l.pods {
		troubles := r.troubles()
		for _, s := range troubles {
			again = append(again, r.describe(s))
		}
		if len(troubles) > 0 {
			related[key{kind: kindNode, name: r.node}] = true
		}
		// A claim may be in trouble while its pod hears nothing.
		if r.waiting != nil && !diagnosis.Started(r.waiting) {
			for _, claim := range diagnosis.ClaimNames(r.waiting) {
				related[key{kind: kindClaim, namespace: r.key.namespace, name: claim}] = true
			}
		}
	}
	for r := range l.others.all {
		if r.key.kind != kindClaim && r.key.kind != kindNode && isRefused(r, now) {
			related[r.key] = true
		}
	}
	for k := range related {
		if r := l.others.get(k); r != nil && slices.ContainsFunc(r.latest, func(s signal) bool { return !s.benign() }) {
			again = append(again, r.latest...)
		}
	}
	return again
}

func isRefused(owner *record, now time.Time) bool {
	last := owner.latest[len(owner.latest)-1]
	return !last.benign() && now.Sub(last.event().Time) < refusalLifetime
}

func (l *ledger) podCount() int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return len(l.pods)
}
