package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/gangstage"
	"github.com/basalt-sh/basalt/internal/jobset"
	"github.com/basalt-sh/basalt/services/scheduler/gang"
)

func (m *pod) isLive() bool {
	return m.state != absent && m.state != ended && !m.leaves()
}

// atItsStage lowers the minimum of a gang to that of its stage, for as long as all its pods are of that stage.
func atItsStage(s gang.Spec, pods []*pod) gang.Spec {
	later := func(m *pod) bool { return m.isLive() && !s.Stage.Has(m.Object) }
	if s.Stage != nil && slices.ContainsFunc(pods, (*pod).isLive) && !slices.ContainsFunc(pods, later) {
		s.Minimum = int(s.Stage.Minimum)
	}
	return s
}

// jobSetPlace is what a JobSet's pod has in common with its replacement.
type jobSetPlace struct {
	replicatedJob string
	job, index    int
}

func (m *pod) jobSetPlace() jobSetPlace {
	labels := jobset.Labels(m.Object.Labels)
	return jobSetPlace{labels.ReplicatedJob(), labels.Index(), m.rank.Index}
}

// withoutReplaced leaves out the failed pods of a JobSet whose place another pod has taken.
// Their Jobs keep them, and they would stand in for pods of a later stage that are still being made.
func withoutReplaced(failed, pods []*pod) []*pod {
	if !slices.ContainsFunc(failed, func(m *pod) bool { return jobset.RunOf(m.Object) != "" }) {
		return failed
	}
	taken := map[jobSetPlace]bool{}
	for _, m := range pods {
		if m.Object.Status.Phase != corev1.PodFailed {
			taken[m.jobSetPlace()] = true
		}
	}
	return keep(failed, func(m *pod) bool {
		replaced := jobset.RunOf(m.Object) != "" && taken[m.jobSetPlace()]
		taken[m.jobSetPlace()] = true
		return !replaced
	})
}

// lateMembersAdvice says what to change if the pods that a gang lacks may be made only once its others run. Otherwise it returns "".
func lateMembersAdvice(g *gangState, lacking int) string {
	if !g.spec.AwaitsAdmission || g.spec.Stage != nil || len(g.members.waiting) == 0 {
		return ""
	}
	if g.spec.HasLauncher {
		if lacking > 1 || slices.ContainsFunc(g.pods, func(m *pod) bool { return m.isLive() && gangstage.RoleOf(m.Object) == gangstage.Launcher }) {
			return ""
		}
		return fmt.Sprintf("the launcher is missing, and with launcherCreationPolicy: WaitForWorkersReady it is made only once the workers run; "+
			"set runPolicy.schedulingPolicy.minAvailable to %d, or let Basalt read MPIJobs with the chart's value %s", g.spec.Minimum-1, "controller.workloads.mpiJob")
	}
	set, jobs := jobset.Labels(g.members.waiting[0].Object.Labels), map[int]bool{}
	if set.UID() == "" {
		return ""
	}
	for _, m := range g.pods {
		jobs[jobset.Labels(m.Object.Labels).Index()] = true
	}
	if len(jobs) >= set.Jobs() {
		return ""
	}
	return fmt.Sprintf("some Jobs of JobSet %s have no pods, and with dependsOn or startupPolicy: InOrder they get none until these run; "+
		"do without this PodGroup, since Basalt makes one that follows the order, or let Basalt read JobSets with the chart's value %s", set.Set(), "controller.workloads.jobSet")
}
