package job

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/basalt-sh/basalt/internal/podstate"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// witness keeps each tracked pod as it was when it first ended or was first being deleted.
// A trainer that exits 0 when told to stop and a pod that succeeded just before it was deleted
// end up looking the same. The watch sees which came first, even when a reconcile does not.
type witness struct {
	mutex sync.RWMutex
	first map[types.UID]*corev1.Pod
}

func newWitness() *witness { return &witness{first: map[types.UID]*corev1.Pod{}} }

func (w *witness) observe(pod *corev1.Pod) {
	ending := pod.DeletionTimestamp != nil || podstate.Ended(pod)
	if !ending {
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !controllerutil.ContainsFinalizer(pod, basalt.TrackingFinalizer) {
		delete(w.first, pod.UID)
	} else if w.first[pod.UID] == nil {
		w.first[pod.UID] = pod
	}
}

func (w *witness) forget(pod types.UID) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	delete(w.first, pod)
}

// firstSeen returns the pods, with the witnessed version of those that have one.
func (w *witness) firstSeen(pods []*corev1.Pod) []*corev1.Pod {
	w.mutex.RLock()
	defer w.mutex.RUnlock()
	pods = slices.Clone(pods)
	for i, pod := range pods {
		if first := w.first[pod.UID]; first != nil {
			pods[i] = first
		}
	}
	return pods
}
