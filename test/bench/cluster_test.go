package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/harness"
)

const nodeSize, rackLabel = "cpu=32,memory=256Gi,pods=110", "example.com/rack"

var clients = flag.Int("clients", 256, "how many requests the limits and the submitters have in flight")

// cluster is a sandbox that one measurement has to itself.
type cluster struct {
	*harness.Env
	// fast speaks protobuf, so that the bench's own clients take as little of the machine as they can.
	fast kubernetes.Interface
	// creator and binder make pods and bind them.
	creator, binder kubernetes.Interface
	// observer has a connection to itself, so that what it sees is not held up behind the writes.
	observer kubernetes.Interface
	nodes    int
}

// newCluster has nodes with no kubelet, and runs only etcd, the API server, NATS and the given services.
func newCluster(b *testing.B, nodes int, services []string) *cluster {
	b.Helper()
	return withNodes(launch(b, services), nodes)
}

func withNodes(c *cluster, nodes int) *cluster {
	c.stop(layout.ControllerManager, layout.Simulator, layout.KubeScheduler)
	c.nodes = nodes
	c.each(nodes, c.createNode)
	return c
}

// launch starts a whole sandbox, with the given services (nil for all but history) and no nodes.
func launch(b *testing.B, services []string) *cluster {
	b.Helper()
	return launchFrom(b, "", services)
}

func launchFrom(b *testing.B, bin string, services []string) *cluster {
	b.Helper()
	if services == nil {
		services = deploy.Services()
	}
	sandbox := startSandbox(b, harness.Options{Bin: bin, Services: services})
	// The whole sandbox goes at the end, so nothing in it needs cleaning up.
	c := &cluster{Env: &harness.Env{Sandbox: sandbox, T: b, Ctx: context.Background(), Namespace: "default", Timeout: 20 * time.Minute, Unpinned: true}}
	config := rest.CopyConfig(sandbox.Config)
	config.ContentType, config.DisableCompression = runtime.ContentTypeProtobuf, true
	c.fast = kubernetes.NewForConfigOrDie(config)
	c.creator, c.binder = c.fast, c.fast
	config.NextProtos = []string{"http/1.1"}
	c.observer = kubernetes.NewForConfigOrDie(config)
	c.Await(&corev1.ServiceAccount{ObjectMeta: c.Meta("default")}, "to exist", func() bool { return true })
	return c
}

// startSandbox starts one that has profiling and no audit log, and that goes when the measurement ends.
func startSandbox(b *testing.B, options harness.Options) *harness.Sandbox {
	options.Args, options.Env = []string{"--audit=false"}, []string{"BASALT_PROFILING=true"}
	sandbox, err := harness.Launch(options)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := errors.Join(sandbox.Stop(), os.RemoveAll(string(sandbox.Dir))); err != nil {
			b.Error(err)
		}
	})
	return sandbox
}

func (c *cluster) stop(processes ...string) {
	for _, name := range processes {
		c.Must(layout.WriteFile(c.Dir.HoldFile(name), nil))
		process, err := os.FindProcess(c.Process(name).PID())
		c.Must(err)
		c.Must(process.Signal(os.Interrupt))
		c.Eventually(name+" to stop", func() bool { _, err := c.Dir.PID(name); return err != nil })
	}
}

// each calls do for every number below count, from all the clients.
func (c *cluster) each(count int, do func(int) error) {
	c.T.Helper()
	var group errgroup.Group
	group.SetLimit(*clients)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	c.Must(group.Wait())
}

func nodeName(i int) string { return "node-" + strconv.Itoa(i) }

func (c *cluster) createNode(i int) error {
	room := harness.Resources(nodeSize)
	node, err := c.fast.CoreV1().Nodes().Create(c.Ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName(i), Labels: map[string]string{
			corev1.LabelHostname: nodeName(i), corev1.LabelTopologyZone: fmt.Sprint("zone-", i%10), rackLabel: fmt.Sprint("rack-", i/100),
		}},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	// Admission taints a new node, and the controller that would lift that is stopped.
	node.Spec.Taints = nil
	_, err = c.fast.CoreV1().Nodes().Update(c.Ctx, node, metav1.UpdateOptions{})
	return err
}

func (c *cluster) pod(name, scheduler string) *corev1.Pod {
	one := harness.Resources("cpu=1")
	return &corev1.Pod{ObjectMeta: c.Meta(name), Spec: corev1.PodSpec{
		SchedulerName: scheduler, RestartPolicy: corev1.RestartPolicyOnFailure,
		Containers: []corev1.Container{{Name: "main", Image: harness.Image, Resources: corev1.ResourceRequirements{Requests: one, Limits: one}}},
	}}
}

func (c *cluster) createPod(pod *corev1.Pod) error {
	_, err := c.creator.CoreV1().Pods(c.Namespace).Create(c.Ctx, pod, metav1.CreateOptions{})
	return err
}

