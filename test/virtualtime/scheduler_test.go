package virtualtime_test

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/plan"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
	"github.com/basalt-sh/basalt/services/scheduler/sicknode"
)

// scheduler is the shell around the real planner and the real tracker of sick nodes, both with the flags' defaults.
type scheduler struct {
	*world
	planner *plan.Planner
	sick    *sicknode.Tracker
	due     bool
	alarm   time.Time
}

func newScheduler(w *world) *scheduler {
	placementRules, err := rules.NewWithoutStorage(w.Context())
	w.must(err)
	s := &scheduler{world: w}
	s.planner = plan.New(plan.Config{
		SchedulerNames: []string{basalt.VolcanoSchedulerName}, ReserveAfter: 30 * time.Second, ReleaseAfter: 10 * time.Minute,
		PromiseFor: 5 * time.Minute, MaxWaitingPods: 1000, ProtectFromScaleDown: true,
	}, placementRules)
	s.sick = sicknode.New(sicknode.Config{Workloads: 3, Cooldown: 10 * time.Minute, Share: 0.1},
		func(object *batch.Job) []*corev1.Pod { return w.jobByName[object.Name].podObjects() })
	s.planner.SetTime(w.now)
	s.planner.SetQueue(&scheduling.Queue{ObjectMeta: metav1.ObjectMeta{Name: vcscheduling.DefaultQueue}})
	return s
}

// tell returns the planner for a call that reports a change.
func (s *scheduler) tell() *plan.Planner {
	s.due = true
	return s.planner
}

func (s *scheduler) setNode(object *corev1.Node) {
	s.tell().SetNode(object)
	s.sick.SetNode(object, s.now)
}

func (s *scheduler) setPod(object *corev1.Pod) {
	s.tell().SetPod(plan.Trim(object.DeepCopy()))
	s.sick.SetPod(object, s.now)
}

func (s *scheduler) deletePod(object *corev1.Pod) {
	s.tell().DeletePod(object.UID)
	s.sick.DeletePod(object, s.now)
}

func (s *scheduler) setJob(object *batch.Job) {
	trimmed := plan.TrimJob(new(*object))
	sicknode.KeepStatus(&trimmed.Status, &object.Status)
	s.tell().SetJob(trimmed)
	s.sick.SetJob(trimmed, s.now)
}

func (s *scheduler) deleteJob(object *batch.Job) {
	s.tell().DeleteJob(object.UID)
	s.sick.DeleteJob(object)
}

func (s *scheduler) setGroup(group *scheduling.PodGroup) { s.tell().SetGroup(group) }

func (s *scheduler) pass() {
	if review := s.sick.Review(s.now); review != nil {
		for _, name := range slices.Sorted(maps.Keys(review.Avoid)) {
			s.planner.SetAvoided(name, review.Avoid[name])
		}
	}
	decisions := s.planner.Pass()
	s.due = false
	for _, binding := range decisions.Bindings {
		for _, assignment := range binding.Pods {
			s.bind(s.podByName[assignment.Pod.Name], s.nodeByName[assignment.Node])
		}
		s.tell().Bound(binding.Ticket, make([]error, len(binding.Pods)))
	}
	for _, eviction := range decisions.Evictions {
		for _, victim := range eviction.Pods {
			s.evict(s.podByName[victim.Name], eviction.Cause)
		}
		s.tell().Evicted(eviction.Ticket, nil)
	}
	for _, update := range decisions.Groups {
		s.writeStatus(update)
	}
	wakeAt := decisions.WakeAt
	if review := s.sick.WakeAt(); wakeAt.IsZero() || !review.IsZero() && review.Before(wakeAt) {
		wakeAt = review
	}
	s.setAlarm(&s.alarm, wakeAt, func() { s.due = true })
}

func (s *scheduler) evict(p *pod, cause string) {
	s.editPod(p, func(object *corev1.Pod) {
		object.Annotations = maps.Clone(object.Annotations)
		object.Annotations[basalt.EvictedForAnnotation] = cause
	})
	s.disrupt(p, "EvictionByEvictionAPI")
}

func (s *scheduler) writeStatus(update plan.GroupUpdate) {
	j, status := s.jobByName[update.Group.OwnerReferences[0].Name], update.Status
	group := new(*j.group)
	group.Status = vcscheduling.PodGroupStatus{Phase: status.Phase, Running: status.Running, Succeeded: status.Succeeded, Failed: status.Failed}
	if status.Condition != "" {
		group.Status.Conditions = []vcscheduling.PodGroupCondition{{
			Type: status.Condition, Status: corev1.ConditionTrue, Reason: status.Reason, Message: status.Message, LastTransitionTime: metav1.Unix(status.Since, 0),
		}}
	}
	group.Annotations = maps.Clone(group.Annotations)
	group.Annotations[plan.PlacedMinimumAnnotation] = status.PlacedMinimum
	group.Annotations[plan.PromisedUntilAnnotation] = status.PromisedUntil
	group.Annotations[plan.ReservationAnnotation] = status.Reservation
	group.Annotations[basalt.ReleaseAtAnnotation] = status.ReleaseAt
	group.Annotations[basalt.TooLargeForAnnotation] = status.TooLargeFor
	maps.DeleteFunc(group.Annotations, func(_, value string) bool { return value == "" })
	if plan.StatusOf(group) != status {
		s.Fatalf("the planner asks for a status that this shell cannot write: %+v", status)
	}
	s.world.setGroup(j, group)
}
