package operators_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/operators"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/test/harness"
)

// siteFor begins a test of one kind.
func siteFor(t *testing.T, name string) site {
	t.Helper()
	s := site{harness.New(t), kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })]}
	s.kind.operator.ensure(s.Env)
	return s
}

// apply creates some documents, of which the last is a workload.
func (s site) apply(documents ...string) (w workload) {
	s.T.Helper()
	for _, document := range documents {
		s.Eventually("the operator's webhook to accept a manifest", func() bool {
			created, err := s.TryApply(document)
			if err == nil {
				w = workload{created[0], s}
			} else if !strings.Contains(err.Error(), "webhook") {
				s.T.Fatal(err)
			}
			return err == nil
		})
	}
	// The operator would replace the pods that the harness deletes. The test may have deleted it already.
	s.T.Cleanup(func() { _ = s.Client.Delete(s.Ctx, w.Unstructured) })
	return w
}

// replicated is a replicated job whose pods take one GPU each, and run until they are told to end. Its other fields are YAML, with a comma after each.
type replicated struct {
	name                    string
	replicas, pods          int
	fields, metadata, inPod string
	// completions is pods if it is 0.
	completions int
	// container is the name that Trainer expects of an initializer.
	container string
}

func (r replicated) String() string {
	return fmt.Sprintf(`{name: %s, replicas: %d, %s template: {metadata: {%s}, spec: {parallelism: %d, completions: %d, backoffLimit: 0,
  podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: NotIn, values: [1]}}]},
  template: {metadata: {annotations: {sim.basalt.sh/run-for: forever}}, spec: {%s schedulerName: volcano, restartPolicy: Never,
    containers: [{name: %s, image: registry.test/train, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}},`,
		r.name, r.replicas, r.fields, r.metadata, r.pods, cmp.Or(r.completions, r.pods), r.inPod, cmp.Or(r.container, "node"))
}

func (s site) jobSet(annotations, fields string, jobs ...replicated) workload {
	s.T.Helper()
	return s.apply(fmt.Sprintf("{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: train, annotations: {%s}}, spec: {%s replicatedJobs: %v}}",
		annotations, fields, jobs))
}

// awaitPods waits until a task has this many pods that are not leaving, and all are in a phase. An empty task is any.
func (w workload) awaitPods(task string, count int, phase corev1.PodPhase) (pods []*corev1.Pod) {
	w.site.T.Helper()
	w.site.Eventually(fmt.Sprintf("%d pods of task %q to be %s", count, task, phase), func() bool {
		pods = slices.DeleteFunc(w.pods(), func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || task != "" && operators.MemberOf(pod).Task != task
		})
		return len(pods) == count && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Status.Phase != phase })
	})
	return pods
}

// awaitWhole waits until a task's pods all wait in one group for lack of nodes, and checks that none has one.
func (w workload) awaitWhole(task string, count int) *scheduling.PodGroup {
	s := w.site
	s.T.Helper()
	pods := w.awaitPods(task, count, corev1.PodPending)
	for _, pod := range pods {
		s.AwaitPodReason(pod, corev1.PodReasonUnschedulable, "")
	}
	group := s.groupOf(pods[0])
	for _, pod := range pods {
		if s.Get(pod); pod.Spec.NodeName != "" || pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey] != group.Name {
			s.T.Fatalf("pod %s is on node %q with the annotations %v, and should wait in %s", pod.Name, pod.Spec.NodeName, pod.Annotations, group.Name)
		}
	}
	return group
}

func (s site) groupOf(pod *corev1.Pod) *scheduling.PodGroup {
	s.T.Helper()
	s.Await(pod, "to name a group", func() bool { return pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey] != "" })
	group := &scheduling.PodGroup{ObjectMeta: s.Meta(pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey])}
	s.Await(group, "to exist", func() bool { return true })
	return group
}

func (s site) succeed(pods []*corev1.Pod) {
	s.T.Helper()
	for _, pod := range pods {
		s.Exit(pod, 0)
	}
}

func (s site) cordon(node *corev1.Node, cordoned bool) {
	s.T.Helper()
	s.Patch(node, fmt.Sprintf(`{"spec": {"unschedulable": %t}}`, cordoned))
}

// takeNode takes one node from the test, and waits until the scheduler has seen that.
func (s site) takeNode(node *corev1.Node) (giveBack func()) {
	s.T.Helper()
	s.cordon(node, true)
	probe := s.Pod("probe")
	probe.Spec.SchedulerName = "volcano"
	probe.Spec.Containers[0].Resources.Requests = harness.Resources("cpu=1000")
	s.Create(probe)
	s.AwaitPodReason(probe, corev1.PodReasonUnschedulable, "unschedulable")
	s.Delete(probe)
	s.AwaitGone(probe)
	return func() { s.cordon(node, false) }
}

