package checker

import (
	"bytes"
	"cmp"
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

// ReadEvents returns those that are numbered or quote a log, of the events that a new subscriber gets when it asks the bus for everything.
func ReadEvents(ctx context.Context, url string, options ...nats.Option) (events []Event, err error) {
	connection, err := nats.Connect(url, append(options, nats.Timeout(time.Minute))...)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	streams, err := jetstream.New(connection, jetstream.WithDefaultTimeout(time.Minute))
	if err != nil {
		return nil, err
	}
	for _, subject := range []string{"basalt.v1.job.>", "basalt.v1.signal.>"} {
		found, err := readStream(ctx, streams, subject)
		if err != nil {
			return nil, err
		}
		events = append(events, found...)
	}
	return events, nil
}

// readStream reads the whole of the stream that holds a subject.
func readStream(ctx context.Context, streams jetstream.JetStream, subject string) (events []Event, err error) {
	name, err := streams.StreamNameBySubject(ctx, subject)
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
	for range consumer.CachedInfo().NumPending {
		message, err := messages.Next(jetstream.NextMaxWait(time.Minute))
		if err != nil {
			return nil, err
		}
		event, err := decode(message.Data())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", message.Subject(), err)
		}
		if event.Sequence > 0 || event.QuotesLog {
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
	if err := json.Unmarshal(body, &wire); err != nil {
		return Event{}, err
	}
	sequence, err := strconv.ParseInt(cmp.Or(wire.Sequence, "0"), 10, 64)
	return Event{ID: wire.ID, Type: wire.Type, Object: wire.Data.Object.UID, Sequence: sequence, QuotesLog: bytes.Contains(body, []byte(LogMark))}, err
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
