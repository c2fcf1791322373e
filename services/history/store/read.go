package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/basalt-sh/basalt/pkg/history"
	"github.com/basalt-sh/basalt/services/history/record"
)

const (
	// maxExamined and maxPageBytes end a page early, and bound the cost of one request.
	maxExamined  = 10_000
	maxPageBytes = 2 << 20
	maxIncidents = 50
	maxRows      = 20_000
	// firstHour and lastHour are those of the years 0 to 9999, in Unix seconds. JSON can hold no time outside them.
	firstHour, lastHour = -62_167_219_200, 253_402_297_200
)

// ErrBadQuery marks an error that the caller can mend.
var ErrBadQuery = errors.New("bad query")

// Scope is what a caller may see. Its zero value is nothing.
type Scope struct {
	// Everything includes namespaces that no longer exist.
	Everything    bool
	NamespaceUIDs []string
}

// narrow keeps a query on jobs or tallies to what the scope allows and the namespace names.
func (c *conditions) narrow(scope Scope, namespace string) {
	switch {
	case scope.Everything:
	case len(scope.NamespaceUIDs) == 0:
		c.add(`1 = 0`)
	default:
		c.addIn(`namespace_uid IN (%s)`, scope.NamespaceUIDs)
	}
	if namespace != "" {
		c.add(`namespace = ?`, record.Clean(namespace))
	}
}

// Jobs returns one page of a query that history.ParseJobQuery has checked.
func (s *Store) Jobs(ctx context.Context, scope Scope, query history.JobQuery) (history.JobList, error) {
	list := history.JobList{Items: []history.Job{}}
	selector, err := labels.Parse(query.Selector)
	if err != nil {
		return list, err
	}
	statement, arguments, err := selectJobs(scope, query, selector)
	if err != nil {
		return list, err
	}
	var examined, size int
	var last string
	err = s.query(ctx, statement, arguments, func(results *sql.Rows) error {
		if len(list.Items) == query.Limit || examined == maxExamined || size > maxPageBytes {
			list.Continue = last
			return errEnough
		}
		r, err := scanRecord(results)
		examined, last = examined+1, fmt.Sprintf("%d_%s", r.CreatedAt.Unix(), r.UID)
		if selector.Matches(labels.Set(r.Labels)) {
			list.Items, size = append(list.Items, r.Job), size+len(r.text)
		}
		return err
	})
	for i := 0; i < len(list.Items) && err == nil && query.Name+query.UID != ""; i++ {
		list.Items[i].Incidents, err = s.incidents(ctx, list.Items[i].UID)
	}
	return list, err
}

// selectJobs walks the most telling term, or a tenant's own jobs, in the order of the result, so that it can stop at the end of a page.
func selectJobs(scope Scope, query history.JobQuery, selector labels.Selector) (statement string, arguments []any, err error) {
	var where conditions
	from, walked := `jobs j`, `j`
	// A term lists the jobs of every tenant, so a tenant walks its own jobs instead, unless it asks for a name, which few jobs share.
	mayWalkTerm := query.UID == "" && (scope.Everything || query.Name != "")
	hasTerm := `EXISTS (SELECT 1 FROM terms o WHERE o.term IN (%s) AND o.created = j.created AND o.uid = j.uid)`
	if !scope.Everything {
		// An EXISTS may be planned as a join that starts from the term.
		hasTerm = `(SELECT 1 FROM terms o WHERE o.term IN (%s) AND o.created = j.created AND o.uid = j.uid LIMIT 1) = 1`
	}
	for _, terms := range termsOf(query, selector) {
		if walked == `j` && len(terms) == 1 && mayWalkTerm {
			// SQLite keeps the order of a CROSS JOIN.
			from, walked = `terms t CROSS JOIN jobs j`, `t`
			where.add(`t.term = ? AND j.uid = t.uid`, terms[0])
		} else {
			where.addIn(hasTerm, terms)
		}
	}
	where.narrow(scope, query.Namespace)
	if query.UID != "" {
		where.add(`j.uid = ?`, record.Clean(query.UID))
	}
	if query.Ended {
		// The sum keeps SQLite from choosing the index of ends, and then sorting nearly every job.
		where.add(`j.ended + 0 > 0`)
	}
	if !query.Since.IsZero() {
		where.add(`(j.ended + 0 = 0 OR j.ended + 0 >= ?)`, query.Since.Unix())
	}
	if !query.Until.IsZero() {
		where.add(walked+`.created <= ?`, query.Until.Unix())
	}
	if query.Continue != "" {
		created, uid, _ := strings.Cut(query.Continue, "_")
		seconds, err := strconv.ParseInt(created, 10, 64)
		if err != nil {
			return "", nil, fmt.Errorf("%w: continue is not one that a page has returned", ErrBadQuery)
		}
		where.add(`(`+walked+`.created, `+walked+`.uid) < (?, ?)`, seconds, record.Clean(uid))
	}
	limit := maxExamined
	if selector.Empty() {
		limit = query.Limit
	}
	return `SELECT j.record FROM ` + from + where.String() + ` ORDER BY ` + walked + `.created DESC, ` + walked + `.uid DESC LIMIT ?`, append(where.arguments, limit+1), nil
}

