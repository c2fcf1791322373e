package checker

import (
	"slices"
	"time"
)

const (
	// maxUnconfirmed is how many free restarts a log alone earns for hardware.
	maxUnconfirmed = 3
	// transientWait is the least time before a free restart for a transient error.
	transientWait = 30 * time.Second
)

func comesFromLog(cause string) bool { return cause == HardwareCause || cause == TransientCause }

func (a Attempt) freeRestartFor(cause string) bool {
	return a.Reason == "container.failed" && a.Charge == "Disruption" && a.Diagnosis.Cause == cause
}

// logs checks invariant 13. No round has a rule that ends a job for what its log says.
func (j *judge) logs() {
	for promise, s := range j.promised() {
		last := s.last()
		if comesFromLog(last.Reason) && last.Ended() {
			j.report(LogsHaveLimitedPower, "%s %s was ended by its log, for %s", last.Kind, last.Name, last.Reason)
		}
		for _, attempt := range s.attempts() {
			found := attempt.Diagnosis
			if attempt.Reason == "container.failed" && attempt.Action != "" && !last.Job.HasPolicies && !j.nodes[found.Node].everMarked() {
				j.report(LogsHaveLimitedPower, "Job %s has no policy and was restarted after attempt %d, though no agent marked node %q", last.Name, attempt.Number, found.Node)
			}
			if promise.Logs != "" && comesFromLog(found.Cause) {
				j.report(LogsHaveLimitedPower, "attempt %d of Job %s has the cause %s, from a log that was %s", attempt.Number, last.Name, found.Cause, promise.Logs)
			}
		}
	}
	for _, event := range j.Events {
		if event.QuotesLog {
			j.report(LogsHaveLimitedPower, "the event %s %s quotes a log", event.Type, event.ID)
		}
	}
	j.avoidedNodes()
}

// avoidedNodes finds a node that is closed to all jobs on the word of one namespace.
func (j *judge) avoidedNodes() {
	accuser, witnessed := map[string]string{}, map[string]bool{}
	for _, record := range j.Changes {
		if record.Kind != KindNodeRecord {
			continue
		}
		node := record.Name
		for _, failure := range record.Node.Failures {
			switch {
			case failure.Source == "Kubelet" || failure.Source == "Silence":
				witnessed[node] = true
			case accuser[node] == "":
				accuser[node] = failure.Namespace
			case failure.Namespace != "" && failure.Namespace != accuser[node]:
				witnessed[node] = true
			}
		}
		if record.Phase == "Avoided" && !witnessed[node] && !j.nodes[node].everMarked() {
			j.report(LogsHaveLimitedPower, "node %s is avoided, though no agent, kubelet or second namespace spoke against it", node)
		}
		if record.QuotesLog {
			j.report(LogsHaveLimitedPower, "the record of node %s quotes a log", node)
		}
	}
}

// freeRestarts checks invariant 14. No job that fails has run well for ten minutes since its last failure.
func (j *judge) freeRestarts() {
	for promise, s := range j.promised() {
		if failed, _ := s.failedRuns(); promise.FreeRestarts > 0 && j.sawAll(s) && failed > int(promise.Retries)+1+promise.FreeRestarts {
			j.report(FreeRestartsRunOut, "Job %s failed in %d runs, with a maxRetry of %d and %d free restarts", promise.Name, failed, promise.Retries, promise.FreeRestarts)
		}
		var disruptions, unconfirmed int
		for _, attempt := range s.attempts() {
			if attempt.Charge == "Disruption" {
				disruptions++
			}
			if attempt.freeRestartFor(HardwareCause) && !j.nodes[attempt.Diagnosis.Node].everMarked() {
				unconfirmed++
			}
			if attempt.freeRestartFor(TransientCause) {
				j.transientRestart(s, attempt)
			}
		}
		if promise.MaxDisruptions > 0 && disruptions > promise.MaxDisruptions {
			j.report(FreeRestartsRunOut, "Job %s had more restarts than its maxDisruptions of %d", promise.Name, promise.MaxDisruptions)
		}
		if unconfirmed > maxUnconfirmed {
			j.report(FreeRestartsRunOut, "Job %s had more than %d free restarts for hardware that no agent marked", promise.Name, maxUnconfirmed)
		}
	}
}

func (j *judge) transientRestart(s *story, attempt Attempt) {
	if pause, known := s.pauseAfter(attempt); known && pause < transientWait {
		j.report(FreeRestartsRunOut, "Job %s ran again %s after the transient error of attempt %d", s.last().Name, pause.Round(time.Millisecond), attempt.Number)
	}
}

