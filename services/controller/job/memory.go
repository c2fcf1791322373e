package job

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/inquiry"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
)

// expectationTTL is how long a write is trusted to show up in the cache before it is made again.
const expectationTTL = 30 * time.Second

// memory is what this process knows of a job beyond the caches. Losing it costs a few requests and changes no outcome.
// The work queue gives a job to one worker at a time, so it needs no lock.
type memory struct {
	uid types.UID
	// confirmed is true once the status in hand is known to be the latest. Only the leader writes it, so it stays so.
	confirmed bool
	// written is the last status written, until the cache has it.
	written *batch.Job
	wroteAt time.Time

	// blocked is the refusal that the last work met, and retryAt is when to try again.
	blocked      *batch.Blocker
	blockedKnown bool
	blockedSince time.Time
	retryAt      time.Time

	// created holds when each pod or PodGroup was made, by name, until the cache has it.
	created map[string]time.Time
	// changed holds the version that each object had when it was last written to, until the cache has a newer one.
	changed map[types.UID]string
	// repeatDeleteAt holds the pods whose delete may have been interrupted.
	repeatDeleteAt map[types.UID]time.Time

	dryRuns dryRuns
	// placeholdersAt is when placeholders may be tried again after a refusal.
	placeholdersAt time.Time

	inquiry inquiry.Memory
	// keptAttempt is the latest attempt whose logs have been kept, or are being.
	keptAttempt int32

	group   groupSpec
	objects pluginObjects
	// doomedClaims are those of the job's claims whose deletion has been reported.
	doomedClaims   []types.UID
	objectsDeleted bool
}

// memoryOf returns what is known of the job with this name and UID. An empty UID means that there is no such job.
func (r *reconciler) memoryOf(key types.NamespacedName, uid types.UID) *memory {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if known := r.memories[key]; known != nil {
		if known.uid == uid {
			return known
		}
		delete(r.memories, key)
		r.tracker.Forget(known.uid)
		r.sender.Forget(known.uid)
	}
	fresh := &memory{uid: uid}
	if uid != "" {
		r.memories[key] = fresh
	}
	return fresh
}

// latest returns the cached job, with this process's own last status if the cache is behind it.
func (m *memory) latest(cached *batch.Job) *batch.Job {
	if m.written != nil && compareVersions(cached.ResourceVersion, m.written.ResourceVersion) < 0 {
		cached.ResourceVersion, cached.Status = m.written.ResourceVersion, m.written.Status
	} else {
		m.written = nil
	}
	if !m.blockedKnown {
		m.blocked, m.blockedKnown = cached.Status.Blocked, true
	}
	return cached
}

func (m *memory) wrote(job *batch.Job, now time.Time) {
	m.written, m.wroteAt, m.confirmed = job, now, true
}

// expectRoom starts the back-off of a refusal afresh when a pod is let go, since the next trial can have its quota.
func (m *memory) expectRoom(changes []lifecycle.PodChange, now time.Time) {
	if m.blocked == nil || !slices.ContainsFunc(changes, func(change lifecycle.PodChange) bool { return change.Release }) {
		return
	}
	m.blockedSince = now
	if soon := now.Add(minRefusedRetry); m.retryAt.After(soon) {
		m.retryAt = soon
	}
}

func (m *memory) expect(name string, now time.Time) {
	if m.created == nil {
		m.created = map[string]time.Time{}
	}
	m.created[name] = now
}

// expects reports whether an object of this name was made a moment ago and has yet to be seen.
func (m *memory) expects(name string, now time.Time) bool {
	at, made := m.created[name]
	return made && now.Sub(at) < expectationTTL
}

// sees takes in what the caches hold, and drops the expectations that they have met.
func (m *memory) sees(seen observed) {
	if len(m.created) == 0 {
		m.created = nil
		return
	}
	for _, pod := range slices.Concat(seen.pods, seen.placeholders) {
		delete(m.created, pod.Name)
	}
	if seen.group != nil {
		delete(m.created, seen.group.Name)
	}
}
