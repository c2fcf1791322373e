package checker

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Guarantee names something that must hold whatever the faults.
type Guarantee string

// The guarantees.
const (
	SameOutcome     Guarantee = "same outcome"
	NeverEarly      Guarantee = "no failure before its deadline"
	NoRerun         Guarantee = "finished work does not run again"
	ExactRetries    Guarantee = "retries are exact"
	NodeOnce        Guarantee = "a node is given out once"
	QuotaOnce       Guarantee = "quota is given out once"
	VolumeOnce      Guarantee = "a volume is given out once"
	NoPartialGang   Guarantee = "no lasting partial gang"
	EventsArrive    Guarantee = "guaranteed events arrive"
	TotalsAgree     Guarantee = "history's totals agree"
	NothingLeftOver Guarantee = "nothing is left over"

	// These are the invariants 13 to 18 of docs/architecture.md.

	LogsHaveLimitedPower Guarantee = "a log has limited power"
	FreeRestartsRunOut   Guarantee = "free restarts run out"
	PoliciesKeepMeaning  Guarantee = "a policy does what it always did"
	HardTopologyHolds    Guarantee = "a hard topology is never relaxed"
	PastUseOnlyOrders    Guarantee = "past use decides only who goes first"
	HistoryOnlyReads     Guarantee = "history is a reader"
)

// Violation is evidence that a guarantee was broken.
type Violation struct {
	Guarantee Guarantee
	Evidence  string
}

type judge struct {
	History
	Rules
	// stories holds the story of each workload, by kind and name.
	stories map[[2]string]*story
	// nodes holds all that was ever seen of each node, by name. No name is used twice.
	nodes      map[string]*nodeLife
	violations []Violation
}

// Check returns every violation in the history of a round that has been given time to settle.
func Check(history History, rules Rules) []Violation {
	j := newJudge(history, rules)
	j.outcomes()
	j.reruns()
	j.capacity()
	j.volumes()
	j.partialGangs()
	j.events()
	j.leftovers()
	j.logs()
	j.freeRestarts()
	j.policies()
	j.topologies()
	j.sharing()
	j.outages()
	slices.SortFunc(j.violations, func(a, b Violation) int {
		return cmp.Or(cmp.Compare(a.Guarantee, b.Guarantee), cmp.Compare(a.Evidence, b.Evidence))
	})
	return slices.Compact(j.violations)
}

func (j *judge) report(guarantee Guarantee, format string, args ...any) {
	j.violations = append(j.violations, Violation{guarantee, fmt.Sprintf(format, args...)})
}

func (j *judge) outcomes() {
	for _, promise := range j.Promises {
		s := j.stories[[2]string{promise.Kind, promise.Name}]
		if s == nil {
			j.report(SameOutcome, "%s %s was never seen", promise.Kind, promise.Name)
			continue
		}
		if promise.WaitsWith != "" {
			continue
		}
		last := s.last()
		if last.Phase != promise.Phase || promise.Reason != "" && last.Reason != promise.Reason {
			j.report(SameOutcome, "%s %s is %s (%s), want %s (%s): %s", promise.Kind, promise.Name, last.Phase, last.Reason, promise.Phase, promise.Reason, last.Message)
			continue
		}
		end, _ := s.end()
		if end.Phase != last.Phase {
			j.report(SameOutcome, "%s %s ended %s and then %s", promise.Kind, promise.Name, end.Phase, last.Phase)
		}
		if last.Retries > promise.Retries || last.Retries < promise.Retries && !promise.MaySpendFewer {
			j.report(ExactRetries, "Job %s counts %d retries, want %d", promise.Name, last.Retries, promise.Retries)
		}
		j.deadline(promise, s, end)
	}
}

