package gang

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/basalt-sh/basalt/internal/indexset"
	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/podstate"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// JobOf returns the UID of the Job that owns a PodGroup, or "".
func JobOf(group *scheduling.PodGroup) types.UID {
	owner := podstate.OwningJob(group)
	if owner == nil {
		return ""
	}
	// Anyone can write an owner reference. The Job's own group has one of two names.
	if group.Name != owner.Name && group.Name != owner.Name+"-"+string(owner.UID) {
		return ""
	}
	return owner.UID
}

// ForJob describes the gang of a Job. The tasks are those that TasksOf returned for it, and are not changed.
func ForJob(group *scheduling.PodGroup, job *batch.Job, tasks []Task) Spec {
	s := readGroup(group, withEnded(slices.Clone(tasks), group.Annotations[basalt.EndedMembersAnnotation]))
	// A restarted Job has a new PodGroup, and keeps its place in the queue.
	s.Name, s.Created = job.Name, job.CreationTimestamp.Time
	s.WaitingTime = jobspec.WaitingTime(job.Annotations)
	s.Templated, s.Supervised, s.Blocked = true, true, job.Status.Blocked != nil
	s.ExcludeNodes = job.Status.ExcludeNodes
	if jobspec.IsSweep(job) {
		s.TrialsAtOnce = jobspec.SweepLimit(job)
	}
	if estimate := job.Spec.RunningEstimate; estimate != nil {
		s.Estimate = max(estimate.Duration, 0)
	}
	if limit := jobspec.DeadlineOf(job, job.Status.RunTime).Limit; limit > 0 && (s.Estimate == 0 || limit < s.Estimate) {
		s.Estimate, s.EstimateIsDeadline = limit, true
	}
	return s
}

// ForMissingJob describes the gang of a PodGroup whose Job has not been seen.
func ForMissingJob(group *scheduling.PodGroup) Spec {
	s := readGroup(group, nil)
	s.Missing = JobNotFound
	return s
}

// TasksOf builds the templates of a Job's tasks, with the mutations that are noted on its PodGroup.
// That is costly, so keep the result until those or the Job's spec change.
// It returns no tasks for a Job that cannot be built. The controller says what is wrong with such a Job.
func TasksOf(object *batch.Job, group *scheduling.PodGroup) []Task {
	job, build := PodBuilder(object, group)
	if build == nil {
		return nil
	}
	var tasks []Task
	for _, task := range job.Spec.Tasks {
		pod := build(task.Name, 0)
		pod.UID = job.UID + "/" + types.UID(task.Name)
		tasks = append(tasks, Task{
			Name: task.Name, Template: pod, Replicas: int(task.Replicas), Deferred: task.DependsOn != nil && len(task.DependsOn.Name) > 0,
		})
		if task.PartitionPolicy != nil {
			tasks[len(tasks)-1].PartitionSize = int(task.PartitionPolicy.PartitionSize)
		}
	}
	return tasks
}

// PodBuilder returns a Job with its defaults, and a function that builds its pods as admission would leave them. That is nil if the Job cannot be built.
func PodBuilder(object *batch.Job, group *scheduling.PodGroup) (*batch.Job, func(task string, index int) *corev1.Pod) {
	job := object.DeepCopy()
	jobspec.Default(job)
	builder, err := jobspec.NewBuilder(job)
	if err != nil {
		return job, nil
	}
	mutations := jobspec.ParseMutations(group.Annotations[basalt.PodMutationsAnnotation])
	return job, func(task string, index int) *corev1.Pod {
		pod := builder.Pod(task, index)
		// Mutations leave claims out, but the devices that those ask for count in the queue.
		claims := pod.Spec.ResourceClaims
		mutations.Apply(task, pod)
		pod.Spec.ResourceClaims = claims
		return pod
	}
}

// Resemble makes the task's template like one of its pods, or like a placeholder for one. It changes neither that nor the old template.
func (t *Task) Resemble(pod *corev1.Pod) {
	like := &corev1.Pod{ObjectMeta: t.Template.ObjectMeta, Spec: pod.Spec}
	like.Labels, like.Spec.NodeName = pod.Labels, t.Template.Spec.NodeName
	// The pod may date from before the Job got its present class.
	like.Spec.PriorityClassName = t.Template.Spec.PriorityClassName
	if podstate.IsPlaceholder(pod) {
		like.Spec.SchedulerName = t.Template.Spec.SchedulerName
	}
	t.Template = like
}

// withEnded gives the tasks the indexes that the controller's record lists.
func withEnded(tasks []Task, record string) []Task {
	if record == "" {
		return tasks
	}
	ended := indexset.ParseByTask(record, func(name string) int {
		if i := indexOf(tasks, name); i >= 0 {
			return min(tasks[i].Replicas, MostPods)
		}
		return 0
	})
	for i := range tasks {
		tasks[i].Ended = ended[tasks[i].Name]
	}
	return tasks
}
