package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/podstate"
	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

// Pod explains a pod, which is the only one in the evidence.
func Pod(pod *corev1.Pod, evidence Evidence) Explanation {
	e := about("Pod", pod)
	e.Phase = string(cmp.Or(pod.Status.Phase, corev1.PodPending))
	e.addFact("Node", cmp.Or(pod.Spec.NodeName, "none yet; its scheduler is "+pod.Spec.SchedulerName))
	if owner := metav1.GetControllerOf(pod); owner != nil {
		e.addFact("Owner", strings.ToLower(owner.Kind)+"/"+owner.Name)
	}
	if podstate.IsPlaceholder(pod) {
		e.addFact("Purpose", "a placeholder that never runs; it shows autoscalers what a task with dependsOn will need")
	}
	if evidence.Group != nil {
		e.addFact("Queue", queueFact(evidence.Group.Spec.Queue, evidence.Queue))
	}
	// Of its workload's incidents, only those that this pod has a part in.
	own, found := evidence.podFinding(pod)
	evidence.Incidents = slices.DeleteFunc(slices.Clone(evidence.Incidents), func(incident basalt.Incident) bool {
		return incident.Pod != pod.Name && (!found || family(incident.Cause) != family(own.Cause))
	})
	if wait := waitOf(evidence.Group); pod.Spec.NodeName != "" && (wait == nil || wait.releaseAt.IsZero()) {
		// Once a pod has a node, its gang's wait concerns it only if it is going to be released.
		evidence.Group = nil
	}
	e.Findings = evidence.workloadFindings()
	switch pod.Status.Phase {
	case corev1.PodSucceeded:
		e.Tone, e.Since = Done, lastChange(pod)
	case corev1.PodFailed:
		e.Tone, e.Since = Failed, lastChange(pod)
	case corev1.PodRunning:
		e.Tone, e.Since = worst(Active, e.Findings), cmp.Or(timeOf(pod.Status.StartTime), e.Since)
	default:
		e.Tone = worst(Waiting, e.Findings)
	}
	if len(e.Findings) == 0 && e.Tone == Waiting {
		e.Findings = []Finding{silence(pod)}
	}
	return e
}

func family(cause string) string { return diagnosis.Cause(cause).Family() }

// silence explains a pending pod about which nobody has said anything.
func silence(pod *corev1.Pod) Finding {
	f := Finding{Cause: batch.ReasonWaitingForScheduler, Tone: Waiting, Since: pod.CreationTimestamp.Time}
	if pod.Spec.NodeName != "" {
		f.Cause, f.Evidence = batch.ReasonStarting, []string{fmt.Sprintf("Node %s has not reported on the pod yet.", pod.Spec.NodeName)}
		f.Mend = "If this lasts, check the node's kubelet."
	} else {
		f.Evidence = []string{fmt.Sprintf("No scheduler named %q has reported on the pod.", pod.Spec.SchedulerName)}
		f.Mend = "If this lasts, check spec.schedulerName and that this scheduler is running."
	}
	return f
}

// sighting is a classified observation, with when it was first and last made.
type sighting struct {
	diagnosis.Finding
	first, last time.Time
}

// podFinding returns the one cause that says most about a pod, unless all is well with it.
func (v Evidence) podFinding(pod *corev1.Pod) (Finding, bool) {
	if healthy(pod) {
		return Finding{}, false
	}
	best, tone := sighting{first: lastChange(pod)}, Failed
	if pod.Status.Phase == corev1.PodFailed || pod.DeletionTimestamp != nil {
		best.Finding = diagnosis.Ending(pod)
	} else if sightings := v.sightings(pod); len(sightings) > 0 {
		best, tone = slices.MaxFunc(sightings, byRelevance), Waiting
		if troubles(basalt.Incident{Cause: string(best.Cause), Class: string(best.Class)}) {
			tone = Troubled
		}
	} else {
		return Finding{}, false
	}
	subject := "Pod " + pod.Name
	if best.Container != "" {
		subject += ", container " + best.Container
	}
	detail := cmp.Or(best.Message, best.Reason)
	if best.ExitCode != nil {
		detail = join(": ", fmt.Sprintf("exit code %d (%s)", *best.ExitCode, best.Reason), best.Message)
	}
	f := finding(string(best.Cause), join(": ", subject, clip(detail)), tone)
	f.Class, f.Pods, f.Since = string(best.Class), 1, best.first
	if family(f.Cause) == "volume" {
		f.Evidence = append(f.Evidence, v.claimNews()...)
	}
	return f, true
}

func healthy(pod *corev1.Pod) bool {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
	return pod.Status.Phase == corev1.PodSucceeded || ready && pod.DeletionTimestamp == nil
}

