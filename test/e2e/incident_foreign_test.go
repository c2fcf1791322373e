package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/harness"
)

// plainJob returns a batch/v1 Job that names the default policy and can afford no failure.
func plainJob(e *harness.Env, name, image string) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: e.Meta(name), Spec: batchv1.JobSpec{BackoffLimit: new(int32(0))}}
	job.Labels = map[string]string{basalt.FailurePolicyLabel: "default"}
	job.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: image}}}
	return job
}

func plainJobIgnoringDisruptions(e *harness.Env, name string) *batchv1.Job {
	job := plainJob(e, name, "registry.test/app")
	job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action:          batchv1.PodFailurePolicyActionIgnore,
		OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
	}}}
	return job
}

func plainJobFails(e *harness.Env, job *batchv1.Job, cause string) (failed batchv1.JobCondition) {
	e.T.Helper()
	e.Await(job, "has failed", func() bool {
		i := slices.IndexFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobFailed })
		if i >= 0 {
			failed = job.Status.Conditions[i]
		}
		return i >= 0
	})
	if failed.Reason != cause {
		e.T.Errorf("the Job failed for %s, want %s", failed.Reason, cause)
	}
	return failed
}

func TestOnlyALabelledPlainJobIsFailed(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	bus := e.Record()
	e.FailurePolicy("default", incidentRule("image.not-found", "2s", basalt.ActionFail))
	labelled, unlabelled := plainJob(e, "labelled", incidentMissingImage), plainJob(e, "unlabelled", incidentMissingImage)
	podsOnly, managed := plainJob(e, "pods-only", incidentMissingImage), plainJob(e, "managed", incidentMissingImage)
	// A Job with no labels at all would be given those of its template.
	unlabelled.Labels, podsOnly.Labels, podsOnly.Spec.Template.Labels = nil, map[string]string{"team": "a"}, labelled.Labels
	managed.Spec.ManagedBy = new("example.com/dispatcher")
	e.Create(unlabelled, podsOnly, managed)
	managedPod := &corev1.Pod{ObjectMeta: e.Meta("managed-0"), Spec: managed.Spec.Template.Spec}
	managedPod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(managed, batchv1.SchemeGroupVersion.WithKind("Job"))}
	e.Create(managedPod)
	bus.Await("signal.unrecoverable", "managed-0")
	e.Create(labelled)

	if failed := plainJobFails(e, labelled, "image.not-found"); !strings.Contains(failed.Message, incidentMissingImage) {
		t.Errorf("the message does not name the image: %s", failed.Message)
	}
	incidentStory(e, bus, "labelled", "incident.opened", "incident.expired")
	e.AwaitEvent("pods-only", "IncidentExpired", "only if the Job itself has the label")
	for _, spared := range []*batchv1.Job{unlabelled, podsOnly, managed} {
		if e.Get(spared); len(spared.Status.Conditions) > 0 {
			t.Errorf("%s has the conditions %+v, want none", spared.Name, spared.Status.Conditions)
		}
	}
	if heard := append(bus.Messages("incident.", "unlabelled"), bus.Messages("incident.", "managed")...); len(heard) > 0 {
		t.Errorf("Jobs that are to be left alone had incidents: %v", heard)
	}
}

func TestAPlainJobWithAMissingExecutableDoesNotSpendItsBackoffLimit(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	job := plainJob(e, "typo", "registry.test/app")
	job.Spec.BackoffLimit, job.Spec.Template.Annotations = new(int32(6)), map[string]string{sim.ExitCode: sim.StartError}
	e.Create(job)
	plainJobFails(e, job, "container.bad-command")
}

