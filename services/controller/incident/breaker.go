package incident

import (
	"sync"
	"time"

	"github.com/distribution/reference"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/pkg/events"
)

// linger keeps a job held after the outage has shrunk. The kubelet may take five minutes to try again.
const linger = 6 * time.Minute

// BreakerOptions configure the breaker against mass failure.
type BreakerOptions struct {
	// Threshold is how many unrelated jobs make an outage. Zero turns the breaker off.
	Threshold int
	// Window is how near a deadline must be for its job to count.
	Window time.Duration
	// Hold is the longest that a job is kept beyond its deadline.
	Hold time.Duration
}

// threat is an open incident that will fail its workload.
type threat struct {
	// scope is what an outage would be confined to: the cause and, for an image, its registry.
	scope string
	// kin is shared by the jobs that one mistake could explain. They count as one.
	kin string
	// credentials is true for a cause that strikes jobs which were written correctly.
	credentials bool
	deadline    time.Time
}

// threatOf takes all jobs of a namespace as kin, since one team can get many names wrong at once.
// Refused credentials are the exception: one pull Secret serves a namespace's many images.
func threatOf(p *problem, namespace string) threat {
	found := threat{scope: scopeOf(p), kin: namespace, deadline: p.deadline()}
	if p.Cause == diagnosis.ImageAccessDenied {
		found.credentials = true
		if image, err := reference.ParseNormalizedNamed(imageOf(p)); err == nil {
			found.kin += " " + image.Name()
		}
	}
	return found
}

func scopeOf(p *problem) string {
	if p.stage == stageImage {
		if image, err := reference.ParseNormalizedNamed(imageOf(p)); err == nil {
			return string(p.Cause) + " at " + reference.Domain(image)
		}
	}
	return string(p.Cause)
}

// outage is the breaker's view of one scope.
type outage struct {
	active bool
	// lingersUntil is when jobs that are already held are let go, unless the outage is active by then.
	lingersUntil time.Time
	maxHold      time.Duration
}

// breaker notices when one cause is about to fail many unrelated workloads. It is safe for concurrent use.
type breaker struct {
	options BreakerOptions

	mutex      sync.Mutex
	byWorkload map[events.ObjectRef][]threat
	scopes     map[string]*census
	// began stands in for the last outage after a restart, so that stored holds last until the census is complete.
	began time.Time
}

type census struct {
	deadlines   map[string]map[events.ObjectRef]time.Time
	credentials bool
	active      bool
	lastActive  time.Time
}

func newBreaker(options BreakerOptions) *breaker {
	return &breaker{options: options, byWorkload: map[events.ObjectRef][]threat{}, scopes: map[string]*census{}}
}

// report replaces a workload's threats. It returns the workloads of any outage that has just begun.
func (b *breaker) report(workload events.ObjectRef, threats []threat, now time.Time) []events.ObjectRef {
	if b.options.Threshold == 0 {
		return nil
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	previous := b.byWorkload[workload]
	for _, old := range previous {
		deadlines := b.scopes[old.scope].deadlines
		if delete(deadlines[old.kin], workload); len(deadlines[old.kin]) == 0 {
			delete(deadlines, old.kin)
		}
	}
	delete(b.byWorkload, workload)
	var struck []events.ObjectRef
	for _, t := range threats {
		b.byWorkload[workload] = threats
		struck = append(struck, b.count(workload, t, now)...)
	}
	for _, old := range previous {
		if len(b.scopes[old.scope].deadlines) == 0 {
			delete(b.scopes, old.scope)
		}
	}
	return struck
}

func (b *breaker) count(workload events.ObjectRef, t threat, now time.Time) []events.ObjectRef {
	scope := b.scopes[t.scope]
	if scope == nil {
		scope = &census{deadlines: map[string]map[events.ObjectRef]time.Time{}, credentials: t.credentials}
		b.scopes[t.scope] = scope
	}
	if scope.deadlines[t.kin] == nil {
		scope.deadlines[t.kin] = map[events.ObjectRef]time.Time{}
	}
	scope.deadlines[t.kin][workload] = t.deadline

	wasActive := scope.active
	if scope.active = b.isOutage(scope, now); !scope.active || wasActive {
		return nil
	}
	var struck []events.ObjectRef
	for _, kin := range scope.deadlines {
		for member := range kin {
			struck = append(struck, member)
		}
	}
	return struck
}

func (b *breaker) isOutage(scope *census, now time.Time) bool {
	// Anyone can misspell an image or a claim, so it takes twice as many to rule out chance.
	missing := 2 * b.options.Threshold
	if scope.credentials {
		missing = b.options.Threshold
	}
	for _, kin := range scope.deadlines {
		for _, deadline := range kin {
			if deadline.Sub(now) <= b.options.Window {
				missing--
				break
			}
		}
		if missing == 0 {
			scope.lastActive = now
			return true
		}
	}
	return false
}

// outage returns the state of a scope.
func (b *breaker) outage(name string, now time.Time) outage {
	if b.options.Threshold == 0 {
		return outage{}
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.began.IsZero() {
		b.began = now
	}
	state := outage{lingersUntil: b.began.Add(linger), maxHold: b.options.Hold}
	if scope := b.scopes[name]; scope != nil {
		state.active = b.isOutage(scope, now)
		state.lingersUntil = latest(b.began, scope.lastActive).Add(linger)
	}
	return state
}
