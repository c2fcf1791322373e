package checker

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"time"
)

const (
	// staleView is how far a controller's caches may lag behind a fault.
	staleView = 15 * time.Second
	// rounding is the most CPU-seconds by which two sums of the same fractions differ.
	rounding = 0.001
)

// Totals are what the history service says, as its CLI prints them.
type Totals struct {
	Items []RecordedJob
	Rows  []struct {
		Phases    map[string]int
		Resources map[string]struct{ TotalHours float64 }
	}
	QuotesLog bool `json:"-"`
}

// RecordedJob is one job of the history service.
type RecordedJob struct {
	Namespace, Name, UID, Phase string
	Retries                     int64
	Usage                       struct {
		ResourceSeconds map[string]float64
		Incomplete      bool
	}
}

// ReadTotals reads the JSON of "basalt history" and of "basalt report".
func ReadTotals(jobs, report []byte) (totals Totals, err error) {
	if err = json.Unmarshal(jobs, &totals); err == nil {
		err = json.Unmarshal(report, &totals)
	}
	totals.QuotesLog = bytes.Contains(jobs, []byte(LogMark))
	return totals, err
}

// Comparison says how much of the totals could be checked, and how closely.
type Comparison struct {
	// Exact counts the jobs whose CPU-seconds follow to the second from their pods. Those of the Bounded ones lie in a range,
	// since only the controller knows when it wrote off a pod. Unseen ones ran in a gap of the record, or lost their events to a wipe.
	Exact, Bounded, Unseen int
	// Foreign counts the batch/v1 Jobs whose outcome is recorded.
	Foreign int
	// Recorded is the CPU-seconds of the first two kinds, which had to be from Least to Most.
	Recorded, Least, Most float64
}

// CheckTotals compares the history service's totals with those that follow from the pods and Jobs that were seen.
func CheckTotals(history History, totals Totals) (compared Comparison, violations []Violation) {
	j := newJudge(history, Rules{})
	recorded, wiped := map[string]RecordedJob{}, map[string]bool{}
	for _, job := range totals.Items {
		recorded[job.UID] = job
	}
	for _, event := range history.Events {
		wiped[event.Object] = wiped[event.Object] || event.Wiped
	}
	for key, s := range j.stories {
		last := s.last()
		job, found := recorded[last.UID]
		// The events of another operator's job may be lost, so that history need not know its outcome.
		if key[0] == KindBatchJob && (job.Phase == "Completed" || job.Phase == "Failed") {
			if compared.Foreign++; job.Phase != last.Phase {
				j.report(TotalsAgree, "%s %s is %s, and is recorded as %s", last.Kind, last.Name, last.Phase, job.Phase)
			}
		}
		if key[0] != KindJob {
			continue
		}
		end, _ := s.end()
		// A Job that is still there can be caught up with, whatever became of its events.
		lost := last.Gone && wiped[last.UID] && (!found || job.Phase == "Unknown" && job.Usage.Incomplete)
		switch {
		case lost || last.Gone && !last.Ended():
			compared.Unseen++
		case job.Phase != last.Phase || job.Retries != last.Retries || job.Usage.Incomplete:
			j.report(TotalsAgree, "Job %s is %s after %d retries, and is recorded as %+v", last.Name, last.Phase, last.Retries, job)
		case j.gapWithin(s.own[0].Version, end.Version):
			compared.Unseen++
		default:
			j.compareUsage(s, job, &compared)
		}
	}
	j.reportAddsUp(totals)
	if totals.QuotesLog {
		j.report(LogsHaveLimitedPower, "history quotes a log")
	}
	return compared, j.violations
}

