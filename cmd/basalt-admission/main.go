// Command basalt-admission serves Basalt's admission webhooks.
package main

import (
	"os"

	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/services/admission"
)

func main() {
	os.Exit(service.Main(admission.Definition()))
}
