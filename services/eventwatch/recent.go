package eventwatch

import "container/list"

// recent holds records of objects that eventwatch does not watch, within a fixed
// amount of memory. Those that were used longest ago go first.
type recent struct {
	limit, bytes int
	byKey        map[key]*list.Element
	byUse        list.List
}

func newRecent(limit int) *recent {
	return &recent{limit: limit, byKey: map[key]*list.Element{}}
}

// get returns a record, or nil, and counts that as a use. The caller must not change its size.
func (c *recent) get(k key) *record {
	element := c.byKey[k]
	if element == nil {
		return nil
	}
	c.byUse.MoveToBack(element)
	return element.Value.(*record)
}

// take removes a record and returns it, or returns an empty one.
func (c *recent) take(k key) *record {
	element := c.byKey[k]
	if element == nil {
		return &record{key: k}
	}
	r := c.byUse.Remove(element).(*record)
	delete(c.byKey, k)
	c.bytes -= r.bytes()
	return r
}

// put adds a record that is not there.
func (c *recent) put(r *record) {
	c.byKey[r.key] = c.byUse.PushBack(r)
	c.bytes += r.bytes()
	for c.bytes > c.limit {
		c.take(c.byUse.Front().Value.(*record).key)
	}
}

// all returns the records, without counting that as a use.
func (c *recent) all(yield func(*record) bool) {
	for element := c.byUse.Front(); element != nil; element = element.Next() {
		if !yield(element.Value.(*record)) {
			return
		}
	}
}
