package fit

import (
	"cmp"
	"slices"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

// Demand is a set of pods to place together.
type Demand struct {
	// Members are the first choice. One stand-in may appear many times.
	Members []*cluster.Pod
	// Spare pods can take the place of members that do not fit.
	Spare []*cluster.Pod
	// Tasks says how many pods of certain tasks are needed, and AnyTask how many more of any task.
	Tasks   []TaskCount
	AnyTask int
	// Need is the most that the members will take, and Unsure the part of it that they may not. Traits is the union of theirs.
	Need, Unsure resources.Vector
	Traits       rules.Traits
	// Layout is nil if the members may lie anywhere in the network.
	Layout *Layout
}

// TaskCount is a number of pods of one task.
type TaskCount struct {
	Task  string
	Count int
}

// Add adds count copies of a pod to the members.
func (d *Demand) Add(pod *cluster.Pod, count int) {
	if count == 0 {
		return
	}
	for range count {
		d.Members = append(d.Members, pod)
	}
	d.Need.AddTimes(pod.MostRequest(), count)
	d.Unsure.AddTimes(pod.Unsure, count)
	d.Traits |= pod.Traits
}

// irreplaceable returns the members that no spare pod of another shape could replace.
func (d *Demand) irreplaceable() []*cluster.Pod {
	if len(d.Spare) == 0 {
		return d.Members
	}
	type kind struct {
		task  string
		shape *cluster.Shape
	}
	spares := map[kind]bool{}
	for _, pod := range d.Spare {
		spares[kind{pod.Task, pod.Shape}] = true
	}
	return slices.DeleteFunc(slices.Clone(d.Members), func(pod *cluster.Pod) bool {
		for spare := range spares {
			if spare.shape != pod.Shape && (d.AnyTask > 0 || spare.task == pod.Task) {
				return true
			}
		}
		return false
	})
}

// uniform reports whether the order of the members can make no difference.
func (d *Demand) uniform() bool {
	return d.Traits == 0 && !slices.ContainsFunc(d.Members, func(pod *cluster.Pod) bool { return pod.Shape != d.Members[0].Shape })
}

// hardestFirst returns the members in the order in which to place them.
func (p *Placer) hardestFirst(r Request) []*cluster.Pod {
	if r.uniform() {
		return r.Members
	}
	type difficulty struct {
		pod   *cluster.Pod
		nodes int
		bytes int64
		size  float64
	}
	list := make([]difficulty, len(r.Members))
	for i, pod := range r.Members {
		list[i] = difficulty{pod: pod, nodes: p.Cluster.Allowed(pod.Shape, r.Domain).Len(), size: pod.Request.Fraction(p.Cluster.Allocatable())}
		if pod.Traits.Has(rules.Volumes) {
			for _, claim := range p.Rules.UnboundClaims(pod.Object) {
				list[i].bytes = max(list[i].bytes, claim.Bytes)
			}
		}
	}
	slices.SortStableFunc(list, func(a, b difficulty) int {
		x, y := a.pod.Traits, b.pod.Traits
		return cmp.Or(
			// A pod that must be near others comes after those.
			ordering.Bools(x.Has(rules.Affinity), y.Has(rules.Affinity)),
			cmp.Compare(b.bytes, a.bytes),
			cmp.Compare(a.nodes, b.nodes),
			ordering.Bools(y&^rules.Preferences != 0, x&^rules.Preferences != 0),
			cmp.Compare(b.size, a.size),
		)
	})
	ordered := make([]*cluster.Pod, len(list))
	for i := range list {
		ordered[i] = list[i].pod
	}
	return ordered
}
