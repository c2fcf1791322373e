package incident

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

const (
	// proofWait is how long a heartbeat or a read of the logs may be awaited before the status says so.
	proofWait = 5 * time.Second
	// Pods whose clocks start this close together share one Retry. It waits for the last of them.
	minRetryWindow, maxRetryWindow = 2 * time.Second, time.Minute
)

// HasExpired reports whether an open incident has passed its deadline with its action withheld.
func HasExpired(incident basalt.Incident) bool {
	return incident.Hold() == basalt.HoldNotEnforced
}

// hold says why an action is withheld. The zero value withholds nothing.
type hold struct {
	reason basalt.HoldReason
	detail string
}

// judge returns the verdict on an incident that has a deadline, or else anything that withholds it.
// The problems are in order of urgency.
func (a *assessor) judge(problems []*problem, incident basalt.Incident, stored *basalt.Incident) (hold, *Verdict) {
	lead, together := problems[0], dueTogether(problems)
	withheld := a.withheld(together, incident)
	if stored != nil && HasExpired(*stored) && withheld != "" && !a.Now.Before(lead.deadline()) {
		return hold{basalt.HoldNotEnforced, withheld}, nil
	}
	if held := a.heldForOutage(lead, stored); held != "" {
		return hold{basalt.HoldBreaker, held}, nil
	}
	if dueAt := together[len(together)-1].deadline(); a.Now.Before(dueAt) {
		a.result.WakeBy(dueAt)
		return hold{}, nil
	}
	if lead.paused != "" {
		// Evidence that is overdue does not announce itself.
		a.result.AwaitsHeartbeat = a.result.AwaitsHeartbeat || lead.restored
		a.result.WakeBy(lead.resumeAt)
		return hold{basalt.HoldProgress, lead.paused}, nil
	}
	if until := lead.deadline().Add(min(lead.rule.Timeout, cacheLag)); lead.unverified && lead.last.Before(lead.deadline()) && a.Now.Before(until) {
		// Tries back off by doubling, so the next comes within as long again.
		a.result.WakeBy(until)
		return hold{basalt.HoldProgress, "the missing object may have come since the last try"}, nil
	}
	if stored == nil {
		// Invariant: an incident is on record before anything is done about it.
		a.result.WakeBy(a.Now.Add(time.Second))
		return hold{}, nil
	}
	if held, sure := a.awaitProof(lead.Cause); !sure {
		return held, nil
	}
	if withheld != "" {
		return hold{basalt.HoldNotEnforced, withheld}, nil
	}
	return hold{}, a.verdictOn(together, incident)
}

// dueTogether returns the problems that one verdict covers, the one that is due last at the end.
func dueTogether(problems []*problem) []*problem {
	lead := problems[0]
	until := lead.deadline()
	if lead.rule.Action == basalt.ActionRetry {
		until = until.Add(min(max(lead.rule.Timeout, minRetryWindow), maxRetryWindow))
	}
	together := []*problem{lead}
	for _, p := range problems[1:] {
		if p.rule.Action == lead.rule.Action && p.paused == "" && !p.deadline().After(until) {
			together = append(together, p)
		}
	}
	return together
}

func (a *assessor) withheld(together []*problem, incident basalt.Incident) string {
	if !a.Enforce {
		return "the controller runs with --enforce=false, and acts on no incident"
	}
	if a.Withhold != nil && !a.Now.Before(together[0].deadline()) {
		return a.Withhold(*a.verdictOn(together, incident))
	}
	return ""
}

// awaitProof reports whether all that happened before the verdict fell due is known.
func (a *assessor) awaitProof(cause diagnosis.Cause) (held hold, sure bool) {
	if cause == diagnosis.JobStalled {
		return a.awaitLogs()
	}
	due := a.dueSince(cause)
	if a.HeardUpTo.After(due) {
		return hold{}, true
	}
	a.result.AwaitsHeartbeat = true
	return a.holdIfLate(due, hold{basalt.HoldUnheard, "no deadline expires until it runs, watches this namespace and reaches NATS"}), false
}

// dueSince returns when a verdict fell due. That is after the deadline if a policy edit or the end of a hold brought it.
func (a *assessor) dueSince(cause diagnosis.Cause) time.Time {
	due, waiting := a.last.due[cause]
	if !waiting {
		due = a.Now
	}
	a.next.due[cause] = due
	return due
}

// holdIfLate keeps a short wait for proof out of the status.
func (a *assessor) holdIfLate(due time.Time, held hold) hold {
	if a.Now.Sub(due) < proofWait {
		a.result.WakeBy(due.Add(proofWait))
		return hold{}
	}
	return held
}

func (a *assessor) heldForOutage(lead *problem, stored *basalt.Incident) string {
	if a.Outage == nil || lead.rule.Action != basalt.ActionFail {
		return ""
	}
	scope := scopeOf(lead)
	current := a.Outage(scope)
	until := lead.deadline().Add(current.maxHold)
	wasHeld := stored != nil && stored.Hold() == basalt.HoldBreaker
	if !a.Now.Before(until) || !current.active && (!wasHeld || !a.Now.Before(current.heldUntil)) {
		return ""
	}
	a.result.WakeBy(until)
	a.result.WakeBy(current.heldUntil)
	return fmt.Sprintf("%s affects many unrelated jobs, which points to an outage; the deadline is held until %s at the latest",
		scope, until.UTC().Format(time.RFC3339))
}

func (a *assessor) verdictOn(together []*problem, incident basalt.Incident) *Verdict {
	lead := together[0]
	incident.Reason, incident.Message, incident.Evidence = lead.Reason, a.message(lead, lead.Report), a.evidence(lead, lead.Report)
	verdict := &Verdict{
		Incident: incident, Action: incident.Action, Message: incident.Message, Pods: podsOf(together),
		Force: lead.Cause == diagnosis.PodStuckTerminating,
	}
	if lead.Cause == diagnosis.JobStalled {
		verdict.Idle = a.Now.Sub(a.stallOf(lead.pod).ProgressAt)
	}
	// A job on an unhealthy node may well be running.
	if lead.rule.Timeout > 0 && lead.Cause != diagnosis.NodeUnhealthy {
		verdict.Message = fmt.Sprintf("Stuck for %s. %s", prose.Duration(lead.rule.Timeout), incident.Message)
	}
	return verdict
}

func (a *assessor) deliver(verdict Verdict, stored *basalt.Incident) {
	for _, pod := range verdict.Pods {
		a.next.judged[pod.UID] = judgement{cause: diagnosis.Cause(stored.Cause), since: stored.Since.Time, at: a.Now}
	}
	a.result.Verdicts = append(a.result.Verdicts, verdict)
	if !HasExpired(*stored) {
		a.announce(events.Expired, verdict.Incident)
	}
	// Pods outside the verdict open an incident of their own.
	a.result.WakeBy(a.Now.Add(time.Second))
}

// podsOf returns the distinct pods of some problems, by name.
func podsOf(problems []*problem) []*corev1.Pod {
	pods := make([]*corev1.Pod, 0, len(problems))
	for _, p := range problems {
		if p.pod != nil {
			pods = append(pods, p.pod)
		}
	}
	slices.SortFunc(pods, func(x, y *corev1.Pod) int { return strings.Compare(x.Name, y.Name) })
	return slices.Compact(pods)
}
