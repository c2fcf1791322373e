package ordering

import (
	"testing"
	"time"
)

func TestFalseComesBeforeTrue(t *testing.T) {
	got := [...]int{Bools(false, true), Bools(false, false), Bools(true, true), Bools(true, false)}
	if want := [...]int{-1, 0, 0, 1}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheZeroTimeLosesToAnyOther(t *testing.T) {
	none, early, late := time.Time{}, time.Unix(1, 0), time.Unix(2, 0)
	for _, c := range []struct{ a, b, earliest, latest time.Time }{
		{early, late, early, late},
		{late, early, early, late},
		{none, late, late, late},
		{late, none, late, late},
		{none, none, none, none},
	} {
		if earliest, latest := Earliest(c.a, c.b), Latest(c.a, c.b); !earliest.Equal(c.earliest) || !latest.Equal(c.latest) {
			t.Errorf("of %v and %v, the earliest is %v and the latest %v", c.a, c.b, earliest, latest)
		}
	}
}
