package incident

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// situation is all that an assessment depends on, apart from its memory.
type situation struct {
	Workload
	now     time.Time
	policy  failurepolicy.Policy
	enforce bool
	// cannotLook is set if the controller may not read Secrets and ConfigMaps.
	cannotLook bool
	// traces holds the evidence about the workload's pods and their claims.
	traces map[objectKey][]trace
	// claims and nodes are those of the pods, by name. A nil value means that the object does not exist.
	claims map[string]*corev1.PersistentVolumeClaim
	nodes  map[string]*corev1.Node
	// found holds when each Secret or ConfigMap that a signal misses was seen to exist.
	found map[configRef]time.Time
	// heard is the time up to which all of eventwatch's signals have been read.
	heard time.Time
	// listeningSince is the time from which every signal has been heard and kept, or zero if none has.
	listeningSince time.Time
	// outage says whether a cause is failing many workloads at once. It may be nil.
	outage func(scope string) outage
}

func (s *situation) stored(cause diagnosis.Cause) *basalt.Incident {
	for i := range s.Open {
		if s.Open[i].Cause == string(cause) {
			return &s.Open[i]
		}
	}
	return nil
}

func (s *situation) taskStarted(task string) bool {
	return s.Started != nil && s.Started(task)
}

func taskOf(pod *corev1.Pod) string {
	return pod.Annotations[vcbatch.TaskSpecKey]
}

// carries reports whether a stored incident's clock is that of a pod, and not of an earlier one of the same name.
func carries(pod *corev1.Pod, stored *basalt.Incident) bool {
	return stored.Pod == pod.Name && !pod.CreationTimestamp.After(stored.Since.Time)
}

// roundUp returns the next whole second. A status drops fractions, which must not make a deadline early.
func roundUp(at time.Time) time.Time {
	return at.Add(time.Second - 1).Truncate(time.Second)
}
