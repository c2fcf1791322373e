package charts

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/webhookconfig"
	"github.com/basalt-sh/basalt/test/rig"
)

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestEachChartLintsAndRendersTheSameEveryTime(t *testing.T) {
	for _, chart := range append(deploy.AllServices(), "basalt") {
		rig.Shell{T: t}.Run("helm", "lint", "--strict", "deploy/charts/"+chart)
		first, err := template(t, chart)
		rig.Must(t, err)
		second, err := template(t, chart)
		rig.Must(t, err)
		same(t, chart, first, second)
		same(t, "Secrets of "+chart, nil, render(t, chart).names("Secret"))
	}
}

func TestRolesAreThoseThatTheTestsRunUnder(t *testing.T) {
	for _, service := range deploy.AllServices() {
		objects := render(t, service)
		want, err := deploy.PermissionsOf(service)
		rig.Must(t, err)
		same(t, service, want, deploy.Permissions{
			Cluster:   get[rbacv1.ClusterRole](t, objects, "ClusterRole/basalt-"+service).Rules,
			Namespace: get[rbacv1.Role](t, objects, "Role/basalt-"+service).Rules,
		})
	}
}

func TestWebhooksAreThoseThatTheTestsRunUnder(t *testing.T) {
	for setting, server := range map[string]admissionv1.WebhookClientConfig{
		"url=":                       {Service: &admissionv1.ServiceReference{Namespace: namespace, Name: "basalt-admission", Port: ptr.To[int32](443)}},
		"url=https://admission:9443": {URL: ptr.To("https://admission:9443")},
	} {
		objects := render(t, "admission", setting)
		mutating, validating := webhookconfig.Configurations(server, namespace)
		same(t, setting, mutating.Webhooks, get[admissionv1.MutatingWebhookConfiguration](t, objects, mutating.Kind+"/"+mutating.Name).Webhooks)
		same(t, setting, validating.Webhooks, get[admissionv1.ValidatingWebhookConfiguration](t, objects, validating.Kind+"/"+validating.Name).Webhooks)
	}
}

// Rendering fails on an object that two charts both have.
func TestEachCRDBelongsToOneChartAndIsKept(t *testing.T) {
	const kind = "CustomResourceDefinition"
	objects := render(t, "basalt")
	manifests, err := deploy.CRDs()
	rig.Must(t, err)
	for _, manifest := range manifests {
		var want unstructured.Unstructured
		rig.Must(t, yaml.Unmarshal(manifest, &want.Object))
		got := objects[kind+"/"+want.GetName()]
		if got == nil {
			t.Fatalf("no chart has %s", want.GetName())
		}
		same(t, want.GetName(), want.Object["spec"], got.Object["spec"])
		same(t, want.GetName(), "keep", got.GetAnnotations()["helm.sh/resource-policy"])
	}
	same(t, "crds=all", objects.names(kind), render(t, "controller", "crds=all").names(kind))
	same(t, "crds=none", nil, render(t, "controller", "crds=none").names(kind))
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for setting, want := range map[string]string{
		"scheduler.replica=2":                       "replica",
		"scheduler.replicas=-1":                     "replicas",
		"controller.crds=true":                      "crds",
		"controller.flags.nats-url=nats://a":        "nats-url",
		"controller.nats.userSecret=mine":           "global.nats.url",
		"eventwatch.sinks[0].name=audit":            "url",
		"global.nats.replicas=2":                    "replicas",
		"global.nats.url=nats://me:secret@bus:4222": "url",
		"nats.tlsSecret=bus":                        "caSecret",
		"nats.persistence.size=2":                   "size",
	} {
		_, err := template(t, "basalt", setting)
		if err == nil {
			t.Errorf("%s is accepted", setting)
		} else if _, refusal, _ := strings.Cut(err.Error(), "Error:"); !strings.Contains(refusal, want) {
			t.Errorf("the refusal of %s does not name %s: %s", setting, want, refusal)
		}
	}
}

func TestYourOwnNATSReplacesTheBundledOne(t *testing.T) {
	objects := render(t, "basalt", `global.nats.url=tls://a:4222\,tls://b:4222`, "global.nats.caSecret=ca", "global.nats.replicas=3",
		"scheduler.nats.userSecret=user", "controller.nats.credsSecret=creds", "controller.flags.stream-event-bytes=10000000000")
	same(t, "StatefulSets", nil, objects.names("StatefulSet"))
	same(t, "Jobs", []string{"basalt-release-pods"}, objects.names("Job"))

	scheduler := get[appsv1.Deployment](t, objects, "Deployment/basalt-scheduler").Spec.Template.Spec.Containers[0]
	url := corev1.EnvVar{Name: "BASALT_NATS_URL", Value: "tls://$(NATS_USERNAME):$(NATS_PASSWORD)@a:4222,tls://$(NATS_USERNAME):$(NATS_PASSWORD)@b:4222"}
	if !slices.Contains(scheduler.Env, url) {
		t.Errorf("the scheduler's variables lack %v: %v", url, scheduler.Env)
	}
	controller := get[appsv1.Deployment](t, objects, "Deployment/basalt-controller").Spec.Template.Spec.Containers[0]
	for _, want := range []string{"--nats-ca=/etc/basalt/nats-ca/ca.crt", "--nats-creds=/etc/basalt/nats-creds/user.creds", "--stream-replicas=3", "--stream-event-bytes=10000000000"} {
		if !slices.Contains(controller.Args, want) {
			t.Errorf("the controller's arguments lack %s: %v", want, controller.Args)
		}
	}
	same(t, "mounts of the rules, the CA and the credentials", 3, len(controller.VolumeMounts))
}

