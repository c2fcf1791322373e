package flow

import vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

// graph gives the steps that each step depends on.
type graph map[string][]string

func newGraph(steps []vcflow.Flow) graph {
	g := make(graph, len(steps))
	for _, step := range steps {
		g[step.Name] = nil
		if step.DependsOn != nil {
			g[step.Name] = step.DependsOn.Targets
		}
	}
	return g
}

func (g graph) has(step string) bool {
	_, found := g[step]
	return found
}
