package events

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxBatch = 256
	// batchWait is how long a batch waits for one more event.
	batchWait = 2 * time.Millisecond
)

// Batch is some events of the lifecycle stream, in no promised order.
type Batch struct {
	Events []Event
	// Position is the highest stream sequence among the batch's messages.
	Position uint64
	// First is true for the first batch of a consumer. The stream may be new too, and then its positions start over.
	First bool
}

// SubscribeBatches gives handler all that the lifecycle stream holds and gets, until ctx ends. It is for a subscriber
// that stores events and cannot afford a commit for each. A batch is acknowledged once handler returns nil, and its events
// come again otherwise. The position is kept on the server under the name durable, and subscribers of one name share the work.
func (c *Client) SubscribeBatches(ctx context.Context, durable string, handler func(context.Context, Batch) error) error {
	for !c.conn.IsClosed() {
		if c.Connected() {
			c.reportRead(ctx, LifecycleStream, c.consumeBatches(ctx, durable, handler))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retryInterval):
		}
	}
	return nats.ErrConnectionClosed
}

func (c *Client) consumeBatches(ctx context.Context, durable string, handler func(context.Context, Batch) error) error {
	if err := c.EnsureStreams(ctx); err != nil {
		return err
	}
	creating, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := c.js.CreateOrUpdateConsumer(creating, LifecycleStream, jetstream.ConsumerConfig{
		Durable: durable, MaxAckPending: 16 * maxBatch, AckWait: progressInterval,
		// One that is forgotten goes by itself. If its subscriber returns after all, it reads the stream again.
		InactiveThreshold: DefaultStreamLimits().LifecycleAge,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(2*maxBatch), jetstream.PullHeartbeat(consumerHeartbeat))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for reconnects := c.conn.Stats().Reconnects; c.conn.Stats().Reconnects == reconnects; {
		var taken []jetstream.Msg
		for wait := idleCheck; len(taken) < maxBatch; wait = batchWait {
			message, err := messages.Next(jetstream.NextMaxWait(wait))
			if errors.Is(err, nats.ErrTimeout) {
				break
			} else if err != nil {
				return err
			}
			taken = append(taken, message)
		}
		if err := c.deliverBatch(ctx, taken, handler); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) deliverBatch(ctx context.Context, messages []jetstream.Msg, handler func(context.Context, Batch) error) error {
	if len(messages) == 0 {
		return nil
	}
	var batch Batch
	for _, message := range messages {
		meta, err := message.Metadata()
		if err != nil {
			return err
		}
		batch.Position, batch.First = max(batch.Position, meta.Sequence.Stream), batch.First || meta.Sequence.Consumer == 1
		if e, err := decodeMessage(message); err != nil {
			c.onError(fmt.Errorf("skipped a message on %s: %w", message.Subject(), err))
		} else {
			e.Delivery = int(meta.NumDelivered)
			batch.Events = append(batch.Events, e)
		}
	}
	settle := jetstream.Msg.Ack
	if handler(ctx, batch) != nil {
		settle = func(message jetstream.Msg) error { return message.NakWithDelay(redeliveryDelay) }
	}
	for _, message := range messages {
		if err := settle(message); err != nil {
			return fmt.Errorf("acknowledge: %w", err)
		}
	}
	return nil
}
