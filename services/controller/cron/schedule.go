package cron

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	robfig "github.com/robfig/cron/v3"
	"k8s.io/utils/ptr"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
)

// parseSchedule reads a spec's schedule in its time zone, which is UTC if it names none.
func parseSchedule(spec vcbatch.CronJobSpec) (robfig.Schedule, error) {
	if strings.Contains(spec.Schedule, "TZ") {
		return nil, errors.New("spec.schedule: it names a time zone; put that in spec.timeZone")
	}
	name := ptr.Deref(spec.TimeZone, "UTC")
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("spec.timeZone: %q is not a time zone; use a name such as Europe/Paris", name)
	}
	schedule, err := robfig.ParseStandard(spec.Schedule)
	if err != nil {
		return nil, fmt.Errorf(`spec.schedule: %w; write five fields such as "0 2 * * *"`, err)
	}
	if calendar, ok := schedule.(*robfig.SpecSchedule); ok {
		calendar.Location = zone
	}
	return schedule, nil
}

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