// sawAll reports whether no pod of a workload can have come and gone unseen.
func (j *judge) sawAll(s *story) bool {
	end, _ := s.end()
	return !j.gapWithin(s.own[0].Version, end.Version)
}

// policies checks invariant 15. A round's rules say Fail for prefixes of container.failed and node.unhealthy, and must do nothing.
func (j *judge) policies() {
	for promise, s := range j.promised() {
		for _, change := range s.own {
			acts := slices.ContainsFunc(change.Job.Incidents, func(i Incident) bool { return i.Cause == "node.unhealthy" && i.Action != "Wait" })
			if acts || slices.ContainsFunc(change.Job.Attempts, func(a Attempt) bool { return a.Reason == "node.unhealthy" }) {
				j.report(PoliciesKeepMeaning, "a rule that does not name node.unhealthy acts on the running pods of Job %s", promise.Name)
			}
		}
		if _, ended := s.end(); !ended || promise.Reason != "container.failed" || !j.sawAll(s) {
			continue
		}
		attempts := int(promise.Retries) + 1
		if least, most := s.failedRuns(); most < attempts || least > attempts && promise.FreeRestarts == 0 {
			j.report(PoliciesKeepMeaning, "Job %s failed in %d to %d runs, and its maxRetry allows %d", promise.Name, least, most, attempts)
		}
	}
}

// topologies checks invariant 16.
func (j *judge) topologies() {
	for promise, s := range j.promised() {
		if promise.OneRack {
			j.oneRack(s)
		}
		if promise.WaitsWith == "" {
			continue
		}
		if slices.ContainsFunc(s.pods, func(pod Change) bool { return pod.Pod.Node != "" }) {
			j.report(HardTopologyHolds, "Job %s was placed, though its topology cannot be met", promise.Name)
		}
		if !slices.ContainsFunc(s.own, func(c Change) bool { return c.Reason == promise.WaitsWith }) {
			j.report(HardTopologyHolds, "Job %s never said %s", promise.Name, promise.WaitsWith)
		}
	}
}

// oneRack compares, at each binding, the rack of the pod with those of the members that keep their nodes.
func (j *judge) oneRack(s *story) {
	members, bound := map[string]Change{}, map[string]bool{}
	for _, pod := range s.pods {
		if members[pod.UID] = pod; !holdsRoom(pod) || pod.Pod.Disrupted {
			delete(members, pod.UID)
		}
		node := j.nodes[pod.Pod.Node]
		if node == nil || bound[pod.UID] {
			continue
		}
		if bound[pod.UID] = true; node.rack == "" {
			j.report(HardTopologyHolds, "pod %s is on node %s, which is in no rack", pod.Name, pod.Pod.Node)
		}
		for _, member := range members {
			if other := j.nodes[member.Pod.Node]; other.existsAt(pod.Version) && other.rack != node.rack && j.answersFor(pod) {
				j.report(HardTopologyHolds, "pod %s went to rack %s while pod %s was in rack %s, at version %d", pod.Name, node.rack, member.Name, other.rack, pod.Version)
			}
		}
	}
}

// sharing checks invariant 17, and who may use a queue. That losing the past use changes no outcome is for the other checks to find.
func (j *judge) sharing() {
	for _, pod := range j.Changes {
		if pod.Kind != KindPod {
			continue
		}
		if pod.Pod.Preempted && pod.Queue == j.FairQueue && pod.Queue != "" {
			j.report(PastUseOnlyOrders, "pod %s was preempted in queue %s, where nothing but past use ranks one job above another", pod.Name, pod.Queue)
		}
		if pod.Pod.Node != "" && pod.Version < j.ForbiddenUntil[pod.Queue] {
			j.report(QuotaOnce, "pod %s got a node while queue %s did not admit namespace %s", pod.Name, pod.Queue, pod.Namespace)
		}
	}
}

// outages checks that no service waits for history, which is the first half of invariant 18. CheckView has the second.
func (j *judge) outages() {
	for _, outage := range j.HistoryOutages {
		if s := j.stories[[2]string{KindJob, outage.Job}]; s != nil {
			if end, ended := s.end(); ended && !end.Seen.After(outage.Until) {
				continue
			}
		}
		j.report(HistoryOnlyReads, "Job %s did not end while history was down", outage.Job)
	}
}
