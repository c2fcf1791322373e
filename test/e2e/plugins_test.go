package e2e

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/test/harness"
)

func TestEveryPluginsPodsAndObjectsAreAcceptedAndFollowScaling(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "cpu=4")
	job := e.Job("all").Task("master", 1).RunFor("forever").Task("worker", 1).RunFor("forever").Edit(func(job *batch.Job) {
		job.Spec.Plugins = map[string][]string{
			"env": {}, "mpi": {}, "pytorch": {"--wait-master-enabled"}, "tensorflow": {"--chief=master"},
			"ray": {"--head=master", "--headContainer=main", "--workerContainer=main"},
		}
	}).Create()

	master := e.AwaitPods("all", 2, corev1.PodRunning)[0].Spec.Containers[0]
	for _, name := range []string{"VC_TASK_INDEX", "VC_WORKER_HOSTS", "MPI_HOST", "RANK", "TF_CONFIG"} {
		if !slices.ContainsFunc(master.Env, func(variable corev1.EnvVar) bool { return variable.Name == name }) {
			t.Errorf("the master lacks %s", name)
		}
	}
	hosts, secret := &corev1.ConfigMap{ObjectMeta: e.Meta("all-svc")}, &corev1.Secret{ObjectMeta: e.Meta("all-ssh")}
	for _, object := range []client.Object{
		hosts, secret, &corev1.Service{ObjectMeta: e.Meta("all")}, &corev1.Service{ObjectMeta: e.Meta("all-head-svc")},
		&networkingv1.NetworkPolicy{ObjectMeta: e.Meta("all")},
	} {
		if e.Get(object); !metav1.IsControlledBy(object, job) {
			t.Errorf("%T %s does not belong to the job", object, object.GetName())
		}
	}

	key := bytes.Clone(secret.Data["id_rsa"])
	e.Must(e.Client.Patch(e.Ctx, job, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"replace","path":"/spec/tasks/1/replicas","value":2}]`))))
	e.Await(hosts, "to list the new worker", func() bool { return hosts.Data["worker.host"] == "all-worker-0.all\nall-worker-1.all" })
	e.Await(secret, "to list the new worker", func() bool { return strings.Contains(string(secret.Data["config"]), "all-worker-1.all") })
	if len(key) == 0 || !bytes.Equal(secret.Data["id_rsa"], key) {
		t.Error("the key is missing, or changed under running pods")
	}
}
