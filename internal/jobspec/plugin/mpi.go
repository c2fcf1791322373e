package plugin

import (
	"flag"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/review"
)

// mpi tells the launcher where its workers are.
type mpi struct {
	job            job
	master, worker string
	port           port
}

func newMPI(job job, flags *flag.FlagSet) plugin {
	p := &mpi{job: job}
	textFlag(flags, &p.master, "master", "master")
	textFlag(flags, &p.worker, "worker", "worker")
	portFlag(flags, &p.port, "port", 22)
	return p
}

func (p *mpi) check(report *review.Report, path *field.Path) {
	if p.job.task(p.master) == nil {
		report.Invalid(path, p.master, "there is no task of this name; name the master task with --master=TASK")
	}
	worker := p.job.task(p.worker)
	if worker == nil {
		report.Warn(path, "there is no task %q, so MPI_HOST is empty; name the worker task with --worker=TASK", p.worker)
	}
	checkVariableSize(report, path, "MPI_HOST", p.job.hostListSize(worker, len(",")), "use the svc and ssh plugins alone and read /etc/volcano")
}

func (p *mpi) apply(pod *corev1.Pod, task *vcbatch.TaskSpec, _ int) {
	declarePortEverywhere(pod, "mpijob-port", p.port)
	if task.Name == p.master {
		addEnvEverywhere(pod, corev1.EnvVar{Name: "MPI_HOST", Value: strings.Join(p.job.hosts(p.job.task(p.worker)), ",")})
	}
}
