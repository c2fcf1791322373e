package certificate

import (
	"bytes"
	"crypto/x509"
	"testing"
	"time"
)

const lifetime = 30 * 24 * time.Hour

func mustIssue(t *testing.T, hosts []string) *issued {
	t.Helper()
	data, err := issue(hosts, lifetime)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return certificate
}

func trusts(bundle []byte, certificate *issued, host string) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err := certificate.pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
	return err == nil
}

func TestARotationIsTrustedHoweverTheAPIServerAndTheReplicasLag(t *testing.T) {
	hosts := []string{"basalt-admission.basalt-system.svc"}
	old, next, s := mustIssue(t, hosts), mustIssue(t, hosts), schedule{lifetime: lifetime}
	start := time.Now()

	// What a prompt replica has written, and serves, at each step of 10 s.
	bundles, served := [][]byte{old.authority, s.bundle(old.authority, next, start)}, []*issued{old, old}
	next.published = start
	for now := start; now.Before(start.Add(15 * time.Minute)); now = now.Add(10 * time.Second) {
		bundles = append(bundles, s.bundle(bundles[len(bundles)-1], next, now))
		served = append(served, s.choose(served[len(served)-1], next, hosts, now))
	}
	const apiServerLag, replicaLag = 6, 50
	for step := range bundles {
		if !trusts(bundles[max(step-apiServerLag, 0)], served[step], hosts[0]) {
			t.Fatalf("step %d: a slow API server does not trust a prompt replica", step)
		}
		if !trusts(bundles[step], served[max(step-replicaLag, 0)], hosts[0]) {
			t.Fatalf("step %d: a prompt API server does not trust a slow replica", step)
		}
	}
	if last := len(bundles) - 1; served[last] != next || !bytes.Equal(bundles[last], next.authority) {
		t.Error("the old certificate is still served or trusted at the end")
	}
}

func TestACertificateIsReplacedWhenItIsOldOrForAnotherHost(t *testing.T) {
	hosts, now := []string{"127.0.0.1"}, time.Now()
	certificate := mustIssue(t, hosts)
	for configured, want := range map[time.Duration]time.Duration{lifetime: lifetime / 3 * 2, 10 * lifetime: lifetime / 3 * 2, 3 * time.Hour: 2 * time.Hour} {
		if got := (schedule{lifetime: configured}).renewAt(certificate.pair.Leaf).Sub(now); (got - want).Abs() > 10*time.Minute {
			t.Errorf("with a lifetime of %s, renewal is in %s, want %s", configured, got, want)
		}
	}
	if !certificate.validFor(hosts, now) || certificate.validFor([]string{"other.svc"}, now) || certificate.validFor(hosts, now.Add(2*lifetime)) {
		t.Error("want it valid only for its own host, and only until it expires")
	}
}

func TestAReplicaSwitchesBeforeItsCertificateExpires(t *testing.T) {
	hosts, s := []string{"127.0.0.1"}, schedule{lifetime: 10 * lifetime}
	old, next := mustIssue(t, hosts), mustIssue(t, hosts)
	expiry := old.pair.Leaf.NotAfter
	next.published = expiry.Add(-10 * time.Second)
	wakes := next.published.Add(s.untilNextStage(old, next, next.published))
	if !wakes.Before(expiry) || s.choose(old, next, hosts, wakes) != next {
		t.Errorf("the replica wakes at %s, and must have switched by %s", wakes, expiry)
	}
}
