package sicknode

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/diagnosis/nodehealth"
	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/internal/podstate"
	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// silentAfter is how long a node may say nothing about a pod that is bound to it.
const silentAfter = 20 * time.Second

// silentPod is a bound pod whose kubelet has not taken it on.
type silentPod struct {
	pod        *corev1.Pod
	since, due time.Time
	counted    bool
}

// SetPod takes a pod that is new or has changed. It reads the status's phase, start time and unhealthy devices.
func (t *Tracker) SetPod(pod *corev1.Pod, now time.Time) {
	if pod.Spec.NodeName == "" {
		return
	}
	switch known := t.silent[pod.UID]; {
	case pod.Status.StartTime != nil && known != nil:
		delete(t.silent, pod.UID)
		t.heardFrom(pod.Spec.NodeName, now)
	case pod.Status.StartTime != nil || pod.Status.Phase != corev1.PodPending:
		delete(t.silent, pod.UID)
	case known == nil:
		t.silent[pod.UID] = &silentPod{pod: pod, since: now, due: now.Add(silentAfter)}
		t.wakeAt = ordering.Earliest(t.wakeAt, now.Add(silentAfter))
	}
	t.setDevices(pod, podstate.Ended(pod), now)
}

// DeletePod takes a pod that is gone.
func (t *Tracker) DeletePod(pod *corev1.Pod, now time.Time) {
	delete(t.silent, pod.UID)
	t.setDevices(pod, true, now)
}

func (t *Tracker) setDevices(pod *corev1.Pod, over bool, now time.Time) {
	node, reports := pod.Spec.NodeName, nodehealth.OfDevices(pod)
	var known nodehealth.Report
	if r := t.records[node]; r != nil {
		known = r.devices[pod.UID]
	}
	switch {
	case len(reports) > 0 && !over && reports[0] != known:
		r := t.edit(node)
		if _, reported := r.standingReport(); !reported {
			r.addReport(reports[0], now)
		}
		r.devices[pod.UID] = reports[0]
	case known.Kind != "" && (over || len(reports) == 0):
		r := t.edit(node)
		delete(r.devices, pod.UID)
		// Nothing tells of the device once its pod is over, and it has not been seen to recover.
		if len(reports) > 0 && !r.isCoolingDown(now) {
			t.coolDown(r, string(diagnosis.NodeUnhealthy), known.String(), true, now)
		}
	}
}

// heardFrom forgives the silence of a node that has taken on a pod: it was only slow, or it has been mended.
func (t *Tracker) heardFrom(node string, now time.Time) {
	t.lastHeard = now
	if r := t.records[node]; r == nil || !slices.ContainsFunc(r.Failures, from(basalt.SourceSilence)) {
		return
	}
	r := t.edit(node)
	r.Failures = slices.DeleteFunc(r.Failures, from(basalt.SourceSilence))
	if r.isCoolingDown(now) && r.Cooldown.Cause == string(diagnosis.NodeNoStatus) {
		r.Cooldown = nil
	}
}

// reviewSilence counts the pods that have waited too long, and returns when the next will have.
func (t *Tracker) reviewSilence(now time.Time) (next time.Time) {
	outage := sync.OnceValue(func() bool { return t.isOutage(now) })
	for _, s := range t.silent {
		switch {
		case s.counted:
		case now.Before(s.due):
			next = ordering.Earliest(next, s.due)
		case outage():
			s.due = now.Add(silentAfter)
			next = ordering.Earliest(next, s.due)
		default:
			s.counted = true
			if node := t.nodes[s.pod.Spec.NodeName]; node != nil && !isDown(node) {
				t.edit(node.Name).add(failureOfPod(s.pod, basalt.SourceSilence, diagnosis.NodeNoStatus, s.due))
			}
		}
	}
	return next
}

// isOutage reports whether no kubelet is heard, and more nodes are silent than could be avoided. The fault is then none of theirs.
func (t *Tracker) isOutage(now time.Time) bool {
	if now.Sub(t.lastHeard) < silentAfter {
		return false
	}
	nodes := map[string]bool{}
	for _, s := range t.silent {
		if node := t.nodes[s.pod.Spec.NodeName]; node != nil && !isDown(node) && now.Sub(s.since) >= silentAfter/4 {
			nodes[node.Name] = true
		}
	}
	return len(nodes) > max(t.room(), 1)
}

// isDown reports whether Kubernetes itself keeps pods off a node. Its silence is no news then.
func isDown(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
	})
}

// failureOfPod charges a failure to what a pod belongs to: its controller, or else its gang, or else itself.
func failureOfPod(pod *corev1.Pod, source basalt.FailureSource, cause diagnosis.Cause, at time.Time) basalt.NodeFailure {
	f := basalt.NodeFailure{Time: stamp(at), Source: source, Cause: string(cause), Namespace: pod.Namespace, Name: pod.Name, Key: string(pod.UID)}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != "Pod" {
		f.Name, f.Key = owner.Name, string(owner.UID)
	} else if group := pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey]; group != "" {
		f.Name, f.Key = group, pod.Namespace+"/"+group
	}
	return bounded(f)
}

// bounded cuts what a pod's author may have written at any length.
func bounded(f basalt.NodeFailure) basalt.NodeFailure {
	const most = 320
	f.Name, f.Key, f.Cause = prose.Ends(f.Name, most), prose.Ends(f.Key, most), prose.Ends(f.Cause, most)
	return f
}
