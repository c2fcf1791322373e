package manifest

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	vctopology "volcano.sh/apis/pkg/apis/topology/v1alpha1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/review"
	"github.com/basalt-sh/basalt/internal/topology"
	"github.com/basalt-sh/basalt/internal/validation"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	topologyapi "github.com/basalt-sh/basalt/pkg/apis/topology/v1alpha1"
)

const (
	sweepSeed = `apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {generateName: s-, annotations: {basalt.sh/sweep: "2", basalt.sh/trials: "1,4-8:2", basalt.sh/parameters: '{"A": "$b"}'}}
spec:
  queue: q
  plugins: {env: [--x=1]}
  volumes: [{mountPath: /d, volumeClaimName: c}]
  tasks: [{name: t, replicas: 4, template: {spec: {containers: [{name: m, image: i, resources: {limits: {cpu: "1e-3", a.io/b: 2, "no name": null}}}]}}}]
`
	racksSeed = `apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNodeList
items:
- {metadata: {name: r1}, spec: {tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: "n[12]"}}}]}}
- {metadata: {name: r2}, spec: {tier: 1, members: [{type: Node, selector: {labelMatch: {matchLabels: {rack: r2}}}}]}}
- {metadata: {name: b}, spec: {tier: 2, members: [{type: HyperNode, selector: {exactMatch: {name: r1}}}, {type: Node, selector: {exactMatch: {name: n3}}}]}}
`
	envSeed = "# rates\nexport A=1 # low\nB='$x\ny'\nC=\"\\\"\\$\"\nD\n"
)

// FuzzManifests reads a file, judges its objects as basalt lint does, and uses those that pass. It also reads the file as an env file.
func FuzzManifests(f *testing.F) {
	for _, text := range spellings(f) {
		f.Add(text)
	}
	for _, text := range []string{sweepSeed, racksSeed, envSeed} {
		f.Add(text)
	}
	examples, err := filepath.Glob("../../../examples/*/*.yaml")
	if err != nil || len(examples) == 0 {
		f.Fatalf("no examples: %v", err)
	}
	for _, path := range examples {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
	schemas := validation.Schemas{}

	f.Fuzz(func(t *testing.T, text string) {
		if len(text) > 8<<10 {
			t.Skip("longer inputs only slow the search")
		}
		checkSavingChangesNothing(t, text)
		checkEnvFile(t, text)
		documents, objects := readObjects(t, text)
		var accepted []*unstructured.Unstructured
		for i, report := range schemas.CheckAll(objects) {
			checkReport(t, documents[i], report)
			if len(report.Errors) == 0 {
				accepted = append(accepted, objects[i])
			}
		}
		checkUsable(t, schemas, accepted)
	})
}

// checkSavingChangesNothing saves a plain text again as Windows would.
func checkSavingChangesNothing(t *testing.T, text string) {
	if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\x00\x03\x1a"+byteOrderMark) {
		return
	}
	var wide []byte
	for _, unit := range utf16.Encode([]rune(byteOrderMark + strings.ReplaceAll(text, "\n", "\r\n"))) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	if got, err := readText(strings.NewReader(string(wide)), MaxSize); err != nil || string(got) != text {
		t.Fatalf("as UTF-16 with CRLF it is read as %q, %v", got, err)
	}
}

func checkEnvFile(t *testing.T, text string) {
	variables, err := readEnv("f", strings.NewReader(text))
	if err != nil {
		return
	}
	var written strings.Builder
	for _, v := range variables {
		if !utf8.ValidString(v.Value) || strings.ContainsRune(v.Value, 0) {
			t.Fatalf("no environment can hold %q", v.Value)
		}
		if written.WriteString(v.Name); !v.Inherited {
			written.WriteString(`="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`).Replace(v.Value) + `"`)
		}
		written.WriteString("\n")
	}
	if again, err := readEnv("f", strings.NewReader(written.String())); !strings.Contains(written.String(), byteOrderMark) && !slices.Equal(again, variables) {
		t.Fatalf("%#v is read back as %#v, %v", variables, again, err)
	}
}

func readObjects(t *testing.T, text string) (documents []Document, objects []*unstructured.Unstructured) {
	for document, err := range Read("f", strings.NewReader(text)) {
		var object *unstructured.Unstructured
		if err == nil {
			if !json.Valid(document.JSON) || !utf8.Valid(document.JSON) || document.JSON[0] != '{' {
				t.Fatalf("not an object: %q", document.JSON)
			}
			object, err = document.Object()
		}
		if err == nil {
			documents, objects = append(documents, document), append(objects, object)
		} else if located, ok := errors.AsType[*Error](err); !ok || located.Line < 0 || located.Problem == "" {
			t.Fatalf("an error without a place or a reason: %v", err)
		}
	}
	return documents, objects
}

