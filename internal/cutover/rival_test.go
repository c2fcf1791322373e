package cutover

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestWhichPodsAreRivals(t *testing.T) {
	now := time.Now()
	both, onlyBasalt := volcanoScheduler([]string{"volcano", "basalt"}), volcanoScheduler([]string{"basalt"})
	const scheduler = "registry.example:5000/volcanosh/vc-scheduler:v1.15.1"
	for name, test := range map[string]struct {
		rival     rival
		image     string
		app       string
		args      []string
		phase     corev1.PodPhase
		graceLeft time.Duration
		want      bool
	}{
		"by image":                     {rival: both, image: scheduler, want: true},
		"by image with a digest":       {rival: both, image: "volcanosh/vc-scheduler@sha256:0123", want: true},
		"by label":                     {rival: both, image: "mirror/renamed", app: "volcano-scheduler", want: true},
		"the controller":               {rival: volcanoController(), image: "vc-controller-manager", want: true},
		"another component":            {rival: volcanoController(), image: scheduler, app: "volcano-scheduler"},
		"ended":                        {rival: both, image: scheduler, phase: corev1.PodFailed},
		"stopping":                     {rival: both, image: scheduler, graceLeft: time.Second, want: true},
		"stuck on a lost node":         {rival: both, image: scheduler, graceLeft: -time.Second},
		"under another name":           {rival: both, image: scheduler, args: []string{"--scheduler-name=legacy"}},
		"another name in two words":    {rival: both, image: scheduler, args: []string{"--scheduler-name", "legacy"}},
		"one of several names":         {rival: both, image: scheduler, args: []string{"--scheduler-name=legacy", "--scheduler-name=basalt"}, want: true},
		"a name inside a shell line":   {rival: both, image: scheduler, args: []string{"-c", `vc-scheduler --scheduler-name="volcano" 2>&1`}, want: true},
		"a name from a variable":       {rival: both, image: scheduler, args: []string{"--scheduler-name=$(NAME)"}, want: true},
		"Basalt leaves volcano to it":  {rival: onlyBasalt, image: scheduler},
		"a flag that lacks its value":  {rival: both, image: scheduler, args: []string{"--scheduler-name"}, want: true},
		"an image with a similar name": {rival: both, image: "vc-scheduler-exporter"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": test.app}},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Image: test.image, Args: test.args}}},
				Status:     corev1.PodStatus{Phase: test.phase},
			}
			if test.graceLeft != 0 {
				pod.DeletionTimestamp = &metav1.Time{Time: now.Add(test.graceLeft)}
			}
			if got := test.rival.runsIn(pod, now); got != test.want {
				t.Errorf("runsIn = %t, want %t", got, test.want)
			}
		})
	}
}

func TestOnlyAFreshLeaseIsHeld(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		holder string
		age    time.Duration
		want   bool
	}{
		"renewed":  {holder: "a", age: 14 * time.Second, want: true},
		"expired":  {holder: "a", age: 16 * time.Second},
		"released": {},
	} {
		lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &test.holder, LeaseDurationSeconds: ptr.To[int32](15), RenewTime: &metav1.MicroTime{Time: now.Add(-test.age)},
		}}
		if got := held(lease, now); got != test.want {
			t.Errorf("%s: held = %t, want %t", name, got, test.want)
		}
	}
}
