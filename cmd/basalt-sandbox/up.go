package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/basalt-sh/basalt/internal/sandbox"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

func upCommand() *cobra.Command {
	options := sandbox.DefaultOptions()
	var stopWithStdin bool
	command := &cobra.Command{
		Use:   "up",
		Short: "Start a sandbox and stay in the foreground",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return up(options, stopWithStdin) },
	}
	options.AddFlags(command.Flags())
	command.Flags().BoolVar(&stopWithStdin, "stop-with-stdin", false, "stop when standard input closes, so as not to outlive a script")
	return command
}

func up(options sandbox.Options, stopWithStdin bool) error {
	ctx, stop := foreground()
	defer stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if stopWithStdin {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // An error means the same as the end.
			cancel()
		}()
	}
	running, err := sandbox.Start(ctx, options, os.Stdout)
	if err != nil && ctx.Err() == nil {
		return err
	}
	if err == nil {
		printUsage(running)
		<-ctx.Done()
		running.Stop()
	}
	fmt.Println("Stopped. The same --dir resumes.")
	return nil
}

func printUsage(running *sandbox.Sandbox) {
	fmt.Printf(`
The control plane is real; nodes labelled sim.basalt.sh/node are simulated. In another terminal:

    . %s
    kubectl get nodes
    kubectl apply -f examples/demo/slow-volume.yaml
    kubectl get vcjob --watch

Logs are in %s. Ctrl-C stops everything.
`, layout.ShellQuote(running.Dir.Env()), running.Dir.Path("logs"))
	if running.UIURL != "" {
		fmt.Println("Basalt's page is at", running.UIURL)
	}
}

func readyCommand() *cobra.Command {
	dir := sandbox.DefaultOptions().Dir
	command := &cobra.Command{
		Use:   "ready",
		Short: "Exit 0 if a sandbox is ready",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if _, err := layout.Dir(dir).ReadAccess(); err != nil {
				return fmt.Errorf("no sandbox is ready in %s: %w", dir, err)
			}
			return nil
		},
	}
	command.Flags().StringVar(&dir, "dir", dir, "the sandbox's directory")
	return command
}
