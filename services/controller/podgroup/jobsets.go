package podgroup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/jobset"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

const (
	// jobsLag is how long a JobSet that cannot be read must start no Job before its others are taken to wait for those that it has.
	jobsLag = 10 * time.Second
	// rereadPeriod is how often a JobSet whose pods wait is read again. No watch tells of
	// its annotations, nor that admission has sent the pods of one of its Jobs to another scheduler.
	rereadPeriod = 30 * time.Second
)

// reconcileJobSet keeps the one group of a JobSet's attempt. A pod joins it only once its minimum counts all the Jobs that start with the pod's.
func (r *reconciler) reconcileJobSet(ctx context.Context, key client.ObjectKey, first *corev1.Pod, members []*corev1.Pod) (time.Duration, error) {
	separate, err := r.separatePods(ctx, first, members)
	if err != nil {
		return 0, err
	}
	if len(separate) > 0 {
		// Each Job's group is made as soon as a pod names it.
		return 0, inParallel(ctx, separate, func(pod *corev1.Pod) error { return r.admit(ctx, pod, nameFor(controllerOf(pod)), nil) })
	}
	run, err := r.readRun(ctx, first, members)
	if errors.Is(err, errOwnerGone) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	switch outlook := run.outlook(); {
	case run.stranded() && (run.set != nil || r.starts.settled(key, len(run.started), time.Now())):
		run.dropHalfMadeStage()
	case outlook == jobsAreComing || outlook == jobsMayCome && !r.starts.settled(key, len(run.started), time.Now()):
		return r.awaitJobs(ctx, key, run, members)
	}
	_, groupErr := r.store(ctx, run.wanted(members))
	if errors.Is(groupErr, reconciling.ErrStale) {
		return 0, groupErr
	}
	var counted []*corev1.Pod
	for _, job := range run.started {
		counted = append(counted, job.members...)
	}
	switch err, pods := inParallel(ctx, counted, func(pod *corev1.Pod) error { return r.admit(ctx, pod, key.Name, groupErr) }), count(members); {
	case err != nil:
		return 0, err
	case groupErr != nil:
		return reconciling.RetryRefused, nil //nolint:nilerr // The pods carry the refusal.
	case pods.bound < pods.live:
		return rereadPeriod, nil
	}
	return 0, nil
}

// awaitJobs leaves the group as it is, since the Jobs that are missing would lower its minimum. Only the Jobs that it counts already may add pods.
func (r *reconciler) awaitJobs(ctx context.Context, key client.ObjectKey, run *setRun, members []*corev1.Pod) (time.Duration, error) {
	var replacements []*corev1.Pod
	for _, job := range run.started {
		if job.hasJoined() {
			replacements = append(replacements, job.members...)
		}
	}
	err := inParallel(ctx, slices.DeleteFunc(replacements, func(pod *corev1.Pod) bool { return !unjoined(pod) }),
		func(pod *corev1.Pod) error { return r.admit(ctx, pod, key.Name, nil) })
	if pods := count(members); pods.bound == pods.live && run.outlook() != jobsMayCome {
		return 0, err
	}
	return recheckPeriod, err
}

// separatePods returns the new pods that go in a group of their own Job: those of a Job that only has a JobSet's labels,
// and all those of an attempt that began with a group for each Job, before an upgrade. That may not fit as one gang.
func (r *reconciler) separatePods(ctx context.Context, first *corev1.Pod, members []*corev1.Pod) ([]*corev1.Pod, error) {
	fresh := slices.DeleteFunc(slices.Clone(members), func(pod *corev1.Pod) bool { return !unjoined(pod) })
	if len(fresh) == 0 {
		return nil, nil
	}
	jobs, err := r.jobsOf(ctx, first)
	if err != nil {
		return nil, err
	}
	children := map[types.UID]bool{}
	for i := range jobs {
		children[jobs[i].UID] = true
		pods, err := r.listPods(ctx, first.Namespace, ownerIndex, string(jobs[i].UID))
		if err != nil {
			return nil, err
		}
		if jobset.OfJob(&jobs[i]).Run() == jobset.RunOf(first) && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return namedGroup(pod) == nameFor(jobs[i].UID) }) {
			return fresh, nil
		}
	}
	return slices.DeleteFunc(fresh, func(pod *corev1.Pod) bool {
		job, owner := &batchv1.Job{}, metav1.GetControllerOfNoCopy(pod)
		// A Job that the cache lacks will be heard of when it comes.
		return children[owner.UID] || r.client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, job) != nil ||
			job.UID != owner.UID || string(controllerOf(job)) == jobset.Labels(pod.Labels).UID()
	}), nil
}

