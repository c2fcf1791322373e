package lifecycle

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/failurepolicy"
	"github.com/basalt-sh/basalt/internal/podstate"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// The kubelet counts all of a container's restarts. Those that must not count
// towards the task's maxRetry are noted on the pod as forgiven: the ones before
// every pod had started, the ones up to the end of a steady run, and the ones up
// to a restart of all the pod's containers, which raises the count of each.

// crashCounts are by container name.
type crashCounts map[string]int32

// crash is a container that is down after a failed run. inARow leaves out the crashes that are forgiven.
type crash struct {
	container corev1.ContainerStatus
	inARow    int32
}

func (m *machine) countsCrashes(allStarted bool) bool {
	return allStarted && (m.status.AllStarted || m.roster.replicas() == 1)
}

// watchCrashes raises TaskFailed for a container that has crashed more often than its task allows, or that the diagnosis gives no hope.
func (m *machine) watchCrashes() {
	allStarted := m.roster.allStarted()
	counting := m.countsCrashes(allStarted)
	m.status.AllStarted = allStarted
	var crashed []member
	for member := range m.roster.liveMembers() {
		forgiven, owed := forgive(member, counting, m.Now)
		if owed && !counting {
			// Counting starts only when the pod has the note.
			m.status.AllStarted = false
		}
		for _, container := range restartable(member) {
			if container.State.Running != nil && container.RestartCount > forgiven[container.Name] {
				m.due(container.State.Running.StartedAt.Add(failurepolicy.SteadyRun))
			}
		}
		if _, down := countedCrash(member, counting, m.Now); down && member.pod.Name == m.Diagnosed.Diagnosis.Pod {
			crashed = slices.Insert(crashed, 0, member)
		} else if down {
			crashed = append(crashed, member)
		}
	}
	for i, member := range crashed {
		switch worst, _ := countedCrash(member, counting, m.Now); {
		case !m.roster.live(member):
		case worst.inARow > member.task.MaxRetry:
			m.failTask(member, worst)
		case i == 0:
			m.judgeCrash(member, worst)
		}
	}
}

// countedCrash returns the container of the pod that is down after the most crashes in a row.
// A crash that ends a steady run is forgiven but returned, since its log has the cause.
func countedCrash(at member, counting bool, now time.Time) (worst crash, found bool) {
	if !counting {
		return worst, false
	}
	forgiven, _ := forgive(at, counting, now)
	for _, container := range restartable(at) {
		count, down := podstate.Crashes(at.pod, container)
		if inARow := count - forgiven[container.Name]; down && (inARow > worst.inARow || !found && ranSteadily(podstate.LastExit(container))) {
			worst, found = crash{container, inARow}, true
		}
	}
	return worst, found
}

func (m *machine) failTask(at member, worst crash) {
	last := podstate.LastExit(worst.container)
	failure := m.explain(crashTrigger(at, m.Now, fmt.Sprintf("container %s of pod %s crashed %d times in a row, last with exit code %d (%s), and the maxRetry of task %s is %d",
		worst.container.Name, at.pod.Name, worst.inARow, last.ExitCode, last.Reason, at.task.Name, at.task.MaxRetry)))
	if bounded := boundsCrashes(at, worst); !m.raiseFailure(failure, bounded && at.task.MaxRetry > 0) && bounded {
		m.act(failJob, failure.trigger)
	}
	m.keepIfFailed(at)
}

// judgeCrash acts before the task's retries are spent only where the kubelet's next try cannot help.
func (m *machine) judgeCrash(at member, worst crash) {
	found := &m.Diagnosed.Diagnosis
	cause := crashTrigger(at, m.Now, fmt.Sprintf("container %s of pod %s crashed with exit code %d", worst.container.Name, at.pod.Name, podstate.LastExit(worst.container).ExitCode))
	cause.diagnosis, cause.victim = found, m.Diagnosed.OnlyVictims
	if found.Blame == "" || m.Diagnosed.Disruption || vague(found) && m.joinsLastRestart(cause) {
		return
	}
	if !vague(found) || vague(m.status.Diagnosis) {
		m.status.Diagnosis = found
	}
	if policy, hasPolicy := m.policyFor(cause); hasPolicy && stopsJob(policy.Action) {
		return
	}
	failure := m.ruleOn(cause, m.Diagnosed.ExitCode)
	mustMove := failure.action == basalt.ActionRetry && found.Blame == basalt.BlameHardware && m.earnsFreeRestart(cause)
	if mustMove || failure.action == basalt.ActionFail {
		m.raiseFailure(failure, boundsCrashes(at, worst))
		m.keepIfFailed(at)
	}
}

