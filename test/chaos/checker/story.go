package checker

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"
)

// story is the changes of one workload, and of its pods.
type story struct{ own, pods []Change }

// nodeLife is all that was seen of a node.
type nodeLife struct {
	milliCPU    int64
	rack, model string
	marked      bool
	// goneAt is the version at which it was deleted.
	goneAt uint64
}

func (n *nodeLife) existsAt(version uint64) bool { return n != nil && version < n.goneAt }

func (n *nodeLife) everMarked() bool { return n != nil && n.marked }

func newJudge(history History, rules Rules) *judge {
	j := &judge{History: history, Rules: rules, stories: map[[2]string]*story{}, nodes: map[string]*nodeLife{}}
	byUID := map[string]*story{}
	for _, change := range j.Changes {
		switch {
		case change.isWorkload():
			key := [2]string{change.Kind, change.Name}
			s := cmp.Or(j.stories[key], &story{})
			s.own, j.stories[key], byUID[change.UID] = append(s.own, change), s, s
		case change.Kind == KindNode:
			node := &nodeLife{change.MilliCPU, change.Node.Rack, change.Node.Model, change.Node.Marked || j.nodes[change.Name].everMarked(), math.MaxUint64}
			if j.nodes[change.Name] = node; change.Gone {
				node.goneAt = change.Version
			}
		}
	}
	for _, change := range j.Changes {
		if s := byUID[change.Pod.Job]; s != nil {
			s.pods = append(s.pods, change)
		}
	}
	return j
}

// promised yields each promise whose workload was seen, with its story.
func (j *judge) promised() iter.Seq2[Promise, *story] {
	return func(yield func(Promise, *story) bool) {
		for _, promise := range j.Promises {
			if s := j.stories[[2]string{promise.Kind, promise.Name}]; s != nil && !yield(promise, s) {
				return
			}
		}
	}
}

func (s *story) last() Change { return s.own[len(s.own)-1] }

// end returns the change in which the workload ended, or else its last.
func (s *story) end() (end Change, ended bool) {
	if i := slices.IndexFunc(s.own, Change.Ended); i >= 0 {
		return s.own[i], true
	}
	return s.last(), false
}

// attempts returns each attempt as it was last seen. One status holds only the latest twenty.
func (s *story) attempts() map[int]Attempt {
	attempts := map[int]Attempt{}
	for _, change := range s.own {
		for _, attempt := range change.Job.Attempts {
			attempts[attempt.Number] = attempt
		}
	}
	return attempts
}

// failedRuns counts, from the pods alone, the runs that a pod's own failure ended.
// Where a failure and a disruption meet in one run, either may be what ended it.
func (s *story) failedRuns() (least, most int) {
	failed, disrupted := map[string]bool{}, map[string]bool{}
	for _, pod := range s.pods {
		switch run := pod.Pod.Run; {
		case pod.Pod.Disrupted && !failed[run]:
			disrupted[run] = true
		case pod.Phase == "Failed" && !pod.Pod.Disrupted:
			failed[run] = true
		}
	}
	for run := range failed {
		if !disrupted[run] {
			least++
		}
	}
	return least, least + len(disrupted)
}

// pauseAfter returns at least the time from the end of a Job's pods to the creation of the next, around the restart that ended an attempt.
func (s *story) pauseAfter(attempt Attempt) (pause time.Duration, known bool) {
	restart := s.own[slices.IndexFunc(s.own, func(c Change) bool {
		return slices.ContainsFunc(c.Job.Attempts, func(a Attempt) bool { return a.Number == attempt.Number })
	})]
	var finished time.Time
	old := map[string]bool{}
	for _, pod := range s.pods {
		switch {
		case pod.Version < restart.Version:
			if old[pod.UID] = true; pod.Name == attempt.Diagnosis.Pod {
				finished = pod.Pod.FinishedAt
			}
		case !old[pod.UID] && pod.Pod.FinishedAt.IsZero():
			return pod.Seen.Sub(finished), !finished.IsZero()
		}
	}
	return 0, false
}
