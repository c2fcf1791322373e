package incident

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/podstate"
	"github.com/basalt-sh/basalt/pkg/events"
)

// SelectedNodeAnnotation is how a scheduler asks for a claim's volume to be provisioned.
const SelectedNodeAnnotation = "volume.kubernetes.io/selected-node"

// reportsOf returns what is known of a pod: its own reports, and placeholders for stored incidents that have none.
func (s *Situation) reportsOf(pod *corev1.Pod) []Report {
	reports := slices.Clone(s.Reports[ObjectKey{pod.Namespace, pod.UID}])
	for i := range reports {
		// Not every Event says which container it is about.
		if len(pod.Spec.Containers) == 1 && len(pod.Spec.InitContainers) == 0 && stageOf(reports[i]) >= stageImage {
			reports[i].Container = pod.Spec.Containers[0].Name
		}
	}
	for name, claim := range s.unboundClaims(pod) {
		if node := claim.Annotations[SelectedNodeAnnotation]; node != "" && pod.Spec.NodeName == "" {
			reports = append(reports, provisioning(name, node))
		}
		for _, r := range s.Reports[ObjectKey{pod.Namespace, claim.UID}] {
			if r.Cause.Family() == "volume" {
				r.claim = name
				reports = append(reports, r)
			}
		}
	}
	for i := range s.Open {
		stored := &s.Open[i]
		cause := diagnosis.Cause(stored.Cause)
		if !carries(pod, stored) || fromState(cause) || slices.ContainsFunc(reports, func(r Report) bool { return r.Cause == cause }) {
			continue
		}
		// The incident opened within the second before its clock started.
		at := stored.Since.Add(-time.Second)
		observation := diagnosis.Observation{Origin: events.OriginEvent, Kind: kindPod, Reason: stored.Reason, Message: stored.Message}
		reports = append(reports, Report{Finding: diagnosis.Finding{Observation: observation, Cause: cause, Class: events.Class(stored.Class)}, first: at, last: at, restored: true})
	}
	return reports
}

// provisioning stands for a claim whose volume is made only once a node is chosen. Nothing warns of it while it takes its time.
func provisioning(claim, node string) Report {
	observation := diagnosis.Observation{Origin: events.OriginPod, Kind: kindClaim, Reason: reasonProvisioning, Message: "its volume for node " + node + " has not been provisioned yet"}
	return Report{Finding: diagnosis.Finding{Observation: observation, Cause: diagnosis.VolumeClaimUnbound, Class: events.Recoverable}, claim: claim}
}

// unboundClaims returns the claims of a pod that exist and have no volume yet.
func (s *Situation) unboundClaims(pod *corev1.Pod) map[string]*corev1.PersistentVolumeClaim {
	unbound := map[string]*corev1.PersistentVolumeClaim{}
	for _, name := range diagnosis.ClaimNames(pod) {
		if claim := s.Claims[name]; claim != nil && claim.Status.Phase != corev1.ClaimBound {
			unbound[name] = claim
		}
	}
	return unbound
}

// standing returns the reports of trouble that neither the live objects nor later progress have disproved.
func (s *Situation) standing(pod *corev1.Pod, reports []Report) []Report {
	if len(reports) == 0 {
		return nil
	}
	live := diagnosis.LiveState{Pod: pod, Node: s.Nodes[pod.Spec.NodeName], Claims: map[string]*corev1.PersistentVolumeClaim{}}
	for _, name := range diagnosis.ClaimNames(pod) {
		live.Claims[name] = s.Claims[name]
	}
	var standing []Report
	for _, r := range reports {
		live.Container = r.Container
		if isTrouble(r) && !hasPassed(pod, stageOf(r), r.Container) && !diagnosis.Cleared(r.Cause, live) && !s.wasFound(r) && !endsPod(pod, r) &&
			!slices.ContainsFunc(reports, func(later Report) bool { return disproves(later, r) }) {
			standing = append(standing, r)
		}
	}
	return s.withCurrentPlacement(pod, standing)
}

