package simulator

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/internal/sandbox/sim"
)

// logServer is the one endpoint of a kubelet that simulated nodes have, for kubectl logs.
type logServer struct {
	address                         netip.AddrPort
	certFile, keyFile, clientCAFile string
}

func (s *logServer) addFlags(flags *pflag.FlagSet) {
	flags.TextVar(&s.address, "addr", netip.AddrPort{}, "ip:port at which the API server reads logs")
	flags.StringVar(&s.certFile, "cert-file", "", "serving certificate")
	flags.StringVar(&s.keyFile, "key-file", "", "its key")
	flags.StringVar(&s.clientCAFile, "client-ca-file", "", "the CA of the API server's client certificate")
}

func (s *logServer) serve(ctx context.Context, pods corelisters.PodLister) error {
	authorities, err := cert.NewPool(s.clientCAFile)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) { serveLog(w, r, pods) })
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "this node is simulated and runs no containers", http.StatusBadRequest)
	})
	server := &http.Server{
		Addr: s.address.String(), Handler: mux, ReadHeaderTimeout: time.Minute,
		TLSConfig: &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authorities},
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServeTLS(s.certFile, s.keyFile); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func serveLog(w http.ResponseWriter, r *http.Request, pods corelisters.PodLister) {
	if r.TLS.PeerCertificates[0].Subject.CommonName != layout.APIServer {
		http.Error(w, "only the API server may read logs", http.StatusForbidden)
		return
	}
	name := r.PathValue("container")
	find := func() (*corev1.Pod, corev1.ContainerStatus, error) {
		pod, err := pods.Pods(r.PathValue("namespace")).Get(r.PathValue("pod"))
		if err != nil {
			return nil, corev1.ContainerStatus{}, err
		}
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if status.Name == name && status.ContainerID != "" {
				return pod, status, nil
			}
		}
		return nil, corev1.ContainerStatus{}, fmt.Errorf("container %q in pod %q is waiting to start", name, pod.Name)
	}
	pod, first, err := find()
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	output := cmp.Or(pod.Annotations[sim.Output+"."+name], pod.Annotations[sim.Output], "This container is simulated: it runs nothing.")
	w.Header().Set("Content-Type", "text/plain")
	fmt.Fprintln(w, strings.TrimSuffix(output, "\n"))
	if r.FormValue("follow") != "true" || http.NewResponseController(w).Flush() != nil {
		return
	}
	// A followed log ends with the run. The only error is that the reader has left.
	_ = wait.PollUntilContextCancel(r.Context(), 250*time.Millisecond, true, func(context.Context) (bool, error) {
		_, status, _ := find()
		return status.State.Running == nil || status.ContainerID != first.ContainerID, nil
	})
}