func checkReport(t *testing.T, document Document, report review.Report) {
	for _, repeat := range document.RepeatedFields() {
		if repeat.Line < 1 {
			t.Fatalf("%v has no line", repeat)
		}
	}
	for _, err := range report.Errors {
		if err.Type == field.ErrorTypeInternal || document.Position(err.Field).Line < 1 {
			t.Fatalf("%v is not about a line of the manifest", err)
		}
	}
	// The API server drops a warning that cannot go in a header.
	for _, warning := range review.Texts(report.Warnings) {
		if len(report.Errors) == 0 && (!utf8.ValidString(warning) || strings.ContainsFunc(warning, unicode.IsControl)) {
			t.Fatalf("this warning would be lost: %q", warning)
		}
	}
}

func checkUsable(t *testing.T, schemas validation.Schemas, accepted []*unstructured.Unstructured) {
	var hyperNodes []*vctopology.HyperNode
	for _, manifest := range accepted {
		delete(manifest.Object, "status")
		dropNulls(manifest.Object)
		object, errs := validation.Decode(manifest)
		if len(errs) > 0 {
			t.Fatalf("it was accepted, and cannot be read: %v", errs)
		}
		switch object := object.(type) {
		case *batch.Job:
			checkJobRuns(t, schemas, object)
		case *topologyapi.HyperNode:
			if !slices.ContainsFunc(hyperNodes, func(other *vctopology.HyperNode) bool { return other.Name == object.Name }) {
				hyperNodes = append(hyperNodes, object.Volcano())
			}
		}
	}
	checkTree(t, hyperNodes)
}

// dropNulls removes the fields without a value, as the API server does before it stores an object.
func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			if dropNulls(member); member == nil {
				delete(value, name)
			}
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}

// checkJobRuns makes what the controller would, none of which the API server or admission may refuse.
func checkJobRuns(t *testing.T, schemas validation.Schemas, job *batch.Job) {
	if job.UID, job.Namespace = "uid", "team"; job.Name == "" {
		job.Name = "x"
	}
	jobspec.DefaultCreate(job)
	again := job.DeepCopy()
	if jobspec.Default(again); !equality.Semantic.DeepEqual(job, again) {
		t.Fatalf("a second round of defaults turns %+v into %+v", job.Spec, again.Spec)
	}
	builder, err := jobspec.NewBuilder(job)
	if err != nil {
		t.Fatalf("it was accepted, and cannot be built: %v", err)
	}
	for _, task := range job.Spec.Tasks {
		pod := builder.Pod(task.Name, max(int(task.Replicas)-1, 0))
		if errs := apivalidation.ValidateObjectMeta(&pod.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata")); len(errs) > 0 {
			t.Fatalf("it was accepted, and its pod would be refused: %v", errs)
		}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(builder.PodGroup(func(string) int32 { return 0 }))
	if err != nil {
		t.Fatal(err)
	}
	group := &unstructured.Unstructured{Object: content}
	group.SetAPIVersion("scheduling.volcano.sh/v1beta1")
	group.SetKind("PodGroup")
	if errs := schemas.CheckAll([]*unstructured.Unstructured{group})[0].Errors; len(errs) > 0 {
		t.Fatalf("it was accepted, and its PodGroup would be refused: %v", errs)
	}
}

func checkTree(t *testing.T, hyperNodes []*vctopology.HyperNode) {
	names := []string{"n1", "n2", "n3", "n4"}
	var nodes []*corev1.Node
	for i, name := range names {
		nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": []string{"r1", "r2"}[i/2]}}})
	}
	tree := topology.Build(nodes, hyperNodes, nil)
	if got := slices.Sorted(slices.Values(tree.Root.Nodes)); !slices.Equal(got, names) || len(tree.Domains) != len(hyperNodes)+1 {
		t.Fatalf("%d HyperNodes give %d domains with the nodes %v", len(hyperNodes), len(tree.Domains), got)
	}
	for _, d := range tree.Domains[1:] {
		if !d.Parent.IsRoot() && d.Tier >= d.Parent.Tier {
			t.Fatalf("%s is not of a lower tier than its parent %s", d.Name, d.Parent.Name)
		}
	}
}
