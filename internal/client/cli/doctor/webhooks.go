package doctor

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/client/cli/cluster"
	"github.com/basalt-sh/basalt/internal/prose"
	"github.com/basalt-sh/basalt/internal/webhookconfig"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

func (d *Doctor) checkWebhooks(ctx context.Context) []Result {
	return []Result{d.checkRegistrations(ctx), d.probeAdmission(ctx)}
}

func (d *Doctor) checkRegistrations(ctx context.Context) Result {
	const check = "webhooks"
	registered, err := webhookNames(ctx, d.Cluster)
	if err != nil {
		return unchecked(check, "list webhook configurations", err)
	}
	missing := slices.DeleteFunc(namesIn(webhookconfig.Configurations(admissionv1.WebhookClientConfig{}, d.Namespace)), func(name string) bool { return slices.Contains(registered, name) })
	if len(missing) > 0 {
		return Result{Failed, check, "not registered: " + prose.List(missing, 3), "Install or upgrade the admission chart."}
	}
	if stale := slices.DeleteFunc(registered, func(name string) bool { return !strings.HasSuffix(name, ".volcano.sh") }); len(stale) > 0 {
		return Result{Failed, check, "Volcano's are still registered: " + prose.List(stale, 3), "Delete the webhook configurations named volcano-admission-service-*."}
	}
	return Result{Verdict: OK, Check: check, Detail: "all are registered"}
}

func webhookNames(ctx context.Context, c *cluster.Cluster) ([]string, error) {
	var mutating admissionv1.MutatingWebhookConfigurationList
	var validating admissionv1.ValidatingWebhookConfigurationList
	if err := c.List(ctx, &mutating); err != nil {
		return nil, err
	}
	if err := c.List(ctx, &validating); err != nil {
		return nil, err
	}
	allMutating, allValidating := &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}
	for _, configuration := range mutating.Items {
		allMutating.Webhooks = append(allMutating.Webhooks, configuration.Webhooks...)
	}
	for _, configuration := range validating.Items {
		allValidating.Webhooks = append(allValidating.Webhooks, configuration.Webhooks...)
	}
	return namesIn(allMutating, allValidating), nil
}

func namesIn(mutating *admissionv1.MutatingWebhookConfiguration, validating *admissionv1.ValidatingWebhookConfiguration) []string {
	var names []string
	for _, hook := range mutating.Webhooks {
		names = append(names, hook.Name)
	}
	for _, hook := range validating.Webhooks {
		names = append(names, hook.Name)
	}
	return names
}

// probeAdmission sends a valid Job as a dry run. Only the webhook fills in its restartPolicy.
func (d *Doctor) probeAdmission(ctx context.Context) Result {
	const check = "admission"
	job := &batch.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Cluster.Namespace, GenerateName: "doctor-"},
		Spec: vcbatch.JobSpec{Tasks: []vcbatch.TaskSpec{{Name: "probe", Replicas: 1, Template: corev1.PodTemplateSpec{
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
		}}}},
	}
	switch err := d.Cluster.Create(ctx, job, client.DryRunAll); {
	case err == nil && (len(job.Spec.Tasks) == 0 || job.Spec.Tasks[0].Template.Spec.RestartPolicy == ""):
		return Result{Failed, check, "a trial Job was accepted without being looked at", "Install the admission chart, and check that its webhooks cover this namespace."}
	case err == nil:
		return Result{Verdict: OK, Check: check, Detail: "a trial Job was defaulted and accepted"}
	case meta.IsNoMatchError(err):
		return Result{Verdict: Skipped, Check: check, Detail: "there is no Job CRD to try it with"}
	case cluster.WebhookDown(err):
		return Result{Failed, check, "it does not answer, so no Job can be created: " + err.Error(),
			"Start it, or see why it has stopped: kubectl -n " + d.Namespace + " logs deploy/basalt-admission"}
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot create resource"):
		return Result{Skipped, check, "you lack permission to create a trial Job in " + d.Cluster.Namespace, "Choose another namespace with -n."}
	default:
		return Result{Warning, check, "a plain Job in the default queue is refused: " + err.Error(), "If that is not intended, mend what the refusal names."}
	}
}
