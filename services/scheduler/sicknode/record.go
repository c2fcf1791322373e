package sicknode

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/basalt-sh/basalt/internal/diagnosis/nodehealth"
	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

const (
	// Window is how long a fault that the kubelet met counts.
	Window = 10 * time.Minute
	// day is how long other failures count, and the most to which a cool-down is doubled.
	day = 24 * time.Hour

	// A record keeps this many failures in all, and this many that one namespace can have made up.
	maxFailures          = 32
	maxClaimsOfNamespace = 3
)

// weight is what the failures from one source are worth.
type weight struct {
	// lasts is how long they count.
	lasts time.Duration
	// claim is set if a workload can make them up. They count once for each namespace, and only
	// if they come from several namespaces whose jobs then ran well elsewhere.
	claim bool
	// lasting is set if they point to a fault that waiting does not mend. They outlive a cool-down, and double the next.
	lasting bool
}

func weightOf(source basalt.FailureSource) weight {
	switch source {
	case basalt.SourceSilence, basalt.SourceReport, basalt.SourceConfirmed:
		return weight{lasts: day, lasting: true}
	case basalt.SourceLog:
		return weight{lasts: day, lasting: true, claim: true}
	case basalt.SourceUnexplained:
		return weight{lasts: time.Hour, claim: true}
	default:
		return weight{lasts: Window}
	}
}

func expiry(f basalt.NodeFailure) time.Time { return f.Time.Add(weightOf(f.Source).lasts) }

func counts(f basalt.NodeFailure) bool { return f.RanElsewhere || !weightOf(f.Source).claim }

// stamp rounds as the API server does, so that a record that is read back compares equal.
func stamp(at time.Time) metav1.Time { return metav1.NewTime(at.Truncate(time.Second)) }

// record is all that is known against one node.
type record struct {
	basalt.NodeRecordStatus
	// uid is that of the Node that the record is about, or empty until that is known.
	uid types.UID
	// stored is what the API server has or is being given, or nil for no object. Read is set once its object has been taken in.
	stored *basalt.NodeRecordStatus
	read   bool
	// applied is what the planner has been told.
	applied bool

	// reports and devices are the faults that are being reported now, the latter by pod.
	reports []nodehealth.Report
	devices map[types.UID]nodehealth.Report

	// suspects are by the pod's UID, and were last asked for at checked.
	suspects map[string]Suspect
	checked  time.Time
}

// add takes a failure in place of an earlier one of the same source and workload. Adding one twice changes nothing.
func (r *record) add(f basalt.NodeFailure) {
	i := slices.IndexFunc(r.Failures, func(known basalt.NodeFailure) bool {
		// Agents that see one fault report it one after another, and may waver.
		return known.Source == f.Source && known.Key == f.Key && (f.Source != basalt.SourceReport || f.Time.Sub(known.Time.Time).Abs() < nodehealth.Before)
	})
	switch {
	case r.isForgiven(f):
		return
	case i < 0:
		r.Failures = append(r.Failures, f)
	case f.Source == basalt.SourceReport:
	case f.Time.After(r.Failures[i].Time.Time) || f.Time.Equal(&r.Failures[i].Time) && f.RanElsewhere:
		r.Failures[i] = f
	}
	slices.SortStableFunc(r.Failures, func(a, b basalt.NodeFailure) int { return a.Time.Compare(b.Time.Time) })
	r.limit(maxClaimsOfNamespace, func(other basalt.NodeFailure) bool {
		return weightOf(other.Source).claim && other.Namespace == f.Namespace
	})
	r.limit(maxFailures, func(basalt.NodeFailure) bool { return true })
}

