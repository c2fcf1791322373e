package standalone

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cloudevents/sdk-go/v2/client"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/yaml"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/test/harness"
)

// One job, which waits for a volume, fails once and then completes, is seen through a sink, a trace and the metrics.
func TestObservability(t *testing.T) {
	var delivered observed[event.Event]
	var spans observed[observedSpan]
	sinks := filepath.Join(t.TempDir(), "sinks.yaml")
	if err := os.WriteFile(sinks, fmt.Appendf(nil, "sinks: [{name: test, url: %q, filter: {name: story}}]", observeSink(t, &delivered)), 0o600); err != nil {
		t.Fatal(err)
	}
	sandbox := harness.Start(t, harness.Options{Env: []string{
		"BASALT_SINKS_FILE=" + sinks, "OTEL_EXPORTER_OTLP_ENDPOINT=" + observeSpans(t, &spans), "OTEL_BSP_SCHEDULE_DELAY=200",
	}})
	e := sandbox.NewEnv(t)
	e.AddNodes(1, "cpu=2")
	job := e.Job("story").Task("w", 1).Mount("data").RunFor("forever").
		Policies(vcbatch.LifecyclePolicy{Event: vcbus.PodFailedEvent, Action: vcbus.RestartJobAction}).Create()
	e.AwaitIncident(job, "volume.claim-missing")
	e.Eventually("a gauge of the incident", func() bool { return e.Process("controller").Metric("basalt_incidents_open") > 0 })
	scraped := observeMetrics(e)
	e.Claim("data", e.StorageClass("100ms", storagev1.VolumeBindingImmediate))
	first := e.AwaitPods("story", 1, "Running")[0]
	scraped += observeMetrics(e)
	e.Exit(first, 1)
	e.Eventually("a second attempt", func() bool { pods := e.Pods("story"); return len(pods) == 1 && pods[0].UID != first.UID })
	e.Exit(e.AwaitPods("story", 1, "Running")[0], 0)
	e.AwaitPhase(job, vcbatch.Completed)
	traceID := strings.ReplaceAll(string(job.UID), "-", "")

	t.Run("the SDK's receiver hears the story", func(t *testing.T) { observedStory(sandbox.NewEnv(t), &delivered, traceID) })
	t.Run("one trace holds all four services", func(t *testing.T) { observedTrace(sandbox.NewEnv(t), &spans, traceID) })
	t.Run("every series of the dashboard and the alerts exists", func(t *testing.T) {
		e := sandbox.NewEnv(t)
		observedSeries(e, scraped+observeMetrics(e))
	})
}

type observed[T any] struct {
	mutex sync.Mutex
	items []T
}

func (o *observed[T]) add(item T) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.items = append(o.items, item)
}

func (o *observed[T]) all() []T {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return slices.Clone(o.items)
}

func observeSink(t *testing.T, delivered *observed[event.Event]) string {
	protocol, err := cehttp.New()
	if err != nil {
		t.Fatal(err)
	}
	receiver, err := client.NewHTTPReceiveHandler(t.Context(), protocol, delivered.add)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(receiver)
	t.Cleanup(server.Close)
	return server.URL
}

type observedSpan struct{ service, name, trace, id, parent string }

