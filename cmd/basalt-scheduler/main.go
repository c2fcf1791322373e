// Command basalt-scheduler admits and places whole gangs.
package main

import (
	"os"

	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/services/scheduler"
)

func main() {
	os.Exit(service.Main(scheduler.Definition()))
}
