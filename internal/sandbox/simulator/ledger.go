package simulator

import (
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/basalt-sh/basalt/internal/sandbox/simulator/kubelet"
)

// ledger knows what the admitted pods take up on each node, and hands out pod addresses.
type ledger struct {
	mutex  sync.Mutex
	pods   map[types.UID]entry
	nodes  map[string]kubelet.Usage
	lastIP netip.Addr
}

type entry struct {
	node  string
	usage kubelet.Usage
}

func newLedger() *ledger {
	return &ledger{pods: map[types.UID]entry{}, nodes: map[string]kubelet.Usage{}, lastIP: podRange().Addr()}
}

func podRange() netip.Prefix { return netip.MustParsePrefix("10.128.0.0/9") }

// admit books a pod if the node takes it. A pod that has already started is never refused.
func (l *ledger) admit(pod *corev1.Pod, node *corev1.Node) *kubelet.Failure {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if _, booked := l.pods[pod.UID]; booked {
		return nil
	}
	if pod.Status.StartTime == nil {
		if failure := kubelet.Admit(pod, node, l.nodes[node.Name]); failure != nil {
			return failure
		}
	}
	if l.nodes[node.Name] == nil {
		l.nodes[node.Name] = kubelet.Usage{}
	}
	l.pods[pod.UID] = entry{node: node.Name, usage: kubelet.UsageOf(pod)}
	for name, amount := range l.pods[pod.UID].usage {
		l.nodes[node.Name][name] += amount
	}
	if ip, err := netip.ParseAddr(pod.Status.PodIP); err == nil && podRange().Contains(ip) && l.lastIP.Less(ip) {
		l.lastIP = ip
	}
	return nil
}

func (l *ledger) release(uid types.UID) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	booked := l.pods[uid]
	delete(l.pods, uid)
	for name, amount := range booked.usage {
		l.nodes[booked.node][name] -= amount
	}
	if l.nodes[booked.node][corev1.ResourcePods] == 0 {
		delete(l.nodes, booked.node)
	}
}

func (l *ledger) nextIP() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.lastIP = l.lastIP.Next()
	return l.lastIP.String()
}
