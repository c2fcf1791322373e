package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/owned"
	"github.com/basalt-sh/basalt/test/harness"
)

func sweep(e *harness.Env, name string, trials int32, atOnce string) *harness.JobBuilder {
	return e.Job(name).Annotate(basalt.SweepAnnotation, atOnce).Task("w", trials).RunFor(sim.Forever).RestartPolicy(corev1.RestartPolicyNever)
}

// runningTrial waits for a pod of the trial that runs, and that is none of the earlier ones.
func runningTrial(e *harness.Env, job *batch.Job, index int, earlier ...*corev1.Pod) *corev1.Pod {
	e.T.Helper()
	pod := &corev1.Pod{ObjectMeta: e.Meta(fmt.Sprint(job.Name, "-w-", index))}
	e.Await(pod, "to run", func() bool {
		return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && !slices.ContainsFunc(earlier, func(old *corev1.Pod) bool { return old.UID == pod.UID })
	})
	return pod
}

func awaitTrials(e *harness.Env, job *batch.Job, phase vcbatch.JobPhase, succeeded, failed, active string) {
	e.T.Helper()
	e.Await(job, fmt.Sprintf("to be %s with %q succeeded, %q failed and %q active", phase, succeeded, failed, active), func() bool {
		tasks := job.Status.Tasks
		return job.Status.State.Phase == phase && len(tasks) == 1 && tasks[0].Succeeded == succeeded && tasks[0].Failed == failed && tasks[0].Active == active
	})
}

func expectUntouched(e *harness.Env, pod *corev1.Pod) {
	e.T.Helper()
	now := &corev1.Pod{ObjectMeta: e.Meta(pod.Name)}
	if e.Get(now); now.UID != pod.UID || now.DeletionTimestamp != nil || now.Status.Phase != corev1.PodRunning {
		e.T.Errorf("pod %s was disturbed", pod.Name)
	}
}

func TestASweepKeepsItsTrialsThroughSuspensionScalingAndARetry(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=8")
	heard := e.Record()
	job := sweep(e, "search", 3, "2").MaxRetry(1).Requests("cpu=1").Edit(func(job *batch.Job) { job.Spec.Plugins = map[string][]string{"svc": {}} }).Create()
	first, second := runningTrial(e, job, 0), runningTrial(e, job, 1)
	awaitTrials(e, job, vcbatch.Running, "", "", "0-1")

	e.Exit(first, 1)
	again := runningTrial(e, job, 0, first)
	e.Exit(again, 1)
	awaitTrials(e, job, vcbatch.Running, "", "0", "1-2")
	expectUntouched(e, second)
	e.Exit(second, 0)
	third := runningTrial(e, job, 2)
	awaitTrials(e, job, vcbatch.Running, "1", "0", "2")

	e.Annotate(job, basalt.SuspendAnnotation, "true")
	awaitTrials(e, job, vcbatch.Aborted, "1", "0", "")
	e.Annotate(job, basalt.SuspendAnnotation, "false", basalt.SweepAnnotation, "1")
	e.Must(e.Client.Patch(e.Ctx, job, client.RawPatch(types.JSONPatchType, []byte(`[{"op": "replace", "path": "/spec/tasks/0/replicas", "value": 4}]`))))
	third = runningTrial(e, job, 2, third)
	awaitTrials(e, job, vcbatch.Running, "1", "0", "2")
	e.Annotate(job, basalt.SweepAnnotation, "0")
	e.Exit(runningTrial(e, job, 3), 0)
	e.Exit(third, 0)
	awaitTrials(e, job, vcbatch.Failed, "1-3", "0", "")
	if message := job.Status.State.Message; !strings.HasPrefix(message, "1 of 4 trials failed (0)") {
		t.Errorf("the message is %q", message)
	}
	e.AwaitRecord("search", "Failed")
	service := &corev1.Service{ObjectMeta: e.Meta("search")}
	e.AwaitGone(service)

	removal := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"basalt.sh/sweep": null}}}`))
	if err := e.Client.Patch(e.Ctx, job, removal); err == nil || !strings.Contains(err.Error(), "cannot be added or removed") {
		t.Errorf("removing the annotation gave %v", err)
	}

	e.Annotate(job, basalt.RetryAnnotation, "1")
	last := runningTrial(e, job, 0, again)
	e.Await(service, "to be made again", func() bool { return true })
	e.Exit(last, 0)
	awaitTrials(e, job, vcbatch.Completed, "0-3", "", "")
	e.Eventually("both resumptions to be announced", func() bool { return len(heard.Messages("job.resumed", "search")) >= 2 })
	if record := e.AwaitRecord("search", "Completed"); record.Retries != 1 {
		t.Errorf("history has %d retries, want 1", record.Retries)
	}
}

func TestAnEditOfAFlowsParametersIsChecked(t *testing.T) {
	e := flowEnv(t)
	edit := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"basalt.sh/parameters": "RATE=1"}}}`))
	if err := e.Client.Patch(e.Ctx, e.Flow("f", "a"), edit); err == nil || !strings.Contains(err.Error(), "must be a JSON object of strings") {
		t.Errorf("got %v", err)
	}
}

