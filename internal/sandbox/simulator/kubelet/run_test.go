package kubelet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	"github.com/basalt-sh/basalt/internal/sandbox/simulator/kubelet"
)

// node plays one pod on a made-up clock, and is its world.
type node struct {
	pod        *corev1.Pod
	run        *kubelet.Run
	secrets    map[string]*corev1.Secret
	began, now time.Time
	// states holds a line for each change, such as "2s Succeeded main=Completed".
	states []string
	events []string
}

func (*node) Node() *corev1.Node                         { return &corev1.Node{} }
func (*node) ConfigMap(string) *corev1.ConfigMap         { return nil }
func (*node) Claim(string) *corev1.PersistentVolumeClaim { return nil }
func (n *node) Secret(name string) *corev1.Secret        { return n.secrets[name] }

func newNode(pod *corev1.Pod) *node {
	now := time.Unix(1e9, 0)
	return &node{pod: pod, run: kubelet.NewRun(pod, "10.128.0.1", now), secrets: map[string]*corev1.Secret{}, began: now, now: now}
}

// playUntil syncs now, and then only when the run asks to be woken.
func (n *node) playUntil(offset time.Duration) {
	for end := n.began.Add(offset); ; {
		before, result := summary(n.pod.Status), n.run.Sync(n.pod, n, n.now)
		n.pod.Status = result.Status
		if after := summary(result.Status); after != before {
			n.states = append(n.states, fmt.Sprint(n.now.Sub(n.began), " ", after))
		}
		for _, event := range result.Events {
			n.events = append(n.events, event.Reason+": "+event.Message)
		}
		if kubelet.Ended(result.Status.Phase) || result.WakeAt.IsZero() || result.WakeAt.After(end) {
			n.now = end
			return
		}
		n.now = result.WakeAt
	}
}

func summary(status corev1.PodStatus) string {
	text := strings.TrimSpace(string(status.Phase) + " " + status.Reason)
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		state := "running"
		if waiting := c.State.Waiting; waiting != nil {
			state = waiting.Reason
		} else if ended := c.State.Terminated; ended != nil {
			state = fmt.Sprintf("%s(%d)", ended.Reason, ended.ExitCode)
		}
		text += " " + c.Name + "=" + state
	}
	return text
}

// newPod makes a pod from a spec, to which it adds a container if there is none, and from annotations without their prefix.
func newPod(t *testing.T, spec string, handles ...string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "pod"}}
	pod.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "app"}}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	for _, handle := range handles {
		key, value, _ := strings.Cut(handle, "=")
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "sim.basalt.sh/"+key, value)
	}
	return pod
}

func deletePod(n *node) {
	n.pod.DeletionTimestamp, n.pod.DeletionGracePeriodSeconds = &metav1.Time{Time: n.now}, new(int64(10))
}

func addSecret(n *node) { n.secrets["s"] = &corev1.Secret{Data: map[string][]byte{"k": nil}} }

