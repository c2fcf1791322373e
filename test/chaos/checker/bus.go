package checker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ReadEvents returns the numbered events that a new subscriber gets when it asks the bus for everything.
func ReadEvents(ctx context.Context, url string, options ...nats.Option) ([]Event, error) {
	connection, err := nats.Connect(url, append(options, nats.Timeout(time.Minute))...)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	streams, err := jetstream.New(connection)
	if err != nil {
		return nil, err
	}
	name, err := streams.StreamNameBySubject(ctx, "basalt.v1.job.>")
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	consumer, err := streams.CreateConsumer(ctx, name, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: time.Minute})
	if err != nil {
		return nil, err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return nil, err
	}
	defer messages.Stop()
	var events []Event
	for range consumer.CachedInfo().NumPending {
		message, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return nil, err
		}
		event, err := decode(message.Data())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", message.Subject(), err)
		}
		if event.Sequence > 0 {
			events = append(events, event)
		}
	}
	return events, nil
}

func decode(body []byte) (Event, error) {
	var wire struct {
		ID, Type, Sequence string
		Data               struct{ Object struct{ UID string } }
	}
	if err := json.Unmarshal(body, &wire); err != nil || wire.Sequence == "" {
		return Event{}, err
	}
	sequence, err := strconv.ParseInt(wire.Sequence, 10, 64)
	return Event{ID: wire.ID, Type: wire.Type, Object: wire.Data.Object.UID, Sequence: sequence}, err
}

// ReadWipedEvents returns the events in a JetStream store that has been taken away from its server.
// That tells exactly which events went with it, so that the loss of any other is a fault.
func ReadWipedEvents(ctx context.Context, store string) ([]Event, error) {
	reader, err := server.NewServer(&server.Options{JetStream: true, StoreDir: store, DontListen: true, NoSigs: true, NoLog: true})
	if err != nil {
		return nil, err
	}
	reader.Start()
	defer reader.WaitForShutdown()
	defer reader.Shutdown()
	if !reader.ReadyForConnections(time.Minute) {
		return nil, fmt.Errorf("the store %s does not open", store)
	}
	events, err := ReadEvents(ctx, "", nats.InProcessServer(reader))
	for i := range events {
		events[i].Wiped = true
	}
	return events, err
}
