package store_test

import (
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/basalt-sh/basalt/pkg/history"
	"github.com/basalt-sh/basalt/services/history/record"
	"github.com/basalt-sh/basalt/services/history/store"
	"github.com/basalt-sh/basalt/services/history/storetest"
)

// FuzzHistoryFilters answers a URL's query as a list and as a report, for a user who may see one of two namespaces.
func FuzzHistoryFilters(f *testing.F) {
	for _, query := range []string{
		"", "name=train&namespace=vision&ended=true", "uid=visiontune30&limit=1", "queue=prod&queue=research&queue=&user=user-a",
		"phase=Failed&phase=Completed&cause=gpu.ecc", "node=gpu-1&name='+OR+1=1+--%00", "continue=1772431200_visiontune30&limit=500",
		"selector=model+in+(big,small),!team", "selector=model,model!=big,a>1,b=,c==d", "since=2026-03-02T07:00:00Z&until=2026-03-03T00:00:00.5%2B01:00",
		"by=cause&step=hour&since=2026-03-01T09:30:00Z", "by=node&step=day&queue=research", "by=user&namespace=speech", "by=namespace&until=9999-12-31T23:59:59Z",
	} {
		f.Add(query)
	}
	s, alone := storetest.New(f).Open(f), storetest.New(f).Open(f)
	add(f, s, week()...)
	for _, event := range week() {
		if event.Data.About().Namespace == "vision" {
			add(f, alone, event)
		}
	}
	vision, all := store.Scope{NamespaceUIDs: []string{"uid-vision"}}, list(f, s, everything(), history.JobQuery{})

	f.Fuzz(func(t *testing.T, text string) {
		values, err := url.ParseQuery(text)
		if err != nil {
			return
		}
		if query, err := history.ParseJobQuery(values); err == nil {
			checkList(t, s, everything(), query, all)
			checkList(t, s, vision, query, slices.DeleteFunc(slices.Clone(all), func(job history.Job) bool { return job.Namespace != "vision" }))
		}
		if query, err := history.ParseReportQuery(values, at(72)); err == nil {
			got, err := s.Report(t.Context(), vision, query, at(72))
			want, aloneErr := alone.Report(t.Context(), everything(), query, at(72))
			_, sendErr := json.Marshal(got)
			if must(t, errors.Join(err, aloneErr, sendErr)); !reflect.DeepEqual(got, want) {
				t.Fatalf("another namespace's jobs turn %+v into %+v", want, got)
			}
		}
	})
}

// checkList compares the database's pages with a plain search of the jobs that the scope allows.
func checkList(t *testing.T, s *store.Store, scope store.Scope, query history.JobQuery, visible []history.Job) {
	if page, err := s.Jobs(t.Context(), scope, query); err != nil && !errors.Is(err, store.ErrBadQuery) || len(page.Items) > query.Limit {
		t.Fatalf("got %d jobs and %v", len(page.Items), err)
	}
	query.Continue = ""
	var got, want []string
	for _, job := range list(t, s, scope, query) {
		got = append(got, job.UID)
	}
	for _, job := range visible {
		if matches(t, query, job) {
			want = append(want, job.UID)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func matches(t *testing.T, q history.JobQuery, job history.Job) bool {
	selector, err := labels.Parse(q.Selector)
	must(t, err)
	oneOf := func(value string, wanted ...string) bool {
		return slices.Contains(wanted, value) || !slices.ContainsFunc(wanted, func(w string) bool { return w != "" })
	}
	hasTerm := func(kind, value string) bool {
		return value == "" || slices.Contains((&record.Record{Job: job}).Terms(), record.Term(kind, value))
	}
	return !slices.Contains([]bool{
		oneOf(job.Namespace, q.Namespace), oneOf(job.Name, q.Name), oneOf(job.UID, q.UID), oneOf(job.Submitter, q.User),
		oneOf(job.Queue, q.Queues...), oneOf(job.Phase, q.Phases...), hasTerm(record.TermCause, q.Cause), hasTerm(record.TermNode, q.Node),
		selector.Matches(labels.Set(job.Labels)), !q.Ended || job.Ended(),
		!job.Ended() || job.EndedAt.Unix() >= q.Since.Unix(), q.Until.IsZero() || job.CreatedAt.Unix() <= q.Until.Unix(),
	}, false)
}
