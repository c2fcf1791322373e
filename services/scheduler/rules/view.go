package rules

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"
)

// Node is what the plugins know of one node and its pods.
type Node struct {
	info *framework.NodeInfo
	// unseen pods are not in info yet. Most pods come and go without any plugin asking about them.
	unseen []*corev1.Pod
	queued bool
}

// NewNode returns a node that has no Node object yet, and no pods.
func NewNode() *Node {
	return &Node{info: framework.NewNodeInfo()}
}

// view is the plugins' snapshot. It is the live state, never a copy.
type view struct {
	// The listers of Kubernetes' own pod groups are not provided: that feature is off.
	fwk.SharedLister

	nodes map[string]*Node
	// list is the nodes in a slice, or nil after one came or went.
	list   []fwk.NodeInfo
	behind []*Node
	claims map[string]int
	repels repulsions
}

func newView() *view {
	return &view{nodes: map[string]*Node{}, claims: map[string]int{}, repels: repulsions{}}
}

// SetNode gives the node its Node object.
func (r *Rules) SetNode(node *Node, object *corev1.Node) {
	node.info.SetNode(object)
	r.counted = nil
	if r.view.nodes[object.Name] != node {
		r.view.nodes[object.Name], r.view.list = node, nil
	}
}

// DeleteNode hides a node from the plugins. Its pods stay until they are removed.
func (r *Rules) DeleteNode(name string) {
	delete(r.view.nodes, name)
	r.view.list, r.counted = nil, nil
}

// AddPod puts a pod on a node.
func (r *Rules) AddPod(node *Node, pod *corev1.Pod) {
	node.unseen = append(node.unseen, pod)
	if !node.queued {
		node.queued = true
		r.view.behind = append(r.view.behind, node)
	}
	r.view.count(pod, 1)
	r.noteArrival(node, pod)
}

// RemovePod undoes AddPod. It must be given the same object.
func (r *Rules) RemovePod(node *Node, pod *corev1.Pod) {
	r.view.count(pod, -1)
	r.counted = nil
	if i := slices.Index(node.unseen, pod); i >= 0 {
		node.unseen = slices.Delete(node.unseen, i, i+1)
		return
	}
	if err := node.info.RemovePod(klog.FromContext(r.ctx), pod); err != nil {
		klog.FromContext(r.ctx).Error(err, "removing a pod from the plugins' view")
	}
	if len(util.GetHostPorts(pod)) == 0 {
		return
	}
	// Upstream keeps ports in a set, and a hold can want the same port as a pod that is still there.
	for _, other := range node.info.Pods {
		for _, port := range util.GetHostPorts(other.GetPod()) {
			node.info.UsedPorts.Add(port.HostIP, string(port.Protocol), port.HostPort)
		}
	}
}

// Forget lets go of a node that has neither an object nor pods.
func (r *Rules) Forget(node *Node) {
	if node.queued {
		r.view.behind = slices.DeleteFunc(r.view.behind, func(other *Node) bool { return other == node })
	}
}

func (v *view) count(pod *corev1.Pod, change int) {
	v.repels.count(pod, change)
	for i := range pod.Spec.Volumes {
		if claim := pod.Spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			key := pod.Namespace + "/" + claim.ClaimName
			if v.claims[key] += change; v.claims[key] == 0 {
				delete(v.claims, key)
			}
		}
	}
}

// catchUp shows the plugins every pod, and returns every node.
func (v *view) catchUp() []fwk.NodeInfo {
	for _, node := range v.behind {
		for _, pod := range node.unseen {
			node.info.AddPod(pod)
		}
		node.unseen, node.queued = nil, false
	}
	v.behind = nil
	if v.list == nil {
		v.list = make([]fwk.NodeInfo, 0, len(v.nodes))
		for _, node := range v.nodes {
			v.list = append(v.list, node.info)
		}
	}
	return v.list
}

func (v *view) NodeInfos() fwk.NodeInfoLister       { return v }
func (v *view) StorageInfos() fwk.StorageInfoLister { return v }
func (v *view) IsPVCUsedByPods(key string) bool     { return v.claims[key] > 0 }
func (v *view) List() ([]fwk.NodeInfo, error)       { return v.catchUp(), nil }

func (v *view) Get(name string) (fwk.NodeInfo, error) {
	if node := v.nodes[name]; node != nil {
		return node.info, nil
	}
	return nil, fmt.Errorf("node %q not found", name)
}

func (v *view) HavePodsWithAffinityList() ([]fwk.NodeInfo, error) {
	return v.having(fwk.NodeInfo.GetPodsWithAffinity), nil
}

func (v *view) HavePodsWithRequiredAntiAffinityList() ([]fwk.NodeInfo, error) {
	return v.having(fwk.NodeInfo.GetPodsWithRequiredAntiAffinity), nil
}

func (v *view) HavePodsWithRequiredNonHostScopedAntiAffinityList() ([]fwk.NodeInfo, error) {
	return v.having(fwk.NodeInfo.GetPodsWithRequiredNonHostScopedAntiAffinity), nil
}

func (v *view) having(pods func(fwk.NodeInfo) []fwk.PodInfo) []fwk.NodeInfo {
	var nodes []fwk.NodeInfo
	for _, node := range v.catchUp() {
		if len(pods(node)) > 0 {
			nodes = append(nodes, node)
		}
	}
	return nodes
}
