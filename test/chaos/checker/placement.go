package checker

import (
	"cmp"
	"slices"
	"time"
)

const (
	// inFlight is how long after a scheduler has resumed a bind from before its pause may land.
	inFlight = 5 * time.Second
	// renewal is the longest that a working leader leaves between two writes to its Lease.
	renewal = 5 * time.Second
)

func holdsRoom(pod Change) bool {
	return pod.Pod.Node != "" && !pod.Gone && !pod.Ended()
}

// capacity replays the history, and adds up what the node and the queue have given out at each binding.
// That costs as much as the cluster holds, however long the history is.
func (j *judge) capacity() {
	holders := map[string]*Change{}
	for i := range j.Changes {
		switch pod := &j.Changes[i]; {
		case pod.Kind != KindPod:
		case !holdsRoom(*pod):
			delete(holders, pod.UID)
		default:
			_, held := holders[pod.UID]
			if holders[pod.UID] = pod; !held && j.answersFor(*pod) {
				j.binding(pod, holders)
			}
		}
	}
}

// answersFor reports whether a pod's binding was seen in its true order, and made by a scheduler that led.
func (j *judge) answersFor(pod Change) bool {
	return !j.inGap(pod.Version) && !slices.ContainsFunc(j.Resumed, func(at time.Time) bool {
		// The record can be further behind than the API server's own clock.
		return pod.Seen.After(at) && cmp.Or(pod.Pod.BoundAt, pod.Seen).Sub(at) < inFlight
	})
}

func (j *judge) binding(pod *Change, holders map[string]*Change) {
	held := func(counts func(*Change) bool) (sum int64) {
		for _, holder := range holders {
			if counts(holder) {
				sum += holder.MilliCPU
			}
		}
		return sum
	}
	node := j.nodes[pod.Pod.Node]
	if used := held(func(c *Change) bool { return c.Pod.Node == pod.Pod.Node }); node.existsAt(pod.Version) && used > node.milliCPU {
		j.report(NodeOnce, "pod %s took node %s to %dm of %dm CPU, at version %d", pod.Name, pod.Pod.Node, used, node.milliCPU, pod.Version)
	}
	for _, limit := range j.Limits {
		covers := func(c *Change) bool {
			node := j.nodes[c.Pod.Node]
			return c.Queue == limit.Queue && !c.Pod.Disrupted && node.existsAt(pod.Version) &&
				cmp.Or(limit.Namespace, c.Namespace) == c.Namespace && cmp.Or(limit.Model, node.model) == node.model
		}
		if !covers(pod) {
			continue
		}
		if used := held(covers); used > limit.MilliCPU {
			j.report(QuotaOnce, "pod %s took the limit %+v to %dm CPU, at version %d", pod.Name, limit, used, pod.Version)
		}
	}
}

func (j *judge) volumes() {
	claims := map[string]string{}
	for _, change := range j.Changes {
		if change.Kind != KindVolume || change.Claim == "" {
			continue
		}
		if first, given := claims[change.UID]; given && first != change.Claim {
			j.report(VolumeOnce, "volume %s went to claim %s and then to %s", change.Name, first, change.Claim)
		}
		claims[change.UID] = change.Claim
	}
}

// partialGangs measures how long each Job has some members on nodes, others waiting, and too few in all.
func (j *judge) partialGangs() {
	leaderless := j.leaderless()
	for key, s := range j.stories {
		minimum := s.last().MinAvailable
		g := gang{pods: map[string]Change{}, ended: map[[2]string]bool{}}
		var since time.Time
		measure := func(until time.Time) {
			if !since.IsZero() && until.Sub(since) > j.PartialGang && until.Sub(since)-leaderless.within(since, until) > j.PartialGang {
				j.report(NoPartialGang, "Job %s held nodes while below its minimum from %s for over %s", key[1], since.Format(time.TimeOnly), j.PartialGang)
			}
		}
		for _, pod := range s.pods {
			measure(pod.Seen)
			if g.add(pod); !g.partial(minimum) {
				since = time.Time{}
			} else if since.IsZero() {
				since = pod.Seen
			}
		}
		measure(j.End)
	}
}

// periods do not overlap, and are in order.
type periods []struct{ from, until time.Time }

// leaderless returns the periods in which the scheduler or the controller let its Lease go unrenewed.
func (j *judge) leaderless() (found periods) {
	renewed := map[string]time.Time{}
	var previous time.Time
	for _, lease := range j.Changes {
		if lease.Kind != KindLease || lease.Name != "basalt-scheduler" && lease.Name != "basalt-controller" {
			continue
		}
		for _, at := range renewed {
			if lease.Seen.Sub(at) > renewal {
				found = append(found, periods{{previous, lease.Seen}}...)
				break
			}
		}
		renewed[lease.Name], previous = lease.Seen, lease.Seen
	}
	return found
}

func (p periods) within(from, until time.Time) (sum time.Duration) {
	for _, period := range p {
		sum += max(0, min(period.until.Sub(from), until.Sub(from))-max(period.from.Sub(from), 0))
	}
	return sum
}

// gang holds a Job's pods by UID, and which have ended, by run and name.
type gang struct {
	pods  map[string]Change
	ended map[[2]string]bool
}

func (g gang) add(pod Change) {
	if g.pods[pod.UID] = pod; pod.Ended() && !pod.Pod.Disrupted {
		g.ended[[2]string{pod.Pod.Run, pod.Name}] = true
	}
	if pod.Gone {
		delete(g.pods, pod.UID)
	}
}

func (g gang) partial(minimum int64) bool {
	var placed, waiting, ended int64
	var run string
	for _, pod := range g.pods {
		switch {
		case pod.Pod.Disrupted:
		case holdsRoom(pod):
			placed, run = placed+1, pod.Pod.Run
		case pod.Pod.Node == "":
			waiting++
		}
	}
	for key := range g.ended {
		if key[0] == run {
			ended++
		}
	}
	return placed > 0 && waiting > 0 && placed+ended < minimum
}
