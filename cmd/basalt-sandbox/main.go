// Command basalt-sandbox runs Basalt on one machine, with a real control plane and simulated nodes.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

func main() {
	root := &cobra.Command{
		Use:           "basalt-sandbox",
		Short:         "Run Basalt on this machine: a real control plane and NATS, with simulated nodes",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(upCommand(), demoCommand(), readyCommand(), runCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "basalt-sandbox:", err)
		os.Exit(1)
	}
}

// foreground prepares a command that owns a sandbox, and returns a context that ends when it is told to stop.
func foreground() (context.Context, context.CancelFunc) {
	log.SetLogger(logr.Discard())
	// Catching SIGPIPE keeps the sandbox up when the reader of its output goes away.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(context.Background(), signals...)
}
