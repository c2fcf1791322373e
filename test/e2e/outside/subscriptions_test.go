package outside

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/bustest"
)

// A subscriber that is connected to another server sees no reconnect, and the dead server cannot tell it that its consumer has gone.
func TestSubscriptionsOutliveTheServerOfTheirConsumer(t *testing.T) {
	t.Parallel()
	const victim = 1
	c, start := startCluster(t), time.Now()
	c.publish("before")

	type subscribe func(ctx context.Context, name string, hear events.Handler) error
	filter := events.Filter{Noun: events.NounJob}
	kinds := map[string]subscribe{
		"plain": func(ctx context.Context, _ string, hear events.Handler) error {
			return c.admin.Subscribe(ctx, filter, hear, events.Since(start))
		},
		"durable": func(ctx context.Context, name string, hear events.Handler) error {
			return c.admin.Subscribe(ctx, filter, hear, events.Since(start), events.Durable(name))
		},
		"batches": func(ctx context.Context, name string, hear events.Handler) error {
			return c.admin.SubscribeBatches(ctx, name, func(ctx context.Context, batch events.Batch) error {
				for _, event := range batch.Events {
					_ = hear(ctx, event) // It never fails.
				}
				return nil
			})
		},
	}
	var (
		heard   sync.Map
		running sync.WaitGroup
		names   []string
	)
	t.Cleanup(running.Wait)
	await := func(name, job string) {
		bustest.Eventually(t, name+" to hear of "+job, func() bool { _, found := heard.Load(name + job); return found })
	}
	// NATS chooses where a consumer goes, so each kind subscribes until the victim has one more.
	for kind, subscribe := range kinds {
		for before := c.consumersLedBy(victim); c.consumersLedBy(victim) == before; {
			name := fmt.Sprint(kind, "-", len(names))
			names = append(names, name)
			running.Go(func() {
				if err := subscribe(t.Context(), name, func(_ context.Context, event events.Event) error {
					heard.Store(name+event.Data.About().Name, true)
					return nil
				}); err != nil {
					t.Error(name, err)
				}
			})
			await(name, "before")
		}
	}

	c.kill(victim)
	c.publish("after")
	for _, name := range names {
		await(name, "after")
	}
}

func (c *cluster) publish(job string) {
	event := bustest.JobEvent(events.Started, "team", job)
	bustest.Eventually(c.t, "the event of "+job+" to be stored", func() bool { return c.admin.Publish(c.t.Context(), event) == nil })
}

func (c *cluster) consumersLedBy(server int) (count int) {
	bustest.Eventually(c.t, "the list of consumers", func() bool {
		stream, err := c.admin.JetStream().Stream(c.t.Context(), events.LifecycleStream)
		if err != nil {
			return false
		}
		count = 0
		list := stream.ListConsumers(c.t.Context())
		for consumer := range list.Info() {
			if consumer.Cluster != nil && consumer.Cluster.Leader == serverName(server) {
				count++
			}
		}
		return list.Err() == nil
	})
	return count
}
