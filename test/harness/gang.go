package harness

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// RefusalMessage is in the error of each request that a policy of RefuseBinds or RefuseVolumeWrites refuses.
const RefusalMessage = "refused by the test"

// Queue creates a queue of the test's own.
func (e *Env) Queue(name string, spec vcscheduling.QueueSpec) *scheduling.Queue {
	e.T.Helper()
	queue := &scheduling.Queue{ObjectMeta: metav1.ObjectMeta{Name: e.Unique(name)}, Spec: spec}
	e.Create(queue)
	return queue
}

// PriorityClass creates a class and returns its name.
func (e *Env) PriorityClass(value int32) string {
	e.T.Helper()
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: e.Unique(fmt.Sprint("p", value))}, Value: value}
	e.Create(class)
	return class.Name
}

// Group creates a PodGroup, as another operator would.
func (e *Env) Group(name string, spec vcscheduling.PodGroupSpec) *scheduling.PodGroup {
	e.T.Helper()
	group := &scheduling.PodGroup{ObjectMeta: e.Meta(name), Spec: spec}
	e.Create(group)
	return group
}

// GroupOf names the PodGroup of a Job, for Await and its like.
func (e *Env) GroupOf(job *batch.Job) *scheduling.PodGroup {
	return &scheduling.PodGroup{ObjectMeta: e.Meta(job.Name + "-" + string(job.UID))}
}

// Member creates a pod, as Pod makes it, in a PodGroup.
func (e *Env) Member(group, name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	e.T.Helper()
	pod := e.Pod(name)
	pod.Spec.SchedulerName, pod.Annotations[vcscheduling.KubeGroupNameAnnotationKey] = basalt.VolcanoSchedulerName, group
	for _, edit := range edits {
		edit(pod)
	}
	e.Create(pod)
	return pod
}

// Members creates pods of a PodGroup, named <prefix>-0 and so on.
func (e *Env) Members(group, prefix string, count int, edits ...func(*corev1.Pod)) []*corev1.Pod {
	e.T.Helper()
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		pods[i] = e.Member(group, fmt.Sprint(prefix, "-", i), edits...)
	}
	return pods
}

// AwaitBound waits until each pod has a node, and returns the distinct nodes.
func (e *Env) AwaitBound(pods ...*corev1.Pod) (nodes []string) {
	e.T.Helper()
	for _, pod := range pods {
		e.Await(pod, "to be bound", func() bool { return pod.Spec.NodeName != "" })
		nodes = append(nodes, pod.Spec.NodeName)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// CountBound returns how many of the test's pods whose names start with prefix have a node and are not being deleted.
func (e *Env) CountBound(prefix string) int {
	e.T.Helper()
	return len(slices.DeleteFunc(e.Pods(""), func(pod *corev1.Pod) bool {
		return !strings.HasPrefix(pod.Name, prefix) || pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil
	}))
}

// WaitsFor returns the reason and message with which a pod has no node, if it has been given any.
func WaitsFor(pod *corev1.Pod) (reason, message string) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Reason, condition.Message
		}
	}
	return "", ""
}

// AwaitPodReason waits until a pod has no node for a reason, with a message that contains text.
func (e *Env) AwaitPodReason(pod *corev1.Pod, reason, text string) {
	e.T.Helper()
	e.Await(pod, fmt.Sprintf("to wait with reason %s and %q", reason, text), func() bool {
		got, message := WaitsFor(pod)
		return got == reason && strings.Contains(message, text)
	})
}

// AwaitGroupReason waits until a PodGroup waits for a reason, with a message that contains text.
func (e *Env) AwaitGroupReason(group *scheduling.PodGroup, reason, text string) {
	e.T.Helper()
	e.Await(group, fmt.Sprintf("to wait with reason %s and %q", reason, text), func() bool {
		return slices.ContainsFunc(group.Status.Conditions, func(c vcscheduling.PodGroupCondition) bool {
			return c.Type == vcscheduling.PodGroupUnschedulableType && c.Reason == reason && strings.Contains(c.Message, text)
		})
	})
}

// AwaitGroupPhase waits until a PodGroup is in a phase.
func (e *Env) AwaitGroupPhase(group *scheduling.PodGroup, phase vcscheduling.PodGroupPhase) {
	e.T.Helper()
	e.Await(group, "to be "+string(phase), func() bool { return group.Status.Phase == phase })
}

// RefuseBinds has the API server refuse to bind the test's pods whose names start with prefix, until lift is called.
func (e *Env) RefuseBinds(prefix string) (lift func()) {
	e.T.Helper()
	canary := e.Pod(prefix + "-canary")
	canary.Spec.SchedulerName = "nobody"
	e.Create(canary)
	defer e.Delete(canary)
	refused := fmt.Sprintf("request.namespace == %q && request.name.startsWith(%q)", e.Namespace, prefix)
	return e.refuse("pods/binding", refused, func() error {
		binding := &corev1.Binding{ObjectMeta: e.Meta(canary.Name), Target: corev1.ObjectReference{Kind: "Node", Name: "none"}}
		return e.Clientset.CoreV1().Pods(e.Namespace).Bind(e.Ctx, binding, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	})
}

// RefuseVolumeWrites has the API server refuse to give a volume to a claim, until lift is called.
func (e *Env) RefuseVolumeWrites(volume *corev1.PersistentVolume) (lift func()) {
	e.T.Helper()
	refused := fmt.Sprintf("request.name == %q && has(object.spec.claimRef)", volume.Name)
	return e.refuse("persistentvolumes", refused, func() error {
		patch := client.RawPatch(client.Merge.Type(), []byte(`{"spec":{"claimRef":{"namespace":"a","name":"b"}}}`))
		return e.Client.Patch(e.Ctx, volume.DeepCopy(), patch, client.DryRunAll)
	})
}

// refuse makes a policy, and waits until it refuses a request that try makes.
func (e *Env) refuse(resource, refused string, try func() error) (lift func()) {
	e.T.Helper()
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{GenerateName: e.Unique("")}, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}}}},
		Validations: []admissionv1.Validation{{Expression: "!(" + refused + ")", Message: RefusalMessage}},
	}}
	e.Create(policy)
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: policy.Name}, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: policy.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	e.Create(binding)
	e.Eventually("the policy to take effect", func() bool {
		err := try()
		return err != nil && strings.Contains(err.Error(), RefusalMessage)
	})
	return func() { e.Delete(binding) }
}
