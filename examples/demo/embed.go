// Package demo gives basalt-sandbox the manifests in this folder, so that its demo runs outside the checkout.
package demo

import "embed"

//go:embed *.yaml
var files embed.FS

// Read returns a manifest by its file name.
func Read(name string) ([]byte, error) { return files.ReadFile(name) }
