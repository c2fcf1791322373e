package admission

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// manifests returns the object of a request and its stored version. Each is nil if the operation has none.
func manifests(request admission.Request) (sent, stored *unstructured.Unstructured, err error) {
	if sent, err = manifest(request.Object); err != nil {
		return nil, nil, err
	}
	if stored, err = manifest(request.OldObject); err != nil {
		return nil, nil, err
	}
	if sent == nil && stored == nil {
		return nil, nil, fmt.Errorf("the %s request holds no object", request.Operation)
	}
	return sent, stored, nil
}

func manifest(raw runtime.RawExtension) (*unstructured.Unstructured, error) {
	if len(raw.Raw) == 0 {
		return nil, nil
	}
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(raw.Raw, &object.Object); err != nil {
		return nil, fmt.Errorf("reading the request's object: %w", err)
	}
	return object, nil
}

// text returns a string field of a manifest, or "" if there is none.
func text(manifest *unstructured.Unstructured, fields ...string) string {
	value, _, _ := unstructured.NestedString(manifest.Object, fields...)
	return value
}
