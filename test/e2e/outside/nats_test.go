// Package outside tests Basalt with what a user brings: a NATS cluster and a collector of traces.
package outside

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/pki"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/bustest"
	"github.com/basalt-sh/basalt/test/harness"
	"github.com/basalt-sh/basalt/test/rig"
)

const (
	replicas     = 3
	serverConfig = `include operator.conf
server_name: %[1]s
listen: %[2]q
jetstream {store_dir: %[1]s}
tls {cert_file: tls.crt, key_file: tls.key}
cluster {name: outside, listen: %[3]q, routes: [%[4]s]}
`
)

// cluster is three NATS servers in operator mode, with TLS. They are processes, so that one can die without a word to the others.
type cluster struct {
	t       *testing.T
	dir     string
	account nkeys.KeyPair
	urls    []string
	servers []*exec.Cmd
	admin   *events.Client
}

func serverName(index int) string { return fmt.Sprint("nats-", index) }

// startCluster returns once both streams are on all three servers.
func startCluster(t *testing.T) *cluster {
	c := &cluster{t: t, dir: t.TempDir()}
	authority, err := pki.LoadOrCreate(c.path("ca"), "bus")
	rig.Must(t, err)
	rig.Must(t, authority.IssueTo(c.path("tls"), pki.Identity{User: "bus", Hosts: []string{"127.0.0.1"}}))
	c.writeOperator()
	addresses := freeAddresses(t, 2*replicas)
	clients, routes := addresses[:replicas], addresses[replicas:]
	for i, address := range clients {
		c.write(serverName(i)+".conf", fmt.Sprintf(serverConfig, serverName(i), address, routes[i], `"nats://`+strings.Join(routes, `", "nats://`)+`"`))
		c.urls, c.servers = append(c.urls, "tls://"+address), append(c.servers, c.startServer(serverName(i)))
	}
	limits := events.DefaultStreamLimits()
	limits.Replicas = replicas
	c.admin, err = events.Connect(c.urls[0], events.WithStreams(limits),
		events.WithNATS(nats.DontRandomize(), nats.UserCredentials(c.issue("admin", c.account, jwt.Permissions{})), nats.RootCAs(c.path("ca.crt"))))
	rig.Must(t, err)
	t.Cleanup(c.admin.Close)
	bustest.Eventually(t, "the streams", func() bool {
		// A cluster that is still forming leaves a request unanswered.
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return c.admin.EnsureStreams(ctx) == nil
	})
	c.leader(events.SignalStream)
	c.leader(events.LifecycleStream)
	return c
}

func freeAddresses(t *testing.T, count int) (addresses []string) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Must(t, err)
		addresses = append(addresses, listener.Addr().String())
		defer listener.Close()
	}
	return addresses
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *cluster) write(name, text string) {
	rig.Must(c.t, os.WriteFile(c.path(name), []byte(text), 0o600))
}

func (c *cluster) startServer(name string) *exec.Cmd {
	var log strings.Builder
	command := exec.CommandContext(c.t.Context(), harness.Binary("basalt-sandbox"), "run", "nats", "-c", name+".conf")
	command.Dir, command.Stderr = c.dir, &log
	rig.Must(c.t, command.Start())
	c.t.Cleanup(func() {
		_ = command.Wait() // It was killed.
		if c.t.Failed() {
			c.t.Logf("the log of %s ends:\n%s", name, log.String()[max(0, log.Len()-3000):])
		}
	})
	return command
}

func (c *cluster) kill(index int) { rig.Must(c.t, c.servers[index].Process.Kill()) }

// leader waits until all the replicas of a stream are current, and returns the index of its leader.
func (c *cluster) leader(name string) (index int) {
	bustest.Eventually(c.t, "all the replicas of "+name, func() bool {
		stream, err := c.admin.JetStream().Stream(c.t.Context(), name)
		if err != nil {
			return false
		}
		state := stream.CachedInfo().Cluster
		_, err = fmt.Sscanf(state.Leader, "nats-%d", &index)
		return err == nil && len(state.Replicas) == replicas-1 && !slices.ContainsFunc(state.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current })
	})
	return index
}

func (c *cluster) newKey(create func() (nkeys.KeyPair, error)) (pair nkeys.KeyPair, public string) {
	pair, err := create()
	rig.Must(c.t, err)
	public, err = pair.PublicKey()
	rig.Must(c.t, err)
	return pair, public
}

func (c *cluster) sign(claims jwt.Claims, issuer nkeys.KeyPair) string {
	token, err := claims.Encode(issuer)
	rig.Must(c.t, err)
	return token
}

// writeOperator makes an operator with a system account and an account for Basalt.
func (c *cluster) writeOperator() {
	operator, operatorID := c.newKey(nkeys.CreateOperator)
	_, systemID := c.newKey(nkeys.CreateAccount)
	account, accountID := c.newKey(nkeys.CreateAccount)
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: jwt.NoLimit, DiskStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit}
	c.account = account
	c.write("operator.conf", fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%[2]s: %q, %s: %q}\n",
		c.sign(jwt.NewOperatorClaims(operatorID), operator), systemID, c.sign(jwt.NewAccountClaims(systemID), operator), accountID, c.sign(claims, operator)))
}

// issue writes a user's credentials file, and returns its path.
func (c *cluster) issue(name string, account nkeys.KeyPair, permissions jwt.Permissions) string {
	user, userID := c.newKey(nkeys.CreateUser)
	claims := jwt.NewUserClaims(userID)
	claims.Name, claims.Permissions = name, permissions
	seed, err := user.Seed()
	rig.Must(c.t, err)
	text, err := jwt.FormatUserConfig(c.sign(claims, account), seed)
	rig.Must(c.t, err)
	c.write(name+".creds", string(text))
	return c.path(name + ".creds")
}

// issueLikeTheChart writes a credentials file for each user of accounts.conf, with the permissions that it has there.
func (c *cluster) issueLikeTheChart() {
	text, err := os.ReadFile(harness.RepoPath("deploy", "charts", "basalt", "files", "accounts.conf"))
	rig.Must(c.t, err)
	variables := "NATS_SINK_SUBJECTS: []\n"
	for _, user := range append(deploy.AllServices(), "admin", "listener", "subscriber") {
		variables += "NATS_" + strings.ToUpper(user) + "_PASSWORD: unused\n"
	}
	c.write("accounts.conf", variables+string(text))
	options, err := server.ProcessConfigFile(c.path("accounts.conf"))
	rig.Must(c.t, err)
	for _, user := range options.Users {
		if user.Permissions == nil {
			continue
		}
		var permissions jwt.Permissions
		if publish := user.Permissions.Publish; publish != nil {
			permissions.Pub = jwt.Permission{Allow: publish.Allow, Deny: publish.Deny}
		}
		if subscribe := user.Permissions.Subscribe; subscribe != nil {
			permissions.Sub = jwt.Permission{Allow: subscribe.Allow, Deny: subscribe.Deny}
		}
		c.issue(user.Username, c.account, permissions)
	}
}
