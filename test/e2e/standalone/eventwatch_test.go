package standalone

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/harness"
)

const eventwatchTrouble = `MountVolume.SetUp failed for volume "v" : secret "s" not found`

// eventwatch runs alone here, which also shows that it needs no other service.
func TestEventwatch(t *testing.T) {
	sandbox := harness.Start(t, harness.Options{Services: []string{"eventwatch"}, Env: []string{"BASALT_LEADER_ELECT=false"}})
	for _, c := range []struct {
		name string
		run  func(*harness.Env)
	}{
		{"a restart makes no new signals", eventwatchRestart},
		{"a lost stream is refilled before the next heartbeat", eventwatchLostStream},
		{"an absent bus delays signals and loses none", eventwatchAbsentBus},
		{"a watch that is down shows, and misses nothing", eventwatchWatchDown},
		{"it can be limited to namespaces", eventwatchLimited},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(sandbox.NewEnv(t)) })
	}
}

func eventwatchPod(e *harness.Env) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: e.Meta("a"), Spec: corev1.PodSpec{SchedulerName: "nobody", Containers: []corev1.Container{{Name: "main", Image: "app"}}}}
	e.Create(pod)
	return pod
}

func eventwatchHeartbeats(e *harness.Env) *nats.Subscription {
	subscription, err := e.NATS().SubscribeSync(events.HeartbeatSubject)
	e.Must(err)
	return subscription
}

// eventwatchCaughtUp waits for a heartbeat stamped after now.
func eventwatchCaughtUp(e *harness.Env) *events.Heartbeat {
	now, heartbeats := time.Now(), eventwatchHeartbeats(e)
	for {
		message, err := heartbeats.NextMsg(e.Timeout)
		e.Must(err)
		beat, err := events.Decode(message.Data)
		e.Must(err)
		if beat.Time.After(now) {
			return beat.Data.(*events.Heartbeat)
		}
	}
}

func eventwatchStoredIDs(e *harness.Env) (ids []string) {
	for _, message := range e.Stored() {
		ids = append(ids, message.ID())
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func eventwatchRestart(e *harness.Env) {
	pod := eventwatchPod(e)
	for i := range 100 {
		e.Warn(pod, "FailedMount", fmt.Sprint("attempt ", i))
	}
	e.Eventually("100 signals", func() bool { return len(eventwatchStoredIDs(e)) == 100 })
	e.Process("eventwatch").Crash()
	eventwatchCaughtUp(e)
	if read := e.Process("eventwatch").Metric("basalt_eventwatch_signals_total", `cause="volume.mount-retry"`); read != 100 {
		e.T.Errorf("it read %v Events again, want 100", read)
	}
	if ids := eventwatchStoredIDs(e); len(ids) != 100 {
		e.T.Errorf("100 Events have made %d distinct signals", len(ids))
	}
}

func eventwatchLostStream(e *harness.Env) {
	bus := e.Record()
	e.Warn(eventwatchPod(e), "FailedMount", eventwatchTrouble)
	id := bus.Await("signal.recoverable", "a").ID()
	eventwatchCaughtUp(e)
	js, err := jetstream.New(e.NATS())
	e.Must(err)
	// A heartbeat that is under way as the stream goes may land in the new one, but it is stamped before the loss.
	e.Must(js.DeleteStream(e.Ctx, events.SignalStream))
	eventwatchCaughtUp(e)
	if ids := eventwatchStoredIDs(e); !slices.Equal(ids, []string{id}) {
		e.T.Errorf("the new stream holds %v, want %s", ids, id)
	}
}

func eventwatchAbsentBus(e *harness.Env) {
	pod, eventwatch := eventwatchPod(e), e.Process("eventwatch")
	e.Process(layout.NATS).Stop()
	e.Warn(pod, "Passing", "it is said once, and never repeated")
	e.Delete(pod)
	e.Eventually("the bus to be missed", func() bool { return eventwatch.Metric("basalt_bus_connected") == 0 })
	if status, body := eventwatch.Get("/healthz"); status != http.StatusOK {
		e.T.Errorf("health is %d without the bus: %s", status, body)
	}
	e.Process(layout.NATS).Start()
	e.Eventually("the signal", func() bool { return len(e.Stored()) > 0 })
}

func eventwatchWatchDown(e *harness.Env) {
	pod, bus, eventwatch := eventwatchPod(e), e.Record(), e.Process("eventwatch")
	restore := e.Revoke("eventwatch", "watch", "events")
	e.Process(layout.APIServer).Crash()
	e.Eventually("health to fail", func() bool {
		status, body := eventwatch.Get("/healthz")
		return status == http.StatusServiceUnavailable && strings.Contains(body, "events is forbidden")
	})
	heartbeats := eventwatchHeartbeats(e)
	e.Warn(pod, "FailedMount", eventwatchTrouble)
	if _, err := heartbeats.NextMsg(2500 * time.Millisecond); err == nil {
		e.T.Error("a heartbeat came while a watch was down")
	}
	restore()
	bus.Await("signal.recoverable", "a")
	eventwatch.AwaitReady()
	eventwatchCaughtUp(e)
}

func eventwatchLimited(e *harness.Env) {
	outside := e.NewEnv(e.T)
	e.Process("eventwatch").Restart("--watch-namespaces=" + e.Namespace + ",not-made-yet")
	bus := e.Record()
	outside.Warn(eventwatchPod(outside), "FailedMount", eventwatchTrouble)
	e.Warn(eventwatchPod(e), "FailedMount", eventwatchTrouble)
	bus.Await("signal.recoverable", "a")
	if beat := eventwatchCaughtUp(e); len(beat.Namespaces) != 2 || !slices.Contains(beat.Namespaces, e.Namespace) {
		e.T.Errorf("the heartbeat names %v", beat.Namespaces)
	}
	if stored := outside.Stored(); len(stored) > 0 {
		e.T.Errorf("heard %s from outside", stored[0].NATSSubject)
	}
}
