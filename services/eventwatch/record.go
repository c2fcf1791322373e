package eventwatch

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/podstate"
	"github.com/basalt-sh/basalt/pkg/events"
)

// maxLatest bounds the signals remembered about one object.
const maxLatest = 32

// key identifies an object. Claims and nodes have no uid in theirs, since pods name them without one.
type key struct{ kind, namespace, name, uid string }

func keyOf(object events.ObjectRef) key {
	k := key{object.Kind, object.Namespace, object.Name, object.UID}
	if k.kind == kindClaim || k.kind == kindNode {
		k.uid = ""
	}
	return k
}

// record is what the ledger knows about one object.
type record struct {
	key key
	// latest holds the newest signal of each kind that Events have given, oldest first.
	latest []signal

	// The rest is for pods.
	owner *events.ObjectRef
	node  string
	// states are the signals that the pod's status gives now.
	states []signal
	// waiting is what is needed to tell whether trouble has cleared. It is nil once the pod is ready or over.
	waiting *corev1.Pod
	// over is set once the pod has ended or is gone.
	over bool
	// unconfirmed is set from the start of a list until the list has shown the pod.
	unconfirmed bool
}

// remember keeps a signal unless a newer one of its kind is there: lists are not in order of time.
func (r *record) remember(s signal) {
	if i := slices.IndexFunc(r.latest, s.sameKind); i >= 0 {
		if r.latest[i].ObservedAt.After(s.ObservedAt) {
			return
		}
		r.latest = slices.Delete(r.latest, i, i+1)
	}
	at := len(r.latest)
	for at > 0 && r.latest[at-1].ObservedAt.After(s.ObservedAt) {
		at--
	}
	r.latest = slices.Insert(r.latest, at, s)
	if len(r.latest) > maxLatest {
		// Noise goes before anything that was understood.
		drop := max(0, slices.IndexFunc(r.latest, func(s signal) bool {
			return s.Cause == string(diagnosis.Unknown) || s.Cause == string(diagnosis.ProgressOther)
		}))
		r.latest = slices.Delete(r.latest, drop, drop+1)
	}
}

// update takes in a pod's new status, and returns the signals that it did not give before.
func (r *record) update(pod *corev1.Pod, listed bool, now time.Time) (news []signal) {
	r.owner, r.node, r.unconfirmed = ownerOf(pod), pod.Spec.NodeName, false
	states := signalsOfPod(pod, listed, now)
	for i, s := range states {
		same := func(old signal) bool { return s.sameKind(old) && s.Message == old.Message && s.Count == old.Count }
		if j := slices.IndexFunc(r.states, same); j >= 0 {
			states[i] = r.states[j]
		} else if !listed || !s.benign() {
			news = append(news, s)
		}
	}
	r.states = states
	r.over = podstate.Ended(pod)
	if r.over || podstate.Ready(pod) {
		r.waiting, r.latest = nil, nil
	} else {
		r.waiting = trim(pod)
	}
	return news
}

// troubles returns what has to be said again about a pod: the trouble that its
// state does not disprove and, if there is any, the progress that goes with it.
func (r *record) troubles() []signal {
	if r.waiting == nil {
		return nil
	}
	live := slices.DeleteFunc(slices.Clone(r.latest), func(s signal) bool {
		return !s.benign() && diagnosis.Cleared(diagnosis.Cause(s.Cause), diagnosis.LiveState{Pod: r.waiting, Container: s.Container})
	})
	live = append(live, r.states...)
	if !slices.ContainsFunc(live, func(s signal) bool { return !s.benign() }) && !r.isSlow() {
		return nil
	}
	return live
}

// isSlow reports whether the pod has not started and was last heard of in a step that can take long.
func (r *record) isSlow() bool {
	if len(r.latest) == 0 || diagnosis.Started(r.waiting) {
		return false
	}
	reason := r.latest[len(r.latest)-1].Reason
	return reason == "Pulling" || reason == "VolumePermissionChangeInProgress"
}

// describe adds what only the pod can tell.
func (r *record) describe(s signal) signal {
	s.Owner, s.Node = r.owner, r.node
	return s
}

func (r *record) bytes() int {
	total := 512 + len(r.key.name) + len(r.key.uid)
	for _, s := range r.latest {
		total += s.bytes()
	}
	return total
}

// trim keeps only what diagnosis.Cleared reads. A pod's spec is most of its size, and may hold secrets.
func trim(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, DeletionTimestamp: pod.DeletionTimestamp},
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork},
		Status: corev1.PodStatus{
			Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, Conditions: pod.Status.Conditions,
			InitContainerStatuses: pod.Status.InitContainerStatuses, ContainerStatuses: pod.Status.ContainerStatuses,
		},
	}
	for _, claim := range diagnosis.ClaimNames(pod) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		trimmed.Spec.Volumes = append(trimmed.Spec.Volumes, corev1.Volume{VolumeSource: source})
	}
	return trimmed
}