// jobsOf returns the Jobs of a pod's JobSet, of any attempt, in the JobSet's order.
func (r *reconciler) jobsOf(ctx context.Context, pod *corev1.Pod) ([]batchv1.Job, error) {
	var jobs batchv1.JobList
	err := r.client.List(ctx, &jobs, client.InNamespace(pod.Namespace), client.MatchingFields{ownerIndex: jobset.Labels(pod.Labels).UID()}, client.UnsafeDisableDeepCopy)
	slices.SortFunc(jobs.Items, func(a, b batchv1.Job) int { return cmp.Compare(jobset.OfJob(&a).Index(), jobset.OfJob(&b).Index()) })
	return jobs.Items, err
}

// readRun reads the attempt that a pod is of. Members are the pods of its group.
func (r *reconciler) readRun(ctx context.Context, pod *corev1.Pod, members []*corev1.Pod) (*setRun, error) {
	jobs, err := r.jobsOf(ctx, pod)
	if err != nil {
		return nil, err
	}
	byJob := map[types.UID][]*corev1.Pod{}
	for _, member := range members {
		byJob[controllerOf(member)] = append(byJob[controllerOf(member)], member)
	}
	// Admission may have changed the pods' scheduler or group, so a Job with no pod yet is compared with the template of one that has.
	model := &corev1.PodTemplateSpec{}
	if i := slices.IndexFunc(jobs, func(job batchv1.Job) bool { return job.UID == controllerOf(pod) }); i >= 0 {
		model = &jobs[i].Spec.Template
	}
	run := &setRun{id: jobset.RunOf(pod)}
	for i := range jobs {
		job := childJob{Job: &jobs[i], members: byJob[jobs[i].UID]}
		if job.inGroup = len(job.members) > 0; !job.inGroup && r.alike(&job.Spec.Template, model) {
			pods, err := r.listPods(ctx, job.Namespace, ownerIndex, string(job.UID))
			if err != nil {
				return nil, err
			}
			job.inGroup = !slices.ContainsFunc(pods, func(other *corev1.Pod) bool { return !r.sameGroup(other, pod) })
		}
		run.add(job)
	}
	if len(run.started) > 0 {
		if run.set, err = readOwner[jobSet](ctx, r, run.started[0].Job); !errors.Is(err, errMayNotRead) {
			return run, err
		}
	}
	return run, nil
}

func (r *reconciler) alike(a, b *corev1.PodTemplateSpec) bool {
	return (a.Spec.SchedulerName == b.Spec.SchedulerName || r.schedulers.Has(a.Spec.SchedulerName)) &&
		namedGroup(a) == namedGroup(b) && (a.Spec.SchedulingGroup == nil) == (b.Spec.SchedulingGroup == nil)
}

func (r *reconciler) sameGroup(a, b *corev1.Pod) bool {
	return r.schedulers.Has(a.Spec.SchedulerName) && cmp.Or(groupOf(a, r.schedulers), namedGroup(a)) == cmp.Or(groupOf(b, r.schedulers), namedGroup(b))
}

// startTimes remembers when each JobSet last started a Job. No object says when a Job was resumed or
// went, and forgetting costs only another wait.
type startTimes struct {
	mutex  sync.Mutex
	groups map[client.ObjectKey]startTime
}

type startTime struct {
	jobs  int
	since time.Time
}

// settled reports whether a group's JobSet has had this many started Jobs for jobsLag.
func (s *startTimes) settled(group client.ObjectKey, jobs int, now time.Time) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.groups[group].jobs != jobs {
		s.groups[group] = startTime{jobs, now}
	}
	return now.Sub(s.groups[group].since) >= jobsLag
}

func (s *startTimes) forget(group client.ObjectKey) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.groups, group)
}
