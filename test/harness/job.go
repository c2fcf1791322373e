package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// Image is an image that simulated nodes pull at once.
const Image = "registry.example/app:1"

// JobBuilder describes a Job. The methods about tasks and pods change the task that was added last.
type JobBuilder struct {
	env       *Env
	job       batch.Job
	noRetries bool
}

// Job begins a Job in the test's namespace.
func (e *Env) Job(name string) *JobBuilder {
	return &JobBuilder{env: e, job: batch.Job{ObjectMeta: e.Meta(name)}}
}

// Task adds a task whose pods have one container, "main", that asks for 1 CPU and exits 0 after 2 s.
func (b *JobBuilder) Task(name string, replicas int32) *JobBuilder {
	b.job.Spec.Tasks = append(b.job.Spec.Tasks, vcbatch.TaskSpec{Name: name, Replicas: replicas, Template: corev1.PodTemplateSpec{
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: Image}}},
	}})
	return b.Requests("cpu=1")
}

// Edit changes the Job freely.
func (b *JobBuilder) Edit(edit func(*batch.Job)) *JobBuilder {
	edit(&b.job)
	return b
}

// EditTask changes the task freely.
func (b *JobBuilder) EditTask(edit func(*vcbatch.TaskSpec)) *JobBuilder {
	edit(&b.job.Spec.Tasks[len(b.job.Spec.Tasks)-1])
	return b
}

// EditPod changes the task's pod spec freely.
func (b *JobBuilder) EditPod(edit func(*corev1.PodSpec)) *JobBuilder {
	return b.EditTask(func(task *vcbatch.TaskSpec) { edit(&task.Template.Spec) })
}

// Label labels the Job.
func (b *JobBuilder) Label(key, value string) *JobBuilder {
	return b.Edit(func(job *batch.Job) { metav1.SetMetaDataLabel(&job.ObjectMeta, key, value) })
}

// Annotate annotates the Job.
func (b *JobBuilder) Annotate(key, value string) *JobBuilder {
	return b.Edit(func(job *batch.Job) { metav1.SetMetaDataAnnotation(&job.ObjectMeta, key, value) })
}

// MinAvailable sets the gang's minimum.
func (b *JobBuilder) MinAvailable(count int32) *JobBuilder {
	return b.Edit(func(job *batch.Job) { job.Spec.MinAvailable = count })
}

// MaxRetry sets the Job's retries. Zero is sent as an explicit 0.
func (b *JobBuilder) MaxRetry(count int32) *JobBuilder {
	b.noRetries = count == 0
	return b.Edit(func(job *batch.Job) { job.Spec.MaxRetry = count })
}

// Queue sets the Job's queue.
func (b *JobBuilder) Queue(name string) *JobBuilder {
	return b.Edit(func(job *batch.Job) { job.Spec.Queue = name })
}

// Policies adds lifecycle policies to the Job.
func (b *JobBuilder) Policies(policies ...vcbatch.LifecyclePolicy) *JobBuilder {
	return b.Edit(func(job *batch.Job) { job.Spec.Policies = append(job.Spec.Policies, policies...) })
}

// Requests sets the container's requests and limits from a list such as "cpu=2,nvidia.com/gpu=1".
func (b *JobBuilder) Requests(list string) *JobBuilder {
	return b.EditPod(func(pod *corev1.PodSpec) {
		pod.Containers[0].Resources = corev1.ResourceRequirements{Requests: Resources(list), Limits: Resources(list)}
	})
}

// Image sets the container's image.
func (b *JobBuilder) Image(image string) *JobBuilder {
	return b.EditPod(func(pod *corev1.PodSpec) { pod.Containers[0].Image = image })
}

// RestartPolicy sets the pods' restart policy.
func (b *JobBuilder) RestartPolicy(policy corev1.RestartPolicy) *JobBuilder {
	return b.EditPod(func(pod *corev1.PodSpec) { pod.RestartPolicy = policy })
}

// Mount mounts a claim at /mnt/<claim>.
func (b *JobBuilder) Mount(claim string) *JobBuilder {
	return b.EditPod(func(pod *corev1.PodSpec) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: claim, MountPath: "/mnt/" + claim})
	})
}

