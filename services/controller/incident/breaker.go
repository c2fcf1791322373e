package incident

import (
	"time"

	"github.com/distribution/reference"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/pkg/events"
)

// holdAfterOutage keeps a job held after the outage has shrunk. The kubelet may take five minutes to try again.
const holdAfterOutage = 6 * time.Minute

// BreakerOptions configure the breaker against mass failure.
type BreakerOptions struct {
	// Threshold is how many unrelated jobs make an outage. Zero turns the breaker off.
	Threshold int
	// Window is how near a deadline must be for its job to count.
	Window time.Duration
	// Hold is the longest that a job is kept beyond its deadline.
	Hold time.Duration
}

// PendingFailure is an open incident that will fail its workload.
type PendingFailure struct {
	// scope is what an outage would be confined to: the cause and, for an image, its registry.
	scope string
	// group is shared by the jobs that one mistake could explain. They count as one.
	group string
	// credentials is true for a cause that affects jobs which were written correctly.
	credentials bool
	deadline    time.Time
}

// pendingFailureOf takes all jobs of a namespace as one group, since one team can get many names wrong at once.
// Refused credentials are the exception: one pull Secret serves a namespace's many images.
func pendingFailureOf(p *problem, namespace string) PendingFailure {
	found := PendingFailure{scope: scopeOf(p), group: namespace, deadline: p.deadline()}
	if p.Cause == diagnosis.ImageAccessDenied {
		found.credentials = true
		if image, err := reference.ParseNormalizedNamed(imageOf(p)); err == nil {
			found.group += " " + image.Name()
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

// Outage is the breaker's view of one scope.
type Outage struct {
	active bool
	// heldUntil is when jobs that are already held are let go, unless the outage is active by then.
	heldUntil time.Time
	maxHold   time.Duration
}

// Breaker notices when one cause is about to fail many unrelated workloads. It is not safe for concurrent use.
type Breaker struct {
	options BreakerOptions

	byWorkload map[events.ObjectRef][]PendingFailure
	scopes     map[string]*scopeState
	// began stands in for the last outage after a restart, so that stored holds last until every workload has been assessed.
	began time.Time
}

type scopeState struct {
	deadlines   map[string]map[events.ObjectRef]time.Time
	credentials bool
	active      bool
	lastActive  time.Time
}

// NewBreaker returns a breaker that knows of no workload.
func NewBreaker(options BreakerOptions) *Breaker {
	return &Breaker{options: options, byWorkload: map[events.ObjectRef][]PendingFailure{}, scopes: map[string]*scopeState{}}
}

// Record replaces a workload's pending failures. It returns the workloads of any outage that has just begun.
func (b *Breaker) Record(workload events.ObjectRef, failures []PendingFailure, now time.Time) []events.ObjectRef {
	if b.options.Threshold == 0 {
		return nil
	}
	previous := b.byWorkload[workload]
	for _, old := range previous {
		deadlines := b.scopes[old.scope].deadlines
		if delete(deadlines[old.group], workload); len(deadlines[old.group]) == 0 {
			delete(deadlines, old.group)
		}
	}
	delete(b.byWorkload, workload)
	var affected []events.ObjectRef
	for _, failure := range failures {
		b.byWorkload[workload] = failures
		affected = append(affected, b.count(workload, failure, now)...)
	}
	for _, old := range previous {
		if len(b.scopes[old.scope].deadlines) == 0 {
			delete(b.scopes, old.scope)
		}
	}
	return affected
}

func (b *Breaker) count(workload events.ObjectRef, failure PendingFailure, now time.Time) []events.ObjectRef {
	scope := b.scopes[failure.scope]
	if scope == nil {
		scope = &scopeState{deadlines: map[string]map[events.ObjectRef]time.Time{}, credentials: failure.credentials}
		b.scopes[failure.scope] = scope
	}
	if scope.deadlines[failure.group] == nil {
		scope.deadlines[failure.group] = map[events.ObjectRef]time.Time{}
	}
	scope.deadlines[failure.group][workload] = failure.deadline

	wasActive := scope.active
	if scope.active = b.isOutage(scope, now); !scope.active || wasActive {
		return nil
	}
	var affected []events.ObjectRef
	for _, group := range scope.deadlines {
		for member := range group {
			affected = append(affected, member)
		}
	}
	return affected
}

func (b *Breaker) isOutage(scope *scopeState, now time.Time) bool {
	// Anyone can misspell an image or a claim, so it takes twice as many to rule out chance.
	missing := 2 * b.options.Threshold
	if scope.credentials {
		missing = b.options.Threshold
	}
	for _, group := range scope.deadlines {
		for _, deadline := range group {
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

// Outage returns the state of a scope.
func (b *Breaker) Outage(name string, now time.Time) Outage {
	if b.options.Threshold == 0 {
		return Outage{}
	}
	if b.began.IsZero() {
		b.began = now
	}
	state := Outage{heldUntil: b.began.Add(holdAfterOutage), maxHold: b.options.Hold}
	if scope := b.scopes[name]; scope != nil {
		state.active = b.isOutage(scope, now)
		state.heldUntil = ordering.Latest(b.began, scope.lastActive).Add(holdAfterOutage)
	}
	return state
}