// limit drops the least telling of some failures, if there are too many.
func (r *record) limit(most int, among func(basalt.NodeFailure) bool) {
	candidates := where(r.Failures, among)
	if len(candidates) <= most {
		return
	}
	least := slices.MinFunc(candidates, func(a, b basalt.NodeFailure) int {
		return cmp.Or(ordering.Bools(counts(a), counts(b)), expiry(a).Compare(expiry(b)))
	})
	i := slices.Index(r.Failures, least)
	r.Failures = slices.Delete(r.Failures, i, i+1)
}

func (r *record) isForgiven(f basalt.NodeFailure) bool {
	return r.ClearedAt != nil && !f.Time.After(r.ClearedAt.Time)
}

// decay drops what no longer counts, and what happened to an earlier node of the same name.
func (r *record) decay(created, now time.Time) {
	r.Failures = slices.DeleteFunc(r.Failures, func(f basalt.NodeFailure) bool {
		served := r.Cooldown != nil && !r.isCoolingDown(now) && !weightOf(f.Source).lasting && f.Time.Before(&r.Cooldown.End)
		return served || !now.Before(expiry(f)) || f.Time.Time.Before(created) || r.isForgiven(f)
	})
	if r.Cooldown != nil && !now.Before(r.Cooldown.End.Add(day)) {
		r.Cooldown = nil
	}
	if r.ClearedAt != nil && !now.Before(r.ClearedAt.Add(day)) {
		r.ClearedAt = nil
	}
}

// nextChange returns when time alone changes the record, or zero if it never does.
func (r *record) nextChange(now time.Time) (next time.Time) {
	for _, f := range r.Failures {
		next = ordering.Earliest(next, expiry(f))
	}
	if r.isCoolingDown(now) {
		next = ordering.Earliest(next, r.Cooldown.End.Time)
	} else if r.Cooldown != nil {
		next = ordering.Earliest(next, r.Cooldown.End.Add(day))
	}
	if r.ClearedAt != nil {
		next = ordering.Earliest(next, r.ClearedAt.Add(day))
	}
	return next
}

func (r *record) isCoolingDown(now time.Time) bool {
	return r.Cooldown != nil && now.Before(r.Cooldown.End.Time)
}

// standingReport returns a fault that is being reported now.
func (r *record) standingReport() (nodehealth.Report, bool) {
	if len(r.reports) > 0 {
		return r.reports[0], true
	}
	if len(r.devices) > 0 {
		return r.devices[slices.Min(slices.Collect(maps.Keys(r.devices)))], true
	}
	return nodehealth.Report{}, false
}

// isBlank reports whether there is nothing to store.
func (r *record) isBlank() bool {
	return r.State == "" && r.Cooldown == nil && r.ClearedAt == nil
}

// score counts the independent sources among failures: workloads, reports and, for claims, namespaces.
func score(failures []basalt.NodeFailure) (sources int) {
	workloads, namespaces := map[string]bool{}, map[string]bool{}
	for _, f := range failures {
		if f.Source == basalt.SourceReport {
			sources++
		} else if !weightOf(f.Source).claim {
			workloads[f.Key] = true
		}
	}
	for _, f := range failures {
		if weightOf(f.Source).claim && f.RanElsewhere && !workloads[f.Key] {
			namespaces[f.Namespace] = true
		}
	}
	if len(namespaces) < 2 {
		clear(namespaces)
	}
	return sources + len(workloads) + len(namespaces)
}

// commonest returns the cause of most of the failures, of which there must be some.
func commonest(failures []basalt.NodeFailure) string {
	causes := map[string]int{}
	for _, f := range failures {
		causes[f.Cause]++
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(causes)), func(a, b string) int { return cmp.Compare(causes[a], causes[b]) })
}

func where(failures []basalt.NodeFailure, wanted func(basalt.NodeFailure) bool) []basalt.NodeFailure {
	return slices.DeleteFunc(slices.Clone(failures), func(f basalt.NodeFailure) bool { return !wanted(f) })
}

func from(source basalt.FailureSource) func(basalt.NodeFailure) bool {
	return func(f basalt.NodeFailure) bool { return f.Source == source }
}
