package incident

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/ordering"
)

// maxCacheDelay is how long a pod may still look alive in the cache after a verdict removed it.
const maxCacheDelay = 30 * time.Second

// Memory is what one assessment of a workload leaves for the next.
// Losing it can make a verdict later, but not different and never earlier.
type Memory struct {
	// firstAssessed is the time of the first assessment.
	firstAssessed time.Time
	// clocks hold when each pod was first found with each cause.
	clocks map[clockKey]time.Time
	// judged holds the pods of recent verdicts.
	judged map[types.UID]judgement
	// due holds when each incident was first found with nothing but proof between it and its verdict.
	due map[diagnosis.Cause]time.Time
	// pendingChanges hold the changes of detail that are not yet worth a write.
	pendingChanges map[diagnosis.Cause]pendingChange
}

type clockKey struct {
	pod   types.UID
	cause diagnosis.Cause
}

type judgement struct {
	cause     diagnosis.Cause
	since, at time.Time
}

func (p *problem) clockKey(cause diagnosis.Cause) clockKey {
	if p.pod == nil {
		return clockKey{cause: cause}
	}
	return clockKey{p.pod.UID, cause}
}

// next returns an empty memory to fill, with the verdicts whose pods may still be in the cache.
func (m Memory) next(now time.Time) Memory {
	next := Memory{
		firstAssessed: m.firstAssessed, clocks: map[clockKey]time.Time{}, judged: map[types.UID]judgement{},
		due: map[diagnosis.Cause]time.Time{}, pendingChanges: map[diagnosis.Cause]pendingChange{},
	}
	if next.firstAssessed.IsZero() {
		next.firstAssessed = now
	}
	for pod, judged := range m.judged {
		if now.Sub(judged.at) < maxCacheDelay {
			next.judged[pod] = judged
		}
	}
	return next
}

// alreadyJudged reports whether a problem's pod has had a verdict that was stored, so that it must not have another.
func (a *assessor) alreadyJudged(p *problem) bool {
	if p.pod == nil {
		return false
	}
	judged, ok := a.next.judged[p.pod.UID]
	if !ok {
		return false
	}
	if stored := a.stored(judged.cause); stored != nil && stored.Since.Time.Equal(judged.since) {
		return false
	}
	a.result.WakeBy(judged.at.Add(maxCacheDelay))
	return true
}

// startClock sets when a problem's clock started, and keeps running those of the causes that it has displaced:
// a registry that alternates between two errors must not restart them.
func (a *assessor) startClock(p *problem) {
	since, running := a.last.clocks[p.clockKey(p.Cause)]
	if !running {
		since = a.firstSeen(p)
	}
	p.since, a.next.clocks[p.clockKey(p.Cause)] = since, since
	for _, r := range p.related {
		if since, running := a.last.clocks[p.clockKey(r.Cause)]; running {
			a.next.clocks[p.clockKey(r.Cause)] = since
		}
	}
}

// firstSeen is now, by the controller's own clock, unless an incident stored before a restart covers the problem.
func (a *assessor) firstSeen(p *problem) time.Time {
	now := roundUp(a.Now)
	stored := a.stored(p.Cause)
	if stored == nil || stored.Since.After(roundUp(a.next.firstAssessed)) {
		return now
	}
	if p.pod == nil && stored.Pod == "" || p.pod != nil && carries(p.pod, stored) {
		return stored.Since.Time
	}
	if p.pod == nil || p.pod.CreationTimestamp.After(a.next.firstAssessed) {
		return now
	}
	// Only one pod's clock is stored. The others go by their evidence, which cannot put them ahead of that one.
	first := now
	for _, r := range p.related {
		if r.Cause == p.Cause && !r.first.IsZero() && r.first.Before(first) {
			first = r.first.Add(time.Second)
		}
	}
	if first.After(a.next.firstAssessed) {
		return now
	}
	return ordering.Latest(ordering.Latest(first, stored.Since.Time), p.pod.CreationTimestamp.Add(time.Second))
}
