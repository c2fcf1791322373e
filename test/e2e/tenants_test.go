package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/test/harness"
)

// tenantQuiet is how long a neighbour is watched after Basalt has been seen to handle what a tenant did.
const tenantQuiet = 3 * time.Second

// tenantOf returns the same Env for a user who has every right over workloads in its namespace, and none outside.
func tenantOf(e *harness.Env) *harness.Env {
	e.T.Helper()
	groups := []string{"", "batch.volcano.sh", "bus.volcano.sh", "scheduling.volcano.sh", "basalt.sh"}
	e.Create(
		&rbacv1.Role{ObjectMeta: e.Meta("tenant"), Rules: []rbacv1.PolicyRule{{APIGroups: groups, Resources: []string{"*"}, Verbs: []string{"*"}}}},
		&rbacv1.RoleBinding{
			ObjectMeta: e.Meta("tenant"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "tenant"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: e.Unique("user")}},
		})
	tenant := admissionClient(e, func(config *rest.Config) { config.Impersonate.UserName = e.Unique("user") })
	e.Eventually("the tenant's role to hold", func() bool {
		return tenant.Client.List(e.Ctx, &batch.JobList{}, client.InNamespace(e.Namespace)) == nil
	})
	return tenant
}

func tenantReference(job *batch.Job) *metav1.OwnerReference {
	return &metav1.OwnerReference{APIVersion: vcbatch.SchemeGroupVersion.String(), Kind: "Job", Name: job.Name, UID: job.UID, Controller: new(true)}
}

// tenantEvent returns a Warning about a pod. The API server lets an Event with an eventTime name any namespace.
func tenantEvent(pod *corev1.Pod, reason, message string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "report-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message, Action: "Start",
		EventTime: metav1.NowMicro(), ReportingController: "kubelet", ReportingInstance: pod.Spec.NodeName,
	}
}

func TestATenantsCommandsPodsAndGroupsDoNotTouchANeighboursJob(t *testing.T) {
	t.Parallel()
	neighbour, own := harness.New(t), harness.New(t)
	neighbour.AddNodes(1, "cpu=1")
	own.AddNodes(1, "cpu=1")
	fragile := vcbatch.LifecyclePolicy{Event: vcbus.AnyEvent, Action: vcbus.TerminateJobAction}
	job := neighbour.Job("train").Policies(fragile).Task("w", 1).RunFor(sim.Forever).Create()
	neighbour.AwaitPhase(job, vcbatch.Running)
	pod, tenant := neighbour.Pods("train")[0], tenantOf(own)

	command := &bus.Command{ObjectMeta: own.Meta("stop"), Action: string(vcbus.TerminateJobAction), Target: tenantReference(job)}
	group := &scheduling.PodGroup{ObjectMeta: own.Meta(jobspec.GroupName(job)), Spec: vcscheduling.PodGroupSpec{MinMember: 1}}
	double := own.Pod(pod.Name)
	double.Labels, double.Annotations, double.Spec.SchedulerName = pod.Labels, pod.Annotations, basalt.SchedulerName
	tenant.Create(command, group, double)
	own.AwaitPods("", 1, corev1.PodRunning)
	own.Exit(double, 1)
	own.AwaitPods("", 1, corev1.PodFailed)
	// The garbage collector removes these, as their owner is not in their namespace.
	for _, object := range []client.Object{group, double} {
		tenant.Patch(object, fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":"batch.volcano.sh/v1alpha1","kind":"Job","name":"train","uid":%q,"controller":true}]}}`, job.UID))
	}
	own.AwaitGone(command)
	unchecked := &scheduling.PodGroup{ObjectMeta: own.Meta("unchecked"), Spec: vcscheduling.PodGroupSpec{Queue: "root"}}
	unchecked.OwnerReferences = []metav1.OwnerReference{*tenantReference(job)}
	admissionRefuses(own, tenant.TryCreate(unchecked), "spec.queue")

	neighbour.Holds(job, "to run on", tenantQuiet, func() bool {
		return job.Status.State.Phase == vcbatch.Running && job.Status.Running == 1 && job.Status.Failed == 0
	})
	if now := neighbour.Pods("train"); len(now) != 1 || now[0].UID != pod.UID {
		t.Errorf("the neighbour's pod was replaced: %v", now)
	}
}

func TestATenantsEventsAndPoliciesDoNotFailANeighboursJob(t *testing.T) {
	t.Parallel()
	neighbour, own := harness.New(t), harness.New(t)
	neighbour.AddNodes(1, "cpu=1")
	own.AddNodes(1, "cpu=1")
	tenant := tenantOf(own)
	onReport := basalt.FailureRule{Reason: "Reported", Timeout: "0s", Action: basalt.ActionFail}
	neighbour.FailurePolicy("default", onReport)
	tenant.FailurePolicy("default", basalt.FailureRule{Cause: "*", Timeout: "0s", Action: basalt.ActionFail})
	waiting := func(e *harness.Env) *batch.Job {
		return e.Job("train").Task("w", 1).EditPod(func(pod *corev1.PodSpec) {
			pod.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "late"}}}}
		}).Create()
	}
	job := waiting(neighbour)
	neighbour.Await(job, "to have an incident", func() bool { return len(job.Status.Incidents) > 0 })
	pod := neighbour.Pods("train")[0]

	tenant.Create(tenantEvent(pod, "Reported", "by another namespace"))
	// The tenant's own job fails by its policy, after its Event has been through the same stream.
	own.AwaitPhase(waiting(tenant), vcbatch.Failed)
	neighbour.Holds(job, "to wait on", tenantQuiet, func() bool { return job.Status.State.Phase == vcbatch.Pending })

	neighbour.Create(tenantEvent(pod, "Reported", "by its own namespace"))
	neighbour.AwaitPhase(job, vcbatch.Failed)
}

