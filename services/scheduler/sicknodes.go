package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/podstate"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
	"github.com/basalt-sh/basalt/services/scheduler/plan"
	"github.com/basalt-sh/basalt/services/scheduler/sicknode"
)

const (
	// recordsWait is how long scheduling waits for the stored records of nodes.
	recordsWait   = 5 * time.Second
	workloadIndex = "workload"
)

// sickNodes is the shell around the tracker, which only the loop's goroutine uses.
type sickNodes struct {
	*loop
	*sicknode.Tracker
	records  *writer[string, sicknode.Write]
	readings *writer[string, suspectsOf]
}

// suspectsOf is a node whose suspects are to be read.
type suspectsOf struct {
	node     string
	suspects []sicknode.Suspect
}

func newSickNodes(l *loop) *sickNodes {
	s := &sickNodes{loop: l}
	s.Tracker = sicknode.New(l.options.sick, s.podsOf)
	s.records = newWriter[string](l, "NodeRecord", pace{busy: 10, idle: 100}, s.writeRecord)
	s.readings = newWriter[string](l, "suspects of a node", pace{busy: 2, idle: 10}, s.readSuspects)
	return s
}

// workloadOf gives a pod its key in workloadIndex: the UID of its Job, or else the name of its PodGroup.
func workloadOf(object any) ([]string, error) {
	pod := object.(*corev1.Pod)
	if job := podstate.OwningJob(pod); job != nil {
		return []string{string(job.UID)}, nil
	}
	if group := gang.GroupOf(pod); group != "" {
		return []string{path.Join(pod.Namespace, group)}, nil
	}
	return nil, nil
}

func (s *sickNodes) podsOf(job *batch.Job) (pods []*corev1.Pod) {
	key, group := string(job.UID), sicknode.GroupOf(job)
	if group != "" {
		key = path.Join(job.Namespace, group)
	}
	members, _ := s.informers.Core().V1().Pods().Informer().GetIndexer().ByIndex(workloadIndex, key) // It fails only for an unknown index.
	for _, member := range members {
		// Operators keep failed pods beside their replacements.
		if pod := member.(*corev1.Pod); pod.Namespace == job.Namespace && (group == "" || pod.Status.Phase != corev1.PodFailed) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// start listens to signals and follows the stored records. It returns once those are in the inbox, or cannot be read:
// without their CRD or the permission, nodes are still avoided, from memory alone.
func (s *sickNodes) start(ctx context.Context) error {
	s.records.start(ctx, &s.workers)
	s.readings.start(ctx, &s.workers)
	s.listen(ctx)
	informer, f := s.recordInformer(), &feeds{loop: s.loop, ctx: ctx}
	feed(f, informer, func(_ *plan.Planner, record *basalt.NodeRecord) { s.SetRecord(record, time.Now()) },
		func(_ *plan.Planner, record *basalt.NodeRecord) { s.DeleteRecord(record.Name) })
	settled := make(chan struct{})
	settle := sync.OnceFunc(func() { close(settled) })
	f.errs = append(f.errs, informer.SetWatchErrorHandler(func(_ *toolscache.Reflector, err error) {
		s.rt.Log.Warn("NodeRecords cannot be read, so sick nodes are forgotten at a restart; is their CRD installed?", "error", err)
		settle()
	}))
	if err := errors.Join(f.errs...); err != nil {
		return fmt.Errorf("watching NodeRecords: %w", err)
	}
	s.workers.Go(func() { informer.RunWithContext(ctx) })
	s.workers.Go(func() {
		if toolscache.WaitForCacheSync(ctx.Done(), f.synced...) {
			s.inbox.post(func(*plan.Planner) { s.Loaded() })
		}
		settle()
	})
	select {
	case <-settled:
	case <-time.After(recordsWait):
	}
	return nil
}

// recordInformer is not one of the manager's, which would keep the service from being ready until it had synced.
func (s *sickNodes) recordInformer() toolscache.SharedInformer {
	return toolscache.NewSharedInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			list := &basalt.NodeRecordList{}
			return list, s.uncached.List(ctx, list, &client.ListOptions{Raw: &o, Limit: o.Limit, Continue: o.Continue})
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (apiwatch.Interface, error) {
			return s.uncached.Watch(ctx, &basalt.NodeRecordList{}, &client.ListOptions{Raw: &o})
		},
	}, &basalt.NodeRecord{}, 0)
}

