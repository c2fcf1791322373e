package fit

import (
	"cmp"
	"slices"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

// Policy says which pods may be displaced: evicted by a preemption, or waited for by a reservation.
type Policy interface {
	// PodsUnder returns the pods of a queue and of the queues below it, or of every queue for nil.
	PodsUnder(*quota.Queue) []*cluster.Pod
	// Victims returns the ways to remove a pod that is on a node: alone, with its gang, or none.
	Victims(*cluster.Pod) []Victim
	// Allows reports whether a victim may go in addition to the pods that are counted as gone.
	// lacking holds the resources that are short. It is zero if only a rule, such as a host port, is in the way.
	Allows(v Victim, lacking resources.Vector) bool
	// Count is told of each pod when it is counted as gone (1), and when it no longer is (-1).
	Count(pod *cluster.Pod, change int)
}

// Victim is pods that go together: one pod, or all of a gang.
type Victim struct {
	Pods []*cluster.Pod
	// Queue is the one that the pods are charged to.
	Queue *quota.Queue
	Cost  Cost
}

// Cost is what it costs to remove some pods. Costs are compared field by field.
type Cost struct {
	Rank Rank
	// WholeGang is set if a gang loses all its pods.
	WholeGang bool
	Pods      int
}

// Rank is a policy's own measure of a victim. Lower ranks go first.
type Rank [4]int64

func (a Cost) compare(b Cost) int {
	return cmp.Or(slices.Compare(a.Rank[:], b.Rank[:]), ordering.Bools(a.WholeGang, b.WholeGang), cmp.Compare(a.Pods, b.Pods))
}

// CostOf returns the cost of several victims. Its rank is the highest of theirs.
func CostOf(victims []Victim) Cost {
	var total Cost
	for _, v := range victims {
		if total.Pods == 0 || slices.Compare(v.Cost.Rank[:], total.Rank[:]) > 0 {
			total.Rank = v.Cost.Rank
		}
		total.WholeGang, total.Pods = total.WholeGang || v.Cost.WholeGang, total.Pods+v.Cost.Pods
	}
	return total
}

// Frees returns what the victim takes of one node, or of all nodes for nil.
func (v Victim) Frees(n *cluster.Node) resources.Vector {
	var taken resources.Vector
	for _, pod := range v.Pods {
		if n == nil || pod.Node == n {
			taken.Add(pod.Request)
		}
	}
	return taken
}

// remaining returns the victim without the pods that count as gone already.
func (v Victim) remaining() Victim {
	v.Pods = slices.DeleteFunc(slices.Clone(v.Pods), func(pod *cluster.Pod) bool { return pod.Displaced })
	v.Cost.Pods = len(v.Pods)
	return v
}

// withVictim adds a victim to a list. A victim that ends a gang absorbs the
// gang's earlier victims, so that sparing any victim never leaves half a gang.
func withVictim(victims []Victim, v Victim) []Victim {
	if v.Cost.WholeGang {
		victims = slices.DeleteFunc(victims, func(earlier Victim) bool {
			same := earlier.Pods[0].GangID == v.Pods[0].GangID
			if same {
				v.Pods = slices.Concat(v.Pods, earlier.Pods)
			}
			return same
		})
		v.Cost.Pods = len(v.Pods)
	}
	return append(victims, v)
}

// coverage adds up, for each resource that is lacking, the part of it that is freed.
func coverage(freed, lacking resources.Vector) (sum float64) {
	for id, amount := range lacking {
		if amount > 0 {
			sum += float64(min(freed.At(id), amount)) / float64(amount)
		}
	}
	return sum
}
