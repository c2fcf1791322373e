package virtualtime_test

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/internal/podstate"
)

const (
	gpu         = "nvidia.com/gpu"
	gpusPerNode = 8

	startTime, stopTime, gracePeriod = 10 * time.Second, 20 * time.Second, 30 * time.Second
	// By default, Kubernetes calls a silent node unreachable after lostAfter, and evicts its pods evictAfter later.
	lostAfter, evictAfter = 50 * time.Second, 5 * time.Minute
)

type node struct {
	object *corev1.Node
	pods   []*pod
	faults []*activeFault
	// markCounts is until when a health agent's mark bears on failures.
	markCounts time.Time
}

func (n *node) dead() bool {
	return slices.ContainsFunc(n.faults, func(f *activeFault) bool { return f.symptom == nodeDies })
}

func (w *world) addNodes() {
	nodes := make([]*node, w.nodes)
	for i := range nodes {
		n := &node{object: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}}}
		w.create(&n.object.ObjectMeta)
		n.object.Status.Allocatable = corev1.ResourceList{gpu: *resource.NewQuantity(gpusPerNode, resource.DecimalSI), "pods": resource.MustParse("110")}
		nodes[i], w.nodeByName[n.object.Name] = n, n
		w.publishNode(n)
	}
	for _, f := range w.faults {
		w.after(f.start, func() { w.breakNode(nodes[f.node], &activeFault{fault: f}) })
	}
}

// publishNode shows those of a node's faults that Kubernetes or a health agent has noticed. Nobody cordons a node.
func (w *world) publishNode(n *node) {
	object := new(*n.object)
	object.Spec.Taints, object.Status.Conditions = nil, []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for _, f := range n.faults {
		switch since := metav1.NewTime(f.noticed); {
		case since.IsZero():
		case f.symptom == nodeDies:
			object.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: since}
			object.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule}}
		default:
			object.Status.Conditions = append(object.Status.Conditions, f.symptom.mark(since))
		}
	}
	n.object = object
	w.scheduler.setNode(object)
	w.controller.nodeChanged(n)
}

func (w *world) bind(p *pod, n *node) {
	p.node, n.pods = n, append(n.pods, p)
	w.editPod(p, func(object *corev1.Pod) {
		object.Spec.NodeName = n.object.Name
		object.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now)}}
	})
	w.after(startTime, func() { w.start(p) })
}

func (w *world) start(p *pod) {
	if !p.exists() || p.node.dead() || p.object.DeletionTimestamp != nil || p.object.Status.Phase != corev1.PodPending {
		return
	}
	p.alive, p.log = true, progressLog
	w.editPod(p, func(object *corev1.Pod) {
		now := metav1.NewTime(w.now)
		object.Status.Phase, object.Status.StartTime = corev1.PodRunning, &now
		object.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}}}
	})
	w.ledger.started(p.job.object.Name, p.index)
	w.join(p)
	for _, f := range p.node.faults {
		w.after(warmUp, func() {
			if !f.repaired {
				w.strike(p, f)
			}
		})
	}
}

// stop is the kubelet's answer to a deletion.
func (w *world) stop(p *pod) {
	switch {
	case p.node.dead() || podstate.Ended(p.object):
	case p.alive:
		w.interrupt(p, 0, peerClosed)
		w.exitAfter(stopTime, p, ending{code: 143, reason: "Error"})
	default:
		w.deletePod(p, 0)
	}
}

// disrupt deletes a pod as an eviction does.
func (w *world) disrupt(p *pod, reason string) {
	w.editPod(p, func(object *corev1.Pod) {
		object.Status.Conditions = append(slices.Clip(object.Status.Conditions),
			corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.NewTime(w.now)})
	})
	w.deletePod(p, gracePeriod)
}

// exitAfter ends a process, unless something else has by then.
func (w *world) exitAfter(wait time.Duration, p *pod, how ending) {
	w.after(wait, func() {
		if p.alive {
			p.log += how.log
			w.kill(p, how.code == 0)
			w.reportExit(p, how)
		}
	})
}

func (w *world) kill(p *pod, succeeded bool) {
	p.alive = false
	w.ledger.ended(p.job.object.Name, p.index, succeeded)
}

func (w *world) reportExit(p *pod, how ending) {
	w.editPod(p, func(object *corev1.Pod) {
		exit := &corev1.ContainerStateTerminated{ExitCode: how.code, Reason: how.reason, StartedAt: *object.Status.StartTime, FinishedAt: metav1.NewTime(w.now)}
		object.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Terminated: exit}}}
		object.Status.Phase, object.Status.ObservedGeneration = corev1.PodFailed, object.Generation
		if how.code == 0 {
			object.Status.Phase = corev1.PodSucceeded
		}
	})
	if p.object.DeletionTimestamp != nil {
		w.deletePod(p, 0)
	}
}

// reboot has a kubelet that is back catch up with its pods.
func (w *world) reboot(n *node) {
	for _, p := range slices.Clone(n.pods) {
		switch {
		case p.object.Status.Phase == corev1.PodRunning:
			// containerd says this of a container that it finds gone.
			w.reportExit(p, ending{code: 255, reason: "Unknown"})
		case p.object.DeletionTimestamp != nil:
			w.deletePod(p, 0)
		default:
			w.after(startTime, func() { w.start(p) })
		}
	}
}