func TestTimelines(t *testing.T) {
	const sidecar = `initContainers: [{name: side, image: app, restartPolicy: Always}]`
	for name, test := range map[string]struct {
		spec    string
		handles []string
		// at5s changes the pod or its world after 5 s.
		at5s  func(*node)
		want  []string
		event string
	}{
		"exit 0": {want: []string{"0s Running main=running", "2s Succeeded main=Completed(0)"}, event: "Started: Container started"},
		"exit 3": {handles: []string{"exit-code=3", "run-for=1s"}, want: []string{"0s Running main=running", "1s Failed main=Error(3)"}},
		"Always loops, at once and then after 10 and 20 s": {spec: "restartPolicy: Always", want: []string{
			"0s Running main=running", "2s Running main=Completed(0)", "2.5s Running main=running", "4.5s Running main=Completed(0)",
			"5s Running main=CrashLoopBackOff", "14.5s Running main=running", "16.5s Running main=Completed(0)",
			"17s Running main=CrashLoopBackOff", "36.5s Running main=running", "38.5s Running main=Completed(0)", "39s Running main=CrashLoopBackOff",
		}, event: "BackOff: Back-off restarting failed container main in pod pod_ns()"},
		"OnFailure until it succeeds": {spec: "restartPolicy: OnFailure", handles: []string{"exit-code=OOMKilled,0"}, want: []string{
			"0s Running main=running", "2s Running main=OOMKilled(137)", "2.5s Running main=running", "4.5s Succeeded main=Completed(0)",
		}},
		"a container's own restart rule": {
			spec:    "containers: [{name: main, image: app, restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]}]",
			handles: []string{"exit-code=42,1"},
			want:    []string{"0s Running main=running", "2s Running main=Error(42)", "2.5s Running main=running", "4.5s Failed main=Error(1)"},
		},
		"a missing executable": {handles: []string{"exit-code=StartError"}, want: []string{"0s Failed main=StartError(128)"}, event: "no such file or directory"},
		"a missing image": {spec: "containers: [{name: main, image: missing.example/app}]", want: []string{
			"0s Pending main=ErrImagePull", "1s Pending main=ImagePullBackOff", "10s Pending main=ErrImagePull", "11s Pending main=ImagePullBackOff",
			"30s Pending main=ErrImagePull", "31s Pending main=ImagePullBackOff",
		}, event: "missing.example/app:latest: not found"},
		"a mended image": {
			spec: "containers: [{name: main, image: missing.example/app}]", at5s: func(n *node) { n.pod.Spec.Containers[0].Image = "app" },
			want: []string{"0s Pending main=ErrImagePull", "1s Pending main=ImagePullBackOff", "5s Running main=running", "7s Succeeded main=Completed(0)"},
		},
		"a throttled image": {spec: "containers: [{name: main, image: throttled.example/app}]", want: []string{
			"0s Pending main=ErrImagePull", "1s Pending main=ImagePullBackOff", "10s Running main=running", "12s Succeeded main=Completed(0)",
		}, event: "429 Too Many Requests"},
		"a slow image": {spec: "containers: [{name: main, image: slow.example/app}]", handles: []string{"pull-for=20s"}, want: []string{
			"0s Pending main=ContainerCreating", "20s Running main=running", "22s Succeeded main=Completed(0)",
		}},
		"a bad image name": {spec: "containers: [{name: main, image: APP}]", want: []string{"0s Pending main=InvalidImageName"}, event: "InspectFailed"},
		"a late Secret as a volume": {spec: "volumes: [{name: v, secret: {secretName: s}}]", at5s: addSecret, want: []string{
			"0s Pending main=ContainerCreating", "5s Running main=running", "7s Succeeded main=Completed(0)",
		}, event: `FailedMount: MountVolume.SetUp failed for volume "v" : secret "s" not found`},
		"a late Secret without the key": {
			spec: "containers: [{name: main, image: app, env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: other}}}]}]", at5s: addSecret,
			want: []string{"0s Pending main=CreateContainerConfigError"}, event: "Failed: Error: couldn't find key other in Secret ns/s",
		},
		"optional references": {
			spec: "volumes: [{name: v, configMap: {name: c, optional: true}}], containers: [{name: main, image: app, envFrom: [{secretRef: {name: s, optional: true}}]}]",
			want: []string{"0s Running main=running", "2s Succeeded main=Completed(0)"},
		},
		"stuck":        {handles: []string{"stuck=FailedAttachVolume: busy"}, want: []string{"0s Pending main=ContainerCreating"}, event: "FailedAttachVolume: busy"},
		"a bad handle": {handles: []string{"run-for=soon"}, want: []string{"0s Pending main=CreateContainerConfigError"}, event: `sim.basalt.sh/run-for: "soon" is not a duration`},
		"a changed handle": {
			handles: []string{"run-for=forever"}, at5s: func(n *node) { n.pod.Annotations[sim.RunFor] = "0s" },
			want: []string{"0s Running main=running", "5s Succeeded main=Completed(0)"},
		},
		"an init container": {spec: "initContainers: [{name: init, image: app}]", handles: []string{"run-for.init=3s"}, want: []string{
			"0s Pending init=running main=PodInitializing", "3s Running init=Completed(0) main=running", "5s Succeeded init=Completed(0) main=Completed(0)",
		}},
		"a failed init container": {spec: "initContainers: [{name: init, image: app}]", handles: []string{"run-for.init=1s", "exit-code.init=1"}, want: []string{
			"0s Pending init=running main=PodInitializing", "1s Failed init=Error(1) main=PodInitializing",
		}},
		"a sidecar ends with the work": {spec: sidecar, want: []string{"0s Running side=running main=running", "2s Succeeded side=Error(143) main=Completed(0)"}},
		"deletion": {spec: "restartPolicy: Always", handles: []string{"run-for=forever"}, at5s: deletePod,
			want: []string{"0s Running main=running", "5s Failed main=Error(143)"}, event: "Killing: Stopping container main"},
		"a checkpoint on deletion, sidecar last": {spec: sidecar, handles: []string{"run-for=forever", "stop-after=3s", "stop-exit-code=0"}, at5s: deletePod,
			want: []string{"0s Running side=running main=running", "8s Succeeded side=Error(143) main=Completed(0)"}},
		"killed after the grace": {handles: []string{"run-for=forever", "stop-after=forever"}, at5s: deletePod,
			want: []string{"0s Running main=running", "15s Failed main=Error(137)"}},
		"deletion before the start": {handles: []string{"stuck=no network"}, at5s: deletePod,
			want: []string{"0s Pending main=ContainerCreating", "5s Failed main=ContainerStatusUnknown(137)"}},
		"a deadline patched on": {handles: []string{"run-for=forever"}, at5s: func(n *node) { n.pod.Spec.ActiveDeadlineSeconds = new(int64(8)) },
			want: []string{"0s Running main=running", "8s Failed DeadlineExceeded main=Error(143)"}},
		"a restart of the simulator ends no run early": {handles: []string{"run-for=9s"}, at5s: func(n *node) { n.run = kubelet.NewRun(n.pod, "", n.now) },
			want: []string{"0s Running main=running", "10s Succeeded main=Completed(0)"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(newPod(t, test.spec, test.handles...))
			if test.at5s != nil {
				n.playUntil(5 * time.Second)
				test.at5s(n)
			}
			n.playUntil(time.Minute)
			if diff := cmp.Diff(test.want, n.states); diff != "" {
				t.Errorf("states (-want +got):\n%s", diff)
			}
			if events := strings.Join(n.events, "\n"); !strings.Contains(events, test.event) {
				t.Errorf("no Event says %q:\n%s", test.event, events)
			}
		})
	}
}

