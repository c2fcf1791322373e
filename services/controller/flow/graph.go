package flow

import (
	"errors"
	"fmt"

	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	"github.com/basalt-sh/basalt/internal/dag"
)

// graph gives the steps that each step depends on.
type graph map[string][]string

// newGraph reads the steps of a spec. With an error, which admission
// would have given had it been there, the graph is still fit to look steps up in.
func newGraph(steps []vcflow.Flow) (graph, error) {
	g := make(graph, len(steps))
	var repeated error
	for i, step := range steps {
		if g.has(step.Name) {
			repeated = fmt.Errorf("spec.flows[%d].name: %q is repeated; a flow can use a template once", i, step.Name)
		}
		g[step.Name] = nil
		if step.DependsOn != nil {
			g[step.Name] = step.DependsOn.Targets
		}
	}
	if repeated != nil {
		return g, repeated
	}
	return g, g.check(steps)
}

func (g graph) has(step string) bool {
	_, found := g[step]
	return found
}

func (g graph) check(steps []vcflow.Flow) error {
	if len(steps) == 0 {
		return errors.New("spec.flows: there are no steps; add one")
	}
	nodes := make([]dag.Node, len(steps))
	for i, step := range steps {
		nodes[i] = dag.Node{Name: step.Name, DependsOn: g[step.Name]}
		for _, target := range g[step.Name] {
			if !g.has(target) {
				return fmt.Errorf("spec.flows[%d].dependsOn.targets: %q is not a step of this flow; add it or remove the target", i, target)
			}
		}
	}
	if cycles := dag.Cycles(nodes); len(cycles) > 0 {
		return fmt.Errorf("spec.flows[%d].dependsOn.targets: the steps form a cycle, %s; remove one of its dependencies", cycles[0].Start, cycles[0])
	}
	return nil
}
