// Package attempts keeps the failures of a workload that another controller runs, and decides what follows from each. It does no I/O.
//
// That controller decides when to restart, so an attempt here is a failure with all the others that it caused.
package attempts

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/diagnosis/blame"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/faults"
	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/incident"
)

const (
	maxAttempts     = 20
	maxMessageBytes = 1024
)

// Log is what a Job keeps of its failures in its status.
type Log struct {
	// Attempts are the latest that have ended, oldest first.
	Attempts []batch.Attempt `json:"attempts,omitempty"`
	// DiagnosedUpTo tells the next process which failures have a diagnosis. AsOf is when no failed pod last lacked one.
	DiagnosedUpTo Mark      `json:"diagnosedUpTo,omitzero"`
	AsOf          time.Time `json:"asOf,omitzero"`
	ExcludeNodes  []string  `json:"excludeNodes,omitempty"`
	AvoidNodes    []string  `json:"avoidNodes,omitempty"`
	// Unconfirmed counts the pods that were replaced for a hardware error that no node confirmed.
	Unconfirmed int32 `json:"unconfirmed,omitempty"`
	// Due is what an ending rule has decided, until that has been done.
	Due *Due `json:"due,omitempty"`
}

// Due is an action that is owed.
type Due struct {
	Action  basalt.Action `json:"action"`
	Cause   string        `json:"cause"`
	Message string        `json:"message"`
	// Pod is the one that a Retry replaces.
	Pod types.UID `json:"pod,omitempty"`
}

// Rules say what may be done about a failure.
type Rules struct {
	Policy failurepolicy.Policy
	// Enforce is false when the controller only reports.
	Enforce bool
	// Withhold says why an action cannot be taken, or returns "" if it can.
	Withhold func(basalt.Action, []*corev1.Pod) string
}

// Last returns the latest attempt, or nil.
func (l *Log) Last() *batch.Attempt {
	if len(l.Attempts) == 0 {
		return nil
	}
	return &l.Attempts[len(l.Attempts)-1]
}

// Number returns that of the attempt in progress.
func (l *Log) Number() int32 {
	if last := l.Last(); last != nil {
		return last.Number + 1
	}
	return 1
}

// joins reports whether a run that began at some time was part of the last attempt.
func (l *Log) joins(began, now time.Time) bool {
	last := l.Last()
	return last != nil && !began.After(last.EndTime.Time) && now.Sub(last.EndTime.Time) < failurepolicy.VictimWindow
}

// explains reports whether it is known what such a run would be a victim of.
func (l *Log) explains(began, now time.Time) bool {
	return l.joins(began, now) && (l.Last().Diagnosis == nil || l.Last().Diagnosis.Blame != basalt.BlameVictim)
}

// Diagnosed records what explains a case. It reports whether the last attempt now has news to tell.
func (l *Log) Diagnosed(c Case, result blame.Result, rules Rules, now time.Time) bool {
	for _, suspect := range c.Suspects {
		if !suspect.Running && !suspect.Disrupted && suspect.Cause != "" {
			l.DiagnosedUpTo = l.DiagnosedUpTo.with(suspect.Run.UID, suspect.FinishedAt)
		}
	}
	d, last := &result.Diagnosis, l.Last()
	joins := l.joins(c.Began, now)
	switch {
	case d.Blame == "":
		return false
	case c.Starting && slices.Contains([]basalt.Blame{basalt.BlameVictim, basalt.BlameTransient, basalt.BlameUnknown}, d.Blame):
		// Ranks crash until the last of their peers is up.
		return false
	case result.OnlyVictims && joins && (c.Explained || d.Blame == basalt.BlameVictim):
		if last.Diagnosis == nil || !c.Explained {
			return false
		}
		last.Diagnosis.Victims += int32(len(c.Runs))
		return true
	case joins && !c.Explained:
		// The culprit has ended after its victims.
		d.Victims++
	default:
		last = l.begin(c.Began, podsOf(c), now)
	}
	last.Reason, last.Diagnosis, last.Message = d.Cause, d, describe(d)
	l.judge(c, result, rules)
	return true
}

