// Package pki issues the sandbox's keys and certificates.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

const lifetime = 10 * 365 * 24 * time.Hour

// Pair is a certificate and its key, in PEM.
type Pair struct{ Cert, Key []byte }

// Save writes stem.crt and stem.key.
func (p Pair) Save(stem string) error {
	return errors.Join(layout.WriteFile(stem+".key", p.Key), layout.WriteFile(stem+".crt", p.Cert))
}

// Authority is a certificate authority.
type Authority struct {
	// Cert is its certificate in PEM.
	Cert []byte
	pair tls.Certificate
}

// LoadOrCreate returns the authority in stem.crt and stem.key, and makes one if there is none.
func LoadOrCreate(stem, name string) (*Authority, error) {
	if _, err := os.Stat(stem + ".crt"); errors.Is(err, os.ErrNotExist) {
		template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
		pair, err := sign(template, nil, nil)
		if err != nil {
			return nil, err
		}
		if err := pair.Save(stem); err != nil {
			return nil, err
		}
	}
	pair, err := tls.LoadX509KeyPair(stem+".crt", stem+".key")
	if err != nil {
		return nil, fmt.Errorf("read %s.crt: %w", stem, err)
	}
	return &Authority{Cert: encode(pair.Leaf.Raw), pair: pair}, nil
}

// Identity is what a certificate vouches for.
type Identity struct {
	User   string
	Groups []string
	// Hosts are the names and addresses that it may serve.
	Hosts []string
}

// Issue signs a certificate for clients and servers.
func (a *Authority) Issue(identity Identity) (Pair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: identity.User, Organization: identity.Groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	for _, host := range identity.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, a.pair.Leaf, a.pair.PrivateKey)
}

// IssueTo signs a certificate and saves it as stem.crt and stem.key.
func (a *Authority) IssueTo(stem string, identity Identity) error {
	pair, err := a.Issue(identity)
	if err != nil {
		return err
	}
	return pair.Save(stem)
}

// sign makes a key and its certificate, which is self-signed if there is no parent.
func sign(template, parent *x509.Certificate, parentKey crypto.PrivateKey) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if parent == nil {
		parent, parentKey = template, key
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(lifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return Pair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: encode(der), Key: keyPEM}, err
}

func encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