// sightings are the pod's states, and the Events that its state has not overtaken.
func (v Evidence) sightings(pod *corev1.Pod) []sighting {
	var all []sighting
	for _, observation := range diagnosis.FromPod(pod) {
		all = append(all, sighting{diagnosis.Classify(observation), lastChange(pod), lastChange(pod)})
	}
	for i := range v.Events {
		event := &v.Events[i]
		if event.InvolvedObject.UID != pod.UID {
			continue
		}
		found := diagnosis.Classify(diagnosis.FromEvent(event))
		live := diagnosis.LiveState{Pod: pod, Container: found.Container, Claims: v.Claims}
		if found.Class == events.Benign && pod.Status.Phase == corev1.PodPending || !diagnosis.Cleared(found.Cause, live) {
			all = append(all, sighting{found, event.CreationTimestamp.Time, diagnosis.LastSeen(event)})
		}
	}
	return all
}

// byRelevance ranks trouble over progress, then the more specific cause, then the later sighting.
func byRelevance(a, b sighting) int {
	rank := func(s sighting) int {
		if s.Class == events.Benign {
			return -1
		}
		return diagnosis.Lookup(s.Cause).Specificity
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.last.Compare(b.last))
}

// podFindings gives one finding for each cause among the pods, the commonest first.
// Events are read for a few pods only, and each other pod is taken to share the cause of one whose state looks the same.
func (v Evidence) podFindings() []Finding {
	const most = 3
	hasEvents := map[types.UID]bool{}
	for i := range v.Events {
		hasEvents[v.Events[i].InvolvedObject.UID] = true
	}
	models := map[string]*corev1.Pod{}
	for i := range v.Pods {
		if pod := &v.Pods[i]; hasEvents[pod.UID] && models[stateOf(pod)] == nil {
			models[stateOf(pod)] = pod
		}
	}
	var findings []Finding
	for i := range v.Pods {
		pod := &v.Pods[i]
		if !hasEvents[pod.UID] && needsEvents(pod) {
			pod = cmp.Or(models[stateOf(pod)], pod)
		}
		f, found := v.podFinding(pod)
		if at := slices.IndexFunc(findings, func(other Finding) bool { return other.Cause == f.Cause }); found && at >= 0 {
			findings[at].Pods++
		} else if found {
			findings = append(findings, f)
		}
	}
	findings = withoutVaguer(findings)
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(b.Pods, a.Pods) })
	return findings[:min(len(findings), most)]
}

// withoutVaguer drops progress if there is trouble, and counts the pods of a vague cause under a sharper one of its family.
func withoutVaguer(findings []Finding) []Finding {
	specificity := func(f Finding) int { return diagnosis.Lookup(diagnosis.Cause(f.Cause)).Specificity }
	troubled := slices.ContainsFunc(findings, func(f Finding) bool { return f.Class != string(events.Benign) })
	var kept []Finding
	for _, f := range slices.SortedStableFunc(slices.Values(findings), func(a, b Finding) int { return specificity(b) - specificity(a) }) {
		sharper := slices.IndexFunc(kept, func(other Finding) bool {
			return family(other.Cause) == family(f.Cause) && specificity(other) > specificity(f)
		})
		if sharper >= 0 {
			kept[sharper].Pods += f.Pods
		} else if !troubled || f.Class != string(events.Benign) {
			kept = append(kept, f)
		}
	}
	return kept
}

// needsEvents reports whether a pod's Events may say more than its state does.
func needsEvents(pod *corev1.Pod) bool {
	return !healthy(pod) && pod.Status.Phase != corev1.PodFailed && pod.DeletionTimestamp == nil
}

// stateOf is equal for pods of one task whose statuses give the same reasons.
func stateOf(pod *corev1.Pod) string {
	state := []string{pod.Annotations[vcbatch.TaskSpecKey], string(pod.Status.Phase), strconv.FormatBool(pod.Spec.NodeName == "")}
	for _, observation := range diagnosis.FromPod(pod) {
		state = append(state, observation.Container, observation.Reason)
	}
	return strings.Join(state, " ")
}

func lastChange(pod *corev1.Pod) time.Time {
	latest := pod.CreationTimestamp.Time
	for _, condition := range pod.Status.Conditions {
		if condition.LastTransitionTime.After(latest) {
			latest = condition.LastTransitionTime.Time
		}
	}
	return latest
}

// podCounts counts pods by phase. One that is being deleted counts only as leaving.
type podCounts struct{ running, pending, succeeded, failed, leaving int32 }

func countPods(pods []corev1.Pod) (counts podCounts) {
	for i := range pods {
		switch phase := pods[i].Status.Phase; {
		case pods[i].DeletionTimestamp != nil:
			counts.leaving++
		case phase == corev1.PodSucceeded:
			counts.succeeded++
		case phase == corev1.PodFailed:
			counts.failed++
		case phase == corev1.PodRunning:
			counts.running++
		default:
			counts.pending++
		}
	}
	return counts
}

func (c podCounts) String() string {
	return join(", ", count(c.running, "running"), count(c.pending, "pending"), count(c.succeeded, "succeeded"), count(c.failed, "failed"), count(c.leaving, "terminating"))
}

// clip keeps a termination message of 4 kB from filling the screen.
func clip(text string) string { return prose.Head(text, 600) }
