package sicknode_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/scheduler/sicknode"
)

// ward is a tracker and the pods that it is told of.
type ward struct {
	*sicknode.Tracker
	now  time.Time
	pods map[string]*corev1.Pod
}

func newWard(share float64) *ward {
	return &ward{
		Tracker: sicknode.New(sicknode.Config{Workloads: 3, Cooldown: 10 * time.Minute, Share: share}),
		now:     time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), pods: map[string]*corev1.Pod{},
	}
}

type edit func(*events.Signal, *corev1.Pod)

// trouble reports that one pod of each job has had no sandbox on a node for a minute.
func (w *ward) trouble(node string, jobs []string, change edit) {
	for _, job := range jobs {
		uid := fmt.Sprint("pod-", len(w.pods))
		signal := &events.Signal{
			Cause: string(diagnosis.NetworkSandbox), Class: events.Recoverable, Origin: events.OriginEvent, Node: node,
			Object: events.ObjectRef{Kind: "Pod", Name: uid, UID: uid}, Owner: &events.ObjectRef{Kind: "Job", UID: job},
		}
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				UID: types.UID(uid), CreationTimestamp: metav1.NewTime(w.now.Add(-time.Minute)),
				OwnerReferences: []metav1.OwnerReference{{Kind: "Job", UID: types.UID(job), Controller: new(true)}},
			},
			Spec: corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{Phase: corev1.PodPending},
		}
		if change != nil {
			change(signal, pod)
		}
		if w.pods[uid] = pod; pod.UID == "" {
			w.pods[uid] = nil
		}
		w.Hear(signal, w.now)
	}
}

// review returns the nodes that are newly avoided, in a cluster of some size.
func (w *ward) review(nodes int) (avoided []string) {
	for name := range w.Due(w.now) {
		if verdict, sick := w.Judge(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, w.pods, nodes, w.now); sick {
			avoided = append(avoided, verdict.Node)
		}
	}
	return avoided
}

func TestWhatGetsANodeAvoided(t *testing.T) {
	three := []string{"a", "b", "c"}
	thrownOut := func(origin events.Origin) edit {
		return func(s *events.Signal, pod *corev1.Pod) {
			s.Cause, s.Class, s.Origin, pod.UID = string(diagnosis.NodeDeviceAdmission), events.Disruption, origin, ""
		}
	}
	for name, test := range map[string]struct {
		jobs   []string
		change edit
		want   bool
	}{
		"three jobs are stuck":          {three, nil, true},
		"two jobs are not enough":       {three[:2], nil, false},
		"nor are many pods of one":      {slices.Repeat(three[:1], 50), nil, false},
		"which do not crowd out others": {append(slices.Repeat(three[:1], 50), "b", "c"), nil, true},
		"the pods run":                  {three, func(_ *events.Signal, pod *corev1.Pod) { pod.Status.Phase = corev1.PodRunning }, false},
		"the pods are on another node":  {three, func(_ *events.Signal, pod *corev1.Pod) { pod.Spec.NodeName = "other" }, false},
		"the pods have their sandboxes": {three, func(_ *events.Signal, pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue}}
		}, false},
		"the pods have only just come": {three, func(_ *events.Signal, pod *corev1.Pod) {
			pod.CreationTimestamp.Time = pod.CreationTimestamp.Add(time.Minute)
		}, false},
		"the cause is not the node's":           {three, func(s *events.Signal, _ *corev1.Pod) { s.Cause = string(diagnosis.VolumeClaimUnbound) }, false},
		"the node threw out pods that are gone": {three, thrownOut(events.OriginPod), true},
		"only Events say that it did":           {three, thrownOut(events.OriginEvent), false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWard(0.1)
			w.trouble("n", test.jobs, test.change)
			if got := len(w.review(10)) > 0; got != test.want {
				t.Errorf("avoided is %v, want %v", got, test.want)
			}
		})
	}
}

func TestNoMoreThanAShareOfTheNodesIsAvoided(t *testing.T) {
	for _, test := range []struct {
		share       float64
		nodes, want int
	}{{0.1, 25, 2}, {0.1, 3, 1}, {0.1, 1, 0}, {0, 100, 0}} {
		w := newWard(test.share)
		for i := range test.nodes {
			w.trouble(fmt.Sprint("n", i), []string{"a", "b", "c"}, nil)
		}
		if got := len(w.review(test.nodes)); got != test.want {
			t.Errorf("a share of %v avoids %d of %d nodes, want %d", test.share, got, test.nodes, test.want)
		}
	}
}

func TestEvidenceAndCoolDownsRunOut(t *testing.T) {
	w, exists := newWard(0.1), func(string) bool { return true }
	w.trouble("n", []string{"a"}, nil)
	w.now = w.now.Add(sicknode.Window + time.Second)
	if w.trouble("n", []string{"b", "c"}, nil); len(w.review(10)) > 0 {
		t.Fatal("an old signal counted")
	}
	if w.trouble("n", []string{"d"}, nil); len(w.review(10)) != 1 {
		t.Fatal("three recent signals did not count")
	}
	if restored := w.Restore(w.now.Add(10*time.Minute-time.Second), exists); len(restored) > 0 {
		t.Error("the node was restored early")
	}
	w.now = w.now.Add(10 * time.Minute)
	if restored := w.Restore(w.now, exists); len(restored) != 1 || len(w.review(10)) > 0 {
		t.Errorf("restored %v; want the node, with no evidence left against it", restored)
	}
}
