package service

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	minHeadroom   = 32 << 20
	minGCPercent  = 35
	maxGCPercent  = 400
	headroomCheck = time.Second
)

// paceCollector lets a small heap grow by a fixed amount and a large one by a third, unless GOGC is set.
// The default, doubling, collects an idle service's heap all the time and wastes hundreds of MiB on a full cache.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for current := 0; ; {
		metrics.Read(live)
		if percent := int(min(max(100*minHeadroom/max(live[0].Value.Uint64(), 1), minGCPercent), maxGCPercent)); percent != current {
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
