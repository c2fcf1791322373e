package plan

import (
	"cmp"
	"slices"

	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

// victim is pods that go together: one pod, or all of a gang.
type victim struct {
	pods  []*pod
	price price
}

// price is what it costs to be rid of some pods. It is compared field by field.
type price struct {
	whole bool
	// grade is the policy's own measure.
	grade [3]int64
	pods  int
}

func (a price) compare(b price) int {
	return cmp.Or(compareFlags(a.whole, b.whole), slices.Compare(a.grade[:], b.grade[:]), cmp.Compare(a.pods, b.pods))
}

func (a price) plus(b price) price {
	if a.pods == 0 || slices.Compare(b.grade[:], a.grade[:]) > 0 {
		a.grade = b.grade
	}
	a.whole, a.pods = a.whole || b.whole, a.pods+b.pods
	return a
}

func priceOf(victims []victim) price {
	var total price
	for _, v := range victims {
		total = total.plus(v.price)
	}
	return total
}

// covers adds up the part of each lacking resource that is freed.
func covers(freed, lacking resources.Vector) (sum float64) {
	for id, amount := range lacking {
		if amount > 0 {
			sum += float64(min(freed.At(id), amount)) / float64(amount)
		}
	}
	return sum
}

// on returns what the victim takes of a node or, if that is nil, of all.
func (v victim) on(n *node) resources.Vector {
	var taken resources.Vector
	for _, m := range v.pods {
		if n == nil || m.node == n {
			taken.Add(m.request)
		}
	}
	return taken
}

func (v victim) unmarked() victim {
	v.pods = keep(v.pods, func(m *pod) bool { return !m.marked })
	v.price.pods = len(v.pods)
	return v
}

// merged adds a victim to a list. One that ends a gang takes in the gang's
// earlier victims, so that sparing any victim never leaves half a gang.
func merged(victims []victim, v victim) []victim {
	if v.price.whole {
		victims = slices.DeleteFunc(victims, func(earlier victim) bool {
			same := earlier.pods[0].gang == v.pods[0].gang
			if same {
				v.pods = slices.Concat(v.pods, earlier.pods)
			}
			return same
		})
		v.price.pods = len(v.pods)
	}
	return append(victims, v)
}
