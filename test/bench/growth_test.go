package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/test/harness"
)

// growth does some work at one size and at ten times that, and compares the CPU that each service takes.
// prepare readies a cluster and returns the work.
func (r *report) growth(b *testing.B, what string, size int, prepare func(b *testing.B, size int) (*cluster, func())) {
	used := map[int]map[string]float64{}
	for _, size := range []int{size, 10 * size} {
		measure(b, fmt.Sprint(size), func(b *testing.B) float64 {
			c, work := prepare(b, size)
			accounted, start := c.accountCPU(), time.Now()
			work()
			took := time.Since(start).Seconds()
			used[size] = accounted()
			r.note("%s at %d: %.0f s; the controller then has %.0f MiB.", what, size, took, c.resident("controller"))
			return took
		})
	}
	for _, service := range deploy.Services() {
		r.add(row{
			work: fmt.Sprintf("%s at %d: CPU of %s", what, 10*size, service), unit: "ms", basalt: 1000 * used[10*size][service],
			goal: atMost(12, 1000*used[size][service], fmt.Sprint("that at ", size)),
		})
	}
}

func (r *report) largeJobs(b *testing.B) {
	r.growth(b, "Pods of a Job", 1000, func(b *testing.B, size int) (*cluster, func()) {
		c := launch(b, nil)
		c.AddNodes(100, "cpu=100")
		return c, func() {
			job := c.Job("large").Task("w", int32(size)).Create()
			c.AwaitPhase(job, vcbatch.Completed)
			r.note("A Job of %d pods has a status of %.1f KiB.", size, statusKiB(c, job.Status))
		}
	})
}

// largeFlows runs flows whose steps form layers of 50, each step after two of the layer before.
func (r *report) largeFlows(b *testing.B) {
	const width = 50
	r.growth(b, "Steps of a flow", 100, func(b *testing.B, size int) (*cluster, func()) {
		c := launch(b, nil)
		c.AddNodes(1, fmt.Sprint("cpu=", width))
		steps := make([]string, size)
		for i := range steps {
			steps[i] = fmt.Sprint("s", i)
			c.QuickTemplates(steps[i])
			if i > width {
				steps[i] += fmt.Sprintf(":s%d,s%d", i-width, i-width-1)
			}
		}
		return c, func() {
			// Asking for a large flow again and again would take much of the machine.
			ended := c.hear(events.NounFlow, events.Succeeded)
			flow := c.Flow("large", strings.Join(steps, " "))
			c.await(ended, 1)
			c.Await(flow, "to succeed", func() bool { return flow.Status.State.Phase == vcflow.Succeed })
			r.note("A flow of %d steps has a status of %.0f KiB.", size, statusKiB(c, flow.Status))
		}
	})
}

// waitingJobs submits Jobs to a full cluster, and ends when each has been told why it waits and the writes have stopped.
func (r *report) waitingJobs(b *testing.B) {
	r.growth(b, "Waiting Jobs", 1000, func(b *testing.B, size int) (*cluster, func()) {
		c := launch(b, nil)
		c.AddNodes(10, "cpu=10")
		c.AwaitPhase(c.Job("running").Task("w", 100).RunFor(sim.Forever).Create(), vcbatch.Running)
		return c, func() {
			waiting := c.hear(events.NounGang, events.Waiting)
			c.each(size, func(i int) error { return c.submit(fmt.Sprint("job-", i), 1) })
			c.await(waiting, size)
			c.writesSince(nil)
		}
	})
}

const restartedPods = 1000

func runningCluster(b *testing.B, services []string) *cluster {
	c := launch(b, services)
	c.nodes = 100
	c.each(c.nodes, func(i int) error {
		return c.Client.Create(c.Ctx, sim.NewNode(nodeName(i), harness.Resources("cpu=10")))
	})
	return c
}

// bareRestart deletes running pods, and then creates and binds each again once all have gone.
func bareRestart(b *testing.B) float64 {
	c := runningCluster(b, []string{})
	pods, bound := c.fast.CoreV1().Pods(c.Namespace), c.watchBinds()
	start := func() {
		c.each(restartedPods, func(i int) error {
			pod := c.pod(podName(i), "nobody")
			pod.Labels, pod.Annotations = map[string]string{vcbatch.JobNameKey: "gang"}, map[string]string{sim.RunFor: sim.Forever}
			return c.createPod(pod)
		})
		c.each(restartedPods, func(i int) error { return c.bindBlindly(podName(i), i) })
	}
	start()
	c.AwaitPods("gang", restartedPods, corev1.PodRunning)
	c.writesSince(nil)
	defer c.accountCPU()()
	gone, failed := c.watchPods(watch.Deleted), time.Now()
	c.each(restartedPods, func(i int) error { return pods.Delete(c.Ctx, podName(i), metav1.DeleteOptions{}) })
	c.await(gone, restartedPods)
	start()
	return c.awaitRestart(failed, gone, bound)
}

// gangRestart fails one pod of a Job, which Basalt diagnoses before it restarts them all.
func gangRestart(b *testing.B) float64 {
	c := runningCluster(b, nil)
	bound := c.watchBinds()
	c.Job("gang").Task("w", restartedPods).RunFor(sim.Forever).RestartPolicy(corev1.RestartPolicyNever).
		Policies(vcbatch.LifecyclePolicy{Event: vcbus.PodFailedEvent, Action: vcbus.RestartJobAction}).Create()
	c.await(bound, restartedPods)
	pod := c.AwaitPods("gang", restartedPods, corev1.PodRunning)[0]
	c.writesSince(nil)
	pod.Status.Phase = corev1.PodFailed
	pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", FinishedAt: metav1.Now()}}
	defer c.accountCPU()()
	gone, failed := c.watchPods(watch.Deleted), time.Now()
	c.Must(c.Client.Status().Update(c.Ctx, pod))
	return c.awaitRestart(failed, gone, bound)
}

// awaitRestart logs the stages of a restart, and returns its milliseconds.
func (c *cluster) awaitRestart(failed time.Time, gone, bound *arrivals) float64 {
	firstGone, lastGone := c.await(gone, restartedPods)
	_, firstBound := c.await(bound, restartedPods+1)
	_, lastBound := c.await(bound, 2*restartedPods)
	after := func(at time.Time) float64 { return at.Sub(failed).Seconds() }
	c.T.Logf("Pods go from %.1f s to %.1f s, and are bound from %.1f s to %.1f s.", after(firstGone), after(lastGone), after(firstBound), after(lastBound))
	return 1000 * after(lastBound)
}

func (r *report) restart(b *testing.B) {
	took := medians(b, contender{"limit", bareRestart}, contender{"basalt", gangRestart})
	r.add(row{work: "Restart a gang of 1,000 pods, until all are bound", unit: "ms", basalt: took["basalt"], limit: took["limit"], goal: atMost(1.5, took["limit"], "the limit")})
}

// sandboxStart times a sandbox with 5,000 simulated nodes until it is ready.
func (r *report) sandboxStart(b *testing.B) {
	start := time.Now()
	startSandbox(b, harness.Options{Nodes: 5000})
	r.add(row{work: "Start a sandbox with 5,000 nodes", unit: "s", basalt: time.Since(start).Seconds(), goal: atMost(1, 60, "a minute")})
}
