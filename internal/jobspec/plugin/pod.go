package plugin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// addEnv appends variables, so that they override those of the same name in the template.
func addEnv(containers []corev1.Container, variables ...corev1.EnvVar) {
	for i := range containers {
		containers[i].Env = slices.Grow(containers[i].Env, len(variables))
		for _, variable := range variables {
			variable.ValueFrom = variable.ValueFrom.DeepCopy()
			containers[i].Env = append(containers[i].Env, variable)
		}
	}
}

// addEnvEverywhere appends variables to the regular and the init containers.
func addEnvEverywhere(pod *corev1.Pod, variables ...corev1.EnvVar) {
	addEnv(pod.Spec.InitContainers, variables...)
	addEnv(pod.Spec.Containers, variables...)
}

// mountEverywhere mounts a volume in the regular and init containers that have nothing of their own at that path.
func mountEverywhere(pod *corev1.Pod, source corev1.VolumeSource, mount corev1.VolumeMount) {
	if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: source})
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			mounts := &containers[i].VolumeMounts
			if !slices.ContainsFunc(*mounts, func(m corev1.VolumeMount) bool { return m.MountPath == mount.MountPath }) {
				*mounts = append(*mounts, mount)
			}
		}
	}
}

// declarePort adds a port to one of a pod's containers, unless that would make the pod invalid.
func declarePort(pod *corev1.Pod, container *corev1.Container, name string, number port) {
	declares := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == int32(number) })
	}
	// On the host's network each container port is a host port, which a pod may claim only once.
	if declares(*container) || pod.Spec.HostNetwork && slices.ContainsFunc(pod.Spec.Containers, declares) {
		return
	}
	if slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == name }) {
		name = ""
	}
	container.Ports = append(container.Ports, corev1.ContainerPort{Name: name, ContainerPort: int32(number)})
}

// declarePortEverywhere adds a port to the regular containers.
func declarePortEverywhere(pod *corev1.Pod, name string, number port) {
	for i := range pod.Spec.Containers {
		declarePort(pod, &pod.Spec.Containers[i], name, number)
	}
}
