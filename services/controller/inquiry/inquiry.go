// Package inquiry gathers what a diagnosis needs: it reads logs in the background, asks what nodes report, and waits a little for the culprit.
package inquiry

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/diagnosis/blame"
	"github.com/basalt-sh/basalt/internal/diagnosis/nodehealth"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/services/controller/podlogs"
	"github.com/basalt-sh/basalt/services/controller/suspects"
)

const (
	// An attempt may read maxReads logs at once, and one more each second after that. Each round reads readsPerRound.
	maxReads      = 48
	readsPerRound = 16

	// culpritWait is how long after the first victim a peer may take to end, or to say why it will.
	culpritWait = 10 * time.Second
	// silentNodeWait replaces it when a peer's kubelet does not answer. Kubernetes takes 50 s to call such a node lost.
	silentNodeWait = 70 * time.Second
	nodePoll       = time.Second
)

// Inquirer diagnoses the failures of any number of workloads.
type Inquirer struct {
	// Logs is nil if logs may not be read.
	Logs    *podlogs.Reader
	Tracker NodeReporter
	Cache   client.Reader
}

// NodeReporter knows what health agents have said.
type NodeReporter interface {
	// NodeReport returns the report that bears on a pod's ending at a time.
	NodeReport(ctx context.Context, pod *corev1.Pod, ended time.Time) (nodehealth.Report, bool)
}

// Workload is whose logs are read.
type Workload struct {
	Namespace string
	// Wake has it reconciled. It is called from another goroutine when a round of reads has ended.
	Wake func()
}

// Question asks what explains some failures.
type Question struct {
	Workload Workload
	Failures suspects.Failures
	Policy   failurepolicy.Policy
	// Attempt is the number of the run that failed. Each has its own allowance of reads.
	Attempt int32
	// Hurry ends the wait for the culprit.
	Hurry bool
	Now   time.Time
}

// Answer is a diagnosis, if Done is true. Otherwise ask again when the workload is woken, and at WakeAt if that is set.
type Answer struct {
	blame.Result
	Done   bool
	WakeAt time.Time
}

// inquiry is the work on one diagnosis.
type inquiry struct {
	began time.Time
	// reads is how many logs it has asked for, and lastRound is true once it has stopped waiting for the culprit.
	reads             int
	waited, lastRound bool
	// result is set when it is done, and explains these runs.
	result *blame.Result
	runs   []suspects.Run
}

// pass is one step of an inquiry.
type pass struct {
	*Inquirer
	Question
	memory *Memory
	wakeAt time.Time
}

// Diagnose takes the next step towards a diagnosis. It never blocks.
func (q *Inquirer) Diagnose(ctx context.Context, memory *Memory, question Question) Answer {
	failures := question.Failures
	if len(failures.Runs) == 0 {
		memory.inquiry = nil
		return Answer{Done: true}
	}
	if last := memory.inquiry; last != nil && last.result != nil && slices.Equal(last.runs, failures.Runs) {
		return Answer{Result: *last.result, Done: true}
	} else if last == nil || last.result != nil {
		memory.inquiry = &inquiry{began: question.Now}
	}
	if memory.Busy() {
		return Answer{}
	}
	p, current := &pass{Inquirer: q, Question: question, memory: memory}, memory.inquiry
	failures.Suspects = slices.Clone(failures.Suspects)
	silent := p.addEvidence(ctx, &failures)
	result := failures.Attribute(question.Policy)
	if p.readMore(ctx, current, failures, result) || p.awaitCulprit(current, failures, result, silent) {
		return Answer{WakeAt: p.wakeAt}
	}
	if current.waited && !current.lastRound {
		// The peers that still run have had time to say more.
		current.lastRound = true
		memory.ForgetRunning()
		return q.Diagnose(ctx, memory, question)
	}
	current.result, current.runs = &result, failures.Runs
	return Answer{Result: result, Done: true}
}

