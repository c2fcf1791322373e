package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const latencyRounds = 40

func (c *cluster) submit(name string, replicas int32) error {
	return c.Client.Create(c.Ctx, c.Job(name).Task("w", replicas).Build())
}

// warmUp runs one job, so that leaders have been elected and connections made.
func (c *cluster) warmUp() {
	bound := c.watchBinds()
	c.Must(c.submit("warm-up", 1))
	c.await(bound, 1)
}

func bareJobRate(b *testing.B) float64 {
	c := newCluster(b, benchNodes, []string{})
	bound, start := c.watchBinds(), time.Now()
	c.each(benchPods, func(i int) error { return c.createPod(c.pod(podName(i), "nobody")) })
	c.each(benchPods, func(i int) error { return c.bindBlindly(podName(i), i) })
	_, last := c.await(bound, benchPods)
	return perSecond(benchPods, start, last)
}

// jobRate submits 5,000 pods as Jobs of one size, and says how many writes that took.
func jobRate(size int, cost *string) func(*testing.B) float64 {
	return func(b *testing.B) float64 {
		c, jobs := newCluster(b, benchNodes, nil), benchPods/size
		c.warmUp()
		before, bound := c.writes(), c.watchBinds()
		accounted, start := c.accountCPU(), time.Now()
		c.each(jobs, func(i int) error { return c.submit(fmt.Sprint("job-", i), int32(size)) })
		_, last := c.await(bound, benchPods)
		accounted()
		writes, total := c.writesSince(before)
		ofPods := writes["pods"] + writes["events"]
		*cost = fmt.Sprintf("Jobs of %d: %.1f API writes per pod (%.1f of them Events), and %.1f more per job.", size, ofPods/benchPods, writes["events"]/benchPods, (total-ofPods)/float64(jobs))
		return perSecond(benchPods, start, last)
	}
}

func (r *report) jobs(b *testing.B) {
	var gangCost, singleCost string
	rates := medians(b, contender{"limit", bareJobRate}, contender{"gangs", jobRate(gangSize, &gangCost)})
	limit := rates["limit"]
	r.add(row{work: "Submit 100 Jobs of 50 pods, until all are bound", unit: "pods/s", basalt: rates["gangs"], limit: limit, goal: atLeast(0.6, limit, "the limit")})
	r.add(row{work: "Submit 5,000 Jobs of one pod", unit: "pods/s", basalt: measure(b, "singles", jobRate(1, &singleCost)), limit: limit})
	r.note("%s %s", gangCost, singleCost)
}

// medianLatency times rounds that each end with 8 more pods bound, on an otherwise idle cluster.
func (c *cluster) medianLatency(round func(name string)) float64 {
	bound := c.watchBinds()
	var samples []time.Duration
	for i := range latencyRounds {
		start := time.Now()
		round(fmt.Sprint("round-", i))
		_, last := c.await(bound, 8*(i+1))
		samples = append(samples, last.Sub(start))
		// The next job arrives at a cluster that has finished with this one.
		time.Sleep(250 * time.Millisecond)
	}
	return percentile(samples, 0.5)
}

func (r *report) latency(b *testing.B) {
	limit := measure(b, "limit", func(b *testing.B) float64 {
		c := newCluster(b, benchNodes, []string{})
		return c.medianLatency(func(name string) {
			for i := range 4 {
				_, err := c.fast.CoreV1().ConfigMaps(c.Namespace).Create(c.Ctx, &corev1.ConfigMap{ObjectMeta: c.Meta(fmt.Sprint(name, "-", i))}, metav1.CreateOptions{})
				c.Must(err)
			}
			c.each(8, func(i int) error { return c.createPod(c.pod(fmt.Sprint(name, "-", i), "nobody")) })
			c.each(8, func(i int) error { return c.bindBlindly(fmt.Sprint(name, "-", i), i) })
		})
	})
	basalt := measure(b, "basalt", func(b *testing.B) float64 {
		c := newCluster(b, benchNodes, nil)
		c.warmUp()
		return c.medianLatency(func(name string) { c.Must(c.submit(name, 8)) })
	})
	r.add(row{work: "One Job of 8 pods, submit to all bound (median)", unit: "ms", basalt: basalt, limit: limit, goal: atMost(3, limit, "the limit")})
}
