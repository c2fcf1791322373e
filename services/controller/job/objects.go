package job

import (
	"context"
	"reflect"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
)

// generationAnnotation on a plugin's object says which version of the job's spec it was made from.
const generationAnnotation = "basalt.sh/job-generation"

// The plugins' objects are read from the API server one by one: caching them would take the right to list every Secret.

// syncObjects keeps the host lists of a job that has pods in step with its replicas, and cleans up after a finished one.
func (p *pass) syncObjects(ctx context.Context, work lifecycle.Work) error {
	switch {
	case work.DeleteObjects && !p.memory.objectsDeleted:
		return p.deleteObjects(ctx)
	case work.KeepGroup && len(p.pods) > 0:
		return p.ensureObjects(ctx)
	}
	return nil
}

func (p *pass) ensureObjects(ctx context.Context) error {
	version := objectsVersion{generation: p.job.Generation, attempt: p.job.Status.Attempt}
	if len(p.job.Spec.Plugins) == 0 || p.memory.objectsFor == version {
		return nil
	}
	builder, err := p.builder()
	if err != nil {
		return err
	}
	generation := strconv.FormatInt(p.job.Generation, 10)
	var wanted []client.Object
	for i, stored := range builder.ObjectKeys() {
		if err := p.live.Get(ctx, client.ObjectKeyFromObject(stored), stored); client.IgnoreNotFound(err) != nil {
			return failure("read "+describe(stored), err)
		}
		if metav1.IsControlledBy(stored, p.job) && stored.GetAnnotations()[generationAnnotation] == generation {
			continue
		}
		if wanted == nil {
			if wanted, err = builder.Objects(); err != nil {
				return err
			}
		}
		wanted[i].SetAnnotations(map[string]string{generationAnnotation: generation})
		if err := p.writeObject(ctx, wanted[i], stored); err != nil {
			return err
		}
	}
	p.memory.objectsFor = version
	return nil
}

func (p *pass) writeObject(ctx context.Context, wanted, stored client.Object) error {
	if stored.GetUID() == "" {
		return failure("create "+describe(wanted), p.client.Create(ctx, wanted))
	}
	ours := metav1.IsControlledBy(stored, p.job)
	switch stored := stored.(type) {
	case *corev1.ConfigMap:
		stored.Data = wanted.(*corev1.ConfigMap).Data
	case *corev1.Secret:
		jobspec.KeepKeys(wanted.(*corev1.Secret), stored)
		stored.Data = wanted.(*corev1.Secret).Data
	default:
		// Services and policies do not depend on the replicas, and a user may supply their own.
		if ours || metav1.GetControllerOfNoCopy(stored) == nil {
			return nil
		}
	}
	if !ours {
		return nameTaken(kindOf(stored), stored.GetName())
	}
	stored.SetAnnotations(labels.Merge(stored.GetAnnotations(), wanted.GetAnnotations()))
	return failure("update "+describe(stored), p.client.Update(ctx, stored))
}

func (p *pass) deleteObjects(ctx context.Context) error {
	// A spec that cannot be built never had objects.
	if builder, err := jobspec.NewBuilder(p.job); err == nil {
		for _, object := range builder.ObjectKeys() {
			err := p.live.Get(ctx, client.ObjectKeyFromObject(object), object)
			if err == nil && metav1.IsControlledBy(object, p.job) {
				err = p.remove(ctx, object)
			}
			if client.IgnoreNotFound(err) != nil {
				return failure("delete "+describe(object), err)
			}
		}
	}
	p.memory.objectsDeleted = true
	p.wake(p.now)
	return nil
}

func (p *pass) createIfMissing(ctx context.Context, object client.Object) error {
	// Read first: a quota refuses a create before the API server notices that the object exists.
	err := p.live.Get(ctx, client.ObjectKeyFromObject(object), object.DeepCopyObject().(client.Object))
	if apierrors.IsNotFound(err) {
		err = client.IgnoreAlreadyExists(p.client.Create(ctx, object))
	}
	return failure("create "+describe(object), err)
}

func kindOf(object client.Object) string { return reflect.TypeOf(object).Elem().Name() }

func describe(object client.Object) string { return kindOf(object) + " " + object.GetName() }
