package foreign

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/operators"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/controller/incident"
	"github.com/basalt-sh/basalt/services/controller/incident/attempts"
	"github.com/basalt-sh/basalt/services/controller/inquiry"
)

// A workload whose pods fail one after another gets a few diagnoses at once, and then one for all that failed in each interval.
const (
	diagnosisBurst    = 5
	diagnosisInterval = 2 * time.Second
)

// endings is what is remembered of a workload's failures beside its record.
type endings struct {
	watch   attempts.Watch
	inquiry inquiry.Memory
	pace    *rate.Limiter
	// restoredUpTo is the DiagnosedUpTo of a record that an earlier process stored.
	restoredUpTo attempts.Mark
	// failedAt is when the workload was first seen to have failed.
	failedAt time.Time
	// stall explains the stall that is being acted on, if anything does.
	stall *basalt.Diagnosis
	// evidence is that of the diagnosis evidenceOf. The record lies outside the workload's namespace, so it has none.
	evidence   string
	evidenceOf *basalt.Diagnosis
}

// endedPods keeps the pods that fail or are deleted, in the order in which the watch shows them,
// until their workload is reconciled. By then its operator may have deleted them.
type endedPods struct {
	mutex sync.Mutex
	pods  map[events.ObjectRef][]*corev1.Pod
}

func (w *endedPods) observe(workload events.ObjectRef, pod *corev1.Pod) {
	if !isJob(workload) || !attempts.Telling(pod) {
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.pods == nil {
		w.pods = map[events.ObjectRef][]*corev1.Pod{}
	}
	w.pods[workload] = append(w.pods[workload], pod)
}

func (w *endedPods) take(workload events.ObjectRef) []*corev1.Pod {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	pods := w.pods[workload]
	delete(w.pods, workload)
	return pods
}

// isJob reports whether a workload is of a kind that runs to an end. Only those are diagnosed, and watched for stalls.
func isJob(workload events.ObjectRef) bool {
	return operators.InTable(workload.APIVersion, workload.Kind)
}

// isRunning reports whether a job can stall: its pods have started, so none of them waits for another that has yet to.
func (w *workload) isRunning() bool {
	return isJob(w.owners[0]) && w.state.Phase != operators.Suspended && !slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil
	})
}

// followEndings diagnoses an active workload's failures, and adds what the ending rules decide to the verdicts.
// It reports false while a verdict on a stall waits for logs, which its action would destroy.
func (r *reconciler) followEndings(ctx context.Context, w *workload, entry *entry, assessment *incident.Assessment, now time.Time) (bool, error) {
	if !isJob(entry.Workload) {
		return true, nil
	}
	entry.follow(w)
	diagnosed, wakeAt := r.diagnose(ctx, w, entry, assessment.Policy, now)
	assessment.WakeBy(wakeAt)
	if slices.ContainsFunc(assessment.Verdicts, attempts.IsStall) && (!diagnosed || !r.diagnoseStall(ctx, w, entry, assessment.Policy, now)) {
		return false, r.store(ctx, entry)
	} else if diagnosed && len(assessment.Verdicts) == 0 {
		// A stall may have ended while its logs were being read.
		r.ask(ctx, entry, attempts.Case{}, assessment.Policy, now)
	}
	for _, verdict := range assessment.Verdicts {
		entry.Log.Prepare(verdict, entry.endings.stall)
	}
	// The scheduler must know of a broken node before the pod on it is replaced.
	assessment.WakeBy(r.reportFaults(ctx, w, entry, now))
	if verdict, due := dueVerdict(w, entry, assessment.Policy, now); due && assessment.Enforce {
		assessment.Verdicts = slices.Insert(assessment.Verdicts, 0, verdict)
		// A log can be read only once, so what it led to is stored before it is done.
		return true, r.store(ctx, entry)
	}
	entry.Log.Due = nil
	return true, nil
}

