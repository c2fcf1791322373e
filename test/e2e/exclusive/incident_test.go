package exclusive

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/harness"
)

const incidentMissingImage = sim.MissingHost + "/app:1"

func incidentAwaitHold(e *harness.Env, job *batch.Job, text string) {
	e.T.Helper()
	e.Await(job, "is held for "+text, func() bool {
		return len(job.Status.Incidents) == 1 && strings.Contains(job.Status.Incidents[0].Held, text)
	})
}

func TestDeadlinesSurviveRestartsAndWaitForEventwatch(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "")
	bus := e.Record()
	policy := e.FailurePolicy("default", basalt.FailureRule{Cause: "image.not-found", Timeout: "1h", Action: basalt.ActionFail})
	job, plain := e.Job("a").Task("w", 1).Image(incidentMissingImage).Create(), e.PlainJob("plain", incidentMissingImage)
	since := map[string]time.Time{"a": e.AwaitIncident(job, "image.not-found").Since.Time}
	e.Eventually("the plain Job's incident is announced", func() bool {
		for _, message := range bus.Messages("incident.opened", "plain") {
			var opened events.Incident
			e.Must(message.DataAs(&opened))
			since["plain"] = opened.Since
			if opened.Cause == "image.not-found" {
				return true
			}
		}
		return false
	})

	e.Process("eventwatch").Kill()
	e.Process("controller").Stop()
	streams, err := jetstream.New(e.NATS())
	e.Must(err)
	e.Must(streams.DeleteStream(e.Ctx, events.SignalStream))
	e.Patch(policy, `{"spec":{"rules":[{"cause":"image.not-found","timeout":"1s","action":"Fail"}]}}`)
	e.Process("controller").Start()
	incidentAwaitHold(e, job, "eventwatch")
	e.AwaitEvent("plain", "IncidentHeld", "eventwatch")

	e.Process("eventwatch").Recover()
	e.AwaitPhase(job, vcbatch.Failed)
	e.AwaitPlainFailure(plain, "image.not-found")
	for name, want := range since {
		var expired events.Incident
		e.Must(bus.Await("incident.expired", name).DataAs(&expired))
		if !expired.Since.Equal(want) || len(bus.Messages("incident.expired", name)) != 1 {
			t.Errorf("%s: the clock started at %s, want one incident that started at %s", name, expired.Since, want)
		}
	}
}

func TestWithoutEnforcementIncidentsAreOnlyReported(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "")
	bus := e.Record()
	e.Process("controller").Restart("--enforce=false", `--failure-rules=[{cause: image.not-found, timeout: 1s, action: Fail}]`)
	job, plain := e.Job("a").Task("w", 1).Image(incidentMissingImage).Create(), e.PlainJob("plain", incidentMissingImage)
	incidentAwaitHold(e, job, "--enforce=false")
	bus.Await("incident.expired", "a")
	e.AwaitEvent("plain", "IncidentExpired", "--enforce=false")
	if e.Get(plain); len(plain.Status.Conditions) > 0 || job.Status.State.Phase == vcbatch.Failed {
		t.Errorf("something was done: the plain Job has %+v and the other is %s", plain.Status.Conditions, job.Status.State.Phase)
	}
	controller := e.Process("controller")
	if got := controller.Metric("basalt_incidents_total", `cause="image.not-found"`, `outcome="expired"`); got != 2 {
		t.Errorf("%v incidents are counted as expired, want 2", got)
	}
	if got := controller.Metric("basalt_incidents_open", `cause="image.not-found"`); got != 2 {
		t.Errorf("%v incidents are counted as open, want 2", got)
	}
	e.Eventually("the stuck job's CPU is counted", func() bool { return controller.Metric("basalt_stuck_resource_seconds_total", `resource="cpu"`) > 0 })
}

func TestTheBreakerHoldsAnOutageButNotASweep(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(2, "")
	controller := e.Process("controller")
	controller.Restart("--breaker-hold=8s")
	policy := e.FailurePolicy("default", basalt.FailureRule{Cause: "image.*", Timeout: "4m", Action: basalt.ActionFail})
	var outage, sweep []*batch.Job
	for i := range 5 {
		outage = append(outage, e.Job(fmt.Sprint("outage-", i)).Task("w", 1).Image(fmt.Sprintf("%s/app%d", sim.DeniedHost, i)).Create())
		sweep = append(sweep, e.Job(fmt.Sprint("sweep-", i)).Task("w", 1).Image(fmt.Sprintf("%s/typo:%d", sim.MissingHost, i)).Create())
	}
	for i := range 5 {
		incidentAwaitHold(e, outage[i], "image.access-denied at "+sim.DeniedHost)
		e.AwaitIncident(sweep[i], "image.not-found")
	}
	if held := controller.Metric("basalt_incidents_held", `reason="breaker"`); held != 5 {
		t.Errorf("%v incidents are held, want the outage's 5", held)
	}

	e.Patch(policy, `{"spec":{"rules":[{"cause":"image.*","timeout":"1s","action":"Fail"}]}}`)
	for _, job := range outage {
		earliest := job.Status.Incidents[0].Since.Add(9 * time.Second)
		if e.AwaitPhase(job, vcbatch.Failed); job.Status.State.LastTransitionTime.Time.Before(earliest) {
			t.Errorf("%s failed at %s, before its hold ended at %s", job.Name, job.Status.State.LastTransitionTime, earliest)
		}
	}
	for _, job := range sweep {
		e.AwaitPhase(job, vcbatch.Failed)
	}
}

func TestALargeJobWithOneProblemHasOneIncidentAndFewWrites(t *testing.T) {
	const pods = 80
	e := harness.New(t)
	e.AddNodes(2, "cpu=100")
	e.FailurePolicy("default", basalt.FailureRule{Cause: "image.*", Action: basalt.ActionWait})
	writes, err := e.Client.Watch(e.Ctx, &batch.JobList{}, client.InNamespace(e.Namespace))
	e.Must(err)
	defer writes.Stop()
	job := e.Job("a").Task("w", pods).Image(incidentMissingImage).Create()
	complete := func(open []basalt.Incident) bool {
		return len(open) == 1 && open[0].Cause == "image.not-found" && open[0].Pods == pods
	}
	e.Await(job, "has one incident for all its pods", func() bool { return complete(job.Status.Incidents) })

	versions := map[string]bool{}
	for write := range writes.ResultChan() {
		if write.Type == watch.Error {
			t.Fatal(write.Object)
		}
		open := write.Object.(*batch.Job).Status.Incidents
		if versions[fmt.Sprint(open)] = true; complete(open) {
			break
		}
	}
	t.Logf("%d pods: the incidents were written in %d versions", pods, len(versions))
	if len(versions) > pods/5 {
		t.Errorf("the incidents were written in %d versions, want a few", len(versions))
	}
}
