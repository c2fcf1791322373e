package events_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/basalt-sh/basalt/pkg/events"
)

const patience = time.Minute

// startServer runs NATS with an empty store. Port -1 picks a free one.
func startServer(t *testing.T, port int) *server.Server {
	t.Helper()
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(patience) {
		t.Fatal("NATS did not start")
	}
	return s
}

func connect(t *testing.T, s *server.Server) *events.Client {
	t.Helper()
	client, err := events.Connect(s.ClientURL(), events.WithStreams(events.DefaultStreamLimits()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func jobEvent(verb events.Verb, name string) events.Event {
	return events.Event{
		ID: events.NewID(string(verb), name), Source: "/test", Time: time.Now(), Verb: verb, Sequence: 7,
		Data: &events.Job{Object: events.ObjectRef{Kind: "Job", Namespace: "team", Name: name}},
	}
}

// mustPublish tries until the client has reconnected.
func mustPublish(t *testing.T, client *events.Client, batch ...events.Event) {
	t.Helper()
	deadline, retry := time.After(patience), time.Tick(20*time.Millisecond)
	for err := client.Publish(t.Context(), batch...); err != nil; err = client.Publish(t.Context(), batch...) {
		select {
		case <-deadline:
			t.Fatal(err)
		case <-retry:
		}
	}
}

type listener struct {
	t     *testing.T
	heard chan string
	stop  func()
}

func listen(t *testing.T, client *events.Client, filter events.Filter, handle func(events.Event) error, options ...events.SubscribeOption) listener {
	ctx, cancel := context.WithCancel(t.Context())
	heard, done := make(chan string, 100), make(chan struct{})
	go func() {
		defer close(done)
		err := client.Subscribe(ctx, filter, func(_ context.Context, e events.Event) error {
			heard <- fmt.Sprint(e.Verb, " ", e.Data.About().Name)
			return handle(e)
		}, options...)
		if err != nil {
			t.Error(err)
		}
	}()
	stop := func() { cancel(); <-done }
	t.Cleanup(stop)
	return listener{t, heard, stop}
}

func accept(events.Event) error { return nil }

func (l listener) expect(wanted ...string) {
	l.t.Helper()
	for _, want := range wanted {
		select {
		case got := <-l.heard:
			if got != want {
				l.t.Fatalf("heard %q, want %q", got, want)
			}
		case <-time.After(patience):
			l.t.Fatalf("did not hear %q", want)
		}
	}
}

func TestAResendIsStoredOnceAndFiltersApply(t *testing.T) {
	t.Parallel()
	client, start := connect(t, startServer(t, -1)), time.Now()
	started := jobEvent(events.Started, "a.b")
	mustPublish(t, client, started, jobEvent(events.Started, "other"), started, jobEvent(events.Failed, "a.b"))
	listen(t, client, events.Filter{Namespace: "team", Name: "a.b"}, accept, events.Since(start)).expect("started a.b", "failed a.b")
	listen(t, client, events.Filter{Verb: events.Failed}, accept, events.Since(start)).expect("failed a.b")
}

func TestADurableSubscriptionAcknowledgesAfterHandling(t *testing.T) {
	t.Parallel()
	client, start := connect(t, startServer(t, -1)), time.Now()
	mustPublish(t, client, jobEvent(events.Started, "a"))
	calls := 0
	first := listen(t, client, events.Filter{Noun: events.NounJob}, func(events.Event) error {
		if calls++; calls == 1 {
			return errors.New("not now")
		}
		return nil
	}, events.Durable("tool"), events.Since(start))
	first.expect("started a", "started a")
	first.stop()
	mustPublish(t, client, jobEvent(events.Completed, "a"))
	listen(t, client, events.Filter{Noun: events.NounJob}, accept, events.Durable("tool")).expect("completed a")
}

func TestASubscriptionOutlivesTheServerItsStoreAndItsStream(t *testing.T) {
	t.Parallel()
	s := startServer(t, -1)
	port := s.Addr().(*net.TCPAddr).Port
	client := connect(t, s)
	l := listen(t, client, events.Filter{Noun: events.NounJob}, accept, events.Since(time.Now()))
	mustPublish(t, client, jobEvent(events.Created, "a"), jobEvent(events.Started, "a"))
	l.expect("created a", "started a")

	s.Shutdown()
	s.WaitForShutdown()
	startServer(t, port)
	mustPublish(t, client, jobEvent(events.Restarted, "a"))
	l.expect("restarted a")

	if err := client.JetStream().DeleteStream(t.Context(), events.LifecycleStream); err != nil {
		t.Fatal(err)
	}
	mustPublish(t, client, jobEvent(events.Completed, "a"))
	l.expect("completed a")
}

func TestBadMessagesHarmNoOthers(t *testing.T) {
	t.Parallel()
	client, start := connect(t, startServer(t, -1)), time.Now()
	huge := jobEvent(events.Created, "huge")
	huge.Data.(*events.Job).Message = strings.Repeat("x", 2<<20)
	if err := client.Publish(t.Context(), huge, jobEvent(events.Created, "a")); !errors.Is(err, events.ErrInvalid) {
		t.Errorf("an oversized event gave %v", err)
	}
	misplaced, err := jobEvent(events.Failed, "victim").Encode()
	if err != nil {
		t.Fatal(err)
	}
	for _, body := range [][]byte{[]byte("{"), misplaced} {
		if _, err := client.JetStream().Publish(t.Context(), "basalt.v1.job.rejected.team.x", body); err != nil {
			t.Fatal(err)
		}
	}
	mustPublish(t, client, jobEvent(events.Completed, "a"))
	listen(t, client, events.Filter{}, accept, events.Since(start)).expect("created a", "completed a")
}

func TestAMalformedURLIsNotRepeated(t *testing.T) {
	if _, err := events.Connect("nats://user:se%cret@127.0.0.1:1"); err == nil || strings.Contains(err.Error(), "cret") {
		t.Errorf("error is %v", err)
	}
}
