package incident

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/internal/podstate"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// problem is one thing that holds one pod up, however many signals describe it.
type problem struct {
	// Report is the most specific of them, and related are all of them.
	Report
	related []Report
	// pod is nil when the problem is that it cannot be created.
	pod   *corev1.Pod
	stage stage
	rule  failurepolicy.Rule
	// paused says why the problem cannot expire for now.
	paused string
	// resumeAt, if set, is when that ends by itself.
	resumeAt time.Time
	// unverified is set if it is about a missing object that Basalt cannot look for.
	unverified bool
	// grace is how long it may last before it is worth an incident.
	grace time.Duration
	// since is when its clock started.
	since time.Time
}

func (p *problem) deadline() time.Time {
	return roundUp(p.since.Add(p.rule.Timeout))
}

func (p *problem) podName() string {
	if p.pod == nil {
		return ""
	}
	return p.pod.Name
}

// problems returns what holds the workload up now.
func (s *Situation) problems() []*problem {
	if s.Queued {
		return nil
	}
	var problems []*problem
	for _, pod := range s.Pods {
		problems = append(problems, s.problemsOf(pod)...)
	}
	if refused := s.refusal(); refused != nil {
		problems = append(problems, refused)
	}
	// A broken node or a stall explains no other problem away, since the rules for those must go on working.
	return slices.Concat(withoutVague(problems), s.unhealthy(), s.stalled())
}

func (s *Situation) problemsOf(pod *corev1.Pod) []*problem {
	if pod.DeletionTimestamp != nil {
		return s.stuckTerminating(pod)
	}
	if podstate.Ended(pod) {
		return s.neverStarted(pod)
	}
	reports := s.reportsOf(pod)
	var problems []*problem
	for _, trouble := range byStage(s.standing(pod, reports)) {
		found := s.problemFrom(pod, trouble)
		if found.paused == "" {
			found.paused = workInProgress(pod, reports, trouble)
		}
		if queued, until := queuedBehindPull(pod, reports, trouble, s.Now); queued && found.paused == "" && found.rule.Timeout > 0 {
			found.paused, found.resumeAt = "the kubelet has been busy with another container's image", until
		}
		// A container that cannot be started is also said to crash.
		if found.Cause != diagnosis.ContainerCrashBackoff || !slices.ContainsFunc(problems, func(p *problem) bool { return p.Container == found.Container }) {
			problems = append(problems, found)
		}
	}
	explained := slices.ContainsFunc(problems, func(p *problem) bool { return p.Cause != diagnosis.Unknown })
	return append(problems, s.problemsInState(pod, reports, explained)...)
}

// byStage groups the reports that describe one problem, earliest stage first.
func byStage(reports []Report) [][]Report {
	if len(reports) == 0 {
		return nil
	}
	container := func(r Report) string {
		if stageOf(r) < stageImage {
			return ""
		}
		return r.Container
	}
	order := func(a, b Report) int {
		return cmp.Or(cmp.Compare(stageOf(a), stageOf(b)), strings.Compare(container(a), container(b)))
	}
	slices.SortFunc(reports, order)
	var groups [][]Report
	for start, end := 0, 1; end <= len(reports); end++ {
		if end == len(reports) || order(reports[start], reports[end]) != 0 {
			groups, start = append(groups, reports[start:end]), end
		}
	}
	return groups
}

func (s *Situation) problemFrom(pod *corev1.Pod, trouble []Report) *problem {
	found := &problem{Report: slices.MaxFunc(trouble, compareSpecificity), related: trouble, pod: pod, stage: stageOf(trouble[0])}
	found.rule = s.ruleFor(found.Report, trouble)

	for _, r := range trouble {
		if found.rule.BuiltIn && stillApplies(r.Cause, found.Cause) {
			if rule := s.ruleFor(r, trouble); !rule.BuiltIn {
				found.Cause, found.Class, found.rule = r.Cause, r.Class, rule
			}
		}
	}
	if _, named := missingIn(found.Report); found.Cause == diagnosis.ConfigMissingObject && found.stage == stageMount {
		// For a container the kubelet looks every few seconds, and for a volume only every few minutes.
		found.unverified = s.CannotLook || !named
	}
	if found.restored {
		s.restore(found)
	}
	if found.stage != stageRun && found.rule.Action == basalt.ActionFail && s.taskStarted(TaskOf(pod)) {
		found.rule.Action = basalt.ActionRetry
		found.rule.Source += ", with Retry for Fail as the task has started"
	}
	return found
}

