// Package charts checks what the real helm makes of the charts, without a cluster.
package charts

import (
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/basalt-sh/basalt/test/rig"
)

const namespace = "batch"

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func template(t *testing.T, chart string, settings ...string) (string, error) {
	args := []string{"template", "basalt", "deploy/charts/" + chart, "--namespace", namespace}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	return rig.Shell{T: t}.Try("helm", args...)
}

// rendered holds a chart's objects under keys such as "Deployment/basalt-scheduler".
type rendered map[string]*unstructured.Unstructured

func render(t *testing.T, chart string, settings ...string) rendered {
	t.Helper()
	text, err := template(t, chart, settings...)
	rig.Must(t, err)
	objects := rendered{}
	for document := range strings.SplitSeq(text, "\n---\n") {
		object := &unstructured.Unstructured{}
		rig.Must(t, yaml.UnmarshalStrict([]byte(document), &object.Object))
		key := object.GetKind() + "/" + object.GetName()
		if objects[key] != nil {
			t.Fatalf("%s is rendered twice", key)
		}
		objects[key] = object
	}
	return objects
}

// get decodes an object, and fails on a field that its type lacks.
func get[T any](t *testing.T, objects rendered, key string) (typed T) {
	t.Helper()
	if objects[key] == nil {
		t.Fatalf("%s is not rendered", key)
	}
	rig.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(objects[key].Object, &typed, true))
	return typed
}

// names returns the sorted names of the objects of a kind.
func (r rendered) names(kind string) (names []string) {
	for _, object := range r {
		if object.GetKind() == kind {
			names = append(names, object.GetName())
		}
	}
	slices.Sort(names)
	return names
}
