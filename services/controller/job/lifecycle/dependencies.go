package lifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
)

// awaited returns the tasks that must become ready before this one's pods are made.
func (r *roster) awaited(t *task) []*task {
	if t.DependsOn == nil {
		return nil
	}
	var awaited []*task
	for _, name := range t.DependsOn.Name {
		switch dependency := r.byName[name]; {
		case dependency == nil:
		case !r.ready(dependency):
			awaited = append(awaited, dependency)
		case t.DependsOn.Iteration == vcbatch.IterationAny:
			return nil
		}
	}
	return awaited
}

// holdingUp is awaited, but a task that is under way does not wait for one that will never be ready again.
func (r *roster) holdingUp(t *task) []*task {
	awaited := r.awaited(t)
	if len(awaited) == 0 || t.hasNoPodsYet() {
		return awaited
	}
	stranded := r.stranded()
	return slices.DeleteFunc(awaited, func(other *task) bool { return other.broken() || slices.Contains(stranded, other) })
}

// broken reports whether too many of the task's pods have failed for it to reach its minimum.
func (t *task) broken() bool { return len(t.pods)-len(t.failed) < t.minimum() }

// ready reports whether the task's minimum of pods has succeeded or is running with every container ready.
func (r *roster) ready(t *task) bool {
	count := len(t.succeeded)
	for index, pod := range t.pods {
		if r.live(member{task: t, index: index, pod: pod}) && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil &&
			!slices.ContainsFunc(pod.Status.ContainerStatuses, func(container corev1.ContainerStatus) bool { return !container.Ready }) {
			count++
		}
	}
	return count >= t.minimum()
}

// hasNoPodsYet reports whether none of the task's pods has been made in this attempt.
func (t *task) hasNoPodsYet() bool {
	return len(t.succeeded)+len(t.failed) == 0 && !slices.ContainsFunc(t.pods, func(pod *corev1.Pod) bool { return pod != nil })
}

// stranded returns the tasks that can never start, because too many pods of a task before them have failed.
func (r *roster) stranded() []*task { return r.heldBack((*task).broken) }

// heldBack returns the tasks with no pods yet that wait, directly or through others, for a task that is in trouble.
func (r *roster) heldBack(inTrouble func(*task) bool) []*task {
	verdicts := map[*task]bool{}
	var held func(*task) bool
	held = func(t *task) bool {
		if verdict, seen := verdicts[t]; seen || t.DependsOn == nil || !t.hasNoPodsYet() {
			return verdict
		}
		// Set first, so that a cycle stored while admission was absent ends the search.
		verdicts[t] = false
		awaited, blocking := r.awaited(t), 0
		for _, dependency := range awaited {
			if inTrouble(dependency) || held(dependency) {
				blocking++
			}
		}
		verdicts[t] = blocking > 0 && (t.DependsOn.Iteration != vcbatch.IterationAny || blocking == len(awaited))
		return verdicts[t]
	}
	return slices.DeleteFunc(slices.Clone(r.tasks), func(t *task) bool { return !held(t) })
}
