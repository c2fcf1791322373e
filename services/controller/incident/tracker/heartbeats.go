package tracker

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/controller/incident"
)

// replayIdle is the silence after which the stored signals are taken to have all been read.
const replayIdle = 3 * time.Second

// heartbeats tracks how far eventwatch has been heard, and who waits to hear more. It is safe for concurrent use.
type heartbeats struct {
	mutex sync.Mutex
	// began is when the subscription started, and lastMessage when it last delivered.
	began, lastMessage time.Time
	// current is true once the signals stored before that have been read. Wakes are deferred until then.
	current  bool
	deferred map[events.ObjectRef]struct{}
	// upTo holds the latest heartbeat for each namespace that an eventwatch is limited to, and under "" for all.
	upTo map[string]time.Time
	// since is the start of the present unbroken run of heartbeats.
	since, lastBeat time.Time
	waiting         map[events.ObjectRef]struct{}
}

func newHeartbeats() *heartbeats {
	return &heartbeats{deferred: map[events.ObjectRef]struct{}{}, upTo: map[string]time.Time{}, waiting: map[events.ObjectRef]struct{}{}}
}

func (h *heartbeats) begin(now time.Time) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.began, h.lastMessage = now, now
}

func (h *heartbeats) isCurrent() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.current
}

// of returns the time up to which a namespace has been heard, and since when without a break.
func (h *heartbeats) of(namespace string) (upTo, since time.Time) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return ordering.Latest(h.upTo[""], h.upTo[namespace]), h.since
}

// signal notes a signal that concerns some workloads, and returns those to wake now.
func (h *heartbeats) signal(concerned []events.ObjectRef, now time.Time) []events.ObjectRef {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.lastMessage = now
	if h.current {
		return concerned
	}
	for _, workload := range concerned {
		h.deferred[workload] = struct{}{}
	}
	return nil
}

// heartbeat notes a heartbeat, and returns the workloads to wake.
func (h *heartbeats) heartbeat(stamp time.Time, namespaces []string, now time.Time) []events.ObjectRef {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.lastMessage = now
	if !h.current && stamp.Before(h.began) {
		return nil
	}
	if now.Sub(h.lastBeat) > incident.RepeatPeriod {
		h.since = now
	}
	h.lastBeat = now
	if stamp.After(now) {
		// A clock that runs ahead cannot vouch for the future.
		stamp = now
	}
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		h.upTo[namespace] = ordering.Latest(h.upTo[namespace], stamp)
	}
	woken := h.becomeCurrent()
	for workload := range h.waiting {
		if namespaces[0] == "" || slices.Contains(namespaces, workload.Namespace) {
			woken = append(woken, workload)
			delete(h.waiting, workload)
		}
	}
	return woken
}

// tick ends a replay that no heartbeat has ended, and returns the workloads to wake.
func (h *heartbeats) tick(now time.Time) []events.ObjectRef {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if now.Sub(h.lastMessage) < replayIdle {
		return nil
	}
	return h.becomeCurrent()
}

func (h *heartbeats) becomeCurrent() []events.ObjectRef {
	woken := slices.Collect(maps.Keys(h.deferred))
	h.current, h.deferred = true, nil
	return woken
}

// await has a workload woken by the next heartbeat. It returns false if one has come since the one at heard.
func (h *heartbeats) await(workload events.ObjectRef, heard time.Time) bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if ordering.Latest(h.upTo[""], h.upTo[workload.Namespace]).After(heard) {
		return false
	}
	h.waiting[workload] = struct{}{}
	return true
}

func (h *heartbeats) forget(workload events.ObjectRef) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	delete(h.waiting, workload)
}
