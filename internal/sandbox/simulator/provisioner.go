package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	"github.com/basalt-sh/basalt/internal/sandbox/simulator/kubelet"
)

// classRetry is how often a claim whose class is unusable is looked at again.
const classRetry = 5 * time.Second

// provisioner makes volumes for the claims that the volume controller hands to sim.Provisioner.
// Under WaitForFirstConsumer that happens only once a scheduler has chosen a node.
type provisioner struct {
	cluster
	claims, volumes queue

	mutex sync.Mutex
	began map[types.UID]time.Time
}

func newProvisioner(c cluster) (*provisioner, error) {
	p := &provisioner{cluster: c, claims: newQueue(), volumes: newQueue(), began: map[types.UID]time.Time{}}
	core := c.informers.Core().V1()
	return p, errors.Join(
		p.claims.follow(core.PersistentVolumeClaims().Informer(), func(object any, deleted bool) {
			if claim := object.(*corev1.PersistentVolumeClaim); deleted || claim.Spec.VolumeName != "" {
				p.mutex.Lock()
				defer p.mutex.Unlock()
				delete(p.began, claim.UID)
			}
		}),
		p.volumes.follow(core.PersistentVolumes().Informer(), nil),
	)
}

func (p *provisioner) say(claim *corev1.PersistentVolumeClaim, eventType, reason, message string) {
	p.events.record(corev1.EventSource{Component: sim.Provisioner}, "PersistentVolumeClaim", claim, kubelet.Event{Type: eventType, Reason: reason, Message: message})
}

// begin returns when work on a claim began.
func (p *provisioner) begin(claim *corev1.PersistentVolumeClaim) time.Time {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if _, begun := p.began[claim.UID]; !begun {
		p.began[claim.UID] = time.Now()
		p.say(claim, corev1.EventTypeNormal, "Provisioning", fmt.Sprintf("External provisioner is provisioning volume for claim %q", claim.Namespace+"/"+claim.Name))
	}
	return p.began[claim.UID]
}

func (p *provisioner) provision(ctx context.Context, name cache.ObjectName) error {
	claim, err := p.informers.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(name.Namespace).Get(name.Name)
	if err != nil || claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || claim.Annotations[volumehelpers.AnnStorageProvisioner] != sim.Provisioner {
		return err
	}
	className := volumehelpers.GetPersistentVolumeClaimClass(claim)
	volume, delay, err := p.plan(ctx, claim, className)
	if err != nil {
		p.say(claim, corev1.EventTypeWarning, "ProvisioningFailed", fmt.Sprintf("failed to provision volume with StorageClass %q: %v", className, err))
		p.claims.AddAfter(name, classRetry)
		return nil
	}
	if due := p.begin(claim).Add(delay); time.Now().Before(due) {
		p.claims.wakeAt(name, due)
		return nil
	}
	if _, err = p.client.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{}); err == nil {
		p.say(claim, corev1.EventTypeNormal, "ProvisioningSucceeded", "Successfully provisioned volume "+volume.Name)
	} else if !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// plan returns the volume for a claim, and how long it takes to make.
func (p *provisioner) plan(ctx context.Context, claim *corev1.PersistentVolumeClaim, className string) (*corev1.PersistentVolume, time.Duration, error) {
	class, err := p.client.StorageV1().StorageClasses().Get(ctx, className, metav1.GetOptions{})
	if err != nil {
		return nil, 0, err
	}
	delay, err := kubelet.ParseDuration(cmp.Or(class.Parameters[sim.DelayParameter], "0s"))
	if err != nil {
		return nil, 0, fmt.Errorf("parameter %s: %w", sim.DelayParameter, err)
	}
	volume := volumeFor(claim, class)
	if key, selected := class.Parameters[sim.TopologyParameter], claim.Annotations[volumehelpers.AnnSelectedNode]; key != "" && selected != "" {
		node, err := p.informers.Core().V1().Nodes().Lister().Get(selected)
		if err != nil {
			return nil, 0, err
		}
		if node.Labels[key] == "" {
			return nil, 0, fmt.Errorf("parameter %s: node %s has no label %s", sim.TopologyParameter, selected, key)
		}
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Labels[key]}}},
		}}}}
	}
	return volume, delay, nil
}

func volumeFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *corev1.PersistentVolume {
	name := "pvc-" + string(claim.UID)
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volumehelpers.AnnDynamicallyProvisioned: sim.Provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: claim.Spec.Resources.Requests[corev1.ResourceStorage]},
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "sim.basalt.sh", VolumeHandle: name}},
		},
	}
}

// reclaim deletes a volume of ours whose claim has gone.
func (p *provisioner) reclaim(ctx context.Context, name cache.ObjectName) error {
	volume, err := p.informers.Core().V1().PersistentVolumes().Lister().Get(name.Name)
	if err != nil || volume.Annotations[volumehelpers.AnnDynamicallyProvisioned] != sim.Provisioner || volume.DeletionTimestamp != nil ||
		volume.Status.Phase != corev1.VolumeReleased || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return err
	}
	return p.client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, *metav1.NewPreconditionDeleteOptions(string(volume.UID)))
}
