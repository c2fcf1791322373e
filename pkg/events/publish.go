package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrInvalid marks an event that can never be published, so that sending it again is pointless.
var ErrInvalid = errors.New("invalid event")

// maxInFlight keeps one call well below the connection's limit on unacknowledged messages.
const maxInFlight = 512

// Publish sends events in order and returns when the streams have stored them all.
// After an error some may have been stored; send them all again, as their IDs make that harmless.
// An invalid event is skipped, and reported with ErrInvalid once the others are stored.
func (c *Client) Publish(ctx context.Context, events ...Event) error {
	var invalid []error
	messages := make([]*nats.Msg, 0, len(events))
	for _, e := range events {
		message, err := c.message(e)
		if err != nil {
			invalid = append(invalid, fmt.Errorf("%w %q: %w", ErrInvalid, e.ID, err))
			continue
		}
		messages = append(messages, message)
	}
	for batch := range slices.Chunk(messages, maxInFlight) {
		err := c.send(ctx, batch)
		if errors.Is(err, jetstream.ErrNoStreamResponse) && c.limits != nil {
			if err = c.EnsureStreams(ctx); err == nil {
				err = c.send(ctx, batch)
			}
		}
		if err != nil {
			return fmt.Errorf("publish: %w", err)
		}
	}
	return errors.Join(invalid...)
}

func (c *Client) message(e Event) (*nats.Msg, error) {
	body, err := e.Encode()
	if err != nil {
		return nil, err
	}
	message := &nats.Msg{Subject: e.Subject(), Data: body, Header: nats.Header{
		"Content-Type":        {event.ApplicationCloudEventsJSON},
		jetstream.MsgIDHeader: {e.ID},
	}}
	if e.Repeat != 0 {
		message.Header.Set(jetstream.MsgIDHeader, e.ID+"/"+strconv.FormatInt(e.Repeat, 10))
	}
	if e.TraceParent != "" {
		message.Header.Set(traceParentExtension, e.TraceParent)
	}
	if limit := c.conn.MaxPayload(); limit > 0 && int64(message.Size()) > limit {
		return nil, nats.ErrMaxPayload
	}
	return message, nil
}

func (c *Client) send(ctx context.Context, messages []*nats.Msg) error {
	if !c.Connected() {
		return nats.ErrDisconnected
	}
	acks := make([]jetstream.PubAckFuture, len(messages))
	for i, message := range messages {
		// The library sets the reply subject, and refuses a message that has one from an earlier try.
		fresh := &nats.Msg{Subject: message.Subject, Header: message.Header, Data: message.Data}
		ack, err := c.js.PublishMsgAsync(fresh, jetstream.WithRetryAttempts(0))
		if err != nil {
			return err
		}
		acks[i] = ack
	}
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
