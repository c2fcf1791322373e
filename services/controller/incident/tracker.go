package incident

import (
	"context"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/pkg/events"
)

// Options configure a Tracker.
type Options struct {
	// Enforce false reports incidents and gives no verdict.
	Enforce bool
	// ClusterRules come between a workload's FailurePolicy and the built-in rules.
	ClusterRules failurepolicy.Layer
	Breaker      BreakerOptions
}

// Tracker listens to eventwatch, assesses workloads on request, and wakes their controllers when it is worth asking again.
// It is safe for concurrent use, as long as each workload is assessed by one goroutine at a time.
type Tracker struct {
	enforce  bool
	cache    client.Reader
	api      client.Reader
	bus      *events.Client
	log      *slog.Logger
	evidence *evidence
	hearing  *hearing
	policies *policies
	breaker  *breaker
	wakers   *wakers
	metrics  *metrics

	mutex     sync.Mutex
	workloads map[objectKey]*tracked
}

// tracked is what is kept of a workload between assessments. It is replaced, never changed.
type tracked struct {
	ref events.ObjectRef
	// policy is the name of its FailurePolicy.
	policy string
	memory memory
	last   decision
	// holds is what its pods have reserved on nodes while it is stuck.
	holds corev1.ResourceList
	// found holds the ConfigMaps and Secrets that signals call missing, and when each was found to exist.
	found map[configRef]time.Time
}

// New adds a Tracker to a service.
func New(ctx context.Context, runtime *service.Runtime, options Options) (*Tracker, error) {
	t := &Tracker{
		enforce: options.Enforce, cache: runtime.Manager.GetCache(), api: runtime.Manager.GetAPIReader(), bus: runtime.Bus, log: runtime.Log,
		evidence: newEvidence(), hearing: newHearing(), breaker: newBreaker(options.Breaker), wakers: &wakers{},
		workloads: map[objectKey]*tracked{},
	}
	t.metrics = newMetrics(runtime.Metrics, t)
	t.policies = newPolicies(runtime.Manager, options.ClusterRules, t.wakeUsersOf)
	if err := t.policies.watchIfInstalled(ctx); err != nil {
		return nil, err
	}
	if err := t.watchObjects(ctx, runtime.Manager.GetCache()); err != nil {
		return nil, err
	}
	return t, runtime.Manager.Add(t)
}

// Assess returns the state of a workload's incidents. It can be repeated if the caller fails to store the result.
func (t *Tracker) Assess(ctx context.Context, workload Workload, now time.Time) Assessment {
	previous := t.lookUp(refOf(workload.Object))
	current := &tracked{ref: refOf(workload.Object), policy: policyNameOf(workload.Object), memory: previous.memory, last: previous.last, found: previous.found}
	// From here on, an edit of the policy wakes the workload.
	t.keep(current)

	policy, notice, err := t.policies.of(ctx, workload.Object)
	s := &situation{Workload: workload, now: now, policy: policy, enforce: t.enforce, cannotLook: !t.RunsJobs()}
	if err == nil {
		err = t.gather(ctx, s)
	}
	if err != nil {
		t.log.Warn("incidents were not assessed", "namespace", current.ref.Namespace, "name", current.ref.Name, "error", err)
	}
	if err != nil || len(workload.Open) > 0 && !t.hearing.isCurrent() {
		return Assessment{Open: workload.Open, Policy: policy, Enforce: t.enforce, Notice: notice, WakeAt: now.Add(time.Second)}
	}

	next := *current
	next.last, next.memory, next.found = t.decide(ctx, s, current)
	next.last.doubted = nil
	next.last.Notice, next.holds = notice, heldBy(workload.Pods, next.last.Open)
	t.keep(&next)
	t.followUp(&next, previous, s)
	return next.last.Assessment
}

func (t *Tracker) decide(ctx context.Context, s *situation, known *tracked) (decision, memory, map[configRef]time.Time) {
	s.found = known.found
	result, remembered := assess(s, known.memory)
	if found, news := t.lookForMissing(ctx, s, result.doubted); news {
		s.found = found
		result, remembered = assess(s, known.memory)
	}
	return result, remembered, s.found
}

func (t *Tracker) followUp(current, previous *tracked, s *situation) {
	if current.last.awaitsHeartbeat && !t.hearing.await(current.ref, s.heard) {
		t.wakers.wake(current.ref)
	}
	t.wakers.wake(t.breaker.report(current.ref, current.last.threats, s.now)...)
	t.metrics.count(current.last, previous.last)
}

