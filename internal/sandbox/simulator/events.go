package simulator

import (
	"context"
	"hash/crc32"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/basalt-sh/basalt/internal/sandbox/simulator/kubelet"
)

// recorder records Events with the kubelet's own library, so repeats are counted and floods are cut as they are there.
// A broadcaster sends one Event at a time and drops what it cannot queue, so objects are spread over several.
type recorder struct {
	broadcasters [16]record.EventBroadcaster
}

func newRecorder(ctx context.Context, client kubernetes.Interface) *recorder {
	var r recorder
	for i := range r.broadcasters {
		r.broadcasters[i] = record.NewBroadcaster(record.WithContext(ctx))
		r.broadcasters[i].StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	}
	return &r
}

func (r *recorder) record(source corev1.EventSource, kind string, object metav1.Object, event kubelet.Event) {
	reference := &corev1.ObjectReference{
		APIVersion: "v1", Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), FieldPath: event.FieldPath,
	}
	broadcaster := r.broadcasters[crc32.ChecksumIEEE([]byte(reference.UID))%uint32(len(r.broadcasters))]
	broadcaster.NewRecorder(scheme.Scheme, source).Event(reference, event.Type, event.Reason, event.Message)
}
