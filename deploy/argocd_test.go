package deploy_test

import (
	"os"
	"testing"

	lua "github.com/yuin/gopher-lua"
	"sigs.k8s.io/yaml"
)

// The scripts run in the interpreter that Argo CD uses.
func TestArgoCDHealthChecks(t *testing.T) {
	text, err := os.ReadFile("argocd/health.yaml")
	must(t, err)
	var patch struct{ Data map[string]string }
	must(t, yaml.Unmarshal(text, &patch))

	const job, cron, flow = "batch.volcano.sh_Job", "batch.volcano.sh_CronJob", "flow.volcano.sh_JobFlow"
	const group, queue = "scheduling.volcano.sh_PodGroup", "scheduling.volcano.sh_Queue"
	for _, test := range []struct{ kind, object, want string }{
		{job, `{}`, "Progressing: Waiting for the controller"},
		{job, `{status={state={phase="Running"}}}`, "Progressing: Running"},
		{job, `{status={state={phase="Completed"}}}`, "Healthy: Completed"},
		{job, `{status={state={phase="Failed", message="no such image"}}}`, "Degraded: no such image"},
		{job, `{status={state={phase="Aborted"}}}`, "Suspended: Aborted"},
		{job, `{metadata={annotations={["basalt.sh/suspend"]="true"}}, status={state={phase="Pending"}}}`, "Suspended: Pending"},
		{cron, `{spec={}}`, "Healthy: "},
		{cron, `{spec={suspend=true}}`, "Suspended: No Job is started while spec.suspend is true"},
		{flow, `{}`, "Progressing: Waiting for the controller"},
		{flow, `{status={state={phase="Succeed"}}}`, "Healthy: Succeed"},
		{flow, `{status={state={phase="Failed"}, message="step a failed"}}`, "Degraded: step a failed"},
		{group, `{status={phase="Running"}}`, "Healthy: Running"},
		{group, `{status={phase="Pending", conditions={{type="Unschedulable", status="True", message="no room"}}}}`, "Progressing: no room"},
		{queue, `{}`, "Healthy: Open"},
		{queue, `{status={state="Closed"}}`, "Suspended: Closed"},
	} {
		state := lua.NewState()
		must(t, state.DoString("obj = "+test.object+"\n"+patch.Data["resource.customizations.health."+test.kind]))
		health := state.CheckTable(-1)
		if got := lua.LVAsString(health.RawGetString("status")) + ": " + lua.LVAsString(health.RawGetString("message")); got != test.want {
			t.Errorf("%s %s is %q, want %q", test.kind, test.object, got, test.want)
		}
		state.Close()
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
