//go:build !linux

package realnode

import "errors"

// Main is not available on this system.
func Main(args []string) error {
	_, err := parseConfig(args)
	return errors.Join(err, errors.ErrUnsupported)
}

// Init is not available on this system.
func Init(args []string) error { return Main(args) }
