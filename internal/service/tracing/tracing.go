// Package tracing puts what each service does for a job into one trace.
//
// The trace's ID is the job's UID, so the services agree on it without writing anything to the job.
package tracing

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// Tracer records spans. The nil Tracer is tracing turned off, and does nothing.
type Tracer struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
	// sampler exports nothing. It is the way to the sampler that OTEL_TRACES_SAMPLER describes.
	sampler trace.Tracer
}

// New returns a Tracer that exports as the standard OTEL_* variables say, or nil if they name no endpoint.
func New(ctx context.Context, service string, log *slog.Logger) (*Tracer, error) {
	endpoint := otlpSetting("ENDPOINT")
	if endpoint == "" || os.Getenv("OTEL_SDK_DISABLED") == "true" || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return nil, nil
	}
	if !strings.Contains(endpoint, "://") {
		// The exporter would send to an empty address, or to its default. That is no reason to stop the service.
		log.Warn("tracing is off: begin OTEL_EXPORTER_OTLP_ENDPOINT with http:// or https://, also for gRPC")
		return nil, nil
	}
	client := otlptracehttp.NewClient()
	if otlpSetting("PROTOCOL") == "grpc" {
		client = otlptracegrpc.NewClient()
	}
	exporter, err := otlptrace.New(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("OTLP exporter: %w", err)
	}
	identity, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service)), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return newTracer(sdktrace.WithBatcher(exporter), sdktrace.WithResource(identity)), nil
}

func newTracer(options ...sdktrace.TracerProviderOption) *Tracer {
	const scope = "github.com/basalt-sh/basalt"
	provider := sdktrace.NewTracerProvider(append(options, sdktrace.WithIDGenerator(ids{}), sdktrace.WithSampler(sdktrace.AlwaysSample()))...)
	return &Tracer{provider: provider, tracer: provider.Tracer(scope), sampler: sdktrace.NewTracerProvider(sdktrace.WithIDGenerator(ids{})).Tracer(scope)}
}

func otlpSetting(name string) string {
	if value := os.Getenv("OTEL_EXPORTER_OTLP_TRACES_" + name); value != "" {
		return value
	}
	return os.Getenv("OTEL_EXPORTER_OTLP_" + name)
}

// Record adds a finished span to the trace of the workload with that UID, and returns its traceparent.
func (t *Tracer) Record(workloadUID, name string, start, end time.Time, attributes ...attribute.KeyValue) string {
	if t == nil {
		return ""
	}
	return t.record(workloadUID, span{name: name, identity: name + start.String(), start: start, end: end, attributes: attributes})
}

type span struct {
	name string
	// identity tells the span from the others of its trace. Its ID follows from it, so a resend gives the same span.
	identity   string
	start, end time.Time
	attributes []attribute.KeyValue
	// root is set for the span that is the parent of all others.
	root bool
	// failure, if not empty, marks the span as an error.
	failure string
}

func (t *Tracer) record(workloadUID string, s span) string {
	uid, err := uuid.Parse(workloadUID)
	if err != nil || !t.samples(uid) {
		return ""
	}
	ctx, chosen := context.Background(), ids{trace: trace.TraceID(uid), span: trace.SpanID(uid[8:])}
	if !s.root {
		parent := trace.SpanContextConfig{TraceID: chosen.trace, SpanID: chosen.span, TraceFlags: trace.FlagsSampled, Remote: true}
		ctx = trace.ContextWithRemoteSpanContext(ctx, trace.NewSpanContext(parent))
		sum := sha256.Sum256([]byte(s.identity))
		chosen.span = trace.SpanID(sum[:8])
	}
	ctx, started := t.tracer.Start(withIDs(ctx, chosen), s.name, trace.WithTimestamp(s.start), trace.WithAttributes(s.attributes...))
	if s.failure != "" {
		started.SetStatus(codes.Error, s.failure)
	}
	started.End(trace.WithTimestamp(s.end))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier.Get("traceparent")
}

// samples asks the configured sampler about a whole trace. It is shown a hash of
// the UID, because the bits on which a ratio sampler decides are fixed in a UUID.
func (t *Tracer) samples(uid uuid.UUID) bool {
	sum := sha256.Sum256(uid[:])
	_, probe := t.sampler.Start(withIDs(context.Background(), ids{trace: trace.TraceID(sum[:16]), span: trace.SpanID(sum[16:24])}), "")
	defer probe.End()
	return probe.SpanContext().IsSampled()
}

// ids are the IDs that the next span is to have. As an IDGenerator it reads them from the context.
type ids struct {
	trace trace.TraceID
	span  trace.SpanID
}

type idsKey struct{}

func withIDs(ctx context.Context, chosen ids) context.Context {
	return context.WithValue(ctx, idsKey{}, chosen)
}

func (ids) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	chosen, _ := ctx.Value(idsKey{}).(ids)
	return chosen.trace, chosen.span
}

func (i ids) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := i.NewIDs(ctx)
	return id
}

// Shutdown exports the spans that are still buffered.
func (t *Tracer) Shutdown(ctx context.Context) error {
	if t == nil {
		return nil
	}
	return t.provider.Shutdown(ctx)
}