// termsOf returns sets of terms, the rarest kinds first. A job must have one of each set.
func termsOf(query history.JobQuery, selector labels.Selector) (sets [][]string) {
	add := func(kind, prefix string, values ...string) {
		var terms []string
		for _, value := range values {
			if prefix+value != "" {
				terms = append(terms, record.Term(kind, prefix+value))
			}
		}
		if len(terms) > 0 {
			sets = append(sets, terms)
		}
	}
	add(record.TermName, "", query.Name)
	add(record.TermNode, "", query.Node)
	add(record.TermCause, "", query.Cause)
	// The selector is applied in full afterwards, so its first few requirements are enough here.
	const mostRequirements, mostValues = 4, 100
	requirements, _ := selector.Requirements()
	for _, r := range requirements[:min(len(requirements), mostRequirements)] {
		if values := r.ValuesUnsorted(); slices.Contains([]selection.Operator{selection.Equals, selection.DoubleEquals, selection.In}, r.Operator()) && len(values) <= mostValues {
			add(record.TermLabel, r.Key()+"=", values...)
		}
	}
	add(record.TermUser, "", query.User)
	add(record.TermQueue, "", query.Queues...)
	add(record.TermPhase, "", query.Phases...)
	return sets
}

func (s *Store) incidents(ctx context.Context, uid string) (found []history.Incident, err error) {
	err = s.query(ctx, `SELECT record FROM incidents WHERE uid = ? ORDER BY since DESC, cause DESC, expired, ended LIMIT ?`, row{uid, maxIncidents}, func(results *sql.Rows) error {
		var text []byte
		if err := results.Scan(&text); err != nil {
			return err
		}
		found = append(found, history.Incident{})
		return json.Unmarshal(text, &found[len(found)-1])
	})
	// One that expired is also resolved, and its expiry says more.
	slices.Reverse(found)
	return slices.CompactFunc(found, func(a, b history.Incident) bool { return a.Cause == b.Cause && a.Since.Equal(b.Since) }), err
}

// Unfinished returns the UIDs of the jobs that are not over.
func (s *Store) Unfinished(ctx context.Context) (uids []string, err error) {
	err = s.query(ctx, `SELECT uid FROM jobs WHERE ended = 0`, nil, func(results *sql.Rows) error {
		uids = append(uids, "")
		return results.Scan(&uids[len(uids)-1])
	})
	return uids, err
}

