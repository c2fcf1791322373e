package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"
	"volcano.sh/apis/pkg/client/clientset/versioned"
)

// This test talks to the cluster only as an integration written for Volcano would.
func TestVolcanosClientsetDrivesJobsQueuesAndCommands(t *testing.T) {
	e := flowEnv(t)
	volcano, err := versioned.NewForConfig(e.Config)
	e.Must(err)
	queues, jobs := volcano.SchedulingV1beta1().Queues(), volcano.BatchV1alpha1().Jobs(e.Namespace)

	queue, err := queues.Create(e.Ctx, &vcscheduling.Queue{ObjectMeta: metav1.ObjectMeta{Name: e.Unique("q")}}, metav1.CreateOptions{})
	e.Must(err)
	spec := e.Job("a").Queue(queue.Name).Task("worker", 2).RunFor("forever").EditPod(e.Pin).Build().Spec
	job, err := jobs.Create(e.Ctx, &vcbatch.Job{ObjectMeta: e.Meta("a"), Spec: spec}, metav1.CreateOptions{})
	e.Must(err)

	awaitJob := func(phase vcbatch.JobPhase, running int32) {
		t.Helper()
		e.Eventually("the Job to be "+string(phase), func() bool {
			job, err = jobs.Get(e.Ctx, job.Name, metav1.GetOptions{})
			e.Must(err)
			return job.Status.State.Phase == phase && job.Status.Running == running
		})
	}
	awaitQueue := func(state vcscheduling.QueueState, running int32) {
		t.Helper()
		e.Eventually("the Queue to be "+string(state), func() bool {
			queue, err = queues.Get(e.Ctx, queue.Name, metav1.GetOptions{})
			e.Must(err)
			return queue.Status.State == state && queue.Status.Running == running
		})
	}
	send := func(namespace string, action vcbus.Action, target *metav1.OwnerReference) {
		t.Helper()
		_, err := volcano.BusV1alpha1().Commands(namespace).Create(e.Ctx, &vcbus.Command{
			ObjectMeta: metav1.ObjectMeta{GenerateName: target.Name + "-", OwnerReferences: []metav1.OwnerReference{*target}},
			Action:     string(action), TargetObject: target,
		}, metav1.CreateOptions{})
		e.Must(err)
	}
	toJob := metav1.NewControllerRef(job, vcbatch.SchemeGroupVersion.WithKind("Job"))
	toQueue := metav1.NewControllerRef(queue, vcscheduling.SchemeGroupVersion.WithKind("Queue"))

	awaitJob(vcbatch.Running, 2)
	awaitQueue(vcscheduling.QueueStateOpen, 1)
	e.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		awaitJob(vcbatch.Running, 2)
		job.Spec.Tasks[0].Replicas = 3
		_, err := jobs.Update(e.Ctx, job, metav1.UpdateOptions{})
		return err
	}))
	awaitJob(vcbatch.Running, 3)

	send(metav1.NamespaceDefault, vcbus.CloseQueueAction, toQueue)
	awaitQueue(vcscheduling.QueueStateClosing, 1)
	send(e.Namespace, vcbus.AbortJobAction, toJob)
	awaitJob(vcbatch.Aborted, 0)
	awaitQueue(vcscheduling.QueueStateClosed, 0)

	send(metav1.NamespaceDefault, vcbus.OpenQueueAction, toQueue)
	awaitQueue(vcscheduling.QueueStateOpen, 0)
	send(e.Namespace, vcbus.ResumeJobAction, toJob)
	awaitJob(vcbatch.Running, 3)
	send(e.Namespace, vcbus.CompleteJobAction, toJob)
	awaitJob(vcbatch.Completed, 0)

	e.Must(jobs.Delete(e.Ctx, job.Name, metav1.DeleteOptions{}))
	awaitQueue(vcscheduling.QueueStateOpen, 0)
	e.Must(queues.Delete(e.Ctx, queue.Name, metav1.DeleteOptions{}))
}