func TestATrialThatIsEvictedOrOnABrokenGPUMovesAlone(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(2, "cpu=1")
	job := sweep(e, "search", 2, "0").MaxRetry(0).Requests("cpu=1").Create()
	pods := []*corev1.Pod{runningTrial(e, job, 0), runningTrial(e, job, 1)}

	e.Delete(pods[0])
	moved := runningTrial(e, job, 0, pods[0])

	broken := moved.Spec.NodeName
	e.Annotate(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: broken}}, sim.Fault, "RuntimeError: CUDA error: uncorrectable ECC error encountered")
	e.Await(job, "to leave the broken node", func() bool { return slices.Contains(job.Status.ExcludeNodes, broken) })
	expectUntouched(e, pods[1])
	e.Exit(pods[1], 0)
	e.Await(moved, "to run on the other node", func() bool { return moved.Status.Phase == corev1.PodRunning && moved.Spec.NodeName != broken })
	e.Exit(moved, 0)
	awaitTrials(e, job, vcbatch.Completed, "0-1", "", "")
	if job.Status.RetryCount != 0 || job.Status.Disruptions < 2 {
		t.Errorf("got %d retries and %d disruptions, want the eviction and the GPU paid as disruptions", job.Status.RetryCount, job.Status.Disruptions)
	}
}

func TestATrialThatStallsOrCannotStartFailsAlone(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	e.Create(&basalt.FailurePolicy{ObjectMeta: e.Meta("default"), Spec: basalt.FailurePolicySpec{
		Stall: &basalt.StallRule{After: "10s", Action: basalt.ActionFail},
		Rules: []basalt.FailureRule{{Cause: "image.not-found", Timeout: "1s", Action: basalt.ActionFail}},
	}})
	job := sweep(e, "search", 1, "0").AnnotatePods(sim.Output, "step 1").AnnotatePods(sim.OutputEvery, "1s").
		Task("silent", 1).RunFor(sim.Forever).Task("stuck", 1).Image("missing.example/app").Create()
	healthy := runningTrial(e, job, 0)

	reasons := map[string]string{}
	e.Await(job, "to fail two trials", func() bool {
		for _, failure := range ptr.Deref(job.Status.Sweep, batch.SweepStatus{}).Failures {
			reasons[failure.Task] = failure.Reason
		}
		return len(reasons) >= 2
	})
	if want := map[string]string{"silent": "job.stalled", "stuck": "image.not-found"}; !maps.Equal(reasons, want) {
		t.Errorf("got %v, want %v", reasons, want)
	}
	e.AwaitGone(&corev1.Pod{ObjectMeta: e.Meta("search-stuck-0")})
	stalled := &corev1.Pod{ObjectMeta: e.Meta("search-silent-0")}
	e.Await(stalled, "to be stopped", func() bool { return stalled.Status.Phase == corev1.PodFailed })
	expectUntouched(e, healthy)
	e.Exit(healthy, 0)
	e.AwaitPhase(job, vcbatch.Failed)
}

// A TTL, a history limit and a flow all delete finished Jobs in this way, on what their cache shows.
func TestAFinishedJobIsNotDeletedOverARetryThatCameSince(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	sweep := e.Job("search").Annotate(basalt.SweepAnnotation, "1").MaxRetry(0).Task("w", 1).RunFor("0s").ExitCode(1).Create()
	e.AwaitPhase(sweep, vcbatch.Failed)
	cached := sweep.DeepCopy()
	e.Annotate(sweep, basalt.RetryAnnotation, "1")
	e.Must(owned.Delete(e.Ctx, e.Client, cached, metav1.DeletePropagationBackground))
	e.Await(sweep, "to fail again", func() bool { return sweep.Status.Attempt > cached.Status.Attempt && sweep.Status.Finished() })
}
