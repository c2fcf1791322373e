package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// evictRest is how long a gang causes no eviction after one was refused.
const evictRest = 15 * time.Second

// eviction is an Eviction in flight.
type eviction struct {
	// gang is the one that the pods go for.
	gang           *gang
	cause, message string
	pods           []*pod
	// owners are the pods' gangs, which they may have left by the time that the outcome is known.
	owners []*gang
}

// evict dooms pods. The Eviction that it returns can be added to until the next one is made.
func (p *Planner) evict(g *gang, pods []*pod, cause, message string) *Eviction {
	e := &eviction{gang: g, cause: cause, message: message, pods: pods}
	out := Eviction{Ticket: Ticket(p.nextSerial()), Cause: cause, Message: message}
	for _, m := range pods {
		m.doomed = true
		p.leaving[m] = struct{}{}
		m.gang.evicting++
		p.touch(m.gang)
		e.owners = append(e.owners, m.gang)
		out.Pods = append(out.Pods, m.object)
	}
	p.evictions[out.Ticket] = e
	p.out.Evictions = append(p.out.Evictions, out)
	return &p.out.Evictions[len(p.out.Evictions)-1]
}

// Evicted reports the outcome of an Eviction: the pods that stay after all.
func (p *Planner) Evicted(ticket Ticket, spared []types.UID) {
	e := p.evictions[ticket]
	if e == nil {
		return
	}
	delete(p.evictions, ticket)
	lost := map[*gang]int{}
	for i, m := range e.pods {
		e.owners[i].evicting--
		p.touch(e.owners[i])
		if !slices.Contains(spared, m.object.UID) {
			lost[e.owners[i]]++
			continue
		}
		if m.doomed = false; !m.leaves() {
			delete(p.leaving, m)
		}
		p.touch(m.gang)
	}
	for i, g := range e.owners {
		if count := lost[g]; count > 0 {
			delete(lost, g)
			p.announce(g, News{Verb: events.Preempted, Pods: count, Reason: e.cause, Message: e.message, Distinction: string(e.pods[i].object.UID)})
		}
	}
	if len(spared) > 0 && !e.gang.retired {
		e.gang.evictAt = p.now.Add(evictRest)
		p.drop(&e.gang.preemption)
		p.touch(e.gang)
	}
}

// recoverEvictions deals with pods that an earlier scheduler marked for eviction and
// did not evict. If their gang has lost members already they follow, and otherwise they stay.
func (p *Planner) recoverEvictions() {
	for _, g := range p.gangs {
		marked := keep(g.pods, func(m *pod) bool {
			return m.state == bound && m.ours && !m.leaves() && m.object.Annotations[basalt.EvictedForAnnotation] != ""
		})
		if len(marked) == 0 {
			continue
		}
		cause := marked[0].object.Annotations[basalt.EvictedForAnnotation]
		if g.group != nil && g.census.short > 0 && len(marked) == g.census.bound {
			p.evict(g, marked, cause, "evicted with the rest of its gang")
			continue
		}
		objects := make([]*corev1.Pod, len(marked))
		for i, m := range marked {
			objects[i] = m.object
		}
		p.out.Evictions = append(p.out.Evictions, Eviction{Cause: cause, Pods: objects, Abandoned: true})
	}
}
