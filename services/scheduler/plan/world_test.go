package plan_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"
	vctopology "volcano.sh/apis/pkg/apis/topology/v1alpha1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/plan"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

const namespace = "ns"

// reporter is a *testing.T or a *rapid.T.
type reporter interface {
	Helper()
	Fatalf(string, ...any)
	Context() context.Context
}

// The streams by which changes reach the planner. Each keeps its order, and none waits for another.
const (
	podStream = iota
	groupStream
	jobStream
	outcomeStream
	streams
)

// world plays the API server, the Job controller and the kubelets for one planner, on a clock of its own.
// Every decision is checked against the invariants as it is carried out.
type world struct {
	t         reporter
	now       time.Time
	config    plan.Config
	planner   *plan.Planner
	informers informers.SharedInformerFactory
	// As in the service, a pass runs only after a change or at wakeAt, so that a missed alarm shows.
	changed bool
	wakeAt  time.Time

	serial int

	nodes   map[string]*corev1.Node
	pods    map[string]*corev1.Pod
	gangs   map[string]*testGang
	queues  map[string]*scheduling.Queue
	classes map[string]*schedulingv1.PriorityClass
	budgets []*policyv1.PodDisruptionBudget
	storage storage

	hyperNodes map[string]*vctopology.HyperNode
	policies   map[string]*basalt.QueuePolicy
	namespaces map[string]*corev1.Namespace
	pastWrites int

	pending [streams][]func(*plan.Planner)
	// While delaying is set, the outcomes of writes are kept in delayed.
	delaying bool
	delayed  []func(*plan.Planner)
	// shuffle, if set, chooses among so many streams with changes. The last choice is to run a pass instead.
	shuffle func(choices int) int
	// grace is how long an evicted pod takes to go.
	grace time.Duration

	evictions, refusedEvictions, writes int
	// turns is the planner's count at the last mark.
	turns int
	// owed are the gangs for which pods were evicted, and that have not had a bind since.
	owed map[string]bool
}

// testGang is a PodGroup, with or without a Job.
type testGang struct {
	group *scheduling.PodGroup
	job   *batch.Job
	// admitted holds, by task, what admission makes of the Job's templates.
	admitted map[string]corev1.PodSpec
	// stalled Jobs get no pods.
	stalled bool
	// refused is the start of the names of the pods whose binds are refused, if any are.
	refused string
	// guarded is set while the API server refuses to evict its pods.
	guarded bool
	// runs is how long its pods run, or 0 for ever.
	runs time.Duration
	// harmed is set once something outside the planner has taken a member from it.
	harmed    bool
	started   time.Time
	announced []string
	// remaining is the most pods that an eviction was announced to have left.
	remaining int
}

func defaultConfig() plan.Config {
	return plan.Config{
		SchedulerNames: []string{"volcano"}, ReserveAfter: 30 * time.Second, ReleaseAfter: 10 * time.Minute,
		PromiseFor: 5 * time.Minute, MaxWaitingPods: 1000,
	}
}

func newWorld(t reporter) *world {
	return &world{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), config: defaultConfig(),
		nodes: map[string]*corev1.Node{}, pods: map[string]*corev1.Pod{}, gangs: map[string]*testGang{},
		queues: map[string]*scheduling.Queue{}, classes: map[string]*schedulingv1.PriorityClass{},
		storage: newStorage(), owed: map[string]bool{}, policies: map[string]*basalt.QueuePolicy{}, namespaces: map[string]*corev1.Namespace{},
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func sorted[V any](byName map[string]V) []V {
	var values []V
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		values = append(values, byName[name])
	}
	return values
}

