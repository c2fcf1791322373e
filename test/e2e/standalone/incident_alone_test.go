package standalone

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/test/harness"
)

const incidentMissingImage = sim.MissingHost + "/app:1"

func TestIncidentsRunAlone(t *testing.T) {
	sandbox := harness.Start(t, harness.Options{Services: []string{"controller", "eventwatch"}, Env: []string{"BASALT_INCIDENTS_ONLY=true"}})
	e := sandbox.NewEnv(t)
	e.AddNodes(1, "")
	controller := e.Process("controller")
	least, err := deploy.PermissionsOf("controller", "incidents", "leader")
	e.Must(err)
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "basalt-controller"}}
	e.Get(role)
	role.Rules = least.Cluster
	e.Must(e.Client.Update(e.Ctx, role))
	controller.Restart()

	// The test plays Volcano, which makes the pod and writes the Job's status.
	e.FailurePolicy("hasty", basalt.FailureRule{Cause: "image.not-found", Timeout: "1s", Action: basalt.ActionFail})
	theirs := e.Job("theirs").Label(basalt.FailurePolicyLabel, "hasty").Task("w", 1).Create()
	pod := e.Pod("theirs-w-0")
	pod.Spec.Containers[0].Image = incidentMissingImage
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, vcscheduling.KubeGroupNameAnnotationKey, "theirs")
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(theirs, batch.GroupVersion().WithKind("Job"))}
	e.Create(pod)
	e.AwaitEvent("theirs", "IncidentExpired", "image.not-found")
	created := theirs.ResourceVersion
	e.Get(theirs)
	if e.Get(pod); theirs.ResourceVersion != created || pod.DeletionTimestamp != nil {
		t.Errorf("Volcano's Job or its pod was changed: %+v", theirs.Status)
	}

	controller.Stop()
	policyCRD := incidentRemoveCRDs(e)
	controller.Start()
	controller.Restart(`--failure-rules={rules: [{cause: image.not-found, timeout: 1s, action: Fail}]}`)
	e.AwaitPlainFailure(e.PlainJob("plain", incidentMissingImage), "image.not-found")
	e.AwaitEvent("plain", "IncidentPolicyUnusable", "install the FailurePolicy CRD")

	controller.Restart()
	later := e.PlainJob("later", incidentMissingImage)
	e.AwaitEvent("later", "IncidentOpened", "image.not-found")
	e.Must(e.Client.Create(e.Ctx, policyCRD))
	policy := &basalt.FailurePolicy{ObjectMeta: e.Meta("default"), Spec: basalt.FailurePolicySpec{Rules: []basalt.FailureRule{{Cause: "image.*", Action: basalt.ActionFail}}}}
	e.Eventually("the CRD is served", func() bool { return e.Client.Create(e.Ctx, policy) == nil })
	e.AwaitPlainFailure(later, "image.not-found")
	if report, err := e.Doctor("--incidents-only"); err != nil {
		t.Errorf("doctor wants more than the FailurePolicy CRD: %v\n%s", err, report)
	}
	if expired := e.AwaitEvent("later", "IncidentExpired", ""); !strings.Contains(expired.Annotations["basalt.sh/incident"], "rule 1") {
		t.Errorf("the new policy was not used: %s", expired.Annotations)
	}

	e.Eventually("no record of an incident is left", func() bool {
		records, err := e.Clientset.CoreV1().ConfigMaps(corev1.NamespaceAll).List(e.Ctx, metav1.ListOptions{LabelSelector: "basalt.sh/incident-record"})
		e.Must(err)
		return len(records.Items) == 0
	})
}

// incidentRemoveCRDs deletes every CRD, and returns that of FailurePolicy, ready to be created again.
func incidentRemoveCRDs(e *harness.Env) (policyCRD *unstructured.Unstructured) {
	e.T.Helper()
	// The garbage collector cannot follow an owner whose kind has gone.
	e.Delete(e.Pod("theirs-w-0"))
	var crds unstructured.UnstructuredList
	crds.SetAPIVersion("apiextensions.k8s.io/v1")
	crds.SetKind("CustomResourceDefinitionList")
	e.Must(e.Client.List(e.Ctx, &crds))
	for _, crd := range crds.Items {
		if crd.GetName() == "failurepolicies.basalt.sh" {
			policyCRD = crd.DeepCopy()
			policyCRD.SetResourceVersion("")
		}
		e.Delete(&crd)
	}
	for _, crd := range crds.Items {
		e.AwaitGone(&crd)
	}
	return policyCRD
}
