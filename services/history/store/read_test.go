package store_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/pkg/history"
	"github.com/basalt-sh/basalt/services/history/record"
	"github.com/basalt-sh/basalt/services/history/store"
	"github.com/basalt-sh/basalt/services/history/storetest"
)

func everything() store.Scope { return store.Scope{Everything: true} }

// list follows pages of one job each, so that every query is paged.
func list(t failer, s *store.Store, scope store.Scope, query history.JobQuery) (jobs []history.Job) {
	t.Helper()
	for query.Limit = 1; ; {
		page, err := s.Jobs(context.Background(), scope, query)
		must(t, err)
		if jobs, query.Continue = append(jobs, page.Items...), page.Continue; page.Continue == "" {
			return jobs
		}
	}
}

func names(t failer, s *store.Store, scope store.Scope, query history.JobQuery) string {
	t.Helper()
	var all []string
	for _, job := range list(t, s, scope, query) {
		all = append(all, job.Namespace+"/"+job.Name)
	}
	return strings.Join(all, " ")
}

func TestJobsAreFilteredAndPagedNewestFirst(t *testing.T) {
	t.Parallel()
	s := storetest.New(t).Open(t)
	add(t, s, week()...)
	type filter = history.Filter
	for _, c := range []struct {
		query history.JobQuery
		want  string
	}{
		{history.JobQuery{}, "speech/train speech/typo vision/tune vision/train"},
		{history.JobQuery{Name: "train"}, "speech/train vision/train"},
		{history.JobQuery{Name: "train", Filter: filter{Namespace: "vision"}}, "vision/train"},
		{history.JobQuery{Name: "tr%"}, ""},
		{history.JobQuery{Name: "' OR 1=1 --\x00"}, ""},
		{history.JobQuery{UID: "visiontune30"}, "vision/tune"},
		{history.JobQuery{Filter: filter{User: "user-a"}}, "speech/typo vision/train"},
		{history.JobQuery{Filter: filter{Queues: []string{"prod"}}}, "speech/train speech/typo"},
		{history.JobQuery{Filter: filter{Queues: []string{"prod", "research"}, User: "user-b"}}, "vision/tune"},
		{history.JobQuery{Filter: filter{Since: at(55)}}, "speech/train vision/train"},
		{history.JobQuery{Filter: filter{Since: at(31), Until: at(40)}}, "vision/tune vision/train"},
		{history.JobQuery{Phases: []string{"Running"}}, "speech/train"},
		{history.JobQuery{Phases: []string{"Failed", "Completed"}}, "speech/typo vision/tune vision/train"},
		{history.JobQuery{Ended: true, Name: "train"}, "vision/train"},
		{history.JobQuery{Cause: "gpu.ecc"}, "vision/train"},
		{history.JobQuery{Node: "gpu-1"}, "vision/tune"},
		{history.JobQuery{Node: "node-of-typo"}, "speech/typo"},
		{history.JobQuery{Selector: "model=big"}, "vision/train"},
		{history.JobQuery{Selector: "model in (big,small)"}, "vision/tune vision/train"},
		{history.JobQuery{Selector: "model,model!=big"}, "vision/tune"},
		{history.JobQuery{Selector: "!model"}, "speech/train speech/typo"},
	} {
		if got := names(t, s, everything(), c.query); got != c.want {
			t.Errorf("%s gives %q, want %q", c.query.Values().Encode(), got, c.want)
		}
		speech := slices.DeleteFunc(strings.Fields(c.want), func(name string) bool { return !strings.HasPrefix(name, "speech/") })
		if got := names(t, s, store.Scope{NamespaceUIDs: []string{"uid-speech"}}, c.query); got != strings.Join(speech, " ") {
			t.Errorf("%s shows a user of speech %q", c.query.Values().Encode(), got)
		}
		if got := names(t, s, store.Scope{}, c.query); got != "" {
			t.Errorf("%s shows a user of nothing %q", c.query.Values().Encode(), got)
		}
	}
	if _, err := s.Jobs(t.Context(), everything(), history.JobQuery{Continue: "nonsense"}); !errors.Is(err, store.ErrBadQuery) {
		t.Errorf("the error is %v", err)
	}
}

