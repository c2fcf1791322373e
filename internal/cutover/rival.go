package cutover

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/basalt-sh/basalt/internal/podstate"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// rival describes one of Volcano's components, as its installers deploy it.
type rival struct {
	role string
	// serves names the objects that the two would fight over.
	serves string
	// app is the value of its pods' app label, and program the name of its image.
	app, program string
	// lease is the name of its Lease. It is empty if holding that one proves no conflict.
	lease string
	// power is a permission that the real component has and a tenant's look-alike has not.
	power authorizationv1.ResourceAttributes
	// schedulerNames, if set, limit the conflict to a scheduler that answers to one of them.
	schedulerNames []string
}

func volcanoController() rival {
	return rival{
		role: "controller", serves: "the same Jobs",
		app: "volcano-controller", program: "vc-controller-manager", lease: "vc-controller-manager",
		power: authorizationv1.ResourceAttributes{Verb: "update", Group: "batch.volcano.sh", Resource: "jobs", Subresource: "status"},
	}
}

func volcanoScheduler(names []string) rival {
	r := rival{
		role: "scheduler", serves: "the same pods",
		app: "volcano-scheduler", program: "vc-scheduler", schedulerNames: names,
		power: authorizationv1.ResourceAttributes{Verb: "create", Resource: "pods", Subresource: "binding"},
	}
	if slices.Contains(names, basalt.VolcanoSchedulerName) {
		r.lease = basalt.VolcanoSchedulerName
	}
	return r
}

func (r rival) explain(evidence string) string {
	return fmt.Sprintf("a live Volcano %s serves %s (%s). Scale its Deployment to 0 and Basalt starts by itself. "+
		"Do not run helm uninstall on Volcano, which deletes every Job: follow the cut-over in docs/operating.md", r.role, r.serves, evidence)
}

// runsIn reports whether the pod is this component and may be at work, now or soon.
func (r rival) runsIn(pod *corev1.Pod, now time.Time) bool {
	ended := podstate.Ended(pod)
	// A pod on a lost node stays in deletion long after its grace is over.
	overdue := pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Time.Before(now)
	hasImage := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return imageName(c.Image) == r.program })
	if ended || overdue || !hasImage && pod.Labels["app"] != r.app {
		return false
	}
	return r.schedulerNames == nil || slices.ContainsFunc(answersTo(pod), func(name string) bool { return slices.Contains(r.schedulerNames, name) })
}

func imageName(image string) string {
	name, _, _ := strings.Cut(image, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	return name
}

// answersTo returns the scheduler names on the command line of a Volcano scheduler, or else its default.
func answersTo(pod *corev1.Pod) []string {
	const flag = "--scheduler-name"
	var names []string
	for _, container := range pod.Spec.Containers {
		// Splitting again finds the flag inside a shell's -c argument too.
		words := strings.Fields(strings.Join(slices.Concat(container.Command, container.Args), " "))
		for i, word := range words {
			if name, ok := strings.CutPrefix(word, flag+"="); ok {
				names = append(names, name)
			} else if word == flag && i+1 < len(words) {
				names = append(names, words[i+1])
			}
		}
	}
	for i, name := range names {
		// A variable could stand for any name, so assume the usual one.
		if names[i] = strings.Trim(name, `"'`); strings.Contains(name, "$") {
			names[i] = basalt.VolcanoSchedulerName
		}
	}
	if len(names) == 0 {
		return []string{basalt.VolcanoSchedulerName}
	}
	return names
}

func held(lease *coordinationv1.Lease, now time.Time) bool {
	spec := lease.Spec
	if ptr.Deref(spec.HolderIdentity, "") == "" || spec.RenewTime == nil {
		return false
	}
	return now.Before(spec.RenewTime.Add(time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second))
}
