package webhookconfig_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/basalt-sh/basalt/internal/webhookconfig"
)

func TestOnlyBasaltsOwnKindsAreHooked(t *testing.T) {
	mutating, validating := webhookconfig.Configurations(admissionregistrationv1.WebhookClientConfig{URL: new("https://127.0.0.1:9443/")}, "batch")
	var got []string
	record := func(config admissionregistrationv1.WebhookClientConfig, rules []admissionregistrationv1.RuleWithOperations) {
		for _, rule := range rules {
			got = append(got, strings.TrimPrefix(*config.URL, "https://127.0.0.1:9443")+" "+strings.Join(slices.Concat(rule.APIGroups, rule.Resources), " "))
		}
	}
	for _, hook := range mutating.Webhooks {
		record(hook.ClientConfig, hook.Rules)
	}
	for _, hook := range validating.Webhooks {
		record(hook.ClientConfig, hook.Rules)
	}
	want := []string{
		"/default/jobs batch.volcano.sh jobs",
		"/default/jobs flow.volcano.sh jobflows",
		"/default/jobs batch.volcano.sh cronjobs",
		"/default/jobs bus.volcano.sh commands",
		"/default/podgroups scheduling.volcano.sh podgroups",
		"/default/queues scheduling.volcano.sh queues",
		"/validate/jobs batch.volcano.sh jobs",
		"/validate/cronjobs batch.volcano.sh cronjobs",
		"/validate/jobflows flow.volcano.sh jobflows",
		"/validate/jobtemplates flow.volcano.sh jobtemplates",
		"/validate/podgroups scheduling.volcano.sh podgroups",
		"/validate/queues scheduling.volcano.sh queues",
		"/validate/queuepolicies basalt.sh queuepolicies",
		"/validate/hypernodes topology.volcano.sh hypernodes",
		"/validate/commands bus.volcano.sh commands",
		"/validate/failurepolicies basalt.sh failurepolicies",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("hooks (-want +got):\n%s", diff)
	}
}

func TestOnlyTheSchedulerOfBasaltsNamespaceIsExempt(t *testing.T) {
	mutating, validating := webhookconfig.Configurations(admissionregistrationv1.WebhookClientConfig{}, "batch")
	var conditions []admissionregistrationv1.MatchCondition
	for _, hook := range mutating.Webhooks {
		conditions = append(conditions, hook.MatchConditions...)
	}
	for _, hook := range validating.Webhooks {
		conditions = append(conditions, hook.MatchConditions...)
	}
	var got []string
	for _, condition := range conditions {
		if _, test, found := strings.Cut(condition.Expression, "userInfo.username"); found {
			got = append(got, test)
		}
	}
	if diff := cmp.Diff(slices.Repeat([]string{" != 'system:serviceaccount:batch:basalt-scheduler'"}, 2), got); diff != "" {
		t.Errorf("tests of the user (-want +got):\n%s", diff)
	}
}