func TestATenantsListWalksOnlyItsOwnJobs(t *testing.T) {
	t.Parallel()
	database := storetest.New(t)
	if !database.IsSQLite() {
		t.Skip("PostgreSQL's plan depends on its statistics")
	}
	s := database.Open(t)
	for _, query := range []history.JobQuery{{Phases: []string{"Completed"}}, {Filter: history.Filter{Queues: []string{"default"}}}, {Cause: "gpu.ecc"}} {
		steps, err := s.PlanOfJobs(t.Context(), store.Scope{NamespaceUIDs: []string{"uid-speech"}}, query)
		must(t, err)
		if !strings.Contains(steps[0], "jobs_by_namespace (namespace_uid=?") {
			t.Errorf("the plan for %s is %q", query.Values().Encode(), steps)
		}
	}
}

// summary gives each row's key, jobs, waits, GPU-hours and freed GPUs.
func summary(t failer, s *store.Store, scope store.Scope, query history.ReportQuery) string {
	t.Helper()
	report, err := s.Report(context.Background(), scope, query, at(72))
	must(t, err)
	var rows []string
	for _, row := range report.Rows {
		text := fmt.Sprintf("%s: %d", row.Key, row.Jobs)
		if !row.Start.IsZero() {
			text = row.Start.Format("Jan2/15 ") + text
		}
		if row.Waits != nil {
			text += fmt.Sprintf(" waits=%d/%d", row.Waits.MedianSeconds, row.Waits.P95Seconds)
		}
		if use := row.Resources["nvidia.com/gpu"]; use != nil {
			for _, outcome := range slices.Sorted(maps.Keys(use.Hours)) {
				if use.Hours[outcome] > 0 {
					text += fmt.Sprintf(" %s=%g", outcome, use.Hours[outcome])
				}
			}
			if use.Freed > 0 {
				text += fmt.Sprintf(" freed=%g/%d", use.Freed, row.FailedEarly)
			}
			if gib := row.Resources["memory"].TotalHours; gib != use.TotalHours/4 {
				text += fmt.Sprintf(" but %g GiB-hours", gib)
			}
		}
		rows = append(rows, text)
	}
	return strings.Join(rows, "; ")
}

func TestReports(t *testing.T) {
	t.Parallel()
	s := storetest.New(t).Open(t)
	add(t, s, week()...)
	all := history.Filter{Since: at(0), Until: at(100)}
	for _, c := range []struct {
		query history.ReportQuery
		want  string
	}{
		{history.ReportQuery{Filter: all, By: history.ByQueue},
			"prod: 1 waits=0/7168 preemption=32 stuck=2 unknown=48 freed=8/1; research: 2 waits=1792/3584 error=16 hardware=80 useful=480"},
		{history.ReportQuery{Filter: history.Filter{Since: at(9.5), Until: at(12.5), Queues: []string{""}}, By: history.ByQueue}, "research: 0 hardware=16 useful=16"},
		{history.ReportQuery{Filter: all, By: history.ByUser},
			"user-a: 2 waits=0/3584 hardware=80 stuck=2 useful=480 freed=8/1; user-b: 1 waits=1792/1792 error=16; user-c: 0 waits=7168/7168 preemption=32 unknown=48"},
		{history.ReportQuery{Filter: all, By: history.ByCause},
			": 1 unknown=48 useful=480; code.exception: 1 error=16; gpu.ecc: 0 hardware=80; image.not-found: 1 stuck=2 freed=8/1; pod.preempted: 0 preemption=32"},
		{history.ReportQuery{Filter: history.Filter{Since: at(0), Until: at(100), Namespace: "vision"}, By: history.ByNode}, ": 1 useful=480; gpu-1: 1 error=16; gpu-7: 0 hardware=80"},
		{history.ReportQuery{Filter: history.Filter{Since: at(9.5), Until: at(12.5)}, By: history.ByNamespace}, "vision: 0 hardware=16 useful=16"},
		{history.ReportQuery{Filter: history.Filter{Since: at(0), Until: at(100), Queues: []string{"research"}, User: "user-a"}, By: history.ByUser, Step: history.Daily},
			"Mar1/00 user-a: 0 waits=3584/3584 hardware=80 useful=104; Mar2/00 user-a: 0 useful=192; Mar3/00 user-a: 1 useful=184"},
		{history.ReportQuery{Filter: history.Filter{Since: at(65), Until: at(67), User: "user-c"}, By: history.ByUser, Step: history.Hourly},
			"Mar3/17 user-c: 0 preemption=8; Mar3/18 user-c: 0 unknown=8"},
	} {
		if got := summary(t, s, everything(), c.query); got != c.want {
			t.Errorf("%s gives\n%s, want\n%s", c.query.Values().Encode(), got, c.want)
		}
		inScope, named := c.query, c.query
		if named.Namespace = "vision"; summary(t, s, store.Scope{NamespaceUIDs: []string{"uid-vision"}}, inScope) != summary(t, s, everything(), named) {
			t.Errorf("%s shows a user of vision more or less than vision's", c.query.Values().Encode())
		}
		if got := summary(t, s, store.Scope{NamespaceUIDs: []string{"uid-of-a-later-vision"}}, named); got != "" {
			t.Errorf("a namespace has inherited %s", got)
		}
	}
}

