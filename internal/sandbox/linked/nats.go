package linked

import (
	"flag"

	"github.com/nats-io/nats-server/v2/server"
)

// NATS runs nats-server with its usual flags.
func NATS(args []string) error {
	flags := flag.NewFlagSet("nats-server", flag.ContinueOnError)
	options, err := server.ConfigureOptions(flags, args, server.PrintServerAndExit, flags.PrintDefaults, server.PrintTLSHelpAndDie)
	if err != nil {
		return err
	}
	bus, err := server.NewServer(options)
	if err != nil {
		return err
	}
	bus.ConfigureLogger()
	bus.Start()
	bus.WaitForShutdown()
	return nil
}