// gather reads the evidence about a workload's pods, and the objects against which to check it.
func (t *Tracker) gather(ctx context.Context, s *situation) error {
	// The heartbeat is read first: all that it vouches for must be among the traces.
	s.heard, s.listeningSince = t.hearing.of(s.Object.GetNamespace())
	s.listeningSince = latest(s.listeningSince, t.evidence.lastOverflow())
	s.outage = func(scope string) outage { return t.breaker.outage(scope, s.now) }
	s.traces, s.claims, s.nodes = map[objectKey][]trace{}, map[string]*corev1.PersistentVolumeClaim{}, map[string]*corev1.Node{}
	// Part of a replay would show trouble without the progress that ended it.
	current := t.hearing.isCurrent()
	recall := func(object client.Object) {
		key := objectKey{object.GetNamespace(), object.GetUID()}
		if traces := t.evidence.about(key); current && traces != nil {
			s.traces[key] = traces
		}
	}
	for _, pod := range s.Pods {
		recall(pod)
		if pod.Spec.NodeName != "" {
			if err := readOnce(ctx, t.cache, client.ObjectKey{Name: pod.Spec.NodeName}, s.nodes); err != nil {
				return err
			}
		}
		if pod.Status.Phase != corev1.PodPending {
			continue
		}
		for _, name := range diagnosis.ClaimNames(pod) {
			if err := readOnce(ctx, t.cache, client.ObjectKey{Namespace: pod.Namespace, Name: name}, s.claims); err != nil {
				return err
			}
			if claim := s.claims[name]; claim != nil {
				recall(claim)
			}
		}
	}
	return nil
}

// readOnce puts a cached object, or nil if there is none, under its name in objects. The object must not be changed.
func readOnce[T any, P interface {
	*T
	client.Object
}](ctx context.Context, cache client.Reader, key client.ObjectKey, objects map[string]P) error {
	if _, read := objects[key.Name]; read {
		return nil
	}
	object := P(new(T))
	err := cache.Get(ctx, key, object, client.UnsafeDisableDeepCopy)
	if err != nil {
		object = nil
	}
	objects[key.Name] = object
	return client.IgnoreNotFound(err)
}

// Forget drops what is remembered of a Volcano Job that has ended or gone.
func (t *Tracker) Forget(uid types.UID) {
	t.forget(objectKey{uid: uid})
}

// ForgetOther is Forget for any other workload.
func (t *Tracker) ForgetOther(workload events.ObjectRef) {
	t.forget(t.keyOf(workload))
}

func (t *Tracker) forget(key objectKey) {
	t.mutex.Lock()
	known := t.workloads[key]
	delete(t.workloads, key)
	t.mutex.Unlock()
	if known != nil {
		t.breaker.report(known.ref, nil, time.Now())
		t.hearing.forget(known.ref)
	}
}

// keyOf trusts the UID of a Job that was read from the API. Any other comes from an owner reference, which anyone can write.
func (t *Tracker) keyOf(workload events.ObjectRef) objectKey {
	if t.RunsJobs() && IsVolcanoJob(workload) {
		return objectKey{uid: types.UID(workload.UID)}
	}
	return keyOf(workload)
}

// LastRefusal returns the latest report by a workload's controller that it could not create a pod, and when that was.
func (t *Tracker) LastRefusal(workload events.ObjectRef) (message string, at time.Time) {
	for _, heard := range t.evidence.about(keyOf(workload)) {
		if heard.Reason == reasonRefused && (message == "" || heard.last.After(at)) {
			message, at = heard.Message, heard.last
		}
	}
	return message, at
}

func (t *Tracker) lookUp(workload events.ObjectRef) *tracked {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if known := t.workloads[t.keyOf(workload)]; known != nil {
		return known
	}
	return &tracked{}
}

func (t *Tracker) keep(workload *tracked) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.workloads[t.keyOf(workload.ref)] = workload
}

// each calls visit for every workload, under the lock.
func (t *Tracker) each(visit func(*tracked)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, workload := range t.workloads {
		visit(workload)
	}
}

func (t *Tracker) wakeUsersOf(policy client.ObjectKey) {
	t.each(func(workload *tracked) {
		if workload.ref.Namespace == policy.Namespace && workload.policy == policy.Name {
			t.wakers.wake(workload.ref)
		}
	})
}
