// Package clusternet stands in for kube-proxy and the cluster's DNS on a single node:
// it serves ClusterIP Services over TCP, and their names.
package clusternet

import (
	"io"
	"log/slog"
	"net"
	"sync"
)

// Network is a network namespace.
type Network interface {
	Listen(address string) (net.Listener, error)
	Dial(address string) (net.Conn, error)
}

// Forward joins each connection that a listener accepts to one from dial, until the listener is closed.
func Forward(listener net.Listener, dial func() (net.Conn, error)) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			server, err := dial()
			if err != nil {
				slog.Info("cannot forward", "from", listener.Addr(), "error", err)
				return
			}
			defer server.Close()
			Join(client, server)
		}()
	}
}

// Join copies both ways until both have ended.
func Join(a, b net.Conn) {
	var group sync.WaitGroup
	group.Go(func() { pass(a, b) })
	pass(b, a)
	group.Wait()
}

// pass leaves errors to the two ends, which learn of them when the connection closes.
func pass(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
		_ = half.CloseWrite()
	} else {
		_ = to.Close()
	}
}
