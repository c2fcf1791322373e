package plan

import (
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// The scheduler records these on a PodGroup, so that it can carry on after a restart.
const (
	// PlacedMinimumAnnotation is minMember as of when the gang last had that many members.
	PlacedMinimumAnnotation = "basalt.sh/placed-minimum"
	// PromisedUntilAnnotation is when unused minResources stop being charged to the queue.
	PromisedUntilAnnotation = "basalt.sh/promised-until"
	// PreemptionAnnotation lists the nodes that are being freed for the gang's pods.
	PreemptionAnnotation = basalt.PreemptionAnnotation
	// ReservationAnnotation says since when, and on which nodes, room is reserved for the gang.
	ReservationAnnotation = basalt.ReservationAnnotation
)

const (
	// detailEvery is how often a message is rewritten because more or fewer members fit.
	detailEvery = 10 * time.Second
	// watchLag is how long a PodGroup may differ from what was decided before it is written again.
	watchLag = 5 * time.Second
)

// GroupStatus is all that the scheduler writes on a PodGroup.
type GroupStatus struct {
	Phase                      vcscheduling.PodGroupPhase
	Running, Succeeded, Failed int32
	// Condition is the type of the group's one condition, which is true. It is empty if there is none.
	Condition       vcscheduling.PodGroupConditionType
	Reason, Message string
	// Since is the condition's transition time, in seconds.
	Since int64
	// These are the annotations' values. An empty one is removed.
	PlacedMinimum, PromisedUntil, Preemption, Placeholders, ReleaseAt, TooLargeFor, Reservation string
	// Domain and Location are annotations too. They say where the members lie.
	Domain, Location string
	// DomainLabels is the annotation from which a Job's pods get their hints for autoscalers.
	DomainLabels string
}

func (s *GroupStatus) admitted() bool {
	return s.Phase != "" && s.Phase != vcscheduling.PodGroupPending
}

// report is what was last decided about a gang's status.
type report struct {
	status      GroupStatus
	key, detail string
	// loaded is set while status is the one that was found on the PodGroup.
	loaded    bool
	rewritten time.Time
	// differsSince is when the object was seen not to have the status.
	differsSince time.Time
}

// StatusOf reads what the scheduler has written on a PodGroup.
func StatusOf(group *scheduling.PodGroup) GroupStatus {
	s := GroupStatus{
		Phase: group.Status.Phase, Running: group.Status.Running, Succeeded: group.Status.Succeeded, Failed: group.Status.Failed,
		PlacedMinimum: group.Annotations[PlacedMinimumAnnotation], PromisedUntil: group.Annotations[PromisedUntilAnnotation],
		Preemption: group.Annotations[PreemptionAnnotation], Placeholders: group.Annotations[basalt.PlaceholdersAnnotation],
		ReleaseAt: group.Annotations[basalt.ReleaseAtAnnotation], TooLargeFor: group.Annotations[basalt.TooLargeForAnnotation],
		Domain: group.Annotations[scheduling.AllocatedHyperNodeAnnotation], Location: group.Annotations[basalt.DomainAnnotation],
		Reservation: group.Annotations[ReservationAnnotation], DomainLabels: group.Annotations[basalt.DomainLabelsAnnotation],
	}
	for _, c := range group.Status.Conditions {
		if c.Status == corev1.ConditionTrue && (c.Type == vcscheduling.PodGroupUnschedulableType || c.Type == vcscheduling.PodGroupScheduled && s.Condition == "") {
			s.Condition, s.Reason, s.Message, s.Since = c.Type, c.Reason, c.Message, c.LastTransitionTime.Unix()
		}
	}
	return s
}

// loadStatus takes up what an earlier scheduler left on a PodGroup.
func (p *Planner) loadStatus(g *gangState) {
	s := StatusOf(g.group)
	g.report, g.limits.recovered = report{status: s, loaded: true}, !p.started
	g.admitted = s.admitted()
	g.placeholders = jobspec.ParsePlaceholders(s.Placeholders)
	if minimum, err := strconv.ParseInt(s.PlacedMinimum, 10, 32); err == nil && g.admitted {
		g.placedMinimum = int32(minimum)
	} else if s.Phase == vcscheduling.PodGroupRunning || s.Condition == vcscheduling.PodGroupScheduled {
		// It ran under another scheduler, at a minimum that is not known.
		g.placedMinimum = 1
	}
	if until, err := time.Parse(time.RFC3339, s.PromisedUntil); err == nil && g.admitted {
		g.promisedUntil = ordering.Earliest(until, p.now.Add(p.config.PromiseFor))
	}
}

// checkStatus notices when someone else has overwritten the status.
func (p *Planner) checkStatus(g *gangState) {
	if StatusOf(g.group) == g.report.status {
		g.report.differsSince = time.Time{}
	} else if g.report.differsSince.IsZero() {
		g.report.differsSince = p.now
		p.setAlarm(g, p.now.Add(watchLag))
	}
}

// updateStatus decides the gang's status, and has it written if it has changed.
func (p *Planner) updateStatus(g *gangState, w *wait) {
	c, r := &g.members, &g.report
	whole := g.admitted && g.starting == nil && (c.short == 0 || c.shortIsHeld) && c.bound+c.ended > 0
	if whole {
		if g.placedMinimum == 0 {
			g.wholeSince = p.now
		}
		g.placedMinimum = int32(max(g.spec.Minimum, 1))
	} else if c.have == 0 && len(c.waiting) > 0 {
		g.placedMinimum = 0
	}
	// While binds are under way, their outcome is about to be reported anyway.
	if g.group == nil || g.orphaned() || g.dirty || g.starting != nil && g.starting.stage == binding && (r.status.Phase != "" || c.unmade == 0) {
		return
	}
	old := r.status
	s := old
	s.Phase, s.Running, s.Succeeded, s.Failed = phaseOf(g, w, whole), int32(c.running), int32(c.succeeded), int32(c.failed)
	s.PlacedMinimum, s.PromisedUntil, s.Preemption = "", "", g.preemption.record()
	s.Placeholders, s.Reservation = g.placeholders.String(), g.recordReservation()
	if g.placedMinimum > 0 {
		s.PlacedMinimum = strconv.Itoa(int(g.placedMinimum))
	}
	if !g.promisedUntil.IsZero() {
		s.PromisedUntil = g.promisedUntil.UTC().Format(time.RFC3339)
	}
	p.setCondition(g, &s, w, whole)
	s.setOutlook(w)
	s.Domain, s.Location = p.locate(g)
	if !old.admitted() && s.admitted() {
		s.DomainLabels = p.domainLabels(g).String()
	}
	overwritten := !r.differsSince.IsZero() && !p.sleepUntil(g, r.differsSince.Add(watchLag))
	if s == old && !overwritten || s.Phase == vcscheduling.PodGroupPending && s.Condition == "" && old.Phase == "" {
		return
	}
	r.status, r.differsSince = s, time.Time{}
	p.out.Groups = append(p.out.Groups, GroupUpdate{
		Group: g.group, Status: s, Urgency: urgencyOf(old, s), ConditionChanged: s.Condition != old.Condition,
		Members: c.have + c.short, Unplaced: c.short + c.placing,
	})
}

// setOutlook records what will come of the wait that the condition reports.
func (s *GroupStatus) setOutlook(w *wait) {
	s.ReleaseAt, s.TooLargeFor = "", ""
	if w == nil || s.Condition != vcscheduling.PodGroupUnschedulableType {
		return
	}
	if s.TooLargeFor = w.tooLargeFor; !w.releaseAt.IsZero() {
		s.ReleaseAt = w.releaseAt.UTC().Format(time.RFC3339)
	}
}

func phaseOf(g *gangState, w *wait, whole bool) vcscheduling.PodGroupPhase {
	c, before := &g.members, g.report.status.Phase
	unplaced := len(c.waiting) + len(c.backOff) + c.gated
	switch {
	case !g.admitted:
		return vcscheduling.PodGroupPending
	case whole && c.bound+c.placing+unplaced+c.unmade == 0, before == vcscheduling.PodGroupCompleted && c.bound+c.placing+unplaced == 0:
		return vcscheduling.PodGroupCompleted
	case whole:
		return vcscheduling.PodGroupRunning
	case c.bound == 0:
		return vcscheduling.PodGroupInqueue
	case w != nil && !w.quiet && g.starting == nil && g.preemption == nil && (unplaced > 0 || !g.spec.Supervised):
		return vcscheduling.PodGroupUnknown
	case before == vcscheduling.PodGroupRunning:
		// A member is being replaced, and nothing says that it cannot be.
		return before
	}
	return vcscheduling.PodGroupInqueue
}

func (p *Planner) setCondition(g *gangState, s *GroupStatus, w *wait, whole bool) {
	r := &g.report
	set := func(kind vcscheduling.PodGroupConditionType, reason, message string) {
		if s.Condition != kind {
			s.Since = p.now.Unix()
		}
		s.Condition, s.Reason, s.Message = kind, reason, message
	}
	switch {
	case s.Phase == vcscheduling.PodGroupCompleted && !whole:
	case whole:
		if s.Condition != vcscheduling.PodGroupScheduled {
			set(vcscheduling.PodGroupScheduled, scheduling.ReasonMinimumPlaced, "the gang has its minimum")
		}
	case w == nil || w.surplus || w.quiet && w.reason != s.Reason:
		if s.Condition == vcscheduling.PodGroupUnschedulableType {
			s.Condition, s.Reason, s.Message, s.Since = "", "", "", 0
		}
	case w.quiet:
	case r.loaded && w.notice().isSaidBy(s.Reason, s.Message):
		r.key, r.detail, r.loaded = w.key, w.detail, false
	case s.Reason != w.reason || r.key != w.key || r.loaded ||
		r.detail != w.detail && !p.sleepUntil(g, r.rewritten.Add(detailEvery)):
		if s.Reason != w.reason {
			p.announce(g, Announcement{Verb: events.Waiting, Pods: w.fit, Reason: w.reason, Message: w.message, Distinction: fmt.Sprint(w.reason, p.now.Unix())})
		}
		r.key, r.detail, r.loaded, r.rewritten = w.key, w.detail, false, p.now
		set(vcscheduling.PodGroupUnschedulableType, w.reason, w.message)
	}
}

func urgencyOf(old, s GroupStatus) Urgency {
	switch {
	case !old.admitted() && s.Phase == vcscheduling.PodGroupInqueue:
		return AtOnce
	case old.Phase != s.Phase && s.Phase != vcscheduling.PodGroupCompleted, old.Message != s.Message, old.ReleaseAt != s.ReleaseAt,
		old.Reservation != s.Reservation, old.Placeholders == "" && s.Placeholders != "":
		return Soon
	}
	return Eventually
}

func (p *Planner) announce(g *gangState, a Announcement) {
	a.Group, a.Queue = g.group, g.queue.Name
	p.out.Announcements = append(p.out.Announcements, a)
}
