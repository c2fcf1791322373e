package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/operators"
	"github.com/basalt-sh/basalt/internal/podstate"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	flow "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// These bound the requests for one explanation, however large the job.
const (
	maxPodsListed  = 500
	maxPodsSampled = 3
	maxOwnerDepth  = 4
)

// Object gathers the evidence about any object and explains it. What the user may not read is named in Gaps.
func Object(ctx context.Context, reader client.Reader, object *unstructured.Unstructured) Explanation {
	g := &gatherer{reader: reader, namespace: object.GetNamespace(), owners: map[types.UID]metav1.ObjectMeta{}}
	var e Explanation
	switch object.GroupVersionKind() {
	case batch.GroupVersion().WithKind("Job"):
		e = g.job(ctx, Typed[batch.Job](object))
	case batch.GroupVersion().WithKind("CronJob"):
		e = CronJob(Typed[batch.CronJob](object))
	case flow.GroupVersion().WithKind("JobFlow"):
		e = g.flow(ctx, Typed[flow.JobFlow](object))
	case scheduling.GroupVersion().WithKind("Queue"):
		e = g.queue(ctx, Typed[scheduling.Queue](object))
	case corev1.SchemeGroupVersion.WithKind("Node"):
		var evidence Evidence
		evidence.Pods, evidence.AllPods = g.pods(ctx, func(pod *corev1.Pod) bool { return !podstate.Ended(pod) }, client.MatchingFields{"spec.nodeName": object.GetName()})
		var record basalt.NodeRecord
		g.get(ctx, "the node's record", object.GetName(), &record)
		e = Node(Typed[corev1.Node](object), record.Status, evidence)
	case scheduling.GroupVersion().WithKind("PodGroup"):
		e = g.podGroup(ctx, Typed[scheduling.PodGroup](object))
	case corev1.SchemeGroupVersion.WithKind("Pod"):
		pod := Typed[corev1.Pod](object)
		e = Pod(pod, g.around(ctx, []corev1.Pod{*pod}, groupOf(pod)))
	default:
		e = g.owner(ctx, object)
	}
	// The gangs that a flow or a queue holds have their own places.
	if e.Kind != "JobFlow" && e.Kind != "Queue" {
		e.Place = g.place(ctx)
	}
	e.Gaps = g.gaps
	return e
}

// Typed returns the typed form of an object from the API server. Its schema has been checked there,
// so at worst a malformed quantity or duration leaves the rest of the spec empty.
func Typed[T any](object *unstructured.Unstructured) *T {
	typed := new(T)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) != nil {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"metadata": object.Object["metadata"], "status": object.Object["status"]}, typed)
	}
	return typed
}

type gatherer struct {
	reader    client.Reader
	namespace string
	owners    map[types.UID]metav1.ObjectMeta
	gaps      []string
	// group and groupQueue are the PodGroup that was read last, and its queue.
	group      *scheduling.PodGroup
	groupQueue *scheduling.Queue
}

// note reports whether a read worked. An object or kind that does not exist is no gap.
func (g *gatherer) note(what string, err error) bool {
	if err == nil || apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return err == nil
	}
	gap := fmt.Sprintf("%s could not be read: %v", what, err)
	if apierrors.IsForbidden(err) {
		gap = "you lack permission to read " + what
	}
	if !slices.Contains(g.gaps, gap) {
		g.gaps = append(g.gaps, gap)
	}
	return false
}

func (g *gatherer) get(ctx context.Context, what, name string, into client.Object) bool {
	return name != "" && g.note(what, g.reader.Get(ctx, client.ObjectKey{Namespace: g.namespace, Name: name}, into))
}

// pods also reports whether the list is whole.
func (g *gatherer) pods(ctx context.Context, keep func(*corev1.Pod) bool, options ...client.ListOption) ([]corev1.Pod, bool) {
	var list corev1.PodList
	read := g.note("pods", g.reader.List(ctx, &list, append(options, client.InNamespace(g.namespace))...))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !keep(&pod) || podstate.IsPlaceholder(&pod) }), read && list.Continue == ""
}

func (g *gatherer) job(ctx context.Context, job *batch.Job) Explanation {
	var evidence Evidence
	if !job.Status.Finished() {
		options := []client.ListOption{client.MatchingLabels{vcbatch.JobNameKey: job.Name}, client.Limit(maxPodsListed)}
		if Replicas(job) > maxPodsListed {
			// Only some pods will be read, and those that have succeeded explain nothing.
			options = append(options, client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded))})
		}
		evidence.Pods, evidence.AllPods = g.pods(ctx, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, job) }, options...)
		g.addSamples(ctx, &evidence)
		g.addGroup(ctx, &evidence, jobspec.GroupName(job))
	}
	return Job(job, evidence)
}

