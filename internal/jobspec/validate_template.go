package jobspec

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// checkTemplate refuses only what no cluster accepts. All that depends on a cluster's
// version, features or policies is for its API server to judge when the pods are made.
func (v *validator) checkTemplate(template *corev1.PodTemplateSpec, path *field.Path) {
	v.checkTemplateMetadata(template, path.Child("metadata"))
	pod, path := &template.Spec, path.Child("spec")
	checkOneOf(v, path.Child("restartPolicy"), pod.RestartPolicy, corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure, corev1.RestartPolicyAlways)
	if pod.RestartPolicy == corev1.RestartPolicyAlways {
		v.Warn(path.Child("restartPolicy"), "Always restarts a container even after it succeeds, so this task never completes; use OnFailure or Never")
	}
	if pod.SchedulerName != v.job.Spec.SchedulerName {
		v.checkScheduler(pod.SchedulerName, path.Child("schedulerName"))
	}
	if pod.Hostname != "" {
		v.checkFormat(path.Child("hostname"), pod.Hostname, validation.IsDNS1123Label)
	}
	if pod.Subdomain != "" {
		v.checkFormat(path.Child("subdomain"), pod.Subdomain, validation.IsDNS1123Label)
	}
	v.Add(metavalidation.ValidateLabels(pod.NodeSelector, path.Child("nodeSelector"))...)
	if len(pod.EphemeralContainers) > 0 {
		v.Forbidden(path.Child("ephemeralContainers"), "cannot be set when a pod is created; use kubectl debug")
	}
	if len(pod.Containers) == 0 {
		v.Required(path.Child("containers"), "add at least one container")
	}

	volumes, containers := sets.New[string](), sets.New[string]()
	for i := range pod.Volumes {
		v.checkName(path.Child("volumes").Index(i).Child("name"), pod.Volumes[i].Name, volumes, "volume")
	}
	for i := range pod.InitContainers {
		v.checkContainer(&pod.InitContainers[i], path.Child("initContainers").Index(i), containers, volumes)
	}
	for i := range pod.Containers {
		v.checkContainer(&pod.Containers[i], path.Child("containers").Index(i), containers, volumes)
		v.checkMountsAgainstJob(&pod.Containers[i], path.Child("containers").Index(i))
	}
}

func (v *validator) checkTemplateMetadata(template *corev1.PodTemplateSpec, path *field.Path) {
	annotations := path.Child("annotations")
	v.Add(metavalidation.ValidateLabels(template.Labels, path.Child("labels"))...)
	v.Add(apivalidation.ValidateAnnotations(template.Annotations, annotations)...)
	WarnOfIgnoredAnnotations(&v.Report, template.Annotations, annotations)
	for _, key := range waitingTimeKeys() {
		if _, set := template.Annotations[key]; set {
			v.Warn(annotations.Key(key), "is ignored on a pod; move it to the Job's annotations")
		}
	}
	for _, key := range basaltKeys(template.Annotations) {
		switch key {
		case basalt.ActiveDeadlineAnnotation, basalt.SuspendAnnotation:
			v.Warn(annotations.Key(key), "is ignored on a pod; move it to the Job's annotations")
		case basalt.AttemptAnnotation, basalt.ForgivenCrashesAnnotation, basalt.EvictedForAnnotation:
			v.Forbidden(annotations.Key(key), "is written by Basalt; remove it")
		}
	}
	if _, set := template.Labels[basalt.FailurePolicyLabel]; set {
		v.Warn(path.Child("labels").Key(basalt.FailurePolicyLabel), "is ignored on the pods of a Job; move it to the Job's labels")
	}
	if namespace := template.Namespace; namespace != "" && namespace != v.job.Namespace {
		v.Warn(path.Child("namespace"), "is ignored: pods are made in their Job's namespace")
	}
}

func checkOneOf[T ~string](v *validator, path *field.Path, value T, allowed ...T) {
	if value != "" && !slices.Contains(allowed, value) {
		v.Add(field.NotSupported(path, value, allowed))
	}
}

