// Package lint finds what a cluster would refuse in manifests, and says on which line.
package lint

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/basalt-sh/basalt/internal/client/manifest"
	"github.com/basalt-sh/basalt/internal/prose"
	"github.com/basalt-sh/basalt/internal/validation"
)

// Severity says whether a Problem stops a manifest from being accepted.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Problem is one thing wrong with a manifest.
type Problem struct {
	manifest.Position
	Severity Severity `json:"severity"`
	// Object is the kind and name, if the document could be read.
	Object  string `json:"object,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// Detail is the problem without its place and severity.
func (p Problem) Detail() string {
	return strings.Join(slices.DeleteFunc([]string{p.Object, p.Field, p.Message}, func(part string) bool { return part == "" }), ": ")
}

func (p Problem) String() string {
	return strings.TrimPrefix(p.Position.String()+": "+p.Detail(), ": ")
}

// Object is a Kubernetes object, and the document that it came from if there was one.
type Object struct {
	*unstructured.Unstructured
	document *manifest.Document
}

// Read returns the objects in the documents, and what is wrong with the documents themselves.
func Read(documents iter.Seq2[manifest.Document, error]) (objects []Object, problems []Problem) {
	for document, err := range documents {
		var object *unstructured.Unstructured
		if err == nil {
			object, err = document.Object()
		}
		if unreadable := (*manifest.Error)(nil); errors.As(err, &unreadable) {
			problems = append(problems, Problem{Position: unreadable.Position, Severity: Error, Message: unreadable.Problem})
			continue
		}
		for _, repeat := range document.RepeatedFields() {
			problems = append(problems, Problem{Position: repeat.Position, Severity: Error, Message: repeat.Problem})
		}
		objects = append(objects, Object{object, &document})
	}
	return objects, problems
}

// Refuse returns an error about one of the object's fields, or about all of it for "".
func (o Object) Refuse(path, message string) Problem {
	if path == "<nil>" { // how Kubernetes spells the root
		path = ""
	}
	p := Problem{Severity: Error, Object: strings.TrimSpace(o.GetKind() + " " + cmp.Or(o.GetName(), o.GetGenerateName())), Field: path, Message: message}
	if o.document != nil {
		p.Position = o.document.Position(path)
	}
	return p
}

func (o Object) warn(path, message string) Problem {
	p := o.Refuse(path, message)
	p.Severity = Warning
	return p
}

// Checked reports whether the object is, or was surely meant to be, of one of Basalt's kinds. Others are not looked at.
func (o Object) Checked() bool {
	group, _, _ := strings.Cut(o.GetAPIVersion(), "/")
	_, hasTasks, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "tasks")
	_, misspelt := prose.Closest(group, []string{"batch.volcano.sh", "scheduling.volcano.sh", "flow.volcano.sh", "bus.volcano.sh"})
	return strings.Contains(group, "volcano") || group == "basalt.sh" || misspelt && validation.IsKind(o.GetKind()) || hasTasks && o.GetKind() == "Job"
}

// MisspeltKinds returns the errors for kinds that are nearly one of Basalt's. A cluster would only say that it lacks the CRD.
func MisspeltKinds(objects []Object) []Problem {
	return Check(slices.DeleteFunc(slices.Clone(objects), func(o Object) bool {
		if !o.Checked() {
			return true
		}
		_, misspelt := validation.KindMeant(o.Unstructured)
		return !misspelt
	})...)
}

// Refused reports whether an object has an error of its own.
func Refused(object Object) bool {
	return slices.ContainsFunc(Check(object), func(p Problem) bool { return p.Severity == Error })
}

// Check judges the objects alone and among each other, and returns the problems of each in order of line.
func Check(objects ...Object) []Problem {
	objects = slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return !o.Checked() })
	manifests := make([]*unstructured.Unstructured, len(objects))
	for i, object := range objects {
		manifests[i] = object.Unstructured
	}
	var all []Problem
	first := map[string]Problem{}
	for i, report := range validation.CheckAll(manifests) {
		object := objects[i]
		var problems []Problem
		for _, err := range report.Errors {
			message := err.ErrorBody()
			if err.Origin == validation.UnknownField {
				message = err.Detail
			}
			problems = append(problems, object.Refuse(err.Field, message))
		}
		for _, warning := range report.Warnings {
			problems = append(problems, object.warn(warning.Field, warning.Message))
		}
		identity := strings.Join([]string{object.GetKind(), object.GetNamespace(), object.GetName()}, "/")
		if earlier, repeated := first[identity]; repeated {
			problems = append(problems, object.warn("metadata.name", fmt.Sprintf("is also used at %s, and only one of the two can exist", earlier.Position)))
		} else if object.GetName() != "" {
			first[identity] = object.warn("metadata.name", "")
		}
		slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Field, b.Field)) })
		all = append(all, problems...)
	}
	return all
}