// MarkVanished ends the records of jobs that no longer exist, unless their end has been heard of meanwhile.
func (s *Store) MarkVanished(ctx context.Context, uids []string) error {
	return s.write(ctx, func(tx *transaction) error {
		var keys []row
		for _, uid := range uids {
			keys = append(keys, row{uid})
		}
		var vanished []record.Record
		if err := tx.run(repeated{`SELECT record FROM jobs WHERE uid IN (`, `?`, `, `, `)`}, keys, func(results *sql.Rows) error {
			r, err := scanRecord(results)
			if !r.Ended() {
				vanished = append(vanished, r.Vanished())
			}
			return err
		}); err != nil {
			return err
		}
		return tx.addRecords(vanished)
	})
}

// Report answers a query that history.ParseReportQuery has checked.
func (s *Store) Report(ctx context.Context, scope Scope, query history.ReportQuery, now time.Time) (history.Report, error) {
	since, until := record.Floor(query.Since.Unix(), record.Hour), record.Floor(query.Until.Add(time.Hour-time.Nanosecond).Unix(), record.Hour)
	since, until = min(max(since, firstHour), lastHour), min(max(until, firstHour), lastHour)
	// As in a list, an empty name is no filter.
	query.Queues = slices.DeleteFunc(slices.Clone(query.Queues), func(queue string) bool { return queue == "" })
	summary := record.NewSummary(query.By, query.Step)
	// Whole days come from their own sums, and the hours on either side from theirs.
	firstDay := min(record.Floor(since+record.Day-1, record.Day), until)
	lastDay, step := max(record.Floor(until, record.Day), firstDay), int64(record.Day)
	if query.Step == history.Hourly {
		firstDay, lastDay, step = until, until, record.Hour
	}
	for _, part := range [][3]int64{{record.Hour, since, firstDay}, {record.Day, firstDay, lastDay}, {record.Hour, lastDay, until}} {
		if err := s.sumTallies(ctx, scope, query.Filter, part, summary); err != nil {
			return history.Report{}, err
		}
	}
	var where conditions
	where.add(`ended = 0 AND undecided = 1`)
	where.narrow(scope, query.Namespace)
	err := s.query(ctx, `SELECT record FROM jobs`+where.String(), where.arguments, func(results *sql.Rows) error {
		r, err := scanRecord(results)
		if (query.User == "" || r.Submitter == query.User) && (len(query.Queues) == 0 || slices.Contains(query.Queues, r.Queue)) {
			for entry := range r.UndecidedEntries(step, since, until, now) {
				summary.Add(r.Owner(), entry)
			}
		}
		return errors.Join(err, checkSize(summary))
	})
	return history.Report{Since: time.Unix(since, 0).UTC(), Until: time.Unix(until, 0).UTC(), By: query.By, Rows: summary.Rows()}, err
}

// sumTallies adds those of a part of a report: its span, its start and its end.
func (s *Store) sumTallies(ctx context.Context, scope Scope, filter history.Filter, part [3]int64, summary *record.Summary) error {
	var where conditions
	where.add(`span = ? AND start >= ? AND start < ?`, part[0], part[1], part[2])
	where.narrow(scope, filter.Namespace)
	if filter.User != "" {
		where.add(`submitter = ?`, record.Clean(filter.User))
	}
	if len(filter.Queues) > 0 {
		queues := make([]string, len(filter.Queues))
		for i, queue := range filter.Queues {
			queues[i] = record.Clean(queue)
		}
		where.addIn(`queue IN (%s)`, queues)
	}
	return s.query(ctx, `SELECT `+tallyColumns+` FROM tallies`+where.String(), where.arguments, func(results *sql.Rows) error {
		tally, sums, err := scanTally(results)
		if err == nil {
			err = record.ReadTally(sums, func(key record.Key, amount int64) {
				summary.Add(tally.Owner, record.Entry{Key: key, Start: tally.start, Amount: amount})
			})
		}
		return errors.Join(err, checkSize(summary))
	})
}

func checkSize(summary *record.Summary) error {
	if summary.Len() > maxRows {
		return fmt.Errorf("%w: the report would have more than %d rows; shorten it, filter it or leave out its step", ErrBadQuery, maxRows)
	}
	return nil
}
