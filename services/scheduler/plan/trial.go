package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

const (
	// costlyCandidates is how many nodes are compared for their volumes or devices.
	costlyCandidates = 128
	// costlyFailures is how many members may fail the plugins before the rest are not counted.
	costlyFailures = 8
	// tierScore is what the best tier of nodes scores: the weight that kube-scheduler gives node affinity.
	tierScore = 200
)

// seat is a member and the node chosen for it.
type seat struct {
	member *pod
	node   *node
	// object is what the plugins were shown.
	object *corev1.Pod
	probe  *rules.Probe
	// follows is set if the member was planned without a claim that an earlier one is to get ready.
	follows bool
	claims  []string
}

// tactics vary a trial.
type tactics struct {
	emptiest bool
	// hints are nodes to try first, by task. Unless insist is set, a member's own preferences come before them.
	hints  map[string][]*node
	insist bool
	// shunned are values of the label anchorKey that the first member avoids.
	anchorKey string
	shunned   []string
	// loose plans a claim that is to be provisioned only for the first member that uses it.
	loose bool
}

// trial places members on the live cluster. It must end in undo, or in a commit that takes over its seats.
type trial struct {
	*Planner
	tactics
	gang  *gang
	seats []seat
	total resources.Vector
	// budget is what the queue's capability leaves.
	budget resources.Limit
	// byTask and anyTask are how many members are still needed.
	byTask  []int
	anyTask int
	// obstacle is the first member that found no node.
	obstacle *obstacle
	// judged is set if a plugin ruled a node out.
	judged bool
	// makeRoom, if set, is given each member that finds no node.
	makeRoom func(*trial, *pod) bool
	// hinted is how many hints of each task are spent.
	hinted map[string]int
}

// obstacle is why a member found no node.
type obstacle struct {
	member *pod
	// problem rules out every node. Without one, objections has the plugins' reasons by slot.
	problem    error
	objections map[int][]string
	probe      *rules.Probe
}

func (p *Planner) newTrial(g *gang, how tactics) *trial {
	p.rules.EndPlan()
	return &trial{Planner: p, tactics: how, gang: g, budget: g.lane.queue.Headroom(nil)}
}

// run places members in the given order, and then spare pods, until the demand is met. It reports whether it is.
func (t *trial) run(d *demand, order []*pod) bool {
	t.byTask, t.anyTask = slices.Clone(d.byTask), d.loose
	t.seats = make([]seat, 0, len(order))
	left := t.sweep(order)
	if d.traits.Has(rules.Affinity) && len(left) > 0 && len(left) < len(order) {
		// What a member must be near may have been placed after it.
		t.obstacle = nil
		t.sweep(left)
	}
	t.sweep(d.spare)
	return len(t.seats) == len(d.members)
}

// sweep places those of the members that are still needed, and returns the ones that found no node.
func (t *trial) sweep(members []*pod) (left []*pod) {
	failures := 0
	var hopeless *shape
	for _, m := range members {
		counter := &t.anyTask
		if i := t.gang.census.task(m.task); i >= 0 && i < len(t.byTask) && t.byTask[i] > 0 {
			counter = &t.byTask[i]
		}
		switch {
		case *counter == 0:
		case m.shape == hopeless || failures >= costlyFailures:
			left = append(left, m)
		case t.place(m) || t.makeRoom != nil && t.makeRoom(t, m):
			*counter--
		case t.traitsOf(m) == 0:
			left, hopeless = append(left, m), m.shape
		default:
			left = append(left, m)
			failures++
		}
	}
	return left
}

// traitsOf adds to a pod's own traits those that it has because of the cluster.
func (p *Planner) traitsOf(m *pod) rules.Traits {
	traits := m.traits
	if p.rules.Repelled(m.object) {
		traits |= rules.AntiAffinity
	}
	c := p.cluster
	for id := resources.Pods + 1; id < len(m.request); id++ {
		for len(c.deviceBacked) <= id {
			c.deviceBacked = append(c.deviceBacked, p.rules.DeviceBacked(p.names.Name(len(c.deviceBacked))))
		}
		if m.request[id] > 0 && c.deviceBacked[id] && m.state != standIn {
			traits |= rules.Devices
		}
	}
	return traits
}

// place finds a member a node and occupies it.
func (t *trial) place(m *pod) bool {
	if !t.budget.Allows(m.request) {
		return false
	}
	s, err := t.prepare(m)
	if err != nil {
		t.stumble(&obstacle{member: m, problem: err})
		return false
	}
	var objections map[int][]string
	accepts := func(n *node) bool {
		if len(t.seats) == 0 && len(t.shunned) > 0 && slices.Contains(t.shunned, n.object.Labels[t.anchorKey]) {
			return false
		}
		if s.probe == nil {
			return true
		}
		objection := s.probe.Filter(n.view)
		if objection != nil {
			if objections == nil {
				objections = map[int][]string{}
			}
			objections[n.slot], t.judged = objection.Reasons, true
		}
		return objection == nil
	}
	if s.node = t.choose(&s, accepts); s.node == nil {
		t.stumble(&obstacle{member: m, objections: objections, probe: s.probe})
		return false
	}
	return t.take(s)
}

