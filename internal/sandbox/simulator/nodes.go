package simulator

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/version"

	"github.com/basalt-sh/basalt/internal/sandbox/simulator/kubelet"
)

// NodeGrace is how long the node controller must let a node's Lease go unrenewed. It is long, so that thousands
// of nodes cost few writes and a busy machine loses none. The simulator itself reports the nodes that it gives up.
const NodeGrace = 10 * time.Minute

const (
	// usualGrace is the node controller's default.
	usualGrace   = 50 * time.Second
	smallCluster = 50
	// runtimeVersion marks the nodes that the simulator has run.
	runtimeVersion = "simulated://1"
)

// nodes keeps simulated nodes Ready.
type nodes struct {
	cluster
	queue    queue
	lister   corelisters.NodeLister
	endpoint netip.AddrPort

	mutex  sync.Mutex
	pulses map[string]pulse
}

// pulse is the timing of one node's heartbeat.
type pulse struct {
	renewAt time.Time
	// lostAt is when a node whose label was taken away is to be reported.
	lostAt time.Time
}

func newNodes(c cluster, endpoint netip.AddrPort) (*nodes, error) {
	informer := c.informers.Core().V1().Nodes()
	n := &nodes{cluster: c, queue: newQueue(), lister: informer.Lister(), endpoint: endpoint, pulses: map[string]pulse{}}
	return n, n.queue.follow(informer.Informer(), func(node any, deleted bool) {
		if deleted {
			n.mutex.Lock()
			defer n.mutex.Unlock()
			delete(n.pulses, node.(*corev1.Node).Name)
		}
	})
}

func nodeController() corev1.EventSource { return corev1.EventSource{Component: "node-controller"} }

func (n *nodes) pulse(name string) (_ pulse, nodeCount int) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.pulses[name], len(n.pulses)
}

func (n *nodes) setPulse(name string, p pulse) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.pulses[name] = p
}

func (n *nodes) sync(ctx context.Context, name cache.ObjectName) error {
	node, err := n.lister.Get(name.Name)
	if err != nil {
		return err
	}
	now := time.Now()
	p, nodeCount := n.pulse(node.Name)
	switch {
	case isSimulated(node) && isDown(node):
		return n.reportLost(ctx, node, now)
	case isSimulated(node):
		if p.renewAt.IsZero() && nodeCount > smallCluster {
			// The nodes of a large cluster come together, and their first renewals need not.
			p.renewAt = now.Add(rand.N(renewPeriod(nodeCount)))
		}
		if !now.Before(p.renewAt) {
			if err := n.renewLease(ctx, node, now); err != nil {
				return err
			}
			p.renewAt = now.Add(wait.Jitter(renewPeriod(nodeCount), 0.5))
		}
		n.setPulse(node.Name, pulse{renewAt: p.renewAt})
		n.queue.wakeAt(name, p.renewAt)
		return n.writeStatus(ctx, node, ReadyStatus(node, n.endpoint, now))
	case node.Status.NodeInfo.ContainerRuntimeVersion != runtimeVersion:
		return nil
	case p.lostAt.IsZero():
		p.lostAt = now.Add(usualGrace)
		n.setPulse(node.Name, p)
	case !now.Before(p.lostAt):
		return n.reportLost(ctx, node, now)
	}
	n.queue.wakeAt(name, p.lostAt)
	return nil
}

// renewPeriod is the kubelet's 10 s, stretched so that a large cluster renews a few leases a second.
func renewPeriod(nodeCount int) time.Duration {
	return min(max(10*time.Second, time.Duration(nodeCount)*time.Second/5), NodeGrace/3)
}

func (n *nodes) renewLease(ctx context.Context, node *corev1.Node, now time.Time) error {
	lease := coordinationapply.Lease(node.Name, corev1.NamespaceNodeLease).
		WithOwnerReferences(metaapply.OwnerReference().WithAPIVersion("v1").WithKind("Node").WithName(node.Name).WithUID(node.UID)).
		WithSpec(coordinationapply.LeaseSpec().WithHolderIdentity(node.Name).WithLeaseDurationSeconds(int32(NodeGrace.Seconds())).WithRenewTime(metav1.NewMicroTime(now)))
	_, err := n.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Apply(ctx, lease, metav1.ApplyOptions{FieldManager: "simulator", Force: true})
	return err
}

// ReadyStatus returns the status of a healthy node of the simulator that listens at endpoint.
// It leaves alone the capacity, and a pressure condition that someone has set.
func ReadyStatus(node *corev1.Node, endpoint netip.AddrPort, now time.Time) *corev1.NodeStatus {
	status := node.Status.DeepCopy()
	status.NodeInfo.ContainerRuntimeVersion = runtimeVersion
	status.NodeInfo.KubeletVersion = cmp.Or(status.NodeInfo.KubeletVersion, "v"+version.DefaultKubeBinaryVersion+".0-simulated")
	host := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: endpoint.Addr().String()}
	if len(status.Addresses) == 0 {
		status.Addresses = []corev1.NodeAddress{host, {Type: corev1.NodeHostName, Address: node.Name}}
	}
	if slices.Contains(status.Addresses, host) {
		status.DaemonEndpoints.KubeletEndpoint.Port = int32(endpoint.Port())
	}
	for _, calm := range []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory", Message: "kubelet has sufficient memory available"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure", Message: "kubelet has no disk pressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID", Message: "kubelet has sufficient PID available"},
	} {
		if conditionOf(status, calm.Type).Status != corev1.ConditionTrue {
			setCondition(status, calm, now)
		}
	}
	setCondition(status, corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "this node is simulated"}, now)
	return status
}

// reportLost does what the node controller does after its usual grace. It then taints the node and evicts the pods.
func (n *nodes) reportLost(ctx context.Context, node *corev1.Node, now time.Time) error {
	status := node.Status.DeepCopy()
	if ready := conditionOf(status, corev1.NodeReady).Status; ready == corev1.ConditionUnknown || ready == corev1.ConditionFalse {
		return nil
	}
	setCondition(status, corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Reason: "NodeStatusUnknown", Message: "Kubelet stopped posting node status."}, now)
	if err := n.writeStatus(ctx, node, status); err != nil {
		return err
	}
	n.events.record(nodeController(), "Node", node, kubelet.Event{Type: corev1.EventTypeNormal, Reason: "NodeNotReady", Message: "Node " + node.Name + " status is now: NodeNotReady"})
	return nil
}

func (n *nodes) writeStatus(ctx context.Context, node *corev1.Node, status *corev1.NodeStatus) error {
	changed := *node
	changed.Status = *status
	// A kubelet gives its node these, and manifests select on them.
	changed.Labels = labels.Merge(labels.Set{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}, node.Labels)
	if len(changed.Labels) == len(node.Labels) && equality.Semantic.DeepEqual(&node.Status, status) {
		return nil
	}
	_, err := n.client.CoreV1().Nodes().UpdateStatus(ctx, &changed, metav1.UpdateOptions{})
	return err
}

func conditionOf(status *corev1.NodeStatus, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// setCondition changes nothing if the condition already has that status.
func setCondition(status *corev1.NodeStatus, condition corev1.NodeCondition, now time.Time) {
	if conditionOf(status, condition.Type).Status == condition.Status {
		return
	}
	condition.LastHeartbeatTime, condition.LastTransitionTime = metav1.NewTime(now), metav1.NewTime(now)
	others := slices.DeleteFunc(status.Conditions, func(old corev1.NodeCondition) bool { return old.Type == condition.Type })
	status.Conditions = append(others, condition)
}
