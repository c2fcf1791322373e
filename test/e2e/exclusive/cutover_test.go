package exclusive

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/test/harness"
)

// awaitRefusalToStart starts a service again and waits until it names the Volcano that it has seen.
func awaitRefusalToStart(e *harness.Env, service, evidence string) {
	e.T.Helper()
	process := e.Process(service)
	process.Stop()
	e.Must(layout.Remove(e.Dir.HoldFile(service)))
	e.Eventually(service+" to name "+evidence, func() bool {
		status, body := process.Get("/readyz")
		return status == http.StatusServiceUnavailable && strings.Contains(body, "a live Volcano "+service) && strings.Contains(body, evidence)
	})
	e.Eventually("the log to say so too", func() bool { return strings.Contains(process.Log(), evidence) })
}

func TestBasaltWaitsUntilVolcanoHasStopped(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "")
	controller := e.Pod("volcano-controllers")
	controller.Labels = map[string]string{"app": "volcano-controller"}
	e.Create(controller)
	// Until it has Volcano's rights, it is only a tenant's pod with that label.
	e.Process("controller").Restart()

	rights := metav1.ObjectMeta{Name: e.Unique("volcano")}
	e.Create(
		&rbacv1.ClusterRole{ObjectMeta: rights, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"batch.volcano.sh"}, Resources: []string{"jobs/status"}, Verbs: []string{"update"}}}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: rights, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: rights.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: e.Namespace, Name: "default"}},
		},
	)
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "volcano"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: ptr.To("a"), LeaseDurationSeconds: ptr.To[int32](300), RenewTime: ptr.To(metav1.NowMicro())},
	}
	e.Create(lease)
	awaitRefusalToStart(e, "controller", "pod "+e.Namespace+"/volcano-controllers")
	awaitRefusalToStart(e, "scheduler", "Lease kube-system/volcano")
	// Clean-ups run last first, and those of the services wait for them to be ready.
	t.Cleanup(func() {
		e.Must(client.IgnoreNotFound(e.Client.Delete(e.Ctx, lease)))
		e.Must(client.IgnoreNotFound(e.Client.Delete(e.Ctx, controller)))
	})

	job := e.Job("a").Task("main", 1).RunFor("0s").Create()
	e.Holds(job, "to be left alone", time.Second, func() bool { return job.Status.State.Phase == "" })
	e.Delete(controller)
	e.AwaitPhase(job, vcbatch.Pending)
	e.Consistently("no pod to run", time.Second, func() bool {
		return !slices.ContainsFunc(e.Pods("a"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	})
	e.Delete(lease)
	e.AwaitPhase(job, vcbatch.Completed)
}