// restart replaces the planner with one that knows only what is stored.
func (w *world) restart() {
	// The informers are never started: their stores are filled directly.
	w.informers = informers.NewSharedInformerFactory(nil, 0)
	placementRules, err := rules.New(w.t.Context(), rules.Options{Client: volumeWriter{world: w}, Informers: w.informers})
	w.must(err)
	w.planner, w.pending = plan.New(w.config, placementRules), [streams][]func(*plan.Planner){}
	p := w.planner
	p.SetTime(w.now)
	w.storeAll()
	for _, node := range sorted(w.nodes) {
		p.SetNode(node)
	}
	for _, hyperNode := range sorted(w.hyperNodes) {
		p.SetHyperNode(hyperNode)
	}
	for _, queue := range sorted(w.queues) {
		p.SetQueue(queue)
	}
	for _, object := range sorted(w.namespaces) {
		p.SetNamespace(object)
	}
	for _, policy := range sorted(w.policies) {
		p.SetQueuePolicy(policy)
	}
	for _, class := range sorted(w.classes) {
		p.SetPriorityClass(class)
	}
	for _, budget := range w.budgets {
		p.SetBudget(budget)
	}
	for _, g := range sorted(w.gangs) {
		if g.job != nil {
			p.SetJob(trimmedJob(g.job))
		}
		if g.group != nil {
			p.SetGroup(g.group)
		}
	}
	for _, pod := range sorted(w.pods) {
		p.SetPod(trimmedPod(pod))
	}
	w.pass()
}

// The planner gets objects as the service's caches hold them.
func trimmedPod(pod *corev1.Pod) *corev1.Pod { return plan.Trim(pod.DeepCopy()) }
func trimmedJob(job *batch.Job) *batch.Job   { return plan.TrimJob(job.DeepCopy()) }

// tell returns the planner for a call that reports a change.
func (w *world) tell() *plan.Planner {
	w.changed = true
	return w.planner
}

func (w *world) meta(name string) metav1.ObjectMeta {
	w.serial++
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(fmt.Sprint("uid-", w.serial)),
		CreationTimestamp: metav1.NewTime(w.now), Generation: 1, ResourceVersion: "1",
	}
}

func (w *world) send(stream int, change func(*plan.Planner)) {
	if w.delaying && stream == outcomeStream {
		w.delayed = append(w.delayed, change)
		return
	}
	w.pending[stream] = append(w.pending[stream], change)
}

// answer ends a delay of the outcomes.
func (w *world) answer() {
	w.pending[outcomeStream] = append(w.pending[outcomeStream], w.delayed...)
	w.delaying, w.delayed = false, nil
}

func (w *world) putPod(pod *corev1.Pod) {
	w.pods[pod.Name] = pod
	w.send(podStream, func(p *plan.Planner) { p.SetPod(trimmedPod(pod)) })
}

func (w *world) editPod(name string, edit func(*corev1.Pod)) {
	pod := w.pods[name].DeepCopy()
	edit(pod)
	w.putPod(pod)
}

func (w *world) removePod(pod *corev1.Pod) {
	delete(w.pods, pod.Name)
	w.send(podStream, func(p *plan.Planner) { p.DeletePod(pod.UID) })
}

func (w *world) editGroup(g *testGang, edit func(*scheduling.PodGroup)) {
	group := g.group.DeepCopy()
	edit(group)
	group.Generation++
	g.group = group
	w.send(groupStream, func(p *plan.Planner) { p.SetGroup(group) })
}

func gangName(pod *corev1.Pod) string {
	if name := pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey]; name != "" {
		return name
	}
	return pod.Name
}

func (w *world) podsOf(gang string) []*corev1.Pod {
	return slices.DeleteFunc(sorted(w.pods), func(pod *corev1.Pod) bool { return gangName(pod) != gang })
}