// diagnose takes the next step towards explaining the pods that have failed. It reports whether none is left, and when to go on.
func (r *reconciler) diagnose(ctx context.Context, w *workload, entry *entry, policy failurepolicy.Policy, now time.Time) (done bool, wakeAt time.Time) {
	e := &entry.endings
	ended := slices.DeleteFunc(r.endedPods.take(entry.Workload), func(pod *corev1.Pod) bool { return !w.enforced && !incident.OptsIn(pod) })
	e.watch.See(append(ended, w.pods...), e.restoredUpTo, now)
	for e.watch.Pending() {
		if e.inquiry.Reading() {
			return false, time.Time{}
		}
		c := e.watch.Case(&entry.Log, w.pods, now)
		answer := r.ask(ctx, entry, c, policy, now)
		if !answer.Done {
			return false, answer.WakeAt
		}
		if e.pace == nil {
			e.pace = rate.NewLimiter(rate.Every(diagnosisInterval), diagnosisBurst)
		}
		if !e.pace.AllowN(now, 1) {
			return false, now.Add(diagnosisInterval / 4)
		}
		rules := attempts.Rules{Policy: policy, Enforce: r.tracker.Enforces(), Withhold: withholdFromEnding(w, entry, policy, now)}
		if entry.Log.Diagnosed(c, answer.Result, rules, now) {
			r.announceDiagnosis(ctx, entry, now)
		}
		e.watch.Settle(c)
	}
	e.inquiry.Release()
	if e.watch.Answered() {
		entry.Log.AsOf = now
	}
	return true, time.Time{}
}

func (r *reconciler) diagnoseStall(ctx context.Context, w *workload, entry *entry, policy failurepolicy.Policy, now time.Time) (done bool) {
	answer := r.ask(ctx, entry, attempts.Stall(w.pods, now), policy, now)
	if entry.endings.stall = nil; answer.Stall {
		entry.endings.stall = &answer.Diagnosis
	}
	return answer.Done
}

func (r *reconciler) ask(ctx context.Context, entry *entry, c attempts.Case, policy failurepolicy.Policy, now time.Time) inquiry.Answer {
	ref := entry.Workload
	// Every failure here is an attempt, so all share one allowance of reads.
	return r.inquirer.Diagnose(ctx, &entry.endings.inquiry, inquiry.Question{
		Workload: inquiry.Workload{Namespace: ref.Namespace, Wake: func() { r.tracker.Wake(ref) }},
		Failures: c.Failures, Policy: policy, Hurry: !c.PeersRun, Now: now,
	})
}

// withholdFromEnding differs from withhold in one thing: when the disruption budget is spent, the pod is left to its operator.
func withholdFromEnding(w *workload, entry *entry, policy failurepolicy.Policy, now time.Time) func(basalt.Action, []*corev1.Pod) string {
	return func(action basalt.Action, pods []*corev1.Pod) string {
		spent := entry.Retries
		if now.Sub(entry.LastRetry) >= refillAfter {
			spent = 0
		}
		switch why := w.withhold(incident.Verdict{Action: action, Pods: pods}); {
		case w.state.Finished() || w.enforced && w.over:
			return "it had ended already"
		case w.state.Phase == operators.Suspended:
			return "it is suspended"
		case why == "" && action == basalt.ActionRetry && spent >= policy.MaxDisruptions():
			return "the disruption budget is spent"
		default:
			return why
		}
	}
}

// endingRule is in place of a rule's name on the verdict that an ending rule gives.
const endingRule = "ending"

// dueVerdict returns what an ending rule has decided, if that can still be done.
func dueVerdict(w *workload, entry *entry, policy failurepolicy.Policy, now time.Time) (incident.Verdict, bool) {
	due := entry.Log.Due
	if due == nil {
		return incident.Verdict{}, false
	}
	verdict := incident.Verdict{Action: due.Action, Message: due.Message, Incident: basalt.Incident{Cause: due.Cause, Rule: endingRule}}
	verdict.Incident.Since.Time = now
	if due.Action == basalt.ActionRetry {
		at := slices.IndexFunc(w.pods, func(pod *corev1.Pod) bool { return pod.UID == due.Pod && pod.DeletionTimestamp == nil })
		if at < 0 {
			return verdict, false
		}
		verdict.Pods = w.pods[at : at+1]
	}
	return verdict, withholdFromEnding(w, entry, policy, now)(due.Action, verdict.Pods) == ""
}

// carriedOut records a verdict that has been acted on.
func (r *reconciler) carriedOut(ctx context.Context, entry *entry, verdict incident.Verdict, failed bool, now time.Time) {
	if verdict.Incident.Rule == endingRule {
		entry.Log.Due = nil
		return
	}
	var d *basalt.Diagnosis
	if attempts.IsStall(verdict) {
		d, entry.endings.stall = entry.endings.stall, nil
	}
	if entry.Log.CarriedOut(verdict, d, failed, now); d != nil {
		r.announceDiagnosis(ctx, entry, now)
	}
}
