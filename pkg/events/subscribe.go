package events

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Handler takes one event. Calls to the handler of one subscription never overlap.
// If it returns an error, a durable subscription delivers the event again later; any other ends with that error.
type Handler func(context.Context, Event) error

// SubscribeOption adjusts a subscription.
type SubscribeOption func(*subscription)

// Since starts from the stored events of that time instead of from now.
func Since(start time.Time) SubscribeOption {
	return func(s *subscription) { s.since = start }
}

// Durable keeps the subscription's position on the server under a name, so that it carries on after
// a restart. Each event is acknowledged after the handler returns. Subscribers of one name share the work.
func Durable(name string) SubscribeOption {
	return func(s *subscription) { s.durable = name }
}

// InOrder makes a durable subscription hold back each stream's later events until the handler has taken the one before.
func InOrder() SubscribeOption {
	return func(s *subscription) { s.inOrder = true }
}

// RetryAfter wraps a handler's error to say how long a durable subscription waits before it delivers the event again.
func RetryAfter(delay time.Duration, err error) error { return retryAfter{error: err, delay: delay} }

type retryAfter struct {
	error
	delay time.Duration
}

func (r retryAfter) Unwrap() error { return r.error }

// WithHeartbeats adds eventwatch's heartbeats, in order among the signals.
func WithHeartbeats() SubscribeOption {
	return func(s *subscription) { s.heartbeats = true }
}

const (
	redeliveryDelay = 2 * time.Second
	// progressInterval is well within the server's default of 30 s for an acknowledgement.
	progressInterval = 10 * time.Second
	// consumerHeartbeat is how often the server tells a quiet subscription that its consumer lives. In a cluster,
	// nothing but their absence shows that the consumer's server has died, if the client is connected to another.
	consumerHeartbeat = 1500 * time.Millisecond
	// idleCheck is how often a quiet subscription looks for a reconnect, after which its consumer may be gone.
	// It must exceed two heartbeats, because the library notices their absence only within one wait.
	idleCheck = 2*consumerHeartbeat + 500*time.Millisecond
)

type subscription struct {
	client     *Client
	since      time.Time
	durable    string
	heartbeats bool
	inOrder    bool
	handler    Handler
	handling   sync.Mutex
	end        context.CancelCauseFunc
}

// Subscribe calls handler for each event that matches filter, until ctx ends, and then returns nil.
// It rides out lost connections and lost streams. Events keep their order within a stream.
func (c *Client) Subscribe(ctx context.Context, filter Filter, handler Handler, options ...SubscribeOption) error {
	running, end := context.WithCancelCause(ctx)
	defer end(nil)
	s := &subscription{client: c, since: time.Now(), handler: handler, end: end}
	for _, apply := range options {
		apply(s)
	}
	if strings.ContainsAny(s.durable, ".*>/\\ \t\r\n") {
		return fmt.Errorf("durable name %q: leave out dots, wildcards, slashes and spaces", s.durable)
	}
	subjects, err := s.subjectsByStream(filter)
	if err != nil {
		return err
	}
	var followers sync.WaitGroup
	for stream, subjects := range subjects {
		followers.Go(func() { s.follow(running, &position{stream: stream, subjects: subjects, time: s.since}) })
	}
	followers.Wait()
	select {
	case <-ctx.Done():
		return nil
	default:
		return context.Cause(running)
	}
}

func (s *subscription) subjectsByStream(filter Filter) (map[string][]string, error) {
	subjects := map[string][]string{}
	for _, noun := range Nouns() {
		if (filter.Noun == "" || filter.Noun == noun) && (filter.Verb == "" || slices.Contains(noun.Verbs(), filter.Verb)) {
			narrowed := filter
			narrowed.Noun = noun
			subjects[StreamOf(noun)] = append(subjects[StreamOf(noun)], narrowed.Subject())
		}
	}
	if len(subjects) == 0 {
		return nil, fmt.Errorf("no event has noun %q and verb %q: the nouns are %v, and Noun.Verbs lists their verbs", filter.Noun, filter.Verb, Nouns())
	}
	if s.heartbeats {
		subjects[SignalStream] = append(subjects[SignalStream], HeartbeatSubject)
	}
	return subjects, nil
}

// position is kept as a time, not a sequence number, because a stream that is made again starts its numbers over.
type position struct {
	stream   string
	subjects []string
	time     time.Time
}

