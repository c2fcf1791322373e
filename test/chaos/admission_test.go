package chaos

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/internal/sandbox/supervisor"
	"github.com/basalt-sh/basalt/internal/webhookconfig"
	"github.com/basalt-sh/basalt/test/harness"
)

// balancer stands in for admission's Service. It gives each connection to the next replica that is ready.
type balancer struct {
	replicas [2]string
	ready    func(replica int) bool
	// served counts each replica's connections.
	served [2]atomic.Int64
}

func (b *balancer) serve(listener net.Listener, first int) {
	for turn := first; ; turn++ {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		go b.forward(caller, turn)
	}
}

func (b *balancer) forward(caller net.Conn, turn int) {
	defer caller.Close()
	for _, i := range []int{turn % 2, (turn + 1) % 2} {
		if !b.ready(i) {
			continue
		}
		replica, err := net.Dial("tcp", b.replicas[i])
		if err != nil {
			continue
		}
		b.served[i].Add(1)
		// Whichever side ends, and however, the other is closed.
		go func() {
			defer replica.Close()
			_, _ = io.Copy(replica, caller)
		}()
		_, _ = io.Copy(caller, replica)
		return
	}
}

// addAdmissionReplica starts a second replica beside the sandbox's, and sends the webhooks' calls to both.
func (r *round) addAdmissionReplica() {
	const name = "admission-2"
	text, err := os.ReadFile(r.Dir.HTTPFile("admission"))
	r.Must(err)
	first, err := netip.ParseAddrPort(strings.TrimSpace(string(text)))
	r.Must(err)
	// The sandbox keeps the next ports free for further replicas.
	httpAddress, webhookAddress := netip.AddrPortFrom(first.Addr(), first.Port()+1).String(), netip.AddrPortFrom(first.Addr(), first.Port()+2).String()
	r.Must(layout.WriteFile(r.Dir.HTTPFile(name), []byte(httpAddress)))
	keeper, err := supervisor.New(r.Dir, []string{harness.Binary("basalt-sandbox"), "run", "reaper", r.T.TempDir()}, nil, func(string, ...any) {})
	r.Must(err)
	r.T.Cleanup(keeper.Close)
	r.Must(keeper.Start(supervisor.Spec{Name: name, Env: []string{"BASALT_NATS_URL=" + r.NATSURL}, Command: []string{
		harness.Binary("basalt-admission"), "--kubeconfig=" + r.Dir.Kubeconfig("admission"), "--namespace=" + layout.Namespace,
		"--http-addr=" + httpAddress, "--webhook-addr=" + webhookAddress,
	}}))

	mutating := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: named(webhookconfig.Name)}
	validating := &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: named(webhookconfig.Name)}
	r.Get(mutating)
	direct, err := url.Parse(*mutating.Webhooks[0].ClientConfig.URL)
	r.Must(err)
	r.balancer.replicas = [2]string{direct.Host, webhookAddress}
	r.balancer.ready = func(replica int) bool {
		_, err := r.get([]string{"admission", name}[replica], "/readyz")
		return err == nil
	}
	// The API server keeps one connection to an address. With an address for each configuration, both replicas work at once.
	for i, configuration := range []client.Object{mutating, validating} {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(first.Addr(), 0).String())
		r.Must(err)
		r.T.Cleanup(func() { _ = listener.Close() })
		go r.balancer.serve(listener, i)
		r.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			r.Get(configuration)
			text, err := json.Marshal(configuration)
			r.Must(err)
			r.Must(json.Unmarshal(bytes.ReplaceAll(text, []byte(direct.Host), []byte(listener.Addr().String())), configuration))
			return r.Client.Update(r.Ctx, configuration)
		}))
	}
}
