package incident

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/prose"
)

const (
	maxQuoteBytes    = 600
	maxQuotedPattern = 100
	maxClaimsNamed   = 3
	// staleQuote is how far the evidence shown may lag behind the latest.
	staleQuote = time.Minute
)

// evidence names what a problem is about, and quotes one of its reports.
func (s *Situation) evidence(p *problem, quoted Report) string {
	if stored := s.stored(quoted.Cause); quoted.restored && stored != nil {
		return stored.Evidence
	}
	quote := strings.Join(strings.Fields(prose.Ends(quoted.Message, maxQuoteBytes)), " ")
	return s.subject(p) + ": " + sentence(cmp.Or(quote, quoted.Reason))
}

// message is the evidence and the mend.
func (s *Situation) message(p *problem, quoted Report) string {
	if quoted.restored {
		return quoted.Message
	}
	text := s.evidence(p, quoted)
	if mend := diagnosis.Lookup(p.Cause).Mend; mend != "" && !p.benign() {
		text += " " + sentence(strings.ToUpper(mend[:1])+mend[1:])
	}
	return text
}

// stillSays reports whether a message quotes recent evidence. Keeping it saves a write each time that the wording changes.
func (s *Situation) stillSays(p *problem, message string) bool {
	return slices.ContainsFunc(p.related, func(r Report) bool {
		recent := r.last.IsZero() || p.last.Sub(r.last) < staleQuote
		return r.Cause == p.Cause && r.claim == p.claim && recent && s.message(p, r) == message
	})
}

// subject takes names from the live objects, since the scheduler's message about unbound claims names none.
func (s *Situation) subject(p *problem) string {
	if p.pod == nil {
		return "A pod cannot be created"
	}
	if p.Cause == diagnosis.JobStalled && !s.Independent {
		return "The job has stalled"
	}
	pod := "Pod " + p.pod.Name
	if p.stage == stagePlace && p.Cause.Family() == "volume" {
		if claims := s.awaitedClaims(p.pod); claims != "" {
			return pod + " waits for " + claims
		}
	}
	container := containerNamed(p.pod, p.Container)
	switch {
	case p.stage == stageImage && imageOf(p) != "":
		return fmt.Sprintf("%s cannot get image %q", pod, imageOf(p))
	case p.stage >= stageContainer && container != nil:
		return fmt.Sprintf("%s, container %q", pod, container.Name)
	case p.pod.Spec.NodeName != "":
		return pod + " on node " + p.pod.Spec.NodeName
	}
	return pod
}

func (s *Situation) awaitedClaims(pod *corev1.Pod) string {
	var awaited []string
	for _, name := range diagnosis.ClaimNames(pod) {
		text := fmt.Sprintf("PersistentVolumeClaim %q", name)
		switch claim := s.Claims[name]; {
		case claim == nil:
			text += " (which does not exist)"
		case claim.DeletionTimestamp != nil:
			text += " (which is being deleted)"
		case claim.Status.Phase == corev1.ClaimBound:
			continue
		case claim.Spec.StorageClassName != nil && *claim.Spec.StorageClassName != "":
			text += fmt.Sprintf(" (StorageClass %q)", *claim.Spec.StorageClassName)
		}
		awaited = append(awaited, text)
	}
	return prose.List(awaited, maxClaimsNamed)
}

// imageOf returns the image that a problem is about, or "" if that cannot be told.
func imageOf(p *problem) string {
	if p.pod == nil {
		return ""
	}
	if container := containerNamed(p.pod, p.Container); container != nil {
		return container.Image
	}
	for _, container := range slices.Concat(p.pod.Spec.InitContainers, p.pod.Spec.Containers) {
		if strings.Contains(p.Message, `"`+container.Image+`"`) {
			return container.Image
		}
	}
	return ""
}

func sentence(text string) string {
	return strings.TrimRight(text, ". ") + "."
}
