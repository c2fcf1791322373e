package plan

// bitset is a set of node slots.
type bitset []uint64

func (b bitset) has(slot int) bool {
	return b.word(slot/64)&(1<<(slot%64)) != 0
}

func (b bitset) word(index int) uint64 {
	if index < len(b) {
		return b[index]
	}
	return 0
}

func (b *bitset) add(slot int) {
	for slot/64 >= len(*b) {
		*b = append(*b, 0)
	}
	(*b)[slot/64] |= 1 << (slot % 64)
}

func (b bitset) remove(slot int) {
	if slot/64 < len(b) {
		b[slot/64] &^= 1 << (slot % 64)
	}
}

// journal lists the slots to which something happened, so that each reader can catch up when it needs to.
type journal struct {
	// dropped is how many entries came before the first one kept.
	dropped int
	slots   []int32
}

// record adds an entry. Once replaying would cost more than starting afresh, it forgets the older ones.
func (j *journal) record(slot, nodes int) {
	if len(j.slots) > 4*nodes+64 {
		j.dropped += len(j.slots)
		j.slots = j.slots[:0]
	}
	j.slots = append(j.slots, int32(slot))
}

// reader is a position in a journal. The zero reader has read nothing.
type reader struct {
	position int
	begun    bool
}

// unread returns the entries since the last call. If complete is false, any slot may have changed.
func (r *reader) unread(j *journal) (slots []int32, complete bool) {
	if complete = r.begun && r.position >= j.dropped; complete {
		slots = j.slots[r.position-j.dropped:]
	}
	r.position, r.begun = j.dropped+len(j.slots), true
	return slots, complete
}
