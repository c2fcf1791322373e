// Package sink delivers the bus's events to HTTP endpoints.
//
// Each sink has durable consumers of its own, so its backlog, its attempts and
// its back-off are kept by the bus, survive a restart, and delay nobody else.
package sink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/basalt-sh/basalt/pkg/events"
)

const (
	deadLetterStream = "BASALT_DEAD_LETTERS"
	deadLetterPrefix = "basalt.deadletter."
	deadLetterBytes  = 64 << 20

	firstBackoff   = time.Second
	longestBackoff = 5 * time.Minute
)

type metrics struct {
	attempts *prometheus.CounterVec
	lag      *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	return metrics{
		attempts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "basalt_sink_attempts_total", Help: "Attempts to deliver an event to an HTTP sink, by result: delivered, retried or dead_letter.",
		}, []string{"sink", "result"}),
		lag: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "basalt_sink_lag_seconds", Help: "Time from an event until its sink accepted it.",
			Buckets: prometheus.ExponentialBuckets(0.01, 4, 10),
		}, []string{"sink"}),
	}
}

type sink struct {
	*endpoint
	bus *events.Client
	log *slog.Logger
	// since is where a sink that the bus does not know yet starts.
	since                    time.Time
	delivered, retried, dead prometheus.Counter
	lag                      prometheus.Observer
}

func newSink(c config, bus *events.Client, log *slog.Logger, m metrics) (*sink, error) {
	endpoint, err := newEndpoint(c)
	if err != nil {
		return nil, err
	}
	return &sink{
		endpoint: endpoint, bus: bus, log: log.With("sink", c.Name), since: time.Now(),
		delivered: m.attempts.WithLabelValues(c.Name, "delivered"),
		retried:   m.attempts.WithLabelValues(c.Name, "retried"),
		dead:      m.attempts.WithLabelValues(c.Name, "dead_letter"),
		lag:       m.lag.WithLabelValues(c.Name),
	}, nil
}

// Start delivers events until ctx ends.
func (s *sink) Start(ctx context.Context) error {
	defer s.client.CloseIdleConnections()
	return s.bus.Subscribe(ctx, s.Filter.onBus(), s.deliver, events.Durable("sink-"+s.Name), events.InOrder(), events.Since(s.since))
}

func (s *sink) deliver(ctx context.Context, e events.Event) error {
	if !s.Filter.matches(messageOf(e)) {
		return nil
	}
	err := s.post(ctx, e)
	if err == nil {
		s.delivered.Inc()
		s.lag.Observe(time.Since(e.Time).Seconds())
		return nil
	}
	if ctx.Err() != nil { // A shutdown is not the endpoint's fault.
		return events.RetryAfter(0, err)
	}
	var answer refusal
	if errors.As(err, &answer) && answer.final() || errors.Is(err, errUnrenderable) || e.Delivery >= s.MaxAttempts {
		storeErr := s.storeDeadLetter(ctx, e, err)
		if storeErr == nil {
			s.dead.Inc()
			s.log.Error("gave up on an event", "id", e.ID, "type", e.Type(), "attempts", e.Delivery, "error", err, "kept", deadLetterPrefix+s.Name)
			return nil
		}
		err = errors.Join(err, storeErr)
	}
	delay := max(wait.Jitter(backoff(e.Delivery), 0.2), answer.retryAfter)
	s.retried.Inc()
	s.log.Warn("delivery failed", "id", e.ID, "attempt", e.Delivery, "retryIn", delay.Round(time.Second), "error", err)
	return events.RetryAfter(delay, err)
}

func backoff(attempt int) time.Duration {
	const maxDoublings = 16
	return min(firstBackoff<<min(max(attempt-1, 0), maxDoublings), longestBackoff)
}

// storeDeadLetter keeps an event that could not be delivered, with the reason in a header.
func (s *sink) storeDeadLetter(ctx context.Context, e events.Event, reason error) error {
	body, err := e.Encode()
	if err != nil {
		return err
	}
	message := nats.NewMsg(deadLetterPrefix + s.Name)
	message.Data = body
	message.Header.Set("Content-Type", event.ApplicationCloudEventsJSON)
	message.Header.Set("Basalt-Subject", e.Subject())
	message.Header.Set("Basalt-Error", fmt.Sprintf("%+q", reason))
	js, limits := s.bus.JetStream(), s.bus.Limits()
	_, err = js.Stream(ctx, deadLetterStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = js.CreateStream(ctx, jetstream.StreamConfig{
			Name: deadLetterStream, Subjects: []string{deadLetterPrefix + ">"},
			MaxAge: limits.LifecycleAge, MaxBytes: deadLetterBytes, Replicas: limits.Replicas,
		})
	}
	if err == nil {
		_, err = js.PublishMsg(ctx, message, jetstream.WithMsgID(s.Name+"/"+e.ID))
	}
	if err != nil {
		return fmt.Errorf("keep the dead letter: %w", err)
	}
	return nil
}
