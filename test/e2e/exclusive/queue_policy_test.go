package exclusive

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/test/harness"
)

// oneDevice gives the test a node with some devices, and returns an edit that makes a pod claim one.
func oneDevice(e *harness.Env, devices int) func(*corev1.PodSpec) {
	return e.ClaimTemplate("gpu", fmt.Sprintf("exactly: {deviceClassName: %s}", e.Devices(e.AddNodes(1, ""), devices, resourcev1.Device{})))
}

func schedulerPreemptsForDevices(e *harness.Env) {
	claims, queue := oneDevice(e, 3), e.Queue("q", vcscheduling.QueueSpec{}).Name
	for _, name := range []string{"a", "b", "c"} {
		e.AwaitPhase(schedulerJob(e, "low-"+name, queue, 1).EditPod(claims).Create(), vcbatch.Running)
	}
	e.AwaitPhase(schedulerJob(e, "low-without", queue, 1).Create(), vcbatch.Running)
	before := e.Pods("")
	e.AwaitPhase(schedulerJob(e, "urgent", queue, 2).EditPod(claims).Edit(schedulerUrgent(e)).Create(), vcbatch.Running)
	var stayed []string
	for _, pod := range before {
		if now := e.Pods(pod.Labels[vcbatch.JobNameKey]); len(now) == 1 && now[0].UID == pod.UID && now[0].DeletionTimestamp == nil {
			stayed = append(stayed, pod.Name)
		}
	}
	if len(stayed) != 2 || stayed[1] != "low-without-w-0" {
		e.T.Errorf("the pods %v stayed, want one with a device and the one without", stayed)
	}
}

func schedulerReclaimsDevices(e *harness.Env) {
	claims := oneDevice(e, 4)
	greedy, modest := e.Queue("greedy", vcscheduling.QueueSpec{}).Name, e.Queue("modest", vcscheduling.QueueSpec{}).Name
	schedulerJob(e, "greedy", greedy, 4).MinAvailable(1).EditPod(claims).Create()
	e.AwaitPods("greedy", 4, corev1.PodRunning)
	e.AwaitPhase(schedulerJob(e, "modest", modest, 2).EditPod(claims).Create(), vcbatch.Running)
	if bound := e.CountBound("greedy"); bound != 2 {
		e.T.Errorf("the queue that borrowed keeps %d devices", bound)
	}
}

func schedulerReservesDevices(e *harness.Env) {
	claims, queue := oneDevice(e, 2), e.Queue("q", vcscheduling.QueueSpec{}).Name
	first := schedulerJob(e, "first", queue, 1).EditPod(claims).Create()
	e.AwaitPhase(first, vcbatch.Running)
	large := schedulerJob(e, "large", queue, 2).EditPod(claims).Create()
	// A gang reserves nothing during the moment in which its pods' claims are not made yet.
	for _, pod := range e.AwaitPods("large", 2, corev1.PodPending) {
		e.AwaitPodReason(pod, corev1.PodReasonUnschedulable, "cannot allocate all claims")
	}
	e.AwaitGroupReason(e.GroupOf(large), scheduling.ReasonNotEnoughResources, "room is reserved for it")
	e.AwaitGroupReason(e.GroupOf(schedulerJob(e, "small", queue, 1).EditPod(claims).Create()), scheduling.ReasonNotEnoughResources, "it found room reserved")
	e.Exit(e.Pods("first")[0], 0)
	e.AwaitPhase(large, vcbatch.Running)
}

func schedulerPreemptsWithinALimit(e *harness.Env) {
	e.AddNodes(1, "", harness.Labelled("model", "fast"))
	queue := e.Queue("q", vcscheduling.QueueSpec{}).Name
	e.QueuePolicy(queue, "limits: [{nodeSelector: {model: fast}, resources: {cpu: 2}}]")
	low := schedulerJob(e, "low", queue, 2).Create()
	e.AwaitPhase(low, vcbatch.Running)
	e.AwaitPhase(schedulerJob(e, "urgent", queue, 1).Edit(schedulerUrgent(e)).Create(), vcbatch.Running)
	if e.AwaitGroupReason(e.GroupOf(low), scheduling.ReasonQueueCapability, "model=fast"); e.CountBound("") != 1 {
		e.T.Errorf("%d pods run under a limit of 2", e.CountBound(""))
	}
}

func schedulerBackfillsByDeadline(e *harness.Env) {
	e.AddNodes(1, "cpu=2")
	queue := e.Queue("q", vcscheduling.QueueSpec{}).Name
	e.QueuePolicy(queue, "runTime: {default: 2h}")
	e.AwaitPhase(schedulerJob(e, "first", queue, 1).Annotate(basalt.ActiveDeadlineAnnotation, "1h").Create(), vcbatch.Running)
	e.AwaitGroupReason(e.GroupOf(schedulerJob(e, "large", queue, 2).Create()), scheduling.ReasonNotEnoughResources, "room is reserved for it")
	small := schedulerJob(e, "small", queue, 1).Create()
	e.AwaitGroupReason(e.GroupOf(small), scheduling.ReasonNotEnoughResources, "it found room reserved")
	e.Annotate(small, basalt.ActiveDeadlineAnnotation, "30m")
	e.AwaitPhase(small, vcbatch.Running)
}

