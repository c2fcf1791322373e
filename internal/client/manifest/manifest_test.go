package manifest

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	yamlA = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n"
	yamlB = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: bé\n"
	jsonA = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"}}`
	jsonB = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"bé"}}`
	both  = yamlA + "---\n" + yamlB
)

// outline gives each document as "kind/name" and each error as its text.
func outline(documents func(func(Document, error) bool)) []string {
	var lines []string
	for document, err := range documents {
		if err != nil {
			lines = append(lines, err.Error())
		} else if object, err := document.Object(); err != nil {
			lines = append(lines, err.Error())
		} else {
			lines = append(lines, object.GetKind()+"/"+object.GetName())
		}
	}
	return lines
}

func spellings(t testing.TB) map[string]string {
	encode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(strings.ReplaceAll(both, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	return map[string]string{
		"plain":              both,
		"CRLF":               strings.ReplaceAll(both, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(both, "\n", "\r"),
		"marks":              byteOrderMark + yamlA + byteOrderMark + "---\n" + yamlB,
		"UTF-16LE":           encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE, no mark":  encode(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
		"UTF-32LE":           encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"empty documents":    "---\n# none\n---\n" + yamlA + "--- # next\nnull\n---\n" + yamlB + "...\n---",
		"directive":          "%YAML 1.2\n---\n" + both,
		"Latin-1 comment":    "# caf\xe9\n" + both,
		"JSON Lines":         jsonA + "\n\n" + jsonB,
		"JSON run together":  jsonA + jsonB,
		"JSON with markers":  jsonA + "\n--- " + jsonB,
		"array":              "[\n" + jsonA + ",\n" + jsonB + "\n]",
		"List":               `{"kind":"List","items":[` + jsonA + `,{"kind":"List","items":[` + jsonB + `]}]}`,
		"PodList":            "apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}\n- metadata: {name: bé}\n",
		"flow style":         "{apiVersion: v1, kind: Pod, metadata: {name: a}}\n---\n" + yamlB,
		"anchors and merges": "kind: List\nitems:\n- &pod {apiVersion: v1, kind: Pod, metadata: {name: a}}\n- <<: *pod\n  metadata: {name: bé}\n",
	}
}

func TestEverySpellingReadsTheSame(t *testing.T) {
	for name, text := range spellings(t) {
		if diff := cmp.Diff([]string{"Pod/a", "Pod/bé"}, outline(Read("f", strings.NewReader(text)))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestABrokenDocumentLosesNothingElse(t *testing.T) {
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"YAML":           {yamlA + "---\na:\n\tb: 1\n---\n" + yamlB, []string{"Pod/a", "f:7: not valid YAML: found character that cannot start any token; indent with spaces, not tabs", "Pod/bé"}},
		"cut line":       {jsonA + "\n{\"kind\":\n" + jsonB, []string{"Pod/a", "f:2: not valid JSON: unexpected end of JSON input", "Pod/bé"}},
		"cut first line": {"{\"kind\":\"P\n" + jsonB, []string{"f:1: not valid JSON: unexpected end of JSON input", "Pod/bé"}},
		"title line":     {"signals\n" + jsonB, []string{"f:1: not valid JSON: invalid character 's' looking for beginning of value", "Pod/bé"}},
		"indented JSON":  {"{\n  \"a\": 1\n  \"b\": 2\n}\n" + jsonB, []string{"f:3: not valid JSON: invalid character '\"' after object key:value pair", "Pod/bé"}},
		"scalar":         {"42\n---\n" + yamlB, []string{"f:1: expected an object with fields, found 42", "Pod/bé"}},
		"Latin-1 value":  {strings.ReplaceAll(yamlB, "é", "\xe9") + "---\n" + yamlA, []string{"f:4: the text is not UTF-8; save the file as UTF-8", "Pod/a"}},
		"no kind":        {"\napiVersion: v1\n", []string{`f:2: the document has no kind; add one, such as "kind: Job"`}},
		"misspelt items": {"kind: List\nitem: [" + jsonA + "]\n---\nkind: List\nitems:\n---\n" + yamlB, []string{`f:1: the List has no field named items; put its objects under "items:"`, "Pod/bé"}},
		"gzip":           {"\x1f\x8b\x08", []string{"f: the file is compressed; unpack it first"}},
	} {
		if diff := cmp.Diff(test.want, outline(Read("f", strings.NewReader(test.text)))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestPositions(t *testing.T) {
	const text = `---
---
kind: List
items:
- spec:
    base: &base
      image: a
    tasks:
    - name: x
    - <<: *base
      limits:
        nvidia.com/gpu: 1
      name: y
      name: z
`
	for document, err := range Read("f", strings.NewReader(text)) {
		if err != nil {
			t.Fatal(err)
		}
		for path, want := range map[string]int{
			"": 5, "spec.tasks[0].name": 9, "spec.tasks[1].image": 7, "spec.tasks[1].name": 14, "spec.tasks[7]": 8,
			"spec.tasks[1].limits[nvidia.com/gpu]": 12, "spec.tasks[1].limits.nvidia.com/gpu": 12, "spec.tasks[1].limits.cpu": 11,
		} {
			if got := document.Position(path).Line; got != want {
				t.Errorf("%q is at line %d, want %d", path, got, want)
			}
		}
		if repeats := document.RepeatedFields(); len(repeats) != 1 || repeats[0].Line != 14 {
			t.Errorf("repeated fields: %v, want one at line 14", repeats)
		}
	}
}

func TestPositionsInJSONWithEscapes(t *testing.T) {
	const text = "{}\n{\n\t\"a\": \"\\ud83d\\ude80\",\n\t\"b\\/c\": 1\n}"
	var lines []int
	for document, err := range Read("f", strings.NewReader(text)) {
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, document.Position("b/c").Line)
	}
	if !cmp.Equal(lines, []int{1, 4}) {
		t.Errorf("got lines %v, want 1 and 4", lines)
	}
}

func TestSizeLimit(t *testing.T) {
	if _, err := readText(strings.NewReader(strings.Repeat("#", 1<<20)), 1<<20); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := readText(strings.NewReader(strings.Repeat("#", 1<<20+1)), 1<<20); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("over the limit: %v", err)
	}
}

func TestReadPaths(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"a.YAML": yamlA, "notes.txt": "?", ".hidden.yaml": "?", "sub/b.json": jsonB} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for recursive, want := range map[bool][]string{false: {"Pod/a"}, true: {"Pod/a", "Pod/bé"}} {
		want = append(want, "absent: no such file or directory", "Pod/bé")
		if diff := cmp.Diff(want, outline(ReadPaths([]string{dir, "absent", Stdin}, recursive, strings.NewReader(yamlB)))); diff != "" {
			t.Errorf("recursive=%t (-want +got):\n%s", recursive, diff)
		}
	}
}
