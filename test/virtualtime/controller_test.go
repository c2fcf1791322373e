package virtualtime_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/diagnosis/nodehealth"
	"github.com/basalt-sh/basalt/internal/jobspec"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/services/controller/incident"
	"github.com/basalt-sh/basalt/services/controller/inquiry"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
	"github.com/basalt-sh/basalt/services/controller/podlogs"
)

// keepFinished is how long a finished Job and its pods stay.
const keepFinished = time.Hour

// controller is the shell around the real lifecycle, incidents and diagnosis, with the built-in FailurePolicy.
type controller struct {
	*world
	queue    []*job
	inquirer *inquiry.Inquirer
	health   nodehealth.Table
	reports  nodehealth.History
	// readsDone tells of each round of reads, and timedOut is set if one of them asked a dead node.
	readsDone chan struct{}
	timedOut  atomic.Bool
}

// jobMemory is what the controller keeps of a Job between reconciles.
type jobMemory struct {
	queued              bool
	alarm, readingUntil time.Time
	incidents           incident.Memory
	inquiry             inquiry.Memory
}

func newController(w *world) *controller {
	c := &controller{world: w, readsDone: make(chan struct{})}
	pods, err := typedcorev1.NewForConfigAndClient(&rest.Config{QPS: -1}, &http.Client{Transport: c})
	w.must(err)
	c.inquirer = &inquiry.Inquirer{Logs: podlogs.NewReader(pods, prometheus.NewRegistry()), Tracker: c, Cache: nodeCache{nodes: w.nodeByName}}
	return c
}

// RoundTrip answers a request for a log from memory.
func (c *controller) RoundTrip(request *http.Request) (*http.Response, error) {
	p := c.podByName[path.Base(path.Dir(request.URL.Path))]
	if p.node.dead() {
		c.timedOut.Store(true)
		return nil, errors.New("the kubelet does not answer")
	}
	if strings.Contains(p.log, eccLog) {
		c.ledger.hardwareErrorRead(p.job.object.Name)
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(p.log))}, nil
}

func (c *controller) NodeReport(_ context.Context, object *corev1.Pod, ended time.Time) (nodehealth.Report, bool) {
	n := c.nodeByName[object.Spec.NodeName]
	if n == nil {
		return nodehealth.Report{}, false
	}
	return c.reports.Explain(nodehealth.Subject{Node: n.object.Name}, c.health.OfNode(n.object), ended, c.now)
}

// nodeCache can only get nodes.
type nodeCache struct {
	client.Reader
	nodes map[string]*node
}

func (c nodeCache) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	*into.(*corev1.Node) = *c.nodes[key.Name].object
	return nil
}

func (c *controller) nodeChanged(n *node) {
	c.reports.Observe(nodehealth.Subject{Node: n.object.Name}, c.health.OfNode(n.object), c.now)
	for _, p := range n.pods {
		c.wake(p.job)
	}
}

func (c *controller) wake(j *job) {
	if !j.memory.queued {
		j.memory.queued, c.queue = true, append(c.queue, j)
	}
}

func (c *controller) reconcileQueued() {
	queued := c.queue
	c.queue = nil
	for _, j := range queued {
		if j.memory.queued = false; c.jobByName[j.object.Name] != nil && !c.now.Before(j.memory.readingUntil) {
			c.setAlarm(&j.memory.alarm, c.reconcile(j), func() { c.wake(j) })
		}
	}
}

// reconcile returns when the job wants the next.
func (c *controller) reconcile(j *job) time.Time {
	in := lifecycle.Input{Job: j.object, Pods: j.podObjects(), Group: j.group, Now: c.now, Backoff: lifecycle.Backoff{Initial: time.Second, Max: 5 * time.Minute}}
	if !j.object.Status.Finished() {
		in.Incidents = c.assess(j, in.Pods)
	}
	answer := c.diagnose(j, in)
	wakeAt := answer.WakeAt
	if answer.Done {
		in.Diagnosed = answer.Result
		wakeAt = c.advance(j, in)
	}
	c.carryOut(j, lifecycle.Plan(j.object, j.podObjects(), j.group, c.now))
	j.memory.inquiry.Release()
	return wakeAt
}

func (c *controller) assess(j *job, pods []*corev1.Pod) incident.Assessment {
	// eventwatch is up, and none of these faults needs a signal.
	situation := &incident.Situation{
		Workload: lifecycle.Workload(j.object, pods, j.group, nil), Now: c.now, Enforce: true,
		HeardUpTo: c.now.Add(time.Second), Nodes: map[string]*corev1.Node{},
	}
	for _, p := range j.pods {
		if p != nil && p.node != nil {
			situation.Nodes[p.node.object.Name] = p.node.object
		}
	}
	var decision incident.Decision
	decision, j.memory.incidents = incident.Assess(situation, j.memory.incidents)
	return decision.Assessment
}

