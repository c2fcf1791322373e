package tracing

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/basalt-sh/basalt/pkg/events"
)

func TestAJobsEventsMakeOneTree(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	tracer, uid, now := newTracer(sdktrace.WithSpanProcessor(spans)), uuid.New(), time.Now()
	job := events.ObjectRef{Kind: "Job", Name: "a", UID: uid.String()}
	resolved := events.Event{ID: "2", Time: now, Verb: events.Resolved, Data: &events.Incident{Object: job, Since: now.Add(-time.Minute)}}
	tracer.RecordEvent(events.Event{ID: "1", Time: now, Verb: events.Created, Data: &events.Job{Object: job}})
	if first, again := tracer.RecordEvent(resolved), tracer.RecordEvent(resolved); first == "" || first != again {
		t.Errorf("an event and its resend have traceparents %q and %q", first, again)
	}
	root, incident := spans.Ended()[0], spans.Ended()[1]
	if root.Parent().IsValid() || root.SpanContext().TraceID() != trace.TraceID(uid) {
		t.Errorf("job.created is not the root of trace %s", uid)
	}
	if incident.Parent().SpanID() != root.SpanContext().SpanID() || incident.EndTime().Sub(incident.StartTime()) != time.Minute {
		t.Errorf("the incident's span has parent %s and lasts %s", incident.Parent().SpanID(), incident.EndTime().Sub(incident.StartTime()))
	}
}

func TestARatioKeepsThatShareOfWholeTraces(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.1")
	one, other, kept := newTracer(), newTracer(), 0
	for i := range 1000 {
		uid := uuid.NewSHA1(uuid.Nil, []byte(strconv.Itoa(i))).String()
		sampled := one.Record(uid, "a", time.Now(), time.Now()) != ""
		if sampled != (other.Record(uid, "b", time.Now(), time.Now()) != "") {
			t.Fatalf("two services disagree about %s", uid)
		}
		if sampled {
			kept++
		}
	}
	if kept < 70 || kept > 130 {
		t.Errorf("kept %d of 1000 traces", kept)
	}
}

func TestAnEndpointWithoutASchemeIsReported(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:4317")
	var log strings.Builder
	tracer, err := New(t.Context(), "test", slog.New(slog.NewTextHandler(&log, nil)))
	if tracer != nil || err != nil || !strings.Contains(log.String(), "with http://") {
		t.Errorf("got %v, %v and the log %q", tracer, err, &log)
	}
}

func TestTracingThatIsOffCostsNothing(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "")
	tracer, err := New(t.Context(), "test", slog.Default())
	if err != nil || tracer != nil {
		t.Fatalf("got %v, %v", tracer, err)
	}
	e := events.Event{Verb: events.Created, Data: &events.Job{}}
	if allocations := testing.AllocsPerRun(10, func() { tracer.RecordEvent(e) }); allocations > 0 {
		t.Errorf("an event took %v allocations", allocations)
	}
}
