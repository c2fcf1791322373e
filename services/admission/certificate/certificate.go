// Package certificate issues and rotates the webhooks' serving certificate.
//
// The replicas share the newest certificate through a Secret, and each of them runs
// the same steps. A rotation has three stages, so that at every moment the API
// server trusts whatever any replica serves:
//
//  1. The new certificate's CA joins the old one in the webhooks' caBundle.
//  2. Once the API servers have had time to load that, the replicas switch.
//  3. Once the replicas have had time to switch, the old CA is removed.
//
// The rotators on offer as libraries replace the CA in one step, which fails calls
// until every replica has caught up. Only the issuing is left to one here.
package certificate

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
)

const (
	// backdating is how long before its issue the library makes a certificate valid.
	backdating = time.Hour
	// publishedKey is the entry of the Secret that says since when the CA is in every caBundle.
	publishedKey = "published"
)

// issued is a serving certificate with a CA of its own. The CA's key is never kept.
type issued struct {
	pair tls.Certificate
	// authority is the CA's certificate, in PEM.
	authority []byte
	// published is zero until the authority is in every caBundle.
	published time.Time
}

// issue returns the data of a Secret with a new certificate.
func issue(hosts []string, lifetime time.Duration) (map[string][]byte, error) {
	chain, key, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{
		Host: hosts[0], AlternateDNS: hosts[1:], MaxAge: backdating + lifetime,
	})
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate for %s: %w", hosts[0], err)
	}
	return map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key}, nil
}

// parse reads the data of the Secret.
func parse(data map[string][]byte) (*issued, error) {
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, err
	}
	if len(pair.Certificate) != 2 {
		return nil, errors.New("the chain is not a certificate and its CA")
	}
	// An unreadable time counts as none, and is written again.
	published, _ := time.Parse(time.RFC3339Nano, string(data[publishedKey]))
	authority := pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: pair.Certificate[1]})
	return &issued{pair: pair, authority: authority, published: published}, nil
}

func (c *issued) validFor(hosts []string, now time.Time) bool {
	return now.Before(c.pair.Leaf.NotAfter) && !slices.ContainsFunc(hosts, func(host string) bool { return c.pair.Leaf.VerifyHostname(host) != nil })
}

// schedule times the stages of a rotation.
type schedule struct {
	lifetime time.Duration
}

// renewAt is after two thirds of the certificate's life, or of the configured lifetime if that is shorter.
func (s schedule) renewAt(leaf *x509.Certificate) time.Time {
	born := leaf.NotBefore.Add(backdating)
	return born.Add(min(s.lifetime, leaf.NotAfter.Sub(born)) / 3 * 2)
}

// switchAt comes sooner if the certificate in use is about to expire.
func (s schedule) switchAt(serving, newest *issued) time.Time {
	return newest.published.Add(min(time.Minute, s.lifetime/6, serving.pair.Leaf.NotAfter.Sub(newest.published)/2))
}

func (s schedule) retireAt(newest *issued) time.Time {
	return newest.published.Add(min(10*time.Minute, s.lifetime/2))
}

// bundle returns what a webhook's caBundle should hold now.
func (s schedule) bundle(current []byte, newest *issued, now time.Time) []byte {
	if !newest.published.IsZero() && !now.Before(s.retireAt(newest)) {
		return newest.authority
	}
	if bytes.Contains(current, newest.authority) {
		return current
	}
	return slices.Concat(newest.authority, current)
}

// choose returns what a replica should serve now. newest must have been published.
func (s schedule) choose(serving, newest *issued, hosts []string, now time.Time) *issued {
	if serving != nil && serving.validFor(hosts, now) && now.Before(s.switchAt(serving, newest)) {
		return serving
	}
	return newest
}

// untilNextStage is at most a minute, which is how soon a deleted Secret is noticed.
func (s schedule) untilNextStage(serving, newest *issued, now time.Time) time.Duration {
	wait := time.Minute
	for _, stage := range []time.Time{s.switchAt(serving, newest), s.retireAt(newest), s.renewAt(newest.pair.Leaf)} {
		if stage.After(now) {
			wait = min(wait, stage.Sub(now))
		}
	}
	return wait
}
