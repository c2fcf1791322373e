package checker

import (
	"slices"
	"time"
)

// inFlight is how long after a scheduler has resumed a bind from before its pause may be seen.
const inFlight = 5 * time.Second

func holdsRoom(pod Change) bool {
	return pod.Pod.Node != "" && !pod.Gone && !pod.Ended()
}

// capacity replays the history, and adds up what the node and the queue have given out at each binding.
func (j *judge) capacity() {
	nodes, holders := map[string]int64{}, map[string]Change{}
	for _, change := range j.Changes {
		_, held := holders[change.UID]
		switch {
		case change.Kind == KindNode && change.Gone:
			delete(nodes, change.Name)
		case change.Kind == KindNode:
			nodes[change.Name] = change.MilliCPU
		case change.Kind != KindPod:
		case !holdsRoom(change):
			delete(holders, change.UID)
		default:
			if holders[change.UID] = change; !held && !j.inGap(change.Version) && !j.wasInFlight(change) {
				j.binding(change, nodes, holders)
			}
		}
	}
}

func (j *judge) wasInFlight(pod Change) bool {
	return slices.ContainsFunc(j.Resumed, func(at time.Time) bool { return pod.Seen.After(at) && pod.Seen.Sub(at) < inFlight })
}

func (j *judge) binding(pod Change, nodes map[string]int64, holders map[string]Change) {
	var onNode, inQueue int64
	for _, holder := range holders {
		if holder.Pod.Node == pod.Pod.Node {
			onNode += holder.MilliCPU
		}
		if _, exists := nodes[holder.Pod.Node]; exists && holder.Pod.Queue == pod.Pod.Queue && !holder.Pod.Disrupted {
			inQueue += holder.MilliCPU
		}
	}
	if room, exists := nodes[pod.Pod.Node]; exists && onNode > room {
		j.report(NodeOnce, "pod %s took node %s to %dm of %dm CPU, at version %d", pod.Name, pod.Pod.Node, onNode, room, pod.Version)
	}
	if room, capped := j.QueueMilliCPU[pod.Pod.Queue]; capped && inQueue > room {
		j.report(QuotaOnce, "pod %s took queue %s to %dm of %dm CPU, at version %d", pod.Name, pod.Pod.Queue, inQueue, room, pod.Version)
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
	for key, s := range j.stories() {
		minimum := s.own[len(s.own)-1].MinAvailable
		g := gang{pods: map[string]Change{}, ended: map[[2]string]bool{}}
		var since time.Time
		measure := func(until time.Time) {
			if !since.IsZero() && until.Sub(since) > j.PartialGang {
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

// gang holds a Job's pods by UID, and which have ended, by run and name.
type gang struct {
	pods  map[string]Change
	ended map[[2]string]bool
}

func (g gang) add(pod Change) {
	if g.pods[pod.UID] = pod; pod.Ended() && !pod.Pod.Disrupted {
		g.ended[[2]string{pod.Pod.Run, pod.Name}] = true
	}
}

func (g gang) partial(minimum int64) bool {
	var placed, waiting, ended int64
	var run string
	for _, pod := range g.pods {
		switch {
		case pod.Gone || pod.Pod.Disrupted:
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
