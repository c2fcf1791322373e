package lifecycle

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/internal/podstate"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// maxPeriods keeps the status and the events of a job that restarts for ever small.
const maxPeriods = 24

// amounts are resources, or resource-seconds.
type amounts map[corev1.ResourceName]float64

// period is a batch.UsagePeriod while it is being added up.
type period struct {
	outcome, cause, node string
	from, to             time.Time
	seconds              amounts
}

// meter adds the time for which pods held their nodes to a job's usage. Kubernetes keeps times in whole seconds, and so does it.
type meter struct {
	usage *batch.Usage
	now   time.Time
	// stuck takes the time from stuckSince on, unless that is zero.
	stuck      period
	stuckSince time.Time
	// trials are the periods of a sweep's trials that have just ended, one for each outcome.
	trials []period
	// requests holds those of each list of containers, which the pods of a task share.
	requests map[*corev1.Container]amounts
}

// add puts what has not been counted of a pod's time into a period.
func (m *meter) add(pod *corev1.Pod, into *period) {
	if pod.Spec.NodeName == "" {
		return
	}
	from, to := boundAt(pod), heldUntil(pod, m.now)
	if counted := m.usage.CountedUntil; counted != nil {
		from = ordering.Latest(from, counted.Time)
	}
	if !m.stuckSince.IsZero() && m.stuckSince.Before(to) {
		m.stuck.add(m.requestsOf(pod), ordering.Latest(from, m.stuckSince), to)
		to = m.stuckSince
	}
	into.add(m.requestsOf(pod), from, to)
}

// holding returns what the pods still hold.
func (m *meter) holding(pods []*corev1.Pod) corev1.ResourceList {
	held := amounts{}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" && !podstate.Ended(pod) {
			held.add(m.requestsOf(pod), 1)
		}
	}
	return held.list()
}

func (m *meter) requestsOf(pod *corev1.Pod) amounts {
	if len(pod.Spec.Containers) == 0 {
		return nil
	}
	key := &pod.Spec.Containers[0]
	if m.requests[key] == nil || pod.Spec.Resources != nil || pod.Spec.Overhead != nil {
		m.requests[key] = amountsOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
	}
	return m.requests[key]
}

// decide stores a period under an outcome, together with the undecided periods of pods in these phases.
func (m *meter) decide(p period, phases ...corev1.PodPhase) {
	m.usage.Undecided = slices.DeleteFunc(m.usage.Undecided, func(waiting batch.UsagePeriod) bool {
		taken := slices.Contains(phases, corev1.PodPhase(waiting.Outcome))
		if taken {
			p.absorb(waiting)
		}
		return taken
	})
	if len(p.seconds) > 0 {
		m.usage.Periods = compact(append(m.usage.Periods, p.stored()))
	}
}

// postpone stores a period of pods in a phase, whose outcome is not known yet.
func (m *meter) postpone(p period, phase corev1.PodPhase) {
	if len(p.seconds) == 0 {
		return
	}
	p.outcome = string(phase)
	at := slices.IndexFunc(m.usage.Undecided, func(waiting batch.UsagePeriod) bool { return waiting.Outcome == p.outcome })
	if at < 0 {
		m.usage.Undecided = append(m.usage.Undecided, p.stored())
		return
	}
	p.absorb(m.usage.Undecided[at])
	m.usage.Undecided[at] = p.stored()
}

// compact joins the newest period to one like it that it touches. Beyond maxPeriods it joins the two that are most alike.
func compact(periods []batch.UsagePeriod) []batch.UsagePeriod {
	last := len(periods) - 1
	for i, p := range periods[:last] {
		if likeness(p, periods[last]) == identical && !p.To.Before(&periods[last].From) {
			return joinPeriods(periods, i, last)
		}
	}
	if len(periods) <= maxPeriods {
		return periods
	}
	first, second := 0, 1
	for j := range periods {
		for i := range j {
			if likeness(periods[i], periods[j]) > likeness(periods[first], periods[second]) {
				first, second = i, j
			}
		}
	}
	return joinPeriods(periods, first, second)
}

