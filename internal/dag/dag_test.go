package dag_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/basalt-sh/basalt/internal/dag"
)

// acyclic peels off nodes whose dependencies are all done, which is slow but plainly right.
func acyclic(nodes []dag.Node) bool {
	done := map[string]bool{}
	for range nodes {
		for _, node := range nodes {
			if !slices.ContainsFunc(node.DependsOn, func(name string) bool { return !done[name] }) {
				done[node.Name] = true
			}
		}
	}
	return len(done) == len(nodes)
}

func TestCyclesAreRealDisjointAndNeverMissed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := make([]dag.Node, rapid.IntRange(1, 8).Draw(t, "size"))
		name := rapid.Map(rapid.IntRange(0, len(nodes)-1), strconv.Itoa)
		dependencies := map[string][]string{}
		for i := range nodes {
			nodes[i] = dag.Node{Name: strconv.Itoa(i), DependsOn: rapid.SliceOfN(name, 0, 2).Draw(t, "dependsOn")}
			dependencies[nodes[i].Name] = nodes[i].DependsOn
		}
		cycles := dag.Cycles(nodes)
		if acyclic(nodes) != (len(cycles) == 0) {
			t.Fatalf("cycles = %v, but acyclic = %v", cycles, acyclic(nodes))
		}
		seen := map[string]bool{}
		for _, cycle := range cycles {
			for i, name := range cycle.Names {
				next := cycle.Names[(i+1)%len(cycle.Names)]
				if seen[name] || !slices.Contains(dependencies[name], next) || nodes[cycle.Start].Name != cycle.Names[0] {
					t.Fatalf("%v is not a cycle of its own", cycle)
				}
				seen[name] = true
			}
		}
	})
}

func TestALongCycleIsAbridged(t *testing.T) {
	nodes := make([]dag.Node, 1000)
	for i := range nodes {
		nodes[i] = dag.Node{Name: strconv.Itoa(i), DependsOn: []string{strconv.Itoa((i + 1) % len(nodes))}}
	}
	got := dag.Cycles(nodes)[0].String()
	if !strings.HasPrefix(got, "0 -> 1 -> ") || !strings.Contains(got, "14 -> (971 more) -> 986") || !strings.HasSuffix(got, "999 -> 0") {
		t.Errorf("cycle = %s", got)
	}
}