func (g *gatherer) queue(ctx context.Context, queue *scheduling.Queue) Explanation {
	var queues scheduling.QueueList
	var groups scheduling.PodGroupList
	g.note("the other queues", g.reader.List(ctx, &queues))
	g.note("PodGroups", g.reader.List(ctx, &groups))
	subtree := QueuesFrom(QueueParents(queues.Items), queue.Name)
	var policies basalt.QueuePolicyList
	g.note("QueuePolicies", g.reader.List(ctx, &policies))
	evidence := QueueEvidence{Below: queuesBelow(queue.Name, subtree), Queues: queues.Items, Policies: policies.Items, Now: time.Now()}
	evidence.Groups = slices.DeleteFunc(groups.Items, func(group scheduling.PodGroup) bool {
		return !subtree[cmp.Or(group.Spec.Queue, vcscheduling.DefaultQueue)]
	})
	slices.SortStableFunc(evidence.Groups, func(a, b scheduling.PodGroup) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })

	placed := map[client.ObjectKey]bool{}
	for i := range evidence.Groups {
		group := &evidence.Groups[i]
		placed[client.ObjectKeyFromObject(group)] = group.Status.Phase == vcscheduling.PodGroupRunning
		if evidence.Starting == nil && QueueGangs(queue).Starting > 0 && isStarting(group) {
			evidence.Starting = new(g.gang(ctx, group))
		}
	}
	if QueueGangs(queue).ExtraPods > 0 && len(placed) > 0 {
		extra, _ := g.pods(ctx, func(pod *corev1.Pod) bool {
			return placed[client.ObjectKey{Namespace: pod.Namespace, Name: groupOf(pod)}]
		},
			client.MatchingFields{"spec.nodeName": ""}, client.Limit(maxPodsListed))
		if len(extra) > 0 {
			evidence.ExtraPod = &extra[0]
		}
	}
	return Queue(queue, evidence)
}

// gang explains a PodGroup of any namespace: by its Job, if it has one.
func (g *gatherer) gang(ctx context.Context, group *scheduling.PodGroup) Explanation {
	defer func(namespace string) { g.namespace = namespace }(g.namespace)
	g.namespace = group.Namespace
	if owner, job := podstate.OwningJob(group), new(batch.Job); owner != nil && g.get(ctx, "jobs", owner.Name, job) {
		return g.job(ctx, job)
	}
	return g.podGroup(ctx, group)
}

func (g *gatherer) flow(ctx context.Context, jobFlow *flow.JobFlow) Explanation {
	jobs := map[string]Explanation{}
	for _, step := range PressingSteps(jobFlow) {
		if job := new(batch.Job); g.get(ctx, "jobs", step.Job, job) && metav1.IsControlledBy(job, jobFlow) {
			jobs[step.Name] = g.job(ctx, job)
		}
	}
	return Flow(jobFlow, jobs)
}

func (g *gatherer) podGroup(ctx context.Context, group *scheduling.PodGroup) Explanation {
	pods, _ := g.pods(ctx, func(pod *corev1.Pod) bool { return groupOf(pod) == group.Name })
	return PodGroup(group, g.around(ctx, pods, group.Name))
}

func (g *gatherer) owner(ctx context.Context, owner *unstructured.Unstructured) Explanation {
	owns := func(object metav1.Object) bool {
		return slices.ContainsFunc(g.ancestors(ctx, object), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() })
	}
	// Labels come first, because following owners takes a request for each, and the right to read them.
	selectors := parsedSelectors(owner)
	pods, all := g.pods(ctx, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selects(owner, selector, pod) }) || owns(pod)
	})
	presentFirst(pods)
	groupName := ""
	if len(pods) > 0 {
		groupName = groupOf(&pods[0])
	} else {
		// Some operators make no pod until their group is admitted.
		var groups scheduling.PodGroupList
		g.note("PodGroups", g.reader.List(ctx, &groups, client.InNamespace(g.namespace)))
		if at := slices.IndexFunc(groups.Items, func(group scheduling.PodGroup) bool { return owns(&group) }); at >= 0 {
			groupName = groups.Items[at].Name
		}
	}
	evidence := g.around(ctx, pods, groupName)
	evidence.AllPods = all
	g.addEvents(ctx, &evidence, owner.GetUID())
	g.addChildEvents(ctx, &evidence, owner)
	if owner.GetKind() == "Deployment" {
		// It is the ReplicaSet that hears why pods were refused.
		var sets appsv1.ReplicaSetList
		g.note("ReplicaSets", g.reader.List(ctx, &sets, client.InNamespace(g.namespace)))
		for i := range sets.Items {
			if set := &sets.Items[i]; metav1.IsControlledBy(set, owner) && set.Status.Replicas < ptr.Deref(set.Spec.Replicas, 1) {
				g.addEvents(ctx, &evidence, set.UID)
			}
		}
	}
	e := Owner(owner, evidence)
	e.addEnding(owner, evidence)
	return e
}

