package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/panics"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
)

const (
	// maxWrites bounds the pod writes in flight for all jobs together.
	maxWrites = 64
	// maxWritesPerPass keeps the status of a very large job moving while its pods are made or removed.
	maxWritesPerPass  = 1000
	deleteInFlightFor = 5 * time.Second
)

// inParallel calls write for each number below count, starts no more after one fails, and returns which succeeded.
func (p *pass) inParallel(count int, write func(int) error) ([]bool, error) {
	if count > maxWritesPerPass {
		count = maxWritesPerPass
		p.wake(p.now)
	}
	done, errs := make([]bool, count), make([]error, count)
	var writers sync.WaitGroup
	var failed atomic.Bool
	for i := 0; i < count && !failed.Load(); i++ {
		p.writes <- struct{}{}
		writers.Go(func() {
			defer func() { <-p.writes }()
			if errs[i] = panics.Catch(func() error { return write(i) }); errs[i] != nil {
				failed.Store(true)
			}
			done[i] = errs[i] == nil
		})
	}
	writers.Wait()
	return done, errors.Join(errs...)
}

func (p *pass) createPods(ctx context.Context, places []lifecycle.Place) error {
	name := func(place lifecycle.Place) string { return jobspec.PodName(p.job.Name, place.Task, place.Index) }
	missing := len(places)
	if places = slices.DeleteFunc(slices.Clone(places), func(place lifecycle.Place) bool { return p.memory.expects(name(place), p.now) }); len(places) < missing {
		p.wake(p.now.Add(expectationTTL))
	}
	if len(places) == 0 {
		return nil
	}
	builder, err := p.builder()
	if err != nil {
		return err
	}
	if err := p.ensureObjects(ctx); err != nil {
		return err
	}
	pods := make([]*corev1.Pod, min(len(places), maxWritesPerPass))
	for i := range pods {
		pods[i] = p.newPod(builder, places[i])
	}
	create := func(first, count int) error {
		done, err := p.inParallel(count, func(i int) error { return p.createPod(ctx, places[first+i].Task, pods[first+i]) })
		for i, created := range done {
			if created {
				p.memory.expect(name(places[first+i]), p.now)
			}
		}
		return err
	}
	if len(pods) < len(places) {
		p.wake(p.now)
	}
	defer p.noticeMutation(builder, places[0], pods[0])
	if p.memory.blocked == nil {
		return create(0, len(pods))
	}
	// One request is enough to learn that the refusal stands.
	if err := create(0, 1); err != nil {
		return err
	}
	return create(1, len(pods)-1)
}

func (p *pass) newPod(builder *jobspec.Builder, place lifecycle.Place) *corev1.Pod {
	pod := builder.Pod(place.Task, place.Index)
	pod.Finalizers = append(pod.Finalizers, basalt.TrackingFinalizer)
	pod.Annotations[basalt.AttemptAnnotation] = strconv.Itoa(int(p.job.Status.Attempt))
	pod.Annotations[basalt.QueuedAsAnnotation] = lifecycle.QueuedAs(p.job)
	pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey] = p.group.Name
	steerAway(&pod.Spec, p.job.Status.AvoidNodes)
	jobspec.AddDomainHints(pod, jobspec.ParseDomainLabels(p.group.Annotations[basalt.DomainLabelsAnnotation]))
	return pod
}

func (p *pass) createPod(ctx context.Context, task string, pod *corev1.Pod) error {
	key := client.ObjectKeyFromObject(pod)
	err := p.client.Create(ctx, pod)
	if err == nil {
		p.starts.Note(time.Now())
		return nil
	}
	if !apierrors.IsAlreadyExists(err) {
		return podFailure(task, key.Name, err)
	}
	existing := &corev1.Pod{}
	if err := p.live.Get(ctx, key, existing); err != nil {
		return failure("read pod "+key.Name, err)
	}
	if !metav1.IsControlledBy(existing, p.job) {
		return nameTaken("pod", key.Name)
	}
	return nil
}

// steerAway makes a pod prefer any other node, with a term for each so that the least suspect wins.
func steerAway(spec *corev1.PodSpec, nodes []string) {
	if len(nodes) == 0 {
		return
	}
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	terms := &spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	for age, node := range nodes {
		*terms = append(*terms, corev1.PreferredSchedulingTerm{Weight: int32(100 - len(nodes) + 1 + age), Preference: corev1.NodeSelectorTerm{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node}}},
		}})
	}
}

// changePods skips a pod that it has written to until the cache shows the result.
func (p *pass) changePods(ctx context.Context, changes []lifecycle.PodChange) error {
	changed := map[types.UID]string{}
	changes = slices.DeleteFunc(p.withoutDeletesInFlight(changes), func(change lifecycle.PodChange) bool {
		if p.memory.changed[change.Pod.UID] != change.Pod.ResourceVersion {
			return false
		}
		changed[change.Pod.UID] = change.Pod.ResourceVersion
		return true
	})
	done, err := p.inParallel(len(changes), func(i int) error { return p.changePod(ctx, changes[i]) })
	for i, ok := range done {
		if ok {
			changed[changes[i].Pod.UID] = changes[i].Pod.ResourceVersion
		}
	}
	p.memory.changed = changed
	return err
}

