package sicknode

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

const (
	// reviewEvery is the least time between two reviews that only the clock asks for.
	reviewEvery = time.Second
	// standOut is how many times the other nodes' average a node's unexplained failures must be, for them to count.
	standOut = 3
)

// Decisions is what follows from a review.
type Decisions struct {
	// Avoid holds the nodes of which the planner must be told, and whether each is avoided.
	Avoid map[string]bool
	// News are the changes to announce. A node that a restart finds avoided is none.
	News []News
	// Writes are the records to store.
	Writes []Write
	// Suspects holds, by node, those whose pods should be read now and given to Confirm.
	Suspects map[string][]Suspect
	// Avoided and Suspect count the nodes in each state.
	Avoided, Suspect int
}

// News is a node that is avoided or restored.
type News struct {
	Verb events.Verb
	Node *events.Node
}

// Write is a record to store, or to delete if Record is nil.
type Write struct {
	Node   string
	Record *basalt.NodeRecord
}

// WakeAt returns when Review must run even if nothing changes, or zero.
func (t *Tracker) WakeAt() time.Time { return t.wakeAt }

// Review brings the records up to a time. It returns nil, at no cost, if nothing can have changed.
func (t *Tracker) Review(now time.Time) *Decisions {
	if !t.changed && (t.wakeAt.IsZero() || now.Before(t.wakeAt)) {
		return nil
	}
	wakeAt := ordering.Earliest(t.reviewSilence(now), t.reviewJobs(now))
	d := &Decisions{Avoid: map[string]bool{}, Suspects: map[string][]Suspect{}}
	unexplained := t.decay(now, d)
	names := slices.Sorted(maps.Keys(t.records))
	for _, name := range names {
		t.judge(t.records[name], unexplained, now)
	}
	avoided := t.choose(names, now)
	for _, name := range names {
		r := t.records[name]
		t.settle(name, avoided[name], now, d)
		wakeAt = ordering.Earliest(wakeAt, r.nextChange(now))
		due, again := t.dueSuspects(r, len(avoided) < t.room(), now)
		if wakeAt = ordering.Earliest(wakeAt, again); len(due) > 0 {
			d.Suspects[name] = due
		}
		if r.isBlank() && !r.applied && len(r.suspects) == 0 && r.stored == nil {
			delete(t.records, name)
		}
	}
	if soonest := now.Add(reviewEvery); !wakeAt.IsZero() && wakeAt.Before(soonest) {
		wakeAt = soonest
	}
	t.changed, t.wakeAt = false, wakeAt
	return d
}

// decay ages the records, drops those of nodes that are gone, and counts the unexplained failures of all nodes.
func (t *Tracker) decay(now time.Time, d *Decisions) (unexplained int) {
	for name, r := range t.records {
		node := t.nodes[name]
		if node == nil {
			// The garbage collector deletes the stored record.
			if r.applied {
				d.News = append(d.News, News{events.Restored, &events.Node{Object: r.ref(name), Message: "the node is gone"}})
			}
			delete(t.records, name)
			continue
		}
		r.uid = node.UID
		r.decay(node.CreationTimestamp.Time, now)
		unexplained += len(where(r.Failures, from(basalt.SourceUnexplained)))
	}
	return unexplained
}

// judge begins a cool-down if a node has enough against it, some of which is from after the last one.
func (t *Tracker) judge(r *record, unexplained int, now time.Time) {
	if r.isCoolingDown(now) {
		return
	}
	own := len(where(r.Failures, from(basalt.SourceUnexplained)))
	gathers := own*(len(t.nodes)-1) >= standOut*(unexplained-own)
	failures := where(r.Failures, func(f basalt.NodeFailure) bool { return counts(f) && (gathers || f.Source != basalt.SourceUnexplained) })
	fresh := where(failures, func(f basalt.NodeFailure) bool { return r.Cooldown == nil || !f.Time.Before(&r.Cooldown.End) })
	sources := score(failures)
	if sources < t.config.Workloads || score(fresh) == 0 {
		return
	}
	cause := commonest(failures)
	message := fmt.Sprintf("pods of %d different jobs met faults on this node, most of all %s", sources, cause)
	if slices.ContainsFunc(failures, from(basalt.SourceReport)) {
		message = fmt.Sprintf("%d faults were reported on this node or met by different jobs there, most of all %s", sources, cause)
	}
	lasting := func(f basalt.NodeFailure) bool { return weightOf(f.Source).lasting }
	t.coolDown(r, cause, message, score(where(failures, lasting)) >= t.config.Workloads && score(where(fresh, lasting)) > 0, now)
}