// CheckView judges what history shows a user who may list the Jobs of one namespace, against what it shows an administrator.
func CheckView(view, all Totals, namespace string) []Violation {
	j, shown := &judge{}, map[string]bool{}
	for _, job := range view.Items {
		if shown[job.UID] = true; job.Namespace != namespace {
			j.report(HistoryOnlyReads, "a user of namespace %s is shown %s/%s", namespace, job.Namespace, job.Name)
		}
	}
	for _, job := range all.Items {
		if job.Namespace == namespace && !shown[job.UID] {
			j.report(HistoryOnlyReads, "a user of namespace %s is not shown its job %s", namespace, job.Name)
		}
	}
	j.reportAddsUp(view)
	return j.violations
}

func (j *judge) compareUsage(s *story, job RecordedJob, compared *Comparison) {
	lives := map[string][]Change{}
	for _, pod := range s.pods {
		lives[pod.UID] = append(lives[pod.UID], pod)
	}
	var least, most float64
	for _, life := range lives {
		shortest, longest := heldFor(life, s.own)
		cpus := float64(life[0].MilliCPU) / 1000
		least, most = least+cpus*max(shortest.Seconds(), 0), most+cpus*max(longest.Seconds(), 0)
	}
	got := job.Usage.ResourceSeconds["cpu"]
	if got < least-rounding || got > most+rounding {
		j.report(TotalsAgree, "Job %s is recorded with %g CPU-seconds, want from %g to %g", job.Name, got, least, most)
	}
	if compared.Recorded, compared.Least, compared.Most = compared.Recorded+got, compared.Least+least, compared.Most+most; least == most {
		compared.Exact++
	} else {
		compared.Bounded++
	}
}

// heldFor returns the least and the most time for which a pod can be said to have held its node.
func heldFor(life, job []Change) (shortest, longest time.Duration) {
	last := life[len(life)-1]
	if last.Pod.BoundAt.IsZero() {
		return 0, 0
	}
	firstOrLast := func(matches func(Change) bool) Change {
		return life[slices.IndexFunc(life, func(c Change) bool { return matches(c) || c.Version == last.Version })]
	}
	stopped := firstOrLast(func(c Change) bool { return c.Ended() || c.Pod.Disrupted })
	released := firstOrLast(func(c Change) bool { return c.Gone || c.Pod.Finalizers == 0 })
	run, _ := strconv.ParseInt(last.Pod.Run, 10, 64)

	// A job that stops may write off a pod whose own end it has not seen. Its last incident may close in the same way.
	certain, end := stopped.Ended() && !stopped.Pod.Disrupted && !stopped.Pod.FinishedAt.IsZero(), stopped.Seen
	for _, c := range job {
		if c.Version > life[0].Version && c.Version < released.Version && (c.Job.Run > run || c.Phase == "Failed" || len(c.Job.Incidents) > 0) {
			certain = false
		}
		if (c.Job.Run > run || c.Phase == "Failed") && c.Seen.Before(end) {
			end = c.Seen
		}
	}
	if certain {
		held := stopped.Pod.FinishedAt.Sub(last.Pod.BoundAt)
		return held, held
	}
	if finished := stopped.Pod.FinishedAt; !finished.IsZero() && finished.Before(end) {
		end = finished
	}
	return end.Truncate(time.Second).Sub(last.Pod.BoundAt) - staleView, released.Seen.Truncate(time.Second).Sub(last.Pod.BoundAt)
}

// reportAddsUp finds a job that is in the sums twice, or not at all.
func (j *judge) reportAddsUp(totals Totals) {
	phases, seconds := map[string]int{}, 0.0
	for _, job := range totals.Items {
		phases[job.Phase]++
		seconds += job.Usage.ResourceSeconds["cpu"]
	}
	for _, row := range totals.Rows {
		for phase, count := range row.Phases {
			phases[phase] -= count
		}
		seconds -= row.Resources["cpu"].TotalHours * time.Hour.Seconds()
	}
	for phase, count := range phases {
		if count != 0 {
			j.report(TotalsAgree, "the list has %d more jobs that are %s than the report", count, phase)
		}
	}
	if math.Abs(seconds) > rounding {
		j.report(TotalsAgree, "the list has %g more CPU-seconds than the report", seconds)
	}
}
