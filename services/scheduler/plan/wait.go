package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/basalt-sh/basalt/internal/ordering"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/services/scheduler/cluster"
	"github.com/basalt-sh/basalt/services/scheduler/fit"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
	"github.com/basalt-sh/basalt/services/scheduler/quota"
	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

const (
	// quietFor is how long a wait that usually ends by itself goes unreported.
	quietFor = 2 * time.Second
	// namesShown is how many names a message lists.
	namesShown = 3
)

// wait is why a gang's turn placed nothing, and what could change that.
type wait struct {
	// reason, message, key and causes are as in a notice.
	reason, message, key string
	causes               []string
	// detail holds the facts whose change is worth a write only now and then.
	detail string
	// fit is how many members would fit.
	fit int
	// quiet waits are not reported yet.
	quiet bool
	// surplus is set if the gang has its minimum.
	surplus bool
	// releaseAt is when the members that have nodes are to be evicted, if they are.
	releaseAt time.Time
	// tooLargeFor is set if no other work's ending could make room. It is a value of basalt.TooLargeForAnnotation.
	tooLargeFor string

	// unschedulable lists the members that lack nodes, and podNotice tells them why.
	unschedulable []*cluster.Pod
	podNotice     notice
	// podsToCome is set while a Job's minimum is still being made. Its pods ask for no node until then, as a ResourceQuota may refuse the rest.
	podsToCome bool
	// partial is where those members that fit would go.
	partial []fit.Assignment
	// ownProblems is set if some members could not be placed on any node, each for a reason of its own.
	ownProblems bool

	// limit is set if the gang waits for a limit that covers all its nodes.
	limit *quota.Shortfall
	// atOwnLimit is set if its namespace's limit is in the way, whichever of its pods would be placed.
	atOwnLimit bool
	// mayNeverEnd is set if the rest of the cluster could stand idle for ever without helping the gang, though it is not called too large.
	mayNeverEnd bool
	// mayStarve is set if smaller gangs could keep this one waiting for ever.
	mayStarve bool
	// alone is set if the wait says nothing about other gangs of the same shapes, so that the gang shares no wait list.
	alone    bool
	triggers trigger
	shapes   []*cluster.Shape
	counts   []int
	need     resources.Vector
}

func (w *wait) notice() notice {
	return notice{reason: w.reason, message: w.message, key: w.key, causes: w.causes}
}

// add appends a clause to the message. The fact names it in the key, so that its coming or going is written.
func (w *wait) add(clause, fact string) {
	w.message, w.key, w.causes = w.message+"; "+clause, w.key+" "+fact, nil
}

func (w *wait) lacksNodes() bool {
	return len(w.unschedulable) > 0
}

// deniesNodes reports whether members are kept from nodes, rather than being on their way or not yet asking.
func (w *wait) deniesNodes() bool {
	switch w.reason {
	case scheduling.ReasonBindRefused, scheduling.ReasonClaimNotReady, scheduling.ReasonQueueClosed, scheduling.ReasonQueueForbidden,
		scheduling.ReasonQueueNotFound, scheduling.ReasonQueueCapability, scheduling.ReasonQueueGuarantee, scheduling.ReasonTopologyUnknown:
		return true
	}
	return w.lacksNodes()
}

func (p *Planner) waitForGroup(g *gangState) *wait {
	if len(g.members.waiting) == 0 {
		return nil
	}
	message := fmt.Sprintf("PodGroup %s does not exist; the pod waits for it", g)
	if name := g.spec.SchedulingGroup; name != "" {
		message = fmt.Sprintf("the pod waits for its PodGroup %s of scheduling.k8s.io/v1beta1; if that exists, see that Basalt's controller runs, and was started after the API was turned on", name)
	} else if name := g.spec.JobSet; name != "" {
		message = fmt.Sprintf("the pod waits for the PodGroup of JobSet %s, which it joins once all the Jobs that start with its own exist; if this lasts, see the JobSet's Events, and that Basalt's controller runs", name)
	} else if g.spec.Topology != nil {
		message = "the pod has a hard topology, and so waits for its workload's PodGroup; if this lasts, see that Basalt's controller runs"
	}
	return &wait{
		reason: scheduling.ReasonPodGroupNotFound, message: message,
		alone: true, quiet: p.sleepUntil(g, g.lastArrival.Add(quietFor)),
	}
}

// waitForQueue returns nil if the gang's queue exists and is open.
func waitForQueue(g *gangState) *wait {
	name, surplus := g.queue.Name, g.members.short == 0 && g.admitted
	if !g.queue.Exists() {
		return &wait{reason: scheduling.ReasonQueueNotFound, key: name, surplus: surplus, message: fmt.Sprintf("queue %q does not exist; create it", name)}
	}
	if closed := g.queue.ClosedBy(); closed != nil {
		return &wait{reason: scheduling.ReasonQueueClosed, key: closed.Name, surplus: surplus, message: fmt.Sprintf("queue %q is not open", closed.Name)}
	}
	return nil
}

