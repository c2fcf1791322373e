package cutover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	volcanoNamespace = "volcano-system"
	searchTimeout    = 30 * time.Second
)

// systemNamespaces are those in which only an administrator can have put a pod or a Lease.
func systemNamespaces() []string { return []string{volcanoNamespace, metav1.NamespaceSystem} }

// search looks for a rival's pods, since Volcano's leader election is optional,
// and for its Lease, since it may run outside the cluster.
type search struct {
	client kubernetes.Interface
	rival  rival
}

// run returns evidence that the rival is live, or "". What it may not read is no evidence:
// the service reports missing permissions by itself, and they must not stop it.
func (s search) run(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	looks := []func() (string, error){
		func() (string, error) { return s.amongPods(ctx, volcanoNamespace, "") },
		func() (string, error) { return s.amongPods(ctx, metav1.NamespaceAll, "app="+s.rival.app) },
		func() (string, error) { return s.amongLeases(ctx) },
	}
	var errs []error
	for _, look := range looks {
		evidence, err := look()
		if evidence != "" {
			return evidence, nil
		}
		if !apierrors.IsForbidden(err) {
			errs = append(errs, err)
		}
	}
	return "", errors.Join(errs...)
}

func (s search) amongPods(ctx context.Context, namespace, selector string) (string, error) {
	// Version 0 is answered from the API server's cache.
	pods, err := s.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: "0"})
	if err != nil {
		return "", err
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if !s.rival.runsIn(pod, time.Now()) {
			continue
		}
		genuine, err := s.genuine(ctx, pod)
		if err != nil {
			return "", err
		}
		if genuine {
			return fmt.Sprintf("pod %s/%s", pod.Namespace, pod.Name), nil
		}
	}
	return "", nil
}

// genuine keeps a tenant from stopping Basalt with a pod that only looks like Volcano's.
func (s search) genuine(ctx context.Context, pod *corev1.Pod) (bool, error) {
	if slices.Contains(systemNamespaces(), pod.Namespace) {
		return true, nil
	}
	review, err := s.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               fmt.Sprintf("system:serviceaccount:%s:%s", pod.Namespace, pod.Spec.ServiceAccountName),
			ResourceAttributes: &s.rival.power,
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	return review.Status.Allowed, nil
}

func (s search) amongLeases(ctx context.Context) (string, error) {
	if s.rival.lease == "" {
		return "", nil
	}
	for _, namespace := range systemNamespaces() {
		lease, err := s.client.CoordinationV1().Leases(namespace).Get(ctx, s.rival.lease, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return "", err
		}
		if held(lease, time.Now()) {
			return fmt.Sprintf("it holds the Lease %s/%s", namespace, lease.Name), nil
		}
	}
	return "", nil
}
