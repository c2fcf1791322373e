package burst_test

import (
	"testing"
	"time"

	"github.com/basalt-sh/basalt/internal/burst"
)

func TestOnlyABurstCounts(t *testing.T) {
	for _, test := range []struct {
		name       string
		pieces     int
		gap, after time.Duration
		want       bool
	}{
		{name: "nothing"},
		{name: "a small gang", pieces: 16},
		{name: "a trickle that never stops", pieces: 10_000, gap: 100 * time.Millisecond},
		{name: "a large gang", pieces: 50, want: true},
		{name: "a flood", pieces: 1000, gap: 10 * time.Millisecond, after: 400 * time.Millisecond, want: true},
		{name: "a flood that has ended", pieces: 1000, gap: 10 * time.Millisecond, after: time.Second},
	} {
		t.Run(test.name, func(t *testing.T) {
			detector, now := burst.NewDetector(), time.Unix(1_800_000_000, 0)
			for range test.pieces {
				now = now.Add(test.gap)
				detector.Note(now)
			}
			if got := detector.Active(now.Add(test.after)); got != test.want {
				t.Errorf("Active is %t, want %t", got, test.want)
			}
		})
	}
}
