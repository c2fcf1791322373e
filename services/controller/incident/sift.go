package incident

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/pkg/events"
)

// selectedNodeAnnotation is how a scheduler asks for a claim's volume to be provisioned.
const selectedNodeAnnotation = "volume.kubernetes.io/selected-node"

// tracesOf returns what is known of a pod: its own traces, and stand-ins for stored incidents that have none.
func (s *situation) tracesOf(pod *corev1.Pod) []trace {
	traces := slices.Clone(s.traces[objectKey{pod.Namespace, pod.UID}])
	for i := range traces {
		// Not every Event says which container it is about.
		if len(pod.Spec.Containers) == 1 && len(pod.Spec.InitContainers) == 0 && stageOf(traces[i]) >= stageImage {
			traces[i].Container = pod.Spec.Containers[0].Name
		}
	}
	for name, claim := range s.unboundClaims(pod) {
		if node := claim.Annotations[selectedNodeAnnotation]; node != "" && pod.Spec.NodeName == "" {
			traces = append(traces, provisioning(name, node))
		}
		for _, t := range s.traces[objectKey{pod.Namespace, claim.UID}] {
			if family(t.Cause) == "volume" {
				t.claim = name
				traces = append(traces, t)
			}
		}
	}
	for i := range s.Open {
		stored := &s.Open[i]
		cause := diagnosis.Cause(stored.Cause)
		if !carries(pod, stored) || fromState(cause) || slices.ContainsFunc(traces, func(t trace) bool { return t.Cause == cause }) {
			continue
		}
		// The incident opened within the second before its clock started.
		at := stored.Since.Add(-time.Second)
		observation := diagnosis.Observation{Origin: events.OriginEvent, Kind: kindPod, Reason: stored.Reason, Message: stored.Message}
		traces = append(traces, trace{Finding: diagnosis.Finding{Observation: observation, Cause: cause, Class: events.Class(stored.Class)}, first: at, last: at, restored: true})
	}
	return traces
}

// provisioning stands for a claim whose volume is made only once a node is chosen. Nothing warns of it while it takes its time.
func provisioning(claim, node string) trace {
	observation := diagnosis.Observation{Origin: events.OriginPod, Kind: kindClaim, Reason: reasonProvisioning, Message: "its volume for node " + node + " has not been provisioned yet"}
	return trace{Finding: diagnosis.Finding{Observation: observation, Cause: diagnosis.VolumeClaimUnbound, Class: events.Recoverable}, claim: claim}
}

// unboundClaims returns the claims of a pod that exist and have no volume yet.
func (s *situation) unboundClaims(pod *corev1.Pod) map[string]*corev1.PersistentVolumeClaim {
	unbound := map[string]*corev1.PersistentVolumeClaim{}
	for _, name := range diagnosis.ClaimNames(pod) {
		if claim := s.claims[name]; claim != nil && claim.Status.Phase != corev1.ClaimBound {
			unbound[name] = claim
		}
	}
	return unbound
}

// standing returns the traces of trouble that neither the live objects nor later progress have disproved.
func (s *situation) standing(pod *corev1.Pod, traces []trace) []trace {
	if len(traces) == 0 {
		return nil
	}
	live := diagnosis.LiveState{Pod: pod, Node: s.nodes[pod.Spec.NodeName], Claims: map[string]*corev1.PersistentVolumeClaim{}}
	for _, name := range diagnosis.ClaimNames(pod) {
		live.Claims[name] = s.claims[name]
	}
	var standing []trace
	for _, t := range traces {
		live.Container = t.Container
		if isTrouble(t) && !hasPassed(pod, stageOf(t), t.Container) && !diagnosis.Cleared(t.Cause, live) && !s.wasFound(t) &&
			!slices.ContainsFunc(traces, func(later trace) bool { return disproves(later, t) }) {
			standing = append(standing, t)
		}
	}
	return s.withCurrentPlacement(pod, standing)
}

// isTrouble reports whether a trace can open an incident. A disruption cannot, as it leaves nothing to wait for.
func isTrouble(t trace) bool {
	switch {
	case t.benign(), t.Class == events.Disruption, fromState(t.Cause), t.Reason == reasonChangingOwner:
		return false
	case t.Reason == "FailedToRetrieveImagePullSecret":
		// The pull goes ahead, and has its own error if it needed the Secret.
		return false
	}
	return true
}

// disproves reports whether one trace shows that the pod got past the trouble in another.
func disproves(later, trouble trace) bool {
	at := stageOf(trouble)
	switch {
	case trouble.follows(later), at >= stageImage && !sameContainer(later, trouble):
		return false
	case later.Origin == events.OriginTerminated && trouble.Origin == events.OriginTerminated:
		return later.follows(trouble)
	case later.Reason == reasonAttached:
		return trouble.Reason == "FailedAttachVolume" && firstQuoted(later.Message) == firstQuoted(trouble.Message)
	}
	return reachedBy(later) > at
}

func sameContainer(a, b trace) bool {
	return a.Container == b.Container || a.Container == "" || b.Container == ""
}

func firstQuoted(text string) string {
	_, rest, _ := strings.Cut(text, `"`)
	quoted, _, _ := strings.Cut(rest, `"`)
	return quoted
}

// withCurrentPlacement drops what the scheduler said earlier if it now says something else.
// Above all, a pod that waits for room or for its gang is not waiting for its claims: they may bind only once it has a node.
func (s *situation) withCurrentPlacement(pod *corev1.Pod, standing []trace) []trace {
	placing := func(t trace) bool { return stageOf(t) == stagePlace }
	if !slices.ContainsFunc(standing, placing) {
		return standing
	}
	if len(pod.Spec.SchedulingGates) > 0 {
		return slices.DeleteFunc(standing, func(t trace) bool { return placing(t) && family(t.Cause) == "volume" })
	}
	current := placementCause(pod, standing)
	// Provisioning that has begun goes on after the gang has given up its nodes. Two such gangs could take turns for ever.
	begun := family(current) == "capacity" && (s.stored(diagnosis.VolumeClaimUnbound) != nil || s.stored(diagnosis.VolumeProvisionRetry) != nil)
	if (family(current) == "scheduling" || begun) && slices.ContainsFunc(standing, func(t trace) bool { return t.Reason == reasonProvisioning }) {
		current = diagnosis.VolumeClaimUnbound
	}
	if current == "" || current == diagnosis.SchedulingConflict || current == diagnosis.Unknown {
		return standing
	}
	return slices.DeleteFunc(standing, func(t trace) bool {
		if family(current) == "volume" {
			return placing(t) && family(t.Cause) != "volume"
		}
		return t.Cause == diagnosis.Unknown || placing(t) && t.Cause != current && t.Cause != diagnosis.CapacityNoScaleUp
	})
}

// placementCause returns the cause in a pod's PodScheduled condition, or "" if that shows no trouble.
func placementCause(pod *corev1.Pod, traces []trace) diagnosis.Cause {
	for _, condition := range pod.Status.Conditions {
		if condition.Type != corev1.PodScheduled || condition.Status != corev1.ConditionFalse {
			continue
		}
		// Classifying is dear, and eventwatch has usually done it.
		if i := slices.IndexFunc(traces, func(t trace) bool { return t.Origin == events.OriginPod && t.Message == condition.Message }); i >= 0 {
			return traces[i].Cause
		}
		finding := diagnosis.Classify(diagnosis.Observation{Origin: events.OriginPod, Kind: kindPod, Type: string(condition.Type), Reason: condition.Reason, Message: condition.Message})
		if finding.Class != events.Benign {
			return finding.Cause
		}
	}
	return ""
}
