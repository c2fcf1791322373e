package podgroup

import (
	"context"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/gangstage"
	"github.com/basalt-sh/basalt/internal/jobset"
	"github.com/basalt-sh/basalt/internal/operators"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

const stageIndex = "podgroup.stage"

// stageReconciler notes, on a group that an operator or a user wrote, how much of its minimum can exist now.
type stageReconciler struct{ *reconciler }

func setupStages(ctx context.Context, manager ctrl.Manager, r *reconciler) error {
	ofPod := func(object client.Object) []string {
		pod := object.(*corev1.Pod)
		if named := namedGroup(pod); named != "" && jobset.RunOf(pod) != "" && named != ownGroup(pod) && r.schedulers.Has(pod.Spec.SchedulerName) {
			return []string{named}
		}
		return nil
	}
	ofJob := func(object client.Object) []string {
		job := object.(*batchv1.Job)
		if named := namedGroup(&job.Spec.Template); named != "" && jobset.OfJob(job).Run() != "" {
			return []string{named}
		}
		return nil
	}
	if err := manager.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, stageIndex, ofPod); err != nil {
		return err
	}
	restaged := func(e event.UpdateEvent) bool {
		return respecified(e) || e.ObjectOld.GetAnnotations()[basalt.StageAnnotation] != e.ObjectNew.GetAnnotations()[basalt.StageAnnotation]
	}
	return ctrl.NewControllerManagedBy(manager).Named("podgroup-stage").WithOptions(reconciling.Options(workers)).
		For(&scheduling.PodGroup{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: restaged})).
		Watches(&corev1.Pod{}, toGroups(ofPod), builder.WithPredicates(predicate.Funcs{UpdateFunc: podWatch{r.schedulers}.regrouped})).
		Watches(&batchv1.Job{}, toGroups(ofJob), builder.WithPredicates(predicate.Funcs{UpdateFunc: jobMoved})).
		Complete(stageReconciler{r})
}

// Reconcile writes or removes a group's stage.
func (r stageReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	err := r.restage(ctx, request.NamespacedName)
	if errors.Is(err, errMayNotRead) {
		// Nothing tells of a new permission, and the group's condition may have just asked for it.
		return reconcile.Result{RequeueAfter: deniedFor}, nil
	}
	return reconciling.Result(0, err)
}

func (r stageReconciler) restage(ctx context.Context, key client.ObjectKey) error {
	stored := &scheduling.PodGroup{}
	if err := r.client.Get(ctx, key, stored, client.UnsafeDisableDeepCopy); err != nil || automatic(stored) {
		return client.IgnoreNotFound(err)
	}
	find := r.stageOfJobSet
	if owner := metav1.GetControllerOfNoCopy(stored); owner != nil && schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind) == operators.MPIJob {
		find = r.stageOfMPIJob
	}
	now, err := find(ctx, stored)
	started := stored.Status.Phase == vcscheduling.PodGroupRunning || stored.Status.Phase == vcscheduling.PodGroupCompleted
	if errors.Is(err, errOwnerGone) || errors.Is(err, errMayNotRead) && started {
		return nil
	}
	if err != nil || now.String() == gangstage.Of(stored).String() {
		return err
	}
	group := stored.DeepCopy()
	if delete(group.Annotations, basalt.StageAnnotation); now != nil {
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, basalt.StageAnnotation, now.String())
	}
	return client.IgnoreNotFound(r.client.Patch(ctx, group, client.MergeFrom(stored)))
}

func (r stageReconciler) stageOfJobSet(ctx context.Context, group *scheduling.PodGroup) (*gangstage.Stage, error) {
	members, err := r.listPods(ctx, group.Namespace, stageIndex, group.Name)
	alive := slices.DeleteFunc(slices.Clone(members), func(pod *corev1.Pod) bool { return !live(pod) })
	if err != nil || len(alive) == 0 {
		return gangstage.Of(group), err
	}
	run, err := r.readRun(ctx, newest(alive), members)
	if err != nil {
		return nil, err
	}
	if run.outlook() == jobsMayCome {
		return nil, errMayNotRead
	}
	return run.stage(group, count(members)), nil
}

// stage returns what can exist now of a group that someone else wrote for the JobSet, or nil if that is all of it.
// It never guesses, because whoever wrote the minimum may rely on it.
func (r *setRun) stage(group *scheduling.PodGroup, members tally) *gangstage.Stage {
	outlook := r.outlook()
	if r.set != nil && r.stranded() {
		outlook = othersWait
	}
	if outlook == jobsAreComing || outlook == jobsMayCome {
		return gangstage.Of(group)
	}
	now := &gangstage.Stage{Minimum: members.succeeded, Of: group.Spec.MinMember, Run: r.id}
	// With none of these reasons, a group that asks for more than the JobSet has may be meant for other pods too.
	owner := metav1.GetControllerOfNoCopy(group)
	explained := outlook == othersWait || owner != nil && owner.Kind == operators.TrainJob.Kind
	for _, job := range r.started {
		now.Minimum += job.size()
		now.Roles = append(now.Roles, jobset.OfJob(job.Job).ReplicatedJob())
		explained = explained || completed(job.Job) || leaderFirst(job.Job)
	}
	if now.Roles = slices.Compact(now.Roles); !explained || now.Minimum < 1 || now.Minimum >= now.Of {
		return nil
	}
	return now
}

// mpiJob is the part of an MPIJob that says when its launcher is made.
type mpiJob struct {
	Spec struct {
		LauncherCreationPolicy string `json:"launcherCreationPolicy"`
		Replicas               struct {
			Worker struct {
				Replicas int32 `json:"replicas"`
			} `json:"Worker"`
		} `json:"mpiReplicaSpecs"`
	} `json:"spec"`
}

func (r stageReconciler) stageOfMPIJob(ctx context.Context, group *scheduling.PodGroup) (*gangstage.Stage, error) {
	job, err := readOwner[mpiJob](ctx, r.reconciler, group)
	if err != nil {
		return nil, err
	}
	workers := job.Spec.Replicas.Worker.Replicas
	if job.Spec.LauncherCreationPolicy != "WaitForWorkersReady" || workers < 1 || group.Spec.MinMember != workers+1 {
		return nil, nil //nolint:nilnil // Most groups have no stage.
	}
	return &gangstage.Stage{Minimum: workers, Of: group.Spec.MinMember, Roles: []string{gangstage.Worker}}, nil
}
