package chaos

import (
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/test/chaos/checker"
	"github.com/basalt-sh/basalt/test/harness"
)

const (
	// Most work is in the lab's namespace. The guest is a user too, who may list only the Jobs of that namespace.
	lab, guest = "lab", "guest"

	nodeCPUs, rackSize = 8, 4
	// slotLabel names a node's place, which passes to the node that replaces it.
	slotLabel = "chaos.example/slot"
	// poolKey is the label and the taint of the nodes that are in no rack, and that only some work may use.
	poolKey = "chaos.example/pool"
	// A GPU breaks only in these pools, whose jobs expect it. A health agent reports those of the first.
	watchedPool, unwatchedPool = "watched", "unwatched"
	fairPool                   = "fair"
	fastModel                  = "fast"

	cappedQueue, fairQueue, membersQueue = "capped", "fair", "members"
	// memberLabel on a namespace admits it to the members' queue.
	memberLabel              = "chaos.example/member"
	promptClass, urgentClass = "prompt", "urgent"
	// The claims of one class are provisioned, and those of the other compete for volumes that exist.
	dynamicClass, staticClass = "dynamic", "static"

	// The FailurePolicies beside the default. The last two allow one disruption.
	stallFails, stallRetries, frugal = "stall-fails", "stall-retries", "frugal"
	stuckTimeout, stallTimeout       = 4 * time.Second, 10 * time.Second
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func cpus(count int) corev1.ResourceList { return harness.Resources(fmt.Sprint("cpu=", count)) }

// newNode returns the node of a slot. A name is that of the slot, with a suffix if the node replaces another.
func (r *round) newNode(name string) *corev1.Node {
	slot := slotOf(name)
	node := sim.NewNode(name, harness.Resources(fmt.Sprintf("cpu=%d,memory=64Gi", nodeCPUs)))
	maps.Copy(node.Labels, r.slots[slot])
	node.Labels[slotLabel] = slot
	if pool := node.Labels[poolKey]; pool != "" {
		node.Spec.Taints = []corev1.Taint{{Key: poolKey, Value: pool, Effect: corev1.TaintEffectNoSchedule}}
	}
	return node
}

func slotOf(node string) string {
	slot, _, _ := strings.Cut(node, "-r")
	return slot
}

func (r *round) inRack(node string) bool { return r.slots[slotOf(node)][checker.RackLabel] != "" }

// addNodes makes a cluster that grows with the round, so that a long round waits for the services and not for room.
func (r *round) addNodes() {
	r.slots = map[string]map[string]string{}
	for i := range 2 * rackSize * r.size {
		r.slots[fmt.Sprint("node-", i)] = map[string]string{checker.RackLabel: fmt.Sprint("rack-", i/rackSize)}
	}
	for i := range 2 + r.size {
		r.slots[fmt.Sprint("watched-", i)] = map[string]string{poolKey: watchedPool}
		r.slots[fmt.Sprint("unwatched-", i)] = map[string]string{poolKey: unwatchedPool}
	}
	for i := range r.size {
		r.slots[fmt.Sprint("fast-", i)] = map[string]string{poolKey: fairPool, checker.ModelLabel: fastModel}
		r.slots[fmt.Sprint("slow-", i)] = map[string]string{poolKey: fairPool, checker.ModelLabel: "slow"}
	}
	for slot := range r.slots {
		r.Must(r.create(r.newNode(slot)))
	}
}

// furnish creates what the workloads refer to.
func (r *round) furnish() {
	r.addNodes()
	for _, namespace := range []string{lab, guest} {
		r.Must(r.create(&corev1.Namespace{ObjectMeta: named(namespace)}))
		r.Await(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "default"}}, "to exist", func() bool { return true })
		r.addFailurePolicies(namespace)
	}
	r.letGuestList(guest)
	r.addQueues()
	r.Must(r.create(
		&schedulingv1.PriorityClass{ObjectMeta: named(promptClass), Value: 500},
		&schedulingv1.PriorityClass{ObjectMeta: named(urgentClass), Value: 1000},
		&storagev1.StorageClass{ObjectMeta: named(dynamicClass), Provisioner: sim.Provisioner, Parameters: map[string]string{sim.DelayParameter: "1s"}},
		&storagev1.StorageClass{
			ObjectMeta: named(staticClass), Provisioner: "kubernetes.io/no-provisioner", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		},
	))
	for _, name := range []string{"a", "b", "c", "d", "bad"} {
		step := r.Job(name).Task("w", 1).RunFor("500ms").RestartPolicy(corev1.RestartPolicyNever)
		if name == "bad" {
			step.ExitCode(1)
		}
		template := &flowapi.JobTemplate{ObjectMeta: r.Meta(name), Spec: step.Build().Spec}
		template.Spec.TTLSecondsAfterFinished = new(int32(0))
		r.Must(r.create(template))
	}
}

