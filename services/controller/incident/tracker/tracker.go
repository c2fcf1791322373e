// Package tracker is the shell around package incident. It listens to the bus, reads the caches,
// remembers each workload between assessments, and keeps the metrics.
package tracker

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/diagnosis/nodehealth"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/controller/incident"
	"github.com/basalt-sh/basalt/services/controller/podlogs"
)

// Options configure a Tracker.
type Options struct {
	// Enforce false reports incidents and gives no verdict.
	Enforce bool
	Breaker incident.BreakerOptions
	// Logs is nil if logs may not be read.
	Logs   *podlogs.Reader
	Health nodehealth.Table
}

// Tracker listens to eventwatch, assesses workloads on request, and wakes their controllers when it is worth asking again.
// It is safe for concurrent use, as long as each workload is assessed by one goroutine at a time.
type Tracker struct {
	enforce    bool
	cache      client.Reader
	api        client.Reader
	bus        *events.Client
	log        *slog.Logger
	evidence   *evidence
	heartbeats *heartbeats
	policies   *policies
	queues     *queues
	stalls     *stalls
	metrics    *metrics
	health     health

	mutex     sync.Mutex
	workloads map[incident.ObjectKey]*tracked
	breaker   *incident.Breaker
}

// tracked is what is kept of a workload between assessments. It is replaced, never changed.
type tracked struct {
	ref events.ObjectRef
	// policy is the name of its FailurePolicy.
	policy string
	memory incident.Memory
	last   incident.Decision
	// holds is what its pods have reserved on nodes while it is stuck.
	holds *holding
	// found holds the ConfigMaps and Secrets that signals call missing, and when each was found to exist.
	found map[incident.ConfigRef]time.Time
}

// New adds a Tracker to a service.
func New(ctx context.Context, runtime *service.Runtime, options Options) (*Tracker, error) {
	t := &Tracker{
		enforce: options.Enforce, cache: runtime.Manager.GetCache(), api: runtime.Manager.GetAPIReader(), bus: runtime.Bus, log: runtime.Log,
		evidence: newEvidence(), heartbeats: newHeartbeats(), breaker: incident.NewBreaker(options.Breaker), queues: &queues{},
		health: health{table: options.Health}, workloads: map[incident.ObjectKey]*tracked{},
	}
	t.stalls = newStalls(ctx, options.Logs, t.log, t.queues.wake)
	t.metrics = newMetrics(runtime.Metrics, t)
	t.policies = newPolicies(runtime.Manager, t.wakeUsersOf)
	if err := t.policies.watchIfInstalled(ctx); err != nil {
		return nil, err
	}
	if err := t.watchObjects(ctx, runtime.Manager.GetCache()); err != nil {
		return nil, err
	}
	if err := t.watchHealth(ctx, runtime.Manager.GetCache()); err != nil {
		return nil, err
	}
	return t, runtime.Manager.Add(t)
}

// Assess returns the state of a workload's incidents. It can be repeated if the caller fails to store the result.
func (t *Tracker) Assess(ctx context.Context, workload incident.Workload, now time.Time) incident.Assessment {
	previous := t.lookUp(incident.RefOf(workload.Object))
	current := &tracked{ref: incident.RefOf(workload.Object), policy: policyNameOf(workload.Object), memory: previous.memory, last: previous.last, found: previous.found}
	// From here on, an edit of the policy wakes the workload.
	t.keep(current)

	policy, notice, err := t.policies.of(ctx, workload.Object)
	s := &incident.Situation{Workload: workload, Now: now, Policy: policy, Enforce: t.enforce, CannotLook: !t.RunsJobs(), Health: t.health.table}
	if err == nil {
		err = t.gather(ctx, s)
	}
	if workload.Running && policy.Stall() != nil && t.stalls.reader == nil {
		notice = cmp.Or(notice, noLogsNotice)
	}
	if err != nil {
		t.log.Warn("incidents were not assessed", "namespace", current.ref.Namespace, "name", current.ref.Name, "error", err)
	}
	if err != nil || len(workload.Open) > 0 && !t.heartbeats.isCurrent() {
		return incident.Assessment{Open: workload.Open, Policy: policy, Enforce: t.enforce, Notice: notice, WakeAt: now.Add(time.Second)}
	}

	next := *current
	next.last, next.memory, next.found = t.decide(ctx, s, current)
	next.last.ToLookUp = nil
	next.last.Notice, next.holds = notice, holdingOf(workload.Pods, next.last.Open)
	t.keep(&next)
	t.followUp(&next, previous, s)
	return next.last.Assessment
}

func (t *Tracker) decide(ctx context.Context, s *incident.Situation, known *tracked) (incident.Decision, incident.Memory, map[incident.ConfigRef]time.Time) {
	s.Found = known.found
	result, remembered := incident.Assess(s, known.memory)
	if found, news := t.lookForMissing(ctx, s, result.ToLookUp); news {
		s.Found = found
		result, remembered = incident.Assess(s, known.memory)
	}
	return result, remembered, s.Found
}

