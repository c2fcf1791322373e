package quota_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
)

// child is a queue under the root. Amounts are bytes of memory, and 0 is unset.
type child struct {
	weight                                  int32
	demand, capability, deserved, guarantee int64
}

func memory(bytes int64) corev1.ResourceList {
	if bytes == 0 {
		return nil
	}
	return corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(bytes, resource.BinarySI)}
}

func sharesOf(capacity int64, children []child) []int64 {
	tree := quota.NewTree(resources.NewNames())
	tree.SetCapacity(resources.Vector{resources.Memory: capacity})
	queues := make([]*quota.Queue, len(children))
	for i, c := range children {
		name := fmt.Sprint("q", i)
		tree.Set(&scheduling.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: vcscheduling.QueueSpec{
			Weight: c.weight, Capability: memory(c.capability), Deserved: memory(c.deserved), Guarantee: vcscheduling.Guarantee{Resource: memory(c.guarantee)},
		}})
		queues[i] = tree.Join(name)
		tree.Charge(queues[i], quota.Wanted, resources.Vector{resources.Memory: c.demand})
	}
	tree.Settle()
	shares := make([]int64, len(queues))
	for i, q := range queues {
		shares[i] = q.Share().At(resources.Memory)
	}
	return shares
}

func TestShares(t *testing.T) {
	for name, test := range map[string]struct {
		children []child
		want     string
	}{
		"by weight":                          {[]child{{weight: 1, demand: 500}, {weight: 3, demand: 500}}, "[25 75]"},
		"what one does not want goes to all": {[]child{{weight: 8, demand: 10}, {weight: 1, demand: 500}, {weight: 2, demand: 500}}, "[10 30 60]"},
		"a capability caps":                  {[]child{{weight: 9, demand: 500, capability: 20}, {weight: 1, demand: 500}}, "[20 80]"},
		"a guarantee is withheld while idle": {[]child{{guarantee: 30}, {demand: 500}}, "[30 70]"},
		"a guarantee is a floor":             {[]child{{weight: 1, demand: 500, guarantee: 40}, {weight: 9, demand: 500}}, "[40 60]"},
		"a guarantee is not a bonus":         {[]child{{demand: 500, guarantee: 30}, {demand: 500}}, "[50 50]"},
		"deserved comes before weights":      {[]child{{demand: 500, deserved: 70}, {weight: 100, demand: 500}}, "[70 30]"},
		"too much deserved is scaled down":   {[]child{{demand: 500, deserved: 300}, {demand: 500, deserved: 100}}, "[75 25]"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := fmt.Sprint(sharesOf(100, test.children)); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestSharesNeitherExceedNorWasteTheCluster(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		amount := rapid.OneOf(rapid.Int64Range(0, 100), rapid.Int64Range(0, resources.Most))
		capacity := amount.Draw(t, "capacity")
		children := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) child {
			return child{weight: rapid.Int32Range(1, 65535).Draw(t, "weight"), demand: amount.Draw(t, "demand"), capability: amount.Draw(t, "capability"), guarantee: amount.Draw(t, "guarantee")}
		}), 1, 6).Draw(t, "children")
		var given, wanted int64
		for i, share := range sharesOf(capacity, children) {
			c := children[i]
			if c.capability > 0 {
				c.demand = min(c.demand, c.capability)
			}
			most := max(c.demand, c.guarantee)
			if share < 0 || share > most {
				t.Fatalf("queue %d gets %d, and can use %d", i, share, most)
			}
			given, wanted = given+share, wanted+most
		}
		// Each share is rounded down.
		if due := min(capacity, wanted); given > due || given < due-int64(len(children)) {
			t.Fatalf("%d is given out, and %d is due", given, due)
		}
	})
}