func occupies(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func runs(pod *corev1.Pod) bool {
	return occupies(pod) && pod.DeletionTimestamp == nil
}

// settle runs until nothing more happens without time passing.
func (w *world) settle() {
	for round := 0; ; round++ {
		if round > 5000 {
			w.t.Fatalf("the planner never comes to rest")
		}
		w.runControllers()
		w.deliver()
		if !w.changed && (w.wakeAt.IsZero() || w.wakeAt.After(w.now)) {
			return
		}
		w.pass()
	}
}

// deliver passes on changes, all of them unless they are shuffled, and reports whether there were any.
func (w *world) deliver() (some bool) {
	w.planner.SetTime(w.now)
	for {
		var ready []int
		for stream := range streams {
			if len(w.pending[stream]) > 0 {
				ready = append(ready, stream)
			}
		}
		if len(ready) == 0 {
			return some
		}
		choice := 0
		if w.shuffle != nil && some {
			if choice = w.shuffle(len(ready) + 1); choice == len(ready) {
				return true
			}
		} else if w.shuffle != nil {
			choice = w.shuffle(len(ready))
		}
		stream := ready[choice]
		change := w.pending[stream][0]
		w.pending[stream], some = w.pending[stream][1:], true
		change(w.tell())
	}
}

// wait lets time pass, stopping at each alarm, and at each second for the kubelets.
func (w *world) wait(duration time.Duration) {
	for end := w.now.Add(duration); w.now.Before(end); w.settle() {
		next := w.now.Add(time.Second)
		if w.wakeAt.After(w.now) && w.wakeAt.Before(next) {
			next = w.wakeAt
		}
		if w.now = next; end.Before(next) {
			w.now = end
		}
	}
}

// pass carries out one pass's decisions.
func (w *world) pass() {
	d := w.planner.Pass()
	w.changed, w.wakeAt = false, d.WakeAt
	for _, preparation := range d.Preparations {
		w.prepare(preparation)
	}
	for _, binding := range d.Bindings {
		w.bind(binding)
	}
	for _, eviction := range d.Evictions {
		w.evict(eviction)
	}
	for _, update := range d.Groups {
		w.writeStatus(update)
	}
	for _, update := range d.PastUse {
		w.writePastUse(update)
	}
	for _, notice := range d.Notices {
		if pod := w.pods[notice.Pod.Name]; pod != nil && pod.UID == notice.Pod.UID && pod.Spec.NodeName == "" {
			w.writes++
			w.editPod(pod.Name, func(pod *corev1.Pod) {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: notice.Reason, Message: notice.Message}}
			})
		}
	}
	for _, kept := range d.Kept {
		w.writeKept(kept)
	}
	for _, a := range d.Announcements {
		if a.Group != nil && w.gangs[a.Group.Name] != nil {
			g := w.gangs[a.Group.Name]
			g.announced, g.remaining = append(g.announced, string(a.Verb)), max(g.remaining, a.Remaining)
		}
	}
}

func (w *world) bind(binding plan.Binding) {
	outcomes := slices.Repeat([]error{plan.ErrSkipped}, len(binding.Pods))
	defer w.send(outcomeStream, func(p *plan.Planner) { p.Bound(binding.Ticket, outcomes) })
	if known := binding.Confirm; known != nil {
		if g := w.gangs[known.Name]; g == nil || g.group == nil {
			return
		} else if live := g.group; live.Spec.MinMember != known.Spec.MinMember {
			w.send(outcomeStream, func(p *plan.Planner) { p.RefreshGroup(live) })
			return
		}
	}
	w.checkPolicies(binding)
	refuses := func(a plan.Assignment) bool {
		g := w.gangs[gangName(a.Pod)]
		return g != nil && g.refused != "" && strings.HasPrefix(a.Pod.Name, g.refused)
	}
	refusal := errors.New("denied by policy")
	if i := slices.IndexFunc(binding.Pods, refuses); i >= 0 && binding.DryRunFirst {
		outcomes[i] = refusal
		return
	}
	for i, a := range binding.Pods {
		switch pod := w.pods[a.Pod.Name]; {
		case pod == nil || pod.UID != a.Pod.UID:
			outcomes[i] = plan.ErrGone
		case pod.Spec.NodeName != "":
			w.t.Fatalf("pod %s is bound twice", pod.Name)
		case refuses(a):
			outcomes[i] = refusal
		default:
			outcomes[i] = nil
			w.checkBind(pod, a.Node)
			w.start(pod, a.Node)
		}
		if outcomes[i] != nil && binding.Together {
			return
		}
	}
}

