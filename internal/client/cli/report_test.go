package cli

import (
	"testing"
	"time"
)

func TestACellThatBeginsLikeAFormulaStaysText(t *testing.T) {
	for text, want := range map[string]string{
		"plain": "plain", "a=b": "a=b", "": "", "=1+1": "'=1+1", "+x": "'+x", "-x": "'-x", "@x": "'@x", "\t=x": "' =x", "\r=x": `\x0d=x`, "a;=1": "a;'=1", "＝1": "'＝1",
	} {
		if got := spreadsheetText(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestPastTime(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Time{
		"": {}, "90m": now.Add(-90 * time.Minute), "7d": now.AddDate(0, 0, -7),
		"2026-03-01": time.Date(2026, 3, 1, 0, 0, 0, 0, time.Local), "2026-03-01T09:00:00Z": time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC),
	} {
		if got, err := pastTime("--since", text, now); err != nil || !got.Equal(want) {
			t.Errorf("%q is %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"7", "-1h", "-7d", "tuesday", "99999999999d"} {
		if got, err := pastTime("--since", text, now); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}
