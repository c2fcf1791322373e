// Package cronspec reads a CronJob's schedule, for admission and the controller alike.
package cronspec

import (
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/review"
)

// Schedule reads a spec's schedule in its time zone, which is UTC if it names none.
func Schedule(spec vcbatch.CronJobSpec) (cron.Schedule, field.ErrorList) {
	var report review.Report
	path := field.NewPath("spec")
	name := ptr.Deref(spec.TimeZone, "UTC")
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || strings.EqualFold(name, "Local") {
		report.Invalid(path.Child("timeZone"), name, "is not a time zone; use a name such as Europe/Paris, or leave it out for UTC")
	}
	// The library would take the zone from there, and panics if no schedule follows it.
	if strings.Contains(spec.Schedule, "TZ") {
		report.Invalid(path.Child("schedule"), spec.Schedule, "names a time zone; put that in spec.timeZone")
		return nil, report.Errors
	}
	schedule, err := cron.ParseStandard(spec.Schedule)
	if err != nil {
		report.Invalid(path.Child("schedule"), spec.Schedule, `%v; write five fields such as "0 2 * * *", or a word such as @hourly`, err)
	}
	if len(report.Errors) > 0 {
		return nil, report.Errors
	}
	if calendar, ok := schedule.(*cron.SpecSchedule); ok {
		calendar.Location = zone
	}
	return schedule, nil
}
