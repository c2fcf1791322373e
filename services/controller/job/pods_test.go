package job

import (
	"errors"
	"testing"

	"github.com/basalt-sh/basalt/internal/panics"
)

func TestAPanicInOneWriteFailsThePassAndFreesItsSlot(t *testing.T) {
	p := &pass{reconciler: &reconciler{writes: make(chan struct{}, 1)}}
	done, err := p.inParallel(2, func(i int) error {
		if i == 1 {
			panic("a bug")
		}
		return nil
	})
	if !done[0] || done[1] || !errors.As(err, new(*panics.Error)) || len(p.writes) != 0 {
		t.Errorf("got %v and %v, with %d slots taken", done, err, len(p.writes))
	}
}
