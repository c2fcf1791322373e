package podgroup

import (
	"cmp"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobset"
	"github.com/basalt-sh/basalt/internal/topology"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

const (
	exclusiveAnnotation    = "alpha.jobset.sigs.k8s.io/exclusive-topology"
	nodeSelectorAnnotation = "alpha.jobset.sigs.k8s.io/node-selector"
	trainerStepLabel       = "trainer.kubeflow.org/trainjob-ancestor-step"
)

// jobSet is the part of a JobSet that says which of its Jobs start together.
type jobSet struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend       bool `json:"suspend"`
		StartupPolicy struct {
			Order string `json:"startupPolicyOrder"`
		} `json:"startupPolicy"`
		ReplicatedJobs []replicatedJob `json:"replicatedJobs"`
	} `json:"spec"`
}

type replicatedJob struct {
	Name      string       `json:"name"`
	Replicas  int          `json:"replicas"`
	DependsOn []dependency `json:"dependsOn"`
}

type dependency struct {
	Name   string `json:"name"`
	Status string `json:"status"`
}

// setRun is one attempt of a JobSet, as one of its groups sees it.
type setRun struct {
	id string
	// set is nil if the controller may not read JobSets.
	set *jobSet
	// started are the attempt's Jobs that make pods or have completed, in the JobSet's order.
	started []childJob
	// replacing is set while a Job has failed, is being deleted, or is of another attempt.
	replacing bool
}

// childJob is a Job of a JobSet.
type childJob struct {
	*batchv1.Job
	// inGroup is false if its pods go to another group or scheduler.
	inGroup bool
	members []*corev1.Pod
}

func hasCondition(job *batchv1.Job, types ...batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(types, c.Type)
	})
}

func completed(job *batchv1.Job) bool {
	return hasCondition(job, batchv1.JobComplete, batchv1.JobSuccessCriteriaMet)
}

// add takes note of one of the JobSet's Jobs.
func (r *setRun) add(job childJob) {
	switch {
	case jobset.OfJob(job.Job).Run() != r.id || job.DeletionTimestamp != nil || hasCondition(job.Job, batchv1.JobFailed, batchv1.JobFailureTarget):
		r.replacing = true
	case completed(job.Job) || !ptr.Deref(job.Spec.Suspend, false):
		r.started = append(r.started, job)
	}
}

// outlook says whether the Jobs that have started are all that start together.
type outlook int

const (
	// jobsAreComing means that the JobSet is about to make or resume more Jobs.
	jobsAreComing outlook = iota
	// jobsMayCome means that only the JobSet could tell if its other Jobs wait for these.
	jobsMayCome
	// othersWait means that its other Jobs start only once these run or have completed.
	othersWait
	allStarted
)

func (r *setRun) outlook() outlook {
	counts := r.countByName(func(*batchv1.Job) bool { return true })
	// The siblings of a Job that completed before a suspension may be waiting for an earlier stage again.
	incomplete := func(job childJob) bool {
		return !completed(job.Job) && counts[jobset.OfJob(job.Job).ReplicatedJob()] < jobset.OfJob(job.Job).Replicas()
	}
	switch {
	case len(r.started) == 0 || slices.ContainsFunc(r.started, incomplete) || r.set != nil && r.set.Spec.Suspend:
		return jobsAreComing
	case len(r.started) >= jobset.OfJob(r.started[0].Job).Jobs():
		return allStarted
	case r.set != nil && r.owesJobs(counts), r.set == nil && r.replacing:
		return jobsAreComing
	case r.set != nil || !slices.ContainsFunc(r.started, func(job childJob) bool { return !initializes(job.Job) }):
		return othersWait
	}
	return jobsMayCome
}

func (r *setRun) countByName(counts func(*batchv1.Job) bool) map[string]int {
	byName := map[string]int{}
	for _, job := range r.started {
		if counts(job.Job) {
			byName[jobset.OfJob(job.Job).ReplicatedJob()]++
		}
	}
	return byName
}

// owesJobs reports whether a replicated job has not started although nothing holds it back.
// What one that runs depends on has been reached. One that has completed proves nothing, as a suspension may have come since.
func (r *setRun) owesJobs(started map[string]int) bool {
	if r.set.Spec.StartupPolicy.Order == "InOrder" {
		return false
	}
	reached, complete := map[dependency]bool{}, r.countByName(completed)
	for _, job := range r.set.Spec.ReplicatedJobs {
		if complete[job.Name] == job.Replicas {
			reached[dependency{job.Name, "Complete"}], reached[dependency{job.Name, "Ready"}] = true, true
		}
		for _, on := range job.DependsOn {
			reached[on] = reached[on] || started[job.Name] > complete[job.Name]
		}
	}
	return slices.ContainsFunc(r.set.Spec.ReplicatedJobs, func(job replicatedJob) bool {
		return started[job.Name] < job.Replicas && !slices.ContainsFunc(job.DependsOn, func(on dependency) bool { return !reached[on] })
	})
}