func TestEventsAloneDoNotGetANodeAvoided(t *testing.T) {
	t.Parallel()
	own := harness.New(t)
	const jobs = 6
	node, tenant := own.AddNodes(1, fmt.Sprint("cpu=", jobs))[0], tenantOf(own)
	signals, nodes := own.Record(), own.RecordSubject("basalt.v1.node.avoided._."+node.Name)
	for i := range jobs {
		tenant.Job(fmt.Sprint("job-", i)).Task("w", 1).RunFor(sim.Forever).Create()
	}
	for _, pod := range own.AwaitPods("", jobs, corev1.PodRunning) {
		tenant.Create(tenantEvent(pod, "FailedCreatePodSandBox", "Failed to create pod sandbox: failed to setup network for sandbox"))
		signals.Await("signal.recoverable", pod.Name)
	}
	own.Consistently("the node to stay in use", tenantQuiet, func() bool { return len(nodes.Messages("", "")) == 0 })
}

func TestOnlyWhoMayUpdateAQueueMayCloseIt(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	queue, tenant := queueCreate(e, "shared", ""), tenantOf(e)
	closing := func() *bus.Command {
		target := &metav1.OwnerReference{APIVersion: vcscheduling.SchemeGroupVersion.String(), Kind: "Queue", Name: queue.Name, UID: queue.UID}
		return &bus.Command{ObjectMeta: e.Meta("close"), Action: string(vcbus.CloseQueueAction), Target: target}
	}
	admissionRefuses(e, tenant.TryCreate(closing()), "target")

	meta := metav1.ObjectMeta{Name: e.Unique("queue-owner")}
	e.Create(
		&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{vcscheduling.GroupName}, Resources: []string{"queues"}, ResourceNames: []string{queue.Name}, Verbs: []string{"update"},
		}}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: e.Unique("user")}},
		})
	e.Eventually("the Command to be accepted", func() bool { return tenant.TryCreate(closing()) == nil })
	queueAwait(e, vcscheduling.QueueStateClosed, queue)
}
