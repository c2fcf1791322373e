package sandbox

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"strconv"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/internal/sandbox/pki"
)

const (
	mastersGroup = "system:masters"
	serviceRange = "10.96.0.0/16"
	apiServiceIP = "10.96.0.1"
)

// apiBind returns where the API server listens.
func (s *Sandbox) apiBind() netip.AddrPort {
	return netip.MustParseAddrPort(cmp.Or(s.options.APIAddr, s.state.address(apiSlot)))
}

// apiHost returns the address at which this machine reaches the API server.
func (s *Sandbox) apiHost() string {
	if ip := s.apiBind().Addr(); !ip.IsUnspecified() {
		return ip.String()
	}
	return loopback
}

func (s *Sandbox) apiAddress(host string) string {
	return net.JoinHostPort(host, strconv.Itoa(int(s.apiBind().Port())))
}

func (s *Sandbox) pki(name string) string { return s.Dir.Path("pki", name) }

// issueCredentials keeps the authorities and the token key of an earlier run, so that old kubeconfigs still work.
func (s *Sandbox) issueCredentials() (err error) {
	if s.authority, err = pki.LoadOrCreate(s.pki("ca"), "basalt-sandbox"); err != nil {
		return err
	}
	// etcd has an authority of its own, or any Kubernetes user's certificate would open it.
	etcd, err := pki.LoadOrCreate(s.pki("etcd-ca"), "basalt-sandbox-etcd")
	if err != nil {
		return err
	}
	if _, _, err := keyutil.LoadOrGenerateKeyFile(s.pki("tokens.key")); err != nil {
		return err
	}
	masters := []string{mastersGroup}
	apiHosts := append([]string{
		s.apiHost(), loopback, "localhost", apiServiceIP,
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	}, s.options.APIHosts...)
	return errors.Join(
		etcd.IssueTo(s.pki("etcd"), pki.Identity{User: layout.Etcd, Hosts: []string{loopback}}),
		s.authority.IssueTo(s.pki(layout.APIServer), pki.Identity{User: layout.APIServer, Groups: masters, Hosts: apiHosts}),
		s.authority.IssueTo(s.pki(layout.Simulator), pki.Identity{User: layout.Simulator, Hosts: []string{loopback}}),
		s.writeCertKubeconfig(layout.Admin, pki.Identity{User: "admin", Groups: masters}),
		s.writeCertKubeconfig(layout.Simulator, pki.Identity{User: "basalt-simulator", Groups: masters}),
		s.writeCertKubeconfig(layout.ControllerManager, pki.Identity{User: "system:kube-controller-manager", Groups: masters}),
		s.writeCertKubeconfig(layout.KubeScheduler, pki.Identity{User: "system:kube-scheduler"}),
	)
}

func (s *Sandbox) writeCertKubeconfig(name string, identity pki.Identity) error {
	pair, err := s.authority.Issue(identity)
	if err != nil {
		return err
	}
	return s.writeKubeconfig(name, s.apiAddress(s.apiHost()), &clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key})
}

func (s *Sandbox) writeKubeconfig(name, address string, user *clientcmdapi.AuthInfo) error {
	const cluster = "basalt-sandbox"
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{cluster: {Server: "https://" + address, CertificateAuthorityData: s.authority.Cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{cluster: {Cluster: cluster, AuthInfo: name}},
		CurrentContext: cluster,
	})
	if err != nil {
		return err
	}
	return layout.WriteFile(s.Dir.Kubeconfig(name), text)
}