// withoutDeletesInFlight repeats a delete only once the pod has outstayed it. Until then it may just be between its two writes.
func (p *pass) withoutDeletesInFlight(changes []lifecycle.PodChange) []lifecycle.PodChange {
	known := p.memory.repeatDeleteAt
	p.memory.repeatDeleteAt = map[types.UID]time.Time{}
	return slices.DeleteFunc(changes, func(change lifecycle.PodChange) bool {
		if change.Pod.DeletionTimestamp == nil || change != (lifecycle.PodChange{Pod: change.Pod, Delete: true}) {
			return false
		}
		due := cmp.Or(known[change.Pod.UID], p.now.Add(deleteInFlightFor))
		if p.memory.repeatDeleteAt[change.Pod.UID] = due; p.now.Before(due) {
			p.wake(due)
		}
		return p.now.Before(due)
	})
}

func (p *pass) changePod(ctx context.Context, change lifecycle.PodChange) error {
	if change != (lifecycle.PodChange{Pod: change.Pod, Delete: change.Delete}) {
		if err := patchPod(ctx, p.client, change); err != nil {
			return failure("update pod "+change.Pod.Name, err)
		}
	}
	switch {
	case change.UnlessPlaced:
		return failure("delete pod "+change.Pod.Name, p.removeUnlessPlaced(ctx, change.Pod))
	case change.Delete:
		return p.removePod(ctx, change.Pod, nil)
	}
	return nil
}

// removeUnlessPlaced deletes a pod only if the scheduler has not bound it first.
func (p *pass) removeUnlessPlaced(ctx context.Context, cached *corev1.Pod) error {
	pod := &corev1.Pod{}
	if err := p.live.Get(ctx, client.ObjectKeyFromObject(cached), pod); err != nil || pod.UID != cached.UID || pod.Spec.NodeName != "" {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(p.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}))
}

// removePod is remove for a pod. The manager's client would convert each reply to JSON and back.
func (r *reconciler) removePod(ctx context.Context, pod *corev1.Pod, gracePeriod *int64) error {
	err := r.core.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: gracePeriod, Preconditions: &metav1.Preconditions{UID: &pod.UID}})
	if apierrors.IsConflict(err) {
		return nil
	}
	return failure("delete pod "+pod.Name, client.IgnoreNotFound(err))
}

// podPatch is a strategic merge patch. Its UID keeps it off a newer pod of the same name.
type podPatch struct {
	Metadata struct {
		UID         types.UID         `json:"uid"`
		Annotations map[string]string `json:"annotations,omitempty"`
		Add         []string          `json:"finalizers,omitempty"`
		Remove      []string          `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
		// ManagedFields, if it is one empty entry, ends the API server's tracking of who wrote which field.
		ManagedFields []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
	} `json:"metadata"`
	Spec struct {
		ActiveDeadlineSeconds int64 `json:"activeDeadlineSeconds"`
	} `json:"spec,omitzero"`
}

func patchPod(ctx context.Context, writer client.Writer, change lifecycle.PodChange) error {
	var patch podPatch
	patch.Metadata.UID = change.Pod.UID
	if change.Track {
		patch.Metadata.Add = []string{basalt.TrackingFinalizer}
	}
	if change.Release {
		patch.Metadata.Remove = []string{basalt.TrackingFinalizer}
	}
	if change.Delete && !change.UnlessPlaced {
		// The pod has four more writes to come, and the tracking is half of its size.
		patch.Metadata.ManagedFields = make([]metav1.ManagedFieldsEntry, 1)
	}
	if change.ForgivenCrashes != "" {
		patch.Metadata.Annotations = map[string]string{basalt.ForgivenCrashesAnnotation: change.ForgivenCrashes}
	}
	if change.Stop {
		patch.Spec.ActiveDeadlineSeconds = 1
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	// The answer is not read, and only its metadata is cheaper to send.
	target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: change.Pod.Namespace, Name: change.Pod.Name}}
	target.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	err = writer.Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, body))
	if apierrors.IsInvalid(err) && (strings.Contains(err.Error(), "metadata.uid") || change.Track) {
		// The name is another pod's by now, or the pod is being deleted and takes no new finalizer.
		return nil
	}
	return client.IgnoreNotFound(err)
}

// forceDeletePods frees the names of pods that an unreachable node will never confirm as gone.
func (p *pass) forceDeletePods(ctx context.Context) error {
	var errs []error
	for _, pod := range p.stuck {
		errs = append(errs, p.removePod(ctx, pod, new(int64)))
	}
	return errors.Join(errs...)
}
