package lifecycle

import (
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/indexset"
	"github.com/basalt-sh/basalt/internal/podstate"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/controller/suspects"
)

// Work is the writes that a stored status calls for. Each can be repeated without harm.
type Work struct {
	// KeepGroup asks for the PodGroup to exist and to carry EndedMembers, before any pod is released.
	KeepGroup    bool
	EndedMembers indexset.ByTask
	DeleteGroup  bool
	// DeleteObjects asks for the plugins' objects to be removed.
	DeleteObjects bool
	// Pods are the changes to pods that exist.
	Pods []PodChange
	// KeepLogs are the logs to store, as those of the attempt KeepLogsOf, before any pod is released or deleted.
	KeepLogs   []suspects.Run
	KeepLogsOf int32
	// Create are the pods to make now. Incomplete is true if any is missing, even one that has to wait.
	Create     []Place
	Incomplete bool
	// Needed is how many at the front of Create bring tasks to their minimum. They have first call on a quota.
	Needed int
	// Blocked is set if no request could make the pods.
	Blocked *batch.Blocker
}

// Place is a pod of a task.
type Place struct {
	Task  string
	Index int
}

// PodChange is what to do to one pod.
type PodChange struct {
	Pod *corev1.Pod
	// Track adds the tracking finalizer, and Release removes it.
	Track, Release bool
	// Stop ends the pod's containers and keeps it for its logs.
	Stop bool
	// Delete comes after Release, which is how the controller knows its own deletions.
	Delete bool
	// UnlessPlaced calls the deletion off if the pod has been given a node meanwhile.
	UnlessPlaced bool
	// ForgivenCrashes is a new value for that annotation.
	ForgivenCrashes string
}

// Plan returns the writes that bring the cluster in line with the job's stored status.
func Plan(job *batch.Job, pods []*corev1.Pod, group *scheduling.PodGroup, now time.Time) Work {
	status := &job.Status
	r := newRoster(job, status, pods)
	var work Work
	waits := !r.holdsNodes()
	for member := range r.members() {
		if waits && r.live(member) && madeForOtherTerms(member.pod, job) {
			work.change(PodChange{Pod: member.pod, Release: tracked(member.pod), Delete: true, UnlessPlaced: true})
		} else {
			work.change(r.changeFor(member, now))
		}
	}
	for _, pod := range r.surplus {
		work.change(removal(pod))
	}
	if work.KeepLogs = r.logsToKeep(work.Pods); len(work.KeepLogs) > 0 {
		work.KeepLogsOf = status.Attempts[len(status.Attempts)-1].Number
	}
	if !active(status.State.Phase) {
		work.DeleteGroup = group != nil
		work.DeleteObjects = status.Finished() && status.Attempt > 0 && hasPluginObjects(status)
		return work
	}
	work.DeleteGroup = groupOutdated(group, status)
	restarting := status.State.Phase == vcbatch.Restarting
	work.KeepGroup = !work.DeleteGroup && (group != nil || !restarting)
	work.EndedMembers, work.Blocked = r.endedMembers(), turnsNotStored(job)

	// A gang that has pods mends itself without being admitted again.
	mayCreate := work.KeepGroup && !restarting && status.RestartAt == nil && group != nil && (admitted(group) || r.countLive(anyPod) > 0)
	var extra []Place
	for _, t := range r.tasks {
		missing := t.missing()
		work.Incomplete = work.Incomplete || len(missing)+len(t.replacing) > 0
		if mayCreate && len(missing) > 0 && len(r.holdingUp(t)) == 0 {
			needed := max(0, len(missing)-max(0, len(t.pods)-t.minimum()))
			work.Create, extra = append(work.Create, missing[:needed]...), append(extra, missing[needed:]...)
		}
	}
	work.Needed, work.Create = len(work.Create), append(work.Create, extra...)
	return work
}

// Abandon returns the changes for pods whose job is gone: they are left to the garbage collector.
func Abandon(pods []*corev1.Pod) []PodChange {
	var work Work
	for _, pod := range pods {
		work.change(PodChange{Pod: pod, Release: tracked(pod)})
	}
	return work.Pods
}

func (w *Work) change(change PodChange) {
	if change != (PodChange{Pod: change.Pod}) {
		w.Pods = append(w.Pods, change)
	}
}

func (r *roster) changeFor(m member, now time.Time) PodChange {
	pod := m.pod
	switch {
	case r.live(m):
		change := PodChange{Pod: pod, Track: !tracked(pod) && pod.DeletionTimestamp == nil}
		if forgiven, owed := forgive(m, r.status.AllStarted || r.replicas() == 1, now); owed {
			note, _ := json.Marshal(forgiven)
			change.ForgivenCrashes = string(note)
		}
		return change
	case r.unwanted(m):
		return removal(pod)
	case podstate.Ended(pod) || pod.DeletionTimestamp != nil:
		return PodChange{Pod: pod, Release: tracked(pod)}
	default:
		// Its outcome is recorded, and a container that crashes or was injected keeps it going.
		return PodChange{Pod: pod, Release: tracked(pod), Stop: pod.Spec.ActiveDeadlineSeconds == nil || *pod.Spec.ActiveDeadlineSeconds > 1}
	}
}

// unwanted reports whether the pod is to be deleted with no outcome recorded. A job that has stopped keeps its finished pods.
func (r *roster) unwanted(m member) bool {
	if m.task.ofSweep() && m.task.failed.Has(m.index) && m.pod.Status.Phase == corev1.PodPending {
		// A trial that was failed for being stuck must not start after all.
		return true
	}
	if m.task.ended(m.index) || r.live(m) {
		return false
	}
	return active(r.status.State.Phase) || !podstate.Ended(m.pod) || m.task.replacing.Has(m.index) || m.pod.DeletionTimestamp != nil
}

// leaving counts the pods that are being deleted, or are about to be.
func (r *roster) leaving() int32 {
	count := int32(len(r.surplus))
	for member := range r.members() {
		if r.unwanted(member) {
			count++
		}
	}
	return count
}

func removal(pod *corev1.Pod) PodChange {
	// A delete is two writes, and the API server drops the second if its client goes away. Nobody else may repeat it.
	interrupted := len(pod.Finalizers) == 0 && pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	return PodChange{Pod: pod, Release: tracked(pod), Delete: pod.DeletionTimestamp == nil || interrupted}
}

func (t *task) missing() []Place {
	var places []Place
	for index, pod := range t.pods {
		if pod == nil && !t.ended(index) && !t.replacing.Has(index) && (!t.ofSweep() || t.active.Has(index)) {
			places = append(places, Place{Task: t.Name, Index: index})
		}
	}
	return places
}

func (r *roster) endedMembers() indexset.ByTask {
	ended := indexset.ByTask{}
	for _, t := range r.tasks {
		ended[t.Name] = t.succeeded.Union(t.failed)
	}
	return ended
}

func hasPluginObjects(status *batch.JobStatus) bool {
	for key := range status.ControlledResources {
		if strings.HasPrefix(key, pluginKeyPrefix) {
			return true
		}
	}
	return false
}

// ExpiresAt returns when a finished job's time to live ends. An Aborted job can be resumed, so it never does.
func ExpiresAt(job *batch.Job) (time.Time, bool) {
	ttl := job.Spec.TTLSecondsAfterFinished
	if ttl == nil || !job.Status.Finished() {
		return time.Time{}, false
	}
	// The stored time has lost up to a second.
	return job.Status.State.LastTransitionTime.Add(time.Duration(*ttl)*time.Second + time.Second), true
}
