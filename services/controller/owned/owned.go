// Package owned finds and removes the Jobs that a JobFlow or a CronJob owns.
package owned

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/jobspec"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

const ownerIndex = "owned.controller"

// Jobs gives access to Jobs by their owner.
type Jobs struct {
	client client.Client
	live   client.Reader
}

// NewJobs indexes the manager's cache of Jobs by owner.
func NewJobs(ctx context.Context, manager ctrl.Manager) (Jobs, error) {
	err := manager.GetFieldIndexer().IndexField(ctx, &batch.Job{}, ownerIndex, func(job client.Object) []string {
		if owner := metav1.GetControllerOfNoCopy(job); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	})
	return Jobs{client: manager.GetClient(), live: manager.GetAPIReader()}, err
}

// List returns an owner's Jobs, which the caller must not change. Each of the expected names that
// the cache lacks is looked up on the API server, so a Job that is not returned is really gone.
func (j Jobs) List(ctx context.Context, owner client.Object, expected []string) ([]*batch.Job, error) {
	var list batch.JobList
	err := j.client.List(ctx, &list, client.InNamespace(owner.GetNamespace()),
		client.MatchingFields{ownerIndex: string(owner.GetUID())}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	jobs := make([]*batch.Job, len(list.Items))
	cached := make(map[string]bool, len(jobs))
	for i := range list.Items {
		jobs[i], cached[list.Items[i].Name] = &list.Items[i], true
	}
	for _, name := range expected {
		if cached[name] {
			continue
		}
		job := &batch.Job{}
		if err := j.live.Get(ctx, client.ObjectKey{Namespace: owner.GetNamespace(), Name: name}, job); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if metav1.IsControlledBy(job, owner) {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// Create creates an owner's Job. It is safe to repeat: a Job of that name which the owner has already is returned.
func (j Jobs) Create(ctx context.Context, owner client.Object, manifest *unstructured.Unstructured) (*batch.Job, error) {
	job := &batch.Job{}
	err := j.client.Create(ctx, manifest)
	if err == nil {
		return job, j.client.Scheme().Convert(manifest, job, nil)
	}
	if !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	if err := j.live.Get(ctx, client.ObjectKeyFromObject(manifest), job); err != nil {
		return nil, err
	}
	if !metav1.IsControlledBy(job, owner) {
		return nil, fmt.Errorf("a Job of that name belongs to something else; delete it to carry on: %w", err)
	}
	return job, nil
}

// Delete removes Jobs, and never others that have taken their names since.
func (j Jobs) Delete(ctx context.Context, jobs []*batch.Job) error {
	return j.delete(ctx, jobs, metav1.DeletePropagationBackground)
}

// DeleteWithPods is Delete for Jobs whose names will be used again. Each stays until its pods have gone.
func (j Jobs) DeleteWithPods(ctx context.Context, jobs []*batch.Job) error {
	return j.delete(ctx, jobs, metav1.DeletePropagationForeground)
}

func (j Jobs) delete(ctx context.Context, jobs []*batch.Job, propagation metav1.DeletionPropagation) error {
	for _, job := range jobs {
		if err := Delete(ctx, j.client, job, propagation); err != nil {
			return err
		}
	}
	return nil
}

// Delete removes a Job. One that was read as finished stays if it has changed since, as by a retry, and the watch then tells of that.
func Delete(ctx context.Context, writer client.Writer, job *batch.Job, propagation metav1.DeletionPropagation) error {
	unchanged := client.Preconditions{UID: &job.UID}
	if job.Status.Finished() {
		unchanged.ResourceVersion = &job.ResourceVersion
	}
	target := &batch.Job{ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Name}}
	if err := writer.Delete(ctx, target, unchanged, client.PropagationPolicy(propagation)); !apierrors.IsConflict(err) {
		return client.IgnoreNotFound(err)
	}
	return nil
}

// Settled reports whether a Job can go without loss: its events have been sent, and it has answered any request for a retry.
func Settled(job *batch.Job) bool {
	if sweep := job.Status.Sweep; sweep != nil && job.Status.Finished() {
		if _, isNew := jobspec.RetryRequested(job, sweep.Retry); isNew {
			return false
		}
	}
	return len(job.Status.Outbox.Unsent) == 0
}

// PassSubmitter gives the annotations of a new Job the submitter of its owner, in place of any that a template claims.
func PassSubmitter(annotations map[string]string, owner metav1.Object) {
	delete(annotations, basalt.SubmitterAnnotation)
	if submitter := owner.GetAnnotations()[basalt.SubmitterAnnotation]; submitter != "" {
		annotations[basalt.SubmitterAnnotation] = submitter
	}
}
