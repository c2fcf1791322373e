package realnode

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/basalt-sh/basalt/internal/sandbox/clusternet"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

// Main runs the node until SIGINT or SIGTERM, or until its kubelet or containerd ends.
func Main(args []string) error {
	config, err := parseConfig(args)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, root := range Cgroups(config.Dir) {
		if err := os.MkdirAll(root, 0o755); err != nil {
			return err
		}
	}
	err = runInit(ctx, config, args)
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, RemoveCgroups(config.Dir))
}

func runInit(ctx context.Context, config Config, args []string) error {
	// The parent-death signal follows this thread, so no other goroutine may take it and end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	first := exec.CommandContext(ctx, config.InitCommand[0], append(config.InitCommand[1:], args...)...)
	first.Env = []string{"PATH=" + os.Getenv("PATH")}
	first.Stdout, first.Stderr = os.Stdout, os.Stderr
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Pdeathsig:  syscall.SIGKILL,
	}
	// Init waits for the end of its input, which says that the network is ready.
	gate, err := first.StdinPipe()
	if err != nil {
		return err
	}
	if err := first.Start(); err != nil {
		return fmt.Errorf("make the node's namespaces: %w", err)
	}
	if err := errors.Join(connect(ctx, config, first.Process.Pid), gate.Close()); err != nil {
		return errors.Join(err, first.Process.Kill(), first.Wait())
	}
	return first.Wait()
}

// connect sets up the node's network, and the only ways into it and out of it.
func connect(ctx context.Context, config Config, pid int) error {
	node, err := openNetwork(pid)
	if err != nil {
		return err
	}
	if err := node.configure(config.ServiceRange); err != nil {
		return err
	}
	exits := map[string]string{config.APIServiceAddress: config.APIAddress}
	for _, port := range config.Ports {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		exits[address] = address
	}
	for inside, outside := range exits {
		listener, err := node.Listen(inside)
		if err != nil {
			return err
		}
		go clusternet.Forward(listener, func() (net.Conn, error) { return net.Dial("tcp", outside) })
	}
	return errors.Join(serveServices(ctx, config, node), serveTunnel(config, node))
}

func serveServices(ctx context.Context, config Config, node network) error {
	restConfig, err := clientcmd.BuildConfigFromFlags("", config.Dir.Kubeconfig(layout.Admin))
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	services, err := clusternet.ServeServices(ctx, client, node)
	if err != nil {
		return err
	}
	dns, err := within(node, func() (net.PacketConn, error) { return net.ListenPacket("udp", IP+":53") })
	if err != nil {
		return err
	}
	go services.ServeDNS(dns)
	return nil
}