func TestAReportOfAllTimeCanBeSent(t *testing.T) {
	t.Parallel()
	s := storetest.New(t).Open(t)
	add(t, s, week()...)
	allTime := history.Filter{Since: time.Time{}.AddDate(-2, 0, 0), Until: time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)}
	report, err := s.Report(t.Context(), everything(), history.ReportQuery{Filter: allTime, By: history.ByQueue}, at(72))
	must(t, err)
	if _, err := json.Marshal(report); err != nil || len(report.Rows) != 2 {
		t.Errorf("got %d rows and %v", len(report.Rows), err)
	}
}

func TestTheReportsOfAdjoiningSpansAddUp(t *testing.T) {
	t.Parallel()
	s := storetest.New(t).Open(t)
	add(t, s, append(week(), oddEvents()...)...)
	rapid.Check(t, func(r *rapid.T) {
		total := func(since, until int) (hours float64) {
			report, err := s.Report(t.Context(), everything(), history.ReportQuery{Filter: history.Filter{Since: at(float64(since)), Until: at(float64(until))}, By: history.ByQueue}, at(72.3))
			must(r, err)
			for _, row := range report.Rows {
				if hours += float64(row.Jobs); row.Resources["memory"] != nil {
					hours += row.Resources["memory"].TotalHours
				}
			}
			return hours
		}
		cuts := slices.Sorted(slices.Values(rapid.SliceOfN(rapid.IntRange(-30, 100), 3, 3).Draw(r, "hours")))
		if whole, parts := total(cuts[0], cuts[2]), total(cuts[0], cuts[1])+total(cuts[1], cuts[2]); math.Abs(whole-parts) > 1e-9 {
			r.Fatalf("the whole is %g and the parts %g", whole, parts)
		}
	})
}

func TestAnotherOperatorsGangIsCountedWhileItIsPlaced(t *testing.T) {
	t.Parallel()
	s := storetest.New(t).Open(t)
	add(t, s, oddEvents()[:5]...)
	query := history.ReportQuery{Filter: history.Filter{Since: at(0), Until: at(100)}, By: history.ByQueue}
	must(t, s.MarkVanished(t.Context(), []string{"group"}))
	if got, want := summary(t, s, everything(), query), "research: 1 waits=3584/3584 preemption=16"; got != want {
		t.Errorf("with its end unseen, the report is %q, want %q", got, want)
	}
	for _, hours := range []float64{20, 10} {
		ended, _ := record.FromEndedGang(gangEvent("", 0, 0).Data.(*events.Gang), at(hours), true)
		must(t, s.Add(t.Context(), store.News{Records: []record.Record{ended}}))
	}
	if got, want := summary(t, s, everything(), query), "research: 1 waits=3584/3584 preemption=16 unknown=40"; got != want {
		t.Errorf("the report is %q, want %q", got, want)
	}
	if job := list(t, s, everything(), history.JobQuery{Name: "bert"})[0]; job.Kind != "PyTorchJob" || job.Phase != history.PhaseEnded || len(job.Attempts) != 2 || job.Usage.Incomplete {
		t.Errorf("the gang is %+v", job)
	}
}

func TestAnOlderControllersJobKeepsItsReasonAndItsIncident(t *testing.T) {
	t.Parallel()
	s := storetest.New(t).Open(t)
	add(t, s, slices.Delete(oddEvents(), 9, 10)...)
	job := list(t, s, everything(), history.JobQuery{Name: "old"})[0]
	if job.Reason != "image.not-found" || !job.Usage.Incomplete || len(job.Incidents) != 1 || !job.Incidents[0].Expired {
		t.Errorf("the job is %+v", job)
	}
}
