package harness

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/reference"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Create creates objects as TryCreate does.
func (e *Env) Create(objects ...client.Object) {
	e.T.Helper()
	for _, object := range objects {
		e.Must(e.TryCreate(object))
	}
}

// TryCreate creates an object, in the test's namespace unless it names another, and updates it from the reply.
// Every pod spec in it is pinned to the test's nodes. A cluster-wide object is deleted when the test ends.
func (e *Env) TryCreate(object client.Object, options ...client.CreateOption) error {
	manifest, err := e.manifest(object)
	if err != nil {
		return err
	}
	namespaced, err := e.Client.IsObjectNamespaced(manifest)
	if err != nil {
		return err
	}
	if namespaced && manifest.GetNamespace() == "" {
		manifest.SetNamespace(e.Namespace)
	}
	if !e.Unpinned {
		pin(manifest.Object, e.Namespace)
	}
	if err := e.Client.Create(e.Ctx, manifest, options...); err != nil {
		return err
	}
	if !namespaced {
		// Best effort: the test may have deleted it, and admission refuses to delete a Queue in use.
		e.T.Cleanup(func() { _ = e.Client.Delete(e.Ctx, manifest) })
	}
	if untyped, ok := object.(*unstructured.Unstructured); ok {
		manifest.DeepCopyInto(untyped)
		return nil
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, object)
}

func (e *Env) manifest(object client.Object) (*unstructured.Unstructured, error) {
	kind, err := e.Client.GroupVersionKindFor(object)
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	if err != nil {
		return nil, err
	}
	manifest := &unstructured.Unstructured{Object: content}
	manifest.SetGroupVersionKind(kind)
	return manifest, nil
}

// pin ties every pod spec within a JSON value to a test's nodes. Admission plugins
// could do that for pods, but the scheduler plans a gang from its templates.
func pin(value any, owner string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			pin(item, owner)
		}
	case map[string]any:
		if _, isPodSpec := value["containers"].([]any); !isPodSpec {
			for _, field := range value {
				pin(field, owner)
			}
			return
		}
		selector, _ := value["nodeSelector"].(map[string]any)
		if selector == nil {
			selector = map[string]any{}
		}
		selector[TestKey] = owner
		value["nodeSelector"] = selector
		tolerations, _ := value["tolerations"].([]any)
		value["tolerations"] = append(tolerations, map[string]any{"key": TestKey, "value": owner})
	}
}

// Pin ties a pod spec to the test's nodes, for objects that do not go through Create or Apply.
func (e *Env) Pin(spec *corev1.PodSpec) {
	if spec.NodeSelector == nil {
		spec.NodeSelector = map[string]string{}
	}
	spec.NodeSelector[TestKey] = e.Namespace
	spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: TestKey, Value: e.Namespace})
}

// Apply creates the objects in a YAML text, as TryCreate does. $NAMESPACE in it stands for the test's namespace.
func (e *Env) Apply(text string) []*unstructured.Unstructured {
	e.T.Helper()
	objects, err := e.TryApply(text)
	e.Must(err)
	return objects
}

// ApplyFile applies a file of the checkout, such as "examples/demo/gangs.yaml".
func (e *Env) ApplyFile(path string) []*unstructured.Unstructured {
	e.T.Helper()
	text, err := os.ReadFile(RepoPath(path))
	e.Must(err)
	return e.Apply(string(text))
}

// TryApply is Apply for a text that may be refused. It stops at the first refusal.
func (e *Env) TryApply(text string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(strings.ReplaceAll(text, "$NAMESPACE", e.Namespace)))
	for {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return objects, err
		}
		if len(object.Object) == 0 {
			continue
		}
		if err := e.TryCreate(object, client.FieldValidation(metav1.FieldValidationStrict)); err != nil {
			return objects, err
		}
		objects = append(objects, object)
	}
}

// Get reads an object again.
func (e *Env) Get(object client.Object) {
	e.T.Helper()
	e.Must(e.Client.Get(e.Ctx, client.ObjectKeyFromObject(object), object))
}

// Patch applies a JSON merge patch, such as `{"spec":{"minAvailable":2}}`.
func (e *Env) Patch(object client.Object, patch string) {
	e.T.Helper()
	e.Must(e.Client.Patch(e.Ctx, object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// Annotate sets annotations from pairs of key and value, in one write. An empty value removes the key.
func (e *Env) Annotate(object client.Object, pairs ...string) {
	e.T.Helper()
	annotations := map[string]*string{}
	for i := 0; i < len(pairs); i += 2 {
		annotations[pairs[i]] = nil
		if pairs[i+1] != "" {
			annotations[pairs[i]] = &pairs[i+1]
		}
	}
	encoded, err := json.Marshal(annotations)
	e.Must(err)
	e.Patch(object, `{"metadata":{"annotations":`+string(encoded)+`}}`)
}

// Delete deletes an object.
func (e *Env) Delete(object client.Object, options ...client.DeleteOption) {
	e.T.Helper()
	e.Must(e.Client.Delete(e.Ctx, object, options...))
}

// Events returns the Kubernetes Events in the test's namespace about objects with this name.
func (e *Env) Events(name string) []corev1.Event {
	e.T.Helper()
	var list corev1.EventList
	e.Must(e.Client.List(e.Ctx, &list, client.InNamespace(e.Namespace), client.MatchingFields{"involvedObject.name": name}))
	return list.Items
}

// AwaitEvent waits for a Kubernetes Event with this reason about the named object, whose message contains text.
func (e *Env) AwaitEvent(name, reason, text string) (found corev1.Event) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("a %s Event about %s that says %q", reason, name, text), func() bool {
		for _, found = range e.Events(name) {
			if found.Reason == reason && strings.Contains(found.Message, text) {
				return true
			}
		}
		return false
	})
	return found
}

// Warn records a Warning Event about an object, as a kubelet would.
func (e *Env) Warn(object client.Object, reason, message string) *corev1.Event {
	e.T.Helper()
	involved, err := reference.GetReference(e.Client.Scheme(), object)
	e.Must(err)
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: object.GetName() + ".", Namespace: cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)},
		InvolvedObject: *involved, Source: corev1.EventSource{Component: "kubelet"},
		Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	e.Must(e.Client.Create(e.Ctx, event))
	return event
}
