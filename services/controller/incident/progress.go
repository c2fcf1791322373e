package incident

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/pkg/events"
)

// workInProgress names the work that may be about to end some trouble, or returns "".
// The kubelet reports nothing while it pulls, so a pull that began after the last failure may be the one that works.
func workInProgress(pod *corev1.Pod, traces, trouble []trace) string {
	at := stageOf(trouble[0])
	if init := runningInit(pod); init != "" && at != stageRun {
		return "init container " + init + " is running"
	}
	for _, t := range traces {
		switch {
		case t.Reason == reasonChangingOwner && at == stageMount && slices.ContainsFunc(trouble, func(t trace) bool { return t.Cause != diagnosis.ConfigMissingObject }):
			return "the kubelet is changing the ownership of a volume"
		case (at == stageImage || at == stageContainer) && t.benign() && sameContainer(t, trouble[0]) && isNewTry(t, traces, trouble):
			return "the kubelet is pulling the image"
		}
	}
	return ""
}

// isNewTry reports whether progress belongs to a try of the kubelet's that has not failed yet.
func isNewTry(progress trace, traces, trouble []trace) bool {
	if progress.Reason != reasonPulling && progress.Reason != reasonPulled {
		return false
	}
	// A pull may fail within its own second. A container is only set up once its pull has ended.
	losesTie := stageOf(trouble[0]) == stageImage || slices.ContainsFunc(traces, func(t trace) bool {
		return t.Reason == reasonPulled && sameContainer(t, progress) && !t.last.Before(progress.last)
	})
	return !slices.ContainsFunc(trouble, func(t trace) bool {
		return t.follows(progress) || losesTie && t.Origin == events.OriginEvent && t.last.Equal(progress.last)
	})
}

// nextSync is how long the kubelet may take to come back to a container once it is free to.
const nextSync = 90 * time.Second

// queuedBehindPull reports whether the kubelet, which starts a pod's containers in turn, has been kept
// from trying again by another container's pull. Until is when to stop believing so, or zero.
func queuedBehindPull(pod *corev1.Pod, traces, trouble []trace, now time.Time) (queued bool, until time.Time) {
	if at := stageOf(trouble[0]); at != stageImage && at != stageContainer {
		return false, until
	}
	for _, t := range traces {
		if sameContainer(t, trouble[0]) || slices.ContainsFunc(trouble, func(again trace) bool { return again.Origin == events.OriginEvent && again.follows(t) }) {
			continue
		}
		switch {
		case isPulling(pod, t, traces):
			return true, time.Time{}
		case t.Reason == reasonPulled && now.Before(t.last.Add(nextSync)) && !slices.ContainsFunc(trouble, func(again trace) bool { return again.Origin == events.OriginEvent && !t.follows(again) }):
			queued, until = true, latest(until, t.last.Add(nextSync))
		}
	}
	return queued, until
}

// isPulling reports whether a trace is the start of a pull that has neither worked nor failed.
func isPulling(pod *corev1.Pod, start trace, traces []trace) bool {
	return start.Reason == reasonPulling && !hasPassed(pod, stageImage, start.Container) && !slices.ContainsFunc(traces, func(later trace) bool {
		return sameContainer(later, start) && !start.follows(later) && (reachedBy(later) > stageImage || !later.benign() && stageOf(later) == stageImage)
	})
}