func (w *world) start(pod *corev1.Pod, node string) {
	delete(w.owed, gangName(pod))
	if g := w.gangs[gangName(pod)]; g != nil && g.started.IsZero() {
		g.started = w.now
	}
	w.editPod(pod.Name, func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Status.Phase = node, corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now)}}
	})
}

func (w *world) evict(eviction plan.Eviction) {
	guarded := func(pod *corev1.Pod) bool { return w.gangs[gangName(pod)] != nil && w.gangs[gangName(pod)].guarded }
	if slices.ContainsFunc(eviction.Pods, guarded) {
		// One refusal in the dry run spares them all.
		var spared []types.UID
		for _, pod := range eviction.Pods {
			spared = append(spared, pod.UID)
		}
		w.refusedEvictions++
		w.send(outcomeStream, func(p *plan.Planner) { p.Evicted(eviction.Ticket, spared) })
		return
	}
	// A gang that has ended before the planner could hear of it is owed nothing.
	if record := eviction.Record; record != nil && w.gangs[record.Group.Name] != nil {
		w.owed[record.Group.Name] = true
	}
	for _, victim := range eviction.Pods {
		if pod := w.pods[victim.Name]; pod != nil && pod.UID == victim.UID && !eviction.Abandoned {
			w.evictions++
			// A preemptor can itself be preempted, by a gang that came while its victims were ending.
			delete(w.owed, gangName(pod))
			w.editPod(pod.Name, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(w.now.Add(w.grace))) })
		}
	}
	w.send(outcomeStream, func(p *plan.Planner) { p.Evicted(eviction.Ticket, nil) })
}

func (w *world) writeStatus(update plan.GroupUpdate) {
	g, s := w.gangs[update.Group.Name], update.Status
	if g == nil || g.group == nil || g.group.UID != update.Group.UID {
		return
	}
	w.writes++
	w.editGroup(g, func(group *scheduling.PodGroup) {
		group.Status = vcscheduling.PodGroupStatus{Phase: s.Phase, Running: s.Running, Succeeded: s.Succeeded, Failed: s.Failed}
		if s.Condition != "" {
			group.Status.Conditions = []vcscheduling.PodGroupCondition{{
				Type: s.Condition, Status: corev1.ConditionTrue, Reason: s.Reason, Message: s.Message, LastTransitionTime: metav1.Unix(s.Since, 0),
			}}
		}
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, plan.PlacedMinimumAnnotation, s.PlacedMinimum)
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, plan.PromisedUntilAnnotation, s.PromisedUntil)
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, plan.PreemptionAnnotation, s.Preemption)
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, plan.ReservationAnnotation, s.Reservation)
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, basalt.PlaceholdersAnnotation, s.Placeholders)
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, basalt.ReleaseAtAnnotation, s.ReleaseAt)
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, basalt.TooLargeForAnnotation, s.TooLargeFor)
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, basalt.DomainAnnotation, s.Location)
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, basalt.DomainLabelsAnnotation, s.DomainLabels)
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, scheduling.AllocatedHyperNodeAnnotation, s.Domain)
	})
}

// runControllers ends the pods whose time is up, and makes those that admitted Jobs lack.
func (w *world) runControllers() {
	for _, pod := range sorted(w.pods) {
		g := w.gangs[gangName(pod)]
		switch {
		case pod.DeletionTimestamp != nil && !w.now.Before(pod.DeletionTimestamp.Time):
			w.removePod(pod)
		case runs(pod) && g != nil && g.runs > 0 && !w.now.Before(g.started.Add(g.runs)):
			w.editPod(pod.Name, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
		}
	}
	for _, g := range sorted(w.gangs) {
		if g.job != nil && g.group != nil && !g.stalled && g.group.Status.Phase != "" && g.group.Status.Phase != vcscheduling.PodGroupPending {
			w.makePods(g.job)
		}
	}
}
