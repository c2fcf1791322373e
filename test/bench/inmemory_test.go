package bench

import (
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/basalt-sh/basalt/test/harness"
)

var reportedRate = regexp.MustCompile(`([0-9.]+) (?:pods|signals)/s`)

// packageRate runs one benchmark of another package, and returns the rate that it reports.
func packageRate(pkg, benchmark string) func(*testing.B) float64 {
	return func(b *testing.B) float64 {
		command := exec.CommandContext(b.Context(), "go", "test", "-vet=off", "-run=^$", "-bench="+benchmark, pkg)
		command.Dir = harness.RepoPath()
		output, err := command.CombinedOutput()
		match := reportedRate.FindSubmatch(output)
		if err != nil || match == nil {
			b.Fatalf("%s reported no rate: %v\n%s", benchmark, err, output)
		}
		rate, err := strconv.ParseFloat(string(match[1]), 64)
		if err != nil {
			b.Fatal(err)
		}
		return rate
	}
}

func (r *report) inMemory(b *testing.B) {
	plan := func(name, benchmark string) float64 {
		return measure(b, name, packageRate("./services/scheduler/plan", benchmark))
	}
	small, large := plan("500-nodes", "MixedShapes/nodes=500$"), plan("5000-nodes", "MixedShapes/nodes=5000$")
	r.add(row{work: "Planner alone, mixed shapes, 5,000 nodes", unit: "pods/s", basalt: large, goal: atLeast(200, r.kubeScheduler, "kube-scheduler's binding")})
	r.add(row{work: "The same on 500 nodes", unit: "pods/s", basalt: small, goal: atMost(2, large, "the rate on 5,000")})
	r.note("A pod's end and the placement that follows: %.0f a second with 100 gangs waiting, %.0f with 10,000.",
		plan("100-waiting", "WaitingGangs/waiting=100$"), plan("10000-waiting", "WaitingGangs/waiting=10000$"))
	signals := measure(b, "signals", packageRate("./services/eventwatch", "ClassifyAndPublish"))
	r.add(row{work: "Classify and publish alone", unit: "signals/s", basalt: signals, goal: atLeast(1, 20_000, "20,000")})
}
