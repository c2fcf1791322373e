package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// AddHealthCheck makes /healthz fail while check does. Use it for what a restart could mend.
func (r *Runtime) AddHealthCheck(name string, check func() error) { r.health.add(name, check) }

// AddReadyCheck makes /readyz fail while check does. The bus is never a reason: jobs run without it.
func (r *Runtime) AddReadyCheck(name string, check func() error) { r.readiness.add(name, check) }

func (r *Runtime) serveHTTP(address string, profiling bool) (stop func(), err error) {
	r.AddReadyCheck("caches", func() error {
		if !r.synced.Load() {
			return errors.New("not filled yet")
		}
		return nil
	})
	mux := http.NewServeMux()
	mux.Handle("/healthz", &r.health)
	mux.Handle("/readyz", &r.readiness)
	mux.Handle("/metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	if profiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--http-addr: %w", err)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			r.Log.Error("the HTTP server stopped", "error", err)
		}
	}()
	return func() { _ = server.Close() }, nil
}

// checks answers a probe. Checks can be added while it is being served.
type checks struct {
	mutex sync.RWMutex
	all   []func() error
}

func (c *checks) add(name string, check func() error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.all = append(c.all, func() error {
		if err := check(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

func (c *checks) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	c.mutex.RLock()
	defer c.mutex.RUnlock()
	var failures []error
	for _, check := range c.all {
		failures = append(failures, check())
	}
	if err := errors.Join(failures...); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// readyOnceSynced relies on the manager filling its caches before it starts any runnable.
type readyOnceSynced struct{ synced *atomic.Bool }

func (r readyOnceSynced) Start(context.Context) error {
	r.synced.Store(true)
	return nil
}

func (readyOnceSynced) NeedLeaderElection() bool { return false }
