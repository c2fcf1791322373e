// Package bustest gives a unit test a real NATS server of its own, in its process.
package bustest

import (
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/basalt-sh/basalt/pkg/events"
)

// patience is how long anything may take on a loaded machine.
const patience = time.Minute

// Server is NATS with JetStream on a loopback port. It stops when the test ends.
type Server struct {
	URL string

	t       testing.TB
	options server.Options
	running *server.Server
}

// Start starts a server.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, options: server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true}}
	s.Resume()
	t.Cleanup(s.Stop)
	s.URL, s.options.Port = s.running.ClientURL(), s.running.Addr().(*net.TCPAddr).Port
	return s
}

// Stop stops the server and keeps its store.
func (s *Server) Stop() {
	s.running.Shutdown()
	s.running.WaitForShutdown()
}

// Resume starts a stopped server at the same address.
func (s *Server) Resume() {
	s.t.Helper()
	var err error
	if s.running, err = server.NewServer(s.options.Clone()); err != nil {
		s.t.Fatal(err)
	}
	s.running.Start()
	if !s.running.ReadyForConnections(patience) {
		s.t.Fatal("NATS did not start")
	}
}

// Connect returns a client that has made the streams.
func (s *Server) Connect(options ...events.Option) *events.Client {
	s.t.Helper()
	client, err := events.Connect(s.URL, append(options, events.WithStreams(events.DefaultStreamLimits()))...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(client.Close)
	Eventually(s.t, "the streams", func() bool { return client.EnsureStreams(s.t.Context()) == nil })
	return client
}

// JobEvent returns an event about a job, with an ID that follows from the arguments.
func JobEvent(verb events.Verb, namespace, name string) events.Event {
	return events.Event{
		ID: events.NewID(string(verb), namespace, name), Source: "/test", Time: time.Now(), Verb: verb,
		Data: &events.Job{Object: events.ObjectRef{Kind: "Job", Namespace: namespace, Name: name}},
	}
}

// Receive returns a channel's next value, or fails the test if none comes.
func Receive[T any](t testing.TB, channel <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-channel:
	case <-time.After(patience):
		t.Fatal("nothing arrived")
	}
	return value
}

// Eventually waits until done reports true, or fails the test.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
