package validation

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/review"
	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
)

func checkCommand(report *review.Report, command *bus.Command) {
	target, path := command.Target, field.NewPath("target")
	if target == nil {
		report.Required(path, "name a Job or a Queue by its apiVersion, kind, name and uid")
		return
	}
	if target.Name == "" || strings.Contains(target.Name, "/") {
		report.Invalid(path.Child("name"), target.Name, "must be the name of a Queue, or of a Job in the Command's own namespace")
	}
	action, actionPath := vcbus.Action(command.Action), field.NewPath("action")
	var allowed []vcbus.Action
	switch target.Kind {
	case "Job":
		allowed = jobspec.Actions()
		if want := vcbatch.SchemeGroupVersion.String(); target.APIVersion != want {
			report.Add(field.NotSupported(path.Child("apiVersion"), target.APIVersion, []string{want}))
		}
		if action == vcbus.RestartTaskAction || action == vcbus.RestartPodAction || action == vcbus.RestartPartitionAction {
			report.Warn(actionPath, "%s is ignored, because a Command names no pod; use RestartJob, or delete the pod", action)
		}
	case "Queue":
		allowed = []vcbus.Action{vcbus.OpenQueueAction, vcbus.CloseQueueAction}
		if target.Name == rootQueue && action == vcbus.CloseQueueAction {
			report.Forbidden(actionPath, "the root queue cannot be closed; close the queues below it")
		}
	default:
		report.Add(field.NotSupported(path.Child("kind"), target.Kind, []string{"Job", "Queue"}))
		return
	}
	if !slices.Contains(allowed, action) {
		report.Add(field.NotSupported(actionPath, action, allowed))
	}
}
