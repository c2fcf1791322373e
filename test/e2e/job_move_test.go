package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/test/harness"
)

func tryMove(e *harness.Env, job *batch.Job, queue, class string) error {
	patch, err := json.Marshal(batch.Job{Spec: vcbatch.JobSpec{Queue: queue, PriorityClassName: class}})
	e.Must(err)
	return e.Client.Patch(e.Ctx, job, client.RawPatch(types.MergePatchType, patch))
}

func TestAWaitingJobMovesUnderTheNewQueuesPolicy(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	low, high := e.PriorityClass(10), e.PriorityClass(20)
	strict := e.Queue("strict", vcscheduling.QueueSpec{}).Name
	e.AwaitInForce(e.QueuePolicy(strict, "{maxPriority: 10, runTime: {default: 1h, max: 2h}}"))
	// With no nodes, its pods exist and wait.
	job := e.Job("a").Annotate(basalt.ActiveDeadlineAnnotation, "3h").Edit(func(job *batch.Job) { job.Spec.PriorityClassName = high }).
		Task("w", 2).RunFor("forever").Create()
	e.AwaitPods(job.Name, 2, corev1.PodPending)

	admissionRefuses(e, tryMove(e, job, strict, high), "spec.priorityClassName", deadlineField)
	e.Annotate(job, basalt.ActiveDeadlineAnnotation, "2h")
	e.Must(tryMove(e, job, strict, low))
	e.Await(job, "the new queue's ceiling", func() bool { return job.Status.Queue == strict && job.Status.RunTime.Ceiling() == 2*time.Hour })
	e.Eventually("pods of the new queue and priority", func() bool {
		pods := e.Pods(job.Name)
		return len(pods) == 2 && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return pod.Spec.PriorityClassName != low || pod.Labels[vcbatch.QueueNameKey] != strict
		})
	})

	e.AddNodes(1, "cpu=4")
	e.AwaitPhase(job, vcbatch.Running)
	if job.Status.Attempt != 1 {
		t.Errorf("the move ended an attempt: %+v", job.Status.Attempts)
	}
	admissionRefuses(e, tryMove(e, job, vcscheduling.DefaultQueue, low), "spec.queue")
}

func TestOnlyADefaultDeadlineFollowsAJobToItsNewQueue(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	long, short := e.Queue("long", vcscheduling.QueueSpec{}).Name, e.Queue("short", vcscheduling.QueueSpec{}).Name
	e.AwaitInForce(e.QueuePolicy(long, "runTime: {default: 4h}"))
	e.AwaitInForce(e.QueuePolicy(short, "runTime: {default: 1h}"))
	plain := e.Job("plain").Queue(long).Task("w", 1).Create()
	chosen := e.Job("chosen").Queue(long).Annotate(basalt.ActiveDeadlineAnnotation, "4h").Task("w", 1).Create()
	for job, deadlines := range map[*batch.Job][]string{plain: {"1h", ""}, chosen: {"4h", "4h"}} {
		for i, queue := range []string{short, vcscheduling.DefaultQueue} {
			e.Await(job, "to be in its queue", func() bool { return job.Status.Queue == job.Spec.Queue })
			if e.Must(tryMove(e, job, queue, "")); job.Annotations[basalt.ActiveDeadlineAnnotation] != deadlines[i] {
				t.Errorf("in queue %s, job %s has %v, want the deadline %q", queue, job.Name, job.Annotations, deadlines[i])
			}
		}
	}
}

func TestAnAppliedDeadlineStaysEvenIfItRepeatsTheDefault(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	long, short := e.Queue("long", vcscheduling.QueueSpec{}).Name, e.Queue("short", vcscheduling.QueueSpec{}).Name
	e.AwaitInForce(e.QueuePolicy(long, "runTime: {default: 4h}"))
	e.AwaitInForce(e.QueuePolicy(short, "runTime: {default: 1h}"))
	job := e.Job("a").Queue(long).Task("w", 1).Create()
	e.Await(job, "to be in its queue", func() bool { return job.Status.Queue == long })
	manifest := fmt.Appendf(nil, "{apiVersion: %s, kind: Job, metadata: {name: a, annotations: {%s: 4h}}, spec: {queue: %s}}",
		batch.GroupVersion(), basalt.ActiveDeadlineAnnotation, short)
	e.Must(e.Client.Patch(e.Ctx, job, client.RawPatch(types.ApplyPatchType, manifest), client.FieldOwner("user"), client.ForceOwnership))
	if deadline := job.Annotations[basalt.ActiveDeadlineAnnotation]; job.Spec.Queue != short || deadline != "4h" {
		t.Errorf("the job is in queue %s with the deadline %q, want %s and 4h", job.Spec.Queue, deadline, short)
	}
}

func TestAnAdmittedJobThatMovesKeepsToTheNewQueuesCapability(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	small := e.Queue("small", vcscheduling.QueueSpec{Capability: harness.Resources("cpu=1")}).Name
	job := e.Job("a").Task("w", 2).Requests("cpu=1").Create()
	e.AwaitPods(job.Name, 2, corev1.PodPending)
	e.Must(tryMove(e, job, small, ""))
	group := &scheduling.PodGroup{ObjectMeta: e.Meta(jobspec.GroupName(job))}
	e.Await(group, "to be too large for its queue", func() bool { return group.Annotations[basalt.TooLargeForAnnotation] == basalt.TooLargeForQueue })

	e.AddNodes(1, "cpu=4")
	e.AwaitPhase(e.Job("other").Task("w", 1).RunFor("1s").Create(), vcbatch.Completed)
	if slices.ContainsFunc(e.Pods(job.Name), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
		t.Error("the job was placed beyond its new queue's capability")
	}
	e.Must(tryMove(e, job, vcscheduling.DefaultQueue, ""))
	e.AwaitPhase(job, vcbatch.Completed)
}

func TestAJobThatHasNodesIsNotHarmedByAMove(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=4")
	small := e.Queue("small", vcscheduling.QueueSpec{Capability: harness.Resources("cpu=1")}).Name
	// A missing ConfigMap holds the job between getting its nodes and running.
	job := e.Job("a").Task("w", 2).Requests("cpu=1").RunFor("forever").EditPod(func(pod *corev1.PodSpec) {
		pod.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "late"}}}}
	}).Create()
	e.Await(job, "an incident of both pods", func() bool { return len(job.Status.Incidents) == 1 && job.Status.Incidents[0].Pods == 2 })
	before := e.Pods(job.Name)
	e.Must(tryMove(e, job, small, ""))
	e.Create(&corev1.ConfigMap{ObjectMeta: e.Meta("late")})

	e.AwaitPhase(job, vcbatch.Running)
	samePod := func(a, b *corev1.Pod) bool { return a.UID == b.UID }
	if job.Status.Queue != vcscheduling.DefaultQueue || job.Status.Attempt != 1 || !slices.EqualFunc(before, e.Pods(job.Name), samePod) {
		t.Errorf("the job is in queue %q at attempt %d; want it where it was, with the same pods", job.Status.Queue, job.Status.Attempt)
	}
}
