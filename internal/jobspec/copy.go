package jobspec

import (
	"cmp"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/indexset"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// Copy returns a new Job that does what a stored one was to do. It has a name to be generated, and belongs to no flow or cron job.
func Copy(stored *batch.Job) *batch.Job {
	job := &batch.Job{Spec: *stored.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: stored.Namespace, GenerateName: cmp.Or(stored.GenerateName, namePrefix(stored)),
		Labels: maps.Clone(stored.Labels), Annotations: maps.Clone(stored.Annotations),
	}}
	for _, key := range []string{
		basalt.SuspendAnnotation, basalt.RetryAnnotation, basalt.TerminateAnnotation,
		basalt.SubmitterAnnotation, basalt.FlowLabelsAnnotation, basalt.DefaultMinimumsAnnotation,
		corev1.LastAppliedConfigAnnotation, vcbatch.CronJobScheduledTimestampAnnotation, "volcano.sh/createdByJobFlow", "volcano.sh/createdByJobTemplate",
	} {
		delete(job.Labels, key)
		delete(job.Annotations, key)
	}
	if HasDefaultDeadline(stored) {
		delete(job.Annotations, basalt.ActiveDeadlineAnnotation)
	}
	// Minimums that nobody wrote are left out, so that they follow the copy's replicas too.
	noted, _ := notedMinimums(stored)
	if noted.Job {
		job.Spec.MinAvailable = 0
	}
	for i := range indexset.Parse(noted.Tasks, len(job.Spec.Tasks)) {
		job.Spec.Tasks[i].MinAvailable = nil
	}
	// A claim that Volcano made and named belongs to the old Job.
	for i := range job.Spec.Volumes {
		if volume := &job.Spec.Volumes[i]; volume.VolumeClaim != nil {
			volume.VolumeClaimName = ""
		}
	}
	return job
}

// namePrefix returns as much of a Job's name as leaves room, in the names of its pods, for a generated suffix.
func namePrefix(job *batch.Job) string {
	const suffix = len("-xxxxx")
	added := len("-head-svc")
	for i := range job.Spec.Tasks {
		added = max(added, len(PodName("", job.Spec.Tasks[i].Name, int(job.Spec.Tasks[i].Replicas))))
	}
	room := max(validation.DNS1123LabelMaxLength-added-suffix, 1)
	return strings.TrimRight(job.Name[:min(len(job.Name), room)], "-.") + "-"
}
