package service

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/basalt-sh/basalt/internal/service/tracing"
	"github.com/basalt-sh/basalt/pkg/events"
)

const (
	announceBacklog = 16384
	announceBatch   = 256
	announceRetry   = 500 * time.Millisecond
	streamCheck     = 5 * time.Second
)

// publisher stamps, counts and sends a service's events.
type publisher struct {
	bus       *events.Client
	source    string
	log       *slog.Logger
	tracer    *tracing.Tracer
	backlog   chan events.Event
	stop      context.CancelFunc
	stopped   chan []events.Event
	logLimit  rate.Sometimes
	published prometheus.Counter
	dropped   prometheus.Counter
	faults    prometheus.Counter

	// connectLogLimit is apart, so that the faults which follow from having no connection cannot crowd out the reason.
	connectLogLimit rate.Sometimes
}

func newPublisher(service string, options options, runtime *Runtime) (*publisher, error) {
	metrics := promauto.With(runtime.Metrics)
	p := &publisher{
		source: "/basalt/" + service, log: runtime.Log, tracer: runtime.Tracer,
		backlog: make(chan events.Event, announceBacklog), stopped: make(chan []events.Event, 1),
		logLimit:  rate.Sometimes{First: 5, Interval: 10 * time.Second},
		published: metrics.NewCounter(prometheus.CounterOpts{Name: "basalt_bus_published_total", Help: "Events that the bus has stored."}),
		dropped:   metrics.NewCounter(prometheus.CounterOpts{Name: "basalt_bus_dropped_total", Help: "Best-effort events dropped because the backlog was full."}),
		faults:    metrics.NewCounter(prometheus.CounterOpts{Name: "basalt_bus_errors_total", Help: "Failed bus requests, failed or lost connections, and undecodable messages."}),

		connectLogLimit: rate.Sometimes{First: 5, Interval: 10 * time.Second},
	}
	connection := []nats.Option{nats.Name("basalt-" + service), nats.CustomInboxPrefix("_INBOX_" + service), nats.ReconnectErrHandler(p.cannotConnect)}
	if options.natsCreds != "" {
		connection = append(connection, nats.UserCredentials(options.natsCreds))
	}
	if options.natsCA != "" {
		connection = append(connection, nats.RootCAs(options.natsCA))
	}
	var err error
	if p.bus, err = events.Connect(options.natsURL, events.WithNATS(connection...), events.WithStreams(options.streams), events.WithErrorHandler(p.fault)); err != nil {
		return nil, err
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "basalt_bus_connected", Help: "1 while the bus can be reached."}, func() float64 {
		if p.bus.Connected() {
			return 1
		}
		return 0
	})
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	go func() { p.stopped <- p.drain(ctx) }()
	go p.keepStreams(ctx)
	return p, nil
}

func (p *publisher) fault(err error) {
	p.faults.Inc()
	p.logLimit.Do(func() { p.log.Warn("bus fault", "error", err) })
}

// cannotConnect gives the reason, such as an untrusted certificate, for which publishing fails with "disconnected".
func (p *publisher) cannotConnect(_ *nats.Conn, err error) {
	p.faults.Inc()
	p.connectLogLimit.Do(func() { p.log.Warn("cannot connect to the bus", "error", err) })
}

func (p *publisher) publish(ctx context.Context, batch []events.Event) error {
	for i := range batch {
		p.stamp(&batch[i])
	}
	err := p.bus.Publish(ctx, batch...)
	if err != nil {
		p.fault(err)
		if !errors.Is(err, events.ErrInvalid) {
			return err
		}
	}
	p.published.Add(float64(len(batch)))
	return nil
}

func (p *publisher) stamp(event *events.Event) {
	event.Source = p.source
	if event.Time.IsZero() {
		event.Time = time.Now()
	}
	if p.tracer != nil && event.TraceParent == "" && event.Data != nil {
		event.TraceParent = p.tracer.RecordEvent(*event)
	}
}

func (p *publisher) announce(event events.Event) {
	p.stamp(&event)
	select {
	case p.backlog <- event:
	default:
		p.dropped.Inc()
	}
}

// drain sends announced events until ctx ends, and returns those that it had in hand.
func (p *publisher) drain(ctx context.Context) []events.Event {
	for {
		var batch []events.Event
		select {
		case <-ctx.Done():
			return nil
		case first := <-p.backlog:
			batch = p.fill([]events.Event{first}, announceBatch)
		}
		for p.publish(ctx, batch) != nil {
			select {
			case <-ctx.Done():
				return batch
			case <-time.After(announceRetry):
			}
		}
	}
}

func (p *publisher) fill(batch []events.Event, size int) []events.Event {
	for len(batch) < size && len(p.backlog) > 0 {
		batch = append(batch, <-p.backlog)
	}
	return batch
}

// keepStreams gives subscribers their streams even while this service has nothing to say.
func (p *publisher) keepStreams(ctx context.Context) {
	for {
		wait := announceRetry
		if p.bus.Connected() {
			wait = streamCheck
			if err := p.bus.EnsureStreams(ctx); err != nil && ctx.Err() == nil {
				p.fault(err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func (p *publisher) close(ctx context.Context) {
	p.stop()
	if unsent := p.fill(<-p.stopped, announceBacklog); p.publish(ctx, unsent) != nil {
		p.log.Warn("best-effort events were not sent", "count", len(unsent))
	}
	p.bus.Close()
}
