package admission

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

const deadlineField = "metadata.annotations[" + basalt.ActiveDeadlineAnnotation + "]"

// queueDeadline returns the default deadline of a Job's queue, or 0 if it has none.
type queueDeadline func(*batch.Job) (time.Duration, error)

func (c *cluster) queueDeadline(ctx context.Context) queueDeadline {
	return func(job *batch.Job) (time.Duration, error) {
		tenancy, err := c.tenancy(ctx, job.Namespace)
		if err != nil {
			return 0, err
		}
		deadline := tenancy.Policies(job.Spec.Queue).RunTime().Default
		return deadline, tenancy.err
	}
}

// defaultDeadline gives a Job the deadline of its queue if nobody has chosen one. Stored is nil for a new Job.
func defaultDeadline(job, stored *batch.Job, ofQueue queueDeadline) (warnings []string, err error) {
	written, has := job.Annotations[basalt.ActiveDeadlineAnnotation]
	switch {
	case stored == nil && has:
		return nil, nil
	case stored == nil:
		deadline, err := ofQueue(job)
		setDeadline(job, deadline)
		return nil, err
	case job.Spec.Queue != stored.Spec.Queue && jobspec.HasDefaultDeadline(stored) &&
		(!has || written == stored.Annotations[basalt.ActiveDeadlineAnnotation] && !jobspec.WroteDeadline(job)):
		return followQueue(job, stored, ofQueue)
	}
	return keepDeadline(job, stored), nil
}

// followQueue swaps the default of a Job's old queue for that of its new one.
func followQueue(job, stored *batch.Job, ofQueue queueDeadline) (warnings []string, err error) {
	was, _ := jobspec.StatedDeadline(stored)
	deadline, err := ofQueue(job)
	if deadline > 0 && deadline < was && stored.Status.ActiveTime != nil {
		// The time that it has used counts, so a shorter deadline could end it at once.
		deadline = was
	}
	switch setDeadline(job, deadline); deadline {
	case was:
		return nil, err
	case 0:
		return []string{fmt.Sprintf("%s: is removed: %s was the default of queue %q", deadlineField, prose.Duration(was), stored.Spec.Queue)}, err
	}
	return []string{fmt.Sprintf("%s: changes from %s to %s, the default of queue %q", deadlineField, prose.Duration(was), prose.Duration(deadline), job.Spec.Queue)}, err
}

// setDeadline takes 0 for none.
func setDeadline(job *batch.Job, deadline time.Duration) {
	if delete(job.Annotations, basalt.ActiveDeadlineAnnotation); deadline > 0 {
		metav1.SetMetaDataAnnotation(&job.ObjectMeta, basalt.ActiveDeadlineAnnotation, prose.Duration(deadline))
	}
}

// keepDeadline puts back the deadline of a Job whose queue gives every Job one. A client that replaces the Job drops it unawares.
func keepDeadline(job, stored *batch.Job) []string {
	was, had := stored.Annotations[basalt.ActiveDeadlineAnnotation]
	runTime := stored.Status.RunTime
	if !had || runTime == nil || metav1.HasAnnotation(job.ObjectMeta, basalt.ActiveDeadlineAnnotation) {
		return nil
	}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, basalt.ActiveDeadlineAnnotation, was)
	return []string{fmt.Sprintf("%s: stays %q: the queue's policy gives every Job a deadline; change it instead", deadlineField, was)}
}
