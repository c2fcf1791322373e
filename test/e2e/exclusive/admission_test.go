package exclusive

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	"github.com/basalt-sh/basalt/internal/webhookconfig"
	"github.com/basalt-sh/basalt/test/harness"
)

func TestWithAdmissionDownOnlyNewSpecsOfBasaltsKindsAreRefused(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "cpu=2")
	restart := vcbatch.LifecyclePolicy{Event: vcbus.PodFailedEvent, Action: vcbus.RestartJobAction}
	job := e.Job("running").Policies(restart).Task("w", 1).RunFor(sim.Forever).Create()
	e.AwaitPhase(job, vcbatch.Running)
	e.Process("admission").Stop()

	if err := e.TryCreate(e.Job("new").Task("w", 1).Build()); err == nil || !strings.Contains(err.Error(), "failed calling webhook") {
		t.Errorf("a Job went unchecked: %v", err)
	}
	pod := e.Pod("ordinary")
	e.Create(pod)
	e.Await(pod, "to run", func() bool { return pod.Status.Phase == corev1.PodRunning })

	// A restart needs a new PodGroup, and writes to its status.
	e.Annotate(job, "note", "still editable")
	e.Exit(e.Pods("running")[0], 1)
	e.Await(job, "to run again", func() bool { return job.Status.RetryCount == 1 && job.Status.State.Phase == vcbatch.Running })
	e.Exit(e.AwaitPods("running", 1, corev1.PodRunning)[0], 0)
	e.AwaitPhase(job, vcbatch.Completed)
}

// admissionReplica starts one more replica of the service, and returns the address of its webhooks.
func admissionReplica(e *harness.Env, args ...string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.Must(err)
	address := listener.Addr().String()
	e.Must(listener.Close())
	replica := exec.Command(harness.Binary("basalt-admission"),
		append(args, "--kubeconfig="+e.Dir.Kubeconfig("admission"), "--webhook-addr="+address, "--http-addr=127.0.0.1:0")...)
	replica.Env = []string{"BASALT_NATS_URL=" + e.NATSURL}
	replica.Stderr = e.T.Output()
	e.Must(replica.Start())
	e.T.Cleanup(func() {
		e.Must(replica.Process.Signal(os.Interrupt))
		e.Must(replica.Wait())
	})
	return address
}

// admissionHandshake returns the serial number of the certificate at an address, if the bundle vouches for it.
func admissionHandshake(address string, bundle []byte) (string, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	connection, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots})
	if err != nil {
		return "", err
	}
	return connection.ConnectionState().PeerCertificates[0].SerialNumber.String(), connection.Close()
}

func admissionClientConfig(e *harness.Env) admissionregistrationv1.WebhookClientConfig {
	configuration := &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: webhookconfig.Name}}
	e.Get(configuration)
	return configuration.Webhooks[0].ClientConfig
}

func TestNoCallFailsWhileSeveralReplicasRotateTheirCertificate(t *testing.T) {
	e := harness.New(t)
	const lifetime = "--cert-lifetime=30s"
	first, err := url.Parse(*admissionClientConfig(e).URL)
	e.Must(err)
	e.Process("admission").Restart(lifetime)
	replicas := []string{first.Host, admissionReplica(e, lifetime), admissionReplica(e, lifetime)}
	serials := func() (sets.Set[string], error) {
		all := sets.New[string]()
		for _, address := range replicas {
			serial, err := admissionHandshake(address, admissionClientConfig(e).CABundle)
			if err != nil {
				return nil, err
			}
			all.Insert(serial)
		}
		return all, nil
	}
	var before sets.Set[string]
	e.Eventually("every replica to serve", func() bool {
		before, err = serials()
		return err == nil
	})

	e.Eventually("all replicas to serve a new certificate, and the old CA to go", func() bool {
		now, err := serials()
		e.Must(err)
		e.Must(e.TryCreate(e.Job("probe").Task("w", 1).Build(), client.DryRunAll))
		authorities, err := certutil.ParseCertsPEM(admissionClientConfig(e).CABundle)
		e.Must(err)
		return now.Len() == 1 && !before.IsSuperset(now) && len(authorities) == 1
	})
}

func TestACertificateFromOutsideIsServedAndReloaded(t *testing.T) {
	e := harness.New(t)
	folder := t.TempDir()
	supply := func() []byte {
		chain, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		e.Must(err)
		e.Must(os.WriteFile(filepath.Join(folder, "tls.key"), key, 0o600))
		e.Must(os.WriteFile(filepath.Join(folder, "tls.crt"), chain, 0o600))
		return chain
	}
	awaitServing := func(address string, chain []byte) {
		e.Eventually("the supplied certificate to be served", func() bool {
			_, err := admissionHandshake(address, chain)
			return err == nil
		})
	}
	chain := supply()
	address := admissionReplica(e, "--cert-dir="+folder)
	awaitServing(address, chain)
	awaitServing(address, supply())
}