func TestRetryOnAPlainJobSpendsNoBackoffLimit(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	node := e.AddNodes(1, "")[0]
	e.Annotate(node, sim.Stuck, incidentBrokenCNI)
	e.FailurePolicy("default", incidentRule("network.*", "2s", basalt.ActionRetry))
	ignoring, counting := plainJobIgnoringDisruptions(e, "ignoring"), plainJob(e, "counting", "registry.test/app")
	e.Create(ignoring, counting)
	first := e.AwaitPods("", 2, corev1.PodPending)

	e.AwaitEvent("counting", "IncidentExpired", "backoffLimit")
	e.AwaitGone(first[1])
	e.Annotate(node, sim.Stuck, "")
	for _, job := range []*batchv1.Job{ignoring, counting} {
		e.Await(job, "has succeeded", func() bool { return job.Status.Succeeded == 1 })
		if job.Status.Failed != 0 {
			t.Errorf("%s counts %d failures, want none", job.Name, job.Status.Failed)
		}
	}
	if e.Get(first[0]); first[0].Status.Phase != corev1.PodSucceeded {
		t.Errorf("the pod that could not be replaced is %s, want it to have run", first[0].Status.Phase)
	}
}

func TestAPlainJobFailsWhenItsDisruptionBudgetIsSpent(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	e.Create(&basalt.FailurePolicy{ObjectMeta: e.Meta("default"), Spec: basalt.FailurePolicySpec{
		MaxDisruptions: new(int32(1)), Rules: []basalt.FailureRule{incidentRule("network.*", "1s", basalt.ActionRetry)},
	}})
	job := plainJobIgnoringDisruptions(e, "a")
	job.Spec.Template.Annotations = map[string]string{sim.Stuck: incidentBrokenCNI}
	e.Create(job)
	if failed := plainJobFails(e, job, "network.sandbox"); !strings.Contains(failed.Message, "budget of 1") {
		t.Errorf("the message does not mention the budget: %s", failed.Message)
	}
}

func TestOtherWorkloadsAreToldAndNeverEnded(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	bus := e.Record()
	e.FailurePolicy("default", incidentRule("config.missing-object", "2s", basalt.ActionFail))
	spec := corev1.PodSpec{Containers: []corev1.Container{{
		Name: "main", Image: "registry.test/app",
		EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}}}},
	}}}
	labels := map[string]string{basalt.FailurePolicyLabel: "default"}
	workspace := &appsv1.Deployment{ObjectMeta: e.Meta("workspace"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: map[string]string{sim.RunFor: sim.Forever}}, Spec: spec},
	}}
	// A pod of Basalt's scheduler is given a PodGroup, and needs no label.
	driver := e.Pod("driver")
	driver.Spec.Containers, driver.Spec.SchedulerName = spec.Containers, basalt.SchedulerName
	e.Create(workspace, driver)

	for name, kind := range map[string]string{"workspace": "Deployment", "driver": "Pod"} {
		var expired events.Incident
		e.Must(bus.Await("incident.expired", name).DataAs(&expired))
		if expired.Object.Kind != kind || expired.Cause != "config.missing-object" || expired.Action != "Fail" {
			t.Errorf("got %+v, want Fail for config.missing-object on a %s", expired, kind)
		}
		e.AwaitEvent(name, "IncidentOpened", `"settings"`)
		e.AwaitEvent(name, "IncidentExpired", "does not end")
	}
	pods := e.AwaitPods("", 2, corev1.PodPending)
	e.Holds(driver, "is left alone", 2*time.Second, func() bool { return driver.DeletionTimestamp == nil })
	e.Create(&corev1.ConfigMap{ObjectMeta: e.Meta("settings")})
	if now := e.AwaitPods("", 2, corev1.PodRunning); now[1].UID != pods[1].UID {
		t.Error("the Deployment's pod was replaced")
	}
	incidentStory(e, bus, "workspace", "incident.opened", "incident.expired", "incident.resolved")
}

func TestThePlainJobExampleFailsAsItSays(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNodes(1, "")
	e.ApplyFile("examples/incidents/plain-job.yaml")
	plainJobFails(e, &batchv1.Job{ObjectMeta: e.Meta("typo")}, "image.not-found")
}
