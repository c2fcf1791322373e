package plan

import (
	"cmp"
	"encoding/binary"
	"iter"
	"maps"
	"math"
	"math/bits"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/services/scheduler/resources"
	"github.com/basalt-sh/basalt/services/scheduler/rules"
)

const (
	// spareShapes is how many shapes that no pod has are kept, in case the next job has them too.
	spareShapes = 128
	// avoidedPreference is the tier of avoided nodes, which is used only if there is no other.
	avoidedPreference = math.MinInt64
)

// selection remembers, for one node selector, node affinity and set of tolerations, what each node is worth.
type selection struct {
	selector *rules.Selector
	edits    reader
	shapes   int
	// tiers are the nodes that are not ruled out, most preferred first. None is empty.
	tiers []*tier
	// ruledOut holds, by slot, 1 + the index of the objection, or 0.
	ruledOut   []uint8
	objections []string
}

type tier struct {
	preference int64
	nodes      bitset
	size       int
}

// shape is a selection and a request: all that matters about a pod with no traits.
type shape struct {
	id        uint64
	selection *selection
	request   resources.Vector
	users     int
	// full are the nodes found to have no room for it, and that have not gained any since.
	full      bitset
	loosening reader
}

// shapes interns shapes and selections, so that each question is asked once for all pods alike.
type shapes struct {
	cluster    *cluster
	selections map[string]*selection
	byKey      map[string]*shape
	made       uint64
	idle       int
	key        []byte
}

func newShapes(c *cluster) *shapes {
	return &shapes{cluster: c, selections: map[string]*selection{}, byKey: map[string]*shape{}}
}

// acquire returns the shape of a pod. Give it back with release.
func (s *shapes) acquire(object *corev1.Pod, request resources.Vector) *shape {
	key := binary.AppendUvarint(s.key[:0], uint64(len(request)))
	for _, amount := range request {
		key = binary.AppendVarint(key, amount)
	}
	selectorAt := len(key)
	s.key = rules.AppendSelectorKey(key, object)
	found := s.byKey[string(s.key)]
	if found == nil {
		chosen := s.selections[string(s.key[selectorAt:])]
		if chosen == nil {
			chosen = &selection{selector: s.cluster.rules.Selector(object)}
			s.selections[string(s.key[selectorAt:])] = chosen
		}
		chosen.shapes++
		s.made++
		found = &shape{id: s.made, selection: chosen, request: request}
		s.byKey[string(s.key)] = found
	} else if found.users == 0 {
		s.idle--
	}
	found.users++
	return found
}

func (s *shapes) release(sh *shape) {
	if sh == nil {
		return
	}
	if sh.users--; sh.users == 0 {
		s.idle++
	}
}

func (s *shapes) sweep() {
	if s.idle <= spareShapes {
		return
	}
	maps.DeleteFunc(s.byKey, func(_ string, sh *shape) bool {
		if sh.users == 0 {
			sh.selection.shapes--
		}
		return sh.users == 0
	})
	maps.DeleteFunc(s.selections, func(_ string, chosen *selection) bool { return chosen.shapes == 0 })
	s.idle = 0
}

// refresh judges the nodes that have changed since it was last called.
func (s *selection) refresh(c *cluster) {
	slots, complete := s.edits.unread(&c.edited)
	if missing := len(c.bySlot) - len(s.ruledOut); missing > 0 {
		s.ruledOut = append(s.ruledOut, make([]uint8, missing)...)
	}
	if !complete {
		s.tiers = nil
		for slot := range c.bySlot {
			s.judge(slot, c.bySlot[slot])
		}
	}
	for _, slot := range slots {
		s.forget(int(slot))
		s.judge(int(slot), c.bySlot[slot])
	}
}

func (s *selection) forget(slot int) {
	for i, t := range s.tiers {
		if t.nodes.has(slot) {
			t.nodes.remove(slot)
			if t.size--; t.size == 0 {
				s.tiers = slices.Delete(s.tiers, i, i+1)
			}
			return
		}
	}
}

func (s *selection) judge(slot int, n *node) {
	s.ruledOut[slot] = 0
	if n == nil || n.object == nil {
		return
	}
	preference, objection := s.selector.Judge(n.view)
	if objection != "" {
		index := slices.Index(s.objections, objection)
		if index < 0 && len(s.objections) < math.MaxUint8 {
			index, s.objections = len(s.objections), append(s.objections, objection)
		}
		s.ruledOut[slot] = uint8(max(index, 0) + 1)
		return
	}
	if n.avoided {
		preference = avoidedPreference
	}
	i, found := slices.BinarySearchFunc(s.tiers, preference, func(t *tier, wanted int64) int { return cmp.Compare(wanted, t.preference) })
	if !found {
		s.tiers = slices.Insert(s.tiers, i, &tier{preference: preference})
	}
	s.tiers[i].nodes.add(slot)
	s.tiers[i].size++
}

// usable returns the tiers in which pods may be placed.
func (s *selection) usable(c *cluster) []*tier {
	s.refresh(c)
	if last := len(s.tiers) - 1; last > 0 && s.tiers[last].preference == avoidedPreference {
		return s.tiers[:last]
	}
	return s.tiers
}

func (s *selection) allows(c *cluster, n *node) bool {
	return n.object != nil && slices.ContainsFunc(s.usable(c), func(t *tier) bool { return t.nodes.has(n.slot) })
}

func (s *selection) size(c *cluster) int {
	size := 0
	for _, t := range s.usable(c) {
		size += t.size
	}
	return size
}

// walk visits the nodes of a selection but those in skip, with the index of each one's
// tier: the preferred first, and among equals the fullest or the emptiest first.
func (c *cluster) walk(s *selection, skip *bitset, emptiest bool, visit func(*node, int) bool) {
	for rank, t := range s.usable(c) {
		for step := range levels {
			level := levels - 1 - step
			if emptiest {
				level = step
			}
			if c.population[level] == 0 {
				continue
			}
			for index, word := range c.byLevel[level] {
				if word == 0 {
					continue
				}
				for word &= t.nodes.word(index) &^ skip.word(index); word != 0; word &= word - 1 {
					if !visit(c.bySlot[index*64+bits.TrailingZeros64(word)], rank) {
						return
					}
				}
			}
		}
	}
}

// withRoom yields the nodes that have room for a shape, best first. Nodes must not be occupied meanwhile.
func (c *cluster) withRoom(sh *shape, emptiest bool) iter.Seq2[*node, int] {
	return func(yield func(*node, int) bool) {
		slots, complete := sh.loosening.unread(&c.loosened)
		if !complete {
			clear(sh.full)
		}
		for _, slot := range slots {
			sh.full.remove(int(slot))
		}
		c.walk(sh.selection, &sh.full, emptiest, func(n *node, rank int) bool {
			if c.fits(n, n.used, sh.request) {
				return yield(n, rank)
			}
			sh.full.add(n.slot)
			return true
		})
	}
}
