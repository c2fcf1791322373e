// Package plan decides where gangs go. It does no I/O and reads no clock: it is told of
// objects, outcomes and the time, and Pass returns the writes to make.
//
// A change marks the gangs that it concerns. Pass surveys each of those and gives it a turn, in the
// order of the queues. A turn ends in a placement, a hold or a wait. Gangs that wait for the
// same thing are parked in one cohort, and a change that could help them wakes only the first.
package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// turnsPerPass keeps a long backlog from delaying the first binds.
const turnsPerPass = 256

// Config is the planner's settings.
type Config struct {
	// SchedulerNames are the names by which pods ask for this scheduler.
	SchedulerNames []string
	// Spread prefers empty nodes to full ones.
	Spread bool
	// Preemption allows evictions for priority and share.
	Preemption bool
	// ReserveAfter is how long a gang waits at the head of its queue before room is kept for it. 0 means never.
	ReserveAfter time.Duration
	// ReleaseAfter is how long a member of a partial gang waits for a node before the rest are evicted. 0 means never.
	ReleaseAfter time.Duration
	// PromiseFor is how long unused minResources stay charged to a queue.
	PromiseFor time.Duration
	// MaxWaitingPods bounds the pods that are made for gangs that do not fit.
	MaxWaitingPods int
}

// Planner holds the state of the cluster and decides on it. It is not safe for concurrent use.
// It keeps the objects that it is given, and never changes them.
type Planner struct {
	config Config
	rules  *rules.Rules
	names  *resources.Names
	now    time.Time
	// serial numbers things in the order in which they were first seen or made.
	serial  uint64
	started bool
	turns   int
	// attending is the gang that is being surveyed or has its turn.
	attending *gang

	cluster *cluster
	shapes  *shapes
	tree    *quota.Tree

	pods            map[types.UID]*pod
	gangs           map[gangKey]*gang
	jobs            map[types.UID]*jobEntry
	lanes           map[string]*lane
	queues          map[string]*scheduling.Queue
	namespaceQueues map[string]string
	classes         map[string]*schedulingv1.PriorityClass
	budgets         map[string]map[string]*policyv1.PodDisruptionBudget

	dirty   []*gang
	busy    []*lane
	timers  gangHeap
	cohorts map[string]*cohort
	// sleepers are the cohorts by what wakes them.
	sleepers map[waker]map[*cohort]struct{}
	changes  changes
	backlog  backlog

	holds      map[*hold]struct{}
	pledges    []*hold
	askers     map[*gang]struct{}
	leaving    map[*pod]struct{}
	placements map[Ticket]*placement
	evictions  map[Ticket]*eviction

	out Decisions
}

// New returns a planner of an empty cluster.
func New(config Config, r *rules.Rules) *Planner {
	names := resources.NewNames()
	cluster := newCluster(r)
	return &Planner{
		config: config, rules: r, names: names,
		cluster: cluster, shapes: newShapes(cluster), tree: quota.NewTree(names),
		pods: map[types.UID]*pod{}, gangs: map[gangKey]*gang{}, jobs: map[types.UID]*jobEntry{},
		lanes: map[string]*lane{}, queues: map[string]*scheduling.Queue{}, namespaceQueues: map[string]string{},
		classes: map[string]*schedulingv1.PriorityClass{}, budgets: map[string]map[string]*policyv1.PodDisruptionBudget{},
		timers: gangHeap{timed: true}, cohorts: map[string]*cohort{}, sleepers: map[waker]map[*cohort]struct{}{},
		backlog: backlog{kinds: map[string]int{}},
		holds:   map[*hold]struct{}{}, askers: map[*gang]struct{}{}, leaving: map[*pod]struct{}{},
		placements: map[Ticket]*placement{}, evictions: map[Ticket]*eviction{},
	}
}

// SetTime gives the time of the calls that follow.
func (p *Planner) SetTime(now time.Time) {
	p.now = now
}

// Pass acts on all that has changed. The first must come after every existing object has been given.
func (p *Planner) Pass() Decisions {
	p.applyQueueChanges()
	for p.timers.Len() > 0 && !p.timers.first().alarm.After(p.now) {
		g := p.timers.first()
		p.clearAlarm(g)
		p.touch(g)
	}
	p.surveyAll()
	if !p.started {
		p.started = true
		p.recoverEvictions()
		p.surveyAll()
	}
	p.tree.Settle()
	for turns := 0; turns < turnsPerPass && len(p.busy) > 0; turns++ {
		p.attend(p.next(), p.takeTurn)
		p.surveyAll()
	}
	if len(p.busy) == 0 {
		p.electHeads()
		p.trimAsks()
	}
	if len(p.busy)+len(p.dirty) == 0 {
		p.shapes.sweep()
	}
	decisions := p.out
	decisions.WakeAt = p.nextWake()
	p.out = Decisions{}
	return decisions
}

// surveyAll puts every gang that has changed, or that a change could help, on its queue's agenda.
func (p *Planner) surveyAll() {
	for p.rouse(); len(p.dirty) > 0; p.rouse() {
		for i := 0; i < len(p.dirty); i++ {
			g := p.dirty[i]
			g.dirty = false
			p.attend(g, p.survey)
		}
		clear(p.dirty)
		p.dirty = p.dirty[:0]
	}
}

func (p *Planner) attend(g *gang, work func(*gang)) {
	p.attending = g
	work(g)
	p.attending = nil
}

// Attending is for after a panic in Pass. It returns the PodGroup, or else the pod, that was being worked on, or nil.
func (p *Planner) Attending() metav1.Object {
	switch g := p.attending; {
	case g == nil:
	case g.group != nil:
		return g.group
	case len(g.pods) > 0:
		return g.pods[0].object
	}
	return nil
}

func (p *Planner) nextWake() time.Time {
	if len(p.busy)+len(p.dirty) > 0 {
		return p.now
	}
	wake := earliest(p.changes.storageEcho, p.changes.retryPreemption)
	if p.timers.Len() > 0 {
		wake = earliest(wake, p.timers.first().alarm)
	}
	return wake
}

// touch has the gang looked at again.
func (p *Planner) touch(g *gang) {
	if g != nil && !g.dirty && !g.retired {
		g.dirty = true
		p.dirty = append(p.dirty, g)
	}
}

func (p *Planner) nextSerial() uint64 {
	p.serial++
	return p.serial
}

func (p *Planner) serves(pod *corev1.Pod) bool {
	return slices.Contains(p.config.SchedulerNames, pod.Spec.SchedulerName)
}

// earliest returns the earlier of two times, of which the zero time is none.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
