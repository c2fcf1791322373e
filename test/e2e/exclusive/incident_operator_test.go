package exclusive

import (
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/basalt-sh/basalt/internal/operators"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/test/harness"
)

// The tests here play the operator of a PyTorchJob. Those in test/operators run the real one.
const barePyTorchJobCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pytorchjobs.kubeflow.org}
spec:
  group: kubeflow.org
  names: {kind: PyTorchJob, plural: pytorchjobs}
  scope: Namespaced
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`

// installBarePyTorchJob returns a function that removes the CRD.
func installBarePyTorchJob(e *harness.Env) (remove func()) {
	e.T.Helper()
	crd := e.Apply(barePyTorchJobCRD)[0]
	return func() {
		e.Delete(crd)
		e.AwaitGone(crd)
	}
}

// hopelessPyTorchJob makes a labelled job whose master runs, and whose worker lacks its image. The pods have no label of Basalt's.
func hopelessPyTorchJob(e *harness.Env, name string, suspended bool) (job *unstructured.Unstructured, master, worker *corev1.Pod) {
	e.T.Helper()
	job = &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"runPolicy": map[string]any{"suspend": suspended}}}}
	job.SetGroupVersionKind(operators.PyTorchJob)
	job.SetName(name)
	job.SetLabels(map[string]string{basalt.FailurePolicyLabel: "default"})
	e.Eventually("PyTorchJobs to be served", func() bool { return e.TryCreate(job) == nil })
	replica := func(task string) *corev1.Pod {
		pod := e.Pod(name + "-" + task)
		pod.Labels = map[string]string{"training.kubeflow.org/replica-type": task}
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, operators.PyTorchJob)}
		return pod
	}
	master, worker = replica("master"), replica("worker")
	worker.Spec.Containers[0].Image = incidentMissingImage
	e.Create(master)
	e.Await(master, "to run", func() bool { return master.Status.Phase == corev1.PodRunning })
	e.Create(worker)
	return job, master, worker
}

func awaitFailureForItsImage(e *harness.Env, job *unstructured.Unstructured) {
	e.T.Helper()
	e.Await(job, "to fail for its image", func() bool {
		state := operators.StateOf(job)
		return state.Phase == operators.Failed && state.Reason == "image.not-found"
	})
}

func TestAKindIsTakenUpWheneverItsCRDComes(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "")
	e.FailurePolicy("default", basalt.FailureRule{Cause: "image.not-found", Timeout: "1s", Action: basalt.ActionFail})
	removeCRD := installBarePyTorchJob(e)
	suspended, _, _ := hopelessPyTorchJob(e, "suspended", true)
	job, master, worker := hopelessPyTorchJob(e, "first", false)
	awaitFailureForItsImage(e, job)
	e.AwaitGone(master)
	e.AwaitGone(worker)

	// Its pod has been stuck for longer than the other's.
	if e.Get(suspended); operators.StateOf(suspended).Phase != operators.Suspended {
		t.Errorf("the suspended job was changed: %v", suspended.Object["status"])
	}
	e.Patch(suspended, `{"spec": {"runPolicy": {"suspend": false}}}`)
	awaitFailureForItsImage(e, suspended)
	e.AwaitPods("", 0, corev1.PodRunning)

	removeCRD()
	defer installBarePyTorchJob(e)()
	job, master, _ = hopelessPyTorchJob(e, "second", false)
	awaitFailureForItsImage(e, job)
	e.AwaitGone(master)
}

func TestAKindThatIsNotGrantedIsReportedAndAFailSurvivesACrash(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "")
	e.FailurePolicy("default", basalt.FailureRule{Cause: "image.not-found", Timeout: "1s", Action: basalt.ActionFail})
	controller := e.Process("controller")
	defer installBarePyTorchJob(e)()
	allowDeletes := e.Revoke("controller", "delete", "pods")
	allowWrites := e.Revoke("controller", "patch", "pytorchjobs/status")
	allowReads := e.Revoke("controller", "list", "pytorchjobs")
	e.Revoke("controller", "watch", "pytorchjobs")
	awaitDoctor := func(pattern string) {
		t.Helper()
		e.Eventually("doctor to say "+pattern, func() bool {
			report, _ := e.Doctor() // It fails while the controller may not delete pods.
			return regexp.MustCompile(pattern).Match(report)
		})
	}
	job, master, worker := hopelessPyTorchJob(e, "train", false)
	awaitDoctor(`(?s)` + e.Namespace + `/train\s.*watch\s+pytorchjobs.*workloads\.pyTorchJob`)
	controller.Crash()

	// Basalt cannot see the job's label, so only a pod's can ask for a report.
	e.Patch(worker, `{"metadata": {"labels": {"`+basalt.FailurePolicyLabel+`": "default"}}}`)
	if expired := e.AwaitEvent("train", basalt.ReasonIncidentExpired, "may not read PyTorchJobs"); !strings.Contains(expired.Message, "workloads.pyTorchJob") {
		t.Errorf("the Event does not name the chart's value: %s", expired.Message)
	}
	if denials := controller.Metric("basalt_permission_denials_total"); denials != 0 {
		t.Errorf("a value that is off counts as %v denials, which would raise an alert", denials)
	}
	allowReads()
	e.AwaitEvent("train", basalt.ReasonIncidentExpired, `cannot patch resource "pytorchjobs/status"`)

	allowWrites()
	awaitDoctor(`may\s+act\s+on\s+those`)
	controller.Crash()
	awaitFailureForItsImage(e, job)
	controller.Stop()
	if e.Get(master); master.DeletionTimestamp != nil {
		t.Fatal("the pod went without the permission, so the restart below proves nothing")
	}
	allowDeletes()
	controller.Start()
	e.AwaitGone(master)
	e.AwaitGone(worker)
}