func (t *Tracker) followUp(current, previous *tracked, s *incident.Situation) {
	if current.last.AwaitsHeartbeat && !t.heartbeats.await(current.ref, s.HeardUpTo) {
		t.queues.wake(current.ref)
	}
	if at := current.last.ConfirmStallAt; !at.IsZero() {
		t.stalls.confirm(watchID(current.ref), at)
	}
	t.queues.wake(t.recordFailures(current.ref, current.last.PendingFailures, s.Now)...)
	t.metrics.count(current.last, previous.last)
}

// recordFailures tells the breaker of a workload's pending failures, and returns the workloads of any outage that has just begun.
func (t *Tracker) recordFailures(workload events.ObjectRef, failures []incident.PendingFailure, now time.Time) []events.ObjectRef {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.breaker.Record(workload, failures, now)
}

// gather reads the evidence about a workload's pods, and the objects against which to check it.
func (t *Tracker) gather(ctx context.Context, s *incident.Situation) error {
	// The heartbeat is read first: all that it vouches for must be among the reports.
	s.HeardUpTo, s.ListeningSince = t.heartbeats.of(s.Object.GetNamespace())
	s.ListeningSince = ordering.Latest(s.ListeningSince, t.evidence.lastOverflow())
	s.Outage = func(scope string) incident.Outage {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		return t.breaker.Outage(scope, s.Now)
	}
	t.stalls.follow(s)
	s.Reports, s.Claims, s.Nodes = map[incident.ObjectKey]incident.Reports{}, map[string]*corev1.PersistentVolumeClaim{}, map[string]*corev1.Node{}
	// Part of a replay would show trouble without the progress that ended it.
	current := t.heartbeats.isCurrent()
	recall := func(object client.Object) {
		key := incident.ObjectKey{Namespace: object.GetNamespace(), UID: object.GetUID()}
		if reports := t.evidence.about(key); current && reports != nil {
			s.Reports[key] = reports
		}
	}
	for _, pod := range s.Pods {
		recall(pod)
		if pod.Spec.NodeName != "" {
			if err := readOnce(ctx, t.cache, client.ObjectKey{Name: pod.Spec.NodeName}, s.Nodes); err != nil {
				return err
			}
		}
		if pod.Status.Phase != corev1.PodPending {
			continue
		}
		for _, name := range diagnosis.ClaimNames(pod) {
			if err := readOnce(ctx, t.cache, client.ObjectKey{Namespace: pod.Namespace, Name: name}, s.Claims); err != nil {
				return err
			}
			if claim := s.Claims[name]; claim != nil {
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
	t.forget(incident.ObjectKey{UID: uid})
}

// ForgetOther is Forget for any other workload.
func (t *Tracker) ForgetOther(workload events.ObjectRef) {
	t.forget(t.workloadKey(workload))
}

func (t *Tracker) forget(key incident.ObjectKey) {
	t.mutex.Lock()
	known := t.workloads[key]
	delete(t.workloads, key)
	t.mutex.Unlock()
	if known != nil {
		t.recordFailures(known.ref, nil, time.Now())
		t.heartbeats.forget(known.ref)
		t.stalls.forget(watchID(known.ref))
		t.metrics.abandon(known.last.Open)
	}
}

// workloadKey trusts the UID of a Job that was read from the API. Any other comes from an owner reference, which anyone can write.
func (t *Tracker) workloadKey(workload events.ObjectRef) incident.ObjectKey {
	if t.RunsJobs() && incident.IsVolcanoJob(workload) {
		return incident.ObjectKey{UID: types.UID(workload.UID)}
	}
	return incident.KeyOf(workload)
}

// LastRefusal returns the latest report by a workload's controller that it could not create a pod, and when that was.
func (t *Tracker) LastRefusal(workload events.ObjectRef) (message string, at time.Time) {
	return t.evidence.about(incident.KeyOf(workload)).LastRefusal()
}

func (t *Tracker) lookUp(workload events.ObjectRef) *tracked {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if known := t.workloads[t.workloadKey(workload)]; known != nil {
		return known
	}
	return &tracked{}
}

func (t *Tracker) keep(workload *tracked) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.workloads[t.workloadKey(workload.ref)] = workload
}

// each calls visit for every workload, under the lock.
func (t *Tracker) each(visit func(*tracked)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, workload := range t.workloads {
		visit(workload)
	}
}

// SetClusterRules sets the rules that come between a workload's FailurePolicy and the built-in ones, and has every workload assessed again.
func (t *Tracker) SetClusterRules(rules failurepolicy.Layer) {
	t.policies.cluster.Store(&rules)
	t.each(func(workload *tracked) { t.queues.wake(workload.ref) })
}

func (t *Tracker) wakeUsersOf(policy client.ObjectKey) {
	t.each(func(workload *tracked) {
		if workload.ref.Namespace == policy.Namespace && workload.policy == policy.Name {
			t.queues.wake(workload.ref)
		}
	})
}