func TestAJobSetIsOneGangAllItsLife(t *testing.T) {
	t.Parallel()
	s := siteFor(t, "JobSet")
	nodes := s.addGPUNodes(4)
	queue, class := s.Queue("q", vcscheduling.QueueSpec{}), s.PriorityClass(7)
	w := s.jobSet(vcscheduling.QueueNameAnnotationKey+": "+queue.Name+", volcano.sh/network-topology-mode: soft", "failurePolicy: {maxRestarts: 1},",
		replicated{name: "leader", replicas: 1, pods: 3, completions: 1}, replicated{name: "worker", replicas: 2, pods: 2, inPod: "priorityClassName: " + class + ","})

	group := w.awaitWhole("", 5)
	s.Await(group, "to have the JobSet's settings", func() bool {
		spec := group.Spec
		return spec.MinMember == 5 && spec.Queue == queue.Name && spec.PriorityClassName == class && spec.NetworkTopology != nil && metav1.IsControlledBy(group, w)
	})
	s.addGPUNodes(1)
	w.awaitPods("", 5, corev1.PodRunning)

	t.Log("It is resumed whole.")
	s.Patch(w.Unstructured, fmt.Sprintf(suspendSpec, true))
	w.awaitNoPods()
	giveBack := s.takeNode(nodes[0])
	s.Patch(w.Unstructured, fmt.Sprintf(suspendSpec, false))
	w.awaitWhole("", 5)
	giveBack()
	pods := w.awaitPods("", 5, corev1.PodRunning)

	t.Log("It is restarted whole.")
	giveBack = s.takeNode(nodes[0])
	s.Exit(pods[4], 1)
	for _, pod := range pods {
		s.AwaitGone(pod)
	}
	group = w.awaitWhole("", 5)
	giveBack()
	w.awaitPods("", 5, corev1.PodRunning)

	t.Log("A pod is replaced after one Job has finished and its pod has been removed.")
	leader := w.awaitPods("leader", 1, corev1.PodRunning)
	s.succeed(leader)
	s.Await(leader[0], "to be counted", func() bool { return leader[0].Status.Phase == corev1.PodSucceeded && len(leader[0].Finalizers) == 0 })
	s.Delete(leader[0])
	lost := w.awaitPods("worker", 4, corev1.PodRunning)[0]
	s.Exit(lost, 2)
	s.Await(lost, "to fail", func() bool { return lost.Status.Phase == corev1.PodFailed })
	s.Await(group, "to need only the workers", func() bool { return group.Spec.MinMember == 4 })
	s.succeed(w.awaitPods("worker", 4, corev1.PodRunning))
	w.awaitEnd(operators.Succeeded)
	s.Delete(w.Unstructured)
	s.AwaitGone(group)
}

func TestLaterJobsOfAJobSetAreAGangOfTheirOwn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ ofSet, ofWorkers string }{
		"dependsOn": {"", "dependsOn: [{name: leader, status: Ready}],"},
		"InOrder":   {"startupPolicy: {startupPolicyOrder: InOrder},", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			startInStages(siteFor(t, "JobSet"), c.ofSet, c.ofWorkers)
		})
	}
}

func startInStages(s site, ofSet, ofWorkers string) {
	s.addGPUNodes(4)
	w := s.jobSet("", ofSet, replicated{name: "leader", replicas: 1, pods: 1}, replicated{name: "worker", replicas: 2, pods: 2, fields: ofWorkers})
	w.awaitPods("leader", 1, corev1.PodRunning)
	w.awaitWhole("worker", 4)
	s.addGPUNodes(1)
	s.succeed(w.awaitPods("", 5, corev1.PodRunning))
	w.awaitEnd(operators.Succeeded)
}

func TestAJobSetWithExclusivePlacementStarts(t *testing.T) {
	t.Parallel()
	s := siteFor(t, "JobSet")
	rack := "example.com/rack"
	s.AddNodes(2, "nvidia.com/gpu=1", harness.Labelled(rack, s.Unique("a")))
	s.AddNodes(2, "nvidia.com/gpu=1", harness.Labelled(rack, s.Unique("b")))
	s.jobSet("alpha.jobset.sigs.k8s.io/exclusive-topology: "+rack, "", replicated{name: "worker", replicas: 2, pods: 2}).awaitPods("", 4, corev1.PodRunning)
}

func TestAJobSetWaitsForAJobThatIsRefused(t *testing.T) {
	t.Parallel()
	s := siteFor(t, "JobSet")
	s.addGPUNodes(2)
	quota := &corev1.ResourceQuota{ObjectMeta: s.Meta("jobs"), Spec: corev1.ResourceQuotaSpec{Hard: harness.Resources("count/jobs.batch=1")}}
	s.Create(quota)
	s.Await(quota, "to be in force", func() bool { return len(quota.Status.Used) > 0 })
	w := s.jobSet("", "", replicated{name: "a", replicas: 1, pods: 1}, replicated{name: "b", replicas: 1, pods: 1})
	s.AwaitPodReason(w.awaitPods("", 1, corev1.PodPending)[0], scheduling.ReasonPodGroupNotFound, "JobSet train")
	s.Delete(quota)
	w.awaitPods("", 2, corev1.PodRunning)
}

