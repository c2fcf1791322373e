package rules

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
)

// Claim is a PersistentVolumeClaim that has no volume yet.
type Claim struct {
	Name  string
	Bytes int64
	// Static is set if its class has no provisioner, so that only a volume that exists can serve it.
	Static bool
}

// UnboundClaims returns the pod's claims that are missing or have no volume.
func (r *Rules) UnboundClaims(pod *corev1.Pod) []Claim {
	lister := r.claims.PersistentVolumeClaims(pod.Namespace)
	var unbound []Claim
	for i := range pod.Spec.Volumes {
		name := claimName(pod, &pod.Spec.Volumes[i])
		if name == "" {
			continue
		}
		if claim, err := lister.Get(name); err != nil {
			unbound = append(unbound, Claim{Name: name})
		} else if claim.Spec.VolumeName == "" || !metav1.HasAnnotation(claim.ObjectMeta, volume.AnnBindCompleted) {
			unbound = append(unbound, Claim{Name: name, Bytes: claim.Spec.Resources.Requests.Storage().Value(), Static: r.isStatic(claim)})
		}
	}
	return unbound
}

func (r *Rules) isStatic(claim *corev1.PersistentVolumeClaim) bool {
	class, err := r.classes.Get(volume.GetPersistentVolumeClaimClass(claim))
	return err == nil && class.Provisioner == volume.NotSupportedProvisioner
}

func claimName(pod *corev1.Pod, v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, v)
	}
	return ""
}

// WithoutClaims returns a copy of the pod that lacks the named claims.
func WithoutClaims(pod *corev1.Pod, names []string) *corev1.Pod {
	without := *pod
	without.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool {
		return slices.Contains(names, claimName(pod, &v))
	})
	return &without
}

// persistentClient repeats the volume plugin's writes until they succeed or become pointless. The plugin would
// give a volume up after one failed write, and another pod could take it from one whose other volumes are bound.
type persistentClient struct{ kubernetes.Interface }

type persistentCore struct{ corev1client.CoreV1Interface }

type persistentVolumes struct {
	corev1client.PersistentVolumeInterface
}

type persistentClaims struct {
	corev1client.PersistentVolumeClaimInterface
}

func (c persistentClient) CoreV1() corev1client.CoreV1Interface {
	return persistentCore{c.Interface.CoreV1()}
}

func (c persistentCore) PersistentVolumes() corev1client.PersistentVolumeInterface {
	return persistentVolumes{c.CoreV1Interface.PersistentVolumes()}
}

func (c persistentCore) PersistentVolumeClaims(namespace string) corev1client.PersistentVolumeClaimInterface {
	return persistentClaims{c.CoreV1Interface.PersistentVolumeClaims(namespace)}
}

func (c persistentVolumes) Update(ctx context.Context, wanted *corev1.PersistentVolume, _ metav1.UpdateOptions) (*corev1.PersistentVolume, error) {
	return persist(ctx, c.PersistentVolumeInterface, wanted, func(live *corev1.PersistentVolume) bool {
		claim, taken := wanted.Spec.ClaimRef, live.Spec.ClaimRef
		if taken != nil {
			live.Spec.ClaimRef = claim
			return taken.Namespace == claim.Namespace && taken.Name == claim.Name && (taken.UID == "" || taken.UID == claim.UID)
		}
		live.Spec.ClaimRef = claim
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, volume.AnnBoundByController, "yes")
		return true
	})
}

func (c persistentClaims) Update(ctx context.Context, wanted *corev1.PersistentVolumeClaim, _ metav1.UpdateOptions) (*corev1.PersistentVolumeClaim, error) {
	return persist(ctx, c.PersistentVolumeClaimInterface, wanted, func(live *corev1.PersistentVolumeClaim) bool {
		node, selected := wanted.Annotations[volume.AnnSelectedNode], live.Annotations[volume.AnnSelectedNode]
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, volume.AnnSelectedNode, node)
		return selected == node || selected == "" && live.Spec.VolumeName == ""
	})
}

type updater[T metav1.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// persist updates an object. After a conflict, reapply makes the same change to the live one, if it is still free.
func persist[T metav1.Object](ctx context.Context, client updater[T], object T, reapply func(live T) bool) (T, error) {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		written, err := client.Update(ctx, object, metav1.UpdateOptions{})
		if err == nil || apierrors.IsNotFound(err) {
			return written, err
		}
		if !apierrors.IsConflict(err) {
			klog.FromContext(ctx).Info("a volume write failed and will be repeated", "object", klog.KObj(object), "error", err)
		} else if live, getErr := client.Get(ctx, object.GetName(), metav1.GetOptions{}); getErr == nil {
			if live.GetUID() != object.GetUID() || !reapply(live) {
				return written, fmt.Errorf("%s was taken in the meantime", object.GetName())
			}
			object = live
		}
		select {
		case <-ctx.Done():
			return written, err
		case <-time.After(pause):
		}
	}
}