// isTrouble reports whether a report can open an incident. A disruption cannot, as it leaves nothing to wait for.
func isTrouble(r Report) bool {
	switch {
	case r.benign(), r.Class == events.Disruption, fromState(r.Cause), r.Reason == reasonChangingOwner:
		return false
	case r.Reason == "FailedToRetrieveImagePullSecret":
		// The pull goes ahead, and has its own error if it needed the Secret.
		return false
	}
	return true
}

// endsPod reports whether a report is of a container's last exit, while no other runs. The pod has then ended, even if
// its status does not show that yet, and rules do not apply to a pod that ran and ended.
func endsPod(pod *corev1.Pod, r Report) bool {
	if r.Origin != events.OriginTerminated || stageOf(r) != stageRun || podstate.RestartPolicy(pod, r.Container) != corev1.RestartPolicyNever {
		return false
	}
	exit := &corev1.ContainerStateTerminated{Reason: r.Reason, ExitCode: ptr.Deref(r.ExitCode, 1)}
	return !podstate.Restarts(pod, r.Container, exit) &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

// disproves reports whether one report shows that the pod got past the trouble in another.
func disproves(later, trouble Report) bool {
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

func sameContainer(a, b Report) bool {
	return a.Container == b.Container || a.Container == "" || b.Container == ""
}

func firstQuoted(text string) string {
	_, rest, _ := strings.Cut(text, `"`)
	quoted, _, _ := strings.Cut(rest, `"`)
	return quoted
}

// withCurrentPlacement drops what the scheduler said earlier if it now says something else.
// Above all, a pod that waits for room or for its gang is not waiting for its claims: they may bind only once it has a node.
func (s *Situation) withCurrentPlacement(pod *corev1.Pod, standing []Report) []Report {
	placing := func(r Report) bool { return stageOf(r) == stagePlace }
	if !slices.ContainsFunc(standing, placing) {
		return standing
	}
	if len(pod.Spec.SchedulingGates) > 0 {
		return slices.DeleteFunc(standing, func(r Report) bool { return placing(r) && r.Cause.Family() == "volume" })
	}
	current := placementCause(pod, standing)
	// Provisioning that has begun goes on after the gang has given up its nodes. Two such gangs could take turns for ever.
	begun := current.Family() == "capacity" && (s.stored(diagnosis.VolumeClaimUnbound) != nil || s.stored(diagnosis.VolumeProvisionRetry) != nil)
	if (current.Family() == "scheduling" || begun) && slices.ContainsFunc(standing, func(r Report) bool { return r.Reason == reasonProvisioning }) {
		current = diagnosis.VolumeClaimUnbound
	}
	if current == "" || current == diagnosis.SchedulingConflict || current == diagnosis.Unknown {
		return standing
	}
	return slices.DeleteFunc(standing, func(r Report) bool {
		if current.Family() == "volume" {
			return placing(r) && r.Cause.Family() != "volume"
		}
		return r.Cause == diagnosis.Unknown || placing(r) && r.Cause != current && r.Cause != diagnosis.CapacityNoScaleUp
	})
}

// placementCause returns the cause in a pod's PodScheduled condition, or "" if that shows no trouble.
func placementCause(pod *corev1.Pod, reports []Report) diagnosis.Cause {
	for _, condition := range pod.Status.Conditions {
		if condition.Type != corev1.PodScheduled || condition.Status != corev1.ConditionFalse {
			continue
		}
		// Classifying is dear, and eventwatch has usually done it.
		if i := slices.IndexFunc(reports, func(r Report) bool { return r.Origin == events.OriginPod && r.Message == condition.Message }); i >= 0 {
			return reports[i].Cause
		}
		finding := diagnosis.Classify(diagnosis.Observation{Origin: events.OriginPod, Kind: kindPod, Type: string(condition.Type), Reason: condition.Reason, Message: condition.Message})
		if finding.Class != events.Benign {
			return finding.Cause
		}
	}
	return ""
}
