package events

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Signals have a stream of their own, so that a flood of them cannot push out the rest.
const (
	SignalStream    = "BASALT_SIGNALS"
	LifecycleStream = "BASALT_EVENTS"
)

// StreamLimits bound the two streams. The oldest events go first.
type StreamLimits struct {
	Replicas       int
	SignalAge      time.Duration
	SignalBytes    int64
	LifecycleAge   time.Duration
	LifecycleBytes int64
}

// DefaultStreamLimits keeps an hour of signals and a week of the rest.
func DefaultStreamLimits() StreamLimits {
	return StreamLimits{Replicas: 1, SignalAge: time.Hour, SignalBytes: 256 << 20, LifecycleAge: 7 * 24 * time.Hour, LifecycleBytes: 512 << 20}
}

// Limits returns what the client was given WithStreams, or else the defaults.
func (c *Client) Limits() StreamLimits {
	if c.limits == nil {
		return DefaultStreamLimits()
	}
	return *c.limits
}

// StreamOf returns the name of the stream that holds a noun's events.
func StreamOf(noun Noun) string {
	if noun == NounSignal || noun == NounHeartbeat {
		return SignalStream
	}
	return LifecycleStream
}

func (l StreamLimits) streams() []jetstream.StreamConfig {
	signals := jetstream.StreamConfig{Name: SignalStream, MaxAge: l.SignalAge, MaxBytes: l.SignalBytes, Replicas: l.Replicas, Subjects: []string{HeartbeatSubject}}
	lifecycle := jetstream.StreamConfig{Name: LifecycleStream, MaxAge: l.LifecycleAge, MaxBytes: l.LifecycleBytes, Replicas: l.Replicas}
	for _, noun := range Nouns() {
		stream := &lifecycle
		if StreamOf(noun) == SignalStream {
			stream = &signals
		}
		stream.Subjects = append(stream.Subjects, subjectPrefix+string(noun)+".>")
	}
	return []jetstream.StreamConfig{signals, lifecycle}
}

// EnsureStreams creates the streams that are missing, if the client was made WithStreams.
// It leaves existing ones as they are, since an operator may have tuned them.
func (c *Client) EnsureStreams(ctx context.Context) error {
	if c.limits == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, config := range c.limits.streams() {
		stream, err := c.js.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			stream, err = c.js.CreateStream(ctx, config)
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			stream, err = c.js.Stream(ctx, config.Name)
		}
		if err != nil {
			return fmt.Errorf("stream %s: %w", config.Name, err)
		}
		// Another client may have been the one to make it again.
		created := stream.CachedInfo().Created.UnixNano()
		if before, _ := c.created.Swap(config.Name, created); before != created {
			c.epoch.Add(1)
		}
	}
	return nil
}
