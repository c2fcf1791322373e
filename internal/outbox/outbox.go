// Package outbox gets an object's lifecycle events to the bus without losing any.
//
// A reconciler Adds events to the status that it is about to write, and hands
// the written outbox to a Sender. What the bus has acknowledged is dropped from
// the next status that is written anyway, or by a write of its own after FlushDelay.
package outbox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// Capacity bounds an outbox. Beyond it the oldest events go, and subscribers see a gap in the sequence.
const Capacity = 128

// Add records an event under the next sequence number.
func Add(box *basalt.Outbox, at time.Time, verb events.Verb, data events.Data) {
	text, err := json.Marshal(data)
	if err != nil {
		// Only a time beyond the year 9999 does this. The subject and the type still tell the story.
		text, _ = json.Marshal(map[string]events.ObjectRef{"object": data.About()})
	}
	box.Sequence++
	box.Unsent = append(slices.Clip(box.Unsent), basalt.UnsentEvent{
		Sequence: box.Sequence, Noun: string(data.Noun()), Verb: string(verb),
		Time: metav1.NewMicroTime(at.Truncate(time.Microsecond)), Data: string(text),
	})
	box.Unsent = box.Unsent[max(0, len(box.Unsent)-Capacity):]
}

// Event returns the event that an entry of the object's outbox stands for. Its ID is always the same.
func Event(owner types.UID, entry basalt.UnsentEvent) (events.Event, error) {
	data := events.NewData(events.Noun(entry.Noun))
	if data == nil {
		return events.Event{}, fmt.Errorf("unknown noun %q", entry.Noun)
	}
	if err := json.Unmarshal([]byte(entry.Data), data); err != nil {
		return events.Event{}, err
	}
	return events.Event{
		ID:   events.NewID(string(owner), strconv.FormatInt(entry.Sequence, 10)),
		Time: entry.Time.Time, Verb: events.Verb(entry.Verb), Sequence: entry.Sequence, Data: data,
	}, nil
}

// after returns the entries that follow a sequence number.
func after(entries []basalt.UnsentEvent, sequence int64) []basalt.UnsentEvent {
	first := slices.IndexFunc(entries, func(entry basalt.UnsentEvent) bool { return entry.Sequence > sequence })
	if first < 0 {
		return nil
	}
	return entries[first:]
}
