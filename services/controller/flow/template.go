package flow

import (
	"context"
	"slices"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/reconciling"
)

const (
	templateIndex = "flow.template"
	maxListedJobs = 1000
)

// templateReconciler lists in a JobTemplate's status the Jobs that were made from it.
type templateReconciler struct{ client client.Client }

func setupTemplates(ctx context.Context, manager ctrl.Manager) error {
	if err := manager.GetFieldIndexer().IndexField(ctx, &batch.Job{}, templateIndex, templateOf); err != nil {
		return err
	}
	toTemplate := func(_ context.Context, job client.Object) (requests []reconcile.Request) {
		for _, name := range templateOf(job) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: job.GetNamespace(), Name: name}})
		}
		return requests
	}
	return ctrl.NewControllerManagedBy(manager).Named("jobtemplate").WithOptions(reconciling.Options(1)).
		For(&flowapi.JobTemplate{}).
		Watches(&batch.Job{}, handler.EnqueueRequestsFromMapFunc(toTemplate), builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		Complete(templateReconciler{manager.GetClient()})
}

// templateOf returns the name of the template that a Job was made from, if there is one.
func templateOf(job client.Object) []string {
	if name, found := strings.CutPrefix(job.GetAnnotations()[createdByTemplate], job.GetNamespace()+"."); found {
		return []string{name}
	}
	return nil
}

// Reconcile brings a template's list up to date.
func (r templateReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	template := &flowapi.JobTemplate{}
	if err := r.client.Get(ctx, request.NamespacedName, template); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var jobs batch.JobList
	err := r.client.List(ctx, &jobs, client.InNamespace(request.Namespace), client.MatchingFields{templateIndex: request.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return reconcile.Result{}, err
	}
	names := make([]string, len(jobs.Items))
	for i := range jobs.Items {
		names[i] = jobs.Items[i].Name
	}
	slices.Sort(names)
	names = names[:min(len(names), maxListedJobs)]
	if slices.Equal(names, template.Status.JobDependsOnList) {
		return reconcile.Result{}, nil
	}
	patch := client.MergeFrom(template.DeepCopy())
	template.Status.JobDependsOnList = names
	return reconciling.Result(0, r.client.Status().Patch(ctx, template, patch))
}
