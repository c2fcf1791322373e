package events

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
)

const (
	typePrefix = "sh.basalt."
	typeSuffix = ".v1"

	sequenceExtension    = "sequence"
	traceParentExtension = "traceparent"
)

// Event is a CloudEvent of Basalt's, with its data decoded.
type Event struct {
	// ID is the same each time that the event is sent. See NewID.
	ID string
	// Source names the service, as in "/basalt/controller".
	Source string
	Time   time.Time
	Verb   Verb
	// Sequence orders the lifecycle events of one job or flow, from 1. It is 0 on other events.
	Sequence int64
	// TraceParent is the W3C trace context, when tracing is on.
	TraceParent string
	Data        Data
	// Repeat, if not 0, has the bus store the event again although it has just seen its ID.
	// Use a new number each time. It is not part of the CloudEvent.
	Repeat int64
	// Delivery counts the times that a subscription has been given the event, from 1. It is not part of the CloudEvent.
	Delivery int
}

// NewID derives an event's ID from the facts that make it distinct.
func NewID(facts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(facts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// Type returns the CloudEvents type, as in "sh.basalt.job.completed.v1".
func (e Event) Type() string {
	return typePrefix + string(e.Data.Noun()) + "." + string(e.Verb) + typeSuffix
}

// Subject returns the NATS subject, as in "basalt.v1.job.completed.team-a.train".
func (e Event) Subject() string {
	if e.Data.Noun() == NounHeartbeat {
		return HeartbeatSubject
	}
	about := e.Data.About()
	return subjectPrefix + string(e.Data.Noun()) + "." + token(string(e.Verb)) + "." + token(about.Namespace) + "." + token(about.Name)
}

// CloudEvent returns the event in the SDK's form.
func (e Event) CloudEvent() (event.Event, error) {
	out := event.New()
	if e.Data == nil {
		return out, errors.New("the event has no data")
	}
	out.SetID(e.ID)
	out.SetSource(e.Source)
	out.SetType(e.Type())
	out.SetTime(e.Time)
	if about := e.Data.About(); about.Name != "" {
		out.SetSubject(strings.TrimPrefix(about.Namespace+"/"+about.Name, "/"))
	}
	if e.Sequence > 0 {
		// The sequence extension is a string that sorts lexically.
		out.SetExtension(sequenceExtension, fmt.Sprintf("%010d", e.Sequence))
	}
	if e.TraceParent != "" {
		out.SetExtension(traceParentExtension, e.TraceParent)
	}
	if err := out.SetData(event.ApplicationJSON, e.Data); err != nil {
		return out, err
	}
	return out, out.Validate()
}

// Encode returns the event as structured CloudEvents JSON.
func (e Event) Encode() ([]byte, error) {
	out, err := e.CloudEvent()
	if err != nil {
		return nil, err
	}
	return out.MarshalJSON()
}

// Decode reads what Encode wrote.
func Decode(message []byte) (Event, error) {
	var in event.Event
	if err := json.Unmarshal(message, &in); err != nil {
		return Event{}, fmt.Errorf("not a CloudEvent: %w", err)
	}
	if err := in.Validate(); err != nil {
		return Event{}, fmt.Errorf("not a valid CloudEvent: %w", err)
	}
	return FromCloudEvent(in)
}

// FromCloudEvent decodes the data of an event that came by any transport, such as an HTTP sink.
func FromCloudEvent(in event.Event) (Event, error) {
	name, hasPrefix := strings.CutPrefix(in.Type(), typePrefix)
	name, hasSuffix := strings.CutSuffix(name, typeSuffix)
	noun, verb, _ := strings.Cut(name, ".")
	data := NewData(Noun(noun))
	if !hasPrefix || !hasSuffix || data == nil {
		return Event{}, fmt.Errorf("type %q is not one of Basalt's", in.Type())
	}
	if err := json.Unmarshal(in.Data(), data); err != nil {
		return Event{}, fmt.Errorf("data of %s: %w", in.Type(), err)
	}
	out := Event{ID: in.ID(), Source: in.Source(), Time: in.Time(), Verb: Verb(verb), Data: data}
	out.TraceParent, _ = in.Extensions()[traceParentExtension].(string)
	if text, ok := in.Extensions()[sequenceExtension].(string); ok {
		sequence, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return Event{}, fmt.Errorf("sequence of %s: %w", in.Type(), err)
		}
		out.Sequence = sequence
	}
	return out, nil
}