// JobSet makes the rest of a stage only while the leader is ready.
func TestAHalfMadeStageOutlivesTheLossOfItsLeader(t *testing.T) {
	t.Parallel()
	s := siteFor(t, "JobSet")
	s.addGPUNodes(5)
	quota := &corev1.ResourceQuota{ObjectMeta: s.Meta("jobs"), Spec: corev1.ResourceQuotaSpec{Hard: harness.Resources("count/jobs.batch=2")}}
	s.Create(quota)
	s.Await(quota, "to be in force", func() bool { return len(quota.Status.Used) > 0 })
	w := s.jobSet("", "", replicated{name: "leader", replicas: 1, pods: 1},
		replicated{name: "worker", replicas: 2, pods: 2, fields: "dependsOn: [{name: leader, status: Ready}],"})
	w.awaitPods("worker", 2, corev1.PodPending)
	leader := w.awaitPods("leader", 1, corev1.PodRunning)[0]
	s.Delete(leader)
	s.AwaitGone(leader)

	w.awaitPods("leader", 1, corev1.PodRunning)
	for _, pod := range w.awaitPods("worker", 2, corev1.PodPending) {
		s.AwaitPodReason(pod, scheduling.ReasonPodGroupNotFound, "JobSet train")
	}
	s.Delete(quota)
	w.awaitPods("", 5, corev1.PodRunning)
}

// An earlier controller gave each Job a group. This JobSet would not fit as one gang.
func TestAJobSetThatRanBeforeAnUpgradeKeepsItsGroups(t *testing.T) {
	s := siteFor(t, "JobSet")
	s.addGPUNodes(2)
	controller := s.Process("controller")
	controller.Stop()
	w := s.jobSet("", "", replicated{name: "worker", replicas: 2, pods: 2})
	for _, pod := range w.awaitPods("", 4, corev1.PodPending) {
		s.AwaitPodReason(pod, scheduling.ReasonPodGroupNotFound, "JobSet train")
		owner := *metav1.GetControllerOf(pod)
		group := &scheduling.PodGroup{ObjectMeta: s.Meta("podgroup-" + string(owner.UID)), Spec: vcscheduling.PodGroupSpec{MinMember: 1}}
		if group.OwnerReferences = []metav1.OwnerReference{owner}; operators.MemberOf(pod).Index == 0 {
			s.Create(group)
		}
		s.Annotate(pod, vcscheduling.KubeGroupNameAnnotationKey, group.Name)
	}
	running := s.AwaitPods("", 2, corev1.PodRunning)
	controller.Start()
	s.Exit(running[0], 2)
	s.Eventually("every pod to run and succeed in its turn", func() bool {
		for _, pod := range w.pods() {
			if pod.Status.Phase == corev1.PodRunning && pod.UID != running[0].UID {
				s.Exit(pod, 0)
			}
		}
		return operators.StateOf(w.Unstructured).Phase == operators.Succeeded
	})
}

// forbid takes from the controller the right to get a kind, as the chart does by default.
func (s site) forbid(group, resource string) (allow func()) {
	s.T.Helper()
	allow = s.Revoke("controller", "get", resource)
	s.Eventually("the right to be gone", func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + layout.Namespace + ":basalt-controller",
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Group: group, Resource: resource},
		}}
		s.Must(s.Client.Create(s.Ctx, review))
		return !review.Status.Allowed
	})
	return allow
}

func TestWithoutTheRightToReadJobSets(t *testing.T) {
	s := siteFor(t, "TrainJob")
	// The controller remembers a denial for a while, which must not reach the other tests.
	t.Cleanup(func() { s.Process("controller").Restart() })
	s.forbid(operators.JobSet.Group, "jobsets")
	t.Run("dependsOn", func(t *testing.T) {
		startInStages(siteFor(t, "JobSet"), "", "dependsOn: [{name: leader, status: Ready}],")
	})
	t.Run("initializers", func(t *testing.T) { trainAfterInitializers(siteFor(t, "TrainJob"), "podGroupPolicy: {volcano: {}},") })
	t.Run("no guess for a group that is not Basalt's", func(t *testing.T) {
		s := siteFor(t, "TrainJob")
		s.addGPUNodes(3)
		w := s.trainJob("podGroupPolicy: {volcano: {}},", replicated{name: "leader", replicas: 1, pods: 1}, trainers("{name: leader, status: Ready}"))
		pod := w.awaitPods("", 1, corev1.PodPending)[0]
		s.AwaitGroupReason(s.groupOf(pod), scheduling.ReasonNotEnoughTasks, "controller.workloads.jobSet")
		s.Holds(pod, "has no node", time.Second, func() bool { return pod.Spec.NodeName == "" })
	})
}