// Whenever the simulator restarts, a pod ends the same way, after the same number of runs.
func TestRestartsOfTheSimulatorChangeNoOutcome(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		codes := rapid.SliceOfN(rapid.SampledFrom([]string{"0", "1", sim.OOMKilled, sim.StartError}), 0, 3).Draw(r, "codes")
		pod := newPod(t, "restartPolicy: "+rapid.SampledFrom([]string{"Never", "OnFailure"}).Draw(r, "policy")+
			", initContainers: [{name: side, image: app, restartPolicy: Always}, {name: init, image: throttled.example/app}]",
			"exit-code="+strings.Join(append(codes, "0"), ","), "run-for.init=3s")
		steady, restarted := newNode(pod.DeepCopy()), newNode(pod.DeepCopy())
		for _, tenths := range slices.Sorted(slices.Values(rapid.SliceOfN(rapid.IntRange(0, 600), 1, 6).Draw(r, "restarts"))) {
			restarted.playUntil(time.Duration(tenths) * time.Second / 10)
			restarted.run = kubelet.NewRun(restarted.pod, "10.128.0.2", restarted.now)
		}
		outcome := func(n *node) string {
			n.playUntil(time.Hour)
			return fmt.Sprint(summary(n.pod.Status), n.pod.Status.ContainerStatuses[0].RestartCount, n.pod.Status.PodIP)
		}
		if want, got := outcome(steady), outcome(restarted); got != want || !kubelet.Ended(restarted.pod.Status.Phase) {
			r.Errorf("ended as %s, want %s", got, want)
		}
	})
}

func TestASteadyPodCausesNoWrite(t *testing.T) {
	n := newNode(newPod(t, "", "run-for=forever"))
	disrupted := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}
	n.pod.Status.Conditions = []corev1.PodCondition{disrupted}
	n.playUntil(time.Hour)
	if result := n.run.Sync(n.pod, n, n.now); !equality.Semantic.DeepEqual(result.Status, n.pod.Status) || len(result.Events) > 0 {
		t.Errorf("a second look changed something: %s %v", cmp.Diff(n.pod.Status, result.Status), result.Events)
	}
	if n.pod.Status.Conditions[0] != disrupted {
		t.Errorf("another writer's condition was lost: %v", n.pod.Status.Conditions)
	}
}

func TestAdmit(t *testing.T) {
	room := sim.NewNode("n", corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")})
	for want, test := range map[string]struct {
		spec string
		used kubelet.Usage
	}{
		"":             {"containers: [{resources: {requests: {cpu: 500m, memory: 1Ti}}}]", kubelet.Usage{"cpu": 1500}},
		"OutOfcpu":     {"containers: [{resources: {requests: {cpu: 501m}}}]", kubelet.Usage{"cpu": 1500}},
		"OutOfpods":    {"", kubelet.Usage{"pods": 110}},
		"NodeAffinity": {"nodeSelector: {disk: ssd}", nil},
	} {
		got := ptr.Deref(kubelet.Admit(newPod(t, test.spec), room, test.used), kubelet.Failure{})
		if got.Reason != want {
			t.Errorf("%s: got %+v, want %q", test.spec, got, want)
		}
	}
}
