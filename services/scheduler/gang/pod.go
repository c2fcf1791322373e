package gang

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobset"
	"github.com/basalt-sh/basalt/internal/operators"
	"github.com/basalt-sh/basalt/internal/topology"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// TaskPriorityAnnotation orders the pods of one gang.
const TaskPriorityAnnotation = "volcano.sh/task-priority"

// ForPod describes a pod that names no PodGroup, and so is a gang by itself.
func ForPod(pod *corev1.Pod, queue string) Spec {
	s := Spec{Namespace: pod.Namespace, Name: pod.Name, Created: pod.CreationTimestamp.Time, Queue: queue, Minimum: 1}
	s.Topology = readTopology(topology.FromAnnotations(pod.Annotations))
	if GroupWasRefused(pod) {
		s.Missing = GroupRefused
	} else if named := pod.Spec.SchedulingGroup; named != nil && named.PodGroupName != nil {
		s.Missing, s.SchedulingGroup = GroupNotFound, *named.PodGroupName
	} else if jobset.RunOf(pod) != "" {
		s.Missing, s.JobSet = GroupNotFound, jobset.Labels(pod.Labels).Set()
	} else if metav1.GetControllerOfNoCopy(pod) != nil {
		s.Missing = GroupExpected
		// Placed one by one, the pods of a workload would each take a domain of their own.
		if s.Topology != nil && s.Topology.Hard {
			s.Missing = GroupNotFound
		}
	}
	return s
}

// GroupOf returns the name of the PodGroup that a pod names, or "".
func GroupOf(pod *corev1.Pod) string {
	return pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey]
}

// QueueOf returns the queue that a pod names, or "".
func QueueOf(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[vcscheduling.QueueNameAnnotationKey], annotationOrLabel(&pod.ObjectMeta, vcbatch.QueueNameKey))
}

// GroupWasRefused reports whether the controller has said, on a pod, that it cannot make the pod's PodGroup.
func GroupWasRefused(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == basalt.PodGroupCondition && c.Status == corev1.ConditionFalse
	})
}

// Role is a pod's part in its gang.
type Role struct {
	Task string
	// Index is the pod's number within its task, or -1.
	Index    int
	Priority int32
	// Leads is set for a driver or head, without which the rest of the gang is useless.
	Leads bool
}

// RoleOf reads a pod's role from its labels and annotations.
func RoleOf(pod *corev1.Pod) Role {
	role := Role{Task: annotationOrLabel(&pod.ObjectMeta, vcbatch.TaskSpecKey), Index: -1, Priority: ptr.Deref(pod.Spec.Priority, 0)}
	role.Leads = operators.IsLeader(role.Task) || operators.MemberOf(pod).Leads
	if text := annotationOrLabel(&pod.ObjectMeta, vcbatch.TaskIndex); text != "" {
		if index, err := strconv.Atoi(text); err == nil {
			role.Index = index
		}
	}
	if text := pod.Annotations[TaskPriorityAnnotation]; text != "" {
		if priority, err := strconv.ParseInt(text, 10, 32); err == nil {
			role.Priority = int32(priority)
		}
	}
	return role
}

// Protection is what a pod or a PodGroup says about being preempted, as it is written. Empty fields are not set.
type Protection struct {
	Preemptable, Cooldown string
}

// ProtectionOf reads an object's protection.
func ProtectionOf(meta *metav1.ObjectMeta) Protection {
	return Protection{Preemptable: annotationOrLabel(meta, vcscheduling.PodPreemptable), Cooldown: annotationOrLabel(meta, vcscheduling.CooldownTime)}
}

// Or fills the fields that are not set from another protection.
func (p Protection) Or(other Protection) Protection {
	return Protection{Preemptable: cmp.Or(p.Preemptable, other.Preemptable), Cooldown: cmp.Or(p.Cooldown, other.Cooldown)}
}

func annotationOrLabel(meta *metav1.ObjectMeta, key string) string {
	if value, set := meta.Annotations[key]; set {
		return value
	}
	return meta.Labels[key]
}
