package podgroup

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func replica(name string, created int64) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: "pod", CreationTimestamp: metav1.Unix(created, 0), Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", UID: "set", Controller: ptr.To(true), BlockOwnerDeletion: ptr.To(true)}},
		},
		Spec: corev1.PodSpec{SchedulerName: "volcano", Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpu("300m")}}}},
	}
}

func TestGroupOf(t *testing.T) {
	names := func(group string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey] = group }
	}
	for name, c := range map[string]struct {
		edit func(*corev1.Pod)
		want string
	}{
		"a replica":           {func(pod *corev1.Pod) { pod.Spec.SchedulerName = "basalt" }, "podgroup-set"},
		"a bare pod":          {func(pod *corev1.Pod) { pod.OwnerReferences = nil }, "podgroup-pod"},
		"another scheduler's": {func(pod *corev1.Pod) { pod.Spec.SchedulerName = corev1.DefaultSchedulerName }, ""},
		"an operator's group": {names("spark-1"), ""},
		"a member":            {names("podgroup-other"), "podgroup-other"},
	} {
		pod := replica("a", 0)
		if c.edit(pod); groupOf(pod, nil) != c.want {
			t.Errorf("%s: got %q, want %q", name, groupOf(pod, nil), c.want)
		}
	}
}

func TestGroupTakesItsSettingsFromThePodAndItsOwner(t *testing.T) {
	pod := replica("a", 0)
	pod.Spec.PriorityClassName = "high"
	pod.Spec.InitContainers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpu("500m")}}}
	pod.Labels = map[string]string{vcscheduling.PodPreemptable: "false", "app": "web"}
	pod.Annotations = map[string]string{
		vcscheduling.QueueNameAnnotationKey: "gpu", vcscheduling.CooldownTime: "1m",
		vcscheduling.VolcanoGroupMinMemberAnnotationKey: "9", "volcano.sh/network-topology-mode": "soft", "volcano.sh/network-topology-highest-tier": "2",
	}
	got := wanted(pod, map[string]string{vcscheduling.VolcanoGroupMinMemberAnnotationKey: "3", vcscheduling.JobWaitingTime: "1h", "note": "x"}, 3)
	want := &scheduling.PodGroup{
		ObjectMeta: metav1.ObjectMeta{
			Name:            "podgroup-set",
			Labels:          map[string]string{vcscheduling.PodPreemptable: "false", madeForLabel: "set"},
			Annotations:     map[string]string{vcscheduling.CooldownTime: "1m", vcscheduling.JobWaitingTime: "1h"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", UID: "set", Controller: ptr.To(true)}},
		},
		Spec: vcscheduling.PodGroupSpec{
			MinMember: 3, MinResources: ptr.To(cpu("1500m")), Queue: "gpu", PriorityClassName: "high",
			NetworkTopology: &vcscheduling.NetworkTopologySpec{Mode: "soft", HighestTierAllowed: ptr.To(2)},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOnlyAutomaticGroupsAreChanged(t *testing.T) {
	ownedBy := func(version, kind string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: "podgroup-set", OwnerReferences: []metav1.OwnerReference{{APIVersion: version, Kind: kind, UID: "set"}}}
	}
	for name, c := range map[string]struct {
		meta    metav1.ObjectMeta
		changed bool
	}{
		"ours, orphaned": {metav1.ObjectMeta{Name: "podgroup-set", Labels: map[string]string{madeForLabel: "set"}}, true},
		"Volcano's":      {ownedBy("apps/v1", "ReplicaSet"), true},
		"an operator's":  {ownedBy("ray.io/v1", "RayCluster"), false},
		"a user's":       {metav1.ObjectMeta{Name: "podgroup-set"}, false},
	} {
		if changed := revised(&scheduling.PodGroup{ObjectMeta: c.meta}, wanted(replica("a", 0), nil, 1)) != nil; changed != c.changed {
			t.Errorf("%s: changed is %t", name, changed)
		}
	}
}

func TestFounderIsTheNewestLivePodOfTheOwner(t *testing.T) {
	ended, guest := replica("ended", 5), replica("guest", 6)
	ended.Status.Phase, guest.OwnerReferences = corev1.PodSucceeded, nil
	if got := modelPod("podgroup-set", []*corev1.Pod{replica("young", 4), ended, guest, replica("old", 3)}); got.Name != "young" {
		t.Errorf("got %s", got.Name)
	}
	if got := modelPod("podgroup-set", []*corev1.Pod{ended, guest}); got != nil {
		t.Errorf("got %s", got.Name)
	}
}

func TestRevisionFollowsTheMinimumAndKeepsAChosenQueue(t *testing.T) {
	stored := wanted(replica("a", 0), nil, 1)
	stored.Spec.Queue = "of-the-namespace"
	if got := revised(stored, wanted(replica("a", 0), nil, 1)); got != nil {
		t.Errorf("a steady group became %+v", got.Spec)
	}
	got := revised(stored, wanted(replica("a", 0), nil, 2))
	want := vcscheduling.PodGroupSpec{MinMember: 2, MinResources: ptr.To(cpu("600m")), Queue: "of-the-namespace"}
	if diff := cmp.Diff(want, got.Spec); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
