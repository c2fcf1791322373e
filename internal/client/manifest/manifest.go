// Package manifest reads Kubernetes objects as people save them: YAML, JSON or JSON Lines, in any
// common encoding, several to a file or wrapped in Lists. Values mean what they mean to kubectl.
// A broken document yields an error that names its line, and the documents after it are still read.
package manifest

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// MaxSize is the most that is read from one file, in bytes.
const MaxSize = 256 << 20

// maxListPath bounds lists within lists, each of which is parsed again.
const maxListPath = 16

// Position is a place in a file. Line counts from 1, and is 0 for the file as a whole.
type Position struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

// String returns FILE:LINE, as editors expect it.
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Error says why a file, or one document in it, cannot be read.
type Error struct {
	Position
	Problem string
}

func (e *Error) Error() string { return e.String() + ": " + e.Problem }

// Document is one object. The items of a List are documents of their own.
type Document struct {
	// JSON is the object, with anchors expanded.
	JSON []byte

	source *source
	path   []string // from the source's root to this object
}

// Errorf returns an Error at the field with the given path, or at the document's start for "".
func (d Document) Errorf(path, format string, args ...any) *Error {
	return &Error{Position: d.Position(path), Problem: fmt.Sprintf(format, args...)}
}

// Object returns the document as a Kubernetes object, which must name its apiVersion and kind.
func (d Document) Object() (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := kjson.Unmarshal(d.JSON, &object.Object); err != nil {
		return nil, d.Errorf("", "%v", err)
	}
	switch {
	case object.GetKind() == "":
		return nil, d.Errorf("", "the document has no kind; add one, such as \"kind: Job\"")
	case object.GetAPIVersion() == "":
		return nil, d.Errorf("", "the document has no apiVersion; add one, such as \"apiVersion: batch.volcano.sh/v1alpha1\"")
	}
	return object, nil
}

// Read yields the documents in r, in order. Every error is an *Error, with name as its file.
func Read(name string, r io.Reader) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		text, err := readText(r, MaxSize)
		if err != nil {
			yield(Document{}, &Error{Position{File: name}, err.Error()})
			return
		}
		for section := range sections(name, text) {
			for value, err := range section.values() {
				if err != nil && !yield(Document{}, err) || err == nil && !value.flatten(yield) {
					return
				}
			}
		}
	}
}

// flatten yields the document, or its items if it is a List or an array. It reports whether to go on.
func (d Document) flatten(yield func(Document, error) bool) bool {
	var list struct {
		APIVersion, Kind string
		Items            json.RawMessage
	}
	var items []json.RawMessage
	path := d.path
	switch d.JSON[0] {
	case 'n':
		return true
	case '[':
		list.Items = d.JSON
	case '{':
		if json.Unmarshal(d.JSON, &list) != nil || !isList(list.Kind, list.Items) {
			return yield(d, nil)
		}
		path = child(path, "items")
	default:
		return yield(Document{}, d.Errorf("", "expected an object with fields, found %.40s", d.JSON))
	}
	if len(path) > maxListPath {
		return yield(Document{}, d.Errorf("", "its lists are nested too deeply; put the objects in one list"))
	}
	if list.Items == nil {
		return yield(Document{}, d.Errorf("", "the List has no field named items; put its objects under \"items:\""))
	}
	if json.Unmarshal(list.Items, &items) != nil {
		return yield(Document{}, d.Errorf("items", "items must be a list of objects"))
	}
	for i, item := range items {
		item = withType(item, list.APIVersion, strings.TrimSuffix(list.Kind, "List"))
		if !(Document{JSON: item, source: d.source, path: child(path, fmt.Sprint(i))}).flatten(yield) {
			return false
		}
	}
	return true
}

func isList(kind string, items json.RawMessage) bool {
	return kind == "List" || strings.HasSuffix(kind, "List") && items != nil
}

// withType gives an item the type that its list implies: the API server leaves it out of a PodList's items.
func withType(item json.RawMessage, apiVersion, kind string) json.RawMessage {
	var fields map[string]json.RawMessage
	if kind == "" || json.Unmarshal(item, &fields) != nil || fields == nil || fields["kind"] != nil {
		return item
	}
	fields["apiVersion"], _ = json.Marshal(apiVersion) // strings always marshal
	fields["kind"], _ = json.Marshal(kind)
	if typed, err := json.Marshal(fields); err == nil {
		return typed
	}
	return item
}

func child(path []string, step string) []string {
	return append(path[:len(path):len(path)], step)
}
