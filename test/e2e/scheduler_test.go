package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/test/harness"
)

// schedulerMoment is long enough for the scheduler to do what it should not.
const schedulerMoment = 2 * time.Second

func schedulerAsks(list string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = harness.Resources(list) }
}

func schedulerMinimum(members int32, queue, resources string) vcscheduling.PodGroupSpec {
	spec := vcscheduling.PodGroupSpec{MinMember: members, Queue: queue}
	if resources != "" {
		spec.MinResources = new(harness.Resources(resources))
	}
	return spec
}

func TestAGangScalesAClusterUpFromNoNodes(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	bus := e.Record()
	job := e.Job("a").Task("w", 3).Requests("cpu=4").Create()
	for range 2 {
		for _, pod := range e.AwaitPods("a", 3, corev1.PodPending) {
			e.AwaitPodReason(pod, corev1.PodReasonUnschedulable, "nodes")
		}
		e.AddNodes(1, "cpu=4")
	}
	e.AwaitGroupReason(e.GroupOf(job), "NeverFits", "2 of the 3 members")
	if bound := e.CountBound("a-"); bound != 0 {
		t.Fatalf("%d pods are bound on room for 2 of 3", bound)
	}
	e.AddNodes(1, "cpu=4")
	e.AwaitPhase(job, vcbatch.Completed)
	e.AwaitEvent("a-w-0", "Scheduled", "Successfully assigned")
	bus.Await("gang.scheduled", "a")
	if story := slices.Compact(harness.Kinds(bus.Messages("gang.", "a"))); !slices.Equal(story, []string{"gang.admitted", "gang.waiting", "gang.scheduled"}) {
		t.Errorf("the bus tells %v", story)
	}
}

func TestAPodWaitsForItsGroupAndTheGroupForItsQueue(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	pod := e.Member("g", "p")
	e.AwaitPodReason(pod, "PodGroupNotFound", "does not exist")
	group := e.Group("g", schedulerMinimum(1, e.Unique("later"), ""))
	e.AwaitGroupReason(group, "QueueNotFound", e.Unique("later"))
	e.Queue("later", vcscheduling.QueueSpec{})
	e.AwaitBound(pod)
	e.Await(group, "to count its running pod", func() bool { return group.Status.Phase == vcscheduling.PodGroupRunning && group.Status.Running == 1 })
	e.Exit(pod, 0)
	e.AwaitGroupPhase(group, vcscheduling.PodGroupCompleted)
}

func TestPodsLargerThanTheirTemplatesAreStillAllOrNothing(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=3")
	e.Create(&corev1.LimitRange{ObjectMeta: e.Meta("defaults"), Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
		Type: corev1.LimitTypeContainer, DefaultRequest: harness.Resources("cpu=2"),
	}}}})
	job := e.Job("a").Task("w", 2).Requests("").Create()
	e.AwaitGroupReason(e.GroupOf(job), "NeverFits", "1 of the 2 members")
	if bound := e.CountBound("a-"); bound != 0 {
		t.Fatalf("%d pods are bound on room for 1 of 2", bound)
	}
	e.AddNodes(1, "cpu=3")
	e.AwaitPhase(job, vcbatch.Completed)
}

func TestAJobForAnotherSchedulerRuns(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	job := e.Job("a").Task("w", 2).EditPod(func(pod *corev1.PodSpec) { pod.SchedulerName = corev1.DefaultSchedulerName }).Create()
	e.AwaitPhase(job, vcbatch.Completed)
}

func TestARefusedBindBacksOffAndLetsAnotherGangBind(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	bus := e.Record()
	e.AddNodes(1, "cpu=1")
	lift := e.RefuseBinds("a-")
	a := e.Job("a").Task("w", 1).Create()
	e.AwaitGroupReason(e.GroupOf(a), "BindRefused", harness.RefusalMessage)
	e.AwaitEvent("a-w-0", "FailedScheduling", harness.RefusalMessage)
	e.AwaitPhase(e.Job("b").Task("w", 1).Create(), vcbatch.Completed)
	if len(bus.Messages("gang.scheduled", "a")) > 0 || slices.ContainsFunc(e.Events("a-w-0"), func(event corev1.Event) bool { return event.Reason == "Scheduled" }) {
		t.Error("success was announced for a refused bind")
	}
	lift()
	e.AwaitPhase(a, vcbatch.Completed)
}

