// Package plan decides which gang goes next, and what becomes of it. It does no I/O and reads no
// clock: it is told of objects, outcomes and the time, and Pass returns the writes to make.
//
// A change marks the gangs that it concerns as dirty. Pass reviews each of those and gives it a turn,
// in the order of the queues. A turn ends in a placement, a hold or a wait. Gangs that wait for the
// same thing share a wait list, and a change that could help them wakes only the first.
// docs/planner.md follows one gang through a pass, and defines these terms.
package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/basalt-sh/basalt/internal/ordering"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/fit"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// turnsPerPass keeps a long agenda from delaying the first binds.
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
	// ProtectFromScaleDown has autoscalers told to leave the nodes of running work alone.
	ProtectFromScaleDown bool
	// TopologyKeys are the node labels, the widest first, that make the tree of domains while there are no HyperNodes.
	TopologyKeys []string
}

// Planner holds the state of the cluster and decides on it. It is not safe for concurrent use.
// It keeps the objects that it is given, and never changes them.
type Planner struct {
	config  Config
	rules   *rules.Rules
	names   *resources.Names
	cluster *cluster.Cluster
	tree    *quota.Tree
	placer  fit.Placer

	now time.Time
	// serial numbers things in the order in which they were first seen or made.
	serial  uint64
	started bool
	turns   int
	// networkVersion is the cluster's, as of the last pass.
	networkVersion uint64
	// namesCounted is how many resources had a position when the requests were last counted again for that reason.
	namesCounted int
	// current is the gang that is being reviewed or has its turn.
	current *gangState

	pods         map[types.UID]*pod
	podSlots     podSlots
	gangs        map[gangKey]*gangState
	jobs         map[types.UID]*jobEntry
	queues       map[string]*queueState
	queueObjects map[string]*scheduling.Queue
	policies     map[string]policyEntry
	namespaces   map[string]*corev1.Namespace
	classes      map[string]*schedulingv1.PriorityClass
	budgets      map[string]map[string]*policyv1.PodDisruptionBudget

	// faultsByOwner outlasts a PodGroup, for the next one of its workload.
	faultsByOwner faultsByOwner

	limitHeads map[*quota.Limit]limitHead
	// claims holds the users of each resource claim and template. Those of changedClaims must be counted again.
	claims        map[types.NamespacedName]*claimUsers
	changedClaims []types.NamespacedName

	dirty []*gangState
	// busy lists the agendas that are not empty.
	busy      []*agenda
	alarms    gangHeap
	waitLists waitLists
	changes   changes
	backlog   backlog
	past      pastUse

	holds map[*hold]struct{}
	// nominations are the holds on room that is still in use, the oldest first.
	nominations []*hold
	// nominatedElsewhere is the room that other schedulers have chosen for their pods.
	nominatedElsewhere map[*pod]heldPod
	// scalingUp holds the gangs whose scaleUp is not zero.
	scalingUp map[*gangState]struct{}
	// leaving holds the pods that are on nodes and are being evicted or deleted.
	leaving    map[*pod]struct{}
	placements map[Ticket]*placement
	evictions  map[Ticket]*eviction

	out Decisions
}

// New returns a planner of an empty cluster.
func New(config Config, r *rules.Rules) *Planner {
	names := resources.NewNames()
	names.Supplied = func(name corev1.ResourceName) bool { return r.DeviceResourceOf(name) != "" }
	nodes, tree := cluster.New(r, names), quota.NewTree(names)
	nodes.SetTopologyKeys(config.TopologyKeys)
	tree.SetReclaiming(config.Preemption)
	return &Planner{
		config: config, rules: r, names: names, cluster: nodes, tree: tree,
		placer: fit.Placer{Cluster: nodes, Rules: r, Quota: tree, Names: names, Spread: config.Spread},
		pods:   map[types.UID]*pod{}, gangs: map[gangKey]*gangState{}, jobs: map[types.UID]*jobEntry{},
		queues: map[string]*queueState{}, queueObjects: map[string]*scheduling.Queue{}, namespaces: map[string]*corev1.Namespace{},
		classes: map[string]*schedulingv1.PriorityClass{}, budgets: map[string]map[string]*policyv1.PodDisruptionBudget{},
		policies: map[string]policyEntry{}, limitHeads: map[*quota.Limit]limitHead{}, claims: map[types.NamespacedName]*claimUsers{},
		alarms:    gangHeap{byAlarm: true},
		waitLists: waitLists{byKey: map[string]*waitList{}, byTriggers: map[trigger]map[*waitList]struct{}{}},
		backlog:   backlog{kinds: map[string]int{}},
		past:      pastUse{savedAt: map[string]time.Time{}},
		holds:     map[*hold]struct{}{}, scalingUp: map[*gangState]struct{}{}, leaving: map[*pod]struct{}{},
		placements: map[Ticket]*placement{}, evictions: map[Ticket]*eviction{}, nominatedElsewhere: map[*pod]heldPod{},
	}
}

