package events_test

import (
	"testing"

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