// listen passes on signals until ctx ends. After a restart it hears the recent ones again.
func (s *sickNodes) listen(ctx context.Context) {
	if s.options.sick.Share == 0 {
		return
	}
	hear := func(_ context.Context, event events.Event) error {
		if signal, ok := event.Data.(*events.Signal); ok && sicknode.Relevant(signal) {
			s.inbox.post(func(*plan.Planner) { s.Hear(signal, event.Time) })
		}
		return nil
	}
	// Most signals are benign, and are not even fetched.
	for _, class := range []events.Class{events.Recoverable, events.Disruption} {
		s.workers.Go(func() {
			filter := events.Filter{Noun: events.NounSignal, Verb: class.Verb()}
			if err := s.rt.Bus.Subscribe(ctx, filter, hear, events.Since(time.Now().Add(-sicknode.Window))); err != nil {
				s.rt.Log.Error("signals cannot be heard, so pods that cannot start will not count against their nodes", "error", err)
			}
		})
	}
}

// review runs before each pass. It announces a node only once the planner knows, so that whoever hears of it finds it true.
func (s *sickNodes) review(planner *plan.Planner, now time.Time) {
	d := s.Review(now)
	if d == nil {
		return
	}
	for name, avoided := range d.Avoid {
		planner.SetAvoided(name, avoided)
	}
	for _, news := range d.News {
		name := news.Node.Object.Name
		s.rt.Log.Info("node "+string(news.Verb), "node", name, "why", news.Node.Message)
		s.rt.Announce(events.Event{ID: events.NewID("node", name, string(news.Verb), now.UTC().Format(time.RFC3339Nano)), Time: now, Verb: news.Verb, Data: news.Node})
	}
	for _, write := range d.Writes {
		s.records.put(write.Node, write, 0)
	}
	for name, suspects := range d.Suspects {
		s.readings.put(name, suspectsOf{name, suspects}, 0)
	}
	s.metrics.avoided.Set(float64(d.Avoided))
	s.metrics.suspect.Set(float64(d.Suspect))
}

// readSuspects reads pods from the API server, since the cached ones lack their containers' states.
func (s *sickNodes) readSuspects(ctx context.Context, of suspectsOf) error {
	node, err := s.client.CoreV1().Nodes().Get(ctx, of.node, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pods := map[string]*corev1.Pod{}
	for _, suspect := range of.suspects {
		ref := suspect.Signal.Object
		pod, err := s.client.CoreV1().Pods(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err == nil && string(pod.UID) == ref.UID {
			pods[ref.UID] = pod
		} else if err == nil || apierrors.IsNotFound(err) {
			pods[ref.UID] = nil
		}
	}
	s.inbox.post(func(*plan.Planner) { s.Confirm(node, pods, time.Now()) })
	return nil
}

// writeRecord replaces the status and the owner, and leaves the spec to operators.
func (s *sickNodes) writeRecord(ctx context.Context, write sicknode.Write) error {
	target := &basalt.NodeRecord{ObjectMeta: metav1.ObjectMeta{Name: write.Node}}
	if write.Record == nil {
		return s.uncached.Delete(ctx, target)
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{{"add", "/status", write.Record.Status}, {"add", "/metadata/ownerReferences", write.Record.OwnerReferences}})
	if err != nil {
		return err
	}
	if err = s.uncached.Patch(ctx, target, client.RawPatch(types.JSONPatchType, patch)); apierrors.IsNotFound(err) {
		return s.uncached.Create(ctx, write.Record.DeepCopy())
	}
	return err
}
