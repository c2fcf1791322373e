package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Message is a CloudEvent as an outside subscriber hears it. DataAs decodes its data.
type Message struct {
	event.Event
	// NATSSubject is the subject on the bus; Subject is the CloudEvent's attribute.
	NATSSubject string
	Header      nats.Header
	// Kind is the noun and the verb, such as "job.started". Name is the subject's last token.
	Kind, Name string
}

func parseMessage(subject string, header nats.Header, body []byte) (Message, error) {
	message := Message{NATSSubject: subject, Header: header}
	tokens := strings.Split(subject, ".")
	if len(tokens) != 6 {
		return message, fmt.Errorf("subject %q does not have six tokens", subject)
	}
	message.Kind, message.Name = tokens[2]+"."+tokens[3], tokens[5]
	if err := json.Unmarshal(body, &message.Event); err != nil {
		return message, fmt.Errorf("%s is not a CloudEvent: %w", subject, err)
	}
	if want := "sh.basalt." + message.Kind + ".v1"; message.Type() != want {
		return message, fmt.Errorf("%s has type %q, want %q", subject, message.Type(), want)
	}
	return message, message.Validate()
}

// Recorder is a plain NATS subscriber. It drops resends, and fails the test on anything but a valid CloudEvent.
type Recorder struct {
	env      *Env
	mutex    sync.Mutex
	messages []Message
	seen     map[string]bool
	faults   []error
}

// NATS connects to the bus until the test ends.
func (e *Env) NATS() *nats.Conn {
	e.T.Helper()
	connection, err := nats.Connect(e.NATSURL, nats.MaxReconnects(-1), nats.Timeout(e.Timeout))
	e.Must(err)
	e.T.Cleanup(connection.Close)
	return connection
}

// Record records the events of the test's namespace from now on.
func (e *Env) Record() *Recorder {
	e.T.Helper()
	return e.RecordSubject(e.subject())
}

func (e *Env) subject() string { return "basalt.v1.*.*." + e.Namespace + ".*" }

// RecordSubject records the events on a subject, such as "basalt.v1.node.>", from now on.
func (e *Env) RecordSubject(subject string) *Recorder {
	e.T.Helper()
	recorder := &Recorder{env: e, seen: map[string]bool{}}
	e.T.Cleanup(recorder.report)
	connection := e.NATS()
	_, err := connection.Subscribe(subject, recorder.add)
	e.Must(err)
	e.Must(connection.FlushTimeout(e.Timeout))
	return recorder
}

func (r *Recorder) add(raw *nats.Msg) {
	message, err := parseMessage(raw.Subject, raw.Header, raw.Data)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if err != nil {
		r.faults = append(r.faults, err)
	} else if key := message.Source() + " " + message.ID(); !r.seen[key] {
		r.seen[key] = true
		r.messages = append(r.messages, message)
	}
}

func (r *Recorder) report() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, fault := range r.faults {
		r.env.T.Error(fault)
	}
	if r.env.T.Failed() {
		var heard strings.Builder
		for _, message := range r.messages[max(0, len(r.messages)-40):] {
			fmt.Fprintf(&heard, "%s %s %s\n", message.Time().Format("15:04:05.000"), message.Kind, message.Name)
		}
		r.env.T.Logf("last heard on the bus:\n%s", heard.String())
	}
}

// Messages returns what has been heard, in order. A kind is "job.started", a prefix such as "job.", or empty for any; so is an empty name.
func (r *Recorder) Messages(kind, name string) []Message {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(r.messages), func(message Message) bool {
		return !strings.HasPrefix(message.Kind, kind) || name != "" && message.Name != name
	})
}

// Await waits for the first message that Messages would return.
func (r *Recorder) Await(kind, name string) Message {
	r.env.T.Helper()
	r.env.Eventually(fmt.Sprintf("%s %s on the bus", kind, name), func() bool { return len(r.Messages(kind, name)) > 0 })
	return r.Messages(kind, name)[0]
}

// Kinds returns the kind of each message.
func Kinds(messages []Message) []string {
	kinds := make([]string, len(messages))
	for i, message := range messages {
		kinds[i] = message.Kind
	}
	return kinds
}

// Stored returns the events of the test's namespace that JetStream holds, stream by stream.
// Unlike a Recorder, it misses nothing across a restart of NATS.
func (e *Env) Stored() (messages []Message) {
	e.T.Helper()
	connection := e.NATS()
	defer connection.Close()
	streams, err := jetstream.New(connection)
	e.Must(err)
	names := streams.StreamNames(e.Ctx)
	for name := range names.Name() {
		stream, err := streams.Stream(e.Ctx, name)
		e.Must(err)
		for next := uint64(1); ; {
			raw, err := stream.GetMsg(e.Ctx, next, jetstream.WithGetMsgSubject(e.subject()))
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				break
			}
			e.Must(err)
			message, err := parseMessage(raw.Subject, raw.Header, raw.Data)
			e.Must(err)
			messages, next = append(messages, message), raw.Sequence+1
		}
	}
	e.Must(names.Err())
	return messages
}
