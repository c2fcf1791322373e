package cron

import (
	"time"

	robfig "github.com/robfig/cron/v3"
)

// latestRun returns the last scheduled time in (after, now], or zero if there is none.
// Its cost does not grow with the number of runs that were missed.
func latestRun(schedule robfig.Schedule, after, now time.Time) time.Time {
	if every, ok := schedule.(robfig.ConstantDelaySchedule); ok {
		if periods := now.Sub(after) / every.Delay; periods > 0 {
			return after.Add(periods * every.Delay)
		}
		return time.Time{}
	}
	runsAfter := func(t time.Time) bool {
		next := schedule.Next(t)
		return !next.IsZero() && !next.After(now)
	}
	if !runsAfter(after) {
		return time.Time{}
	}
	// A run follows low, and none follows high.
	low, high := after, now
	for high.Sub(low) > time.Second {
		if middle := low.Add(high.Sub(low) / 2); runsAfter(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return schedule.Next(low)
}
