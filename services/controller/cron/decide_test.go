package cron

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/cronspec"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// at reads a time of 7 March 2026, in UTC. New York's clocks go forward the next morning.
func at(clock string) time.Time {
	offset, err := time.ParseDuration(clock)
	if err != nil {
		panic(err)
	}
	return time.Date(2026, time.March, 7, 0, 0, 0, 0, time.UTC).Add(offset)
}

// jobAt is named for the time at which it was scheduled.
func jobAt(clock string, phase vcbatch.JobPhase) *batch.Job {
	job := &batch.Job{ObjectMeta: metav1.ObjectMeta{
		Name: clock, CreationTimestamp: metav1.NewTime(at(clock)),
		Annotations: map[string]string{vcbatch.CronJobScheduledTimestampAnnotation: at(clock).Format(time.RFC3339)},
	}}
	job.Status.State = vcbatch.JobState{Phase: phase, LastTransitionTime: metav1.NewTime(at(clock).Add(time.Minute))}
	return job
}

func names(jobs []*batch.Job) string {
	var list []string
	for _, job := range jobs {
		list = append(list, job.Name)
	}
	return strings.Join(list, " ")
}

func TestDecide(t *testing.T) {
	type spec = vcbatch.CronJobSpec
	type outcome struct{ Run, Wake, Reason, Replace string }
	hourly := func(policy vcbatch.ConcurrencyPolicy) spec {
		return spec{Schedule: "@hourly", ConcurrencyPolicy: policy}
	}
	running := []*batch.Job{jobAt("1h", vcbatch.Running)}
	suspended := jobAt("1h", vcbatch.Aborted)
	suspended.Annotations[basalt.SuspendAnnotation] = "true"

	for name, c := range map[string]struct {
		spec spec
		jobs []*batch.Job
		now  string
		want outcome
	}{
		"not yet":                      {hourly(""), nil, "59m59s", outcome{Wake: "1h"}},
		"on time":                      {hourly(""), nil, "1h", outcome{Run: "1h", Wake: "2h"}},
		"only the latest missed run":   {spec{Schedule: "* * * * *"}, nil, "87600h30s", outcome{Run: "87600h", Wake: "87600h1m"}},
		"an uneven schedule":           {spec{Schedule: "0,1,2 3 * * *"}, nil, "50h", outcome{Run: "27h2m", Wake: "51h"}},
		"a fixed interval":             {spec{Schedule: "@every 7m"}, nil, "30m", outcome{Run: "28m", Wake: "35m"}},
		"created just before a crash":  {hourly(""), running, "1h5s", outcome{Wake: "2h"}},
		"a time zone":                  {spec{Schedule: "0 9 * * *", TimeZone: ptr.To("Asia/Kolkata")}, nil, "4h", outcome{Run: "3h30m", Wake: "27h30m"}},
		"into summer time":             {spec{Schedule: "0 9 * * *", TimeZone: ptr.To("America/New_York")}, nil, "14h", outcome{Run: "14h", Wake: "37h"}},
		"within the deadline":          {spec{Schedule: "@hourly", StartingDeadlineSeconds: ptr.To[int64](60)}, nil, "1h1m", outcome{Run: "1h", Wake: "2h"}},
		"past the deadline":            {spec{Schedule: "@hourly", StartingDeadlineSeconds: ptr.To[int64](60)}, nil, "1h1m1s", outcome{Wake: "2h", Reason: batch.ReasonRunMissed}},
		"a deadline of zero":           {spec{Schedule: "@hourly", StartingDeadlineSeconds: ptr.To[int64](0)}, nil, "1h20ms", outcome{Run: "1h", Wake: "2h"}},
		"allow":                        {hourly(vcbatch.AllowConcurrent), running, "2h", outcome{Run: "2h", Wake: "3h"}},
		"replace":                      {hourly(vcbatch.ReplaceConcurrent), running, "2h", outcome{Run: "2h", Wake: "3h", Replace: "1h"}},
		"forbid":                       {hourly(vcbatch.ForbidConcurrent), running, "2h", outcome{Wake: "3h", Reason: batch.ReasonJobStillActive}},
		"forbid, once the Job ends":    {hourly(vcbatch.ForbidConcurrent), []*batch.Job{jobAt("1h", vcbatch.Failed)}, "2h9m", outcome{Run: "2h", Wake: "3h"}},
		"forbid, with an aborted Job":  {hourly(vcbatch.ForbidConcurrent), []*batch.Job{jobAt("1h", vcbatch.Aborted)}, "2h", outcome{Run: "2h", Wake: "3h"}},
		"forbid, with a suspended Job": {hourly(vcbatch.ForbidConcurrent), []*batch.Job{suspended}, "2h", outcome{Wake: "3h", Reason: batch.ReasonJobStillActive}},
		"suspended":                    {spec{Schedule: "@hourly", Suspend: ptr.To(true)}, nil, "2h", outcome{Reason: batch.ReasonSuspended}},
		"unparsable":                   {spec{Schedule: "often"}, nil, "2h", outcome{Reason: batch.ReasonInvalidSchedule}},
		"a zone in the schedule":       {spec{Schedule: "TZ=UTC"}, nil, "2h", outcome{Reason: batch.ReasonInvalidSchedule}},
		"the controller's zone":        {spec{Schedule: "@hourly", TimeZone: ptr.To("Local")}, nil, "2h", outcome{Reason: batch.ReasonInvalidSchedule}},
		"the thirtieth of February":    {spec{Schedule: "0 0 30 2 *"}, nil, "2h", outcome{Reason: batch.ReasonInvalidSchedule}},
	} {
		t.Run(name, func(t *testing.T) {
			d := decide(&batch.CronJob{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(at("0h"))}, Spec: c.spec}, c.jobs, at(c.now))
			got := outcome{clockOf(d.run), clockOf(d.wakeAt), d.status.Reason, names(d.replace)}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func clockOf(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return strings.Replace(strings.TrimSuffix(t.Sub(at("0h")).String(), "0s"), "h0m", "h", 1)
}

func TestHistoryKeepsASweepThatIsAskedToRunAgain(t *testing.T) {
	sweep := jobAt("1h", vcbatch.Failed)
	sweep.Annotations, sweep.Status.Sweep = map[string]string{basalt.RetryAnnotation: "2"}, &batch.SweepStatus{Retry: "1"}
	spec := vcbatch.CronJobSpec{FailedJobsHistoryLimit: new(int32(0))}
	if got := names(beyondHistory(spec, []*batch.Job{sweep})); got != "" {
		t.Errorf("pruned %q before the retry", got)
	}
	sweep.Status.Sweep.Retry = "2"
	if got := names(beyondHistory(spec, []*batch.Job{sweep})); got != "1h" {
		t.Errorf("pruned %q after the retry has failed", got)
	}
}

func TestHistoryKeepsTheNewestAndWaitsForEvents(t *testing.T) {
	unsent := jobAt("1h", vcbatch.Completed)
	unsent.Status.Outbox.Unsent = []basalt.UnsentEvent{{Sequence: 3}}
	cron := &batch.CronJob{Spec: vcbatch.CronJobSpec{Schedule: "@hourly", SuccessfulJobsHistoryLimit: ptr.To[int32](1)}}
	d := decide(cron, []*batch.Job{
		jobAt("3h", vcbatch.Completed), unsent, jobAt("2h", vcbatch.Completed), jobAt("4h", vcbatch.Aborted),
		jobAt("5h", vcbatch.Terminated), jobAt("6h", vcbatch.Failed), jobAt("7h", vcbatch.Running),
	}, at("7h"))
	if got := names(d.prune); got != "5h 2h" {
		t.Errorf("pruned %q", got)
	}
	if len(d.status.Active) != 1 || d.status.Active[0].Name != "7h" {
		t.Errorf("active: %v", d.status.Active)
	}

	cron.Status = d.status
	after := decide(cron, nil, at("7h30m"))
	if !after.run.IsZero() || !after.status.LastSuccessfulTime.Time.Equal(at("3h1m")) {
		t.Errorf("with its Jobs gone, it runs %v and has the status %+v", after.run, after.status)
	}
}

func TestLatestRunAgreesWithSteppingThroughTheSchedule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		schedule, invalid := cronspec.Schedule(vcbatch.CronJobSpec{
			Schedule: rapid.SampledFrom([]string{"*/7 * * * *", "30 2 * * *", "0,1 1-3 * * 0", "@weekly", "@every 90m"}).Draw(t, "schedule"),
			TimeZone: ptr.To(rapid.SampledFrom([]string{"UTC", "America/New_York", "Asia/Kathmandu"}).Draw(t, "zone")),
		})
		if len(invalid) > 0 {
			t.Fatal(invalid)
		}
		after := at("0h").Add(time.Duration(rapid.IntRange(0, 200_000).Draw(t, "after")) * time.Second)
		now := after.Add(time.Duration(rapid.IntRange(0, 900_000_000).Draw(t, "gap")) * time.Millisecond)
		var want time.Time
		for next := schedule.Next(after); !next.After(now); next = schedule.Next(next) {
			want = next
		}
		if got := latestRun(schedule, after, now); !got.Equal(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
