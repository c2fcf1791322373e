package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/internal/sandbox/simulator"
	"github.com/basalt-sh/basalt/internal/sandbox/supervisor"
)

// RunCommand is the hidden subcommand through which the sandbox runs a server that is linked into it.
const RunCommand = "run"

const workloadGates = "--feature-gates=GenericWorkload=true,TopologyAwareWorkloadScheduling=true"

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
- {level: Metadata, userGroups: ["system:serviceaccounts"]}
`

// child describes a server that is linked into this program, or that --kube-bin-dir replaces.
// It has no grace: only the servers with data to flush need one.
func (s *Sandbox) child(name string, args ...string) supervisor.Spec {
	spec := supervisor.Spec{Name: name, Command: slices.Concat([]string{s.executable, RunCommand, name}, args)}
	if s.options.KubeBinDir != "" && strings.HasPrefix(name, "kube-") {
		spec.Command = append([]string{filepath.Join(s.options.KubeBinDir, name)}, args...)
	}
	if os.Getenv("GOGC") == "" {
		// Collecting less often trades memory for the CPU that the services under test need.
		spec.Env = []string{"GOGC=300"}
	}
	return spec
}

func (s *Sandbox) startEtcd() error {
	spec := s.child(layout.Etcd, "--addr", s.state.address(etcdSlot), "--data-dir", s.Dir.Path("data", "etcd"),
		"--cert-file", s.pki("etcd.crt"), "--key-file", s.pki("etcd.key"), "--trusted-ca-file", s.pki("etcd-ca.crt"))
	spec.Grace = 2 * time.Second
	return s.supervisor.Start(spec)
}

func (s *Sandbox) startAPIServer() error {
	args := []string{
		"--bind-address=" + s.apiBind().Addr().String(),
		"--secure-port=" + strconv.Itoa(int(s.apiBind().Port())),
		"--advertise-address=" + loopback,
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=" + serviceRange,
		"--etcd-servers=https://" + s.state.address(etcdSlot),
		"--etcd-cafile=" + s.pki("etcd-ca.crt"),
		"--etcd-certfile=" + s.pki("etcd.crt"),
		"--etcd-keyfile=" + s.pki("etcd.key"),
		"--tls-cert-file=" + s.pki(layout.APIServer+".crt"),
		"--tls-private-key-file=" + s.pki(layout.APIServer+".key"),
		"--client-ca-file=" + s.pki("ca.crt"),
		"--kubelet-certificate-authority=" + s.pki("ca.crt"),
		"--kubelet-client-certificate=" + s.pki(layout.APIServer+".crt"),
		"--kubelet-client-key=" + s.pki(layout.APIServer+".key"),
		"--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + s.pki("tokens.key"),
		"--service-account-signing-key-file=" + s.pki("tokens.key"),
		"--anonymous-auth=false",
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
		"--allow-privileged",
	}
	if s.options.WorkloadAPI {
		args = append(args, workloadGates, "--runtime-config=scheduling.k8s.io/v1beta1=true")
	}
	if s.options.Audit {
		policy := s.Dir.Path("config", "audit.yaml")
		if err := layout.WriteFile(policy, []byte(auditPolicy)); err != nil {
			return err
		}
		// The size, in megabytes, keeps the log in one file.
		args = append(args, "--audit-policy-file="+policy, "--audit-log-path="+s.Dir.AuditLog(), "--audit-log-maxsize=100000")
	}
	if s.options.RealNode {
		flag, err := s.egressFlag()
		if err != nil {
			return err
		}
		args = append(args, flag)
	}
	return s.supervisor.Start(s.child(layout.APIServer, args...))
}

func (s *Sandbox) apiServerReady(ctx context.Context) error {
	answer, err := s.clientset.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(ctx)
	// The answer has a line for each of dozens of checks, of which only a failing one is worth showing.
	for line := range strings.Lines(string(answer)) {
		if check, failing := strings.CutPrefix(line, "[-]"); failing {
			name, _, _ := strings.Cut(check, " ")
			return fmt.Errorf("its check %s has not passed", name)
		}
	}
	return err
}

func (s *Sandbox) kubeClientFlags(name string) []string {
	flags := []string{"--kubeconfig=" + s.Dir.Kubeconfig(name), "--leader-elect=false", "--secure-port=0", "--kube-api-qps=5000", "--kube-api-burst=10000"}
	if s.options.WorkloadAPI {
		flags = append(flags, workloadGates)
	}
	return flags
}

func (s *Sandbox) startControllerManager() error {
	controllers := []string{
		"garbage-collector", "pod-garbage-collector", "ttl-after-finished", "namespace", "resourcequota",
		"serviceaccount", "serviceaccount-token", "root-ca-certificate-publisher", "clusterrole-aggregation",
		"persistentvolume-binder", "persistentvolumeclaim-protection", "persistentvolume-protection", "ephemeral-volume", "resourceclaim",
		"job", "cronjob", "deployment", "replicaset", "statefulset", "daemonset", "disruption",
		"node-lifecycle", "taint-eviction", "endpoints", "endpointslice",
	}
	if s.options.WorkloadAPI {
		controllers = append(controllers, "podgroup-protection")
	}
	return s.supervisor.Start(s.child(layout.ControllerManager, append(s.kubeClientFlags(layout.ControllerManager),
		"--controllers="+strings.Join(controllers, "-controller,")+"-controller",
		"--root-ca-file="+s.pki("ca.crt"),
		"--service-account-private-key-file="+s.pki("tokens.key"),
		"--node-monitor-grace-period="+simulator.NodeGrace.String(),
		"--node-monitor-period=2s",
		"--node-eviction-rate=100",
		"--secondary-node-eviction-rate=100",
		"--large-cluster-size-threshold=0",
	)...))
}

func (s *Sandbox) startKubeScheduler() error {
	return s.supervisor.Start(s.child(layout.KubeScheduler, s.kubeClientFlags(layout.KubeScheduler)...))
}

func (s *Sandbox) startSimulator() error {
	return s.supervisor.Start(s.child(layout.Simulator, "--kubeconfig", s.Dir.Kubeconfig(layout.Simulator), "--addr", s.state.address(simulatorSlot),
		"--cert-file", s.pki(layout.Simulator+".crt"), "--key-file", s.pki(layout.Simulator+".key"), "--client-ca-file", s.pki("ca.crt")))
}

func (s *Sandbox) startNATS() error {
	if !s.options.NATS {
		return nil
	}
	// The password is in a file because anyone can read a command line.
	config := s.Dir.Path("config", "nats.conf")
	text := fmt.Sprintf("listen: %q\nauthorization: {user: basalt, password: %q, timeout: 30}\n", s.state.address(natsSlot), s.state.NATSPassword)
	if err := layout.WriteFile(config, []byte(text)); err != nil {
		return err
	}
	s.NATSURL = "nats://basalt:" + s.state.NATSPassword + "@" + s.state.address(natsSlot)
	spec := s.child(layout.NATS, "--config", config, "--jetstream", "--store_dir", s.Dir.Path("data", "nats"))
	spec.Grace = 2 * time.Second
	return s.supervisor.Start(spec)
}

func (s *Sandbox) natsReady(context.Context) error {
	if !s.options.NATS {
		return nil
	}
	connection, err := nats.Connect(s.NATSURL)
	if err == nil {
		connection.Close()
	}
	return err
}