func podsOf(c Case) (pods []*corev1.Pod) {
	for _, suspect := range c.Suspects {
		pods = append(pods, suspect.Object)
	}
	return pods
}

// describe has no text from a log, because messages reach the bus.
func describe(d *basalt.Diagnosis) string {
	message := fmt.Sprintf("The cause is %s (%s) in pod %s", d.Cause, d.Blame, d.Pod)
	if d.Node != "" {
		message += " on node " + d.Node
	}
	return message + "."
}

// begin adds an attempt that has just ended.
func (l *Log) begin(began time.Time, pods []*corev1.Pod, now time.Time) *batch.Attempt {
	attempt := batch.Attempt{Number: l.Number(), EndTime: metav1.NewTime(now.Truncate(time.Second))}
	if last := l.Last(); !began.IsZero() {
		if last != nil && began.Before(last.EndTime.Time) {
			began = last.EndTime.Time
		}
		attempt.StartTime = &metav1.Time{Time: began}
		l.creditRun(now.Sub(began))
	}
	var nodes []string
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	if attempt.NodeCount = int32(len(nodes)); len(nodes) > 0 {
		attempt.Nodes = new(slices.Clone(nodes[:min(len(nodes), faults.MaxNodes)]))
	}
	l.Attempts = faults.Latest(append(l.Attempts, attempt), maxAttempts)
	return l.Last()
}

func (l *Log) creditRun(ran time.Duration) {
	if ran >= failurepolicy.SteadyRun {
		l.Unconfirmed = 0
	}
	if ran >= failurepolicy.HealthyRun {
		l.ExcludeNodes, l.AvoidNodes = nil, nil
	}
}

// judge applies the ending rules to the last attempt, as far as Basalt can. What a failed pod costs is its operator's decision.
func (l *Log) judge(c Case, result blame.Result, rules Rules) {
	d := &result.Diagnosis
	if result.Disruption {
		if cause := diagnosis.Cause(d.Cause); diagnosis.Lookup(cause).NodeLocal || cause == diagnosis.NodeMaintenance {
			l.AvoidNodes = faults.WithNode(l.AvoidNodes, d.Node)
		}
		return
	}
	if !rules.Enforce || result.OnlyVictims && c.PeerRemoved {
		return
	}
	last := l.Last()
	switch rule := rules.Policy.MatchEnding(*d, result.ExitCode); {
	case rule.Action == basalt.ActionFail:
		if why := rules.Withhold(basalt.ActionFail, nil); why != "" {
			last.Message += fmt.Sprintf(" %s says to fail, which was not done (%s).", rule.Source, why)
			l.exclude(d)
			return
		}
		last.Message += fmt.Sprintf(" %s says to fail.", rule.Source)
		l.Due = &Due{Action: basalt.ActionFail, Cause: d.Cause, Message: last.Message}
	case rule.Action == basalt.ActionRetry && l.exclude(d):
		l.moveCulprit(c, d, rules)
	}
}

// exclude keeps new pods off the culprit's node if its hardware broke, and reports whether it did.
func (l *Log) exclude(d *basalt.Diagnosis) bool {
	broken := d != nil && d.Blame == basalt.BlameHardware && d.Node != ""
	if broken {
		l.ExcludeNodes = faults.WithNode(l.ExcludeNodes, d.Node)
	}
	return broken
}

