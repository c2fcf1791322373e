package job

import (
	"context"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
)

// groupSpec is a PodGroup's spec as it was stored when it was last brought in line with its job.
type groupSpec struct {
	uid                       types.UID
	generation, jobGeneration int64
	spec                      vcscheduling.PodGroupSpec
}

// syncGroup makes, updates or deletes the job's PodGroup. It never touches the status, which is the scheduler's.
func (p *pass) syncGroup(ctx context.Context, work lifecycle.Work) error {
	switch {
	case work.DeleteGroup:
		return failure("delete PodGroup "+p.group.Name, p.remove(ctx, p.group))
	case !work.KeepGroup:
		return nil
	case p.group == nil:
		return p.createGroup(ctx, work)
	}
	updated := p.group.DeepCopy()
	known := p.memory.group
	current := known.uid == p.group.UID && known.jobGeneration == p.job.Generation && known.spec.MinMember == jobspec.GangMinimum(p.job) &&
		known.spec.Queue == jobspec.QueueOf(p.job)
	// A cache that is behind the last write is no edit.
	edited := current && p.group.Generation > known.generation && !equality.Semantic.DeepEqual(p.group.Spec, known.spec)
	if !current || edited {
		builder, err := p.builder()
		if err != nil {
			return err
		}
		updated.Spec = builder.PodGroup(p.priorities(ctx)).Spec
		if !edited && lacksOnlyQuotaKeys(p.group.Spec.MinResources, *updated.Spec.MinResources) {
			updated.Spec.MinResources = p.group.Spec.MinResources
		}
	}
	p.annotateGroup(updated, work)
	if p.dryRunDue() {
		if err := p.dryRun(ctx, updated); err != nil {
			return err
		}
	}
	if !equality.Semantic.DeepEqual(updated, p.group) {
		if err := p.client.Patch(ctx, updated, client.MergeFrom(p.group)); err != nil {
			// The answer of a dry run may have been lost with the write.
			p.memory.dryRuns.unchanged = false
			return failure("update PodGroup "+p.group.Name, err)
		}
	}
	if edited {
		p.reporter.restored(p.job, updated, "was edited", "Edit the Job instead")
	}
	if !current || edited {
		p.memory.group = groupSpec{uid: updated.UID, generation: updated.Generation, jobGeneration: p.job.Generation, spec: updated.Spec}
	}
	return p.ensureClaims(ctx)
}

// lacksOnlyQuotaKeys is true of what earlier releases stored. It stays, so that an upgrade does not rewrite and replan every gang.
func lacksOnlyQuotaKeys(stored *corev1.ResourceList, wanted corev1.ResourceList) bool {
	return equality.Semantic.DeepEqual(ptr.Deref(stored, nil), jobspec.PlainRequests(wanted))
}

func (p *pass) createGroup(ctx context.Context, work lifecycle.Work) error {
	name := jobspec.GroupName(p.job)
	if p.memory.expects(name, p.now) {
		p.wake(p.now.Add(expectationTTL))
		return nil
	}
	builder, err := p.builder()
	if err != nil {
		return err
	}
	// The scheduler plans with the claims, so they come first.
	if err := p.ensureClaims(ctx); err != nil {
		return err
	}
	group := builder.PodGroup(p.priorities(ctx))
	p.annotateGroup(group, work)
	if p.memory.dryRuns = (dryRuns{}); p.dryRunFirst() {
		if err := p.dryRun(ctx, group); err != nil {
			return err
		}
	}
	if err := p.client.Create(ctx, group); err != nil && !apierrors.IsAlreadyExists(err) {
		return failure("create PodGroup "+name, err)
	}
	if p.job.Status.Running > 0 && group.UID != "" {
		p.reporter.restored(p.job, group, "was deleted", "")
	}
	p.starts.Note(time.Now())
	p.memory.expect(name, p.now)
	return nil
}

func (p *pass) annotateGroup(group *scheduling.PodGroup, work lifecycle.Work) {
	metav1.SetMetaDataAnnotation(&group.ObjectMeta, vcbatch.JobVersion, strconv.Itoa(int(p.job.Status.Version)))
	delete(group.Annotations, basalt.EndedMembersAnnotation)
	if ended := work.EndedMembers.String(); ended != "" {
		group.Annotations[basalt.EndedMembersAnnotation] = ended
	}
}

// priorities looks up PriorityClasses. A missing one counts as 0; the API server will refuse its pods.
func (r *reconciler) priorities(ctx context.Context) func(string) int32 {
	return func(name string) int32 {
		var class schedulingv1.PriorityClass
		if name == "" || r.client.Get(ctx, client.ObjectKey{Name: name}, &class) != nil {
			return 0
		}
		return class.Value
	}
}