// untimed keeps the real clock out of the reads, so that a slow machine cannot change a run.
// context.WithTimeout starts no timer under a parent that claims an earlier deadline.
type untimed struct{ context.Context }

func (untimed) Deadline() (time.Time, bool) { return time.Time{}, true }

// diagnose waits for each round of reads. A round takes no virtual time, unless a dead node makes it time out.
func (c *controller) diagnose(j *job, in lifecycle.Input) inquiry.Answer {
	for {
		answer := c.inquirer.Diagnose(untimed{c.Context()}, &j.memory.inquiry, inquiry.Question{
			Workload: inquiry.Workload{Namespace: j.object.Namespace, Wake: func() { c.readsDone <- struct{}{} }},
			Failures: lifecycle.NewFailures(in.Job, in.Pods, c.now), Attempt: in.Job.Status.Attempt, Now: c.now,
		})
		if answer.Done || !answer.WakeAt.IsZero() {
			return answer
		}
		<-c.readsDone
		if c.timedOut.Swap(false) {
			j.memory.readingUntil = c.now.Add(podlogs.Timeout)
			return inquiry.Answer{WakeAt: j.memory.readingUntil}
		}
	}
}

func (c *controller) advance(j *job, in lifecycle.Input) time.Time {
	if c.tamper != nil {
		c.tamper(&in)
	}
	decision := lifecycle.Advance(in)
	// The bus takes every event at once.
	decision.Status.Outbox.Unsent = nil
	if !equality.Semantic.DeepEqual(&decision.Status, &j.object.Status) {
		c.store(j, decision.Status)
	}
	for _, verdict := range in.Incidents.Verdicts {
		for _, object := range verdict.Pods {
			if verdict.Force {
				c.deletePod(c.podByName[object.Name], 0)
			}
		}
	}
	return decision.WakeAt
}

func (c *controller) store(j *job, status batch.JobStatus) {
	if status.Finished() && !j.object.Status.Finished() {
		c.after(keepFinished, func() { c.removeJob(j) })
	}
	j.object = new(*j.object)
	j.object.Status = status
	c.ledger.read(j.object.Name, string(status.State.Phase), int(status.RetryCount), status.State.Message)
	c.scheduler.setJob(j.object)
	c.wake(j)
}

func (c *controller) removeJob(j *job) {
	for _, p := range j.pods {
		if p != nil {
			c.removePod(p)
		}
	}
	c.scheduler.deleteJob(j.object)
	delete(c.jobByName, j.object.Name)
}

func (c *controller) carryOut(j *job, work lifecycle.Work) {
	c.syncGroup(j, work)
	for _, change := range work.Pods {
		p := c.podByName[change.Pod.Name]
		if change.Release {
			c.editPod(p, func(object *corev1.Pod) { object.Finalizers = nil })
		}
		if change.Delete {
			c.deletePod(p, gracePeriod)
		}
	}
	if len(work.Create) == 0 {
		return
	}
	builder := c.builder(j)
	for _, place := range work.Create {
		p := &pod{object: builder.Pod(place.Task, place.Index), job: j, index: place.Index}
		j.pods[p.index], c.podByName[p.object.Name] = p, p
		c.editPod(p, func(object *corev1.Pod) {
			c.create(&object.ObjectMeta)
			object.Finalizers, object.Status.Phase = []string{basalt.TrackingFinalizer}, corev1.PodPending
			object.Annotations[basalt.AttemptAnnotation] = strconv.Itoa(int(j.object.Status.Attempt))
			object.Annotations[basalt.QueuedAsAnnotation] = lifecycle.QueuedAs(j.object)
			object.Annotations[vcscheduling.KubeGroupNameAnnotationKey] = j.group.Name
		})
	}
}

func (c *controller) syncGroup(j *job, work lifecycle.Work) {
	switch ended := work.EndedMembers.String(); {
	case work.DeleteGroup:
		c.scheduler.tell().DeleteGroup(j.group.Namespace, j.group.Name, j.group.UID)
		j.group = nil
		c.wake(j)
	case !work.KeepGroup:
	case j.group == nil:
		group := c.builder(j).PodGroup(func(string) int32 { return 0 })
		c.create(&group.ObjectMeta)
		group.Annotations = map[string]string{vcbatch.JobVersion: strconv.Itoa(int(j.object.Status.Version)), basalt.EndedMembersAnnotation: ended}
		c.setGroup(j, group)
	case j.group.Annotations[basalt.EndedMembersAnnotation] != ended:
		group := new(*j.group)
		group.Annotations = maps.Clone(group.Annotations)
		group.Annotations[basalt.EndedMembersAnnotation] = ended
		c.setGroup(j, group)
	}
}

func (c *controller) builder(j *job) *jobspec.Builder {
	builder, err := jobspec.NewBuilder(j.object)
	c.must(err)
	return builder
}
