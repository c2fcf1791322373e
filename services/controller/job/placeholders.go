package job

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/podstate"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
)

const (
	reasonPlaceholderRefused = "PlaceholderRefused"
	// placeholderRetry is how long after a refusal a placeholder is tried again.
	placeholderRetry = 30 * time.Second
)

func (p *pass) placeholderName(place lifecycle.Place) string {
	return jobspec.PodName(p.job.Name, place.Task, place.Index) + podstate.PlaceholderSuffix
}

// wantedPlaceholders gives a job whose own pods are refused none, since they may need the quota.
func (p *pass) wantedPlaceholders() []lifecycle.Place {
	if p.memory.blocked != nil {
		return nil
	}
	return lifecycle.Placeholders(p.job, p.pods, p.group)
}

// deletePlaceholders removes all but the wanted ones. It comes before the creation of the pods that they stood for.
func (p *pass) deletePlaceholders(ctx context.Context, wanted []lifecycle.Place) error {
	if len(p.placeholders) == 0 {
		return nil
	}
	names := sets.New[string]()
	for _, place := range wanted {
		names.Insert(p.placeholderName(place))
	}
	unwanted := slices.DeleteFunc(slices.Clone(p.placeholders), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || names.Has(pod.Name) && pod.Spec.NodeName == "" && !podstate.Ended(pod)
	})
	_, err := p.inParallel(len(unwanted), func(i int) error { return p.removePod(ctx, unwanted[i], nil) })
	return err
}

// createPlaceholders makes those that are missing. A refusal does not block the job, which may get its nodes without them.
func (p *pass) createPlaceholders(ctx context.Context, wanted []lifecycle.Place) error {
	if len(wanted) == 0 {
		return nil
	}
	if p.now.Before(p.memory.placeholdersAt) {
		p.wake(p.memory.placeholdersAt)
		return nil
	}
	made := sets.New[string]()
	for _, pod := range p.placeholders {
		made.Insert(pod.Name)
	}
	missing := slices.DeleteFunc(slices.Clone(wanted), func(place lifecycle.Place) bool { return made.Has(p.placeholderName(place)) })
	if len(missing) == 0 {
		return nil
	}
	p.wake(p.now.Add(expectationTTL))
	missing = slices.DeleteFunc(missing, func(place lifecycle.Place) bool { return p.memory.expects(p.placeholderName(place), p.now) })
	builder, err := p.builder()
	if err != nil {
		return err
	}
	done, err := p.inParallel(len(missing), func(i int) error {
		return p.createPod(ctx, missing[i].Task, jobspec.AsPlaceholder(p.newPod(builder, missing[i])))
	})
	for i, created := range done {
		if created {
			p.memory.expect(p.placeholderName(missing[i]), p.now)
		}
	}
	refused, isRefusal := errors.AsType[*refusal](err)
	if !isRefusal {
		return err
	}
	p.memory.placeholdersAt = p.now.Add(placeholderRetry)
	p.reporter.recorder.Event(p.job, corev1.EventTypeWarning, reasonPlaceholderRefused,
		"Autoscalers cannot see that a task with dependsOn needs a node, because its placeholder pod was refused: "+refused.Message)
	return nil
}
