package outbox

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

const (
	// FlushDelay is how long sent events stay in a status in the hope of another write.
	FlushDelay = 2 * time.Second
	retryDelay = 500 * time.Millisecond
)

// Publish returns once the bus has stored the events.
type Publish func(context.Context, ...events.Event) error

// Sender publishes outboxes in the background, so that a slow bus never holds up a reconcile.
// Add it to the manager.
type Sender struct {
	publish Publish
	log     *slog.Logger
	wake    chan struct{}

	mutex   sync.Mutex
	backlog []events.Event
	// queued and sent are the sequence numbers reached for each object.
	queued, sent map[types.UID]int64
	owners       []types.UID
}

// NewSender returns a Sender that publishes through publish.
func NewSender(publish Publish, log *slog.Logger) *Sender {
	return &Sender{publish: publish, log: log, wake: make(chan struct{}, 1), queued: map[types.UID]int64{}, sent: map[types.UID]int64{}}
}

// Send queues the events of a stored outbox that have not been queued before.
func (s *Sender) Send(owner types.UID, box basalt.Outbox) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, entry := range after(box.Unsent, s.queued[owner]) {
		s.queued[owner] = entry.Sequence
		event, err := Event(owner, entry)
		if err != nil {
			s.log.Warn("unreadable outbox entry", "owner", owner, "sequence", entry.Sequence, "error", err)
			// It still goes through the backlog, where it is dropped, so that it leaves the outbox in turn.
			event = events.Event{Sequence: entry.Sequence}
		}
		s.backlog, s.owners = append(s.backlog, event), append(s.owners, owner)
	}
	if len(s.backlog) > 0 {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// Trim returns the outbox without the events that the bus has.
func (s *Sender) Trim(owner types.UID, box basalt.Outbox) basalt.Outbox {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	box.Unsent = after(box.Unsent, s.sent[owner])
	return box
}

// FlushAt returns when an outbox is worth a status write of its own, or the zero time if it is empty.
func FlushAt(box basalt.Outbox) time.Time {
	if len(box.Unsent) == 0 {
		return time.Time{}
	}
	return box.Unsent[len(box.Unsent)-1].Time.Add(FlushDelay)
}

// Forget drops what is remembered of a deleted object. Its queued events are still sent.
func (s *Sender) Forget(owner types.UID) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.queued, owner)
	delete(s.sent, owner)
}

// Start sends until ctx ends.
func (s *Sender) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.wake:
		}
		s.mutex.Lock()
		batch, owners := s.backlog, s.owners
		s.backlog, s.owners = nil, nil
		s.mutex.Unlock()
		for s.publish(ctx, batch...) != nil {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(retryDelay):
			}
		}
		s.markSent(batch, owners)
	}
}

func (s *Sender) markSent(batch []events.Event, owners []types.UID) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for i, owner := range owners {
		if _, live := s.queued[owner]; live {
			s.sent[owner] = batch[i].Sequence
		}
	}
}
