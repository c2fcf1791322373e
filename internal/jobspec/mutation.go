package jobspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxMutationBytes keeps a PodGroup's annotations well within the size that Kubernetes allows.
const maxMutationBytes = 64 << 10

// slowAmount finds a JSON value such as "1e-999999999", which takes hours to read as a quantity. Any Unicode space may surround one.
var slowAmount = regexp.MustCompile(`[":][\s\pZ\x85]*[+-]?[\d.]*[eE][+-]?\d{4,}[\s\pZ\x85]*[",}]`)

// Mutations holds, by task, what the API server's admission does to the placement of its pods, as a JSON merge patch.
// Tasks that it leaves alone are not listed. It is the value of basalt.PodMutationsAnnotation.
type Mutations map[string]json.RawMessage

// ParseMutations reads what String wrote. Anything else lists no task.
func ParseMutations(text string) Mutations {
	var mutations Mutations
	if text == "" || len(text) > maxMutationBytes || json.Unmarshal([]byte(text), &mutations) != nil || mutations == nil {
		return Mutations{}
	}
	return mutations
}

// String is empty if no task is listed. It leaves out the tasks for which there is no space.
func (m Mutations) String() string {
	kept, size := Mutations{}, len("{}")
	for _, task := range slices.Sorted(maps.Keys(m)) {
		if more := len(task) + len(m[task]) + len(`"":,`); size+more <= maxMutationBytes {
			kept[task], size = m[task], size+more
		}
	}
	text, err := json.Marshal(kept)
	if len(kept) == 0 || err != nil {
		return ""
	}
	return string(text)
}

// Record notes how a task's pod came back from the API server.
func (m Mutations) Record(task string, sent, admitted *corev1.Pod) error {
	before, beforeErr := json.Marshal(placementOf(sent))
	after, afterErr := json.Marshal(placementOf(admitted))
	patch, patchErr := jsonpatch.CreateMergePatch(before, after)
	if err := errors.Join(beforeErr, afterErr, patchErr); err != nil {
		return fmt.Errorf("comparing the pod of task %s with its template: %w", task, err)
	}
	if m[task] = patch; string(patch) == "{}" {
		delete(m, task)
	}
	return nil
}

// Apply gives a task's pod, in place, the labels and the placement that admission will, and drops the rest of its spec.
// A patch that does not apply is ignored.
func (m Mutations) Apply(task string, pod *corev1.Pod) {
	placement := placementOf(pod)
	if patch := m[task]; patch != nil {
		if mutated, err := patched(placement, patch); err == nil {
			placement = mutated
		}
	}
	pod.Labels, pod.Spec = placement.Labels, placement.Spec
}

func patched(placement *corev1.PodTemplateSpec, patch []byte) (*corev1.PodTemplateSpec, error) {
	before, err := json.Marshal(placement)
	if err != nil {
		return nil, err
	}
	after, err := jsonpatch.MergePatch(before, patch)
	if err != nil {
		return nil, err
	}
	// A tenant can write the annotation, and no schema checks it.
	var parts map[string]json.RawMessage
	if err := json.Unmarshal(after, &parts); err != nil {
		return nil, err
	}
	for name, part := range parts {
		if name != "metadata" && slowAmount.Match(part) {
			return nil, errors.New("it holds an amount that is too large to read")
		}
	}
	mutated := &corev1.PodTemplateSpec{}
	return mutated, json.Unmarshal(after, mutated)
}

// placementOf returns what decides where a pod can go. It is the same before and after what the API server does to every pod.
func placementOf(pod *corev1.Pod) *corev1.PodTemplateSpec {
	spec := pod.Spec.DeepCopy()
	DefaultRequests(spec)
	return &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: corev1.PodSpec{
		SchedulerName: spec.SchedulerName, NodeName: spec.NodeName, PriorityClassName: spec.PriorityClassName,
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, TopologySpreadConstraints: spec.TopologySpreadConstraints,
		Tolerations:    slices.DeleteFunc(spec.Tolerations, onlyDelaysEviction),
		InitContainers: needsOf(spec.InitContainers, spec.HostNetwork), Containers: needsOf(spec.Containers, spec.HostNetwork),
		Overhead: spec.Overhead, Resources: spec.Resources,
		RestartPolicy: spec.RestartPolicy, HostNetwork: spec.HostNetwork, HostUsers: spec.HostUsers,
	}}
}

// onlyDelaysEviction is true of the two tolerations that every pod is given.
func onlyDelaysEviction(t corev1.Toleration) bool {
	return t.TolerationSeconds != nil && (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable)
}

// needsOf strips containers, in place, of all but what they need of a node.
func needsOf(containers []corev1.Container, hostNetwork bool) []corev1.Container {
	for i, c := range containers {
		containers[i] = corev1.Container{
			Name: c.Name, Resources: corev1.ResourceRequirements{Requests: c.Resources.Requests},
			RestartPolicy: c.RestartPolicy, RestartPolicyRules: c.RestartPolicyRules,
		}
		for _, port := range c.Ports {
			if hostNetwork && port.HostPort == 0 {
				port.HostPort = port.ContainerPort
			}
			if port.Protocol == "" {
				port.Protocol = corev1.ProtocolTCP
			}
			if port.HostPort > 0 {
				containers[i].Ports = append(containers[i].Ports, port)
			}
		}
	}
	return containers
}
