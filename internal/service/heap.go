package service

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	minHeadroom, doubledUpTo   = 32 << 20, 64 << 20
	minGCPercent, maxGCPercent = 35, 400
	headroomCheck              = time.Second
)

// paceCollector lets a small heap grow by a fixed amount, a middling one double, and a large one grow by a third, unless GOGC is set.
// Always doubling, the default, collects an idle service's heap all the time and wastes hundreds of MiB on a full cache.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for current := 0; ; {
		metrics.Read(live)
		heap := max(live[0].Value.Uint64(), 1)
		headroom := min(max(heap, minHeadroom), doubledUpTo)
		if percent := int(min(max(100*headroom/heap, minGCPercent), maxGCPercent)); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(headroomCheck):
		}
	}
}
