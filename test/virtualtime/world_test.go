// Package virtualtime_test runs the scheduler's and the Job controller's decisions together, on nodes that break,
// with no API server and a clock that jumps from event to event. docs/reliability.md has the method and the figures.
//
// The world stands in for the API server, the nodes and the services' shells. The ledger judges the outcome.
package virtualtime_test

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/basalt-sh/basalt/internal/podstate"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
)

const (
	day = 24 * time.Hour
	// overtime is how long jobs may take to end after the last submission and the last repair.
	overtime = 60 * day
	// maxRounds bounds the writes that may follow from each other while no time passes.
	maxRounds = 1000
)

// scenario is one run. Jobs are submitted throughout its length.
type scenario struct {
	seed        uint64
	nodes, jobs int
	length      time.Duration
	faults      []fault
	// gang, if set, is the size of every job.
	gang int
	// tamper, if set, spoils the controller's inputs.
	tamper func(*lifecycle.Input)
}

// world holds the objects. Each is replaced and never changed, since the planner keeps what it is given.
type world struct {
	testing.TB
	scenario
	random *rand.Rand
	now    time.Time
	agenda agenda
	serial int

	nodeByName map[string]*node
	podByName  map[string]*pod
	jobByName  map[string]*job

	controller *controller
	scheduler  *scheduler
	ledger     *ledger
}

type job struct {
	object *batch.Job
	group  *scheduling.PodGroup
	// pods and programs are by index. The members of a gang share one program.
	pods     []*pod
	programs []*program
	memory   jobMemory
}

type pod struct {
	object *corev1.Pod
	job    *job
	index  int
	node   *node
	// alive is the truth about its process, which a dead node does not report.
	alive bool
	log   string
}

func run(tb testing.TB, s scenario) *ledger {
	w := &world{
		TB: tb, scenario: s, random: rand.New(rand.NewPCG(s.seed, 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		nodeByName: map[string]*node{}, podByName: map[string]*pod{}, jobByName: map[string]*job{},
	}
	w.controller, w.scheduler, w.ledger = newController(w), newScheduler(w), newLedger(&w.now)
	w.addNodes()
	w.submitJobs()
	for end := w.now.Add(s.length + overtime); len(w.agenda) > 0 && w.agenda[0].at.Before(end); w.settle() {
		w.now = w.agenda[0].at
		w.scheduler.planner.SetTime(w.now)
		for len(w.agenda) > 0 && !w.agenda[0].at.After(w.now) {
			heap.Pop(&w.agenda).(event).do()
		}
	}
	w.ledger.close()
	return w.ledger
}

// settle runs the services until they have nothing more to write. Only a change or an alarm wakes them, so a missed alarm loses a job.
func (w *world) settle() {
	for round := 0; len(w.controller.queue) > 0 || w.scheduler.due; round++ {
		if round == maxRounds {
			w.Fatalf("the services never come to rest at %s", w.now)
		}
		w.controller.reconcileQueued()
		if w.scheduler.due {
			w.scheduler.pass()
		}
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// between draws whole seconds, which is all that the API stores.
func (w *world) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(w.random.Int64N(int64(most-least)+1))).Truncate(time.Second)
}

func (w *world) create(meta *metav1.ObjectMeta) {
	w.serial++
	meta.UID, meta.CreationTimestamp, meta.Generation = types.UID(fmt.Sprint(w.serial)), metav1.NewTime(w.now), 1
}

func (j *job) podObjects() (objects []*corev1.Pod) {
	for _, p := range j.pods {
		if p != nil {
			objects = append(objects, p.object)
		}
	}
	return objects
}

func (p *pod) exists() bool { return p.job.pods[p.index] == p }

// editPod gives edit a shallow copy. The pod goes once it has neither grace nor a finalizer left.
func (w *world) editPod(p *pod, edit func(*corev1.Pod)) {
	if !p.exists() {
		return
	}
	p.object = new(*p.object)
	edit(p.object)
	w.scheduler.setPod(p.object)
	w.controller.wake(p.job)
	if grace := p.object.DeletionGracePeriodSeconds; grace != nil && *grace == 0 && len(p.object.Finalizers) == 0 {
		w.removePod(p)
	}
}

func (w *world) removePod(p *pod) {
	p.job.pods[p.index] = nil
	delete(w.podByName, p.object.Name)
	if p.node != nil {
		p.node.pods = slices.DeleteFunc(p.node.pods, func(other *pod) bool { return other == p })
	}
	w.scheduler.deletePod(p.object)
}

func (w *world) deletePod(p *pod, grace time.Duration) {
	if p.node == nil || podstate.Ended(p.object) {
		grace = 0
	}
	first := p.object.DeletionTimestamp == nil
	if !first && grace > 0 {
		return
	}
	w.editPod(p, func(object *corev1.Pod) {
		object.DeletionTimestamp, object.DeletionGracePeriodSeconds = new(metav1.NewTime(w.now.Add(grace))), new(int64(grace.Seconds()))
		if first {
			object.Generation++
		}
	})
	if first && p.node != nil {
		w.stop(p)
	}
}

func (w *world) setGroup(j *job, group *scheduling.PodGroup) {
	j.group = group
	w.scheduler.setGroup(group)
	w.controller.wake(j)
}

// after has something happen later. Events of the same time happen in the order in which they were planned.
func (w *world) after(wait time.Duration, do func()) {
	w.serial++
	heap.Push(&w.agenda, event{w.now.Add(wait), w.serial, do})
}

// setAlarm replaces an alarm. The zero time clears it.
func (w *world) setAlarm(alarm *time.Time, at time.Time, ring func()) {
	if at.Equal(*alarm) {
		return
	}
	if *alarm = at; !at.IsZero() {
		w.after(at.Sub(w.now), func() {
			if alarm.Equal(at) {
				*alarm = time.Time{}
				ring()
			}
		})
	}
}

type event struct {
	at     time.Time
	serial int
	do     func()
}

// agenda is a heap of events.
type agenda []event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(event)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at.Before(a[j].at) || a[i].at.Equal(a[j].at) && a[i].serial < a[j].serial
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
