package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/test/chaos/checker"
	"github.com/basalt-sh/basalt/test/harness"
)

// The faults in this file bring a job of their own to fall on, and last until it has dealt with them.
// Left to chance, a short round would often miss.

const (
	// targetPrefix starts the names of those jobs. Faults that pick pods at random spare them.
	targetPrefix = "target-"
	targetSize   = 2
)

// target begins a gang that has whole nodes to itself, goes ahead of most work, and runs until it is told to finish.
func (r *round) target(name string) *harness.JobBuilder {
	return r.Job(fmt.Sprint(targetPrefix, name, "-", r.serial.Add(1))).Task("w", targetSize).Requests(fmt.Sprint("cpu=", nodeCPUs)).
		RunFor(sim.Forever).RestartPolicy(corev1.RestartPolicyNever).Edit(withPriority(promptClass))
}

func (r *round) runningPods(job string) []checker.Change {
	uid := r.recorder.Workload(checker.KindJob, job).UID
	return r.recorder.Busy(func(pod checker.Change) bool {
		return pod.Pod.Job == uid && pod.Phase == string(corev1.PodRunning) && !pod.Pod.Disrupted && pod.Kind == checker.KindPod
	})
}

// awaitRunning waits until all of a target's pods run, none of them on the node to be left, and returns the node of one.
func (r *round) awaitRunning(job, left string) (node string, err error) {
	err = r.retry(func() error {
		pods := r.runningPods(job)
		if len(pods) < targetSize || slices.ContainsFunc(pods, func(pod checker.Change) bool { return pod.Pod.Node == left }) {
			return r.stillWaiting(job, fmt.Sprintf("run with all its pods off node %q", left))
		}
		node = pods[0].Pod.Node
		return nil
	})
	return node, err
}

// stillWaiting returns the error of a wait for a Job, which is final if the Job has ended.
func (r *round) stillWaiting(job, what string) error {
	state := r.recorder.Workload(checker.KindJob, job)
	err := fmt.Errorf("the Job %s does not %s: it is %s (%s: %s)", job, what, state.Phase, state.Reason, state.Message)
	if state.Ended() {
		return errors.Join(err, errFinal)
	}
	return err
}

// start submits a target, waits until it runs, and returns its name and one of its nodes.
func (r *round) start(w workload) (job, node string, err error) {
	if err = r.submit(w); err != nil {
		return "", "", err
	}
	if node, err = r.awaitRunning(w.promise.Name, ""); err != nil {
		// Left alone it would run for ever, and hold up the rest of the round.
		err = errors.Join(err, r.finish(w.promise.Name))
	}
	return w.promise.Name, node, err
}

func (r *round) ended(job string) error {
	if r.recorder.Workload(checker.KindJob, job).Ended() {
		return nil
	}
	return r.stillWaiting(job, "end")
}

// finish lets a target's pods succeed, also those that replace them meanwhile.
func (r *round) finish(job string) error {
	told := map[string]bool{}
	return r.retry(func() error {
		for _, pod := range r.runningPods(job) {
			if !told[pod.UID] {
				told[pod.UID] = r.Client.Patch(r.Ctx, &corev1.Pod{ObjectMeta: r.Meta(pod.Name)}, annotation(sim.RunFor, "0s")) == nil
			}
		}
		return r.ended(job)
	})
}

func annotation(key, value string) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

// setFault has every container on a node die with an error, or run as usual if that is empty.
func (r *round) setFault(node, message string) error {
	r.journal("set the fault of node %s to %q", node, message)
	return r.retry(func() error {
		return r.Client.Patch(r.Ctx, &corev1.Node{ObjectMeta: named(node)}, annotation(sim.Fault, message))
	})
}

// breakGPU has a health agent mark a node, and then kills its pods. The target has no policy, so only the mark can save it.
func (r *round) breakGPU(*rand.Rand) (func() error, error) {
	job, node, err := r.start(succeeds(r.target("broken-gpu").EditPod(inPool(watchedPool))))
	if err != nil {
		return nil, err
	}
	mark := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":"True","reason":"%[1]sIsNotHealthy","lastTransitionTime":%q}]}}`,
		checker.AgentCondition, time.Now().UTC().Format(time.RFC3339))
	r.journal("mark node %s under Job %s", node, job)
	if err := r.retry(func() error {
		return r.Client.Status().Patch(r.Ctx, &corev1.Node{ObjectMeta: named(node)}, client.RawPatch(types.StrategicMergePatchType, mark))
	}); err != nil {
		return nil, err
	}
	// A report that the controller has yet to see excuses nothing.
	if err := r.retry(func() error {
		if slices.ContainsFunc(r.recorder.Workload(checker.KindJob, job).Job.Incidents, func(i checker.Incident) bool { return i.Cause == "node.unhealthy" }) {
			return nil
		}
		return r.stillWaiting(job, "have the incident node.unhealthy")
	}); err != nil {
		return nil, errors.Join(err, r.finish(job), r.replace(node, 0))
	}
	return func() error {
		_, err := r.awaitRunning(job, node)
		return errors.Join(err, r.finish(job), r.replace(node, 0))
	}, r.setFault(node, hardwareError)
}

