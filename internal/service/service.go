// Package service is the start-up that the services share: flags, logs,
// health, metrics, tracing, the bus, leader election and a clean stop.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	_ "golang.org/x/crypto/x509roots/fallback" // The images hold no CA certificates.
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/pkg/apis"
)

// ShutdownTimeout is how long a service has to stop its work.
const ShutdownTimeout = 5 * time.Second

// Definition is what sets one service apart.
type Definition struct {
	// Name is admission, controller, eventwatch, scheduler or history.
	Name string
	// Summary is one line for --help.
	Summary string
	// LeaderElected services run their manager's runnables in one replica at a time.
	LeaderElected bool
	// Flags adds the service's own flags. It may be nil.
	Flags func(*pflag.FlagSet)
	// Manager adjusts the manager's options, such as its cache, once the flags are parsed. It may be nil.
	Manager func(*ctrl.Options)
	// Permissions returns the rules to check at start-up. If it is nil, they are all of the service's.
	Permissions func() (deploy.Permissions, error)
	// OneOff returns what to do instead of running the service, if the flags ask for something. It may be nil.
	OneOff func() OneOff
	// Setup adds the service's work to the runtime's manager. It must not block.
	Setup func(context.Context, *Runtime) error
}

// OneOff is a piece of work that is done once, with no lease and no bus.
type OneOff func(context.Context, client.Client, *slog.Logger) error

// Main runs the service until SIGINT or SIGTERM and returns its exit status.
func Main(definition Definition) int {
	options, err := parseOptions(definition, os.Args[1:], os.LookupEnv)
	if errors.Is(err, pflag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "basalt-%s: %v (see --help)\n", definition.Name, err)
		return 2
	}
	if options.probe {
		return probe(options.httpAddr, os.Stdout)
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: options.logLevel}))
	ctrl.SetLogger(logr.FromSlogHandler(log.Handler()))
	klog.SetSlogLogger(log)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, definition, options, log); err != nil && ctx.Err() == nil {
		log.Error("stopped", "error", err)
		return 1
	}
	log.Info("stopped")
	return 0
}

// Run is Main for a caller that has its own arguments and log. It returns when ctx ends.
func Run(ctx context.Context, definition Definition, args []string, log *slog.Logger) error {
	options, err := parseOptions(definition, args, os.LookupEnv)
	if err != nil {
		return err
	}
	return run(ctx, definition, options, log)
}

func run(ctx context.Context, definition Definition, options options, log *slog.Logger) error {
	if definition.OneOff != nil && definition.OneOff() != nil {
		return runOneOff(ctx, definition, options, log)
	}
	runtime, err := newRuntime(ctx, definition, options, log)
	if err != nil {
		return err
	}
	defer runtime.close()
	go paceCollector(ctx)
	stopServing, err := runtime.serveHTTP(options.httpAddr, options.profiling)
	if err != nil {
		return err
	}
	defer stopServing()
	if err := runtime.reportMissingPermissions(ctx, definition); err != nil {
		return err
	}
	if err := definition.Setup(ctx, runtime); err != nil {
		return err
	}
	if err := runtime.Manager.Add(readyOnceSynced{&runtime.synced}); err != nil {
		return err
	}
	log.Info("starting", "service", definition.Name, "http", options.httpAddr)
	return runtime.Manager.Start(ctx)
}

func runOneOff(ctx context.Context, definition Definition, options options, log *slog.Logger) error {
	config, err := restConfig(options.kubeconfig, "basalt-"+definition.Name)
	if err != nil {
		return err
	}
	cluster, err := client.New(config, client.Options{Scheme: apis.NewScheme()})
	if err != nil {
		return err
	}
	return definition.OneOff()(ctx, cluster, log)
}
