package harness

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// TestKey is the label and the taint that reserve nodes for one test. Its value is the test's namespace.
const TestKey = "test.basalt.sh/owner"

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Env is one test's part of a sandbox. Its methods end the test when they fail.
type Env struct {
	*Sandbox
	T testing.TB
	// Ctx outlives the test's clean-ups.
	Ctx       context.Context
	Namespace string
	// Timeout bounds each wait. It is generous because it only matters when a test fails.
	Timeout time.Duration
	// Unpinned lets the pods of objects created from now on run on any node.
	Unpinned bool

	nodes int
}

// New gives a test a namespace in the package's sandbox. Parallel tests call t.Parallel first.
func New(t testing.TB) *Env {
	t.Helper()
	dir := os.Getenv(sandboxVariable)
	if dir == "" {
		t.Fatal("there is no shared sandbox: the package's TestMain must call harness.Main")
	}
	sandbox, err := Attach(dir)
	if err != nil {
		t.Fatal(err)
	}
	return sandbox.NewEnv(t)
}

// NewEnv gives a test a namespace in this sandbox.
func (s *Sandbox) NewEnv(t testing.TB) *Env {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	e := &Env{Sandbox: s, T: t, Ctx: ctx, Namespace: namespaceFor(t.Name()), Timeout: 2 * time.Minute}
	if text := os.Getenv("BASALT_TEST_TIMEOUT"); text != "" {
		var err error
		e.Timeout, err = time.ParseDuration(text)
		e.Must(err)
	}
	e.Must(e.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}}))
	t.Cleanup(e.cleanUp)
	e.Await(&corev1.ServiceAccount{ObjectMeta: e.Meta("default")}, "to exist", func() bool { return true })
	e.Await(&corev1.ConfigMap{ObjectMeta: e.Meta("kube-root-ca.crt")}, "to exist", func() bool { return true })
	return e
}

func namespaceFor(test string) string {
	name := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(test, "Test")), "-")
	return strings.TrimPrefix(strings.Trim(name[:min(len(name), 24)], "-")+"-"+rand.String(5), "-")
}

// cleanUp frees what other tests compete for. Jobs and pods go at once, as a namespace takes several seconds.
func (e *Env) cleanUp() {
	if e.T.Failed() {
		e.T.Log(e.Report())
	}
	// Best effort: the test may have removed Basalt's kinds, or stopped the sandbox.
	_ = e.Client.DeleteAllOf(e.Ctx, &batch.Job{}, client.InNamespace(e.Namespace))
	_ = e.Client.DeleteAllOf(e.Ctx, &corev1.Pod{}, client.InNamespace(e.Namespace), client.GracePeriodSeconds(0))
	_ = e.Client.Delete(e.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}})
	_ = e.Client.DeleteAllOf(e.Ctx, &corev1.Node{}, client.MatchingLabels{TestKey: e.Namespace})
}

// Must ends the test if err is not nil.
func (e *Env) Must(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// Meta names an object in the test's namespace.
func (e *Env) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: e.Namespace, Name: name}
}

// Unique makes a name for a cluster-wide object, such as a Queue, that no other test uses.
func (e *Env) Unique(name string) string { return e.Namespace + "-" + name }
