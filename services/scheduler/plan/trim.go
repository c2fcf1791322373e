package plan

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"
	vctopology "volcano.sh/apis/pkg/apis/topology/v1alpha1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// Trim strips a pod, in place, of all that the planner and the plugins do not read, and returns it.
func Trim(pod *corev1.Pod) *corev1.Pod {
	meta, spec, status := &pod.ObjectMeta, &pod.Spec, &pod.Status
	meta.ManagedFields, meta.Finalizers, meta.GenerateName = nil, nil, ""
	meta.Annotations = keptAnnotations(pod)
	jobspec.RemoveDomainHints(spec)
	if isResizing(pod) {
		status.ContainerStatuses, status.InitContainerStatuses = trimStatuses(status.ContainerStatuses), trimStatuses(status.InitContainerStatuses)
	} else {
		status.ContainerStatuses, status.InitContainerStatuses = nil, nil
	}
	*status = corev1.PodStatus{
		Phase: status.Phase, NominatedNodeName: status.NominatedNodeName,
		Conditions: keep(status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled || c.Type == corev1.PodResizePending || c.Type == basalt.PodGroupCondition || c.Type == KeptInCondition
		}),
		ContainerStatuses: status.ContainerStatuses, InitContainerStatuses: status.InitContainerStatuses,
		ResourceClaimStatuses: status.ResourceClaimStatuses, ExtendedResourceClaimStatus: status.ExtendedResourceClaimStatus,
		Resources: status.Resources, AllocatedResources: status.AllocatedResources,
	}
	if spec.Resources == nil {
		status.Resources, status.AllocatedResources = nil, nil
	}
	*spec = corev1.PodSpec{
		NodeName: spec.NodeName, SchedulerName: spec.SchedulerName, SchedulingGates: spec.SchedulingGates, SchedulingGroup: spec.SchedulingGroup,
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		TopologySpreadConstraints: spec.TopologySpreadConstraints,
		Containers:                trimContainers(spec.Containers), InitContainers: trimContainers(spec.InitContainers),
		Overhead: spec.Overhead, Resources: spec.Resources, ResourceClaims: spec.ResourceClaims,
		Volumes:  keep(spec.Volumes, func(v corev1.Volume) bool { return rules.Matters(&v) }),
		Priority: spec.Priority, PriorityClassName: spec.PriorityClassName, PreemptionPolicy: spec.PreemptionPolicy,
		RestartPolicy: spec.RestartPolicy, HostNetwork: spec.HostNetwork, HostUsers: spec.HostUsers,
	}
	return pod
}

// TrimJob strips a Job, in place, of what the planner does not read, and returns it.
func TrimJob(job *batch.Job) *batch.Job {
	state := job.Status.State
	job.ManagedFields, job.Status = nil, batch.JobStatus{Blocked: job.Status.Blocked, ExcludeNodes: job.Status.ExcludeNodes, RunTime: job.Status.RunTime}
	job.Status.State.Phase, job.Status.State.LastTransitionTime = state.Phase, state.LastTransitionTime
	delete(job.Annotations, corev1.LastAppliedConfigAnnotation)
	return job
}

// keep copies the wanted items, so that the memory of the others can be freed.
func keep[T any](items []T, wanted func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func keptAnnotations(pod *corev1.Pod) map[string]string {
	keys := []string{
		vcscheduling.KubeGroupNameAnnotationKey, vcscheduling.QueueNameAnnotationKey, vcscheduling.PodPreemptable, vcscheduling.CooldownTime,
		vcbatch.QueueNameKey, vcbatch.TaskSpecKey, vcbatch.TaskIndex, gang.TaskPriorityAnnotation, basalt.EvictedForAnnotation,
		vctopology.NetworkTopologyModeAnnotationKey, vctopology.NetworkTopologyHighestTierAnnotationKey, batchv1.JobCompletionIndexAnnotation,
	}
	if pod.Spec.NodeName == "" {
		keys = append(keys, doNotDisruptAnnotation, safeToEvictAnnotation)
	}
	var kept map[string]string
	for _, key := range keys {
		if value, set := pod.Annotations[key]; set {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	for i := range containers {
		c := &containers[i]
		*c = corev1.Container{
			Name:          c.Name,
			Resources:     corev1.ResourceRequirements{Requests: c.Resources.Requests, Claims: c.Resources.Claims},
			Ports:         keep(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort > 0 }),
			VolumeMounts:  keep(c.VolumeMounts, rules.MountMatters),
			RestartPolicy: c.RestartPolicy, RestartPolicyRules: c.RestartPolicyRules,
		}
	}
	return containers
}

// isResizing reports whether the kubelet has given some container other resources than its spec asks for.
func isResizing(pod *corev1.Pod) bool {
	differs := func(containers []corev1.Container, statuses []corev1.ContainerStatus) bool {
		return slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool {
			i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name })
			if i < 0 || status.Resources == nil {
				return false
			}
			asked := containers[i].Resources.Requests
			return !equality.Semantic.DeepEqual(status.Resources.Requests, asked) ||
				status.AllocatedResources != nil && !equality.Semantic.DeepEqual(status.AllocatedResources, asked)
		})
	}
	return differs(pod.Spec.Containers, pod.Status.ContainerStatuses) || differs(pod.Spec.InitContainers, pod.Status.InitContainerStatuses)
}

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	for i, status := range statuses {
		statuses[i] = corev1.ContainerStatus{Name: status.Name, Resources: status.Resources, AllocatedResources: status.AllocatedResources}
	}
	return statuses
}
