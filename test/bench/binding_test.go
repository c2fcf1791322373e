package bench

import (
	"fmt"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

const (
	benchNodes = 1000
	benchPods  = 5000
	gangSize   = 50
)

func podName(i int) string { return "pod-" + strconv.Itoa(i) }

// shape constrains a pod, given the label that its gang shares.
type shape func(*corev1.PodSpec, *metav1.LabelSelector)

func plain(*corev1.PodSpec, *metav1.LabelSelector) {}

func antiAffinity(pod *corev1.PodSpec, gang *metav1.LabelSelector) {
	pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: gang, TopologyKey: corev1.LabelHostname}},
	}}
}

func spread(pod *corev1.PodSpec, gang *metav1.LabelSelector) {
	pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: gang}}
}

// pendingPods creates pods in gangs of 50, and returns the watch that will see them bound.
func (c *cluster) pendingPods(count int, scheduler string, constrain shape) *arrivals {
	c.each(count, func(i int) error {
		pod, gang := c.pod(podName(i), scheduler), fmt.Sprint("gang-", i/gangSize)
		pod.Labels, pod.Annotations = map[string]string{"gang": gang}, map[string]string{vcscheduling.KubeGroupNameAnnotationKey: gang}
		constrain(&pod.Spec, &metav1.LabelSelector{MatchLabels: pod.Labels})
		return c.createPod(pod)
	})
	return c.watchBinds()
}

func (c *cluster) bindRate(bound *arrivals, count int) float64 {
	first, last := c.await(bound, count)
	return perSecond(count-1, first, last)
}

func (l limit) bindRate(b *testing.B) float64 {
	c := l.cluster(b, benchNodes, "pods", podWatchers()...)
	bound := c.pendingPods(benchPods, "nobody", plain)
	defer c.accountCPU()()
	c.each(benchPods, func(i int) error { return c.bindBlindly(podName(i), i) })
	return c.bindRate(bound, benchPods)
}

func kubeSchedulerRate(count int, constrain shape) func(*testing.B) float64 {
	return func(b *testing.B) float64 {
		c := newCluster(b, benchNodes, []string{})
		bound := c.pendingPods(count, corev1.DefaultSchedulerName, constrain)
		c.Process(layout.KubeScheduler).Start()
		return c.bindRate(bound, count)
	}
}

func basaltBindRate(count int, constrain shape) func(*testing.B) float64 {
	return func(b *testing.B) float64 {
		c := newCluster(b, benchNodes, nil)
		c.stop("scheduler")
		c.each(count/gangSize, func(i int) error {
			return c.Client.Create(c.Ctx, &scheduling.PodGroup{ObjectMeta: c.Meta(fmt.Sprint("gang-", i)), Spec: vcscheduling.PodGroupSpec{MinMember: gangSize}})
		})
		bound := c.pendingPods(count, "basalt", constrain)
		c.Process("scheduler").Start()
		defer c.accountCPU()()
		return c.bindRate(bound, count)
	}
}

func (r *report) binding(b *testing.B) {
	rates := medians(b, contender{"bare", bare.bindRate}, contender{"fair", fair.bindRate},
		contender{"kube-scheduler", kubeSchedulerRate(benchPods, plain)}, contender{"basalt", basaltBindRate(benchPods, plain)})
	r.kubeScheduler = rates["kube-scheduler"]
	r.add(row{
		work: "Bind 5,000 pending pods, gangs of 50", unit: "pods/s", basalt: rates["basalt"], limit: rates["bare"], fairLimit: rates["fair"],
		kubeScheduler: r.kubeScheduler, goal: atLeast(0.9, rates["fair"], "the fair limit"),
	})
}

func (r *report) constrainedBinding(b *testing.B) {
	const count = 2000
	for _, constraint := range []struct {
		name string
		shape
	}{{"anti-affinity", antiAffinity}, {"spread", spread}} {
		peer := measure(b, constraint.name+"/kube-scheduler", kubeSchedulerRate(count, constraint.shape))
		basalt := measure(b, constraint.name+"/basalt", basaltBindRate(count, constraint.shape))
		r.add(row{work: "Bind 2,000 pods with " + constraint.name, unit: "pods/s", basalt: basalt, kubeScheduler: peer, goal: atLeast(1, peer, "kube-scheduler")})
	}
}
