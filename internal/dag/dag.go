// Package dag checks dependency graphs: the tasks of a Job and the steps of a JobFlow.
package dag

import (
	"fmt"
	"slices"
	"strings"
)

// Node is a name and the names that it depends on.
type Node struct {
	Name      string
	DependsOn []string
}

// Cycle is a list of nodes, each of which depends on the next, and the last on the first.
type Cycle struct {
	// Start is the position of the first node in the graph.
	Start int
	Names []string
}

// String spells the cycle out as "a -> b -> a". The middle of a long one is left out.
func (c Cycle) String() string {
	const ends = 15
	names := append(slices.Clone(c.Names), c.Names[0])
	if hidden := len(names) - 2*ends; hidden > 1 {
		names = slices.Concat(names[:ends], []string{fmt.Sprintf("(%d more)", hidden)}, names[len(names)-ends:])
	}
	return strings.Join(names, " -> ")
}

// Cycles returns cycles that share no node, and at least one if the graph has any.
// Dependencies on unknown names are skipped. It takes linear time.
func Cycles(nodes []Node) []Cycle {
	s := search{nodes: nodes, position: make(map[string]int, len(nodes)), depth: make([]int, len(nodes))}
	for i, node := range slices.Backward(nodes) {
		s.position[node.Name] = i
	}
	for i := range nodes {
		if s.depth[i] == unvisited {
			s.visit(i)
		}
	}
	return s.cycles
}

// The values of search.depth for a node that is not on the path.
const (
	unvisited = 0
	finished  = -1
)

type search struct {
	nodes    []Node
	position map[string]int
	path     []string
	depth    []int // of each node on the path, from 1
	reported int   // the depth down to which the path is part of, or leads to, a reported cycle
	cycles   []Cycle
}

func (s *search) visit(i int) {
	s.path = append(s.path, s.nodes[i].Name)
	s.depth[i] = len(s.path)
	for _, name := range s.nodes[i].DependsOn {
		next, known := s.position[name]
		switch {
		case !known:
		case s.depth[next] == unvisited:
			s.visit(next)
		case s.depth[next] > s.reported:
			s.cycles = append(s.cycles, Cycle{Start: next, Names: slices.Clone(s.path[s.depth[next]-1:])})
			s.reported = len(s.path)
		}
	}
	s.depth[i] = finished
	s.path = s.path[:len(s.path)-1]
	s.reported = min(s.reported, len(s.path))
}