// prepare starts the questions about a member.
func (t *trial) prepare(m *pod) (seat, error) {
	s := seat{member: m, object: m.object}
	traits := t.traitsOf(m)
	if traits == 0 {
		return s, nil
	}
	if t.loose && traits.Has(rules.Volumes) {
		var shared []string
		for _, claim := range t.rules.UnboundClaims(m.object) {
			if !claim.Static && slices.ContainsFunc(t.seats, func(earlier seat) bool { return slices.Contains(earlier.claims, claim.Name) }) {
				shared = append(shared, claim.Name)
			}
			s.claims = append(s.claims, claim.Name)
		}
		if s.follows = len(shared) > 0; s.follows {
			s.object = rules.WithoutClaims(m.object, shared)
		}
	}
	s.follows = s.follows || traits.Has(rules.Devices) && t.rules.FollowsDevices(m.object)
	var err error
	s.probe, err = t.rules.Probe(s.object, traits)
	return s, err
}

func (t *trial) stumble(o *obstacle) {
	t.judged = t.judged || o.problem != nil
	if t.obstacle == nil {
		t.obstacle = o
	}
}

// choose returns the best node that has room for the member and that accepts it, or nil.
func (t *trial) choose(s *seat, accepts func(*node) bool) *node {
	m, c := s.member, t.cluster
	if n := t.nextHint(m); n != nil && t.suits(m, n) && c.fits(n, n.used, m.request) && accepts(n) {
		return n
	}
	if last := len(t.seats) - 1; last >= 0 && !t.emptiest && t.hints == nil && s.probe == nil {
		// The node that was best for the last member has only become fuller.
		if previous := &t.seats[last]; previous.probe == nil && previous.member.shape == m.shape && c.fits(previous.node, previous.node.used, m.request) {
			return previous.node
		}
	}
	if m.traits.Has(rules.Preferences | rules.Volumes | rules.Devices) {
		return t.chooseByScore(s, accepts)
	}
	for n := range c.withRoom(m.shape, t.emptiest) {
		if accepts(n) {
			return n
		}
	}
	return nil
}

// suits reports whether to take a hint. A hold is planned from templates, which lack claims and any preference added since.
func (t *trial) suits(m *pod, hint *node) bool {
	selection := m.shape.selection
	if !selection.allows(t.cluster, hint) {
		return false
	}
	return t.insist || !m.traits.Has(rules.Preferences|rules.Volumes|rules.Devices) && selection.tiers[0].nodes.has(hint.slot)
}

func (t *trial) nextHint(m *pod) *node {
	hints := t.hints[m.task]
	if t.hinted[m.task] >= len(hints) {
		return nil
	}
	if t.hinted == nil {
		t.hinted = map[string]int{}
	}
	t.hinted[m.task]++
	return hints[t.hinted[m.task]-1]
}

// chooseByScore weighs the plugins' preferences with the tiers. Among equals the first wins, so packing comes last.
func (t *trial) chooseByScore(s *seat, accepts func(*node) bool) *node {
	m := s.member
	tiers := int64(len(m.shape.selection.usable(t.cluster)))
	var nodes []*node
	var views []*rules.Node
	var scores []int64
	for n, rank := range t.cluster.withRoom(m.shape, t.emptiest) {
		if !accepts(n) {
			continue
		}
		nodes, views = append(nodes, n), append(views, n.view)
		scores = append(scores, -tierScore*int64(rank)/max(tiers-1, 1))
		if len(nodes) == costlyCandidates && m.traits.Has(rules.Volumes|rules.Devices) {
			break
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	if len(nodes) > 1 {
		s.probe.Score(views, scores)
	}
	return nodes[slices.Index(scores, slices.Max(scores))]
}

// take occupies the seat's node, which its probe has accepted.
func (t *trial) take(s seat) bool {
	if s.probe != nil {
		if err := s.probe.Reserve(s.node.view); err != nil {
			t.stumble(&obstacle{member: s.member, problem: err})
			return false
		}
	}
	t.cluster.occupy(s.node, s.member.request, s.object)
	t.budget.Spend(s.member.request)
	t.total.Add(s.member.request)
	t.seats = append(t.seats, s)
	return true
}

// undo gives back all that the trial took. Its seats can still be read.
func (t *trial) undo() {
	for _, s := range slices.Backward(t.seats) {
		t.cluster.vacate(s.node, s.member.request, s.object)
		if s.probe != nil {
			s.probe.Unreserve()
		}
	}
}
