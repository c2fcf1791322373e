package tracker

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/podstate"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// holding is what a workload that may be stuck has reserved on nodes. GPUs of all makes count as one resource.
type holding struct {
	resources corev1.ResourceList
	// group is set if the workload only waits for room or quota. That is being stuck while this PodGroup
	// is below its minimum, but not when the pods that wait are the spare ones of an elastic job.
	group client.ObjectKey
}

// holdingOf returns nil for a workload that is not stuck.
func holdingOf(pods []*corev1.Pod, open []basalt.Incident) *holding {
	var stuck, waits bool
	for _, stored := range open {
		switch cause := diagnosis.Cause(stored.Cause); {
		case slices.Contains([]string{"capacity", "scheduling", "quota"}, cause.Family()):
			waits = true
		case cause.Family() != "progress" && cause != diagnosis.NodeUnhealthy:
			// A job on an unhealthy node still runs.
			stuck = true
		}
	}
	if !stuck && !waits {
		return nil
	}
	held := &holding{resources: corev1.ResourceList{}}
	// The cache lets the pods of a task share their containers, so their requests are worked out once.
	alike := map[*corev1.Container][]*corev1.Pod{}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" && !podstate.Ended(pod) {
			alike[&pod.Spec.Containers[0]] = append(alike[&pod.Spec.Containers[0]], pod)
		}
	}
	for _, pods := range alike {
		pod := pods[0]
		held.add(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}), len(pods))
		if !stuck {
			held.group = client.ObjectKey{Namespace: pod.Namespace, Name: pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey]}
		}
	}
	if !stuck && held.group.Name == "" {
		return nil
	}
	return held
}

func (h *holding) add(requests corev1.ResourceList, times int) {
	for resource, quantity := range requests {
		if strings.HasSuffix(string(resource), "/gpu") {
			resource = resourceGPU
		}
		if resource == corev1.ResourceCPU || resource == corev1.ResourceMemory || resource == resourceGPU {
			total := quantity.DeepCopy()
			total.Mul(int64(times))
			total.Add(h.resources[resource])
			h.resources[resource] = total
		}
	}
}

// addStuckTime adds what stuck workloads have held for a span of time.
func (t *Tracker) addStuckTime(ctx context.Context, span time.Duration) {
	var all []*holding
	t.each(func(workload *tracked) {
		if workload.holds != nil {
			all = append(all, workload.holds)
		}
	})
	for _, held := range all {
		if held.group.Name != "" && !t.belowMinimum(ctx, held.group) {
			continue
		}
		for resource, quantity := range held.resources {
			t.metrics.resourceSeconds.WithLabelValues(string(resource)).Add(max(0, quantity.AsApproximateFloat64()*span.Seconds()))
		}
	}
}

// belowMinimum asks the scheduler's condition on a PodGroup. A controller that runs no jobs does not watch PodGroups.
func (t *Tracker) belowMinimum(ctx context.Context, key client.ObjectKey) bool {
	group := &scheduling.PodGroup{}
	if !t.RunsJobs() || t.cache.Get(ctx, key, group, client.UnsafeDisableDeepCopy) != nil {
		return false
	}
	return slices.ContainsFunc(group.Status.Conditions, func(c vcscheduling.PodGroupCondition) bool {
		return c.Type == vcscheduling.PodGroupUnschedulableType && c.Status == corev1.ConditionTrue
	})
}
