package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/basalt-sh/basalt/internal/sandbox"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/internal/sandbox/linked"
	"github.com/basalt-sh/basalt/internal/sandbox/realnode"
	"github.com/basalt-sh/basalt/internal/sandbox/simulator"
	"github.com/basalt-sh/basalt/internal/sandbox/supervisor"
)

// runCommand is how the sandbox starts its children: it executes itself again.
func runCommand() *cobra.Command {
	command := &cobra.Command{Use: sandbox.RunCommand, Hidden: true}
	for name, run := range map[string]func([]string) error{
		layout.Etcd:              linked.Etcd,
		layout.APIServer:         linked.APIServer,
		layout.ControllerManager: linked.ControllerManager,
		layout.KubeScheduler:     linked.Scheduler,
		layout.NATS:              linked.NATS,
		layout.Simulator:         simulator.Main,
		layout.RealNode:          realnode.Main,
		realnode.InitName:        realnode.Init,
		sandbox.Reaper:           reap,
	} {
		command.AddCommand(&cobra.Command{
			Use:                name,
			DisableFlagParsing: true,
			RunE:               func(_ *cobra.Command, args []string) error { return run(args) },
		})
	}
	return command
}

func reap(args []string) error {
	if len(args) != 1 {
		return errors.New("the reaper takes the sandbox's directory")
	}
	// Nobody is left to tell of an error.
	dir := layout.Dir(args[0])
	return supervisor.Reap(func() { _ = errors.Join(sandbox.Forget(dir), realnode.RemoveCgroups(dir)) })
}
