package store_test

import (
	"context"
	"fmt"
	"time"

	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/pkg/history"
	"github.com/basalt-sh/basalt/services/history/record"
	"github.com/basalt-sh/basalt/services/history/store"
)

type failer interface {
	Helper()
	Fatal(args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// at returns a time some hours after a midnight.
func at(hours float64) time.Time {
	return time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(hours * float64(time.Hour))).Truncate(time.Second)
}

// story is a job that holds 8 GPUs and 2 GiB whenever it runs.
type story struct {
	name, namespace, queue, user string
	labels                       map[string]string
	// created and started are hours. Each attempt follows the one before at once.
	created, started float64
	attempts         []run
	// phase is its last. A job that is Running has one more attempt under way.
	phase string
}

type run struct {
	hours       float64
	outcome     events.Outcome
	cause, node string
}

func held(seconds float64) events.Resources {
	return events.Resources{"nvidia.com/gpu": 8 * seconds, "memory": 2 * (1 << 30) * seconds}
}

func (s story) events() (all []events.Event) {
	details := events.JobDetails{Submission: events.Submission{CreatedAt: at(s.created), Submitter: s.user, Labels: s.labels, Requests: held(1)}}
	var usage events.Usage
	tell := func(hours float64, verb events.Verb, phase, reason string) {
		now, counted := details, usage
		if now.Usage = &counted; phase == "Running" {
			counted.Holding = held(1)
		}
		object := events.ObjectRef{Kind: "Job", Namespace: s.namespace, Name: s.name, UID: fmt.Sprint(s.namespace, s.name, s.created)}
		all = append(all, events.Event{Time: at(hours), Verb: verb, Sequence: int64(len(all) + 1), Data: &events.Job{
			Object: object, Queue: s.queue, Phase: phase, Reason: reason, JobDetails: &now,
		}})
	}
	tell(s.created, events.Created, "Pending", "")
	now := s.started
	details.StartedAt = at(now)
	for i, r := range s.attempts {
		tell(now, events.Started, "Running", "")
		attempt := events.Attempt{Number: int32(i + 1), StartTime: at(now), EndTime: at(now + r.hours), Nodes: []string{"node-of-" + s.name}}
		if r.cause != "" {
			attempt.Diagnosis = &events.Diagnosis{Cause: r.cause, Node: r.node}
		}
		details.Attempts = append(details.Attempts, attempt)
		usage.Periods = append(usage.Periods, events.Period{
			Outcome: r.outcome, Cause: r.cause, Node: r.node, From: attempt.StartTime, To: attempt.EndTime, ResourceSeconds: held(attempt.EndTime.Sub(attempt.StartTime).Seconds()),
		})
		if now += r.hours; i < len(s.attempts)-1 || s.phase == "Running" {
			tell(now, events.Restarted, "Restarting", r.cause)
		}
	}
	if s.phase == "Running" {
		tell(now, events.Started, s.phase, "")
		return all
	}
	if details.EndedAt = at(now); s.phase == "Failed" && s.attempts[len(s.attempts)-1].outcome == events.OutcomeStuck {
		usage.Freed = held(1)
	}
	tell(now, map[string]events.Verb{"Completed": events.Completed, "Failed": events.Failed}[s.phase], s.phase, "")
	tell(now+1, events.Deleted, s.phase, "")
	return all
}

// add stores events as the service does. A namespace's UID is its name with "uid-" in front.
func add(t failer, s *store.Store, batch ...events.Event) {
	t.Helper()
	must(t, s.Add(context.Background(), newsOf(batch)))
}

func newsOf(batch []events.Event) store.News {
	news := store.News{Incidents: map[string][]history.Incident{}}
	for _, event := range batch {
		if r, ok := record.FromEvent(event); ok {
			r.NamespaceUID = "uid-" + r.Namespace
			news.Records = append(news.Records, r)
		} else if uid, incident, ok := record.IncidentOf(event); ok {
			news.Incidents[uid] = append(news.Incidents[uid], incident)
		}
	}
	return news
}

// week is a few jobs of two teams.
func week() (all []events.Event) {
	useful := func(hours float64) run { return run{hours: hours, outcome: events.OutcomeUseful} }
	for _, s := range []story{
		{"train", "vision", "research", "user-a", map[string]string{"model": "big"}, 0, 1, []run{{10, events.OutcomeHardware, "gpu.ecc", "gpu-7"}, useful(60)}, "Completed"},
		{"tune", "vision", "research", "user-b", map[string]string{"model": "small"}, 30, 30.5, []run{{2, events.OutcomeError, "code.exception", "gpu-1"}}, "Failed"},
		{"typo", "speech", "prod", "user-a", nil, 50, 50, []run{{0.25, events.OutcomeStuck, "image.not-found", ""}}, "Failed"},
		{"train", "speech", "prod", "user-c", nil, 60, 62, []run{{4, events.OutcomePreemption, "pod.preempted", ""}}, "Running"},
	} {
		all = append(all, s.events()...)
	}
	return all
}

func gangEvent(verb events.Verb, hours float64, pods int32) events.Event {
	return events.Event{Time: at(hours), Verb: verb, Data: &events.Gang{
		Object: events.ObjectRef{Kind: "PodGroup", Namespace: "vision", Name: "bert-group", UID: "group"}, Owner: &events.ObjectRef{Kind: "PyTorchJob", Name: "bert"},
		Queue: "research", MinMember: 2, Pods: pods, Submission: &events.Submission{CreatedAt: at(0), Requests: held(1)},
	}}
}
