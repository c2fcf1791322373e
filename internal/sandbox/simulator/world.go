package simulator

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// world shows one pod's surroundings from the caches.
type world struct {
	ctx       context.Context
	pods      *pods
	node      *corev1.Node
	namespace string
	// confirm has the API server asked about what the caches lack, so that their lag causes no complaint.
	confirm bool
}

func (w world) Node() *corev1.Node { return w.node }

func (w world) ConfigMap(name string) *corev1.ConfigMap {
	cached, _ := w.pods.configMaps.ConfigMaps(w.namespace).Get(name)
	return confirmed(w, cached, cached != nil, name, w.pods.client.CoreV1().ConfigMaps(w.namespace).Get)
}

func (w world) Secret(name string) *corev1.Secret {
	cached, _ := w.pods.secrets.Secrets(w.namespace).Get(name)
	return confirmed(w, cached, cached != nil, name, w.pods.client.CoreV1().Secrets(w.namespace).Get)
}

func (w world) Claim(name string) *corev1.PersistentVolumeClaim {
	cached, _ := w.pods.claims.PersistentVolumeClaims(w.namespace).Get(name)
	bound := cached != nil && cached.Status.Phase == corev1.ClaimBound
	return confirmed(w, cached, bound, name, w.pods.client.CoreV1().PersistentVolumeClaims(w.namespace).Get)
}

func confirmed[T any](w world, cached *T, usable bool, name string, get func(context.Context, string, metav1.GetOptions) (*T, error)) *T {
	if !usable && w.confirm {
		if live, err := get(w.ctx, name, metav1.GetOptions{}); err == nil {
			return live
		}
	}
	return cached
}
