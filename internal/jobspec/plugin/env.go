package plugin

import (
	"flag"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
)

// env tells each container the index of its pod.
type env struct{}

func newEnv(job, *flag.FlagSet) plugin {
	return env{}
}

func (env) apply(pod *corev1.Pod, _ *vcbatch.TaskSpec, index int) {
	value := strconv.Itoa(index)
	addEnvEverywhere(pod, corev1.EnvVar{Name: "VK_TASK_INDEX", Value: value}, corev1.EnvVar{Name: "VC_TASK_INDEX", Value: value})
}
