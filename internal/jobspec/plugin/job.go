package plugin

import (
	"cmp"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/review"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

const (
	// maxObjectData is what Kubernetes lets a ConfigMap or a Secret hold.
	maxObjectData = 1 << 20
	// maxVariable is the longest environment variable with which Linux starts a process.
	maxVariable = 128 << 10
)

// PodName returns the name of a task's pod.
func PodName(job, task string, index int) string {
	return job + "-" + task + "-" + strconv.Itoa(index)
}

// OwnedMeta returns the metadata of an object that belongs to a Job.
func OwnedMeta(job *batch.Job, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            name,
		Namespace:       job.Namespace,
		Labels:          memberLabels(job),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(job, vcbatch.SchemeGroupVersion.WithKind("Job"))},
	}
}

func memberLabels(job *batch.Job) map[string]string {
	return map[string]string{vcbatch.JobNameKey: job.Name, vcbatch.JobNamespaceKey: job.Namespace}
}

// job answers the questions that plugins ask about a Job.
type job struct {
	*batch.Job
}

func (j job) key(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: j.Namespace}
}

// task returns nil if there is no task of that name.
func (j job) task(name string) *vcbatch.TaskSpec {
	for i := range j.Spec.Tasks {
		if j.Spec.Tasks[i].Name == name {
			return &j.Spec.Tasks[i]
		}
	}
	return nil
}

func (j job) hostname(task *vcbatch.TaskSpec, index int) string {
	return cmp.Or(task.Template.Spec.Hostname, PodName(j.Name, task.Name, index))
}

// host returns the name under which the other pods of the job reach a pod.
func (j job) host(task *vcbatch.TaskSpec, index int) string {
	return j.hostname(task, index) + "." + cmp.Or(task.Template.Spec.Subdomain, j.Name)
}

func (j job) hosts(task *vcbatch.TaskSpec) []string {
	hosts := make([]string, hostCount(task))
	for i := range hosts {
		hosts[i] = j.host(task, i)
	}
	return hosts
}

// hostCount is how many different hosts a task has: pods with a fixed hostname share one.
func hostCount(task *vcbatch.TaskSpec) int {
	switch {
	case task == nil || task.Replicas <= 0:
		return 0
	case task.Template.Spec.Hostname != "":
		return 1
	}
	return int(task.Replicas)
}

// hostListSize bounds the length of a list of a task's hosts, without making it.
func (j job) hostListSize(task *vcbatch.TaskSpec, separator int) int {
	count := hostCount(task)
	if count == 0 {
		return 0
	}
	return count * (len(j.host(task, count-1)) + separator)
}

func checkObjectSize(report *review.Report, path *field.Path, object string, size int) {
	if size > maxObjectData {
		report.Forbidden(path, "the %s that lists the job's hosts would hold about %d KiB and Kubernetes allows %d; "+
			"shorten the job and task names, or lower the replicas", object, size>>10, maxObjectData>>10)
	}
}

func checkVariableSize(report *review.Report, path *field.Path, variable string, size int, mend string) {
	if size > maxVariable {
		report.Warn(path, "%q would hold about %d KiB, and Linux starts no process with a variable over %d KiB; %s",
			variable, size>>10, maxVariable>>10, mend)
	}
}
