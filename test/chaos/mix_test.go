package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
	"github.com/basalt-sh/basalt/test/chaos/checker"
	"github.com/basalt-sh/basalt/test/harness"
)

const (
	hardwareError  = "RuntimeError: CUDA error: uncorrectable ECC error encountered in the " + checker.LogMark + " layer"
	transientError = "ClientError: 503 Service Unavailable for the " + checker.LogMark + " shard"
	missingImage   = sim.MissingHost + "/app:1"
	// podFailed is the reason of a Job whose own pod has failed.
	podFailed = "container.failed"
)

// workload is some objects to create, and how they would end without faults.
type workload struct {
	objects []client.Object
	promise checker.Promise
	// jobs is how many Jobs it comes to.
	jobs int
}

func succeeds(builder *harness.JobBuilder) workload {
	job := builder.Build()
	return workload{[]client.Object{job}, checker.Promise{Kind: checker.KindJob, Name: job.Name, Phase: "Completed"}, 1}
}

func fails(builder *harness.JobBuilder, reason string, retries int32, deadline time.Duration) workload {
	w := succeeds(builder)
	w.promise.Phase, w.promise.Reason, w.promise.Retries, w.promise.Deadline = "Failed", reason, int64(retries), deadline
	return w
}

// survives is for a Job on nodes whose GPUs may break. It pays only if another fault hides the log, or for a fourth time.
func survives(builder *harness.JobBuilder) workload {
	const plenty = 100
	w := succeeds(builder.MaxRetry(plenty).Policies(restartOn(vcbus.PodFailedEvent)))
	w.promise.Retries, w.promise.MaySpendFewer = plenty, true
	return w
}

// hard is for a Job that must lie in one rack.
func hard(builder *harness.JobBuilder) workload {
	w := succeeds(builder.Edit(inOne(checker.RackLabel)))
	w.promise.OneRack = true
	return w
}

func (w workload) promising(edit func(*checker.Promise)) workload {
	edit(&w.promise)
	return w
}

func inOne(tier string) func(*batch.Job) {
	return func(job *batch.Job) {
		job.Spec.NetworkTopology = &vcbatch.NetworkTopologySpec{Mode: vcbatch.HardNetworkTopologyMode, HighestTierName: tier}
	}
}

func withPriority(class string) func(*batch.Job) {
	return func(job *batch.Job) { job.Spec.PriorityClassName = class }
}

func inPool(pool string) func(*corev1.PodSpec) { return onNodes(poolKey, pool) }

func inSlot(slot string) func(*corev1.PodSpec) { return onNodes(slotLabel, slot) }

func onNodes(label, value string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		pod.NodeSelector, pod.Tolerations = map[string]string{label: value}, []corev1.Toleration{{Key: poolKey, Operator: corev1.TolerationOpExists}}
	}
}

func restartOn(event vcbus.Event) vcbatch.LifecyclePolicy {
	return vcbatch.LifecyclePolicy{Event: event, Action: vcbus.RestartJobAction}
}

// mix returns workloads of at least so many Jobs: every kind in a random order, again and again.
func (r *round) mix(jobs int, random *rand.Rand) (workloads []workload) {
	for jobs > 0 {
		d := dealer{r, fmt.Sprint("-", r.serial.Add(1)), random}
		deck := slices.Concat(d.basics(), d.logs(), d.stalls(), d.batchJobs())
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		// These come together, so that they meet their limits.
		for _, w := range slices.Insert(deck, random.IntN(len(deck)), d.sharing()...) {
			workloads, jobs = append(workloads, w), jobs-w.jobs
		}
	}
	return workloads
}

// dealer makes one workload of each kind.
type dealer struct {
	*round
	suffix string
	random *rand.Rand
}

func (d dealer) job(name string, pods int32, cpus int) *harness.JobBuilder {
	return d.Job(name+d.suffix).Task("w", pods).Requests(fmt.Sprint("cpu=", cpus)).
		RunFor(fmt.Sprintf("%ds", 1+d.random.IntN(5))).RestartPolicy(corev1.RestartPolicyNever)
}

func (d dealer) gang(name string, cpus int) *harness.JobBuilder {
	return d.job(name, 2+d.random.Int32N(2), cpus)
}