// stillApplies reports whether a cause still holds when a more specific one does, so that a rule written for it applies.
func stillApplies(general, specific diagnosis.Cause) bool {
	switch general {
	case diagnosis.VolumeClaimUnbound:
		return specific == diagnosis.VolumeProvisionRetry
	case diagnosis.ContainerCrashBackoff, diagnosis.ContainerFailed:
		return specific != general
	}
	return false
}

// ruleFor matches the policy with the cause of one report, and the reason and message of any that describe the same problem.
func (s *Situation) ruleFor(specific Report, related []Report) failurepolicy.Rule {
	others := make([]diagnosis.Finding, 0, len(related))
	for _, r := range related {
		// A registry's earlier answer no longer describes it.
		if r.Cause == specific.Cause || vague(r.Cause) || stageOf(r) != stageImage {
			others = append(others, diagnosis.Finding{Observation: r.Observation, Cause: specific.Cause, Class: specific.Class})
		}
	}
	return s.Policy.MatchAny(specific.Finding, others...)
}

// RepeatPeriod is how long eventwatch takes to repeat all that still matters, with a margin.
const RepeatPeriod = 75 * time.Second

// restore completes a problem that is known only from the stored incident.
func (s *Situation) restore(found *problem) {
	stored := s.stored(found.Cause)
	if found.rule.BuiltIn && stored.Rule != failurepolicy.BuiltInSource {
		// The rule may have matched words that were not stored.
		found.rule = failurepolicy.Rule{Action: basalt.ActionWait, Source: stored.Rule}
		if stored.Deadline != nil {
			found.rule.Action, found.rule.Timeout = stored.Action, stored.Deadline.Sub(stored.Since.Time)
		}
	}
	if s.ListeningSince.IsZero() || s.HeardUpTo.Before(s.ListeningSince.Add(RepeatPeriod)) {
		found.paused = "eventwatch has not yet repeated the evidence"
	}
}

// compareSpecificity orders the reports of one problem, the least specific first. The order of arrival plays no part.
func compareSpecificity(a, b Report) int {
	specificity := cmp.Compare(diagnosis.Lookup(a.Cause).Specificity, diagnosis.Lookup(b.Cause).Specificity)
	recency := a.last.Compare(b.last)
	order := cmp.Or(specificity, recency)
	if isAnswer(a) && isAnswer(b) {
		order = cmp.Or(recency, specificity)
	}
	return cmp.Or(ordering.Bools(!vague(a.Cause), !vague(b.Cause)), order,
		cmp.Compare(len(a.Message), len(b.Message)), strings.Compare(a.Message, b.Message), strings.Compare(a.Reason, b.Reason))
}

// isAnswer reports whether a report is a registry's or a provisioner's answer to one try, which the next answer replaces.
func isAnswer(r Report) bool {
	return stageOf(r) == stageImage || r.claim != "" && r.Cause != diagnosis.VolumeClaimUnbound
}

// withoutVague drops the problems that only repeat a precise one, in the same pod or in another of the gang.
func withoutVague(problems []*problem) []*problem {
	explained := map[stage]bool{}
	for _, p := range problems {
		if !vague(p.Cause) && !p.benign() && !p.restored {
			explained[p.stage] = true
		}
	}
	return slices.DeleteFunc(problems, func(p *problem) bool {
		switch p.Cause {
		case diagnosis.Unknown:
			return p.rule.BuiltIn && len(explained) > 0
		case diagnosis.ContainerFailed:
			// One exit holds nothing up: the kubelet is about to start the container again.
			return p.rule.BuiltIn
		}
		return vague(p.Cause) && explained[p.stage]
	})
}