func TestPoliciesHoldWithoutAdmissionAndOverRestarts(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "")
	brief, limited := e.Queue("brief", vcscheduling.QueueSpec{}).Name, e.Queue("limited", vcscheduling.QueueSpec{}).Name
	e.QueuePolicy(brief, "runTime: {default: 1s, max: 2s}")
	policy := e.QueuePolicy(limited, "perNamespace: {cpu: 2}")
	withoutValidation(e)
	e.AwaitPhase(schedulerJob(e, "first", limited, 2).Create(), vcbatch.Running)
	e.Process("scheduler").Stop()
	e.Process("controller").Stop()
	second := schedulerJob(e, "second", limited, 1).Create()
	plain, greedy := schedulerJob(e, "plain", brief, 1).Create(), schedulerJob(e, "greedy", brief, 1).Annotate(basalt.ActiveDeadlineAnnotation, "100h").Create()
	e.Process("controller").Start()
	e.Process("scheduler").Start()
	for _, job := range []*batch.Job{plain, greedy} {
		if e.AwaitPhase(job, vcbatch.Failed); job.Status.State.Reason != batch.ReasonDeadlineExceeded {
			t.Errorf("job %s ended with %+v", job.Name, job.Status.State)
		}
	}
	e.AwaitGroupReason(e.GroupOf(second), scheduling.ReasonQueueCapability, "perNamespace")
	e.EditQueuePolicy(policy, "{perNamespace: null, namespaceSelector: {matchLabels: {team: a}}}")
	e.Await(second, "to be forbidden", func() bool { return second.Status.State.Reason == scheduling.ReasonQueueForbidden })
}

func TestARunningPodThatNamesAnotherQueueStaysInItsOwnAfterARestart(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "cpu=4")
	mine, theirs := e.Queue("mine", vcscheduling.QueueSpec{Capability: harness.Resources("cpu=1")}).Name, e.Queue("theirs", vcscheduling.QueueSpec{}).Name
	e.AwaitInForce(e.QueuePolicy(theirs, "namespaceSelector: {matchLabels: {team: other}}"))
	pod := e.Pod("bare")
	pod.Spec.SchedulerName, pod.Spec.Containers[0].Resources.Requests = "volcano", harness.Resources("cpu=1")
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, vcscheduling.QueueNameAnnotationKey, mine)
	e.Create(pod)
	e.Await(pod, "to run in a group", func() bool {
		return pod.Status.Phase == corev1.PodRunning && pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey] != ""
	})
	e.Annotate(pod, vcscheduling.QueueNameAnnotationKey, theirs, vcscheduling.KubeGroupNameAnnotationKey, "missing")
	e.Await(pod, "to be kept in its queue", func() bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == "basalt.sh/KeptIn" })
	})

	e.Process("scheduler").Restart()
	e.AwaitGroupReason(e.GroupOf(e.Job("next").Queue(mine).Task("w", 1).Requests("cpu=1").Create()), scheduling.ReasonQueueCapability, "")
}

func TestTheServicesRunWithoutTheQueuePolicyCRDAndTakeItUp(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "")
	queue := e.Queue("q", vcscheduling.QueueSpec{}).Name
	crd := &unstructured.Unstructured{}
	crd.SetAPIVersion("apiextensions.k8s.io/v1")
	crd.SetKind("CustomResourceDefinition")
	crd.SetName("queuepolicies.basalt.sh")
	e.Get(crd)
	again := crd.DeepCopy()
	again.SetResourceVersion("")
	e.Delete(crd)
	e.AwaitGone(crd)
	t.Cleanup(func() { _ = e.Client.Create(e.Ctx, again) }) // It exists already, unless the test has failed.
	for _, service := range []string{"admission", "controller", "scheduler"} {
		e.Process(service).Restart()
	}
	e.AwaitPhase(e.Job("a").Queue(queue).Task("w", 1).RunFor("0s").Create(), vcbatch.Completed)

	e.Must(e.Client.Create(e.Ctx, again.DeepCopy()))
	e.Eventually("the kind to be served", func() bool { return e.Client.List(e.Ctx, &basalt.QueuePolicyList{}) == nil })
	e.QueuePolicy(queue, "namespaceSelector: {matchLabels: {team: a}}")
	e.Eventually("admission to refuse a Job", func() bool {
		err := e.TryCreate(e.Job("b").Queue(queue).Task("w", 1).Build(), client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "may not use the queue")
	})
	// The controller tries again at its own pace, which the tests that follow must not wait for.
	e.Process("controller").Restart()
}

func TestABindingRuleEndsAJobThatItsOwnPolicyWouldKeep(t *testing.T) {
	e := harness.New(t)
	e.Process("controller").Restart(`--failure-rules={binding: {rules: [{cause: "image.*", timeout: 1s, action: Fail}]}}`)
	e.AddNodes(1, "")
	e.FailurePolicy(basalt.DefaultFailurePolicy, basalt.FailureRule{Action: basalt.ActionWait})
	job := e.Job("a").Task("w", 1).Image(incidentMissingImage).Create()
	e.AwaitPhase(job, vcbatch.Failed)
	if incident := job.Status.Attempts[0].Incident; incident == nil || incident.Rule != "the cluster's binding rules, rule 1" {
		t.Errorf("the job ended with %+v", job.Status.Attempts[0])
	}
}
