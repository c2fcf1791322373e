// Package burst tells a burst of work from a trickle, so that writes that can wait give way to the first and not to the second.
package burst

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A burst is more than allowance pieces of work beyond the steady rate, which is per second.
	steadyRate, allowance = 20, 20
	// lull is how long a burst lasts after its last piece of work.
	lull = 500 * time.Millisecond
)

// Detector is safe for concurrent use.
type Detector struct {
	steady *rate.Limiter
	// until is in Unix nanoseconds.
	until atomic.Int64
}

// NewDetector returns one that has seen no work.
func NewDetector() *Detector { return &Detector{steady: rate.NewLimiter(steadyRate, allowance)} }

// Note counts one piece of work.
func (d *Detector) Note(now time.Time) {
	if !d.steady.AllowN(now, 1) {
		d.until.Store(now.Add(lull).UnixNano())
	}
}

// Active reports whether a burst is going on.
func (d *Detector) Active(now time.Time) bool { return now.UnixNano() < d.until.Load() }
