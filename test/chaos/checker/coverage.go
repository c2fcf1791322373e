package checker

import "slices"

// Feature is something that a round must bring about, or else a check has had nothing to judge.
type Feature string

// The features.
const (
	Preemption        Feature = "pods preempted"
	ConfirmedRestart  Feature = "free restarts for a GPU that an agent marked"
	LemonRestart      Feature = "free restarts that left a node which no agent marked"
	UnconfirmedRunOut Feature = "jobs that paid after three unconfirmed restarts"
	TransientRestart  Feature = "free restarts for a transient error"
	BudgetRunOut      Feature = "jobs that spent maxDisruptions"
	LogWithoutPolicy  Feature = "jobs with no policy whose log blamed a GPU"
	AccusedNode       Feature = "nodes that a log accused"
	QuotedLog         Feature = "jobs whose diagnosis quotes a log"
	RefusedLog        Feature = "failures whose log was refused"
	HangingLog        Feature = "failures whose log hung"
	UnhealthyNode     Feature = "jobs that ran on under node.unhealthy"
	StallRestart      Feature = "stalls that restarted a job"
	StallFailure      Feature = "stalls that failed a job"
	HardGang          Feature = "hard gangs placed"
	HardPreempted     Feature = "hard gangs placed again after a preemption"
	HardNodeLost      Feature = "hard gangs placed again after losing a node"
	HardWaiting       Feature = "hard gangs that could only wait"
	HeldByLimit       Feature = "gangs held by a QueuePolicy's limit"
	Forbidden         Feature = "gangs held by a namespaceSelector"
	ForeignCompleted  Feature = "batch/v1 Jobs completed"
	ForeignFailed     Feature = "batch/v1 Jobs that Basalt failed"
	WithoutHistory    Feature = "jobs run while history was down"
)

// Features returns them all.
func Features() []Feature {
	return []Feature{
		Preemption, ConfirmedRestart, LemonRestart, UnconfirmedRunOut, TransientRestart, BudgetRunOut, LogWithoutPolicy, AccusedNode, QuotedLog,
		RefusedLog, HangingLog, UnhealthyNode, StallRestart, StallFailure, HardGang, HardPreempted, HardNodeLost, HardWaiting,
		HeldByLimit, Forbidden, ForeignCompleted, ForeignFailed, WithoutHistory,
	}
}

// Coverage counts how often each feature was seen.
type Coverage map[Feature]int

// Cover counts the features in a history.
func Cover(history History, rules Rules) Coverage {
	j, c := newJudge(history, rules), Coverage{WithoutHistory: len(rules.HistoryOutages)}
	type sighting struct {
		feature Feature
		uid     string
	}
	counted := map[sighting]bool{}
	for _, change := range j.Changes {
		once := func(feature Feature, holds bool) {
			if key := (sighting{feature, change.UID}); holds && !counted[key] {
				counted[key] = true
				c[feature]++
			}
		}
		once(Preemption, change.Pod.Preempted && change.Pod.Disrupted)
		once(AccusedNode, slices.ContainsFunc(change.Node.Failures, func(f NodeFailure) bool { return f.Source == "Log" }))
		once(QuotedLog, change.Kind == KindJob && change.QuotesLog)
		once(UnhealthyNode, slices.Contains(change.Job.Incidents, Incident{"node.unhealthy", "Wait"}))
		once(HeldByLimit, change.Kind == KindGroup && change.Queue == j.FairQueue && change.Reason == "QueueCapability")
		once(Forbidden, change.Kind == KindGroup && change.Reason == "QueueForbidden")
		once(ForeignCompleted, change.Kind == KindBatchJob && change.Phase == "Completed")
		once(ForeignFailed, change.Kind == KindBatchJob && change.Reason == "image.not-found")
	}
	for promise, s := range j.promised() {
		j.coverAttempts(c, promise, s)
		if c.add(HardWaiting, promise.WaitsWith != ""); promise.OneRack {
			j.coverHardGang(c, s)
		}
	}
	return c
}

func (c Coverage) add(feature Feature, holds bool) {
	if holds {
		c[feature]++
	}
}

// Missing returns the features that were not seen.
func (c Coverage) Missing() []Feature {
	return slices.DeleteFunc(Features(), func(feature Feature) bool { return c[feature] > 0 })
}

func (j *judge) coverAttempts(c Coverage, promise Promise, s *story) {
	last := s.last()
	var disruptions, unconfirmed int
	for _, attempt := range s.attempts() {
		found, failed := attempt.Diagnosis, attempt.Reason == "container.failed"
		if attempt.Charge == "Disruption" {
			disruptions++
		}
		if attempt.freeRestartFor(HardwareCause) && !found.Confirmed {
			unconfirmed++
			c.add(LemonRestart, last.Phase == "Completed" && slices.Contains(last.Job.ExcludeNodes, found.Node))
		}
		c.add(ConfirmedRestart, failed && attempt.Charge == "Disruption" && found.Confirmed)
		c.add(TransientRestart, attempt.freeRestartFor(TransientCause))
		c.add(LogWithoutPolicy, !last.Job.HasPolicies && found.Cause == HardwareCause && !found.Confirmed)
		c.add(RefusedLog, failed && promise.Logs == Refused)
		c.add(HangingLog, failed && promise.Logs == Hanging)
		c.add(StallRestart, attempt.Reason == "job.stalled" && attempt.Action != "")
		c.add(StallFailure, attempt.Reason == "job.stalled" && attempt.Action == "")
	}
	c.add(UnconfirmedRunOut, unconfirmed == maxUnconfirmed && last.Phase == "Failed")
	c.add(BudgetRunOut, disruptions > 0 && disruptions == promise.MaxDisruptions && last.Phase == "Failed")
}

func (j *judge) coverHardGang(c Coverage, s *story) {
	holding := map[string]string{}
	var preempted, placed, afterPreemption, afterLoss, lost bool
	for _, pod := range s.pods {
		node, held := holding[pod.UID]
		lost = lost || held && !j.nodes[node].existsAt(pod.Version)
		preempted = preempted || pod.Pod.Preempted && pod.Pod.Disrupted
		if !holdsRoom(pod) {
			delete(holding, pod.UID)
		} else if holding[pod.UID] = pod.Pod.Node; !held {
			placed, afterPreemption, afterLoss = true, preempted, lost
		}
	}
	c.add(HardGang, placed)
	c.add(HardPreempted, afterPreemption)
	c.add(HardNodeLost, afterLoss)
}
