package cluster

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrDeleted means that a followed object went before it was done.
var ErrDeleted = errors.New("deleted before it ended")

// Follow calls done with the object and then each later version of it, until done returns true.
// It rides out an API server that is away. Starting from the given version means that even
// an object that is deleted as soon as it ends is seen to end.
func (c *Cluster) Follow(ctx context.Context, object *unstructured.Unstructured, done func(*unstructured.Unstructured) bool) error {
	for !done(object) {
		latest, err := c.watchUntil(ctx, object, done)
		if err == nil || permanent(err) {
			return err
		}
		if object, err = c.reread(ctx, latest); err != nil {
			return err
		}
	}
	return nil
}

func permanent(err error) bool {
	return errors.Is(err, ErrDeleted) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
}

func (c *Cluster) watchUntil(ctx context.Context, object *unstructured.Unstructured, done func(*unstructured.Unstructured) bool) (*unstructured.Unstructured, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(object.GroupVersionKind())
	watcher, err := c.Watch(ctx, list, client.InNamespace(object.GetNamespace()), client.MatchingFields{"metadata.name": object.GetName()},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: object.GetResourceVersion()}})
	if err != nil {
		return object, err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		latest, ok := event.Object.(*unstructured.Unstructured)
		switch {
		case !ok || event.Type == watch.Error:
			return object, apierrors.FromObject(event.Object)
		case done(latest):
			return latest, nil
		case event.Type == watch.Deleted:
			return latest, ErrDeleted
		}
		object = latest
	}
	return object, errors.New("the watch ended")
}

func (c *Cluster) reread(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Second):
		}
		latest := &unstructured.Unstructured{}
		latest.SetGroupVersionKind(object.GroupVersionKind())
		switch err := c.Get(ctx, client.ObjectKeyFromObject(object), latest); {
		case apierrors.IsNotFound(err), err == nil && latest.GetUID() != object.GetUID():
			return nil, ErrDeleted
		case err == nil || permanent(err):
			return latest, err
		}
	}
}
