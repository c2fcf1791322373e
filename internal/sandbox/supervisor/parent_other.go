//go:build !linux

package supervisor

import "syscall"

// dieWithParent leaves the work to the reaper, as only Linux has a parent-death signal.
func dieWithParent(*syscall.SysProcAttr) {}
