package events_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/basalt-sh/basalt/pkg/events"
)

func TestAnyNameIsOneSubjectToken(t *testing.T) {
	for name, want := range map[string]string{
		"train":       "basalt.v1.job.rejected.team.train",
		"v1.2":        "basalt.v1.job.rejected.team.v1_2",
		"":            "basalt.v1.job.rejected.team._",
		"a b\r\n>*.é": "basalt.v1.job.rejected.team.a_b______",
	} {
		if got := jobEvent(events.Rejected, name).Subject(); got != want {
			t.Errorf("subject of %q is %q, want %q", name, got, want)
		}
	}
}

// Whatever decodes must say the same once it has been encoded again.
func FuzzDecode(f *testing.F) {
	valid, err := jobEvent(events.Started, "a").Encode()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(valid)
	f.Add([]byte(`{"specversion":"1.0","id":"1","source":"/x","type":"sh.basalt.signal.benign.v1","data":null}`))
	f.Fuzz(func(t *testing.T, message []byte) {
		first, err := events.Decode(message)
		if err != nil {
			return
		}
		encoded, err := first.Encode()
		if err != nil {
			return
		}
		second, err := events.Decode(encoded)
		if err != nil {
			t.Fatalf("%s does not decode: %v", encoded, err)
		}
		if diff := cmp.Diff(first.Data.About(), second.Data.About()); diff != "" || first.Subject() != second.Subject() {
			t.Errorf("%s became %s\n%s", first.Subject(), second.Subject(), diff)
		}
	})
}
