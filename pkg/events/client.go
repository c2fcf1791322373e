package events

import (
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	requestTimeout = 5 * time.Second
	retryInterval  = 500 * time.Millisecond
)

// Client is a connection to the bus. It reconnects without end and is safe for concurrent use.
type Client struct {
	conn    *nats.Conn
	js      jetstream.JetStream
	limits  *StreamLimits
	onError func(error)
	epoch   atomic.Uint64
	// created maps each stream's name to when it was made, in Unix nanoseconds.
	created sync.Map
}

// Option adjusts a Client.
type Option func(*clientOptions)

type clientOptions struct {
	nats    []nats.Option
	limits  *StreamLimits
	onError func(error)
}

// WithNATS passes options, such as credentials or TLS, to the NATS connection.
func WithNATS(options ...nats.Option) Option {
	return func(o *clientOptions) { o.nats = append(o.nats, options...) }
}

// WithStreams makes the client create the streams whenever it finds them missing. Subscribers need not.
func WithStreams(limits StreamLimits) Option {
	return func(o *clientOptions) { o.limits = &limits }
}

// WithErrorHandler reports the faults that the client rides out: lost connections, refused requests and undecodable messages.
func WithErrorHandler(handle func(error)) Option {
	return func(o *clientOptions) { o.onError = handle }
}

// Connect returns a client for the NATS server at address. The server need not be up yet.
func Connect(address string, options ...Option) (*Client, error) {
	settings := clientOptions{onError: func(error) {}}
	for _, apply := range options {
		apply(&settings)
	}
	client := &Client{limits: settings.limits, onError: settings.onError}
	conn, err := nats.Connect(address, append(client.connectionOptions(), settings.nats...)...)
	if parseErr := (*url.Error)(nil); errors.As(err, &parseErr) {
		// That error quotes the address, password and all.
		return nil, errors.New("the NATS URL is malformed: write it as nats://user:password@host:4222, with special characters percent-encoded")
	} else if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	client.conn = conn
	if client.js, err = jetstream.New(conn, jetstream.WithPublishAsyncTimeout(requestTimeout)); err != nil {
		conn.Close()
		return nil, err
	}
	return client, nil
}

func (c *Client) connectionOptions() []nats.Option {
	return []nats.Option{
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(retryInterval),
		nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(10 * time.Second),
		// A publish fails at once while the server is away, instead of arriving long after its caller gave up.
		nats.ReconnectBufSize(-1),
		nats.ConnectHandler(func(*nats.Conn) { c.epoch.Add(1) }),
		nats.ReconnectHandler(func(*nats.Conn) { c.epoch.Add(1) }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				c.onError(fmt.Errorf("connection lost: %w", err))
			}
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.onError(err) }),
	}
}

// Connected reports whether the server can be reached now.
func (c *Client) Connected() bool { return c.conn.IsConnected() }

// Epoch rises whenever events may have been lost: on each connection, and when EnsureStreams finds a stream new.
func (c *Client) Epoch() uint64 { return c.epoch.Load() }

// JetStream returns the underlying API, for what this package does not offer.
func (c *Client) JetStream() jetstream.JetStream { return c.js }

// Close ends the connection.
func (c *Client) Close() { c.conn.Close() }
