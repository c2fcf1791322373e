package supervisor

import "syscall"

// dieWithParent covers the case in which the reaper is killed together with the supervisor.
// The kernel watches the starting thread, which Go ends only under a goroutine that locked it.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