func (j *judge) deadline(promise Promise, s *story, end Change) {
	if promise.Deadline == 0 || j.gapWithin(s.own[0].Version, end.Version) {
		return
	}
	bound := end.Seen
	for _, pod := range s.pods {
		if at := pod.Pod.BoundAt; !at.IsZero() && at.Before(bound) {
			bound = at
		}
	}
	if waited := end.Seen.Sub(bound); waited < promise.Deadline {
		j.report(NeverEarly, "Job %s failed after %s of %s", promise.Name, waited.Round(time.Millisecond), promise.Deadline)
	}
}

// reruns finds a pod made again after it had succeeded in the same run, and a Job made twice.
func (j *judge) reruns() {
	type slot struct{ job, run, name string }
	succeeded, jobs := map[slot]string{}, map[string]string{}
	for _, change := range j.Changes {
		key := slot{change.Pod.Job, change.Pod.Run, change.Name}
		switch {
		case change.Kind == KindJob:
			if jobs[change.Name] = cmp.Or(jobs[change.Name], change.UID); jobs[change.Name] != change.UID {
				j.report(NoRerun, "Job %s was created twice", change.Name)
			}
		case change.Kind != KindPod:
		case succeeded[key] != "" && succeeded[key] != change.UID:
			j.report(NoRerun, "pod %s succeeded as %s and was made again as %s", change.Name, succeeded[key], change.UID)
		case change.Phase == "Succeeded" && !change.Pod.Disrupted:
			succeeded[key] = change.UID
		}
	}
}

// events checks that each object's story is on the bus with no number missing or used twice, from its first event to its last.
func (j *judge) events() {
	heard := map[string]map[int64]Event{}
	for _, event := range j.Events {
		if event.Sequence == 0 {
			continue
		}
		if heard[event.Object] == nil {
			heard[event.Object] = map[int64]Event{}
		}
		if other, again := heard[event.Object][event.Sequence]; again && (other.ID != event.ID || other.Type != event.Type) {
			j.report(EventsArrive, "event %d of %s is both %s %s and %s %s", event.Sequence, event.Object, other.Type, other.ID, event.Type, event.ID)
		}
		heard[event.Object][event.Sequence] = event
	}
	opening := map[string]string{KindJob: "sh.basalt.job.created.v1", KindFlow: "sh.basalt.flow.started.v1"}
	closing := map[string]string{
		KindJob + "Completed": "sh.basalt.job.completed.v1", KindJob + "Failed": "sh.basalt.job.failed.v1",
		KindFlow + "Succeed": "sh.basalt.flow.succeeded.v1", KindFlow + "Failed": "sh.basalt.flow.failed.v1",
	}
	for _, kind := range []string{KindJob, KindFlow} {
		for uid, last := range j.Latest(kind) {
			types := map[string]bool{"": true}
			for sequence := int64(1); sequence <= last.Sequence; sequence++ {
				event, found := heard[uid][sequence]
				if types[event.Type] = true; !found {
					j.report(EventsArrive, "%s %s lacks event %d of %d", kind, last.Name, sequence, last.Sequence)
				}
			}
			if want := closing[kind+last.Phase]; last.Ended() && (!types[opening[kind]] || !types[want]) {
				j.report(EventsArrive, "%s %s lacks %s or %s", kind, last.Name, opening[kind], want)
			}
		}
	}
}

// LeftOver reports whether an object should not be as it is once all work has ended.
func LeftOver(c Change) bool {
	switch {
	case c.Gone:
		return false
	case c.Kind == KindPod:
		return !c.Ended() || c.Pod.Finalizers > 0
	}
	return c.Kind == KindGroup && !c.Foreign || c.Unsent > 0
}

func (j *judge) leftovers() {
	for _, kind := range []string{KindPod, KindGroup, KindJob, KindFlow} {
		for _, last := range j.Latest(kind) {
			if LeftOver(last) {
				j.report(NothingLeftOver, "%s %s: phase %q, %d finalizers, %d unsent events", kind, last.Name, last.Phase, last.Pod.Finalizers, last.Unsent)
			}
		}
	}
}
