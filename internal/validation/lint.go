package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/basalt-sh/basalt/internal/queuepolicy"
	"github.com/basalt-sh/basalt/internal/review"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// CheckAll returns a report for each manifest, with no cluster. It applies the CRD's defaults
// and schema, and then admission's rules, among the Queues, QueuePolicies and JobTemplates in the list.
func CheckAll(manifests []*unstructured.Unstructured) []review.Report {
	return Schemas{}.CheckAll(manifests)
}

// Schemas holds the schemas that have been loaded, by kind. Loading one takes far longer than judging a manifest.
type Schemas map[string]*crdSchema

// CheckAll is the function of that name for a caller with many lists to judge.
func (s Schemas) CheckAll(manifests []*unstructured.Unstructured) []review.Report {
	reports := make([]review.Report, len(manifests))
	prepared := make([]*unstructured.Unstructured, len(manifests))
	for i, manifest := range manifests {
		prepared[i], reports[i].Errors = s.prepare(manifest)
	}
	queues, templates := gather(prepared, reports)
	tenancy := listedTenancy{queues: queues, policies: gatherPolicies(prepared, reports)}
	for i, manifest := range prepared {
		if manifest == nil {
			continue
		}
		object, found := judge(manifest, Surroundings{Queues: queues, Tenancy: tenancy, Templates: templates[manifest.GetNamespace()]})
		// The schema says more exactly why a manifest cannot be read.
		if object == nil && len(reports[i].Errors) > 0 {
			continue
		}
		// Where both find fault with a field, the rule's error has the mend.
		fields := sets.New[string]()
		for _, err := range found.Errors {
			fields.Insert(err.Field)
		}
		reports[i].Errors = slices.DeleteFunc(reports[i].Errors, func(err *field.Error) bool { return fields.Has(err.Field) })
		reports[i].Merge(found)
	}
	return reports
}

// prepare returns a copy of a manifest as a webhook would get it, or nil if it is not of one of Basalt's kinds.
func (s Schemas) prepare(manifest *unstructured.Unstructured) (*unstructured.Unstructured, field.ErrorList) {
	kind := manifest.GetKind()
	schema, loaded := s[kind]
	if !loaded {
		var err error
		if schema, err = loadSchema(kind); err != nil {
			return nil, field.ErrorList{field.InternalError(field.NewPath("kind"), err)}
		}
		s[kind] = schema
	}
	if schema == nil {
		return nil, field.ErrorList{unknownKind(manifest)}
	}
	if manifest.GetAPIVersion() != schema.apiVersion {
		return nil, field.ErrorList{field.NotSupported(field.NewPath("apiVersion"), manifest.GetAPIVersion(), []string{schema.apiVersion})}
	}
	manifest = manifest.DeepCopy()
	return manifest, schema.prepare(manifest)
}

// gather returns the Queues that passed their schema, and such JobTemplates by namespace and name.
func gather(manifests []*unstructured.Unstructured, reports []review.Report) (Queues, map[string]map[string]*unstructured.Unstructured) {
	var queues []scheduling.Queue
	templates := map[string]map[string]*unstructured.Unstructured{}
	for i, manifest := range manifests {
		if len(reports[i].Errors) > 0 {
			continue
		}
		switch namespace := manifest.GetNamespace(); manifest.GetKind() {
		case "Queue":
			object, _ := Decode(manifest)
			if queue, ok := object.(*scheduling.Queue); ok {
				queues = append(queues, *queue)
			}
		case "JobTemplate":
			if templates[namespace] == nil {
				templates[namespace] = map[string]*unstructured.Unstructured{}
			}
			templates[namespace][manifest.GetName()] = manifest
		}
	}
	return NewQueues(queues), templates
}

// gatherPolicies returns the QueuePolicies that passed their schema, by name.
func gatherPolicies(manifests []*unstructured.Unstructured, reports []review.Report) map[string]*queuepolicy.Policy {
	policies := map[string]*queuepolicy.Policy{}
	for i, manifest := range manifests {
		if len(reports[i].Errors) > 0 || manifest.GetKind() != "QueuePolicy" {
			continue
		}
		if object, _ := Decode(manifest); object != nil {
			policies[object.GetName()], _ = queuepolicy.Parse(object.(*basalt.QueuePolicy))
		}
	}
	return policies
}
