package service

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/basalt-sh/basalt/internal/service/tracing"
	"github.com/basalt-sh/basalt/pkg/apis"
	"github.com/basalt-sh/basalt/pkg/events"
)

// Runtime is what a service's Setup builds on.
type Runtime struct {
	Manager ctrl.Manager
	// Config is for any further client. It is unthrottled, logs denials, and
	// refuses writes while this replica cannot be sure that it leads.
	Config *rest.Config
	// Namespace is the service's own.
	Namespace string
	Log       *slog.Logger
	Metrics   prometheus.Registerer
	// Bus is for subscribing. Send events with Publish or Announce.
	Bus    *events.Client
	Tracer *tracing.Tracer

	publisher *publisher
	health    checks
	readiness checks
	synced    atomic.Bool
}

func newRuntime(ctx context.Context, definition Definition, options options, log *slog.Logger) (*Runtime, error) {
	runtime := &Runtime{Namespace: options.namespace, Log: log, Metrics: metrics.Registry}
	name := "basalt-" + definition.Name
	var err error
	if runtime.Config, err = restConfig(options.kubeconfig, name); err != nil {
		return nil, err
	}
	runtime.Config.Wrap(logDenials(log, runtime.Metrics))

	managerOptions := ctrl.Options{
		Scheme:                  apis.NewScheme(),
		Metrics:                 metricsserver.Options{BindAddress: "0"},
		Cache:                   cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		GracefulShutdownTimeout: ptr.To(ShutdownTimeout),
		Controller: config.Controller{
			// A watch that lacks a permission waits for it instead of ending the process.
			CacheSyncTimeout: 365 * 24 * time.Hour,
			// That queue serves the first list last, which starves what arrived during a failover.
			UsePriorityQueue: ptr.To(false),
		},
	}
	if options.leaderElect {
		lease, err := newLease(runtime.Config, options.namespace, name)
		if err != nil {
			return nil, err
		}
		lease.configure(&managerOptions)
		runtime.Config.Wrap(lease.fence)
	}
	if definition.Manager != nil {
		definition.Manager(&managerOptions)
	}
	if runtime.Manager, err = ctrl.NewManager(runtime.Config, managerOptions); err != nil {
		return nil, err
	}
	if runtime.Tracer, err = tracing.New(ctx, name, log); err != nil {
		return nil, err
	}
	if runtime.publisher, err = newPublisher(definition.Name, options, runtime); err != nil {
		return nil, err
	}
	runtime.Bus = runtime.publisher.bus
	return runtime, nil
}

func restConfig(kubeconfig, userAgent string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("no cluster to talk to; set --kubeconfig: %w", err)
	}
	config.UserAgent = userAgent
	// The API server's priority and fairness sets the pace, and each service bounds its own concurrency.
	config.QPS = -1
	// The API server would compress each event of a watch, which costs both sides more than it saves inside a cluster.
	config.DisableCompression = true
	return config, nil
}

// Publish sends events, with this service as their source, and returns when the bus has stored them.
// Invalid events are logged and dropped, so an error always means that trying again may help.
func (r *Runtime) Publish(ctx context.Context, batch ...events.Event) error {
	return r.publisher.publish(ctx, batch)
}

// Announce sends an event in the background, best effort. It never blocks.
func (r *Runtime) Announce(event events.Event) {
	r.publisher.announce(event)
}

func (r *Runtime) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	r.publisher.close(ctx)
	if err := r.Tracer.Shutdown(ctx); err != nil {
		r.Log.Warn("spans were not exported", "error", err)
	}
}
