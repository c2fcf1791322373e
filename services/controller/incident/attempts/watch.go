package attempts

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/operators"
	"github.com/basalt-sh/basalt/internal/podstate"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/controller/suspects"
)

const (
	// Stale is the age at which a failure is no longer diagnosed. Operators keep failed pods for days.
	Stale = 10 * time.Minute
	// maxRemoved is how many deleted pods are remembered while no pod has failed.
	maxRemoved = 16
)

// Watch collects the failures of one workload's pods until they are diagnosed.
// It holds on to the pods, because Basalt has no finalizer on them and their operator may delete them at once.
type Watch struct {
	// failed are the pods that await a diagnosis, as they were first seen to fail.
	failed []*corev1.Pod
	// removed were deleted while they ran, before any of those failed. stopped were deleted after that, as operators do to the peers.
	removed, stopped []removal
	lastRemoval      time.Time
	// seen holds when each failure and deletion was first seen.
	seen map[sighting]time.Time
	// unanswered is true if a pod has failed since Answered was last true.
	unanswered bool
}

type removal struct {
	pod *corev1.Pod
	at  time.Time
}

// sighting is one failed run of a container, or else the phase Failed or the deletion of a pod.
type sighting struct {
	pod             types.UID
	container       string
	restarts        int32
	failed, deleted bool
}

// Telling reports whether See could make anything of a pod.
func Telling(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && pod.Spec.NodeName != "" || suspects.MayHaveFailed(pod)
}

// See takes pods in the order in which they changed. Failures up to diagnosedUpTo are those of an earlier process.
func (w *Watch) See(pods []*corev1.Pod, diagnosedUpTo Mark, now time.Time) {
	maps.DeleteFunc(w.seen, func(_ sighting, at time.Time) bool { return now.Sub(at) > 2*Stale })
	for _, pod := range pods {
		if !Telling(pod) {
			continue
		}
		if pod.DeletionTimestamp != nil && !failedByItself(pod) {
			w.seeRemoval(pod, now)
			continue
		}
		suspect, _ := suspects.Of(pod, &pod.Spec, 0)
		hasFailed := pod.Status.Phase == corev1.PodFailed
		if at := failedAt(pod, suspect); !hasFailed && suspect.ExitCode == 0 || now.Sub(at) > Stale || diagnosedUpTo.covers(pod.UID, at) {
			continue
		}
		// One container may fail long before its pod does.
		if hasFailed && w.isNews(sighting{pod: pod.UID, failed: true}, now) {
			w.unanswered = true
		}
		if w.isNews(sighting{pod: pod.UID, container: suspect.Run.Container, restarts: suspect.Run.Restarts}, now) {
			w.failed = append(w.failed, pod)
		}
	}
}

func failedByItself(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed && diagnosis.Ending(pod).Class != events.Disruption
}

// failedAt returns when a pod or its container failed. One that its node turned away has no such time.
func failedAt(pod *corev1.Pod, suspect suspects.Suspect) time.Time {
	at := pod.CreationTimestamp.Time
	for _, condition := range pod.Status.Conditions {
		if condition.LastTransitionTime.After(at) {
			at = condition.LastTransitionTime.Time
		}
	}
	return cmp.Or(suspect.FinishedAt, at)
}

func (w *Watch) seeRemoval(pod *corev1.Pod, now time.Time) {
	_, hadFailed := w.seen[sighting{pod: pod.UID, failed: true}]
	if hadFailed || !diagnosis.Started(pod) || diagnosis.Ending(pod).Class != events.Disruption || !w.isNews(sighting{pod: pod.UID, deleted: true}, now) {
		return
	}
	if len(w.failed) > 0 {
		w.stopped = append(w.stopped, removal{pod, now})
		return
	}
	w.removed, w.lastRemoval = append(w.removed[max(0, len(w.removed)-maxRemoved+1):], removal{pod, now}), now
}

func (w *Watch) isNews(s sighting, now time.Time) bool {
	if _, known := w.seen[s]; known {
		return false
	}
	if w.seen == nil {
		w.seen = map[sighting]time.Time{}
	}
	w.seen[s] = now
	return true
}

// Pending reports whether any failure awaits a diagnosis.
func (w *Watch) Pending() bool { return len(w.failed) > 0 }

// Answered reports, once, that every pod which has failed has been diagnosed.
func (w *Watch) Answered() bool {
	answered := w.unanswered && !w.Pending()
	w.unanswered = w.unanswered && !answered
	return answered
}

// Case is what there is to diagnose.
type Case struct {
	suspects.Failures
	// Began is when the first of the runs that failed had started.
	Began time.Time
	// PeersRun is true if a peer can still end or say more.
	PeersRun bool
	// Starting is true if only crashes are to be explained, and some pod has yet to start.
	Starting bool
	// PeerRemoved is true if a pod was deleted lately, as by a preemption.
	PeerRemoved bool
}

