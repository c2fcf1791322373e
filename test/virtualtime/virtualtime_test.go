package virtualtime_test

import (
	"cmp"
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis/blame"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/incident"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
)

func small(jobs, faults int) scenario {
	s := scenario{seed: 1, nodes: 40, jobs: jobs, length: 10 * day}
	s.faults = madeUpFaults(s, faults)
	return s
}

func TestJobsSurviveMadeUpFaults(t *testing.T) {
	t.Parallel()
	s := small(600, 100)
	judge(t, s, run(t, s))
}

// The first rounds of reads cover only half of this gang, so they often miss the kubelet that does not answer.
func TestALargeGangDoesNotPayForDeadNodes(t *testing.T) {
	t.Parallel()
	s := scenario{seed: 1, nodes: 64, jobs: 1, gang: 64, length: 10 * day}
	for i := range 36 {
		s.faults = append(s.faults, fault{node: 28 + i, start: time.Duration(i) * day / 2, length: time.Hour, symptom: nodeDies})
	}
	l := run(t, s)
	if struck := l.struck[string(nodeDies)]; len(l.violations)+len(l.pastLimit) > 0 || struck < 10 {
		t.Errorf("it met %d dead nodes, want 10 or more and no charge for any: %v %v", struck, l.violations, l.pastLimit)
	}
}

// BenchmarkTrace runs a year of real faults. Its figures are in docs/reliability.md.
func BenchmarkTrace(b *testing.B) {
	folder := cmp.Or(flag.Args()...)
	if folder == "" {
		b.Skip("give the folder of the trace after -args; see docs/reliability.md")
	}
	s := scenario{seed: 1, nodes: 400, jobs: 100_000, length: 349 * day}
	s.faults = readFaults(b, s, filepath.Join(folder, "fault_trace.json.gz"))
	for b.Loop() {
		judge(b, s, run(b, s))
	}
}

func judge(tb testing.TB, s scenario, l *ledger) {
	for kind, cases := range l.violations {
		tb.Errorf("%s, %d times:\n%s", kind, len(cases), strings.Join(cases[:min(len(cases), 10)], "\n"))
	}
	tb.Logf("%d jobs completed and %d failed; %d pods ran, on %.0f%% of the GPUs; %d faults of nodes, and %d of the jobs' own, of which %d were excused beside a mark",
		l.completed, l.failed, l.processes, 100*l.gpuHours/(float64(s.nodes*gpusPerNode)*s.length.Hours()), len(s.faults), l.ownFaults, l.excused)
	for _, shown := range symptoms() {
		faults := slices.DeleteFunc(slices.Clone(s.faults), func(f fault) bool { return f.symptom != shown })
		tb.Logf("%s: %d faults ended %d runs", shown, len(faults), l.struck[string(shown)])
		if l.struck[string(shown)] == 0 {
			tb.Errorf("no job met a fault in which %s", shown)
		}
	}
	tb.Logf("%d jobs paid for hardware past a limit, and %d of them failed: %v", l.chargedPastLimit, l.failedPastLimit, l.pastLimit)
	if l.completed+l.failed != s.jobs || l.failed == 0 {
		tb.Errorf("all %d jobs should have ended, and some by their own faults", s.jobs)
	}
}

// misreport has the controller see, in a job's first attempt, the pods of one phase in another.
func misreport(in *lifecycle.Input, actual, seen corev1.PodPhase) {
	for i, object := range in.Pods {
		if object.Status.Phase == actual && in.Job.Status.Attempt == 1 {
			in.Pods[i] = new(*object)
			in.Pods[i].Status.Phase = seen
		}
	}
}

func TestLedgerCatchesABrokenController(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		tamper func(*lifecycle.Input)
		want   violation
		saying string
	}{
		"it never restarts a job": {want: lost, saying: `"Restarting"`, tamper: func(in *lifecycle.Input) {
			in.Backoff = lifecycle.Backoff{Initial: 1000 * day, Max: 1000 * day}
		}},
		"it takes a failure for a success": {want: lost, saying: `"Completed"`, tamper: func(in *lifecycle.Input) {
			misreport(in, corev1.PodFailed, corev1.PodSucceeded)
		}},
		"it gives up early": {want: lost, saying: "retries left", tamper: func(in *lifecycle.Input) {
			in.Job = in.Job.DeepCopy()
			in.Job.Spec.MaxRetry--
		}},
		"it takes a success for a failure": {want: ranTwice, saying: "has succeeded", tamper: func(in *lifecycle.Input) {
			misreport(in, corev1.PodSucceeded, corev1.PodFailed)
		}},
		"it deletes by force": {want: ranTwice, saying: "still runs", tamper: func(in *lifecycle.Input) {
			if leaving := slices.DeleteFunc(slices.Clone(in.Pods), func(p *corev1.Pod) bool { return p.DeletionTimestamp == nil }); len(leaving) > 0 {
				in.Incidents.Verdicts = []incident.Verdict{{Pods: leaving, Force: true}}
			}
		}},
		"it ignores the diagnosis": {want: chargedForHardware, tamper: func(in *lifecycle.Input) { in.Diagnosed = blame.Result{} }},
		"it excuses bugs": {want: undercharged, saying: "were free", tamper: func(in *lifecycle.Input) {
			if in.Diagnosed.Diagnosis.Blame == basalt.BlameWorkload {
				in.Diagnosed.Diagnosis.Blame = basalt.BlameTransient
			}
		}},
		"it gives up late": {want: undercharged, saying: "4 retries", tamper: func(in *lifecycle.Input) {
			in.Job = in.Job.DeepCopy()
			in.Job.Spec.MaxRetry++
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := small(60, 15)
			s.tamper = c.tamper
			found := run(t, s).violations
			if !slices.ContainsFunc(found[c.want], func(text string) bool { return strings.Contains(text, c.saying) }) {
				t.Errorf("want a job that is %s, saying %q, but the ledger has %v", c.want, c.saying, found)
			}
		})
	}
}
