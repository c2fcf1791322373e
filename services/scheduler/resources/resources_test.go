package resources_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func asking(amount string) corev1.Container {
	return corev1.Container{Name: "c" + amount, Resources: corev1.ResourceRequirements{Requests: cpu(amount)}}
}

func TestARequestFollowsTheKubeletsArithmetic(t *testing.T) {
	sidecar := asking("2")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	one := []corev1.Container{asking("1")}
	for name, test := range map[string]struct {
		pod  corev1.Pod
		want int64
	}{
		"containers add up":            {corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{asking("1"), asking("250m")}}}, 1250},
		"a larger init container wins": {corev1.Pod{Spec: corev1.PodSpec{Containers: one, InitContainers: []corev1.Container{asking("3")}}}, 3000},
		"a sidecar adds":               {corev1.Pod{Spec: corev1.PodSpec{Containers: one, InitContainers: []corev1.Container{sidecar}}}, 3000},
		"overhead adds":                {corev1.Pod{Spec: corev1.PodSpec{Containers: one, Overhead: cpu("100m")}}, 1100},
		"the pod's own request wins":   {corev1.Pod{Spec: corev1.PodSpec{Containers: one, Resources: &corev1.ResourceRequirements{Requests: cpu("4")}}}, 4000},
		"an absurd request is capped":  {corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{asking("9e30"), asking("8e30")}}}, resources.Most},
		"a container that is shrinking counts as it still is": {corev1.Pod{
			Spec:   corev1.PodSpec{Containers: one},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "c1", Resources: &corev1.ResourceRequirements{Requests: cpu("2")}}}},
		}, 2000},
	} {
		t.Run(name, func(t *testing.T) {
			want := resources.Vector{resources.CPU: test.want, resources.Pods: 1}
			if got := resources.NewNames().Request(&test.pod); !got.Equal(want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestMinResourcesMayBeSpelledAsInAResourceQuota(t *testing.T) {
	got := resources.NewNames().Minimum(corev1.ResourceList{
		"cpu": resource.MustParse("2"), "requests.cpu": resource.MustParse("2"), "limits.cpu": resource.MustParse("8"), "count/pods": resource.MustParse("3"),
	})
	if want := (resources.Vector{resources.CPU: 2000, resources.Pods: 3}); !got.Equal(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestManyLargeRequestsDoNotOverflow(t *testing.T) {
	var total resources.Vector
	total.AddTimes(resources.Vector{resources.Most, 2}, 1<<31)
	if want := (resources.Vector{resources.Most, 1 << 32}); !total.Equal(want) {
		t.Errorf("got %v, want %v", total, want)
	}
}
