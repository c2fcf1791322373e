// Package takeover runs two replicas of each leader-elected service, and times the standby.
package takeover

import (
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/test/harness"
	"github.com/basalt-sh/basalt/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// pair is the two replicas of a service.
type pair struct {
	service         string
	leader, standby *exec.Cmd
	lease           *coordinationv1.Lease
}

// startReplica returns once the replica is ready, which a standby is too.
func startReplica(e *harness.Env, service string) *exec.Cmd {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.Must(err)
	e.Must(listener.Close())
	log, err := os.OpenFile(e.Dir.Log(service), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	e.Must(err)
	defer log.Close()
	shell := rig.Shell{T: e.T, Env: []string{
		"BASALT_KUBECONFIG=" + e.Dir.Kubeconfig(service), "BASALT_NATS_URL=" + e.NATSURL, "BASALT_HTTP_ADDR=" + listener.Addr().String(),
	}}
	replica := shell.Command(harness.Binary("basalt-" + service))
	replica.Stderr = log
	e.Must(replica.Start())
	e.T.Cleanup(func() {
		_ = replica.Process.Kill() // It may have been ended already.
		_ = replica.Wait()
	})
	e.Eventually(service+" to be ready", func() bool {
		_, err := shell.Try(replica.Path, "--probe")
		return err == nil
	})
	return replica
}

func (p *pair) holder() string { return ptr.Deref(p.lease.Spec.HolderIdentity, "") }

func TestStandbyTakesOver(t *testing.T) {
	e := harness.Start(t, harness.Options{Services: []string{}}).NewEnv(t)
	e.AddNodes(1, "")
	bus := e.Record()
	var pairs []*pair
	for _, service := range []string{"controller", "eventwatch", "scheduler"} {
		p := &pair{service: service, leader: startReplica(e, service)}
		p.lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: layout.Namespace, Name: "basalt-" + service}}
		e.Await(p.lease, "to be held", func() bool { return p.holder() != "" })
		pairs = append(pairs, p)
	}

	for _, ending := range []struct {
		name   string
		signal syscall.Signal
		limit  time.Duration
	}{
		{"crash", syscall.SIGKILL, 20 * time.Second},
		// A standby looks at the Lease every one to two seconds. Waiting for it to expire would take 15.
		{"clean-stop", syscall.SIGTERM, 5 * time.Second},
	} {
		for _, p := range pairs {
			p.standby = startReplica(e, p.service)
		}
		ended := time.Now()
		for _, p := range pairs {
			e.Must(p.leader.Process.Signal(ending.signal))
		}
		job := e.Job(ending.name).Task("main", 2).Create()
		for _, p := range pairs {
			last := p.holder()
			e.Await(p.lease, "to change hands", func() bool { return p.holder() != "" && p.holder() != last })
			took := p.lease.Spec.AcquireTime.Sub(ended)
			t.Logf("%s: %s took over in %.1f s", ending.name, p.service, took.Seconds())
			if took > ending.limit {
				t.Errorf("want at most %s", ending.limit)
			}
			p.leader = p.standby
		}
		e.AwaitPhase(job, vcbatch.Completed)
		bus.Await("signal.benign", ending.name+"-main-0")
	}
}
