package events_test

import (
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/basalt-sh/basalt/pkg/events"
)

func TestARepeatPassesDeduplication(t *testing.T) {
	t.Parallel()
	client, start := connect(t, startServer(t, -1)), time.Now()
	first, repeat := jobEvent(events.Started, "a"), jobEvent(events.Started, "a")
	repeat.Repeat = 1
	mustPublish(t, client, first, repeat, repeat, jobEvent(events.Started, "b"))
	listen(t, client, events.Filter{}, accept, events.Since(start)).expect("started a", "started a", "started b")
}

func TestInOrderHoldsLaterEventsBehindARetry(t *testing.T) {
	t.Parallel()
	client, start := connect(t, startServer(t, -1)), time.Now()
	mustPublish(t, client, jobEvent(events.Started, "a"), jobEvent(events.Completed, "a"))
	listen(t, client, events.Filter{}, func(e events.Event) error {
		if e.Verb == events.Started && e.Delivery < 3 {
			return events.RetryAfter(50*time.Millisecond, errors.New("not yet"))
		}
		return nil
	}, events.Durable("tool"), events.InOrder(), events.Since(start)).expect("started a", "started a", "started a", "completed a")
}

func TestTheEpochRisesWhenAnotherClientRemakesAStream(t *testing.T) {
	t.Parallel()
	server := startServer(t, -1)
	client, other := connect(t, server), connect(t, server)
	mustPublish(t, client, jobEvent(events.Started, "a"))
	before := client.Epoch()
	err := errors.Join(other.JetStream().DeleteStream(t.Context(), events.SignalStream), other.EnsureStreams(t.Context()), client.EnsureStreams(t.Context()))
	if err != nil || client.Epoch() == before {
		t.Errorf("the epoch is still %d: %v", before, err)
	}
}

func TestThePackageBuildsNoKubernetes(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "nats.go") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for dependency := range strings.Lines(string(out)) {
		if strings.Contains(dependency, "k8s.io/") || strings.Contains(dependency, "volcano.sh/") || strings.Contains(dependency, "nats-server") {
			t.Errorf("it imports %s", dependency)
		}
	}
}
