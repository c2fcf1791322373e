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

// endingPods keeps each tracked pod as it was when it first ended or was first being deleted.
// A trainer that exits 0 when told to stop and a pod that succeeded just before it was deleted
// end up looking the same. The watch sees which came first, even when a reconcile does not.
type endingPods struct {
	mutex sync.RWMutex
	first map[types.UID]*corev1.Pod
}

func newEndingPods() *endingPods { return &endingPods{first: map[types.UID]*corev1.Pod{}} }

func (e *endingPods) observe(pod *corev1.Pod) {
	ending := pod.DeletionTimestamp != nil || podstate.Ended(pod)
	if !ending {
		return
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if !controllerutil.ContainsFinalizer(pod, basalt.TrackingFinalizer) {
		delete(e.first, pod.UID)
	} else if e.first[pod.UID] == nil {
		e.first[pod.UID] = pod
	}
}

func (e *endingPods) forget(pod types.UID) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	delete(e.first, pod)
}

// firstSeen returns the pods, with the kept version of those that have one.
func (e *endingPods) firstSeen(pods []*corev1.Pod) []*corev1.Pod {
	e.mutex.RLock()
	defer e.mutex.RUnlock()
	pods = slices.Clone(pods)
	for i, pod := range pods {
		if first := e.first[pod.UID]; first != nil {
			pods[i] = first
		}
	}
	return pods
}
