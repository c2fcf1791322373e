// Package podgroup makes PodGroups for pods that name Basalt's scheduler and no group.
package podgroup

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobset"
	"github.com/basalt-sh/basalt/internal/podstate"
	"github.com/basalt-sh/basalt/internal/schedulername"
	"github.com/basalt-sh/basalt/internal/topology"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// madeForLabel holds the owner that a group is named for. It outlasts an owner that orphans its pods.
const madeForLabel = "basalt.sh/made-for"

func nameFor[ID ~string](owner ID) string {
	return vcbatch.PodgroupNamePrefix + string(owner)
}

// controllerOf returns the UID of an object's controller, or "".
func controllerOf(object metav1.Object) types.UID {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		return owner.UID
	}
	return ""
}

func namedGroup(pod metav1.Object) string {
	return pod.GetAnnotations()[vcscheduling.KubeGroupNameAnnotationKey]
}

// ofJobSet reports whether a pod's group is that of its whole JobSet. One that is in a group of its own Job stays there.
func ofJobSet(pod *corev1.Pod) bool {
	return jobset.RunOf(pod) != "" && namedGroup(pod) != nameFor(controllerOf(pod))
}

// ownerOf returns what a pod's group is named for: its JobSet's attempt, its controller, or else itself.
func ownerOf(pod *corev1.Pod) string {
	if ofJobSet(pod) {
		return jobset.RunOf(pod)
	}
	return string(cmp.Or(controllerOf(pod), pod.UID))
}

// ownGroup is the name of the group that a pod gets if it names none.
func ownGroup(pod *corev1.Pod) string {
	return nameFor(ownerOf(pod))
}

// groupOf returns the group of this package's making that a pod is in or is to join, or "" if there is none.
func groupOf(pod *corev1.Pod, schedulers schedulername.Names) string {
	named := namedGroup(pod)
	switch {
	case !schedulers.Has(pod.Spec.SchedulerName):
		return ""
	case named == "" && upstreamGroupOf(pod) != "":
		// It is to join that group's mirror.
		return ""
	case named == "":
		return ownGroup(pod)
	case strings.HasPrefix(named, vcbatch.PodgroupNamePrefix):
		return named
	}
	return ""
}

// automatic reports whether a group was made by this package or by Volcano, and so may be changed.
// An operator's own group is left alone, even if it is named the same way.
func automatic(group *scheduling.PodGroup) bool {
	// The group of a Job takes all the Job's labels, so the label alone proves nothing.
	return group.Name == nameFor(group.Labels[madeForLabel]) ||
		slices.ContainsFunc(group.OwnerReferences, func(owner metav1.OwnerReference) bool {
			kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
			return group.Name == nameFor(owner.UID) && slices.Contains(workloadKinds(), kind)
		})
}

func live(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !podstate.Ended(pod)
}

// unjoined reports whether a pod has yet to be given its group's name.
func unjoined(pod *corev1.Pod) bool {
	return live(pod) && namedGroup(pod) == ""
}

// modelPod returns the member that a group takes its settings from: the newest live one for whose
// owner it is named, which has the template of a rolling update. It returns nil if there is none, and the group is then not needed.
func modelPod(group string, members []*corev1.Pod) *corev1.Pod {
	candidates := slices.DeleteFunc(slices.Clone(members), func(pod *corev1.Pod) bool { return !live(pod) || ownGroup(pod) != group })
	if len(candidates) == 0 {
		return nil
	}
	return newest(candidates)
}

func newest(pods []*corev1.Pod) *corev1.Pod {
	return slices.MaxFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

// wanted returns the group for a pod whose workload has these annotations.
func wanted(pod *corev1.Pod, workload map[string]string, minMember int32) *scheduling.PodGroup {
	group := &scheduling.PodGroup{ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: ownGroup(pod), OwnerReferences: ownersFor(pod),
		Labels: map[string]string{madeForLabel: ownerOf(pod)}, Annotations: map[string]string{},
	}}
	for key, value := range workload {
		if strings.HasPrefix(key, vcscheduling.AnnotationPrefix) {
			group.Annotations[key] = value
		}
	}
	copyKeys(group.Labels, pod.Labels, vcscheduling.PodPreemptable, vcscheduling.CooldownTime)
	copyKeys(group.Annotations, pod.Annotations, vcscheduling.PodPreemptable, vcscheduling.CooldownTime,
		vcscheduling.RevocableZone, vcscheduling.JDBMinAvailable, vcscheduling.JDBMaxUnavailable)

	group.Spec = vcscheduling.PodGroupSpec{
		MinMember:         minMember,
		MinResources:      requestsOf(pod, int64(minMember)),
		Queue:             pod.Annotations[vcscheduling.QueueNameAnnotationKey],
		PriorityClassName: pod.Spec.PriorityClassName,
		NetworkTopology:   cmp.Or(topology.FromAnnotations(pod.Annotations), topology.FromAnnotations(workload)),
	}
	return group
}

// ownersFor gives the group the pod's owners, or else the pod. None is blocked from deletion:
// where owner references are enforced, that would take a right on every kind that can own a pod.
func ownersFor(pod *corev1.Pod) []metav1.OwnerReference {
	if metav1.GetControllerOfNoCopy(pod) == nil {
		self := metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))
		self.BlockOwnerDeletion = nil
		return []metav1.OwnerReference{*self}
	}
	owners := slices.Clone(pod.OwnerReferences)
	for i := range owners {
		owners[i].BlockOwnerDeletion = nil
	}
	return owners
}

func copyKeys(to, from map[string]string, keys ...string) {
	for _, key := range keys {
		if value, found := from[key]; found {
			to[key] = value
		}
	}
}

func requestsOf(pod *corev1.Pod, count int64) *corev1.ResourceList {
	total := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for name, each := range total {
		sum := each.DeepCopy()
		sum.Mul(count)
		total[name] = sum
	}
	return &total
}

// revised is withSettings for an automatic group. It returns nil for any other.
func revised(stored, want *scheduling.PodGroup) *scheduling.PodGroup {
	if !automatic(stored) {
		return nil
	}
	return withSettings(stored, want)
}

// withSettings returns a stored group with the settings of the wanted one, or nil if it needs no change.
func withSettings(stored, want *scheduling.PodGroup) *scheduling.PodGroup {
	group := stored.DeepCopy()
	group.Spec.MinMember, group.Spec.MinResources = want.Spec.MinMember, want.Spec.MinResources
	group.Spec.PriorityClassName, group.Spec.NetworkTopology = want.Spec.PriorityClassName, want.Spec.NetworkTopology
	// Where the pod names no queue, admission has chosen one.
	group.Spec.Queue = cmp.Or(want.Spec.Queue, stored.Spec.Queue)
	for key, value := range want.Annotations {
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, key, value)
	}
	if equality.Semantic.DeepEqual(group, stored) {
		return nil
	}
	return group
}
