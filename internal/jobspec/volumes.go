package jobspec

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/jobspec/plugin"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

const (
	claimInfix     = "-pvc-"
	claimSuffixLen = 12
	volumePrefix   = "basalt-volume-"
)

// ClaimNames returns the claim of each volume. It derives the names of new claims from the Job's UID, so that they need no
// record, and a later Job of the same name does not inherit them.
func ClaimNames(job *batch.Job) []string {
	names := make([]string, len(job.Spec.Volumes))
	for i, volume := range job.Spec.Volumes {
		names[i] = volume.VolumeClaimName
		if names[i] == "" {
			sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", job.UID, i))
			names[i] = fmt.Sprintf("%s%s%x", job.Name, claimInfix, sum[:claimSuffixLen/2])
		}
	}
	return names
}

// isGeneratedClaimName reports whether a name is of the kind that Volcano writes beside a volumeClaim.
func isGeneratedClaimName(job *batch.Job, name string) bool {
	suffix, found := strings.CutPrefix(name, job.Name+claimInfix)
	return found && len(suffix) == claimSuffixLen
}

// Claims returns the claims that the Job makes for itself: one for each volume with a volumeClaim.
func (b *Builder) Claims() []*corev1.PersistentVolumeClaim {
	var claims []*corev1.PersistentVolumeClaim
	for i, volume := range b.job.Spec.Volumes {
		if volume.VolumeClaim != nil {
			claims = append(claims, &corev1.PersistentVolumeClaim{ObjectMeta: plugin.OwnedMeta(b.job, b.claims[i]), Spec: *volume.VolumeClaim.DeepCopy()})
		}
	}
	return claims
}

// mountVolumes gives a claim that is listed twice one pod volume, since the kubelet cannot mount it as two.
func (b *Builder) mountVolumes(pod *corev1.Pod) {
	for i, claim := range b.claims {
		first := slices.Index(b.claims, claim)
		name := volumePrefix + strconv.Itoa(first)
		if first == i {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		}
		for j := range pod.Spec.Containers {
			container := &pod.Spec.Containers[j]
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: b.job.Spec.Volumes[i].MountPath})
		}
	}
}
