package job

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/podstate"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// observed is what the caches hold for one job. Its objects are shared with them, and must not be changed.
type observed struct {
	pods []*corev1.Pod
	// placeholders are the job's too, but are none of its members.
	placeholders []*corev1.Pod
	// abandoned pods belong to a job of this name that is gone or going.
	abandoned []*corev1.Pod
	group     *scheduling.PodGroup
	commands  []*bus.Command
}

// indexPodsByJob returns the cache's own store of pods. A list through the client would copy each of a job's pods in every pass.
func indexPodsByJob(ctx context.Context, informers cache.Informers) (toolscache.Indexer, error) {
	informer, err := informers.GetInformer(ctx, &corev1.Pod{}, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	return informer.(toolscache.SharedIndexInformer).GetIndexer(), informer.AddIndexers(toolscache.Indexers{jobIndex: func(pod any) (keys []string, _ error) {
		for _, request := range requestFor(ctx, pod.(*corev1.Pod)) {
			keys = append(keys, request.String())
		}
		return keys, nil
	}})
}

func (r *reconciler) observe(ctx context.Context, key types.NamespacedName, job *batch.Job) (observed, error) {
	var (
		groups   scheduling.PodGroupList
		commands bus.CommandList
		seen     observed
	)
	ofJob := []client.ListOption{client.InNamespace(key.Namespace), client.MatchingFields{jobIndex: key.Name}, client.UnsafeDisableDeepCopy}
	pods, err := r.podsByJob.ByIndex(jobIndex, key.String())
	if err := errors.Join(err, r.client.List(ctx, &groups, ofJob...), r.client.List(ctx, &commands, ofJob...)); err != nil {
		return seen, err
	}
	for _, pod := range pods {
		switch pod := pod.(*corev1.Pod); {
		case !metav1.IsControlledBy(pod, job) || job.DeletionTimestamp != nil:
			seen.abandoned = append(seen.abandoned, pod)
		case podstate.IsPlaceholder(pod):
			seen.placeholders = append(seen.placeholders, pod)
		default:
			seen.pods = append(seen.pods, pod)
		}
	}
	for i := range groups.Items {
		if group := &groups.Items[i]; metav1.IsControlledBy(group, job) && (seen.group == nil || group.Name < seen.group.Name) {
			seen.group = group
		}
	}
	for i := range commands.Items {
		if command := &commands.Items[i]; command.Target.UID == "" || command.Target.UID == job.UID {
			seen.commands = append(seen.commands, command)
		}
	}
	// Creation times have whole seconds. Commands are not updated, so their versions tell their order.
	slices.SortFunc(seen.commands, func(a, b *bus.Command) int { return compareVersions(a.ResourceVersion, b.ResourceVersion) })
	return seen, nil
}

// olderShortOfQuota names the oldest job of the namespace that lacks quota for its minimum, if that is not this one.
func (p *pass) olderShortOfQuota(ctx context.Context) (string, error) {
	if p.memory.blocked == nil {
		return "", nil
	}
	var short batch.JobList
	if err := p.client.List(ctx, &short, client.InNamespace(p.job.Namespace), client.MatchingFields{quotaIndex: "true"}, client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}
	oldest := slices.MinFunc(append(short.Items, *p.job), func(a, b batch.Job) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	if oldest.Name == p.job.Name {
		return "", nil
	}
	return oldest.Name, nil
}

// compareVersions orders two resource versions of one kind, which are decimal numbers.
func compareVersions(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}
