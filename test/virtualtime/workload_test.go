package virtualtime_test

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

const (
	// load is the share of the GPUs' time that the jobs ask for.
	load            = 0.8
	namespaces      = 8
	maxRetry        = 3
	checkpointEvery = 30 * time.Minute

	progressLog = "step 1200 loss 2.31\n"
	traceback   = "Traceback (most recent call last):\n  File \"train.py\", line 88, in <module>\n"
	eccLog      = traceback + "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
	// The other ranks log one of these. Neither says which peer is at fault.
	peerClosed   = traceback + "torch.distributed.DistBackendError: NCCL error: remote process exited or there was a network error, NCCL version 2.21.5\n"
	peerTimedOut = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1201, OpType=ALLREDUCE, Timeout(ms)=600000) ran for 600014 milliseconds before timing out.\n"
)

// ending is how a process ends, and the last thing that it logs.
type ending struct {
	code        int32
	reason, log string
}

func ownFaults() []ending {
	return []ending{
		{code: 1, reason: "Error", log: traceback + "KeyError: 'label'\n"},
		{code: 1, reason: "Error", log: traceback + "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"},
		{code: 137, reason: "OOMKilled"},
	}
}

// program is work that some processes do together. It advances only while all of them run.
type program struct {
	size int
	// left is the work that no checkpoint has saved, and bugs is how many more times it will fail by its own fault.
	left time.Duration
	bugs int
	// ranks are the processes of this run, and began is when the last of them came.
	ranks []*pod
	began time.Time
	run   int
}

func (p *pod) program() *program { return p.job.programs[p.index] }

func (p *pod) working() bool { return slices.Contains(p.program().ranks, p) }

// shape is what a job asks for.
type shape struct {
	pods, gpus int
	// independent pods each have a program without bugs, and restart alone.
	independent bool
	length      time.Duration
	bugs        int
}

func (w *world) drawShape() shape {
	s := shape{pods: 1, gpus: gpusPerNode, length: w.between(time.Minute, []time.Duration{time.Hour, 8 * time.Hour, day}[w.random.IntN(3)])}
	switch percent := w.random.IntN(100); {
	case w.gang > 0:
		s.pods = w.gang
	case percent < 60:
		s.gpus = 1 << w.random.IntN(4)
	case percent < 70:
		s.pods, s.gpus, s.independent = 2+w.random.IntN(3), 1<<w.random.IntN(3), true
	case percent < 98:
		s.pods = 2 << w.random.IntN(3)
	default:
		s.pods = min(16<<w.random.IntN(3), w.nodes/4)
	}
	return s
}

// submitJobs stretches the jobs' lengths to make up the load. Every tenth job has bugs, some more than maxRetry.
func (w *world) submitJobs() {
	shapes, gpuHours := make([]shape, w.jobs), 0.0
	for i := range shapes {
		shapes[i] = w.drawShape()
		gpuHours += float64(shapes[i].pods*shapes[i].gpus) * shapes[i].length.Hours()
	}
	stretch := load * float64(w.nodes*gpusPerNode) * w.length.Hours() / gpuHours
	for i, s := range shapes {
		s.length = time.Duration(stretch * float64(s.length)).Truncate(time.Second)
		if i%10 == 0 {
			s.bugs = 1 + i/10%(maxRetry+2)
		}
		w.after(w.between(0, w.length), func() { w.submit(fmt.Sprint("job-", i), s) })
	}
}

func (w *world) submit(name string, s shape) {
	gpus := corev1.ResourceList{gpu: *resource.NewQuantity(int64(s.gpus), resource.DecimalSI)}
	j := &job{pods: make([]*pod, s.pods), object: &batch.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("team-", w.random.IntN(namespaces)), Name: name},
		Spec: vcbatch.JobSpec{
			MaxRetry: maxRetry,
			Policies: []vcbatch.LifecyclePolicy{{Events: []vcbus.Event{vcbus.PodFailedEvent, vcbus.PodEvictedEvent}, Action: vcbus.RestartJobAction}},
			Tasks: []vcbatch.TaskSpec{{Name: "worker", Replicas: int32(s.pods), Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
				Containers: []corev1.Container{{Name: "main", Image: "trainer", Resources: corev1.ResourceRequirements{Requests: gpus, Limits: gpus}}},
			}}}},
		},
	}}
	if s.independent {
		j.object.Spec.Policies[0].Action = vcbus.RestartPodAction
		for range s.pods {
			j.programs = append(j.programs, &program{size: 1, left: w.between(s.length/2, s.length*3/2)})
		}
	} else {
		j.programs = slices.Repeat([]*program{{size: s.pods, left: s.length, bugs: s.bugs}}, s.pods)
	}
	w.create(&j.object.ObjectMeta)
	jobspec.DefaultCreate(j.object)
	w.jobByName[name] = j
	w.ledger.submitted(name, s.pods, s.gpus)
	w.scheduler.setJob(j.object)
	w.controller.wake(j)
}

// join adds a new process to its program, which begins to work once it has them all.
func (w *world) join(p *pod) {
	g := p.program()
	if g.ranks = append(g.ranks, p); len(g.ranks) < g.size {
		return
	}
	g.began = w.now
	run, lasts := g.run, g.left
	if g.bugs > 0 {
		lasts = w.between(0, g.left)
	}
	w.after(lasts, func() {
		switch {
		case g.run != run:
		case g.bugs > 0:
			g.bugs--
			w.ledger.failedByItself(p.job.object.Name, slices.ContainsFunc(g.ranks, func(rank *pod) bool { return rank.node.markCounts.After(w.now) }))
			w.crash(g.ranks[w.random.IntN(g.size)], ownFaults()[w.random.IntN(len(ownFaults()))])
		default:
			for _, rank := range g.ranks {
				w.exitAfter(0, rank, ending{reason: "Completed"})
			}
			g.ranks = nil
		}
	})
}

// crash fails one process. One that logs an error takes a while to exit, so its victims often end first.
func (w *world) crash(culprit *pod, how ending) {
	var lingers time.Duration
	if how.log != "" {
		lingers = w.between(0, 20*time.Second)
	}
	culprit.log, how.log = culprit.log+how.log, ""
	w.exitAfter(lingers, culprit, how)
	w.interrupt(culprit, 0, peerClosed)
}

// interrupt ends the run of which a process is part. Its peers notice after a while, and fail with the complaint.
func (w *world) interrupt(culprit *pod, unnoticed time.Duration, complaint string) {
	if !culprit.working() {
		return
	}
	g := culprit.program()
	if len(g.ranks) == g.size {
		g.left -= w.now.Sub(g.began).Truncate(checkpointEvery)
	}
	for _, peer := range g.ranks {
		if peer != culprit {
			w.exitAfter(unnoticed+w.between(0, 5*time.Second), peer, ending{code: 1, reason: "Error", log: complaint})
		}
	}
	g.ranks = nil
	g.run++
}