func (s *subscription) follow(ctx context.Context, at *position) {
	for ctx.Err() == nil {
		if s.client.Connected() {
			s.client.reportRead(ctx, at.stream, s.consume(ctx, at))
		} else if s.client.conn.IsClosed() {
			s.end(nats.ErrConnectionClosed)
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryInterval):
		}
	}
}

// reportRead reports why the reading of a stream ended. Missed heartbeats may be only a pause, and if they are more, the next try says so.
func (c *Client) reportRead(ctx context.Context, stream string, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, jetstream.ErrNoHeartbeat) {
		c.onError(fmt.Errorf("read %s: %w", stream, err))
	}
}

// consume reads through one consumer until it can no longer be trusted.
func (s *subscription) consume(ctx context.Context, at *position) error {
	consumer, err := s.consumer(ctx, at)
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(s.prefetch()), jetstream.PullHeartbeat(consumerHeartbeat))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	reconnects := s.client.conn.Stats().Reconnects
	for delivered := uint64(1); ; delivered++ {
		message, err := messages.Next(jetstream.NextMaxWait(idleCheck))
		for errors.Is(err, nats.ErrTimeout) {
			if s.client.conn.Stats().Reconnects != reconnects {
				return nil
			}
			message, err = messages.Next(jetstream.NextMaxWait(idleCheck))
		}
		if err != nil {
			return err
		}
		meta, err := message.Metadata()
		if err != nil {
			return err
		}
		if s.durable == "" && meta.Sequence.Consumer != delivered {
			return errors.New("messages were dropped on the way")
		}
		s.deliver(ctx, message, int(meta.NumDelivered))
		at.time = meta.Timestamp.Add(time.Nanosecond)
	}
}

// prefetch is small for a durable subscription, as acknowledgement timers run while messages wait here.
func (s *subscription) prefetch() int {
	if s.durable != "" {
		return 16
	}
	return 1024
}

func (s *subscription) consumer(ctx context.Context, at *position) (jetstream.Consumer, error) {
	if err := s.client.EnsureStreams(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	config := jetstream.ConsumerConfig{FilterSubjects: at.subjects, DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &at.time}
	if s.durable == "" {
		// Nobody who cannot list consumers can guess this name and take its messages.
		config.Name = rand.Text()
		config.AckPolicy, config.MemoryStorage, config.Replicas, config.InactiveThreshold = jetstream.AckNonePolicy, true, 1, time.Minute
		return s.client.js.CreateConsumer(ctx, at.stream, config)
	}
	config.Durable = s.durable
	existing, err := s.client.js.Consumer(ctx, at.stream, s.durable)
	if err == nil {
		config = existing.CachedInfo().Config
		config.FilterSubject, config.FilterSubjects = "", at.subjects
	} else if !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil, err
	}
	if s.inOrder {
		config.MaxAckPending = 1
	}
	return s.client.js.CreateOrUpdateConsumer(ctx, at.stream, config)
}

func decodeMessage(message jetstream.Msg) (Event, error) {
	e, err := Decode(message.Data())
	if err == nil && e.Subject() != message.Subject() {
		// Publish permissions go by subject, so an event on another's subject is not to be believed.
		err = fmt.Errorf("it holds an event for %s", e.Subject())
	}
	return e, err
}

func (s *subscription) deliver(ctx context.Context, message jetstream.Msg, delivery int) {
	e, err := decodeMessage(message)
	if err != nil {
		s.client.onError(fmt.Errorf("skipped a message on %s: %w", message.Subject(), err))
		s.settle(message.Term)
		return
	}
	e.Delivery = delivery
	if s.durable != "" {
		defer s.keepClaim(message)()
	}
	s.handling.Lock()
	defer s.handling.Unlock()
	if ctx.Err() != nil {
		s.settle(message.Nak)
		return
	}
	switch err := s.handler(ctx, e); {
	case err == nil:
		s.settle(message.Ack)
	case s.durable != "":
		retry := retryAfter{delay: redeliveryDelay}
		errors.As(err, &retry)
		s.settle(func() error { return message.NakWithDelay(retry.delay) })
	default:
		s.end(err)
	}
}

// keepClaim stops the server from giving a message to another subscriber while a slow handler has it.
func (s *subscription) keepClaim(message jetstream.Msg) (release func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(progressInterval):
				s.settle(message.InProgress)
			}
		}
	}()
	return func() { close(done) }
}

func (s *subscription) settle(reply func() error) {
	if s.durable == "" {
		return
	}
	if err := reply(); err != nil {
		s.client.onError(fmt.Errorf("acknowledge: %w", err))
	}
}
