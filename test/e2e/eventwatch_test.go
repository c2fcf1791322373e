package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/harness"
)

// eventwatchPod makes a pod that no scheduler takes, so that all Events about it are the test's.
func eventwatchPod(e *harness.Env, name string) (*corev1.Pod, corev1.ObjectReference) {
	pod := &corev1.Pod{ObjectMeta: e.Meta(name), Spec: corev1.PodSpec{SchedulerName: "nobody", Containers: []corev1.Container{{Name: "main", Image: "app"}}}}
	e.Create(pod)
	return pod, corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: e.Namespace, Name: name, UID: pod.UID}
}

func eventwatchSignals(e *harness.Env, bus *harness.Recorder) (signals []events.Signal) {
	for _, message := range bus.Messages("signal.", "") {
		var signal events.Signal
		e.Must(message.DataAs(&signal))
		signals = append(signals, signal)
	}
	return signals
}

func eventwatchAwait(e *harness.Env, bus *harness.Recorder, what string, matches func(events.Signal) bool) events.Signal {
	e.T.Helper()
	e.Eventually(what, func() bool { return slices.ContainsFunc(eventwatchSignals(e, bus), matches) })
	signals := eventwatchSignals(e, bus)
	return signals[slices.IndexFunc(signals, matches)]
}

func TestEventwatchCountsRepeatsInBothEventAPIs(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	bus := e.Record()
	pod, ref := eventwatchPod(e, "a")
	awaitCount := func(reason string, count int32) events.Signal {
		t.Helper()
		return eventwatchAwait(e, bus, reason, func(s events.Signal) bool { return s.Reason == reason && s.Count == count })
	}

	old := e.Warn(pod, "FailedMount", "timed out waiting for the condition")
	for old.Count < 10 {
		old.Count++
		e.Must(e.Client.Update(e.Ctx, old))
	}
	for count := range int32(10) {
		awaitCount("FailedMount", count+1)
	}

	longAgo := time.Now().Add(-50 * time.Minute).Truncate(time.Second)
	modern := &eventsv1.Event{
		ObjectMeta: e.Meta("modern"), Regarding: ref, EventTime: metav1.NewMicroTime(longAgo), Type: corev1.EventTypeWarning,
		ReportingController: "example.com/scheduler", ReportingInstance: "one", Action: "Scheduling",
		Reason: "FailedScheduling", Note: "0/1 nodes are available: 1 Insufficient cpu.",
	}
	e.Must(e.Client.Create(e.Ctx, modern))
	if got := awaitCount("FailedScheduling", 1); got.Cause != "capacity.insufficient" || !got.ObservedAt.Equal(longAgo) || got.Object.UID != string(pod.UID) {
		t.Errorf("a late Event gave %+v", got)
	}
	modern.Series = &eventsv1.EventSeries{Count: 7, LastObservedTime: metav1.NewMicroTime(longAgo.Add(time.Minute))}
	e.Must(e.Client.Update(e.Ctx, modern))
	if got := awaitCount("FailedScheduling", 7); !got.ObservedAt.Equal(longAgo.Add(time.Minute)) {
		t.Errorf("the series was observed at %s", got.ObservedAt)
	}
}

