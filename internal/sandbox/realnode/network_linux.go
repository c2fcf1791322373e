package realnode

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const bridge = "cni0"

// network is the node's network namespace, seen from outside.
type network struct{ namespace *os.File }

func openNetwork(pid int) (network, error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	return network{namespace}, err
}

// within calls open on a thread in the namespace. Sockets and processes stay in the namespace in which they were made.
func within[T any](n network, open func() (T, error)) (result T, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The thread is never unlocked, so it ends with this goroutine and no other inherits the namespace.
		runtime.LockOSThread()
		if err = unix.Setns(int(n.namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			result, err = open()
		}
	}()
	<-done
	return result, err
}

// Listen implements clusternet.Network.
func (n network) Listen(address string) (net.Listener, error) {
	return within(n, func() (net.Listener, error) { return net.Listen("tcp4", address) })
}

// Dial implements clusternet.Network. It takes no names, as they would be resolved on other threads, outside.
func (n network) Dial(address string) (net.Conn, error) {
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, err
	}
	return within(n, func() (net.Conn, error) { return net.DialTimeout("tcp4", address, 10*time.Second) })
}

func (n network) configure(serviceRange string) error {
	command := exec.Command("ip", "-batch", "-")
	command.Stdin = strings.NewReader(strings.Join([]string{
		"link set lo up",
		// A fixed address, or the bridge would take a new one whenever a pod came or went.
		"link add " + bridge + " address 02:00:0a:58:00:01 type bridge",
		"address add " + IP + "/16 dev " + bridge,
		"link set " + bridge + " up",
		// Every ClusterIP is the node's own, so that a Service can be served by listening on it.
		"route add local " + serviceRange + " dev lo",
	}, "\n") + "\n")
	if output, err := within(n, command.CombinedOutput); err != nil {
		return fmt.Errorf("set up the node's network: %w: %s", err, output)
	}
	return nil
}