// SetTime gives the time of the calls that follow.
func (p *Planner) SetTime(now time.Time) {
	p.now = now
	p.tree.SetTime(now)
}

// Pass acts on all that has changed. The first must come after every existing object has been given.
func (p *Planner) Pass() Decisions {
	p.takeUpChanges()
	for turns := 0; turns < turnsPerPass && len(p.busy) > 0; turns++ {
		p.workOn(p.next(), p.takeTurn)
		p.reviewAll()
	}
	if len(p.busy) == 0 {
		p.electHeads()
		p.limitScaleUps()
	}
	if len(p.busy)+len(p.dirty) == 0 {
		p.cluster.PruneShapes()
	}
	p.savePastUse()
	p.planReorder()
	decisions := p.out
	decisions.WakeAt = p.nextWake()
	p.out = Decisions{}
	return decisions
}

// takeUpChanges brings the queues and the agendas up to date, so that turns can begin.
func (p *Planner) takeUpChanges() {
	p.applyDeviceChanges()
	p.applyQueueChanges()
	p.applyNewNames()
	p.applyNetworkChanges()
	for p.alarms.Len() > 0 && !p.alarms.first().alarm.After(p.now) {
		g := p.alarms.first()
		p.clearAlarm(g)
		p.markDirty(g)
	}
	p.reorder()
	p.reviewAll()
	p.tree.Settle()
	p.restorePastUse()
	if !p.started {
		p.started = true
		p.recoverEvictions()
		p.loadReservations()
		p.reviewAll()
		p.tree.Settle()
	}
}

// reviewAll reviews every gang that has changed, or that a change could help.
func (p *Planner) reviewAll() {
	for p.wakeWaitLists(); len(p.dirty) > 0; p.wakeWaitLists() {
		for i := 0; i < len(p.dirty); i++ {
			g := p.dirty[i]
			g.dirty = false
			p.workOn(g, p.review)
		}
		clear(p.dirty)
		p.dirty = p.dirty[:0]
	}
}

func (p *Planner) workOn(g *gangState, work func(*gangState)) {
	p.current = g
	work(g)
	p.current = nil
}

// WorkingOn is for after a panic in Pass. It returns the PodGroup, or else the pod, that was being worked on, or nil.
func (p *Planner) WorkingOn() metav1.Object {
	switch g := p.current; {
	case g == nil:
	case g.group != nil:
		return g.group
	case len(g.pods) > 0:
		return g.pods[0].Object
	}
	return nil
}

func (p *Planner) nextWake() time.Time {
	if len(p.busy)+len(p.dirty) > 0 {
		return p.now
	}
	wake := ordering.Earliest(p.changes.recheckStorageAt, p.changes.retryPreemptionAt)
	wake = ordering.Earliest(wake, ordering.Earliest(p.past.saveAt, p.past.reorderAt))
	if p.alarms.Len() > 0 {
		wake = ordering.Earliest(wake, p.alarms.first().alarm)
	}
	return wake
}

// markDirty has the gang reviewed. It does nothing for nil.
func (p *Planner) markDirty(g *gangState) {
	if g != nil && !g.dirty && !g.forgotten {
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
