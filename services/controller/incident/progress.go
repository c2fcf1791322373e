package incident

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/pkg/events"
)

// workInProgress names the work that may be about to end some trouble, or returns "".
// The kubelet reports nothing while it pulls, so a pull that began after the last failure may be the one that works.
func workInProgress(pod *corev1.Pod, reports, trouble []Report) string {
	at := stageOf(trouble[0])
	if init := runningInit(pod); init != "" && at != stageRun {
		return "init container " + init + " is running"
	}
	for _, r := range reports {
		switch {
		case r.Reason == reasonChangingOwner && at == stageMount && slices.ContainsFunc(trouble, func(r Report) bool { return r.Cause != diagnosis.ConfigMissingObject }):
			return "the kubelet is changing the ownership of a volume"
		case (at == stageImage || at == stageContainer) && r.benign() && sameContainer(r, trouble[0]) && isNewTry(r, reports, trouble):
			return "the kubelet is pulling the image"
		}
	}
	return ""
}

// isNewTry reports whether progress belongs to a try of the kubelet's that has not failed yet.
func isNewTry(progress Report, reports, trouble []Report) bool {
	if progress.Reason != reasonPulling && progress.Reason != reasonPulled {
		return false
	}
	// A pull may fail within its own second. A container is only set up once its pull has ended.
	losesTie := stageOf(trouble[0]) == stageImage || slices.ContainsFunc(reports, func(r Report) bool {
		return r.Reason == reasonPulled && sameContainer(r, progress) && !r.last.Before(progress.last)
	})
	return !slices.ContainsFunc(trouble, func(r Report) bool {
		return r.follows(progress) || losesTie && r.Origin == events.OriginEvent && r.last.Equal(progress.last)
	})
}

// nextSync is how long the kubelet may take to come back to a container once it is free to.
const nextSync = 90 * time.Second

// queuedBehindPull reports whether the kubelet, which starts a pod's containers in turn, has been kept
// from trying again by another container's pull. Until is when to stop believing so, or zero.
func queuedBehindPull(pod *corev1.Pod, reports, trouble []Report, now time.Time) (queued bool, until time.Time) {
	if at := stageOf(trouble[0]); at != stageImage && at != stageContainer {
		return false, until
	}
	for _, r := range reports {
		if sameContainer(r, trouble[0]) || slices.ContainsFunc(trouble, func(again Report) bool { return again.Origin == events.OriginEvent && again.follows(r) }) {
			continue
		}
		switch {
		case isPulling(pod, r, reports):
			return true, time.Time{}
		case r.Reason == reasonPulled && now.Before(r.last.Add(nextSync)) && !slices.ContainsFunc(trouble, func(again Report) bool { return again.Origin == events.OriginEvent && !r.follows(again) }):
			queued, until = true, ordering.Latest(until, r.last.Add(nextSync))
		}
	}
	return queued, until
}

// isPulling reports whether a report is the start of a pull that has neither worked nor failed.
func isPulling(pod *corev1.Pod, start Report, reports []Report) bool {
	return start.Reason == reasonPulling && !hasPassed(pod, stageImage, start.Container) && !slices.ContainsFunc(reports, func(later Report) bool {
		return sameContainer(later, start) && !start.follows(later) && (reachedBy(later) > stageImage || !later.benign() && stageOf(later) == stageImage)
	})
}
