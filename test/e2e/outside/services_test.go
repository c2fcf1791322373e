package outside

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/internal/sandbox/pki"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/harness"
	"github.com/basalt-sh/basalt/test/rig"
)

func TestServicesWithCredentialsFilesTLSAndGRPC(t *testing.T) {
	t.Parallel()
	c, traces := startCluster(t), startCollector(t)
	c.issueLikeTheChart()
	_, err := pki.LoadOrCreate(c.path("other-ca"), "other")
	rig.Must(t, err)
	e := harness.Start(t, harness.Options{
		Args: []string{"--nats=false"},
		Env:  append(traces.environment(), "BASALT_NATS_URL="+strings.Join(c.urls, ","), "BASALT_NATS_CA="+c.path("other-ca.crt"), "BASALT_STREAM_REPLICAS=3"),
	}).NewEnv(t)
	e.AddNodes(1, "cpu=32")
	e.FailurePolicy("patient", basalt.FailureRule{Cause: "image.not-found", Timeout: "1h", Action: basalt.ActionFail})

	t.Log("a service that does not trust the servers says so, and connects once it has their CA and its credentials")
	for _, service := range deploy.AllServices() {
		process := e.Process(service)
		e.Eventually(service+" to log the reason", func() bool { return strings.Contains(process.Log(), "certificate signed by unknown authority") })
		e.Must(layout.WriteFile(e.Dir.ArgsFile(service), []byte("--nats-ca="+c.path("ca.crt")+"\n--nats-creds="+c.path(service+".creds"))))
		process.Stop()
	}
	for _, service := range deploy.AllServices() {
		e.Must(layout.Remove(e.Dir.HoldFile(service)))
	}
	for _, service := range deploy.AllServices() {
		e.Process(service).AwaitReady()
		e.Eventually(service+" to connect", func() bool { return e.Process(service).Metric("basalt_bus_connected") == 1 })
	}

	t.Log("the CLI is refused with the credentials of another account")
	stranger, _ := c.newKey(nkeys.CreateAccount)
	if _, err := c.watch(e, c.issue("stranger", stranger, jwt.Permissions{})); err == nil || !strings.Contains(err.Error(), "Authorization Violation") {
		t.Errorf("got %v", err)
	}

	t.Log("jobs end and start just as the leader of their stream dies")
	var jobs []*batch.Job
	for i := range 5 {
		jobs = append(jobs, e.Job(fmt.Sprint("early-", i)).Task("main", 1).RunFor("forever").Create())
	}
	for _, job := range jobs {
		e.AwaitPhase(job, vcbatch.Running)
	}
	c.kill(c.leader(events.LifecycleStream))
	for i := range 5 {
		e.Exit(e.Pods(jobs[i].Name)[0], 0)
		jobs = append(jobs, e.Job(fmt.Sprint("late-", i)).Task("main", 1).Create())
	}
	stuck := e.Job("stuck").Task("main", 1).Image("missing.example/app").Create()
	c.awaitStories(e, jobs)
	for _, job := range jobs {
		e.AwaitRecord(job.Name, string(vcbatch.Completed))
	}
	e.AwaitIncident(stuck, "image.not-found")

	t.Log("the collector has the trace")
	trace := strings.ReplaceAll(string(stuck.UID), "-", "")
	for service, name := range map[string]string{"admission": "admission", "controller": "job.created", "scheduler": "gang.scheduled", "eventwatch": "signal.unrecoverable"} {
		e.Eventually("the span "+name, func() bool { return traces.has(span{"basalt-" + service, trace, name}) })
	}
	for _, service := range deploy.AllServices() {
		if log := e.Process(service).Log(); strings.Contains(log, "Permissions Violation") {
			t.Errorf("NATS refused %s something:\n%s", service, log)
		}
	}
}

// watch returns the stored events of the test's jobs, as the CLI prints them.
func (c *cluster) watch(e *harness.Env, credentials string) (string, error) {
	return rig.Shell{T: e.T, Env: []string{"KUBECONFIG=" + e.Kubeconfig}}.Try(harness.Binary("basalt"), "watch", "--namespace", e.Namespace, "--type=job",
		"--since=1h", "--follow=false", "--output=jsonl", "--nats-url", strings.Join(c.urls, ","), "--nats-ca", c.path("ca.crt"), "--nats-creds", credentials)
}

// awaitStories waits until the bus holds every guaranteed event of each job, in order.
func (c *cluster) awaitStories(e *harness.Env, jobs []*batch.Job) {
	want := []string{"1 created", "2 started", "3 completed"}
	e.Eventually(fmt.Sprint("each job to have the events ", want), func() bool {
		output, err := c.watch(e, c.path("subscriber.creds"))
		if err != nil {
			e.T.Log(err)
			return false
		}
		stories := map[string][]string{}
		for line := range strings.Lines(output) {
			event, err := events.Decode([]byte(line))
			e.Must(err)
			name, step := event.Data.About().Name, fmt.Sprint(event.Sequence, " ", event.Verb)
			if !slices.Contains(stories[name], step) {
				stories[name] = append(stories[name], step)
			}
		}
		return !slices.ContainsFunc(jobs, func(job *batch.Job) bool { return !slices.Equal(stories[job.Name], want) })
	})
}
