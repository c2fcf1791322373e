package lifecycle

import (
	"iter"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/indexset"
	"github.com/basalt-sh/basalt/internal/jobspec"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// roster matches a job's pods with the places in its tasks and with the record in its status.
type roster struct {
	status *batch.JobStatus
	tasks  []*task
	byName map[string]*task
	// surplus pods have no place: their task was scaled down.
	surplus []*corev1.Pod
}

// task is one task's places. An index is in at most one of the three sets.
type task struct {
	*vcbatch.TaskSpec
	// pods is indexed by place, and nil where no pod exists.
	pods                         []*corev1.Pod
	succeeded, failed, replacing indexset.Set
	started, completionAwaited   bool
	// active are the trials that may have a pod. It is nil unless the job is a sweep.
	active indexset.Set
}

// member is a place in a task and the pod that is in it, if any.
type member struct {
	task  *task
	index int
	pod   *corev1.Pod
}

func newRoster(job *batch.Job, status *batch.JobStatus, pods []*corev1.Pod) *roster {
	r := &roster{status: status, byName: map[string]*task{}}
	records := map[string]batch.TaskRecord{}
	for _, record := range status.Tasks {
		records[record.Name] = record
	}
	places := placesOf(job, records, pods)
	for i := range job.Spec.Tasks {
		spec := &job.Spec.Tasks[i]
		record, replicas := records[spec.Name], places[i]
		t := &task{
			TaskSpec: spec, pods: make([]*corev1.Pod, replicas), started: record.Started, completionAwaited: record.CompletionAwaited,
			succeeded: indexset.Parse(record.Succeeded, replicas),
			failed:    indexset.Parse(record.Failed, replicas),
			replacing: indexset.Parse(record.Replacing, replicas),
		}
		if jobspec.IsSweep(job) {
			t.active = indexset.Parse(record.Active, replicas)
		}
		r.tasks, r.byName[spec.Name] = append(r.tasks, t), t
	}
	for _, pod := range pods {
		if place, ok := r.placeOf(job, pod); ok {
			place.task.pods[place.index] = pod
		} else {
			r.surplus = append(r.surplus, pod)
		}
	}
	return r
}

func (r *roster) placeOf(job *batch.Job, pod *corev1.Pod) (member, bool) {
	place, found := r.placeNamed(job, pod.Name)
	place.pod = pod
	return place, found
}

// placeNamed returns the place of the pod with this name, and the pod if it exists.
func (r *roster) placeNamed(job *batch.Job, name string) (member, bool) {
	taskName, index, ok := splitPodName(job, name)
	t := r.byName[taskName]
	if !ok || t == nil || index >= len(t.pods) {
		return member{}, false
	}
	return member{task: t, index: index, pod: t.pods[index]}, true
}

// members yields every place that has a pod.
func (r *roster) members() iter.Seq[member] {
	return func(yield func(member) bool) {
		for _, t := range r.tasks {
			for index, pod := range t.pods {
				if pod != nil && !yield(member{task: t, index: index, pod: pod}) {
					return
				}
			}
		}
	}
}

// liveMembers yields the pods that the job wants and whose ending has not been recorded.
func (r *roster) liveMembers() iter.Seq[member] {
	return func(yield func(member) bool) {
		for m := range r.members() {
			if r.live(m) && !yield(m) {
				return
			}
		}
	}
}

func (r *roster) live(m member) bool {
	return m.pod != nil && active(r.status.State.Phase) && !m.task.ended(m.index) && !r.discarded(m)
}

// discarded reports whether a restart or the controller's own deletion has written the pod off.
func (r *roster) discarded(m member) bool {
	letGo := m.pod.DeletionTimestamp != nil && !tracked(m.pod) && metav1.HasAnnotation(m.pod.ObjectMeta, basalt.AttemptAnnotation)
	return letGo || m.task.replacing.Has(m.index) || r.outdated(m.pod)
}

// outdated reports whether the pod dates from before the last restart of the whole job.
func (r *roster) outdated(pod *corev1.Pod) bool {
	if r.status.Version == 0 {
		return false
	}
	version, err := strconv.Atoi(pod.Annotations[vcbatch.JobVersion])
	return err == nil && version < int(r.status.Version)
}

// forgetReplaced frees the places whose old pod is gone.
func (r *roster) forgetReplaced() {
	for _, t := range r.tasks {
		for index := range t.replacing {
			if t.pods[index] == nil {
				t.replacing.Delete(index)
			}
		}
	}
}

func (r *roster) sum(count func(*task) int) int32 {
	total := 0
	for _, t := range r.tasks {
		total += count(t)
	}
	return int32(total)
}

func (r *roster) replicas() int32  { return r.sum(func(t *task) int { return len(t.pods) }) }
func (r *roster) succeeded() int32 { return r.sum(func(t *task) int { return len(t.succeeded) }) }
func (r *roster) failed() int32    { return r.sum(func(t *task) int { return len(t.failed) }) }

func (r *roster) countLive(matches func(*corev1.Pod) bool) int32 {
	var count int32
	for m := range r.liveMembers() {
		if matches(m.pod) {
			count++
		}
	}
	return count
}

func (r *roster) records() []batch.TaskRecord {
	var records []batch.TaskRecord
	for _, t := range r.tasks {
		record := batch.TaskRecord{
			Name: t.Name, Started: t.started, CompletionAwaited: t.completionAwaited,
			Succeeded: indexset.Format(t.succeeded), Failed: indexset.Format(t.failed), Replacing: indexset.Format(t.replacing),
			Active: indexset.Format(t.active),
		}
		if record != (batch.TaskRecord{Name: t.Name}) {
			records = append(records, record)
		}
	}
	return records
}

func (t *task) ended(index int) bool { return t.succeeded.Has(index) || t.failed.Has(index) }

func (t *task) ofSweep() bool { return t.active != nil }

// complete reports whether every pod of the task has succeeded. A task that is scaled to 0 only rests.
func (t *task) complete() bool { return len(t.pods) > 0 && len(t.succeeded) == len(t.pods) }

func (t *task) minimum() int { return int(ptr.Deref(t.MinAvailable, t.Replicas)) }

func (t *task) record(index int, succeeded bool) {
	if succeeded {
		t.succeeded.Insert(index)
	} else {
		t.failed.Insert(index)
	}
}

// replace makes the places from first to last run again.
func (t *task) replace(first, last int) {
	for index := first; index <= last && index < len(t.pods); index++ {
		t.succeeded.Delete(index)
		t.failed.Delete(index)
		if t.pods[index] != nil {
			t.replacing.Insert(index)
		}
	}
}

func tracked(pod *corev1.Pod) bool { return slices.Contains(pod.Finalizers, basalt.TrackingFinalizer) }

// started reports whether the pod has got past pulling, mounting and initialising, for all its containers.
func started(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodPending && diagnosis.Started(pod)
}

func anyPod(*corev1.Pod) bool { return true }
