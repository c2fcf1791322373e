package supervisor

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// Reap is the body of the reaper. Its standard input closes when the supervisor's
// process ends, however it ends; it then cleans up and kills its whole process group.
func Reap(cleanUp func()) error {
	if syscall.Getpgrp() != os.Getpid() {
		return errors.New("the reaper must lead its process group")
	}
	// The kernel sends SIGHUP to an orphaned group that has a paused member.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	_, _ = io.Copy(io.Discard, os.Stdin) // An error means the same as the end.
	cleanUp()
	return syscall.Kill(0, syscall.SIGKILL)
}
