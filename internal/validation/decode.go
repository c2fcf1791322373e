package validation

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/review"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
	flow "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	topology "github.com/basalt-sh/basalt/pkg/apis/topology/v1alpha1"
)

func newObject(kind string) client.Object {
	switch kind {
	case "Job":
		return &batch.Job{}
	case "CronJob":
		return &batch.CronJob{}
	case "JobFlow":
		return &flow.JobFlow{}
	case "JobTemplate":
		return &flow.JobTemplate{}
	case "PodGroup":
		return &scheduling.PodGroup{}
	case "Queue":
		return &scheduling.Queue{}
	case "HyperNode":
		return &topology.HyperNode{}
	case "Command":
		return &bus.Command{}
	case "QueuePolicy":
		return &basalt.QueuePolicy{}
	case "FailurePolicy":
		return &basalt.FailurePolicy{}
	}
	return nil
}

// Decode reads a manifest as the services will. One stored value that they cannot
// read would stop them listing its whole kind, so each is an error. The object is
// returned without such durations and quantities, or is nil if it cannot be read at all.
func Decode(manifest *unstructured.Unstructured) (client.Object, field.ErrorList) {
	object := newObject(manifest.GetKind())
	if object == nil {
		return nil, field.ErrorList{unknownKind(manifest)}
	}
	var report review.Report
	content := maps.Clone(manifest.Object)
	types := fieldTypes{}
	for part, faults := range map[string]*review.Report{"spec": &report, "status": {}} { // The schema judges a status.
		if value, present := content[part]; present {
			content[part] = types.readable(faults, value, types.of(reflect.TypeOf(object), part), field.NewPath(part))
		}
	}
	text, err := json.Marshal(content)
	if err == nil {
		err = utiljson.Unmarshal(text, object)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		report.Invalid(field.NewPath(mismatch.Field), mismatch.Value, "does not fit in a field of type %s", mismatch.Type)
		return nil, report.Errors
	} else if err != nil {
		report.Forbidden(field.NewPath("spec"), "cannot be read: %v", err)
		return nil, report.Errors
	}
	return object, report.Errors
}

// fieldTypes remembers what fieldsOf returns.
type fieldTypes map[reflect.Type]map[string]reflect.Type

// of returns the type of a struct's field or of a map's value, or nil if there is no such field.
func (f fieldTypes) of(parent reflect.Type, name string) reflect.Type {
	if parent.Kind() == reflect.Map {
		return parent.Elem()
	}
	if f[parent] == nil {
		f[parent] = fieldsOf(parent)
	}
	return f[parent][name]
}

// readable copies a JSON value that is to be read into a type, with a zero in place of each duration and quantity that it refuses.
func (f fieldTypes) readable(report *review.Report, value any, into reflect.Type, path *field.Path) any {
	if into == nil {
		return value
	}
	for into.Kind() == reflect.Pointer || into.Kind() == reflect.Slice {
		into = into.Elem()
	}
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for _, name := range slices.Sorted(maps.Keys(value)) {
			copied[name] = f.readable(report, value[name], f.of(into, name), path.Child(name))
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = f.readable(report, item, into, path.Index(i))
		}
		return copied
	case string:
		if into == reflect.TypeFor[metav1.Duration]() && !isDuration(value) {
			report.Invalid(path, value, `write a duration with its unit, such as "90s" or "2h30m"`)
			return "0"
		}
		if into != reflect.TypeFor[resource.Quantity]() {
			break
		}
		if _, valid := jobspec.ParseQuantity(value); !valid {
			report.Invalid(path, value, "write an amount such as 500m, 2 or 16Gi")
			return "0"
		}
	}
	return value
}

func isDuration(text string) bool {
	_, err := time.ParseDuration(text)
	return err == nil
}

// IsKind reports whether a kind is one that this package judges.
func IsKind(kind string) bool {
	return newObject(kind) != nil
}
