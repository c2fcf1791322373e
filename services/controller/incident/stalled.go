package incident

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/incident/stall"
)

// stalled returns a problem for each running pod of a gang that has stopped logging progress.
func (s *Situation) stalled() []*problem {
	rule := s.Policy.Stall()
	if rule == nil {
		return nil
	}
	// The message goes on the bus, so it quotes the policy and never a log.
	what := "anything"
	if rule.Progress != nil {
		what = "a line that matches `" + prose.Head(rule.Progress.String(), maxQuotedPattern) + "`"
	}
	message := fmt.Sprintf("no pod has logged %s for %s", what, prose.Duration(rule.After))
	if s.Independent {
		message = fmt.Sprintf("the trial has not logged %s for %s", what, prose.Duration(rule.After))
	}
	var problems []*problem
	for _, pod := range s.Pods {
		if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil || !s.seemsStalled(pod) {
			continue
		}
		found := s.raise(pod, diagnosis.JobStalled, "NoProgress", message)
		if s.stallOf(pod).State == stall.Unknown {
			found.paused = "the logs have to be watched for " + prose.Duration(rule.After) + " again"
		}
		problems = append(problems, found)
	}
	return problems
}

func (s *Situation) stallOf(pod *corev1.Pod) stall.Status {
	if s.Independent {
		return s.TrialStalls[pod.UID]
	}
	return s.Stall
}

// seemsStalled takes the stored incident's word while the logs say nothing yet.
func (s *Situation) seemsStalled(pod *corev1.Pod) bool {
	state := s.stallOf(pod).State
	if state != stall.Unknown {
		return state == stall.Stalled
	}
	stored := s.stored(diagnosis.JobStalled)
	return stored != nil && (!s.Independent || carries(pod, stored))
}

// awaitLogs reports whether every log has been read, and found quiet, since the verdict on a stall fell due.
// It takes the place of a heartbeat, as the controller reads the logs itself.
func (a *assessor) awaitLogs() (held hold, quiet bool) {
	due := a.dueSince(diagnosis.JobStalled)
	unconfirmed := func(pod *corev1.Pod) bool {
		status := a.stallOf(pod)
		return status.QuietUntil.Before(due) && (!a.Independent || status.State == stall.Stalled)
	}
	if !slices.ContainsFunc(a.Pods, unconfirmed) {
		return hold{}, true
	}
	a.result.ConfirmStallAt = due
	return a.holdIfLate(due, hold{basalt.HoldProgress, "every log has to be read once more"}), false
}