// Case returns the failures that await a diagnosis, with their peers among the workload's present pods.
func (w *Watch) Case(log *Log, pods []*corev1.Pod, now time.Time) Case {
	if !w.Pending() {
		return Case{}
	}
	c := Case{Failures: suspects.Failures{First: now, Explained: true, Recoverable: true}, Began: now, PeerRemoved: now.Sub(w.lastRemoval) < failurepolicy.VictimWindow}
	present, named := map[types.UID]*corev1.Pod{}, map[string]bool{}
	for _, pod := range pods {
		present[pod.UID] = pod
	}
	// Logs are read by name, and a replacement may have the name of the pod that it replaces.
	add := func(suspect suspects.Suspect) {
		if !named[suspect.Pod] {
			named[suspect.Pod], c.Suspects = true, append(c.Suspects, suspect)
		}
	}
	for _, pod := range w.failed {
		if !named[pod.Name] {
			suspect, began := failedSuspect(pod, present[pod.UID])
			c.Add(suspect, log.explains(began, now))
			c.Began = slices.MinFunc([]time.Time{c.Began, began}, time.Time.Compare)
			c.Recoverable = c.Recoverable && pod.Status.Phase != corev1.PodFailed && podstate.RestartPolicy(pod, suspect.Container) != corev1.RestartPolicyNever
			add(suspect)
		}
	}
	for _, suspect := range w.deletedSuspects(c, now) {
		add(suspect)
	}
	for _, pod := range pods {
		c.Starting = c.Starting || c.Recoverable && pod.Status.Phase == corev1.PodPending && !named[pod.Name]
		if suspect, isPeer := peerSuspect(pod, c.First); isPeer && !named[pod.Name] {
			c.PeersRun = c.PeersRun || suspect.Running
			add(suspect)
		}
	}
	rank(c.Suspects)
	return c
}

// failedSuspect also returns when the run began. The pod's present version is nil if it has gone.
func failedSuspect(pod, present *corev1.Pod) (suspects.Suspect, time.Time) {
	suspect, _ := suspects.Of(pod, &pod.Spec, 0)
	finding := diagnosis.Ending(pod)
	if suspect.Cause = finding.Cause; pod.Status.Phase == corev1.PodFailed {
		suspect.EndedAs(finding, failedAt(pod, suspect), false)
	}
	if present != nil {
		// The kubelet may have started the container again since.
		status := statusOf(present, suspect.Container)
		suspect.Run.Previous = suspect.Run.Previous || status.RestartCount > suspect.Run.Restarts || status.State.Waiting != nil
	}
	if began := podstate.LastExit(statusOf(pod, suspect.Container)).StartedAt; began.Unix() > 0 {
		return suspect, began.Time
	}
	return suspect, pod.CreationTimestamp.Time
}

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// deletedSuspects returns the peers whose deletion may explain the failures, and those that still ran when the first one came.
func (w *Watch) deletedSuspects(c Case, now time.Time) (deleted []suspects.Suspect) {
	for _, r := range w.removed {
		if !c.Explained && c.Began.Before(r.at.Truncate(time.Second)) && now.Sub(r.at) < failurepolicy.VictimWindow {
			suspect, _ := suspects.Of(r.pod, &r.pod.Spec, 0)
			suspect.EndedAs(diagnosis.Ending(r.pod), r.at, true)
			deleted = append(deleted, suspect)
		}
	}
	for _, r := range w.stopped {
		suspect, _ := suspects.Of(r.pod, &r.pod.Spec, 0)
		suspect.StillRuns()
		deleted = append(deleted, suspect)
	}
	return deleted
}

// peerSuspect describes a pod that runs or has succeeded, unless it was made after the first failure.
func peerSuspect(pod *corev1.Pod, first time.Time) (suspects.Suspect, bool) {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.CreationTimestamp.After(first) {
		return suspects.Suspect{}, false
	}
	suspect, hasRun := suspects.Of(pod, &pod.Spec, 0)
	if pod.Status.Phase != corev1.PodSucceeded {
		suspect.StillRuns()
	}
	return suspect, hasRun
}

func rank(members []suspects.Suspect) {
	slices.SortFunc(members, func(a, b suspects.Suspect) int {
		return cmp.Or(operators.MemberOf(a.Object).Compare(operators.MemberOf(b.Object)), cmp.Compare(a.Pod, b.Pod))
	})
	for i := range members {
		members[i].Rank = i
	}
}

// Settle drops the failures of a case that has its diagnosis.
func (w *Watch) Settle(c Case) {
	settled := map[*corev1.Pod]bool{}
	for _, suspect := range c.Suspects {
		settled[suspect.Object] = true
	}
	w.failed, w.removed, w.stopped = slices.DeleteFunc(w.failed, func(pod *corev1.Pod) bool { return settled[pod] }), nil, nil
}

// Stall returns the case of a workload whose running pods have stopped making progress.
func Stall(pods []*corev1.Pod, now time.Time) Case {
	c := Case{Failures: suspects.Failures{First: now, Stalled: true}}
	for _, pod := range pods {
		if suspect, isPeer := peerSuspect(pod, now); isPeer && suspect.Running {
			c.Suspects = append(c.Suspects, suspect)
		}
	}
	rank(c.Suspects)
	for _, suspect := range c.Suspects {
		c.Runs = append(c.Runs, suspect.Run)
	}
	return c
}