func waitForever(g *gangState) *wait {
	return &wait{
		reason: scheduling.ReasonNeverFits, alone: true, detail: strconv.Itoa(g.members.short),
		message: fmt.Sprintf("it can never fit: it needs %d pods, and a cluster holds at most %d", g.members.short, gang.MostPods),
	}
}

// waitForMembers is for a gang that has too few pods to place.
func (p *Planner) waitForMembers(g *gangState, d *demand) *wait {
	c := &g.members
	switch {
	case len(c.backOff) > 0 && d.missing > 0:
		return p.waitForRefusal(g)
	case c.gated > 0 && d.missing > 0:
		// A gang whose gates another controller lifts needs its pods as much as any other.
		p.admit(g)
		return &wait{
			reason: scheduling.ReasonSchedulingGated, alone: true, detail: strconv.Itoa(c.gated),
			message: fmt.Sprintf("%d of its pods have scheduling gates", c.gated),
		}
	}
	// Only new pods can end this wait, so the gang's controller must be allowed to make them.
	p.admit(g)
	return p.waitForPods(g, d)
}

func (p *Planner) waitForPods(g *gangState, d *demand) *wait {
	c := &g.members
	lacking := d.missing + d.awaited
	w := &wait{
		reason: scheduling.ReasonNotEnoughTasks, alone: true, detail: fmt.Sprint(lacking, c.have+c.short), fit: len(d.Members) - d.awaited,
		message: fmt.Sprintf("it needs %d members, and %d of those pods do not exist", c.have+c.short, lacking),
		quiet:   p.sleepUntil(g, ordering.Latest(g.lastArrival, g.groupSeen).Add(quietFor)),
	}
	var tasks []string
	for _, t := range c.tasks {
		if t.have+t.unplaced < t.Minimum {
			tasks = append(tasks, strconv.Quote(t.Name))
		}
	}
	if len(tasks) > 0 {
		w.message += "; tasks below their minimum: " + strings.Join(tasks[:min(len(tasks), namesShown)], ", ")
	}
	if advice := lateMembersAdvice(g, lacking); advice != "" {
		w.message, w.key = w.message+"; "+advice, advice
	}
	return w
}

// waitWhileHeld is for a gang whose room is held while its pods are made. It returns nil if the gang's owner reports on that.
func (p *Planner) waitWhileHeld(g *gangState, d *demand) *wait {
	if g.spec.Supervised {
		return nil
	}
	return p.waitForPods(g, d)
}

// waitForRefusal returns nil unless the gang, or one of its pods, is backing off.
func (p *Planner) waitForRefusal(g *gangState) *wait {
	r := g.refusal
	if !r.lasts(p.now) {
		if len(g.members.backOff) == 0 {
			return nil
		}
		r = g.members.backOff[0].refusal
	}
	return &wait{reason: r.reason, message: r.message + "; it will be tried again", alone: true, key: "refused"}
}

// waitForVolumes returns nil unless the gang's minimum has nodes, and its volumes or devices are being made ready.
func (p *Planner) waitForVolumes(g *gangState) *wait {
	pl := g.starting
	if pl == nil || pl.stage != preparing {
		return nil
	}
	what := "its devices"
	if claims := p.unboundClaims(pl.members()); len(claims) > 0 {
		what = "a volume for " + listNames("claim", claims)
	}
	return &wait{
		reason: scheduling.ReasonWaitingForVolumes, alone: true, fit: len(pl.pods), detail: what,
		message: fmt.Sprintf("its nodes are chosen and held; it waits for %s", what),
		quiet:   p.sleepUntil(g, pl.planned.Add(quietFor)),
	}
}

func (p *Planner) unboundClaims(members []*cluster.Pod) []string {
	var names []string
	for _, m := range members {
		if m.Traits.Has(rules.Volumes) {
			for _, claim := range p.rules.UnboundClaims(m.Object) {
				names = append(names, strconv.Quote(claim.Name))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// listNames names the first few things of one kind, and counts the rest.
func listNames(kind string, names []string) string {
	switch {
	case len(names) == 1:
		return kind + " " + names[0]
	case len(names) > namesShown:
		return fmt.Sprintf("%ss %s and %d more", kind, strings.Join(names[:namesShown], ", "), len(names)-namesShown)
	}
	return kind + "s " + strings.Join(names, ", ")
}

// waitForClaims is for a gang with a member that no node could take, whatever room it had.
func (p *Planner) waitForClaims(g *gangState, d *demand, f *fit.Failure) *wait {
	w := &wait{
		reason: scheduling.ReasonClaimNotReady, key: f.Nodes.Key(), causes: f.Nodes.Causes, fit: len(f.Partial),
		message:     fmt.Sprintf("pod %s cannot be placed: %v", f.Pod.Object.Name, f.Problem),
		ownProblems: true, alone: true, triggers: onStorage,
	}
	if claims := p.unboundClaims(d.Members); len(claims) > 0 {
		w.message += "; no volume is bound to " + listNames("claim", claims)
	}
	if len(d.Spare) > 0 {
		// Another pod could take that member's place.
		w.triggers |= onRoom | onQuota
		w.shapes, w.counts = cluster.ShapesOf(forPlacement(g.members.waiting))
	}
	p.admit(g)
	return w
}