// around gathers what concerns the pods of one workload.
func (g *gatherer) around(ctx context.Context, pods []corev1.Pod, groupName string) Evidence {
	evidence := Evidence{Pods: pods}
	g.addSamples(ctx, &evidence)
	g.addGroup(ctx, &evidence, groupName)
	if len(pods) == 0 {
		return evidence
	}
	for _, owner := range g.ancestors(ctx, &pods[0]) {
		_, known := operators.KindOf(owner.APIVersion, owner.Kind)
		if _, labelled := g.owners[owner.UID].Labels[basalt.FailurePolicyLabel]; labelled && known {
			evidence.Enforced = true
		}
		if job := new(batch.Job); !podstate.IsVolcanoJob(&owner) {
			g.addEvents(ctx, &evidence, owner.UID)
		} else if g.get(ctx, "jobs", owner.Name, job) && job.UID == owner.UID {
			evidence.Incidents = job.Status.Incidents
		}
	}
	return evidence
}

// ancestors returns an object's owners, their owners, and so on. Each is read at most once.
func (g *gatherer) ancestors(ctx context.Context, object metav1.Object) []metav1.OwnerReference {
	all := slices.Clone(object.GetOwnerReferences())
	for depth, next := 1, 0; depth < maxOwnerDepth; depth++ {
		generation := all[next:]
		next = len(all)
		for _, ref := range generation {
			if _, read := g.owners[ref.UID]; !read {
				parent := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}}
				// Other workloads' owners are none of the user's concern, so failing to read one is no gap.
				_ = g.reader.Get(ctx, client.ObjectKey{Namespace: g.namespace, Name: ref.Name}, parent)
				g.owners[ref.UID] = parent.ObjectMeta
			}
			all = append(all, g.owners[ref.UID].OwnerReferences...)
		}
	}
	return all
}

// addSamples reads the Events and claims of a few pods that are not well: first one for each state, then any.
func (g *gatherer) addSamples(ctx context.Context, evidence *Evidence) {
	evidence.Claims = map[string]*corev1.PersistentVolumeClaim{}
	var firsts, others []*corev1.Pod
	seen := map[string]bool{}
	for i := range evidence.Pods {
		if pod := &evidence.Pods[i]; needsEvents(pod) && seen[stateOf(pod)] {
			others = append(others, pod)
		} else if needsEvents(pod) {
			firsts, seen[stateOf(pod)] = append(firsts, pod), true
		}
	}
	for _, pod := range slices.Concat(firsts, others)[:min(len(firsts)+len(others), maxPodsSampled)] {
		g.addEvents(ctx, evidence, pod.UID)
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim != nil {
				g.addClaim(ctx, evidence, volume.PersistentVolumeClaim.ClaimName)
			} else if volume.Ephemeral != nil {
				g.addClaim(ctx, evidence, pod.Name+"-"+volume.Name)
			}
		}
	}
}

func (g *gatherer) addClaim(ctx context.Context, evidence *Evidence, name string) {
	if _, known := evidence.Claims[name]; known {
		return
	}
	claim := new(corev1.PersistentVolumeClaim)
	err := g.reader.Get(ctx, client.ObjectKey{Namespace: g.namespace, Name: name}, claim)
	if apierrors.IsNotFound(err) {
		evidence.Claims[name] = nil
	} else if g.note("claims", err) {
		evidence.Claims[name] = claim
		if claim.Status.Phase != corev1.ClaimBound {
			g.addEvents(ctx, evidence, claim.UID)
		}
	}
}

func (g *gatherer) addEvents(ctx context.Context, evidence *Evidence, about types.UID) {
	if slices.ContainsFunc(evidence.Events, func(event corev1.Event) bool { return event.InvolvedObject.UID == about }) {
		return
	}
	var list corev1.EventList
	g.note("Events", g.reader.List(ctx, &list, client.InNamespace(g.namespace), client.MatchingFields{"involvedObject.uid": string(about)}))
	evidence.Events = append(evidence.Events, list.Items...)
}

func (g *gatherer) addGroup(ctx context.Context, evidence *Evidence, name string) {
	group, queue := new(scheduling.PodGroup), new(scheduling.Queue)
	if !g.get(ctx, "PodGroups", name, group) {
		return
	}
	evidence.Group = group
	if g.get(ctx, "queues", group.Spec.Queue, queue) {
		evidence.Queue = queue
	}
	g.group, g.groupQueue = group, evidence.Queue
}

func groupOf(pod *corev1.Pod) string { return pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey] }
