package bench

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

const mebibyte = 1 << 20

func (c *cluster) resident(service string) float64 {
	return c.Process(service).Metric("process_resident_memory_bytes") / mebibyte
}

// liveHeap collects garbage twice, as pools survive one collection.
func (c *cluster) liveHeap(service string) float64 {
	for range 2 {
		c.Process(service).Get("/debug/pprof/heap?gc=1")
	}
	return c.Process(service).Metric("go_memstats_heap_alloc_bytes") / mebibyte
}

func (r *report) memory(b *testing.B) {
	const jobs = 1000
	c := newCluster(b, 5000, nil)
	before, bound := c.writes(), c.watchBinds()
	half := map[string]float64{}
	for part := range 2 {
		c.each(jobs/2, func(i int) error { return c.submit(fmt.Sprint("job-", part, "-", i), gangSize) })
		c.await(bound, (part+1)*jobs/2*gangSize)
		c.writesSince(before)
		for _, service := range deploy.Services() {
			if part == 0 {
				half[service] = c.liveHeap(service)
				continue
			}
			r.add(row{work: "Memory of " + service + ", 5,000 nodes and 50,000 pods", unit: "MiB", basalt: c.resident(service), goal: atMost(1, 400, "400 MiB")})
			r.note("Live heap of %s: %.0f MiB with 25,000 pods, %.0f MiB with 50,000.", service, half[service], c.liveHeap(service))
		}
	}
	before = c.writes()
	time.Sleep(30 * time.Second)
	_, idle := c.writesSince(before)
	r.note("API writes in the next 30 s, lease renewals aside: %.0f.", idle)
}

// churn runs 10,000 jobs through in waves. With no garbage collector running, it deletes their pods and groups itself.
func (r *report) churn(b *testing.B) {
	const waves, size = 20, 500
	c := newCluster(b, 100, nil)
	bound, here := c.watchBinds(), client.InNamespace(c.Namespace)
	baseline := map[string]float64{}
	for wave := range waves + 1 {
		c.each(size, func(i int) error { return c.submit(fmt.Sprint("job-", wave, "-", i), 1) })
		c.await(bound, (wave+1)*size)
		c.Must(c.Client.DeleteAllOf(c.Ctx, &batch.Job{}, here))
		c.Eventually("the wave to go", func() bool {
			c.Must(c.Client.DeleteAllOf(c.Ctx, &scheduling.PodGroup{}, here))
			c.Must(c.Client.DeleteAllOf(c.Ctx, &corev1.Pod{}, here, client.GracePeriodSeconds(0)))
			pods, err := c.fast.CoreV1().Pods(c.Namespace).List(c.Ctx, metav1.ListOptions{Limit: 1})
			return err == nil && len(pods.Items) == 0
		})
		if wave == 0 {
			c.writesSince(nil)
			for _, service := range deploy.Services() {
				baseline[service] = c.liveHeap(service)
			}
		}
	}
	c.writesSince(nil)
	for _, service := range deploy.Services() {
		r.note("Live heap of %s: %.0f MiB after a first 500 jobs, %.0f MiB after 10,000 more have come and gone.", service, baseline[service], c.liveHeap(service))
	}
}

// accountCPU logs which process took how much of the machine, from now until the function that it returns is called.
func (c *cluster) accountCPU() func() {
	processes := append([]string{layout.APIServer, layout.Etcd, layout.NATS}, deploy.Services()...)
	before := map[string]float64{}
	for _, name := range processes {
		before[name] = c.cpuSeconds(name)
	}
	return func() {
		c.T.Helper()
		var shares []string
		for _, name := range processes {
			shares = append(shares, fmt.Sprintf("%s %.0f", name, c.cpuSeconds(name)-before[name]))
		}
		c.T.Log("CPU seconds:", strings.Join(shares, ", "))
	}
}

// cpuSeconds is 0 for a process that is not running.
func (c *cluster) cpuSeconds(name string) (seconds float64) {
	pid, err := c.Dir.PID(name)
	if err != nil {
		return 0
	}
	text, err := exec.Command("ps", "-o", "time=", "-p", strconv.Itoa(pid)).Output()
	c.Must(err)
	for part := range strings.SplitSeq(strings.TrimSpace(string(text)), ":") {
		value, err := strconv.ParseFloat(part, 64)
		c.Must(err)
		seconds = 60*seconds + value
	}
	return seconds
}
