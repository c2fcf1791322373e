package service

import (
	"context"
	"time"
)

// Pause waits, and reports whether ctx is still live.
func Pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
