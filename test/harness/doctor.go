package harness

import "os/exec"

// Doctor runs basalt doctor against the sandbox, as its administrator.
func (s *Sandbox) Doctor(flags ...string) (report []byte, err error) {
	args := append([]string{"doctor", "--kubeconfig", s.Kubeconfig, "--nats-url", s.NATSURL}, flags...)
	return exec.Command(Binary("basalt"), args...).CombinedOutput()
}
