package jobspec

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

func TestACopyHasWhatItsAuthorWroteAndNothingOfTheOldRun(t *testing.T) {
	stored := &batch.Job{
		ObjectMeta: metav1.ObjectMeta{
			Name: strings.Repeat("n", 53), UID: "old", OwnerReferences: []metav1.OwnerReference{{Kind: "JobFlow"}},
			Labels:      map[string]string{"team": "a", "volcano.sh/createdByJobFlow": "a.f"},
			Annotations: map[string]string{basalt.ActiveDeadlineAnnotation: "1h", basalt.SuspendAnnotation: "true", basalt.RetryAnnotation: "1"},
		},
		Spec: vcbatch.JobSpec{
			Tasks:   []vcbatch.TaskSpec{{Name: "worker", Replicas: 20}, {Name: "ps", Replicas: 2, MinAvailable: new(int32(1))}},
			Volumes: []vcbatch.VolumeSpec{{VolumeClaimName: "shared"}, {VolumeClaimName: "made", VolumeClaim: &corev1.PersistentVolumeClaimSpec{}}},
		},
	}
	DefaultCreate(stored)
	want := &batch.Job{Spec: *stored.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		GenerateName: strings.Repeat("n", 63-len("-xxxxx-worker-19")) + "-",
		Labels:       map[string]string{"team": "a"}, Annotations: map[string]string{basalt.ActiveDeadlineAnnotation: "1h"},
	}}
	want.Spec.MinAvailable, want.Spec.Tasks[0].MinAvailable, want.Spec.Volumes[1].VolumeClaimName = 0, nil, ""
	if diff := cmp.Diff(want, Copy(stored)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestACopyLeavesOutADeadlineThatNobodyWrote(t *testing.T) {
	for fields, want := range map[string]string{
		`{"f:metadata": {"f:annotations": {".": {}, "f:note": {}}}}`:                      "",
		`{"f:metadata": {"f:annotations": {".": {}, "f:basalt.sh/active-deadline": {}}}}`: "1h",
	} {
		stored := &batch.Job{ObjectMeta: metav1.ObjectMeta{
			Name: "a", Annotations: map[string]string{basalt.ActiveDeadlineAnnotation: "1h"},
			ManagedFields: []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(fields)}},
		}}
		if got := Copy(stored).Annotations[basalt.ActiveDeadlineAnnotation]; got != want {
			t.Errorf("with the fields %s, got %q, want %q", fields, got, want)
		}
	}
}
