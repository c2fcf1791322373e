package admission

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/validation"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

const parentIndex = "parent"

// cluster reads what the rules need. Submitting a Job to an open queue is answered from
// the cache; whatever would end in a refusal or a warning is read from the API server,
// so that nobody is turned away for something that they have just mended.
type cluster struct {
	cached             client.Client
	live               client.Reader
	queues, namespaces cache.Informer
}

func newCluster(ctx context.Context, manager ctrl.Manager) (*cluster, error) {
	c := &cluster{cached: manager.GetClient(), live: manager.GetAPIReader()}
	var err error
	if c.queues, err = manager.GetCache().GetInformer(ctx, &scheduling.Queue{}); err != nil {
		return nil, fmt.Errorf("watching Queues; are the CRDs installed? %w", err)
	}
	if c.namespaces, err = manager.GetCache().GetInformer(ctx, &corev1.Namespace{}); err != nil {
		return nil, fmt.Errorf("watching Namespaces: %w", err)
	}
	return c, manager.GetFieldIndexer().IndexField(ctx, &scheduling.Queue{}, parentIndex, func(object client.Object) []string {
		if queue, ok := object.(*scheduling.Queue); ok {
			return []string{queue.Spec.Parent}
		}
		return nil
	})
}

// namespaceQueue returns the queue that a namespace names as its default, or "".
func (c *cluster) namespaceQueue(ctx context.Context, name string) (string, error) {
	var namespace corev1.Namespace
	key := client.ObjectKey{Name: name}
	if !c.namespaces.HasSynced() || c.cached.Get(ctx, key, &namespace) != nil {
		if err := c.live.Get(ctx, key, &namespace); client.IgnoreNotFound(err) != nil {
			return "", fmt.Errorf("reading namespace %s: %w", name, err)
		}
	}
	return namespace.Annotations[vcscheduling.QueueNameAnnotationKey], nil
}

// queuesAround returns enough of the tree to tell whether one queue takes work.
func (c *cluster) queuesAround(ctx context.Context, name string) (validation.Queues, error) {
	var (
		queue    scheduling.Queue
		children scheduling.QueueList
	)
	if c.queues.HasSynced() && c.cached.Get(ctx, client.ObjectKey{Name: name}, &queue) == nil && validation.IsOpen(&queue) &&
		c.cached.List(ctx, &children, client.MatchingFields{parentIndex: name}) == nil && len(children.Items) == 0 {
		return validation.NewQueues([]scheduling.Queue{queue}), nil
	}
	return c.allQueues(ctx)
}

// allQueues reads each queue by itself, so that one unreadable queue can still be mended or deleted.
func (c *cluster) allQueues(ctx context.Context) (validation.Queues, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(vcscheduling.SchemeGroupVersion.WithKind("QueueList"))
	if err := c.live.List(ctx, &list); err != nil {
		return validation.Queues{}, fmt.Errorf("listing Queues: %w", err)
	}
	queues := make([]scheduling.Queue, 0, len(list.Items))
	for i := range list.Items {
		object, _ := validation.Decode(&list.Items[i])
		if queue, ok := object.(*scheduling.Queue); ok {
			queues = append(queues, *queue)
		}
	}
	return validation.NewQueues(queues), nil
}

func (c *cluster) templates(ctx context.Context, namespace string) (map[string]*unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(vcflow.SchemeGroupVersion.WithKind("JobTemplateList"))
	if err := c.live.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing JobTemplates: %w", err)
	}
	templates := make(map[string]*unstructured.Unstructured, len(list.Items))
	for i := range list.Items {
		templates[list.Items[i].GetName()] = &list.Items[i]
	}
	return templates, nil
}

// mayUpdateQueue asks the API server's authorizer. A SubjectAccessReview is not stored, so a dry run may make one.
func (c *cluster) mayUpdateQueue(ctx context.Context, user authenticationv1.UserInfo, queue string) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:   user.Username,
		UID:    user.UID,
		Groups: user.Groups,
		Extra:  make(map[string]authorizationv1.ExtraValue, len(user.Extra)),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "update", Group: vcscheduling.GroupName, Resource: "queues", Name: queue,
		},
	}}
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := c.cached.Create(ctx, review); err != nil {
		return false, fmt.Errorf("asking whether %s may update queue %s: %w", user.Username, queue, err)
	}
	return review.Status.Allowed, nil
}
