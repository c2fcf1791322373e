package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/plan"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// source is an informer of client-go's or of the manager's.
type source interface {
	AddEventHandler(toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(toolscache.ResourceEventHandlerRegistration) error
}

// feeds gathers the handlers that pass objects to the planner.
type feeds struct {
	*loop
	// ctx ends the feeds. The manager's informers outlive it.
	ctx    context.Context
	synced []toolscache.InformerSynced
	errs   []error
}

// feed posts each change of one kind. An object that was replaced during a gap in the watch is removed first.
func feed[T metav1.Object](f *feeds, from source, set, remove func(*plan.Planner, T)) {
	post := func(apply func(*plan.Planner, T), object any) {
		if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if typed, ok := object.(T); ok {
			f.inbox.post(func(p *plan.Planner) { f.present(typed, func(vetted metav1.Object) { apply(p, vetted.(T)) }) })
		}
	}
	registration, err := from.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { post(set, object) },
		DeleteFunc: func(object any) { post(remove, object) },
		UpdateFunc: func(before, after any) {
			if before.(T).GetUID() != after.(T).GetUID() {
				post(remove, before)
			}
			post(set, after)
		},
	})
	if f.errs = append(f.errs, err); err == nil {
		f.synced = append(f.synced, registration.HasSynced)
		context.AfterFunc(f.ctx, func() { _ = from.RemoveEventHandler(registration) })
	}
}

// watch starts the informers, and returns a planner once the inbox holds every object that exists.
func (l *loop) watch(ctx context.Context) (*plan.Planner, error) {
	ruleOptions := rules.Options{Client: l.client, Informers: l.informers, Changed: func(namespace string) {
		l.inbox.post(func(p *plan.Planner) { p.StorageChanged(namespace) })
	}}
	ruleOptions.ClaimChanged = func(name types.NamespacedName, template bool) {
		l.inbox.post(func(p *plan.Planner) { p.DeviceClaimChanged(name, template) })
	}
	if err := l.keepTrying(ctx, "discovering the device API", func() error { return l.discoverDevices(&ruleOptions) }); err != nil {
		return nil, err
	}
	placementRules, err := rules.New(ctx, ruleOptions)
	if err != nil {
		return nil, err
	}
	f := &feeds{loop: l, ctx: ctx, synced: []toolscache.InformerSynced{placementRules.Synced}}
	l.feedBuiltIn(f)
	if err := l.feedCustom(ctx, f); err != nil {
		return nil, err
	}
	if err := l.feedPolicies(ctx, f); err != nil {
		return nil, err
	}
	if err := l.network.feed(ctx, f); err != nil {
		return nil, err
	}
	if err := errors.Join(f.errs...); err != nil {
		return nil, fmt.Errorf("adding watch handlers: %w", err)
	}
	l.informers.Start(ctx.Done())
	l.reports.ensureQueue(quota.Root)
	l.reports.ensureQueue(quota.Default)
	l.informers.WaitForCacheSync(ctx.Done())
	if !toolscache.WaitForCacheSync(ctx.Done(), f.synced...) {
		return nil, ctx.Err()
	}
	return plan.New(l.options.plan, placementRules), nil
}

func (l *loop) feedBuiltIn(f *feeds) {
	f.errs = append(f.errs, l.informers.Core().V1().Pods().Informer().AddIndexers(toolscache.Indexers{workloadIndex: workloadOf}))
	feed(f, l.informers.Core().V1().Nodes().Informer(),
		func(p *plan.Planner, node *corev1.Node) { p.SetNode(node); l.sick.SetNode(node, time.Now()) },
		func(p *plan.Planner, node *corev1.Node) { p.DeleteNode(node.Name); l.sick.DeleteNode(node.Name) })
	feed(f, l.informers.Core().V1().Pods().Informer(),
		func(p *plan.Planner, pod *corev1.Pod) {
			now := time.Now()
			if l.isNewMember(pod) {
				l.starts.Note(now)
			}
			p.SetPod(pod)
			l.sick.SetPod(pod, now)
		},
		func(p *plan.Planner, pod *corev1.Pod) { p.DeletePod(pod.UID); l.sick.DeletePod(pod, time.Now()) })
	feed(f, l.informers.Core().V1().Namespaces().Informer(), (*plan.Planner).SetNamespace,
		func(p *plan.Planner, namespace *corev1.Namespace) { p.DeleteNamespace(namespace.Name) })
	feed(f, l.informers.Scheduling().V1().PriorityClasses().Informer(), (*plan.Planner).SetPriorityClass,
		func(p *plan.Planner, class *schedulingv1.PriorityClass) { p.DeletePriorityClass(class.Name) })
	if l.options.plan.Preemption {
		feed(f, l.informers.Policy().V1().PodDisruptionBudgets().Informer(), (*plan.Planner).SetBudget,
			func(p *plan.Planner, budget *policyv1.PodDisruptionBudget) {
				p.DeleteBudget(budget.Namespace, budget.Name)
			})
	}
}

// isNewMember reports whether a pod is this scheduler's to place, and has yet to be told anything.
func (l *loop) isNewMember(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && len(pod.Status.Conditions) == 0 && slices.Contains(l.options.names, pod.Spec.SchedulerName)
}

func (l *loop) feedCustom(ctx context.Context, f *feeds) error {
	var sources []source
	for _, kind := range []client.Object{&batch.Job{}, &scheduling.PodGroup{}, &scheduling.Queue{}} {
		err := l.keepTrying(ctx, fmt.Sprintf("watching %T; are the CRDs installed?", kind), func() error {
			informer, err := l.rt.Manager.GetCache().GetInformer(ctx, kind, cache.BlockUntilSynced(false))
			if err == nil {
				sources = append(sources, informer)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	feed(f, sources[0],
		func(p *plan.Planner, job *batch.Job) { p.SetJob(job); l.sick.SetJob(job, time.Now()) },
		func(p *plan.Planner, job *batch.Job) { p.DeleteJob(job.UID); l.sick.DeleteJob(job) })
	feed(f, sources[1],
		func(p *plan.Planner, group *scheduling.PodGroup) {
			p.SetGroup(group)
			l.sick.SetGroup(group, time.Now())
		},
		func(p *plan.Planner, group *scheduling.PodGroup) {
			p.DeleteGroup(group.Namespace, group.Name, group.UID)
			l.sick.DeleteGroup(group)
		})
	setQueue := func(p *plan.Planner, queue *scheduling.Queue) { p.SetQueue(queue); l.network.publishKeys(queue) }
	feed(f, sources[2], setQueue, func(p *plan.Planner, queue *scheduling.Queue) {
		p.DeleteQueue(queue.Name)
		if queue.Name == quota.Root || queue.Name == quota.Default {
			l.reports.ensureQueue(queue.Name)
		}
	})
	return nil
}

// discoverDevices finds which of the device kinds are served: an informer for any other would never sync.
func (l *loop) discoverDevices(options *rules.Options) error {
	served, err := l.client.Discovery().ServerResourcesForGroupVersion(resourcev1.SchemeGroupVersion.String())
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	serves := func(name string) bool {
		return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
	}
	options.Devices = serves("resourceclaims") && serves("resourceslices") && serves("deviceclasses")
	options.DeviceTaintRules = serves("devicetaintrules")
	return nil
}

// keepTrying repeats a step of the start-up until it succeeds or ctx ends.
func (l *loop) keepTrying(ctx context.Context, what string, step func() error) error {
	return wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(context.Context) (bool, error) {
		err := step()
		if err != nil {
			l.rt.Log.Warn(what, "error", err)
		}
		return err == nil, nil
	})
}