func (d dealer) basics() []workload {
	retries := 1 + d.random.Int32N(2)
	static := succeeds(d.gang("static-volume", 1).Edit(withVolume(staticClass)))
	static.objects = append([]client.Object{staticVolume("volume" + d.suffix)}, static.objects...)
	return []workload{
		succeeds(d.gang("gang", 5).RunFor("10s")),
		succeeds(d.gang("restarting", 2).Policies(restartOn(vcbus.PodEvictedEvent))),
		succeeds(d.gang("uneven", 1).RunFor("6s").Task("quick", 2).RunFor("0s").RestartPolicy(corev1.RestartPolicyNever).MinAvailable(1)),
		succeeds(d.gang("capped", 2).Queue(cappedQueue)),
		succeeds(d.gang("capped-too", 1).Queue(cappedQueue)),
		succeeds(d.gang("urgent", nodeCPUs).RunFor("1s").Edit(withPriority(urgentClass))),
		// No node holds two of their pods.
		hard(d.gang("hard", 5)),
		hard(d.gang("hard-urgent", 5).RunFor("1s").Edit(withPriority(urgentClass))),
		succeeds(d.gang("throttled", 1).Image(sim.ThrottledHost + "/app:1")),
		succeeds(d.gang("dynamic-volume", 1).Edit(withVolume(dynamicClass))),
		static,
		fails(dying(d.gang("failing", 1), "").MaxRetry(retries), podFailed, retries, 0),
		fails(d.gang("stuck", 1).Image(missingImage), "image.not-found", 0, stuckTimeout),
		d.flow("flow"+d.suffix, "a b:a c:a d:b,c", "Succeed", 4),
		d.flow("failing-flow"+d.suffix, "a bad:a c:bad", "Failed", 2),
	}
}

// dying makes a Job's pods print an error and fail, wherever they run. It has one retry.
func dying(builder *harness.JobBuilder, log string) *harness.JobBuilder {
	return builder.RunFor("1s").ExitCode(1).AnnotatePods(sim.Output, log).MaxRetry(1).Policies(restartOn(vcbus.PodFailedEvent))
}

// onABudget is the promise of a Job that fails with one disruption to spend. A fault may spend it, or end the Job.
func onABudget(p *checker.Promise) { p.Reason, p.MaxDisruptions, p.MaySpendFewer = "", 1, true }

// sheltered keeps most faults from spending that disruption. It puts a Job on nodes that are never deleted, where it takes no room.
func sheltered(builder *harness.JobBuilder) *harness.JobBuilder {
	return builder.Requests("cpu=0").EditPod(inPool(fairPool))
}

func accusing(builder *harness.JobBuilder) workload {
	return fails(dying(builder, hardwareError), podFailed, 1, 0).promising(func(p *checker.Promise) { p.FreeRestarts = 3 })
}

func transient(builder *harness.JobBuilder) workload {
	return fails(dying(builder, transientError).Label(basalt.FailurePolicyLabel, frugal), "", 1, 0).
		promising(onABudget).promising(func(p *checker.Promise) { p.FreeRestarts = 1 })
}

// bluffing blames a GPU, and has no policy that would restart it.
func bluffing(builder *harness.JobBuilder) workload {
	return fails(builder.RunFor("1s").ExitCode(1).AnnotatePods(sim.Output, hardwareError), podFailed, 0, 0)
}

// unreadable would get free restarts if its log were read.
func unreadable(builder *harness.JobBuilder, how checker.Unreadable) workload {
	if how == checker.Hanging {
		// This leaves room for a machine that freezes while the controller's 5 s run out.
		builder.AnnotatePods(sim.LogDelay, "30s")
	} else {
		builder.AnnotatePods(sim.LogError, "no route to host")
	}
	return fails(dying(builder, hardwareError), podFailed, 1, 0).promising(func(p *checker.Promise) { p.Logs = how })
}

func (d dealer) logs() []workload {
	return []workload{
		accusing(d.gang("accusing", 1)),
		bluffing(d.job("bluffing", 1, 1)),
		transient(sheltered(d.job("transient", 1, 1))),
		unreadable(d.job("log-refused", 2, 1), checker.Refused),
		unreadable(d.job("log-hanging", 2, 1), checker.Hanging),
		survives(d.job("watched", 2, nodeCPUs).EditPod(inPool(watchedPool))),
		survives(d.job("unwatched", 2, nodeCPUs).EditPod(inPool(unwatchedPool))),
	}
}

func (d dealer) stalls() []workload {
	watched := func(name, policy, runFor string) *harness.JobBuilder {
		return d.job(name, 2, 0).Requests("cpu=250m").RunFor(runFor).Label(basalt.FailurePolicyLabel, policy)
	}
	pastStall := (stallTimeout + 5*time.Second).String()
	return []workload{
		fails(watched("stalled", stallFails, sim.Forever), "job.stalled", 0, stallTimeout),
		fails(sheltered(watched("stalled-twice", stallRetries, sim.Forever)).MaxRetry(1), "", 1, 0).promising(onABudget),
		succeeds(watched("talkative", stallFails, pastStall).AnnotatePods(sim.Output, "step done").AnnotatePods(sim.OutputEvery, "1s")),
		succeeds(watched("out-of-reach", stallFails, pastStall).AnnotatePods(sim.LogError, "no route to host")),
	}
}