func TestEventwatchReadsEverySource(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	node := e.AddNodes(1, "cpu=4")[0]
	bus, nodeBus := e.Record(), e.RecordSubject("basalt.v1.signal.*._."+node.Name)
	e.Apply(`
apiVersion: batch/v1
kind: Job
metadata: {name: init}
spec:
  template:
    spec:
      restartPolicy: Never
      initContainers: [{name: fetch, image: missing.example/fetch}]
      containers: [{name: main, image: app}]
---
apiVersion: v1
kind: Pod
metadata: {name: hungry, annotations: {sim.basalt.sh/exit-code: OOMKilled, sim.basalt.sh/run-for: 100ms}}
spec: {restartPolicy: Never, containers: [{name: main, image: app}]}
---
apiVersion: v1
kind: Pod
metadata: {name: large}
spec: {containers: [{name: main, image: app, resources: {requests: {cpu: 64}}}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: refused}
spec:
  template:
    spec: {restartPolicy: Never, serviceAccountName: absent, containers: [{name: main, image: app}]}
`)
	e.Claim("data", "absent")
	e.Warn(node, "NodeNotReady", "Node is not ready")

	await := func(bus *harness.Recorder, kind string, origin events.Origin, cause string) events.Signal {
		t.Helper()
		return eventwatchAwait(e, bus, cause+" from "+string(origin), func(s events.Signal) bool {
			return s.Object.Kind == kind && s.Origin == origin && s.Cause == cause
		})
	}
	job := &batchv1.Job{ObjectMeta: e.Meta("init")}
	e.Get(job)
	for _, origin := range []events.Origin{events.OriginEvent, events.OriginWaiting} {
		if got := await(bus, "Pod", origin, "image.not-found"); got.Owner == nil || got.Owner.UID != string(job.UID) || got.Container != "fetch" {
			t.Errorf("got %+v, want the Job as owner and the init container", got)
		}
	}
	if got := await(bus, "Pod", events.OriginTerminated, "limit.oom-killed"); got.Node != node.Name {
		t.Errorf("got node %q, want %s", got.Node, node.Name)
	}
	await(bus, "Pod", events.OriginPod, "capacity.insufficient")
	await(bus, "Job", events.OriginEvent, "config.missing-object")
	await(bus, "PersistentVolumeClaim", events.OriginEvent, "volume.provision-retry")
	await(nodeBus, "Node", events.OriginEvent, "node.not-ready")
}

// The stream drops a message ID that it has seen in the last two minutes, and a repeat comes after one.
func TestEventwatchRepeatsLastingTroubleAsTheSameEvent(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Timeout += time.Minute
	pod, _ := eventwatchPod(e, "a")
	subscription, err := e.NATS().SubscribeSync("basalt.v1.signal.*." + e.Namespace + ".a")
	e.Must(err)
	e.Warn(pod, "FailedMount", "timed out waiting for the condition")
	for range 2 {
		_, err := subscription.NextMsg(e.Timeout)
		e.Must(err)
	}
	e.Eventually("the repeat to be stored", func() bool { return len(e.Stored()) > 1 })
	if stored := e.Stored(); stored[0].String() != stored[1].String() {
		t.Errorf("the repeat of\n%s\nis\n%s", stored[0], stored[1])
	}
}

func TestEventwatchLetsNoEventSpeakForAnotherNamespace(t *testing.T) {
	t.Parallel()
	victim, tenant := harness.New(t), harness.New(t)
	bus := victim.Record()
	pod, ref := eventwatchPod(victim, "a")
	// The API server lets an Event of the new shape name an object anywhere.
	tenant.Must(tenant.Client.Create(tenant.Ctx, &eventsv1.Event{
		ObjectMeta: tenant.Meta("misplaced"), Regarding: ref, EventTime: metav1.NowMicro(), Type: corev1.EventTypeWarning,
		ReportingController: "example.com/kubelet", ReportingInstance: "one", Action: "Pulling", Reason: "InvalidImageName",
	}))
	victim.Warn(pod, "Afterwards", "")
	bus.Await("signal.unknown", "a")
	if heard := bus.Messages("signal.unrecoverable", ""); len(heard) > 0 {
		t.Errorf("heard %s", heard[0].Data())
	}
}

// The harness checks events against the AsyncAPI document only if it can tell that a service sent them.
func TestEventwatchMessagesAreKnownAsAServices(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	subscription, err := e.NATS().SubscribeSync(events.HeartbeatSubject)
	e.Must(err)
	message, err := subscription.NextMsg(e.Timeout)
	e.Must(err)
	if !strings.HasPrefix(message.Reply, harness.ServiceInbox) {
		t.Errorf("the receipt goes to %s", message.Reply)
	}
}