// coolDown sets a node aside. For a lasting fault, each cool-down is twice as long as the one before.
func (t *Tracker) coolDown(r *record, cause, message string, lasting bool, now time.Time) {
	length, repeats := t.config.Cooldown, int32(0)
	if r.Cooldown != nil {
		repeats = r.Cooldown.Repeats
	}
	if lasting {
		for i := int32(0); i < repeats && length < day; i++ {
			length = min(2*length, day)
		}
		repeats++
	}
	r.Cooldown = &basalt.NodeCooldown{End: stamp(now.Add(length + time.Second - 1)), Cause: cause, Message: message, Repeats: repeats}
}

// room is how many nodes may be avoided at once.
func (t *Tracker) room() int {
	if t.config.Share == 0 || len(t.nodes) < 2 {
		return 0
	}
	return max(int(t.config.Share*float64(len(t.nodes))), 1)
}

// choose returns the nodes to avoid. If there are too many, the surest faults come first, and then those that are avoided already.
func (t *Tracker) choose(names []string, now time.Time) map[string]bool {
	urgency := func(r *record) int {
		switch _, reported := r.standingReport(); {
		case reported:
			return 3
		case !r.isCoolingDown(now):
			return 0
		case r.Cooldown.Repeats > 0:
			return 2
		}
		return 1
	}
	sick := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return urgency(t.records[name]) == 0 })
	slices.SortStableFunc(sick, func(a, b string) int {
		x, y := t.records[a], t.records[b]
		return cmp.Or(cmp.Compare(urgency(y), urgency(x)), ordering.Bools(y.State == basalt.NodeAvoided, x.State == basalt.NodeAvoided))
	})
	chosen := map[string]bool{}
	for _, name := range sick[:min(len(sick), t.room())] {
		chosen[name] = true
	}
	return chosen
}

// settle sets a record's state, and notes who must be told.
func (t *Tracker) settle(name string, avoided bool, now time.Time, d *Decisions) {
	r := t.records[name]
	before := r.NodeRecordStatus
	sick := r.describe(avoided, now)
	if r.applied != avoided {
		r.applied, d.Avoid[name] = avoided, avoided
	}
	switch was := before.State == basalt.NodeAvoided; {
	case avoided && !was:
		node := &events.Node{Object: r.ref(name), Cause: r.Cause, Message: r.Message}
		if r.Until != nil {
			node.Until = r.Until.Time
		}
		d.News = append(d.News, News{events.Avoided, node})
	case was && !avoided:
		d.News = append(d.News, News{events.Restored, &events.Node{Object: r.ref(name), Message: r.whyRestored(before, sick, now)}})
	}
	if avoided {
		d.Avoided++
	} else if r.State == basalt.NodeSuspect {
		d.Suspect++
	}
	switch {
	case !t.loaded || r.isBlank() && r.stored == nil:
	case r.isBlank():
		r.stored, d.Writes = nil, append(d.Writes, Write{Node: name})
	case !equality.Semantic.DeepEqual(r.stored, &r.NodeRecordStatus):
		r.stored, r.read = r.DeepCopy(), true
		owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: name, UID: r.uid}
		d.Writes = append(d.Writes, Write{name, &basalt.NodeRecord{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{owner}}, Status: *r.stored}})
	}
}

// describe sets the state and what explains it. It reports whether the node would be avoided if there were room.
func (r *record) describe(avoided bool, now time.Time) (sick bool) {
	r.State, r.Cause, r.Message, r.Until = basalt.NodeSuspect, "", "", nil
	report, reported := r.standingReport()
	switch {
	case reported:
		r.Cause, r.Message = string(diagnosis.NodeUnhealthy), report.String()
	case r.isCoolingDown(now):
		r.Cause, r.Message, r.Until = r.Cooldown.Cause, r.Cooldown.Message, new(r.Cooldown.End)
	case len(r.Failures) > 0:
		last := slices.MaxFunc(r.Failures, func(a, b basalt.NodeFailure) int { return expiry(a).Compare(expiry(b)) })
		r.Cause, r.Until = commonest(r.Failures), new(stamp(expiry(last)))
		r.Message = "a failure was traced to this node: " + r.Cause
		if len(r.Failures) > 1 {
			r.Message = fmt.Sprintf("%d failures were traced to this node, most of all %s", len(r.Failures), r.Cause)
		}
		return false
	default:
		r.State = ""
		return false
	}
	if avoided {
		r.State = basalt.NodeAvoided
	} else {
		r.Message += "; it is not avoided, since --sick-node-share allows no more"
	}
	return true
}

func (r *record) whyRestored(before basalt.NodeRecordStatus, sick bool, now time.Time) string {
	switch {
	case sick:
		return "too many nodes are avoided"
	case before.Until == nil:
		return "no fault is reported"
	case !now.Before(before.Until.Time):
		return "its cool-down is over"
	}
	return "its failures are forgotten"
}

func (r *record) ref(name string) events.ObjectRef {
	return events.ObjectRef{APIVersion: "v1", Kind: "Node", Name: name, UID: string(r.uid)}
}
