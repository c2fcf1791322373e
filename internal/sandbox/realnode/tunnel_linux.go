package realnode

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/basalt-sh/basalt/internal/sandbox/clusternet"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

// serveTunnel runs the HTTP CONNECT proxy through which the API server reaches the kubelet, pods and Services.
func serveTunnel(config Config, node network) error {
	authorities, err := cert.NewPool(config.CAFile)
	if err != nil {
		return err
	}
	pair, err := tls.LoadX509KeyPair(config.CertFile, config.KeyFile)
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", config.TunnelAddress, &tls.Config{
		Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authorities,
	})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: tunnel{node: node, simulator: config.SimulatorAddress}, ReadHeaderTimeout: time.Minute}
	go func() { slog.Error("the tunnel has stopped", "error", server.Serve(listener)) }()
	return nil
}

type tunnel struct {
	node      network
	simulator string
}

func (t tunnel) dial(address string) (net.Conn, error) {
	if address == t.simulator {
		return net.Dial("tcp", address)
	}
	return t.node.Dial(address)
}

func (t tunnel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect || r.TLS.PeerCertificates[0].Subject.CommonName != layout.APIServer {
		http.Error(w, "only the API server may connect", http.StatusForbidden)
		return
	}
	server, err := t.dial(r.URL.Host)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
		clusternet.Join(client, server)
	}
}
