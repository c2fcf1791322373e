package realnode

import (
	"errors"
	"fmt"

	"github.com/basalt-sh/basalt/internal/sandbox/clusternet"
	"github.com/basalt-sh/basalt/internal/sandbox/image"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %q
conf_dir = %q
`

const cniConfig = `{"cniVersion": "0.4.0", "name": "sandbox", "plugins": [{
  "type": "bridge", "bridge": %q, "isGateway": true,
  "ipam": {"type": "host-local", "subnet": %q, "gateway": %q, "routes": [{"dst": "0.0.0.0/0"}]}
}]}
`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://%s
authentication: {x509: {clientCAFile: %q}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
tlsCertFile: %q
tlsPrivateKeyFile: %q
cgroupRoot: %q
clusterDomain: %q
clusterDNS: [%q]
resolvConf: ""
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/kubelet/volume-plugins
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
serializeImagePulls: false
registryPullQPS: 0
nodeStatusUpdateFrequency: 2s
`

func writeConfiguration(config Config) error {
	const cniConfigFolder = configFolder + "/cni"
	return errors.Join(
		layout.WriteFile(configFolder+"/containerd.toml", fmt.Appendf(nil, containerdConfig, image.Name, cniFolder(), cniConfigFolder)),
		layout.WriteFile(cniConfigFolder+"/sandbox.conflist", fmt.Appendf(nil, cniConfig, bridge, podRange, IP)),
		layout.WriteFile(configFolder+"/kubelet.yaml", fmt.Appendf(nil, kubeletConfig,
			containerdSocket, config.CAFile, config.CertFile, config.KeyFile, cgroupRoot(config.Dir), clusternet.Domain, IP)),
	)
}
