// Command basalt-eventwatch turns Events and pod states into classified signals on the bus.
package main

import (
	"os"

	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/services/eventwatch"
)

func main() {
	os.Exit(service.Main(eventwatch.Definition()))
}