func TestAQueueLimitsItsJobsAndShowsItsUsage(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	queue := e.Queue("q", vcscheduling.QueueSpec{Capability: harness.Resources("cpu=3")})
	first := e.Job("first").Queue(queue.Name).Task("w", 2).RunFor("forever").Create()
	e.AwaitPhase(first, vcbatch.Running)
	second := e.Job("second").Queue(queue.Name).Task("w", 2).Create()
	e.Await(second, "to name the limit", func() bool { return second.Status.State.Reason == "QueueCapability" })
	e.Await(queue, "to show its usage", func() bool { return queue.Status.Allocated.Cpu().Value() == 2 && !queue.Status.Share.Cpu().IsZero() })
	if pods := e.Pods("second"); len(pods) > 0 {
		t.Errorf("a job that its queue holds back has %d pods", len(pods))
	}
	e.Delete(first)
	e.AwaitPhase(second, vcbatch.Completed)
	e.Await(queue, "to show no usage", func() bool { return queue.Status.Allocated.Cpu().IsZero() && queue.Status.Allocated.Pods().IsZero() })

	series := `queue="` + queue.Name + `"`
	scheduler := e.Process("scheduler")
	if count := scheduler.Metric("basalt_scheduler_queue_wait_seconds_count", series); count != 2 {
		t.Errorf("the waits of %v gangs were measured, want 2", count)
	}
	e.Delete(second)
	e.Eventually("the queue to be deleted", func() bool { return e.Client.Delete(e.Ctx, queue) == nil })
	e.Eventually("its series to go", func() bool {
		_, page := scheduler.Get("/metrics")
		return page != "" && !strings.Contains(page, series)
	})
}

func TestKubeflowsGroupIsAdmittedBeforeItHasPods(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	queue := e.Queue("q", vcscheduling.QueueSpec{Capability: harness.Resources("cpu=3")})
	first := e.Group("first", schedulerMinimum(2, queue.Name, "cpu=2"))
	e.AwaitGroupPhase(first, vcscheduling.PodGroupInqueue)
	second := e.Group("second", schedulerMinimum(2, queue.Name, "cpu=2"))
	e.AwaitGroupReason(second, "QueueCapability", queue.Name)
	pods := e.Members("first", "first", 2)
	e.AwaitBound(pods...)
	e.Holds(second, "to stay Pending", schedulerMoment, func() bool { return second.Status.Phase == vcscheduling.PodGroupPending })
	for _, pod := range pods {
		e.Exit(pod, 0)
	}
	e.AwaitGroupPhase(second, vcscheduling.PodGroupInqueue)
}

func TestSparksExecutorsAskOnlyForNodesThatTheQueueWouldAllow(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=4")
	queue := e.Queue("q", vcscheduling.QueueSpec{Capability: harness.Resources("cpu=8")})
	e.Group("spark", schedulerMinimum(1, queue.Name, "cpu=8"))
	e.AwaitBound(e.Member("spark", "driver", schedulerAsks("cpu=4")))
	executors := e.Members("spark", "executor", 5, schedulerAsks("cpu=4"))
	e.AwaitPodReason(executors[0], corev1.PodReasonUnschedulable, "Insufficient cpu")
	for _, pod := range executors[1:] {
		e.AwaitPodReason(pod, "QueueCapability", "")
	}
	e.AddNodes(2, "cpu=4")
	e.AwaitBound(executors[0])
	e.Consistently("one executor to run", schedulerMoment, func() bool { return e.CountBound("executor") == 1 })
}

func TestKubeRayRaisesTheMinimumOfARunningGroup(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=7")
	group := e.Group("ray", schedulerMinimum(2, "", ""))
	e.AwaitBound(e.Members("ray", "old", 2, schedulerAsks("cpu=2"))...)
	e.Patch(group, `{"spec":{"minMember":4}}`)
	more := e.Members("ray", "new", 2, schedulerAsks("cpu=2"))
	e.AwaitGroupReason(group, "NotEnoughResources", "1 of the 2 more")
	if old, added := e.CountBound("old"), e.CountBound("new"); old != 2 || added != 0 {
		t.Fatalf("%d old and %d new pods are bound, want 2 and 0", old, added)
	}
	e.AddNodes(1, "cpu=2")
	e.AwaitBound(more...)
	e.AwaitGroupPhase(group, vcscheduling.PodGroupRunning)
}

func TestADrainedGangIsRepairedBeforeANewerPod(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	nodes := e.AddNodes(3, "cpu=1")
	job := e.Job("a").Task("w", 3).RunFor("forever").Create()
	pods := e.AwaitPods("a", 3, corev1.PodRunning)
	newer := e.Job("b").Task("w", 1).Create()
	e.AwaitPodReason(e.AwaitPods("b", 1, corev1.PodPending)[0], corev1.PodReasonUnschedulable, "Insufficient cpu")
	e.Patch(nodes[0], `{"spec":{"unschedulable":true}}`)
	e.Delete(pods[slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == nodes[0].Name })])
	e.AwaitGroupPhase(e.GroupOf(job), vcscheduling.PodGroupUnknown)
	e.Patch(nodes[0], `{"spec":{"unschedulable":false}}`)
	e.AwaitPods("a", 3, corev1.PodRunning)
	if e.CountBound(newer.Name+"-") != 0 {
		t.Error("the newer pod is bound")
	}
}