func (c *cluster) bindBlindly(pod string, i int) error {
	binding := &corev1.Binding{ObjectMeta: c.Meta(pod), Target: corev1.ObjectReference{Kind: "Node", Name: nodeName(i % c.nodes)}}
	return c.binder.CoreV1().Pods(c.Namespace).Bind(c.Ctx, binding, metav1.CreateOptions{})
}

// arrivals are the times at which a watch or a subscription saw things.
type arrivals struct {
	mutex sync.Mutex
	times []time.Time
}

func (a *arrivals) add() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.times = append(a.times, time.Now())
}

// await waits for the count-th arrival, and returns the times of the first and of that one.
func (c *cluster) await(a *arrivals, count int) (first, last time.Time) {
	c.T.Helper()
	c.Eventually(fmt.Sprint(count, " arrivals"), func() bool {
		a.mutex.Lock()
		defer a.mutex.Unlock()
		if len(a.times) >= count {
			first, last = a.times[0], a.times[count-1]
		}
		return !last.IsZero()
	})
	return first, last
}

// watchBinds sees each pod that is bound from now on. Every contender is timed through it.
func (c *cluster) watchBinds() *arrivals { return c.watchPods(watch.Added) }

// hear sees each event of one type that reaches the bus from now on.
func (c *cluster) hear(noun events.Noun, verb events.Verb) *arrivals {
	heard := &arrivals{}
	_, err := c.NATS().Subscribe(fmt.Sprintf("basalt.v1.%s.%s.>", noun, verb), func(*nats.Msg) { heard.add() })
	c.Must(err)
	return heard
}

// watchPods sees the pods that have a node come, or go.
func (c *cluster) watchPods(kind watch.EventType) *arrivals {
	bound := &arrivals{}
	c.follow(c.observer, "pods", fields.OneTermNotEqualSelector("spec.nodeName", ""), func(change watch.Event) {
		if change.Type == kind {
			bound.add()
		}
	})
	return bound
}

// follow watches a resource from now on. A busy API server ends the watches that fall behind, so it resumes as an informer does.
func (c *cluster) follow(as kubernetes.Interface, resource string, selector fields.Selector, handle func(watch.Event)) {
	source := cache.NewListWatchFromClient(as.CoreV1().RESTClient(), resource, c.Namespace, selector)
	list, err := source.ListWithContext(c.Ctx, metav1.ListOptions{Limit: 1})
	c.Must(err)
	version := list.(metav1.ListInterface).GetResourceVersion()
	ctx, cancel := context.WithCancel(c.Ctx)
	c.T.Cleanup(cancel)
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		changes, err := source.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: version})
		if err != nil {
			return
		}
		defer changes.Stop()
		for change := range changes.ResultChan() {
			if object, ok := change.Object.(metav1.Object); ok {
				version = object.GetResourceVersion()
				handle(change)
			}
		}
	}, time.Millisecond)
}

// request is a kind of request to the API server.
type request struct{ verb, resource, subresource string }

// requests returns the API server's count of each kind of request, without lease renewals and access reviews.
func (c *cluster) requests() map[request]float64 {
	text, err := c.fast.Discovery().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(c.Ctx)
	c.Must(err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(string(text)))
	c.Must(err)
	counts := map[request]float64{}
	for _, series := range families["apiserver_request_total"].GetMetric() {
		label := map[string]string{}
		for _, pair := range series.GetLabel() {
			label[pair.GetName()] = pair.GetValue()
		}
		if label["resource"] != "leases" && label["group"] != "authorization.k8s.io" {
			counts[request{label["verb"], label["resource"], label["subresource"]}] += series.GetCounter().GetValue()
		}
	}
	return counts
}

// writes counts by resource.
func (c *cluster) writes() map[string]float64 {
	counts := map[string]float64{}
	for kind, count := range c.requests() {
		if slices.Contains([]string{"POST", "PUT", "PATCH", "APPLY", "DELETE"}, kind.verb) {
			counts[kind.resource] += count
		}
	}
	return counts
}

// writesSince waits until the writes that trail behind the binds have stopped, and returns those made since before.
func (c *cluster) writesSince(before map[string]float64) (byResource map[string]float64, total float64) {
	for previous := -1.0; total != previous; time.Sleep(3 * time.Second) {
		previous = total
		byResource, total = since(before, c.writes())
	}
	return byResource, total
}

func since(before, now map[string]float64) (byResource map[string]float64, total float64) {
	for resource := range now {
		now[resource] -= before[resource]
		total += now[resource]
	}
	return now, total
}

func perSecond(count int, from, to time.Time) float64 { return float64(count) / to.Sub(from).Seconds() }

func percentile(samples []time.Duration, share float64) float64 {
	slices.Sort(samples)
	return samples[int(share*float64(len(samples)-1))].Seconds() * 1000
}