func (r *round) letGuestList(namespace string) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: guest}
	r.Must(r.create(
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"batch.volcano.sh"}, Resources: []string{"jobs"}, Verbs: []string{"list"}}}},
		&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: guest}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: guest}}},
	))
}

func (r *round) addFailurePolicies(namespace string) {
	// With so many, no number of disruptions changes an outcome.
	plenty, one := new(int32(1000)), new(int32(1))
	for name, spec := range map[string]basalt.FailurePolicySpec{
		basalt.DefaultFailurePolicy: {MaxDisruptions: plenty, Rules: []basalt.FailureRule{
			{Cause: "image.not-found", Timeout: stuckTimeout.String(), Action: basalt.ActionFail},
			// These must do nothing, to a pod that has ended and to one that runs.
			{Cause: "container.f*", Action: basalt.ActionFail},
			{Cause: "node.un*", Action: basalt.ActionFail},
		}},
		stallFails:   {MaxDisruptions: plenty, Stall: &basalt.StallRule{After: stallTimeout.String(), Action: basalt.ActionFail}},
		stallRetries: {MaxDisruptions: one, Stall: &basalt.StallRule{After: stallTimeout.String(), Action: basalt.ActionRetry}},
		frugal:       {MaxDisruptions: one},
	} {
		r.Must(r.create(&basalt.FailurePolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}))
	}
}

func (r *round) addQueues() {
	whole, half := nodeCPUs*r.size, nodeCPUs*r.size/2
	r.rules.FairQueue, r.rules.Limits = fairQueue, []checker.Limit{
		{Queue: cappedQueue, MilliCPU: int64(whole) * 1000},
		{Queue: fairQueue, Model: fastModel, MilliCPU: int64(half) * 1000},
		{Queue: fairQueue, Namespace: lab, MilliCPU: int64(whole) * 1000},
		{Queue: fairQueue, Namespace: guest, MilliCPU: int64(whole) * 1000},
	}
	r.Must(r.create(
		&scheduling.Queue{ObjectMeta: named(cappedQueue), Spec: vcscheduling.QueueSpec{Capability: cpus(whole)}},
		&scheduling.Queue{ObjectMeta: named(fairQueue)},
		&scheduling.Queue{ObjectMeta: named(membersQueue)},
	))
	for name, spec := range map[string]basalt.QueuePolicySpec{
		"root":       {FairShare: &basalt.FairShare{HalfLife: "1h"}},
		fairQueue:    {PerNamespace: cpus(whole), Limits: []basalt.NodeLimit{{NodeSelector: map[string]string{checker.ModelLabel: fastModel}, Resources: cpus(half)}}},
		membersQueue: {NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{memberLabel: "true"}}},
	} {
		policy := &basalt.QueuePolicy{ObjectMeta: named(name), Spec: spec}
		r.Must(r.create(policy))
		r.AwaitInForce(policy)
	}
}