// moveCulprit replaces a pod that would otherwise stay on its broken node: one that the kubelet restarts there, or that hangs.
func (l *Log) moveCulprit(c Case, d *basalt.Diagnosis, rules Rules) {
	for _, suspect := range c.Suspects {
		pod := suspect.Object
		// A log alone runs nothing again that has no restart policy.
		stays := suspect.Running && d.Confirmed || !suspect.Running && pod.Spec.RestartPolicy != corev1.RestartPolicyNever
		if suspect.Pod != d.Pod || !stays || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded || l.Due != nil {
			continue
		}
		last, why := l.Last(), rules.Withhold(basalt.ActionRetry, []*corev1.Pod{pod})
		if why == "" && !d.Confirmed && l.Unconfirmed >= failurepolicy.MaxUnconfirmed {
			why = fmt.Sprintf("%d pods have been, and no node has confirmed the fault", failurepolicy.MaxUnconfirmed)
		}
		if why != "" {
			last.Message += fmt.Sprintf(" The pod was not replaced (%s).", why)
			return
		}
		if !d.Confirmed {
			l.Unconfirmed++
		}
		last.Message += " The pod is replaced."
		last.Action, last.Charge = vcbus.RestartPodAction, batch.ChargeDisruption
		l.Due = &Due{Action: basalt.ActionRetry, Cause: d.Cause, Message: last.Message, Pod: pod.UID}
	}
}

// Prepare notes the nodes that the replacements of a verdict's pods should stay off. The diagnosis is a stall's, or nil.
func (l *Log) Prepare(verdict incident.Verdict, d *basalt.Diagnosis) {
	if verdict.Action != basalt.ActionRetry {
		return
	}
	if IsStall(verdict) {
		// Whichever pod hangs, the others only wait for it.
		l.exclude(d)
		return
	}
	for _, pod := range verdict.Pods {
		if verdict.Incident.Cause == string(diagnosis.NodeUnhealthy) {
			l.ExcludeNodes = faults.WithNode(l.ExcludeNodes, pod.Spec.NodeName)
		} else {
			l.AvoidNodes = faults.WithNode(l.AvoidNodes, pod.Spec.NodeName)
		}
	}
}

// IsStall reports whether a verdict is about a stall.
func IsStall(verdict incident.Verdict) bool {
	return verdict.Incident.Cause == string(diagnosis.JobStalled)
}

// CarriedOut records the attempt that a verdict has ended, or the workload with it.
func (l *Log) CarriedOut(verdict incident.Verdict, d *basalt.Diagnosis, failed bool, now time.Time) {
	attempt := l.begin(time.Time{}, verdict.Pods, now)
	attempt.Reason, attempt.Message, attempt.Diagnosis = verdict.Incident.Cause, prose.Ends(verdict.Message, maxMessageBytes), d
	if d != nil {
		attempt.Message += " " + describe(d)
	}
	if !failed {
		attempt.Action, attempt.Charge = vcbus.RestartPodAction, batch.ChargeDisruption
	}
}

// Ended records the last attempt of a workload that is over. That of one which failed may be on record already.
func (l *Log) Ended(reason string, failed bool, pods []*corev1.Pod, began, now time.Time) {
	if last := l.Last(); failed && last != nil && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		// An operator may make a replacement before it finds that the workload has failed.
		return pod.CreationTimestamp.After(last.EndTime.Time) && pod.Spec.NodeName != "" && now.Sub(last.EndTime.Time) > time.Minute
	}) {
		return
	}
	ran := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !failed && pod.Status.Phase == corev1.PodFailed })
	l.begin(began, ran, now).Reason = reason
}

// Report returns what the scheduler has to know, and whether there is anything.
func (l *Log) Report(workload string) (faults.Report, bool) {
	report := faults.Report{Workload: workload, AsOf: l.AsOf, ExcludeNodes: l.ExcludeNodes, AvoidNodes: l.AvoidNodes}
	for _, attempt := range l.Attempts {
		if brief, counts := faults.Brief(attempt); counts {
			report.Attempts = append(report.Attempts, brief)
		}
	}
	report.Attempts = faults.Latest(report.Attempts, faults.MaxAttempts)
	return report, !l.AsOf.IsZero() || len(l.ExcludeNodes)+len(l.AvoidNodes)+len(report.Attempts) > 0
}
