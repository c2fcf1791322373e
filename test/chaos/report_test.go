package chaos

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/test/chaos/checker"
)

// journal notes what the test does to the cluster, at once, so that it outlives a test that is killed.
func (r *round) journal(format string, args ...any) {
	r.faultLog.Printf(format, args...)
}

// result is what a round has found.
type result struct {
	history    checker.History
	violations []checker.Violation
	compared   checker.Comparison
	took       time.Duration
}

// summarize prints the rows of the table in docs/reliability.md, and then what the round has exercised.
func (r *round) summarize(found result) {
	history, coverage := found.history, checker.Cover(found.history, r.rules)
	var events int64
	for _, kind := range []string{checker.KindJob, checker.KindFlow} {
		for _, last := range history.Latest(kind) {
			events += last.Sequence
		}
	}
	var changes, faults int
	for _, change := range history.Changes {
		if change.Kind != checker.KindLease {
			changes++
		}
	}
	var details strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.injected)) {
		faults += r.injected[name]
		fmt.Fprintf(&details, "%6d × %s\n", r.injected[name], name)
	}
	for _, feature := range checker.Features() {
		fmt.Fprintf(&details, "%6d %s\n", coverage[feature], feature)
	}
	compared := found.compared
	fmt.Fprintf(&details, "%6d and %d connections to the two admission replicas\n", r.balancer.served[0].Load(), r.balancer.served[1].Load())
	fmt.Fprintf(&details, "%6.0f CPU-seconds in history, where the pods allow %.0f to %.0f, and the outcomes of %d batch/v1 Jobs\n",
		compared.Recorded, compared.Least, compared.Most, compared.Foreign)

	var table strings.Builder
	for _, row := range []struct {
		name   string
		figure any
	}{
		{"Time", found.took.Round(time.Second)},
		{"Jobs", len(history.Latest(checker.KindJob))},
		{"`batch/v1` Jobs", len(history.Latest(checker.KindBatchJob))},
		{"Flows", len(history.Latest(checker.KindFlow))},
		{"Pods", len(history.Latest(checker.KindPod))},
		{"Pods preempted", coverage[checker.Preemption]},
		{"Hard gangs", coverage[checker.HardGang]},
		{"Stalls acted on", coverage[checker.StallRestart] + coverage[checker.StallFailure]},
		{"Faults", faults},
		{"Requests spoiled", r.proxy.spoiled.Load()},
		{"Guaranteed events", events},
		{"Changes checked", changes},
		{"Gaps in the record", len(history.Gaps)},
		{"Jobs in history: exact, within bounds, not seen whole", fmt.Sprintf("%d, %d, %d", compared.Exact, compared.Bounded, compared.Unseen)},
		{"Violations", len(found.violations)},
	} {
		fmt.Fprintf(&table, "| %s | %v |\n", row.name, row.figure)
	}
	r.T.Logf("the figures:\n%s\n%s", &table, &details)
}

// keep writes all that the checker judges beside the services' logs, which outlive a failed round.
func (r *round) keep() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	history := r.recorder.History()
	keepLines(r, "changes", history.Changes)
	keepLines(r, "gaps", history.Gaps)
	keepLines(r, "events", r.events)
	keepLines(r, "rules", []checker.Rules{r.rules})
}

func keepLines[T any](r *round, name string, values []T) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, value := range values {
		r.Must(encoder.Encode(value))
	}
	r.Must(layout.WriteFile(r.Dir.Log(name), lines.Bytes()))
}
