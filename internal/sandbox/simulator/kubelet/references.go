package kubelet

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"
)

// source is a ConfigMap or a Secret as a pod refers to it.
type source struct {
	kind, name string
	optional   bool
	// has is nil if the object does not exist.
	has func(key string) bool
}

func configMapSource(world World, name string, optional *bool) source {
	s := source{kind: "ConfigMap", name: name, optional: ptr.Deref(optional, false)}
	if object := world.ConfigMap(name); object != nil {
		s.has = func(key string) bool {
			_, text := object.Data[key]
			_, binary := object.BinaryData[key]
			return text || binary
		}
	}
	return s
}

func secretSource(world World, name string, optional *bool) source {
	s := source{kind: "Secret", name: name, optional: ptr.Deref(optional, false)}
	if object := world.Secret(name); object != nil {
		s.has = func(key string) bool {
			_, found := object.Data[key]
			return found
		}
	}
	return s
}

func (s source) checkExists() error {
	if s.has == nil && !s.optional {
		return fmt.Errorf("%s %q not found", strings.ToLower(s.kind), s.name)
	}
	return nil
}

func (s source) lacks(key string) bool { return s.has != nil && !s.optional && !s.has(key) }

func (s source) checkVariable(namespace, key string) error {
	if s.lacks(key) {
		return fmt.Errorf("couldn't find key %s in %s %s/%s", key, s.kind, namespace, s.name)
	}
	return s.checkExists()
}

func (s source) checkFiles(items []corev1.KeyToPath) error {
	for _, item := range items {
		if s.lacks(item.Key) && s.kind == "Secret" {
			return fmt.Errorf("references non-existent secret key: %s", item.Key)
		} else if s.lacks(item.Key) {
			return fmt.Errorf("configmap references non-existent config key: %s", item.Key)
		}
	}
	return s.checkExists()
}

// checkEnvironment returns the first reason why a container's variables cannot be made.
func checkEnvironment(pod *corev1.Pod, spec *corev1.Container, world World) (err error) {
	for _, from := range spec.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			err = configMapSource(world, ref.Name, ref.Optional).checkExists()
		} else if ref := from.SecretRef; ref != nil {
			err = secretSource(world, ref.Name, ref.Optional).checkExists()
		}
		if err != nil {
			return err
		}
	}
	for _, variable := range spec.Env {
		from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if ref := from.ConfigMapKeyRef; ref != nil {
			err = configMapSource(world, ref.Name, ref.Optional).checkVariable(pod.Namespace, ref.Key)
		} else if ref := from.SecretKeyRef; ref != nil {
			err = secretSource(world, ref.Name, ref.Optional).checkVariable(pod.Namespace, ref.Key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mountProblem returns the message of the FailedMount Event for the first volume that is not ready.
// Unlike the kubelet, it also waits for a volume that no container mounts, so that a manifest can be brief.
func mountProblem(pod *corev1.Pod, world World) string {
	for _, volume := range pod.Spec.Volumes {
		if err := checkContent(volume.VolumeSource, world); err != nil {
			return fmt.Sprintf("MountVolume.SetUp failed for volume %q : %v", volume.Name, err)
		}
		if err := checkClaim(pod, &volume, world); err != nil {
			return fmt.Sprintf("Unable to attach or mount volumes: unmounted volumes=[%s], unattached volumes=[], failed to process volumes=[%s]: %v", volume.Name, volume.Name, err)
		}
	}
	return ""
}

func checkContent(volume corev1.VolumeSource, world World) error {
	if ref := volume.ConfigMap; ref != nil {
		return configMapSource(world, ref.Name, ref.Optional).checkFiles(ref.Items)
	}
	if ref := volume.Secret; ref != nil {
		return secretSource(world, ref.SecretName, ref.Optional).checkFiles(ref.Items)
	}
	var errs []error
	for _, part := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if ref := part.ConfigMap; ref != nil {
			errs = append(errs, configMapSource(world, ref.Name, ref.Optional).checkFiles(ref.Items))
		} else if ref := part.Secret; ref != nil {
			errs = append(errs, secretSource(world, ref.Name, ref.Optional).checkFiles(ref.Items))
		}
	}
	return utilerrors.NewAggregate(errs)
}

func checkClaim(pod *corev1.Pod, volume *corev1.Volume, world World) error {
	var name string
	switch {
	case volume.PersistentVolumeClaim != nil:
		name = volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		name = ephemeral.VolumeClaimName(pod, volume)
	default:
		return nil
	}
	switch claim := world.Claim(name); {
	case claim == nil:
		return fmt.Errorf("error processing PVC %s/%s: failed to fetch PVC from API server: persistentvolumeclaims %q not found", pod.Namespace, name, name)
	case claim.Status.Phase != corev1.ClaimBound:
		return fmt.Errorf("error processing PVC %s/%s: PVC is not bound", pod.Namespace, name)
	}
	return nil
}