// fair begins a Job of the fair queue. It has one pod, because a gang that loses a member may pass a limit to get it back.
func (d dealer) fair(name, namespace string) *harness.JobBuilder {
	return d.job(name, 1, nodeCPUs/2).Queue(fairQueue).EditPod(inPool(fairPool)).Edit(func(job *batch.Job) { job.Namespace = namespace })
}

// sharing asks for more of the fast nodes than the queue may have.
func (d dealer) sharing() []workload {
	workloads := []workload{succeeds(d.fair("fair-lab", lab)), succeeds(d.fair("fair-guest", guest))}
	for i := range d.size + 1 {
		job := d.fair(fmt.Sprint("fast-", i), []string{lab, guest}[i%2])
		workloads = append(workloads, succeeds(job.RunFor("4s").EditPod(onNodes(checker.ModelLabel, fastModel))))
	}
	return workloads
}

// batchJob turns a Job of one task into a batch/v1 Job, which Kubernetes runs and Basalt places as a gang.
func batchJob(w workload, backoffLimit int32, annotations ...string) workload {
	job := w.objects[0].(*batch.Job)
	task := job.Spec.Tasks[0]
	template := task.Template
	template.Spec.SchedulerName = "basalt"
	for pair := range slices.Chunk(annotations, 2) {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, pair[0], pair[1])
	}
	w.promise.Kind, w.objects = checker.KindBatchJob, []client.Object{&batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: job.Namespace, Name: job.Name, Labels: map[string]string{basalt.FailurePolicyLabel: basalt.DefaultFailurePolicy},
			Annotations: map[string]string{"scheduling.volcano.sh/group-min-member": fmt.Sprint(task.Replicas)},
		},
		Spec: batchv1.JobSpec{Parallelism: &task.Replicas, Completions: &task.Replicas, BackoffLimit: &backoffLimit, Template: template},
	}}
	return w
}

// everyDisruption is a backoffLimit that no number of faults reaches.
const everyDisruption = 1000

func (d dealer) batchJobs() []workload {
	return []workload{
		batchJob(succeeds(d.job("plain", 2, 2).RunFor("1s")), everyDisruption, "scheduling.volcano.sh/queue-name", cappedQueue),
		batchJob(hard(d.job("plain-hard", 2, 5).RunFor("1s")), everyDisruption,
			"volcano.sh/network-topology-mode", "hard", "volcano.sh/network-topology-highest-tier", "1"),
		batchJob(fails(d.job("plain-stuck", 2, 1).Image(missingImage), "image.not-found", 0, stuckTimeout), everyDisruption),
		batchJob(bluffing(d.job("plain-failing", 1, 1)), 0).promising(func(p *checker.Promise) { p.Reason = batchv1.JobReasonBackoffLimitExceeded }),
	}
}

// outsider is in a queue that does not admit its namespace. Admission would refuse a Volcano Job for that.
func (d dealer) outsider() workload {
	job := d.job("outsider", 1, 1).RunFor("0s").Edit(func(job *batch.Job) { job.Namespace = guest })
	return batchJob(succeeds(job), everyDisruption, "scheduling.volcano.sh/queue-name", membersQueue)
}

// unplaceable returns Jobs that the cluster has room for, but not in the topology that they ask for.
func (d dealer) unplaceable() []workload {
	waits := func(reason string) func(*checker.Promise) { return func(p *checker.Promise) { p.WaitsWith = reason } }
	return []workload{
		hard(d.job("too-wide", rackSize+1, nodeCPUs)).promising(waits("NeverFits")),
		succeeds(d.job("unknown-tier", 2, 1).Edit(inOne("chaos.example/aisle"))).promising(waits("TopologyUnknown")),
	}
}

func (r *round) flow(name, graph, phase string, jobs int) workload {
	flow := &flowapi.JobFlow{ObjectMeta: r.Meta(name), Spec: vcflow.JobFlowSpec{Flows: harness.Steps(graph)}}
	return workload{[]client.Object{flow}, checker.Promise{Kind: checker.KindFlow, Name: name, Phase: phase}, jobs}
}

func withVolume(class string) func(*batch.Job) {
	return func(job *batch.Job) {
		job.Spec.Volumes = []vcbatch.VolumeSpec{{MountPath: "/data", VolumeClaim: &corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
			Resources: corev1.VolumeResourceRequirements{Requests: harness.Resources("storage=1Gi")},
		}}}
	}
}

func staticVolume(name string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		StorageClassName: staticClass, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}, Capacity: harness.Resources("storage=1Gi"),
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/simulated/" + name}},
	}}
}
