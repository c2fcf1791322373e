// Command basalt-controller runs Jobs, flows and queues, and acts on incidents.
package main

import (
	"os"

	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/services/controller"
)

func main() {
	os.Exit(service.Main(controller.Definition()))
}
