package plan

import (
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/internal/faults"
	"github.com/basalt-sh/basalt/internal/operators"
	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
)

// Another operator may replace a failed pod at once, before the controller has read its log. The broken node
// is then the one with room, so the replacement waits a moment for the controller's report on the PodGroup.
const (
	// diagnosisWait is the longest that it waits. The controller may give the culprit 10 s to end.
	diagnosisWait = 15 * time.Second
	// diagnosisLag allows for a scheduler that sees a failure later than the controller does.
	diagnosisLag = time.Second
	// unansweredPause is how long after a wait in vain no other begins, so that a gang runs on without the controller.
	unansweredPause = 5 * time.Minute
	// surplusPause is how often a gang that has its minimum may wait, so that many ordinary failures do not hold up a large job.
	surplusPause = 5 * time.Minute
	// keepFaults is how long faults outlast their PodGroup. Operators make a new one when they restart or resume a workload.
	keepFaults = time.Hour
)

// gangFaults is what is known of the failures of another operator's gang.
type gangFaults struct {
	report faults.Report
	// firstFailure and lastFailure are when the pods that await a diagnosis were seen to fail.
	firstFailure, lastFailure time.Time
	// surplusFailure is when the failure was seen that began the last surplusPause.
	surplusFailure time.Time
	// forgetAt is set once the PodGroup has gone.
	forgetAt time.Time
}

func (f *gangFaults) undiagnosed() bool {
	return !f.lastFailure.IsZero() && f.report.AsOf.Before(f.lastFailure.Add(-diagnosisLag))
}

// faultsByOwner finds the faults of a workload by faultsKey.
type faultsByOwner struct {
	entries map[gangKey]*gangFaults
	pruneAt time.Time
}

// faultsKey is the same for the PodGroups that one workload has in turn.
func faultsKey(group *scheduling.PodGroup) gangKey {
	if owner := metav1.GetControllerOfNoCopy(group); owner != nil {
		return gangKey{namespace: group.Namespace, pod: owner.UID}
	}
	return gangKey{namespace: group.Namespace, name: group.Name}
}

// noteFailure is for a pod that has given up its node. Its next version is nil if it is gone.
func (p *Planner) noteFailure(m *pod, next *corev1.Pod) {
	g := m.gang
	if g == nil || g.group == nil || !m.ours || next == nil || next.Status.Phase != corev1.PodFailed || next.DeletionTimestamp != nil {
		return
	}
	if owner := metav1.GetControllerOfNoCopy(next); owner == nil || !operators.InTable(owner.APIVersion, owner.Kind) {
		return
	}
	f := p.ensureFaults(g)
	if !f.undiagnosed() || p.now.Sub(f.firstFailure) >= unansweredPause {
		f.firstFailure = p.now
	}
	if p.now.Sub(f.surplusFailure) >= surplusPause {
		f.surplusFailure = p.now
	}
	f.lastFailure = p.now
}

// ensureFaults shares a gang's faults with the next PodGroup of its workload, which may be seen before this one has gone.
func (p *Planner) ensureFaults(g *gangState) *gangFaults {
	if g.faults == nil {
		g.faults = &gangFaults{}
	}
	if p.faultsByOwner.entries == nil {
		p.faultsByOwner.entries = map[gangKey]*gangFaults{}
	}
	p.faultsByOwner.entries[faultsKey(g.group)], g.faults.forgetAt = g.faults, time.Time{}
	return g.faults
}

// readFaults takes the report on a gang's PodGroup, or else what is known from its last one. It reports whether there is news.
func (p *Planner) readFaults(g *gangState, old *scheduling.PodGroup) bool {
	if old != nil && old.Annotations[basalt.FaultsAnnotation] == g.group.Annotations[basalt.FaultsAnnotation] {
		return false
	}
	if past := p.faultsByOwner.entries[faultsKey(g.group)]; g.faults == nil && past != nil && (past.forgetAt.IsZero() || p.now.Before(past.forgetAt)) {
		g.faults = past
		p.ensureFaults(g)
	}
	if report, found := faults.Of(g.group); found || old != nil {
		p.ensureFaults(g).report = report
	}
	return g.faults != nil
}

// releaseFaults is for a gang whose PodGroup has gone.
func (p *Planner) releaseFaults(g *gangState) {
	if g.faults == nil {
		return
	}
	g.faults.forgetAt = p.now.Add(keepFaults)
	if past := &p.faultsByOwner; !p.now.Before(past.pruneAt) {
		past.pruneAt = p.now.Add(keepFaults)
		maps.DeleteFunc(past.entries, func(_ gangKey, f *gangFaults) bool { return !f.forgetAt.IsZero() && !p.now.Before(f.forgetAt) })
	}
}

// withFaults adds to a gang's description the nodes at fault in its failures.
func withFaults(g *gangState, spec gang.Spec) gang.Spec {
	if g.faults != nil {
		spec.ExcludeNodes, spec.AvoidNodes = g.faults.report.ExcludeNodes, g.faults.report.AvoidNodes
	}
	return spec
}

// waitForDiagnosis returns nil unless a gang's waiting pods are left alone until the controller has said why one of its pods failed.
func (p *Planner) waitForDiagnosis(g *gangState) *wait {
	f, c := g.faults, &g.members
	if f == nil || !f.undiagnosed() || len(c.waiting) == 0 || g.starting != nil {
		return nil
	}
	if g.preemption != nil || g.reservation != nil || g.repair != nil {
		// A turn that ends in this wait would give up the room that is kept for the gang.
		return nil
	}
	since, surplus := f.firstFailure, c.short == 0 && g.admitted
	if surplus && c.bound > 0 {
		since = ordering.Earliest(since, f.surplusFailure)
	}
	if !p.sleepUntil(g, since.Add(diagnosisWait)) {
		return nil
	}
	return &wait{
		reason: scheduling.ReasonWaitingForGang, alone: true, surplus: surplus, quiet: p.sleepUntil(g, f.firstFailure.Add(quietFor)),
		message: fmt.Sprintf("a pod of the gang has failed; new pods wait up to %s for the diagnosis, in case its node is broken", diagnosisWait),
	}
}
