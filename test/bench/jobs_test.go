package bench

import (
	"flag"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const latencyRounds = 40

var singleJobs = flag.Int("single-jobs", benchPods, "how many Jobs of one pod are submitted")

func (c *cluster) submit(name string, replicas int32) error {
	return c.Client.Create(c.Ctx, c.Job(name).Task("w", replicas).Build())
}

// warmUp runs one job, so that leaders have been elected and connections made.
func (c *cluster) warmUp() {
	bound := c.watchBinds()
	c.Must(c.submit("warm-up", 1))
	c.await(bound, 1)
}

func (l limit) jobRate(b *testing.B) float64 {
	c := l.cluster(b, benchNodes, "pods", podWatchers()...)
	defer c.accountCPU()()
	bound, start := c.watchBinds(), time.Now()
	c.each(benchPods, func(i int) error { return c.createPod(c.pod(podName(i), "nobody")) })
	c.each(benchPods, func(i int) error { return c.bindBlindly(podName(i), i) })
	_, last := c.await(bound, benchPods)
	return perSecond(benchPods, start, last)
}

func current(b *testing.B) *cluster { return newCluster(b, benchNodes, nil) }

// jobRate submits Jobs of one size, and says how many writes that took.
func (r *report) jobRate(start func(*testing.B) *cluster, jobs, size int) func(*testing.B) float64 {
	return func(b *testing.B) float64 {
		c := start(b)
		c.warmUp()
		before, bound := c.writes(), c.watchBinds()
		accounted, began := c.accountCPU(), time.Now()
		c.each(jobs, func(i int) error { return c.submit(fmt.Sprint("job-", i), int32(size)) })
		_, last := c.await(bound, jobs*size)
		accounted()
		_, untilBound := since(before, c.writes())
		writes, total := c.writesSince(before)
		r.note("%s: %.1f API writes per job until the last bind, and %.1f in all, of which %.1f go to pods and %.1f are Events.",
			b.Name(), untilBound/float64(jobs), total/float64(jobs), writes["pods"]/float64(jobs), writes["events"]/float64(jobs))
		return perSecond(jobs*size, began, last)
	}
}

func (r *report) jobs(b *testing.B) {
	rates := medians(b, contender{"bare", bare.jobRate}, contender{"fair", fair.jobRate}, contender{"basalt", r.jobRate(current, benchPods/gangSize, gangSize)})
	r.add(row{
		work: "Submit 100 Jobs of 50 pods, until all are bound", unit: "pods/s", basalt: rates["basalt"], limit: rates["bare"], fairLimit: rates["fair"],
		goal: atLeast(0.75, rates["fair"], "the fair limit"),
	})
}

func (r *report) singles(b *testing.B) {
	before, now := measure(b, "release", r.jobRate(released, *singleJobs, 1)), measure(b, "basalt", r.jobRate(current, *singleJobs, 1))
	r.add(row{work: fmt.Sprintf("Submit %d Jobs of one pod", *singleJobs), unit: "pods/s", basalt: now, goal: atLeast(2, before, "the last release")})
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
