package explain

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/podstate"
	"github.com/basalt-sh/basalt/internal/queuepolicy"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// aheadNamed is how many of the gangs ahead are named.
const aheadNamed = 5

// Place is where a gang stands among those that wait for their turn in its queue.
type Place struct {
	// Position counts from 1. If Beyond is set, it is the last that the queue lists, and the gang is further back.
	Position int  `json:"position"`
	Beyond   bool `json:"beyond,omitempty"`
	Total    int  `json:"total"`
	// Ahead names the first of the gangs ahead that the user may see, and counts the others.
	Ahead string `json:"ahead,omitempty"`
	// Start is when the gang should get its nodes. If that is not known, Unknown says why.
	Start   time.Time `json:"start,omitzero"`
	Unknown string    `json:"unknown,omitempty"`
}

// Number gives "3", or ">1000" for a gang beyond those that are listed.
func (p *Place) Number() string {
	if p.Beyond {
		return fmt.Sprint(">", p.Position)
	}
	return fmt.Sprint(p.Position)
}

// Order looks up gangs in the order that the scheduler has written on a queue. The zero Order holds none.
type Order struct {
	*scheduling.WaitingOrder
	index map[string]int
	// priorities are those of the queues from the root down to this one.
	priorities []int32
}

// OrderOf returns the order of a queue.
func OrderOf(queue *scheduling.Queue) Order {
	o := Order{WaitingOrder: queue.Status.Waiting}
	if o.WaitingOrder != nil {
		o.index = make(map[string]int, len(o.Gangs))
		for i, gang := range o.Gangs {
			o.index[gang.ID] = i
		}
	}
	return o
}

// Orders returns the order of each queue, by name.
func Orders(queues []scheduling.Queue) map[string]Order {
	orders := make(map[string]Order, len(queues))
	byName := make(map[string]*scheduling.Queue, len(queues))
	for i := range queues {
		byName[queues[i].Name] = &queues[i]
	}
	for name, queue := range byName {
		order := OrderOf(queue)
		for _, above := range slices.Backward(queuepolicy.Lineage(name, func(name string) *scheduling.Queue { return byName[name] })) {
			if above != RootQueue {
				order.priorities = append(order.priorities, byName[above].Spec.Priority)
			}
		}
		orders[name] = order
	}
	return orders
}

// comparePriority puts first the queue that is served first whatever the two have used.
func (o Order) comparePriority(other Order) int {
	at := func(priorities []int32, depth int) int32 {
		if depth < len(priorities) {
			return priorities[depth]
		}
		return 0
	}
	for depth := range max(len(o.priorities), len(other.priorities)) {
		if order := cmp.Compare(at(other.priorities, depth), at(o.priorities, depth)); order != 0 {
			return order
		}
	}
	return 0
}

// PlaceOfJob returns the place of a Job, or nil if it has none. The order can be a moment behind the Job, whose own summary decides whether it waits.
func (o Order) PlaceOfJob(uid types.UID, phase string, causes []string) *Place {
	queued := slices.ContainsFunc(causes, scheduling.HasPlace)
	if !queued && phase != string(vcbatch.Pending) {
		return nil
	}
	return o.place(scheduling.WaitingID(uid), queued)
}

// place takes a gang that is queued and not listed to be beyond the list, if that is not whole.
func (o Order) place(id string, queued bool) *Place {
	at, listed := o.index[id]
	switch {
	case listed:
		gang := o.Gangs[at]
		p := &Place{Position: at + 1, Total: int(o.Total), Start: timeOf(gang.Start)}
		if gang.Start == nil {
			p.Unknown = whyUnknown(cmp.Or(gang.Unknown, o.Unknown))
		}
		return p
	case queued && o.WaitingOrder != nil && int(o.Total) > len(o.Gangs):
		return &Place{Position: len(o.Gangs), Beyond: true, Total: int(o.Total), Unknown: whyUnknown(cmp.Or(o.Unknown, scheduling.StartTooFar))}
	}
	return nil
}

func whyUnknown(reason scheduling.StartUnknown) string {
	switch reason {
	case scheduling.StartNoEstimate:
		return "work that it waits for has neither a runningEstimate nor a deadline"
	case scheduling.StartOverdue:
		return "running work has outlasted its estimate"
	case scheduling.StartTooFar:
		return "it is further off than the scheduler looks ahead"
	case scheduling.StartQueueClosed:
		return "its queue is not open"
	case scheduling.StartNotRoom:
		return "it depends on volumes or devices, which the estimate does not follow"
	}
	return "the scheduler gives the reason " + string(reason)
}

// waitingID returns the ID under which a PodGroup's gang is listed.
func waitingID(group metav1.Object) string {
	if owner := podstate.OwningJob(group); owner != nil {
		return scheduling.WaitingID(owner.UID)
	}
	return scheduling.WaitingID(group.GetUID())
}

// place returns the place of the gang whose PodGroup and queue were read last, or nil.
func (g *gatherer) place(ctx context.Context) *Place {
	if g.groupQueue == nil {
		return nil
	}
	order := OrderOf(g.groupQueue)
	p := order.PlaceOfGroup(g.group)
	switch {
	case p == nil:
	case p.Beyond:
		p.Ahead = nameAhead(order.Gangs, g.visibleGangs(ctx)) + ", at least"
	case p.Position > 1:
		p.Ahead = nameAhead(order.Gangs[:p.Position-1], g.visibleGangs(ctx))
	}
	return p
}

// visibleGangs names, by ID, the gangs that the user may see: all of them, or else those of the namespace.
func (g *gatherer) visibleGangs(ctx context.Context) map[string]string {
	groups := &metav1.PartialObjectMetadataList{}
	groups.SetGroupVersionKind(scheduling.GroupVersion().WithKind("PodGroupList"))
	err := g.reader.List(ctx, groups)
	if apierrors.IsForbidden(err) {
		err = g.reader.List(ctx, groups, client.InNamespace(g.namespace))
	}
	g.note("PodGroups", err)
	names := make(map[string]string, len(groups.Items))
	for i := range groups.Items {
		names[waitingID(&groups.Items[i])] = gangName(&groups.Items[i])
	}
	return names
}

func nameAhead(ahead []scheduling.WaitingGang, visible map[string]string) string {
	var names []string
	more, hidden := 0, 0
	for _, gang := range ahead {
		switch name := visible[gang.ID]; {
		case name == "":
			hidden++
		case len(names) < aheadNamed:
			names = append(names, name)
		default:
			more++
		}
	}
	return join(" and ", join(", ", strings.Join(names, ", "), count(more, "more")), count(hidden, "that you cannot see"))
}

// sortByPlace puts waiting gangs in the order of their queues, if those have one. Gangs of different queues go by the queues' priorities,
// and then by their positions, as such queues take turns.
func sortByPlace(groups []scheduling.PodGroup, orders map[string]Order) (places map[types.UID]*Place) {
	places = map[types.UID]*Place{}
	for i := range groups {
		if p := orders[groups[i].Spec.Queue].place(waitingID(&groups[i]), false); p != nil {
			places[groups[i].UID] = p
		}
	}
	last := &Place{Position: math.MaxInt}
	slices.SortStableFunc(groups, func(a, b scheduling.PodGroup) int {
		if order := orders[a.Spec.Queue].comparePriority(orders[b.Spec.Queue]); order != 0 && places[a.UID] != nil && places[b.UID] != nil {
			return order
		}
		return cmp.Compare(cmp.Or(places[a.UID], last).Position, cmp.Or(places[b.UID], last).Position)
	})
	return places
}