// addEvidence gives each suspect its log and the state of its node. It reports whether a running pod's kubelet failed to answer.
func (p *pass) addEvidence(ctx context.Context, failures *suspects.Failures) (silent bool) {
	lost := map[string]bool{}
	for i := range failures.Suspects {
		suspect := &failures.Suspects[i]
		if log, tried := p.memory.tails[suspect.Run]; tried {
			suspect.Log, suspect.LogRead = log.Text, log.err == nil
			silent = silent || suspect.Running && unanswered(log.err)
		}
		if _, known := lost[suspect.Node]; !known {
			lost[suspect.Node] = p.nodeLost(ctx, suspect.Node)
		}
		at := suspect.FinishedAt
		if suspect.Running {
			at = failures.First
		}
		report, reported := p.Tracker.NodeReport(ctx, suspect.Object, at)
		switch {
		case suspect.Running && lost[suspect.Node]:
			suspect.Cause = diagnosis.NodeLost
		case !reported:
		case report.Kind == nodehealth.Broken:
			suspect.Health = &blame.HealthReport{Cause: string(diagnosis.NodeUnhealthy), Message: report.String()}
		default:
			suspect.Maintenance = true
		}
	}
	return silent
}

// unanswered reports whether a read failed for want of an answer from the kubelet, as opposed to being refused.
func unanswered(err error) bool {
	return err != nil && !apierrors.IsForbidden(err) && !apierrors.IsBadRequest(err) && !apierrors.IsNotFound(err)
}

func (p *pass) nodeLost(ctx context.Context, name string) bool {
	if name == "" {
		return false
	}
	var node corev1.Node
	if err := p.Cache.Get(ctx, client.ObjectKey{Name: name}, &node, client.UnsafeDisableDeepCopy); err != nil {
		return apierrors.IsNotFound(err)
	}
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionUnknown
	})
}

// readMore starts a round of reads, and reports whether there is one.
func (p *pass) readMore(ctx context.Context, current *inquiry, failures suspects.Failures, result blame.Result) bool {
	limit := maxReads - readsPerRound
	if current.lastRound {
		limit = maxReads
	}
	// Logs that do not come in time must not hold the job for one round after another.
	late := p.Now.Sub(current.began) >= podlogs.Timeout && !current.waited
	if p.Logs == nil || late {
		return false
	}
	if p.memory.readsFor != p.Attempt || p.memory.reads == nil {
		p.memory.readsFor, p.memory.reads = p.Attempt, rate.NewLimiter(1, maxReads)
	}
	var runs []suspects.Run
	for _, name := range result.ReadNext {
		index := slices.IndexFunc(failures.Suspects, func(suspect suspects.Suspect) bool { return suspect.Pod == name })
		run := failures.Suspects[index].Run
		if _, tried := p.memory.tails[run]; tried || run.Container == "" {
			continue
		}
		if len(runs) == readsPerRound || current.reads == limit || !p.memory.reads.AllowN(p.Now, 1) {
			break
		}
		runs = append(runs, run)
		current.reads++
	}
	if len(runs) > 0 {
		p.Read(ctx, p.memory, p.Workload, runs, nil)
	}
	return len(runs) > 0
}

// awaitCulprit reports whether it is worth waiting, because only victims have ended so far.
func (p *pass) awaitCulprit(current *inquiry, failures suspects.Failures, result blame.Result, silent bool) bool {
	running := slices.ContainsFunc(failures.Suspects, func(suspect suspects.Suspect) bool { return suspect.Running })
	// In a large gang, the last round may be the first to ask the silent kubelet.
	if !result.OnlyVictims || !running || p.Hurry || failures.Explained || failures.Recoverable || current.lastRound && !silent {
		return false
	}
	wait := culpritWait
	if silent {
		wait = silentNodeWait
	}
	// The node's clock may be ahead of this one.
	until := slices.MinFunc([]time.Time{failures.First, current.began}, time.Time.Compare).Add(wait)
	if !p.Now.Before(until) {
		return false
	}
	current.waited = true
	p.wakeAt = p.Now.Add(min(until.Sub(p.Now), nodePoll))
	return true
}
