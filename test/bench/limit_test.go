package bench

import (
	"testing"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/test/harness"
)

// A limit is a program that makes the same requests as Basalt, and decides nothing.
type limit int

const (
	// bare runs as an administrator, whom RBAC and fairness let pass, and nothing watches.
	bare limit = iota
	// fair runs under the services' accounts, and keeps open the watches that they would have.
	fair
)

// as returns a client with a service's permissions and priority.
func (c *cluster) as(service string) kubernetes.Interface {
	config, err := clientcmd.BuildConfigFromFlags("", c.Dir.Kubeconfig(service))
	c.Must(err)
	config.QPS, config.ContentType, config.DisableCompression = -1, runtime.ContentTypeProtobuf, true
	return kubernetes.NewForConfigOrDie(config)
}

// cluster returns a cluster with no services. For the fair limit, each of the watchers is sent every change to a resource.
func (l limit) cluster(b *testing.B, nodes int, resource string, watchers ...string) *cluster {
	c := newCluster(b, nodes, []string{})
	if l == bare {
		return c
	}
	c.creator, c.binder = c.as("controller"), c.as("scheduler")
	for _, service := range watchers {
		c.follow(c.as(service), resource, fields.Everything(), func(watch.Event) {})
	}
	return c
}

func podWatchers() []string { return []string{"controller", "eventwatch", "scheduler"} }

// released returns a cluster that runs the last release, with its own CRDs and webhooks.
func released(b *testing.B) *cluster {
	return withNodes(launchFrom(b, harness.Release(b, "bin"), deploy.Services()), benchNodes)
}
