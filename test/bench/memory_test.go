package bench

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/deploy"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// memory fills a cluster in which history, topology, preemption and fair share are all on.
func (r *report) memory(b *testing.B) {
	const jobs = 1000
	c := newCluster(b, 5000, deploy.AllServices())
	c.Process("scheduler").Restart("--preemption", "--topology-keys="+corev1.LabelTopologyZone+","+rackLabel)
	c.QueuePolicy("default", "{fairShare: {halfLife: 168h}, runTime: {default: 4h}, perNamespace: {cpu: 100k}}")
	before, bound := c.writes(), c.watchBinds()
	c.each(jobs, func(i int) error {
		return c.Client.Create(c.Ctx, c.Job(fmt.Sprint("job-", i)).Task("w", gangSize).Edit(func(job *batch.Job) {
			job.Spec.NetworkTopology = &vcbatch.NetworkTopologySpec{Mode: vcbatch.SoftNetworkTopologyMode}
		}).Build())
	})
	c.await(bound, jobs*gangSize)
	c.writesSince(before)
	for _, service := range deploy.AllServices() {
		r.add(row{work: "Memory of " + service + ", 5,000 nodes and 50,000 pods", unit: "MiB", basalt: c.resident(service), goal: atMost(1, 400, "400 MiB")})
		r.note("Live heap of %s: %.0f MiB.", service, c.liveHeap(service))
		c.saveHeap(service)
	}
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
