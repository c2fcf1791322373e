package diagnosis

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/basalt-sh/basalt/pkg/events"
)

// FuzzSignals classifies a text and sends it as a signal. It also reads the text as an event from the bus.
func FuzzSignals(f *testing.F) {
	for _, e := range readExamples(f) {
		f.Add(string(e.Origin), e.Reason, e.plain().Message)
	}
	f.Add("event", "Failed", strings.Repeat(`caused "a \"b `, 500))
	for _, noun := range events.Nouns() {
		for _, data := range []string{"null", `{"object":{"namespace":"a","name":"b.*"},"labels":{"a":"b"},"since":"2026-03-01T09:00:00+01:00","count":2}`} {
			f.Add("", "", `{"specversion":"1.0","id":"1","source":"/x","type":"sh.basalt.`+string(noun)+`.failed.v1",`+
				`"time":"2026-03-01T09:00:00Z","sequence":"07","traceparent":"00-1-2-01","data":`+data+`}`)
		}
	}

	f.Fuzz(func(t *testing.T, origin, reason, message string) {
		finding := checkClassification(t, Observation{Origin: events.Origin(origin), Reason: reason, Message: message})
		checkSignalArrives(t, finding)
		if event, err := events.Decode([]byte(message)); err == nil {
			checkEventCanBePassedOn(t, event)
		}
	})
}

func checkClassification(t *testing.T, o Observation) Finding {
	got := Classify(o)
	if !Known(got.Cause) || got.Class != Lookup(got.Cause).Class {
		t.Fatalf("got %s of class %s", got.Cause, got.Class)
	}
	if text := toProse(o.Message); len(text) > 6*len(o.Message)+8 {
		t.Fatalf("%d bytes are read as %d", len(o.Message), len(text))
	}
	// Whatever text a user puts in an image reference, the kubelet quotes it.
	pull := Observation{Origin: events.OriginEvent, Reason: "Failed", Message: "Failed to pull image " + strconv.Quote(o.Message) + ": unexpected EOF"}
	if cause := Classify(pull).Cause; cause != ImageRegistryUnavailable {
		t.Fatalf("got %s for %s", cause, pull.Message)
	}
	// A program writes its own termination message, and must not earn a free restart by it.
	exit := Observation{Origin: events.OriginTerminated, Reason: "Error", Message: o.Message, ExitCode: new(int32(1))}
	if f := Classify(exit); f.Class == events.Disruption || f.Class == events.Benign {
		t.Fatalf("a termination message has given %s", f.Cause)
	}
	return got
}

func checkSignalArrives(t *testing.T, f Finding) {
	// JSON replaces each byte that is not UTF-8, as this conversion does.
	want := events.Signal{Cause: string(f.Cause), Class: f.Class, Message: string([]rune(f.Message)), Object: events.ObjectRef{Namespace: "a", Name: "b"}}
	sent := want
	sent.Message = f.Message
	encoded, err := events.Event{ID: "1", Source: "/x", Time: time.Unix(1, 0), Verb: events.Verb(f.Class), Data: &sent}.Encode()
	if err != nil {
		t.Fatal(err)
	}
	if received, err := events.Decode(encoded); err != nil || *received.Data.(*events.Signal) != want {
		t.Fatalf("%s arrives as %+v, %v", encoded, received.Data, err)
	}
}

// oneSubject has no wildcard, no space and no further token.
var oneSubject = regexp.MustCompile(`^basalt\.v1(\.[^.*>[:^graph:]]+){4}$`)

func checkEventCanBePassedOn(t *testing.T, first events.Event) {
	if subject := first.Subject(); subject != events.HeartbeatSubject && !oneSubject.MatchString(subject) {
		t.Fatalf("the subject is %q", subject)
	}
	encoded, err := first.Encode()
	if err != nil {
		return
	}
	second, err := events.Decode(encoded)
	if err != nil {
		t.Fatalf("%s does not decode: %v", encoded, err)
	}
	if first.Data.About() != second.Data.About() || first.Subject() != second.Subject() || !first.Time.Equal(second.Time) {
		t.Fatalf("%+v became %+v", first, second)
	}
	before, _ := first.CloudEvent() // Encode has called it.
	if after, err := second.CloudEvent(); err != nil || !bytes.Equal(before.Data(), after.Data()) {
		t.Fatalf("%s became %s, %v", before.Data(), after.Data(), err)
	}
}