// makeLemon has a node kill its pods while no agent reports it. If another fault hides the log, it tries the target's next node.
func (r *round) makeLemon(*rand.Rand) (func() error, error) {
	job, node, err := r.start(survives(r.target("lemon").EditPod(inPool(unwatchedPool))))
	if err != nil {
		return nil, err
	}
	return func() error {
		for tries := 1; ; tries++ {
			next, err := r.awaitRunning(job, node)
			if err != nil || tries == 3 || len(r.recorder.Workload(checker.KindJob, job).Job.ExcludeNodes) > 0 {
				return errors.Join(err, r.finish(job), r.replace(node, 0))
			}
			if err := errors.Join(r.setFault(node, ""), r.setFault(next, hardwareError)); err != nil {
				return err
			}
			node = next
		}
	}, r.setFault(node, hardwareError)
}

// loseNodeOfHardGang deletes a node from under a gang that must stay in one rack.
func (r *round) loseNodeOfHardGang(*rand.Rand) (func() error, error) {
	// Nothing preempts its other member, and so the replacement has a rack to keep to.
	job, node, err := r.start(hard(r.target("node-lost").Edit(withPriority(urgentClass))))
	if err != nil {
		return nil, err
	}
	return func() error {
		_, err := r.awaitRunning(job, node)
		return errors.Join(err, r.finish(job))
	}, r.replace(node, outage)
}

// preemptHardGang submits an urgent job that can run only where a member of such a gang does.
func (r *round) preemptHardGang(*rand.Rand) (func() error, error) {
	job, node, err := r.start(hard(r.target("preempted")))
	if err != nil {
		return nil, err
	}
	urgent := succeeds(r.Job("over-"+job).Task("w", 1).Requests(fmt.Sprint("cpu=", nodeCPUs)).RunFor("1s").Edit(withPriority(urgentClass)).EditPod(inSlot(slotOf(node))))
	return func() error {
		return errors.Join(r.retry(func() error { return r.ended(urgent.promise.Name) }), r.finish(job))
	}, r.submit(urgent)
}

// stopHistory keeps history down for the whole life of a Job.
func (r *round) stopHistory(*rand.Rand) (func() error, error) {
	return r.withoutHistory(succeeds(r.target("no-history").Requests("cpu=100m").RunFor("0s")), r.patience)
}

func (r *round) withoutHistory(w workload, limit time.Duration) (heal func() error, err error) {
	release, err := r.hold(deploy.History, r.historyAnswers, syscall.SIGKILL)
	if err != nil {
		return release, err
	}
	return func() error {
		// If it does not end, the checker says so.
		_ = r.retryFor(limit, func() error { return r.ended(w.promise.Name) })
		r.note(func() {
			r.rules.HistoryOutages = append(r.rules.HistoryOutages, checker.Outage{Job: w.promise.Name, Until: time.Now()})
		})
		return release()
	}, r.submit(w)
}

// losePastUse removes the stored past use, and ends the scheduler that remembers it.
func (r *round) losePastUse(*rand.Rand) (func() error, error) {
	// Only a change in what is held makes the scheduler store it again.
	if err := r.submit(succeeds(r.target("past-use").Requests("cpu=100m").RunFor("1s"))); err != nil {
		return nil, err
	}
	policy := &basalt.QueuePolicy{ObjectMeta: named("root")}
	if err := r.retry(func() error {
		if err := r.Client.Get(r.Ctx, client.ObjectKeyFromObject(policy), policy); err != nil || policy.Status.PastUse == nil {
			return errors.Join(errors.New("no past use is stored"), err)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	leader, err := r.leader("scheduler")
	if err != nil {
		return nil, err
	}
	forget := client.RawPatch(types.MergePatchType, []byte(`{"status":{"pastUse":null}}`))
	return nil, errors.Join(r.retry(func() error { return r.Client.Status().Patch(r.Ctx, policy, forget) }), r.end(leader, syscall.SIGTERM))
}