func (v *validator) checkName(path *field.Path, name string, taken sets.Set[string], noun string) {
	switch {
	case name == "":
		v.Required(path, "give the %s a name", noun)
	case taken.Has(name):
		v.Duplicate(path, name, "give each %s a name of its own", noun)
	default:
		v.checkFormat(path, name, validation.IsDNS1123Label)
	}
	taken.Insert(name)
}

func (v *validator) checkContainer(container *corev1.Container, path *field.Path, names, volumes sets.Set[string]) {
	v.checkName(path.Child("name"), container.Name, names, "container")
	if container.Image == "" {
		v.Required(path.Child("image"), "name the image to run")
	}
	checkOneOf(v, path.Child("imagePullPolicy"), container.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	for i, port := range container.Ports {
		if len(validation.IsValidPortNum(int(port.ContainerPort))) > 0 {
			v.Invalid(path.Child("ports").Index(i).Child("containerPort"), port.ContainerPort, "use a number from 1 to 65535")
		}
		if port.Name != "" {
			v.checkFormat(path.Child("ports").Index(i).Child("name"), port.Name, validation.IsValidPortName)
		}
	}
	for i, variable := range container.Env {
		v.checkFormat(path.Child("env").Index(i).Child("name"), variable.Name, validation.IsRelaxedEnvVarName)
	}
	mountPaths := sets.New[string]()
	for i, mount := range container.VolumeMounts {
		at := path.Child("volumeMounts").Index(i)
		if !volumes.Has(mount.Name) && !v.isPluginVolume(mount.Name) {
			v.Invalid(at.Child("name"), mount.Name, "the template has no volume of this name; add it to the template's spec.volumes")
		}
		if mountPaths.Has(mount.MountPath) {
			v.Duplicate(at.Child("mountPath"), mount.MountPath, "mount each volume at a path of its own")
		}
		mountPaths.Insert(mount.MountPath)
	}
	v.checkResources(container.Resources, path.Child("resources"))
}

// isPluginVolume goes by the suffix, because in a template the Job's name is not yet known.
func (v *validator) isPluginVolume(name string) bool {
	suffix := name[strings.LastIndex(name, "-")+1:]
	_, chosen := v.job.Spec.Plugins[suffix]
	return chosen && (suffix == "svc" || suffix == "ssh")
}

func (v *validator) checkMountsAgainstJob(container *corev1.Container, path *field.Path) {
	volumes := v.job.Spec.Volumes[:min(len(v.job.Spec.Volumes), MaxVolumes)]
	for i, mount := range container.VolumeMounts {
		if slices.ContainsFunc(volumes, func(volume vcbatch.VolumeSpec) bool { return volume.MountPath == mount.MountPath }) {
			v.Duplicate(path.Child("volumeMounts").Index(i).Child("mountPath"), mount.MountPath, "one of the job's volumes is mounted there; move either")
		}
	}
}

func (v *validator) checkResources(resources corev1.ResourceRequirements, path *field.Path) {
	CheckQuantities(&v.Report, resources.Limits, path.Child("limits"))
	CheckQuantities(&v.Report, resources.Requests, path.Child("requests"))
	v.checkSummable(resources.Limits, path.Child("limits"))
	v.checkSummable(resources.Requests, path.Child("requests"))
	RefuseVGPU(&v.Report, resources.Limits, path.Child("limits"))
	RefuseVGPU(&v.Report, resources.Requests, path.Child("requests"))
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request, at := resources.Requests[name], path.Child("requests").Key(string(name))
		limit, limited := resources.Limits[name]
		if limited && !Absurd(request) && !Absurd(limit) && request.Cmp(limit) > 0 {
			v.Invalid(at, request.String(), "is above the limit of %s; lower it or raise the limit", limit.String())
		}
	}
}

// checkSummable refuses an amount whose sum over the pods could be too large for their PodGroup to hold.
func (v *validator) checkSummable(amounts corev1.ResourceList, path *field.Path) {
	const largest = 1e40
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		if amount := amounts[name]; !Absurd(amount) && amount.AsApproximateFloat64() > largest {
			v.Forbidden(path.Key(string(name)), "is too large; write an amount such as 500m, 2 or 16Gi")
		}
	}
}
