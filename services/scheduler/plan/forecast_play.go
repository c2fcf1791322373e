package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/indexset"
	"github.com/basalt-sh/basalt/internal/ordering"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

// These bound a forecast: how far it looks, and the turns and the pods that it spends on that.
const (
	forecastHorizon             = 90 * 24 * time.Hour
	forecastTurns, forecastPods = 50_000, 50_000
)

// prediction is when the followed gangs start.
type prediction struct {
	starts map[gangKey]time.Time
	// neverFits holds the gangs for which the copy lacks something altogether, such as an extended resource that a driver supplies.
	neverFits map[gangKey]bool
	// unknown says, by queue, why the other gangs have no start.
	unknown map[string]scheduling.StartUnknown
}

// playback runs a copy of the planner forward on a clock of its own, so that a forecast follows the very rules that will decide.
// It plays the rest of the cluster: admitted Jobs get their pods, every write succeeds at once, and gangs end when they said.
type playback struct {
	*Planner
	prediction
	from *snapshot
	// requests holds what the gangs' tasks ask for, if they have resource claims.
	requests map[gangKey]map[string]resources.Vector
	// unstarted holds the followed gangs that have no start yet.
	unstarted map[gangKey]bool
	// endings is in the order of time.
	endings  []ending
	podsMade int
}

type ending struct {
	at   time.Time
	gang *gangState
}

func (s *snapshot) playForward(ctx context.Context) (prediction, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	planner, err := s.newPlanner(ctx)
	if err != nil {
		return prediction{}, err
	}
	b := &playback{
		Planner: planner, prediction: prediction{starts: map[gangKey]time.Time{}, neverFits: map[gangKey]bool{}},
		from: s, requests: map[gangKey]map[string]resources.Vector{}, unstarted: map[gangKey]bool{},
	}
	for _, c := range s.gangs {
		b.requests[c.key] = c.requests
	}
	for _, key := range s.followed {
		b.unstarted[key] = true
	}
	wakeAt := b.begin(s.gangs)
	for lastTurn := forecastTurns + len(s.gangs); len(b.unstarted) > 0 && ctx.Err() == nil; wakeAt = b.step() {
		if b.turns > lastTurn || b.podsMade > forecastPods {
			break
		}
		if !wakeAt.Equal(b.now) {
			if len(b.endings) == 0 || b.endings[0].at.Sub(s.now) > forecastHorizon {
				break
			}
			b.SetTime(ordering.Earliest(wakeAt, b.endings[0].at))
			b.endDue()
		}
	}
	var left []*gangState
	for _, key := range s.followed {
		if g := b.gangs[key]; g != nil && b.unstarted[key] {
			left, b.neverFits[key] = append(left, g), g.wait != nil && g.wait.tooLargeFor != ""
		}
	}
	b.unknown = b.whyNoStarts(left)
	return b.prediction, ctx.Err()
}

// begin makes the first pass, notes when the running gangs will end, and returns when to go on.
func (b *playback) begin(gangs []gangCopy) time.Time {
	b.step()
	for _, c := range gangs {
		g := b.gangs[c.key]
		if g == nil {
			continue
		}
		b.makePods(g)
		if end := b.expectedEnd(g); !g.used.IsZero() && end.Add(overdueLag).After(b.now) {
			b.expectEnd(g, ordering.Latest(end, b.now.Add(time.Second)))
		}
	}
	return b.now
}

// step makes a pass and carries it out. It returns when to make the next, which is now if anything was done.
func (b *playback) step() time.Time {
	d := b.Pass()
	for _, preparation := range d.Preparations {
		b.Prepared(preparation.Ticket, nil)
	}
	for _, binding := range d.Bindings {
		g := b.placements[binding.Ticket].gang
		if b.Bound(binding.Ticket, make([]error, len(binding.Pods))); binding.Together {
			b.noteStart(g)
			b.expectEnd(g, b.expectedEnd(g))
		}
	}
	for _, eviction := range d.Evictions {
		if eviction.Abandoned {
			continue
		}
		b.Evicted(eviction.Ticket, nil)
		for _, pod := range eviction.Pods {
			b.DeletePod(pod.UID)
		}
	}
	for _, update := range d.Groups {
		g := b.gangs[gangKey{namespace: update.Group.Namespace, name: update.Group.Name}]
		if b.makePods(g); g != nil && g.admitted && g.wait == nil && !g.spec.Templated && len(g.pods) == 0 {
			// Nothing says what pods its owner will make, so its admission stands for its start.
			b.noteStart(g)
		}
	}
	if len(b.dirty) > 0 {
		return b.now
	}
	return d.WakeAt
}

func (b *playback) noteStart(g *gangState) {
	if b.unstarted[g.key] {
		delete(b.unstarted, g.key)
		b.starts[g.key] = b.now
	}
}

func (b *playback) expectEnd(g *gangState, at time.Time) {
	if g.spec.Estimate > 0 {
		i, _ := slices.BinarySearchFunc(b.endings, at, func(e ending, at time.Time) int { return e.at.Compare(at) })
		b.endings = slices.Insert(b.endings, i, ending{at, g})
	}
}

// endDue removes the gangs whose time is up. One that has been evicted meanwhile has a later end, or none yet.
func (b *playback) endDue() {
	for ; len(b.endings) > 0 && !b.endings[0].at.After(b.now); b.endings = b.endings[1:] {
		g := b.endings[0].gang
		if g.forgotten || b.expectedEnd(g).After(b.now) {
			continue
		}
		for len(g.pods) > 0 {
			b.DeletePod(g.pods[0].Object.UID)
		}
		if entry := g.job; entry != nil {
			b.DeleteJob(entry.uid)
		}
		if group := g.group; group != nil {
			b.DeleteGroup(group.Namespace, group.Name, group.UID)
		}
	}
}

// makePods gives an admitted Job the pods that it lacks. It does nothing for nil.
func (b *playback) makePods(g *gangState) {
	if g == nil || !g.admitted || !g.spec.Templated || g.spec.Blocked || g.members.unmade == 0 {
		return
	}
	made := map[string]indexset.Set{}
	for _, m := range g.pods {
		if made[m.Task] == nil {
			made[m.Task] = indexset.Set{}
		}
		made[m.Task].Insert(m.role.Index)
	}
	_, build := gang.PodBuilder(g.job.object, g.group)
	for _, task := range g.members.tasks {
		for index := 0; task.ours && task.unmade > 0 && index < task.Replicas && b.podsMade <= forecastPods; index++ {
			if made[task.Name].Has(index) || task.Ended.Has(index) {
				continue
			}
			b.podsMade++
			task.unmade--
			pod := Trim(build(task.Name, index))
			pod.UID, pod.CreationTimestamp = types.UID(fmt.Sprint("forecast-", b.podsMade)), metav1.NewTime(b.now)
			pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey] = g.key.name
			if class := b.classOf(pod.Spec.PriorityClassName); class != nil {
				pod.Spec.Priority, pod.Spec.PreemptionPolicy = &class.Value, class.PreemptionPolicy
			}
			b.SetPod(b.from.pod(podCopy{object: pod, request: b.requests[g.key][task.Name]}))
		}
	}
}