const (
	unlike = iota
	sameOutcome
	sameCause
	identical
)

func likeness(a, b batch.UsagePeriod) int {
	switch {
	case a.Outcome != b.Outcome:
		return unlike
	case a.Cause != b.Cause:
		return sameOutcome
	case a.Node != b.Node:
		return sameCause
	}
	return identical
}

func joinPeriods(periods []batch.UsagePeriod, first, second int) []batch.UsagePeriod {
	joined, alike := period{outcome: periods[first].Outcome}, likeness(periods[first], periods[second])
	if alike >= sameCause {
		joined.cause = periods[first].Cause
	}
	if alike == identical {
		joined.node = periods[first].Node
	}
	joined.absorb(periods[first])
	joined.absorb(periods[second])
	periods[first] = joined.stored()
	return slices.Delete(periods, second, second+1)
}

func (p *period) add(requests amounts, from, to time.Time) {
	if to.After(from) && len(requests) > 0 {
		p.cover(from, to)
		p.seconds.add(requests, to.Sub(from).Seconds())
	}
}

func (p *period) absorb(other batch.UsagePeriod) {
	p.cover(other.From.Time, other.To.Time)
	p.seconds.add(amountsOf(other.ResourceSeconds), 1)
}

func (p *period) cover(from, to time.Time) {
	if p.seconds == nil {
		p.seconds, p.from = amounts{}, from
	}
	p.from, p.to = earliest(p.from, from), ordering.Latest(p.to, to)
}

func (p *period) label(outcome events.Outcome, cause, node string) {
	p.outcome, p.cause, p.node = string(outcome), cause, node
}

func (p *period) stored() batch.UsagePeriod {
	return batch.UsagePeriod{Outcome: p.outcome, Cause: p.cause, Node: p.node, From: metav1.NewTime(p.from), To: metav1.NewTime(p.to), ResourceSeconds: p.seconds.list()}
}

func amountsOf(list corev1.ResourceList) amounts {
	a := amounts{}
	for name, quantity := range list {
		if quantity.Sign() > 0 {
			a[name] = quantity.AsApproximateFloat64()
		}
	}
	return a
}

func (a amounts) add(more amounts, times float64) {
	for name, amount := range more {
		a[name] += amount * times
	}
}

func (a amounts) list() corev1.ResourceList {
	if len(a) == 0 {
		return nil
	}
	// Byte-seconds soon pass the last of the decimal suffixes. The upper bound is only there for absurd requests.
	const lastSuffix, most = 1e18, 1e60
	list := corev1.ResourceList{}
	for name, amount := range a {
		text := strconv.FormatFloat(amount, 'f', 3, 64)
		if amount >= lastSuffix {
			text = strconv.FormatFloat(min(amount, most), 'e', -1, 64)
		}
		list[name] = resource.MustParse(text)
	}
	return list
}

func boundAt(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime.Time
		}
	}
	// It was created with its node.
	return pod.CreationTimestamp.Time
}

// heldUntil returns when a pod gave up its node, or now if it has not.
func heldUntil(pod *corev1.Pod, now time.Time) time.Time {
	var end time.Time
	stopped := len(pod.Status.ContainerStatuses) > 0
	for _, container := range pod.Status.ContainerStatuses {
		stopped = stopped && container.State.Terminated != nil
	}
	if podstate.Ended(pod) || stopped && pod.DeletionTimestamp != nil {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if exit := container.State.Terminated; exit != nil && (stopped || exit.ExitCode != 0) {
				end = ordering.Latest(end, exit.FinishedAt.Time)
			}
		}
	}
	switch {
	case !end.IsZero():
	case podstate.Ended(pod):
		// Its node refused it or was lost, which the conditions date.
		end = boundAt(pod)
		for _, c := range pod.Status.Conditions {
			end = ordering.Latest(end, c.LastTransitionTime.Time)
		}
	case pod.DeletionTimestamp != nil:
		end = pod.DeletionTimestamp.Time
	default:
		end = now
	}
	return earliest(end, now)
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