func crashTrigger(at member, now time.Time, message string) trigger {
	cause := trigger{member: at, event: vcbus.TaskFailedEvent, at: now, charge: batch.ChargeRetry, why: why{string(diagnosis.ContainerCrashBackoff), message}}
	if finding := diagnosis.Ending(at.pod); finding.Class == events.Unrecoverable {
		cause.reason = string(finding.Cause)
	}
	return cause
}

// boundsCrashes reports whether the task's maxRetry applies without a policy. Pods taken over from Volcano keep its rule, which has no bound.
func boundsCrashes(at member, worst crash) bool {
	_, madeByBasalt := at.pod.Annotations[basalt.AttemptAnnotation]
	return madeByBasalt && podstate.RestartPolicy(at.pod, worst.container.Name) == corev1.RestartPolicyOnFailure
}

// keepIfFailed records the pod as failed if the job is, so that it stays for its logs.
func (m *machine) keepIfFailed(at member) {
	if m.status.State.Phase == vcbatch.Failed {
		at.task.record(at.index, false)
	}
}

func ranSteadily(run corev1.ContainerStateTerminated) bool {
	// A container that could not be started has the start time 0.
	return run.StartedAt.Unix() > 0 && run.FinishedAt.Sub(run.StartedAt.Time) >= failurepolicy.SteadyRun
}

// forgive returns what the pod's note should say, and whether it says something else.
func forgive(m member, counting bool, now time.Time) (crashCounts, bool) {
	containers := restartable(m)
	if len(containers) == 0 {
		return nil, false
	}
	noted := crashCounts{}
	if json.Unmarshal([]byte(m.pod.Annotations[basalt.ForgivenCrashesAnnotation]), &noted) != nil || noted == nil {
		noted = crashCounts{}
	}
	forgiven := maps.Clone(noted)
	for _, container := range containers {
		count, _ := podstate.Crashes(m.pod, container)
		running := container.State.Running
		if !counting || ranSteadily(podstate.LastExit(container)) || running != nil && now.Sub(running.StartedAt.Time) >= failurepolicy.SteadyRun {
			forgiven[container.Name] = count
		} else if before := container.LastTerminationState.Terminated; before != nil && podstate.RestartsAll(m.pod, container.Name, before) {
			forgiven[container.Name] = container.RestartCount
		}
	}
	return forgiven, !maps.Equal(forgiven, noted)
}

// restartable returns the template's containers that have crashed and that the kubelet restarts in place.
func restartable(m member) []corev1.ContainerStatus {
	var containers []corev1.ContainerStatus
	for _, statuses := range [][]corev1.ContainerStatus{m.pod.Status.InitContainerStatuses, m.pod.Status.ContainerStatuses} {
		for _, container := range statuses {
			if count, _ := podstate.Crashes(m.pod, container); count > 0 && podstate.RestartPolicy(m.pod, container.Name) != corev1.RestartPolicyNever &&
				inTemplate(m.task.TaskSpec, container.Name) && !podstate.IsSidecar(m.pod, container.Name) {
				containers = append(containers, container)
			}
		}
	}
	return containers
}

// allStarted reports whether no crash can be put down to a pod that is not up yet.
// A pod that crashes in an init container, or waits for a task that crashes, never will be, and is not waited for.
func (r *roster) allStarted() bool {
	excused := r.behindCrashes()
	for _, t := range r.tasks {
		if slices.Contains(excused, t) {
			continue
		}
		for index, pod := range t.pods {
			place := member{task: t, index: index, pod: pod}
			if !t.ended(index) && (!r.live(place) || !started(pod) && len(restartable(place)) == 0) {
				return false
			}
		}
	}
	return true
}

// behindCrashes returns the tasks that have no pods yet because a task that they depend on crashes.
func (r *roster) behindCrashes() []*task {
	return r.heldBack(func(t *task) bool {
		return slices.ContainsFunc(t.pods, func(pod *corev1.Pod) bool { return pod != nil && len(restartable(member{task: t, pod: pod})) > 0 })
	})
}
