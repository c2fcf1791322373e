package exclusive

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/test/harness"
)

func TestFlowAndCronJobSayThatJobsCannotBeCreatedAndCarryOn(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "cpu=8")
	restore := e.Revoke("controller", "create", "jobs")
	e.QuickTemplates("a", "b", "c", "d", "e")
	flow := e.Flow("f", "a b:a c:b d:b e:c,d")
	cron := &batch.CronJob{ObjectMeta: e.Meta("c"), Spec: vcbatch.CronJobSpec{
		Schedule: "@every 1s", JobTemplate: vcbatch.JobTemplateSpec{Spec: e.Job("").Task("main", 1).RunFor("forever").Build().Spec},
	}}
	e.Create(cron)

	const rule = `{apiGroups: ["batch.volcano.sh"], resources: [jobs], verbs: [create]}`
	e.Await(flow, "to name the rule", func() bool {
		return flow.Status.Reason == "PermissionDenied" && strings.Contains(flow.Status.Message, rule)
	})
	e.Await(cron, "to name the rule", func() bool {
		return cron.Status.Reason == "PermissionDenied" && strings.Contains(cron.Status.Message, rule)
	})

	restore()
	e.Await(cron, "to start a Job", func() bool { return len(cron.Status.Active) > 0 && cron.Status.Reason == "" })
	e.Delete(cron)
	e.AwaitFlow(flow, "Succeed a=Succeeded b=Succeeded c=Succeeded d=Succeeded e=Succeeded")
}

func TestPodSaysThatItsGroupCannotBeCreatedAndCarriesOn(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "cpu=8")
	restore := e.Revoke("controller", "create", "podgroups")
	pod := e.Pod("p")
	pod.Spec.SchedulerName = "volcano"
	e.Create(pod)
	denied := func() bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Reason == "PermissionDenied" && strings.Contains(condition.Message, "resources: [podgroups], verbs: [create]")
		})
	}
	e.Await(pod, "to name the rule", denied)
	restore()
	e.Await(pod, "to run in its group", func() bool {
		return pod.Status.Phase == corev1.PodRunning && pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey] != "" && !denied()
	})
}

func TestQueueCommandIsCarriedOutOnceAcrossACrash(t *testing.T) {
	e := harness.New(t)
	queue := &scheduling.Queue{ObjectMeta: metav1.ObjectMeta{Name: e.Unique("q")}}
	e.Create(queue)
	// The controller cannot get past the gap between carrying the Command out and deleting it.
	restore := e.Revoke("controller", "delete", "commands")
	command := &bus.Command{
		ObjectMeta: e.Meta("close"), Action: string(vcbus.CloseQueueAction),
		Target: metav1.NewControllerRef(queue, scheduling.GroupVersion().WithKind("Queue")),
	}
	e.Create(command)
	e.Await(queue, "to close and name the rule", func() bool {
		return queue.Status.State == vcscheduling.QueueStateClosed && strings.Contains(queue.Status.Message, "resources: [commands], verbs: [delete]")
	})

	controller := e.Process("controller")
	controller.Kill()
	e.Must(e.Client.Status().Patch(e.Ctx, queue, client.RawPatch(types.MergePatchType, []byte(`{"status":{"state":"Open"}}`))))
	restore()
	controller.Recover()
	e.AwaitGone(command)
	e.Await(queue, "to stay Open and forget the Command", func() bool {
		return queue.Status.State == vcscheduling.QueueStateOpen && len(queue.Status.Commands) == 0 && queue.Status.Message == ""
	})
}

func TestFlowThatVolcanoStartedCarriesOn(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "cpu=8")
	controller := e.Process("controller")
	controller.Stop()

	// Step a has completed and its Job has been removed. Step b's Job exists.
	e.QuickTemplates("a", "b", "c")
	flow := e.Flow("f", "a b:a c:b")
	running := e.Job("f-b").Task("main", 1).RunFor("0s").Edit(func(job *batch.Job) {
		job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(flow, flowapi.GroupVersion().WithKind("JobFlow"))}
	}).Create()
	flow.Status.JobFlowStatus = vcflow.JobFlowStatus{
		State: vcflow.State{Phase: vcflow.Running}, CompletedJobs: []string{"f-a"}, PendingJobs: []string{"f-b"},
	}
	e.Must(e.Client.Status().Update(e.Ctx, flow))

	controller.Start()
	e.AwaitFlow(flow, "Succeed a=Succeeded b=Succeeded c=Succeeded")
	var jobs batch.JobList
	e.Must(e.Client.List(e.Ctx, &jobs, client.InNamespace(e.Namespace)))
	if len(jobs.Items) != 2 || jobs.Items[0].UID != running.UID || jobs.Items[1].Name != "f-c" {
		t.Errorf("the Jobs are not b as it was and a new c:\n%s", e.Report())
	}
}

func TestFlowEventsAndRetentionWaitForTheBus(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "cpu=8")
	nats := e.Process("nats")
	nats.Stop()
	e.QuickTemplates("a")
	flow := e.Flow("f", "a")
	e.Patch(flow, `{"spec":{"jobRetainPolicy":"delete"}}`)
	e.AwaitFlow(flow, "Succeed a=Succeeded")
	e.Process("controller").Crash()
	job := &batch.Job{ObjectMeta: e.Meta("f-a")}
	e.Get(job)

	nats.Start()
	e.AwaitGone(job)
	e.Await(flow, "to empty its outbox", func() bool { return len(flow.Status.Outbox.Unsent) == 0 })
	stored := slices.DeleteFunc(harness.Kinds(e.Stored()), func(kind string) bool { return !strings.HasPrefix(kind, "flow.") && kind != "job.completed" })
	if slices.Sort(stored); !slices.Equal(stored, []string{"flow.started", "flow.succeeded", "job.completed"}) {
		t.Errorf("the bus has %v", stored)
	}
}