func observeSpans(t *testing.T, spans *observed[observedSpan]) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request collector.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		if err != nil || proto.Unmarshal(body, &request) != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		for _, resource := range request.GetResourceSpans() {
			var service string
			for _, attribute := range resource.GetResource().GetAttributes() {
				if attribute.GetKey() == "service.name" {
					service = attribute.GetValue().GetStringValue()
				}
			}
			for _, scope := range resource.GetScopeSpans() {
				for _, s := range scope.GetSpans() {
					spans.add(observedSpan{service, s.GetName(), hex.EncodeToString(s.GetTraceId()), hex.EncodeToString(s.GetSpanId()), hex.EncodeToString(s.GetParentSpanId())})
				}
			}
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func observeMetrics(e *harness.Env) (all string) {
	for _, service := range deploy.AllServices() {
		_, body := e.Process(service).Get("/metrics")
		all += body
	}
	return all
}

func observedStory(e *harness.Env, delivered *observed[event.Event], traceID string) {
	e.Eventually("job.completed", func() bool {
		return slices.ContainsFunc(delivered.all(), func(ev event.Event) bool { return ev.Type() == "sh.basalt.job.completed.v1" })
	})
	var story []string
	last := ""
	for _, ev := range delivered.all() {
		if parent, _ := ev.Extensions()["traceparent"].(string); !strings.Contains(parent, traceID) && !strings.Contains(ev.Type(), ".signal.") {
			e.T.Errorf("%s has traceparent %q, want trace %s", ev.Type(), parent, traceID)
		}
		if sequence, _ := ev.Extensions()["sequence"].(string); sequence > last {
			story, last = append(story, strings.TrimSuffix(strings.TrimPrefix(ev.Type(), "sh.basalt."), ".v1")), sequence
		}
	}
	want := regexp.MustCompile(`^job.created incident.opened .*incident.resolved .*job.started job.restarted .*job.completed$`)
	if got := strings.Join(story, " "); !want.MatchString(got) {
		e.T.Errorf("the story is: %s", got)
	}
}

func observedTrace(e *harness.Env, spans *observed[observedSpan], traceID string) {
	find := func(service, name string) observedSpan {
		matches := func(s observedSpan) bool {
			return s.trace == traceID && s.service == "basalt-"+service && s.name == name
		}
		e.Eventually(fmt.Sprintf("a span %s from %s", name, service), func() bool { return slices.ContainsFunc(spans.all(), matches) })
		return spans.all()[slices.IndexFunc(spans.all(), matches)]
	}
	root := find("controller", "job.created")
	for _, s := range []observedSpan{
		find("admission", "admission"), find("scheduler", "gang.admitted"), find("scheduler", "gang.scheduled"), find("eventwatch", "signal.recoverable"),
		find("controller", "incident.resolved"), find("controller", "job.restarted"), find("controller", "job.completed"),
	} {
		if s.parent != root.id {
			e.T.Errorf("%s has parent %q, want the root %s", s.name, s.parent, root.id)
		}
	}
}

func observedQueries(e *harness.Env) (queries []string) {
	expression := regexp.MustCompile(`"expr":("(?:[^"\\]|\\.)*")`)
	for _, name := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(harness.RepoPath("deploy", "monitoring", name))
		e.Must(err)
		text, err = yaml.YAMLToJSON(text)
		e.Must(err)
		found := expression.FindAllSubmatch(text, -1)
		if len(found) == 0 {
			e.T.Errorf("%s has no queries", name)
		}
		for _, match := range found {
			var query string
			e.Must(json.Unmarshal(match[1], &query))
			queries = append(queries, query)
		}
	}
	return queries
}

// observedSeries checks that each metric in a query was scraped, with every label that the query uses.
func observedSeries(e *harness.Env, scraped string) {
	metrics, groups, matchers := regexp.MustCompile(`\bbasalt_\w+`), regexp.MustCompile(`by \((.*?)\)`), regexp.MustCompile(`(\w+)[!=]~?=?"`)
	for _, query := range observedQueries(e) {
		var labels []string
		for _, match := range slices.Concat(groups.FindAllStringSubmatch(query, -1), matchers.FindAllStringSubmatch(query, -1)) {
			labels = append(labels, strings.Split(match[1], ", ")...)
		}
		for _, metric := range metrics.FindAllString(query, -1) {
			series := regexp.MustCompile(`(?m)^` + metric + `[{ ].*`).FindString(scraped)
			if series == "" {
				e.T.Errorf("no service has %s, used in %s", metric, query)
				continue
			}
			for _, label := range labels {
				if label != "job" && !strings.Contains(series, label+`="`) { // Prometheus adds job.
					e.T.Errorf("%s has no label %s, used in %s", metric, label, query)
				}
			}
		}
	}
}
