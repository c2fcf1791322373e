package sink

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/basalt-sh/basalt/pkg/events"
)

// FuzzSinks reads a sinks file, and has each sink tell of a failure whose texts are a user's.
func FuzzSinks(f *testing.F) {
	for _, file := range []string{
		"sinks: [{name: a, url: 'https://hooks.example/x', preset: slack, filter: {noun: job, verb: failed, cause: gpu.*, labels: {team: vision}}}]",
		"sinks:\n- {name: a, urlFile: u, preset: teams, filter: {queue: gpus}, timeout: 5s, maxAttempts: 3}\n---\nsinks: [{name: b, urlFile: u, mode: binary}]\n",
		"sinks:\n- name: a\n  urlFile: u\n  body:\n    text: '*{{.Title}}* {{with .Evidence}}{{.}}{{end}}'\n    list: [1, null, '{{.Label \"team\"}}', {link: '{{urlquery .Name}}'}]\n",
		`{"sinks": [{"name": "a", "urlFile": "u", "body": ["{{if eq .Blame \"hardware\"}}{{.Facts}}{{end}}", "{{printf \"%.9s\" .Message}}"]}]}`,
	} {
		f.Add(file, "<!channel> @here *see* [this](https://example.com) `a_b` _c_ #d {{DATE()}} \x1b[0m\u202e\xff")
	}

	f.Fuzz(func(t *testing.T, file, text string) {
		if len(file)+len(text) > 4<<10 {
			t.Skip("longer inputs only slow the search")
		}
		checkInert(t, value(text).String())
		configs, err := parseConfig([]byte(file))
		if err != nil {
			return
		}
		e := failure()
		job := e.Data.(*events.Job)
		job.Object.Name, job.Message, job.Submitter, job.Diagnosis.Evidence = text, text, text, text
		for _, c := range configs {
			checkSink(t, c, messageOf(e))
		}
	})
}

var markup = regexp.MustCompile("[<>*~`]|://|\\]\\(|\\{\\{|@(everyone|here)|(^| )[@#_]")

func checkInert(t *testing.T, shown string) {
	if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) }) || markup.MatchString(shown) {
		t.Fatalf("a chat service would act on %q", shown)
	}
}

func checkSink(t *testing.T, c config, m message) {
	template, problem := c.template(nil)
	if problem != nil || c.timeout() <= 0 || c.MaxAttempts < 1 {
		t.Fatalf("%+v was accepted, and cannot be used: %v", c, problem)
	}
	if template == nil {
		return
	}
	// An operator's own template can fail for some events, and a preset cannot.
	if text, err := template.render(m); !json.Valid(text) && (c.Body == nil || !errors.Is(err, errUnrenderable)) {
		t.Fatalf("the body is %q: %v", text, err)
	}
}
