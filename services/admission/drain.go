package admission

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// drainingServer goes on serving for a while after it is told to stop, and asks each caller to hang up.
// The API server keeps its connections to a pod that has left the Service, and does not
// retry a call that it sends just as the pod closes one.
type drainingServer struct {
	webhook.Server
	period   time.Duration
	draining atomic.Bool
}

func (s *drainingServer) Register(path string, hook http.Handler) {
	s.Server.Register(path, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if s.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		hook.ServeHTTP(w, request)
	}))
}

func (s *drainingServer) Start(ctx context.Context) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		s.draining.Store(true)
		time.AfterFunc(s.period, stop)
	})()
	return s.Server.Start(serving)
}
