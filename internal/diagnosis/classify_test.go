package diagnosis

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/basalt-sh/basalt/pkg/events"
)

type example struct {
	Observation
	want Cause
}

var placeholder = regexp.MustCompile(`<(name|image|host|tag)>`)

func readExamples(t testing.TB) []example {
	t.Helper()
	text, err := os.ReadFile("testdata/messages.txt")
	if err != nil {
		t.Fatal(err)
	}
	var examples []example
	var want Cause
	for line := range strings.Lines(string(text)) {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#':
		case line[0] == '[':
			want = Cause(strings.Trim(line, "[]"))
		default:
			examples = append(examples, example{parseObservation(t, line), want})
		}
	}
	return examples
}

func parseObservation(t testing.TB, line string) Observation {
	t.Helper()
	origin, rest, _ := strings.Cut(line, " ")
	o := Observation{Kind: "Pod", Origin: events.Origin(origin)}
	o.Reason, o.Message, _ = strings.Cut(rest, " ")
	switch code, isExit := strings.CutPrefix(origin, "exit"); {
	case origin == "warning":
		o.Origin, o.Type = events.OriginEvent, corev1.EventTypeWarning
	case origin == "normal":
		o.Origin, o.Type = events.OriginEvent, corev1.EventTypeNormal
	case isExit:
		number, err := strconv.Atoi(code)
		if err != nil {
			t.Fatal(err)
		}
		o.Origin, o.ExitCode = events.OriginTerminated, ptr.To(int32(number))
	}
	return o
}

func (e example) with(choose func(placeholder string) string) Observation {
	o := e.Observation
	o.Message = placeholder.ReplaceAllStringFunc(o.Message, choose)
	return o
}

func (e example) plain() Observation {
	return e.with(strings.NewReplacer("<name>", "train-0", "<image>", "team/train:v1", "<host>", "registry.example", "<tag>", "v1").Replace)
}

func TestClassify(t *testing.T) {
	for _, e := range readExamples(t) {
		for _, prefix := range []string{"", "(combined from similar events): "} {
			o := e.plain()
			if o.Origin == events.OriginEvent {
				o.Message = prefix + o.Message
			}
			if got := Classify(o); got.Cause != e.want || got.Class != Lookup(e.want).Class {
				t.Errorf("got %s (%s), want %s, for %s: %s\nread as: %s", got.Cause, got.Class, e.want, o.Reason, o.Message, toProse(o.Message))
			}
		}
	}
}

func TestEveryCauseIsDescribedAndHasAnExample(t *testing.T) {
	fromStateAlone := []Cause{JobStalled, JobDeadlineNear, NodeNoStatus, NodeUnhealthy, NodeMaintenance, PodStuckTerminating, PodDeleted}
	examples := readExamples(t)
	for _, entry := range Catalog() {
		if entry.Meaning == "" || entry.Mend == "" || entry.ClearedWhen() == "" {
			t.Errorf("%s lacks a meaning, a mend or a proof", entry.Cause)
		}
		if !slices.Contains(fromStateAlone, entry.Cause) && !slices.ContainsFunc(examples, func(e example) bool { return e.want == entry.Cause }) {
			t.Errorf("%s has no example in testdata/messages.txt", entry.Cause)
		}
	}
}

func TestRulesGiveKnownCausesAndNoReasonHasTwoMeanings(t *testing.T) {
	var reasons []string
	for _, entry := range Catalog() {
		reasons = append(reasons, entry.Reasons...)
	}
	for _, topic := range Topics() {
		reasons = append(reasons, topic.Reasons...)
		for _, rule := range append(topic.Rules, Rule{Cause: topic.Otherwise}) {
			if !Known(rule.Cause) {
				t.Errorf("%s gives %q, which is not in the catalog", topic.Name, rule.Cause)
			}
		}
	}
	slices.Sort(reasons)
	for i := 1; i < len(reasons); i++ {
		if reasons[i] == reasons[i-1] {
			t.Errorf("reason %s is listed twice", reasons[i])
		}
	}
}

// misleadingNames are every word of every phrase, and every phrase joined as a name could join it.
func misleadingNames() []string {
	words := regexp.MustCompile(`[a-z0-9]+`)
	var names []string
	for _, topic := range Topics() {
		for _, rule := range append(topic.Rules, Rule{Phrases: topic.Phrases}) {
			for _, phrase := range rule.Phrases {
				parts := words.FindAllString(phrase, -1)
				names = append(append(names, parts...), strings.Join(parts, "-"), strings.Join(parts, "."))
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

func TestNoSingleNameDecides(t *testing.T) {
	names := misleadingNames()
	for _, e := range readExamples(t) {
		for _, name := range names {
			o := e.with(func(string) string { return name })
			if o.Message == e.Message {
				break
			}
			if got := Classify(o).Cause; got != e.want {
				t.Errorf("the name %q turned %s into %s: %s", name, e.want, got, o.Message)
				break
			}
		}
	}
}

func TestNoMixOfNamesChangesTheClass(t *testing.T) {
	examples, name := readExamples(t), rapid.SampledFrom(misleadingNames())
	rapid.Check(t, func(t *rapid.T) {
		for _, e := range examples {
			o := e.with(func(kind string) string {
				if kind == "<image>" {
					return name.Draw(t, "path") + "/" + name.Draw(t, "repository") + ":" + name.Draw(t, "tag")
				}
				return name.Draw(t, kind)
			})
			if got := Classify(o); got.Class != Lookup(e.want).Class {
				t.Fatalf("names turned %s into %s: %s", e.want, got.Cause, o.Message)
			}
		}
	})
}

// The new Event API cuts messages at 1 kB, which can be anywhere.
func TestACutMessageIsNeverMoreFatal(t *testing.T) {
	for _, e := range readExamples(t) {
		o := e.plain()
		// These are fatal but for what they say last.
		if Lookup(e.want).Class == events.Unrecoverable || strings.Contains(o.Message, "denied the request") ||
			strings.Contains(o.Message, "Mirrors also failed") || strings.Contains(o.Message, "code = InvalidArgument") {
			continue
		}
		for whole := o.Message; o.Message != ""; o.Message = o.Message[:len(o.Message)-1] {
			if got := Classify(o); got.Class == events.Unrecoverable {
				t.Errorf("%q is %s when cut to %q", whole, got.Cause, o.Message)
				break
			}
		}
	}
}

func BenchmarkClassify(b *testing.B) {
	var observations []Observation
	for _, e := range readExamples(b) {
		observations = append(observations, e.plain())
	}
	b.Run("typical", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			Classify(observations[i%len(observations)])
		}
	})
	b.Run("64kB", func(b *testing.B) {
		o := Observation{Origin: events.OriginEvent, Reason: "Failed", Message: `Failed to pull image "a": ` + strings.Repeat("failed to do it: ", 3800)}
		for b.Loop() {
			Classify(o)
		}
	})
}
