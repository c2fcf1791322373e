package sandbox

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/internal/sandbox/pki"
	"github.com/basalt-sh/basalt/internal/sandbox/realnode"
)

const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: HTTPConnect
    transport: {tcp: {url: "https://%s", tlsConfig: {caBundle: %q, clientCert: %q, clientKey: %q}}}
`

func (s *Sandbox) checkRealNode() (err error) {
	if !s.options.RealNode {
		return nil
	}
	images := make([]string, len(s.options.NodeImages))
	for i, path := range s.options.NodeImages {
		if images[i], err = filepath.Abs(path); err != nil {
			return err
		}
	}
	s.options.NodeImages = images
	return realnode.Check(s.Dir, images)
}

// egressFlag sends the API server's calls to kubelets, pods and Services through the real node's tunnel.
func (s *Sandbox) egressFlag() (string, error) {
	path := s.Dir.Path("config", "egress.yaml")
	text := fmt.Appendf(nil, egressConfig, s.state.address(tunnelSlot), s.pki("ca.crt"), s.pki(layout.APIServer+".crt"), s.pki(layout.APIServer+".key"))
	return "--egress-selector-config-file=" + path, layout.WriteFile(path, text)
}

func (s *Sandbox) startRealNode(ctx context.Context) error {
	// The Node of an earlier run would pass for Ready.
	if err := s.Client.DeleteAllOf(ctx, &corev1.Node{}, client.HasLabels{realnode.Label}); err != nil || !s.options.RealNode {
		return err
	}
	s.say("Starting containerd and a real kubelet, as node %q", realnode.Name)
	pair, err := s.authority.Issue(pki.Identity{User: "system:node:" + realnode.Name, Groups: []string{"system:nodes"}, Hosts: []string{realnode.IP, loopback}})
	if err != nil {
		return err
	}
	config := realnode.Config{
		Dir: s.Dir, InitCommand: s.child(realnode.InitName).Command,
		APIAddress: s.apiAddress(s.apiHost()), APIServiceAddress: apiServiceIP + ":443", ServiceRange: serviceRange,
		TunnelAddress: s.state.address(tunnelSlot), SimulatorAddress: s.state.address(simulatorSlot),
		CAFile: s.pki("ca.crt"), CertFile: s.pki(layout.Kubelet + ".crt"), KeyFile: s.pki(layout.Kubelet + ".key"),
		Images: s.options.NodeImages, Ports: s.options.NodePorts,
	}
	argument, err := config.Argument()
	user := &clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}
	if err := errors.Join(err, pair.Save(s.pki(layout.Kubelet)), s.writeKubeconfig(layout.Kubelet, config.APIServiceAddress, user)); err != nil {
		return err
	}
	spec := s.child(layout.RealNode, argument)
	spec.Grace = serviceGrace
	return s.supervisor.Start(spec)
}

func (s *Sandbox) realNodeReady(ctx context.Context) error {
	if !s.options.RealNode {
		return nil
	}
	var node corev1.Node
	if err := s.Client.Get(ctx, client.ObjectKey{Name: realnode.Name}, &node); err != nil || !takesPods(&node) {
		return errors.Join(err, fmt.Errorf("it is not Ready; see %s and %s", s.Dir.Log(layout.RealNode), s.Dir.Log(layout.Kubelet)))
	}
	return nil
}