// prerequisites returns the replicated jobs that have run, and that must be ready for the JobSet to make more Jobs.
// If the JobSet cannot be read, only a pod that a Job has lost shows that it has run.
func (r *setRun) prerequisites() sets.Set[string] {
	names, started := sets.New[string](), r.countByName(func(*batchv1.Job) bool { return true })
	if r.set == nil {
		for _, job := range r.started {
			if labels := jobset.OfJob(job.Job); job.Status.Failed > 0 && started[labels.ReplicatedJob()] >= labels.Replicas() {
				names.Insert(labels.ReplicatedJob())
			}
		}
		return names
	}
	complete, inOrder := r.countByName(completed), false
	for _, job := range slices.Backward(r.set.Spec.ReplicatedJobs) {
		if inOrder {
			names.Insert(job.Name)
		}
		if started[job.Name] > complete[job.Name] {
			inOrder = r.set.Spec.StartupPolicy.Order == "InOrder"
			for _, on := range job.DependsOn {
				names.Insert(on.Name)
			}
		}
	}
	return names
}

// stranded reports whether a stage is half made, and the rest of it waits for a pod of an earlier one that has no node.
func (r *setRun) stranded() bool {
	if r.outlook() != jobsAreComing || r.replacing || r.set != nil && r.set.Spec.Suspend {
		return false
	}
	earlier := r.prerequisites()
	return slices.ContainsFunc(r.started, func(job childJob) bool {
		pods := count(job.members)
		return pods.bound < pods.live && earlier.Has(jobset.OfJob(job.Job).ReplicatedJob())
	})
}

// dropHalfMadeStage leaves the Jobs of the earlier stages, and any others that have pods in the group.
func (r *setRun) dropHalfMadeStage() {
	earlier := r.prerequisites()
	r.started = slices.DeleteFunc(r.started, func(job childJob) bool {
		return !earlier.Has(jobset.OfJob(job.Job).ReplicatedJob()) && !job.hasJoined()
	})
}

// hasJoined reports whether the group has been named on any of the Job's pods.
func (j childJob) hasJoined() bool {
	return slices.ContainsFunc(j.members, func(pod *corev1.Pod) bool { return namedGroup(pod) != "" })
}

// initializes reports whether a Job fetches a TrainJob's data or model, which needs no other pod.
func initializes(job *batchv1.Job) bool {
	step := job.Labels[trainerStepLabel]
	return step == "dataset-initializer" || step == "model-initializer"
}

// leaderFirst reports whether JobSet refuses a Job's other pods until its first has a node.
func leaderFirst(job *batchv1.Job) bool {
	_, exclusive := job.Annotations[exclusiveAnnotation]
	_, bySelector := job.Annotations[nodeSelectorAnnotation]
	return exclusive && !bySelector
}

// size returns how many of the group's pods the Job has at once, before any of them has a node.
func (j childJob) size() int32 {
	if !j.inGroup || completed(j.Job) {
		return 0
	}
	size := max(unfinished(j.Job, count(j.members)), 0)
	if leaderFirst(j.Job) {
		return min(size, 1)
	}
	return size
}

// atMostAsked lowers a number of pods to what an object's annotation asks for, if it has one.
func atMostAsked(pods int32, object metav1.Object) int32 {
	if _, asks := object.GetAnnotations()[vcscheduling.VolcanoGroupMinMemberAnnotationKey]; asks {
		return min(pods, askedMinimum(object))
	}
	return pods
}

// minimum returns how many members must be placed together. Those that have succeeded are among them, because the scheduler counts them.
func (r *setRun) minimum(members tally) int32 {
	var pods int32
	for _, job := range r.started {
		pods += atMostAsked(job.size(), job.Job)
	}
	if r.set != nil {
		pods = atMostAsked(pods, r.set)
	}
	return max(pods+members.succeeded, 1)
}

// wanted returns the attempt's group. It takes the priority of its most important live pod, and the first queue
// and topology that a pod, a Job or the JobSet names. Jobs are known before their pods, so neither changes as pods come.
func (r *setRun) wanted(members []*corev1.Pod) *scheduling.PodGroup {
	first := slices.MinFunc(slices.DeleteFunc(slices.Clone(members), func(pod *corev1.Pod) bool { return !live(pod) }), func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(ptr.Deref(b.Spec.Priority, 0), ptr.Deref(a.Spec.Priority, 0)),
			cmp.Compare(jobset.Labels(a.Labels).Index(), jobset.Labels(b.Labels).Index()), cmp.Compare(a.Name, b.Name))
	})
	var sources []map[string]string
	workload := map[string]string{}
	for _, job := range r.started {
		if !job.inGroup {
			continue
		}
		if len(job.members) > 0 {
			sources = append(sources, newest(job.members).Annotations)
		}
		sources = append(sources, job.Spec.Template.Annotations, job.Annotations)
		maps.Copy(workload, job.Annotations)
	}
	if r.set != nil {
		sources = append(sources, r.set.Annotations)
		maps.Copy(workload, r.set.Annotations)
	}
	group := wanted(first, workload, r.minimum(count(members)))
	owner := metav1.GetControllerOf(r.started[0].Job)
	owner.BlockOwnerDeletion = nil
	group.Name, group.Labels[madeForLabel], group.OwnerReferences = nameFor(r.id), r.id, []metav1.OwnerReference{*owner}
	// The pods need not be alike, and they exist already.
	group.Spec.MinResources, group.Spec.Queue, group.Spec.NetworkTopology = nil, "", nil
	for _, annotations := range sources {
		group.Spec.Queue = cmp.Or(group.Spec.Queue, annotations[vcscheduling.QueueNameAnnotationKey])
		group.Spec.NetworkTopology = cmp.Or(group.Spec.NetworkTopology, topology.FromAnnotations(annotations))
	}
	return group
}