// AnnotatePods annotates the task's pods, as with the handles in package sim.
func (b *JobBuilder) AnnotatePods(key, value string) *JobBuilder {
	return b.EditTask(func(task *vcbatch.TaskSpec) { metav1.SetMetaDataAnnotation(&task.Template.ObjectMeta, key, value) })
}

// RunFor sets how long each simulated run lasts, such as "5s" or "forever".
func (b *JobBuilder) RunFor(duration string) *JobBuilder { return b.AnnotatePods(sim.RunFor, duration) }

// ExitCode sets how each simulated run ends.
func (b *JobBuilder) ExitCode(code int) *JobBuilder {
	return b.AnnotatePods(sim.ExitCode, strconv.Itoa(code))
}

// Build returns the Job without creating or pinning it.
func (b *JobBuilder) Build() *batch.Job { return b.job.DeepCopy() }

// Create submits the Job and returns it as stored.
func (b *JobBuilder) Create() *batch.Job {
	e := b.env
	e.T.Helper()
	manifest, err := e.manifest(&b.job)
	e.Must(err)
	if b.noRetries {
		e.Must(unstructured.SetNestedField(manifest.Object, int64(0), "spec", "maxRetry"))
	}
	e.Create(manifest)
	job := &batch.Job{}
	e.Must(e.Client.Scheme().Convert(manifest, job, nil))
	return job
}

// FailurePolicy creates a policy. The one named "default" applies to every Job of the test.
func (e *Env) FailurePolicy(name string, rules ...basalt.FailureRule) *basalt.FailurePolicy {
	e.T.Helper()
	policy := &basalt.FailurePolicy{ObjectMeta: e.Meta(name), Spec: basalt.FailurePolicySpec{Rules: rules}}
	e.Create(policy)
	return policy
}

// AwaitPhase waits until the Job is in a phase. It gives up at once if the Job ends in another.
func (e *Env) AwaitPhase(job *batch.Job, phase vcbatch.JobPhase) {
	e.T.Helper()
	final := []vcbatch.JobPhase{vcbatch.Completed, vcbatch.Failed, vcbatch.Terminated}
	e.Await(job, "to be "+string(phase), func() bool {
		return job.Status.State.Phase == phase || slices.Contains(final, job.Status.State.Phase)
	})
	if job.Status.State.Phase != phase {
		e.T.Fatalf("job %s ended %s, want %s:\n%s", job.Name, job.Status.State.Phase, phase, describe(job))
	}
}

// AwaitIncident waits until the Job's status shows an incident with this cause.
func (e *Env) AwaitIncident(job *batch.Job, cause string) (found basalt.Incident) {
	e.T.Helper()
	e.Await(job, "to have an incident "+cause, func() bool {
		for _, found = range job.Status.Incidents {
			if found.Cause == cause {
				return true
			}
		}
		return false
	})
	return found
}

// Pods returns the pods of the Job with this name, or all the test's pods if it is empty, sorted by name.
func (e *Env) Pods(job string) []*corev1.Pod {
	e.T.Helper()
	options := []client.ListOption{client.InNamespace(e.Namespace)}
	if job != "" {
		options = append(options, client.MatchingLabels{vcbatch.JobNameKey: job})
	}
	var list corev1.PodList
	e.Must(e.Client.List(e.Ctx, &list, options...))
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range pods {
		pods[i] = &list.Items[i]
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods
}

// AwaitPods waits until exactly count of the pods that Pods returns are in a phase and not being deleted, and returns those.
func (e *Env) AwaitPods(job string, count int, phase corev1.PodPhase) (pods []*corev1.Pod) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("%d %s pods of %q", count, phase, job), func() bool {
		pods = slices.DeleteFunc(e.Pods(job), func(pod *corev1.Pod) bool {
			return pod.Status.Phase != phase || pod.DeletionTimestamp != nil
		})
		return len(pods) == count
	})
	return pods
}

// Pod returns a bare pod, not yet created, that asks for 1 CPU, runs for ever and is never restarted.
func (e *Env) Pod(name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: e.Meta(name), Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		Containers:    []corev1.Container{{Name: "main", Image: Image, Resources: corev1.ResourceRequirements{Requests: Resources("cpu=1")}}},
	}}
	pod.Annotations = map[string]string{sim.RunFor: sim.Forever}
	return pod
}