func TestEachServiceFindsItsCredentialsFileAndTheCA(t *testing.T) {
	settings := []string{"global.nats.url=tls://a:4222", "global.nats.caSecret=ca", "history.enabled=true"}
	for _, service := range deploy.AllServices() {
		settings = append(settings, service+".nats.credsSecret="+service+"-creds")
	}
	objects := render(t, "basalt", settings...)
	for _, service := range deploy.AllServices() {
		pod := get[appsv1.Deployment](t, objects, "Deployment/basalt-"+service).Spec.Template.Spec
		container, secrets := pod.Containers[0], map[string]string{}
		for _, mount := range container.VolumeMounts {
			for _, volume := range pod.Volumes {
				if volume.Name == mount.Name && volume.Secret != nil {
					secrets[volume.Secret.SecretName] = mount.MountPath
				}
			}
		}
		for _, want := range []string{"--nats-creds=" + secrets[service+"-creds"] + "/user.creds", "--nats-ca=" + secrets["ca"] + "/ca.crt"} {
			if !slices.Contains(container.Args, want) {
				t.Errorf("the arguments of %s lack %s: %v", service, want, container.Args)
			}
		}
		if url := (corev1.EnvVar{Name: "BASALT_NATS_URL", Value: "tls://a:4222"}); !slices.Contains(container.Env, url) {
			t.Errorf("the variables of %s lack %v: %v", service, url, container.Env)
		}
	}
}

func TestCertManagerTakesAdmissionsRightsToSecrets(t *testing.T) {
	objects := render(t, "admission", "certManager.enabled=true")
	same(t, "Roles", nil, objects.names("Role"))
	same(t, "Certificates", []string{"basalt-admission", "basalt-admission-ca"}, objects.names("Certificate"))
	pod := get[appsv1.Deployment](t, objects, "Deployment/basalt-admission").Spec.Template.Spec
	issued, _, err := unstructured.NestedString(objects["Certificate/basalt-admission"].Object, "spec", "secretName")
	rig.Must(t, err)
	same(t, "the mounted Secret", issued, pod.Volumes[0].Secret.SecretName)
	if want := "--cert-dir=" + pod.Containers[0].VolumeMounts[0].MountPath; !slices.Contains(pod.Containers[0].Args, want) {
		t.Errorf("the arguments lack %s: %v", want, pod.Containers[0].Args)
	}
}

func TestOptionalObjects(t *testing.T) {
	same(t, "ServiceMonitors by default", nil, render(t, "basalt").names("ServiceMonitor"))
	objects := render(t, "basalt", "global.serviceMonitor.enabled=true", "global.networkPolicy.enabled=true",
		"admission.webhookFrom[0].ipBlock.cidr=192.0.2.0/24", "nats.persistence.enabled=true")
	same(t, "ServiceMonitors", len(deploy.Services()), len(objects.names("ServiceMonitor")))
	for _, name := range append(deploy.Services(), "nats") {
		for _, rule := range get[networkingv1.NetworkPolicy](t, objects, "NetworkPolicy/basalt-"+name).Spec.Ingress {
			if len(rule.From) == 0 {
				t.Errorf("anyone may reach port %s of %s", rule.Ports[0].Port, name)
			}
		}
	}
	same(t, "claims", 1, len(get[appsv1.StatefulSet](t, objects, "StatefulSet/basalt-nats").Spec.VolumeClaimTemplates))
}

func TestIncidentsOnlyLeavesVolcanosKindsAlone(t *testing.T) {
	objects := render(t, "controller", "incidentsOnly=true", "failureRules.maxDisruptions=3")
	same(t, "CRDs", []string{"failurepolicies.basalt.sh"}, objects.names("CustomResourceDefinition"))
	same(t, "hooks", nil, objects.names("Job"))
	same(t, "accounts", []string{"basalt-controller"}, objects.names("ServiceAccount"))
	same(t, "bindings", []string{"basalt-controller"}, objects.names("ClusterRoleBinding"))
	want, err := deploy.PermissionsOf("controller", "incidents", "leader")
	rig.Must(t, err)
	same(t, "rules", want.Cluster, get[rbacv1.ClusterRole](t, objects, "ClusterRole/basalt-controller").Rules)
	same(t, "files", map[string]string{"rules.yaml": "maxDisruptions: 3"}, get[corev1.ConfigMap](t, objects, "ConfigMap/basalt-controller").Data)
}
