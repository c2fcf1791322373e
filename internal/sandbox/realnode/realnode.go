// Package realnode runs a real kubelet and containerd in network, process and mount
// namespaces of their own. When their first process ends, the kernel removes every
// container, mount and network device with it.
//
// Main stays in the machine's namespaces and carries traffic across. It starts Init inside.
package realnode

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/basalt-sh/basalt/internal/sandbox/image"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

const (
	// Name is the name of the Node.
	Name = "real"
	// Label set to "true" marks the Node.
	Label = "sandbox.basalt.sh/real"
	// IP is the node's address, in its own network.
	IP = "10.88.0.1"
	// InitName is the name under which the sandbox's program must run Init.
	InitName = "node-init"

	podRange = "10.88.0.0/16"
)

// Config is what Main and Init are told.
type Config struct {
	Dir layout.Dir
	// InitCommand runs Init.
	InitCommand []string
	// APIAddress is the API server's address on this machine, and APIServiceAddress its address for the node.
	APIAddress, APIServiceAddress string
	ServiceRange                  string
	// TunnelAddress is where the API server asks for connections into the cluster.
	TunnelAddress string
	// SimulatorAddress is the only address outside the node to which the tunnel leads.
	SimulatorAddress string
	// CAFile, CertFile and KeyFile secure the kubelet and the tunnel.
	CAFile, CertFile, KeyFile string
	Images                    []string
	Ports                     []int
}

// Argument encodes the configuration as the one argument of Main and Init.
func (c Config) Argument() (string, error) {
	text, err := json.Marshal(c)
	return string(text), err
}

func parseConfig(args []string) (config Config, err error) {
	if len(args) != 1 {
		return config, errors.New("the real node takes its configuration as one argument")
	}
	err = json.Unmarshal([]byte(args[0]), &config)
	return config, err
}

// privateFolders are replaced on the node by empty ones in memory, so that its programs can use their usual paths.
func privateFolders() []string { return []string{"/run", "/var/lib", "/var/log"} }

// Check says what keeps this machine from running a real node with these files.
func Check(dir layout.Dir, images []string) error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("--real-node needs Linux and root")
	}
	var errs []error
	for _, path := range append([]string{string(dir)}, images...) {
		for _, folder := range privateFolders() {
			if strings.HasPrefix(path, folder+"/") {
				errs = append(errs, fmt.Errorf("the real node cannot see %s, as it has its own %s: use a path elsewhere", path, folder))
			}
		}
	}
	for _, archive := range images {
		if _, err := os.Stat(archive); err != nil {
			errs = append(errs, fmt.Errorf("--node-image: %w", err))
		}
	}
	var missing []string
	for _, program := range []string{"kubelet", "containerd", "ctr", "runc", "ip", "busybox"} {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, program)
		}
	}
	if cniFolder() == "" {
		missing = append(missing, "the CNI plugins")
	}
	if len(missing) > 0 {
		return errors.Join(append(errs, fmt.Errorf("--real-node needs %s: on Debian, run .ci/install-node", strings.Join(missing, ", ")))...)
	}
	_, err := image.Busybox(image.Name)
	return errors.Join(append(errs, err)...)
}

func cniFolder() string {
	for _, folder := range []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"} {
		if _, err := os.Stat(folder + "/bridge"); err == nil {
			return folder
		}
	}
	return ""
}
