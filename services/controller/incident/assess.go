package incident

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// A change of detail is stored once it has held for settleTime, or has been pending for maxDraftAge.
const (
	settleTime    = 2 * time.Second
	maxPendingAge = 15 * time.Second
)

// Decision is an assessment, with what the Tracker needs to follow it up.
type Decision struct {
	Assessment
	// AwaitsHeartbeat is true when a verdict needs only a newer heartbeat.
	AwaitsHeartbeat bool
	// ConfirmStallAt is set when a verdict needs only a read of every log after this time.
	ConfirmStallAt time.Time
	// PendingFailures are the open incidents that will fail the workload.
	PendingFailures []PendingFailure
	// ToLookUp are the objects to look for in the API server before their absence is believed.
	ToLookUp []MissingObject
}

type assessor struct {
	*Situation
	last, next Memory
	result     Decision
}

// Assess decides a workload's incidents. It does no I/O and changes neither argument.
func Assess(s *Situation, last Memory) (Decision, Memory) {
	a := &assessor{Situation: s, last: last, next: last.next(s.Now)}
	a.result.Policy, a.result.Enforce = s.Policy, s.Enforce
	byCause := a.shownProblems()
	for _, stored := range s.Open {
		if byCause[diagnosis.Cause(stored.Cause)] == nil {
			a.announce(events.Resolved, stored)
			a.result.Changes[len(a.result.Changes)-1].Data.Interrupted = a.interrupted(stored)
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		a.decide(byCause[cause])
	}
	slices.SortStableFunc(a.result.Verdicts, func(x, y Verdict) int {
		return ordering.Bools(y.Action == basalt.ActionFail, x.Action == basalt.ActionFail)
	})
	return a.result, a.next
}

// interrupted reports whether an incident is over only because the pods that had it were stopped.
func (a *assessor) interrupted(stored basalt.Incident) bool {
	switch {
	case stored.Cause == string(diagnosis.PodStuckTerminating):
		// A pod that goes is the very thing that was waited for.
		return false
	case stored.Pod == "" && stored.Pods == 0:
		return a.Queued
	}
	return !slices.ContainsFunc(a.Pods, func(pod *corev1.Pod) bool {
		return (stored.Pod == "" || pod.Name == stored.Pod) && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed
	})
}

// shownProblems runs the clocks, and groups the problems that are worth an incident by cause.
func (a *assessor) shownProblems() map[diagnosis.Cause][]*problem {
	byCause := map[diagnosis.Cause][]*problem{}
	for _, p := range a.problems() {
		if a.alreadyJudged(p) {
			continue
		}
		if p.Cause == diagnosis.PodStuckTerminating && a.Now.Before(p.pod.DeletionTimestamp.Time) {
			a.result.WakeBy(p.pod.DeletionTimestamp.Time)
			continue
		}
		a.startClock(p)
		if shownAt := p.since.Add(p.grace); p.grace > 0 && a.Now.Before(shownAt) {
			a.result.WakeBy(shownAt)
			continue
		}
		byCause[p.Cause] = append(byCause[p.Cause], p)
	}
	return byCause
}

// decide turns the problems of one cause into an open incident or a verdict.
func (a *assessor) decide(problems []*problem) {
	stored := a.stored(problems[0].Cause)
	slices.SortFunc(problems, a.byUrgency(stored))
	lead := problems[0]
	incident := a.describe(problems, stored)
	if lead.Cause == diagnosis.ConfigMissingObject && (lead.paused != "" || incident.Deadline != nil && !a.Now.Before(lead.deadline())) {
		a.result.ToLookUp = missingObjects(problems)
	}
	if incident.Deadline != nil {
		held, verdict := a.judge(problems, incident, stored)
		if verdict != nil {
			a.deliver(*verdict, stored)
			return
		}
		incident.SetHold(held.reason, held.detail)
	}
	switch {
	case stored == nil:
		a.announce(events.Opened, incident)
	case HasExpired(incident) && !HasExpired(*stored):
		a.announce(events.Expired, incident)
	case lead.restored:
		incident.Pods = max(incident.Pods, stored.Pods)
		fallthrough
	default:
		incident = a.debounce(incident, *stored)
	}
	if incident.Action == basalt.ActionFail && !HasExpired(incident) {
		a.result.PendingFailures = append(a.result.PendingFailures, pendingFailureOf(lead, a.Object.GetNamespace()))
	}
	a.result.Open = append(a.result.Open, incident)
}

// byUrgency puts first the problem whose action is due first. Among equals it keeps the pod that is shown.
func (a *assessor) byUrgency(stored *basalt.Incident) func(x, y *problem) int {
	overdueButPaused := func(p *problem) bool { return p.paused != "" && !a.Now.Before(p.deadline()) }
	onShow := func(p *problem) bool { return stored != nil && stored.Pod == p.podName() }
	return func(x, y *problem) int {
		// The rest is dear, and a large gang has thousands of problems.
		if order := cmp.Or(
			ordering.Bools(x.rule.Action == basalt.ActionWait, y.rule.Action == basalt.ActionWait),
			ordering.Bools(overdueButPaused(x), overdueButPaused(y)),
			x.deadline().Compare(y.deadline()),
		); order != 0 {
			return order
		}
		return cmp.Or(
			ordering.Bools(onShow(y), onShow(x)),
			strings.Compare(x.podName(), y.podName()),
			strings.Compare(x.Container, y.Container),
		)
	}
}

func (a *assessor) describe(problems []*problem, stored *basalt.Incident) basalt.Incident {
	lead := problems[0]
	incident := basalt.Incident{
		Cause: string(lead.Cause), Class: string(lead.Class), Reason: lead.Reason, Message: a.message(lead, lead.Report),
		Evidence: a.evidence(lead, lead.Report), Pods: int32(len(podsOf(problems))), Pod: lead.podName(),
		Since: metav1.NewTime(lead.since), Action: lead.rule.Action, Rule: lead.rule.Source,
	}
	if lead.rule.Action != basalt.ActionWait {
		incident.Deadline = new(metav1.NewTime(lead.deadline()))
	}
	if stored != nil && a.stillSays(lead, stored.Message) {
		incident.Reason, incident.Message, incident.Evidence = stored.Reason, stored.Message, stored.Evidence
	}
	return incident
}

// pendingChange is an incident that differs from the stored one, its base, only in detail.
type pendingChange struct {
	base, incident  basalt.Incident
	began, modified time.Time
}

// debounce holds back changes of detail, so that a thousand pods that join an incident one by one cause a few writes.
func (a *assessor) debounce(incident, stored basalt.Incident) basalt.Incident {
	if equality.Semantic.DeepEqual(incident, stored) {
		return stored
	}
	if incident.Action != stored.Action || incident.Rule != stored.Rule || incident.Held != stored.Held || timeoutOf(incident) != timeoutOf(stored) {
		return incident
	}
	cause := diagnosis.Cause(incident.Cause)
	pending, ok := a.last.pendingChanges[cause]
	if !ok || !equality.Semantic.DeepEqual(pending.base, stored) {
		pending = pendingChange{base: stored, began: a.Now}
	}
	if !equality.Semantic.DeepEqual(pending.incident, incident) {
		pending.incident, pending.modified = incident, a.Now
	}
	a.next.pendingChanges[cause] = pending
	if ready := pending.modified.Add(settleTime); a.Now.Before(ready) && a.Now.Sub(pending.began) < maxPendingAge {
		a.result.WakeBy(ready)
		return stored
	}
	return incident
}

func timeoutOf(incident basalt.Incident) time.Duration {
	if incident.Deadline == nil {
		return 0
	}
	return incident.Deadline.Sub(incident.Since.Time)
}

func (a *assessor) announce(verb events.Verb, incident basalt.Incident) {
	a.result.Changes = append(a.result.Changes, ChangeOf(verb, RefOf(a.Object), incident))
}
