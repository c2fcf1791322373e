package harness

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// PlainJob creates a batch/v1 Job of one pod that names the default FailurePolicy.
func (e *Env) PlainJob(name, image string) *batchv1.Job {
	e.T.Helper()
	job := &batchv1.Job{ObjectMeta: e.Meta(name)}
	job.Labels = map[string]string{basalt.FailurePolicyLabel: "default"}
	job.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: image}}}
	e.Create(job)
	return job
}

// AwaitPlainFailure waits until a batch/v1 Job has failed for this cause.
func (e *Env) AwaitPlainFailure(job *batchv1.Job, cause string) {
	e.T.Helper()
	e.Await(job, "to fail for "+cause, func() bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == batchv1.JobFailed && c.Reason == cause
		})
	})
}
