package checker

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const reconnectDelay = 250 * time.Millisecond

// Recorder watches a cluster's workloads, nodes and volumes, and the services' Leases.
// It is not built on informers, which hide that they have missed something.
type Recorder struct {
	mutex   sync.Mutex
	history History
	// live holds the objects that exist, by kind and then UID.
	live map[string]map[string]Change
	// busy holds those that have yet to end or to be cleaned up. It stays small however long the round is.
	busy map[string]Change
	// workloads holds the last state of each workload, by kind and name.
	workloads map[[2]string]Change
}

// source lists and watches one kind.
type source struct {
	kind  string
	list  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch func(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func sourceOf[List runtime.Object](kind string, client interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
},
) source {
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}
	return source{kind: kind, list: list, watch: client.Watch}
}

// Record starts recording, until ctx ends. No two workloads of one kind may have the same name, even in different namespaces.
func Record(ctx context.Context, config *rest.Config, leaseNamespace string) (*Recorder, error) {
	compact := rest.CopyConfig(config)
	compact.ContentType = runtime.ContentTypeProtobuf
	builtIn, err := kubernetes.NewForConfig(compact)
	if err != nil {
		return nil, err
	}
	custom, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	volcano := func(group, version, resource string) dynamic.ResourceInterface {
		return custom.Resource(schema.GroupVersionResource{Group: group + ".volcano.sh", Version: version, Resource: resource})
	}
	r := &Recorder{live: map[string]map[string]Change{}, busy: map[string]Change{}, workloads: map[[2]string]Change{}}
	for _, s := range []source{
		sourceOf(KindPod, builtIn.CoreV1().Pods(metav1.NamespaceAll)),
		sourceOf(KindBatchJob, builtIn.BatchV1().Jobs(metav1.NamespaceAll)),
		sourceOf(KindLease, builtIn.CoordinationV1().Leases(leaseNamespace)),
		sourceOf(KindNodeRecord, custom.Resource(schema.GroupVersionResource{Group: "basalt.sh", Version: "v1alpha1", Resource: "noderecords"})),
		sourceOf(KindNode, builtIn.CoreV1().Nodes()),
		sourceOf(KindVolume, builtIn.CoreV1().PersistentVolumes()),
		sourceOf(KindJob, volcano("batch", "v1alpha1", "jobs")),
		sourceOf(KindFlow, volcano("flow", "v1alpha1", "jobflows")),
		sourceOf(KindGroup, volcano("scheduling", "v1beta1", "podgroups")),
	} {
		version, err := r.catchUp(ctx, s, 0)
		if err != nil {
			return nil, err
		}
		go r.follow(ctx, s, version)
	}
	return r, nil
}

func (r *Recorder) follow(ctx context.Context, s source, version uint64) {
	for ctx.Err() == nil {
		var expired bool
		if version, expired = r.stream(ctx, s, version); expired {
			if next, err := r.catchUp(ctx, s, version); err == nil {
				version = next
				continue
			}
		}
		time.Sleep(reconnectDelay)
	}
}

// stream records one watch, and returns how far it got and whether the server refuses to go on from there.
func (r *Recorder) stream(ctx context.Context, s source, version uint64) (reached uint64, expired bool) {
	watcher, err := s.watch(ctx, metav1.ListOptions{ResourceVersion: strconv.FormatUint(version, 10), AllowWatchBookmarks: true})
	if err != nil {
		return version, apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return version, apierrors.IsResourceExpired(apierrors.FromObject(event.Object))
		}
		change := describe(s.kind, event.Object)
		version, change.Gone = change.Version, event.Type == watch.Deleted
		if event.Type != watch.Bookmark {
			r.mutex.Lock()
			r.add(change)
			r.mutex.Unlock()
		}
	}
	return version, false
}

// catchUp lists a kind, and records what has changed since a version as a gap.
func (r *Recorder) catchUp(ctx context.Context, s source, since uint64) (uint64, error) {
	list, err := s.list(ctx, metav1.ListOptions{})
	if err != nil {
		return 0, err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return 0, err
	}
	listed, err := meta.ListAccessor(list)
	if err != nil {
		return 0, err
	}
	version := parseVersion(listed.GetResourceVersion())

	r.mutex.Lock()
	defer r.mutex.Unlock()
	present, before := map[string]bool{}, len(r.history.Changes)
	for _, item := range items {
		change := describe(s.kind, item)
		if present[change.UID] = true; change.Version > since {
			r.add(change)
		}
	}
	for uid, last := range r.live[s.kind] {
		if !present[uid] {
			last.Gone, last.Version, last.Seen = true, since+1, time.Now()
			r.add(last)
		}
	}
	// Even a pod that came and went unseen matters. Of other kinds, only those that are seen to have changed do.
	if since > 0 && (s.kind == KindPod || s.kind == KindNode && len(r.history.Changes) > before) {
		r.history.Gaps = append(r.history.Gaps, Gap{After: since, Until: version})
	}
	return version, nil
}

func (r *Recorder) add(change Change) {
	r.history.Changes = append(r.history.Changes, change)
	if r.live[change.Kind] == nil {
		r.live[change.Kind] = map[string]Change{}
	}
	if r.live[change.Kind][change.UID] = change; change.Gone {
		delete(r.live[change.Kind], change.UID)
	}
	if LeftOver(change) || change.isWorkload() && !change.Gone && !change.Ended() {
		r.busy[change.UID] = change
	} else {
		delete(r.busy, change.UID)
	}
	if change.isWorkload() {
		r.workloads[[2]string{change.Kind, change.Name}] = change
	}
}

// Live returns the objects of a kind that exist now and match. It looks at every one, so waits use Busy.
func (r *Recorder) Live(kind string, match func(Change) bool) []Change {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return matching(r.live[kind], match)
}

// Busy returns the objects that have yet to end or to be cleaned up, and match.
func (r *Recorder) Busy(match func(Change) bool) []Change {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return matching(r.busy, match)
}

func matching(objects map[string]Change, match func(Change) bool) (matches []Change) {
	for _, change := range objects {
		if match(change) {
			matches = append(matches, change)
		}
	}
	return matches
}

// Unfinished returns how many workloads have yet to end.
func (r *Recorder) Unfinished() int {
	return len(r.Busy(func(c Change) bool { return c.isWorkload() && !c.Ended() }))
}

// Workload returns the last state of a workload, or nothing if it has not been seen.
func (r *Recorder) Workload(kind, name string) Change {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.workloads[[2]string{kind, name}]
}

// History returns the record so far, without the events.
func (r *Recorder) History() History {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	history := History{Changes: slices.Clone(r.history.Changes), Gaps: slices.Clone(r.history.Gaps), End: time.Now()}
	slices.SortStableFunc(history.Changes, func(a, b Change) int { return cmp.Compare(a.Version, b.Version) })
	return history
}
