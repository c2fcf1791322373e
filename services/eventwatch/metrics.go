package eventwatch

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/basalt-sh/basalt/internal/diagnosis"
)

type metrics struct {
	events      *prometheus.CounterVec
	signals     *prometheus.CounterVec
	watchErrors *prometheus.CounterVec
	repeats     prometheus.Counter
	lag         prometheus.Histogram
	readUntil   prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer, r *relay) *metrics {
	with := promauto.With(registry)
	m := &metrics{
		events: with.NewCounterVec(prometheus.CounterOpts{
			Name: "basalt_eventwatch_events_total", Help: "Kubernetes Events read, by whether they were accepted, irrelevant, or about another namespace.",
		}, []string{"result"}),
		signals: with.NewCounterVec(prometheus.CounterOpts{
			Name: "basalt_eventwatch_signals_total", Help: "New signals, by class and cause.",
		}, []string{"class", "cause"}),
		watchErrors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "basalt_eventwatch_watch_errors_total", Help: "Failed lists and watches.",
		}, []string{"resource"}),
		repeats: with.NewCounter(prometheus.CounterOpts{
			Name: "basalt_eventwatch_repeats_total", Help: "Signals said again because their trouble lasts.",
		}),
		lag: with.NewHistogram(prometheus.HistogramOpts{
			Name: "basalt_eventwatch_publish_lag_seconds", Help: "Time from reading a signal until the bus has stored it.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
		}),
		readUntil: with.NewGauge(prometheus.GaugeOpts{
			Name: "basalt_eventwatch_read_until_timestamp_seconds", Help: "The time up to which every Event and pod has been read; 0 in a replica that does not lead.",
		}),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "basalt_eventwatch_queued_signals", Help: "Signals waiting to be published."},
		func() float64 { return float64(len(r.queue)) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "basalt_eventwatch_pods", Help: "Pods being followed."},
		func() float64 { return float64(r.ledger.podCount()) })

	// A series that starts at 0 lets rate() see its first increase.
	for _, result := range []verdict{accepted, irrelevant, foreign} {
		m.events.WithLabelValues(string(result))
	}
	for _, entry := range diagnosis.Catalog() {
		m.signals.WithLabelValues(string(entry.Class), string(entry.Cause))
	}
	return m
}
