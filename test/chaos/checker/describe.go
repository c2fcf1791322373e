package checker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// parseVersion relies on the sandbox having one etcd, whose revisions order the changes of all kinds.
func parseVersion(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}

func describe(kind string, object runtime.Object) Change {
	identity := object.(metav1.Object)
	change := Change{
		Kind: kind, Namespace: identity.GetNamespace(), Name: identity.GetName(), UID: string(identity.GetUID()),
		Version: parseVersion(identity.GetResourceVersion()), Seen: time.Now(),
	}
	switch object := object.(type) {
	case *corev1.Pod:
		change.Phase, change.Reason, change.Pod = string(object.Status.Phase), object.Status.Reason, describePod(object)
		change.Queue = cmp.Or(object.Labels["volcano.sh/queue-name"], object.Annotations["scheduling.volcano.sh/queue-name"])
		for _, container := range object.Spec.Containers {
			change.MilliCPU += container.Resources.Requests.Cpu().MilliValue()
		}
	case *corev1.Node:
		change.MilliCPU = object.Status.Allocatable.Cpu().MilliValue()
		change.Node = Node{Rack: object.Labels[RackLabel], Model: object.Labels[ModelLabel]}
		change.Node.Marked = slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == AgentCondition && c.Status == corev1.ConditionTrue
		})
	case *corev1.PersistentVolume:
		if claim := object.Spec.ClaimRef; claim != nil {
			change.Claim = string(claim.UID)
		}
	case *batchv1.Job:
		phases := map[batchv1.JobConditionType]string{batchv1.JobComplete: "Completed", batchv1.JobFailed: "Failed"}
		for _, condition := range object.Status.Conditions {
			if phase := phases[condition.Type]; phase != "" && condition.Status == corev1.ConditionTrue {
				change.Phase, change.Reason, change.Message = phase, condition.Reason, condition.Message
			}
		}
	case *unstructured.Unstructured:
		describeCustom(&change, object)
	}
	return change
}

func describeCustom(change *Change, object *unstructured.Unstructured) {
	spec, status := object.Object["spec"], object.Object["status"]
	switch change.Kind {
	case KindGroup:
		owner := metav1.GetControllerOf(object)
		change.Phase, change.Queue, change.Foreign = field[string](status, "phase"), field[string](spec, "queue"), owner != nil && owner.APIVersion == "batch/v1"
		for _, condition := range field[[]any](status, "conditions") {
			if field[string](condition, "type") == "Unschedulable" && field[string](condition, "status") == "True" {
				change.Reason, change.Message = field[string](condition, "reason"), field[string](condition, "message")
			}
		}
	case KindNodeRecord:
		change.Phase, change.Message = field[string](status, "state"), field[string](status, "message")
		change.QuotesLog = strings.Contains(fmt.Sprint(status), LogMark)
		for _, failure := range field[[]any](status, "failures") {
			change.Node.Failures = append(change.Node.Failures, NodeFailure{field[string](failure, "source"), field[string](failure, "namespace")})
		}
	default:
		change.Phase, change.Reason, change.Message = field[string](status, "state", "phase"), field[string](status, "state", "reason"), field[string](status, "state", "message")
		change.Retries, change.MinAvailable = field[int64](status, "retryCount"), field[int64](spec, "minAvailable")
		change.Sequence, change.Unsent = field[int64](status, "outbox", "sequence"), int64(len(field[[]any](status, "outbox", "unsent")))
		change.QuotesLog = strings.Contains(field[string](status, "diagnosis", "evidence"), LogMark)
		change.Job = describeJob(spec, status)
	}
}

func describeJob(spec, status any) Job {
	job := Job{Run: field[int64](status, "version"), HasPolicies: len(field[[]any](spec, "policies")) > 0}
	for _, incident := range field[[]any](status, "incidents") {
		job.Incidents = append(job.Incidents, Incident{field[string](incident, "cause"), field[string](incident, "action")})
	}
	for _, node := range field[[]any](status, "excludeNodes") {
		job.ExcludeNodes = append(job.ExcludeNodes, field[string](node))
	}
	for _, attempt := range field[[]any](status, "attempts") {
		found := field[any](attempt, "diagnosis")
		job.Attempts = append(job.Attempts, Attempt{
			Number: int(field[int64](attempt, "number")), Reason: field[string](attempt, "reason"),
			Action: field[string](attempt, "action"), Charge: field[string](attempt, "charge"),
			Diagnosis: Diagnosis{field[string](found, "cause"), field[string](found, "pod"), field[string](found, "node"), field[bool](found, "confirmed")},
		})
	}
	return job
}

// field returns what is at a path within a JSON value, or zero if there is nothing of that type.
func field[T any](value any, path ...string) T {
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	found, _ := value.(T)
	return found
}

func describePod(pod *corev1.Pod) Pod {
	described := Pod{
		Run: pod.Annotations["volcano.sh/job-version"], Node: pod.Spec.NodeName,
		// A kubelet gives a reason when it refuses or evicts a pod.
		Disrupted: pod.DeletionTimestamp != nil || pod.Status.Reason != "", Finalizers: len(pod.Finalizers),
		Preempted: pod.Annotations["basalt.sh/evicted-for"] == "preemption",
	}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		described.Job = string(owner.UID)
	}
	for _, container := range pod.Status.ContainerStatuses {
		if exit := container.State.Terminated; exit != nil && exit.FinishedAt.After(described.FinishedAt) {
			described.FinishedAt = exit.FinishedAt.Time
		}
	}
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == corev1.PodScheduled:
			described.BoundAt = condition.LastTransitionTime.Time
		case condition.Type == corev1.DisruptionTarget:
			described.Disrupted = true
		}
	}
	return described
}
