package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/scheduler/plan"
	"github.com/basalt-sh/basalt/services/scheduler/sicknode"
)

// watchSickNodes listens to signals until ctx ends. After a restart it hears the recent ones again.
func (l *loop) watchSickNodes(ctx context.Context) {
	if l.options.sick.Share == 0 {
		return
	}
	heard := make(chan events.Event)
	hear := func(ctx context.Context, event events.Event) error {
		if signal, ok := event.Data.(*events.Signal); ok && sicknode.Relevant(signal) {
			select {
			case heard <- event:
			case <-ctx.Done():
			}
		}
		return nil
	}
	// Most signals are benign, and are not even fetched.
	for _, class := range []events.Class{events.Recoverable, events.Disruption} {
		l.workers.Go(func() {
			filter := events.Filter{Noun: events.NounSignal, Verb: class.Verb()}
			if err := l.rt.Bus.Subscribe(ctx, filter, hear, events.Since(time.Now().Add(-sicknode.Window))); err != nil {
				l.rt.Log.Error("signals cannot be heard, so sick nodes will not be avoided", "error", err)
			}
		})
	}
	tracker := sicknode.New(l.options.sick)
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-heard:
			tracker.Hear(event.Data.(*events.Signal), event.Time)
		case <-tick.C:
			l.reviewSickNodes(ctx, tracker)
		}
	}
}

func (l *loop) reviewSickNodes(ctx context.Context, tracker *sicknode.Tracker) {
	informer := l.informers.Core().V1().Nodes()
	nodes := informer.Lister()
	exists := func(name string) bool {
		_, err := nodes.Get(name)
		return err == nil
	}
	for _, name := range tracker.Restore(time.Now(), exists) {
		l.setAvoided(events.Restored, &events.Node{Object: events.ObjectRef{APIVersion: "v1", Kind: "Node", Name: name}, Message: "its cool-down is over"})
	}
	for name, suspects := range tracker.Due(time.Now()) {
		count := len(informer.Informer().GetStore().ListKeys())
		if !tracker.HasRoom(count) {
			break
		}
		node, err := l.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			continue
		}
		if verdict, sick := tracker.Judge(node, l.readSuspects(ctx, suspects), count, time.Now()); sick {
			l.setAvoided(events.Avoided, &events.Node{
				Object: events.ObjectRef{APIVersion: "v1", Kind: "Node", Name: name, UID: string(node.UID)},
				Cause:  string(verdict.Cause), Message: verdict.Message, Until: verdict.Until,
			})
		}
	}
	l.metrics.avoided.Set(float64(tracker.Avoided()))
}

// readSuspects reads pods from the API server, since the cached ones lack their containers' states.
func (l *loop) readSuspects(ctx context.Context, suspects []sicknode.Suspect) map[string]*corev1.Pod {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pods := map[string]*corev1.Pod{}
	for _, suspect := range suspects {
		ref := suspect.Signal.Object
		pod, err := l.client.CoreV1().Pods(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err == nil && string(pod.UID) == ref.UID {
			pods[ref.UID] = pod
		} else if err == nil || apierrors.IsNotFound(err) {
			pods[ref.UID] = nil
		}
	}
	return pods
}

// setAvoided announces a node only once the planner knows, so that whoever hears of it finds it true.
func (l *loop) setAvoided(verb events.Verb, node *events.Node) {
	now := time.Now()
	l.rt.Log.Info("node "+string(verb), "node", node.Object.Name, "why", node.Message)
	l.inbox.post(func(p *plan.Planner) {
		p.SetAvoided(node.Object.Name, verb == events.Avoided)
		l.rt.Announce(events.Event{ID: events.NewID("node", node.Object.Name, string(verb), now.UTC().Format(time.RFC3339Nano)), Time: now, Verb: verb, Data: node})
	})
}
