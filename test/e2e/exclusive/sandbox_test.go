package exclusive

import (
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/basalt-sh/basalt/test/harness"
)

func TestSandboxRefusesBadInputAndChangesNothing(t *testing.T) {
	dir := t.TempDir()
	precious := filepath.Join(dir, "env")
	if err := os.WriteFile(precious, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	for flag, want := range map[string]string{
		"--nodes=-1":            "0 or more",
		"--services=schedular":  "choose from admission",
		"--api-addr=6443":       "such as 127.0.0.1:6443",
		"--kube-bin-dir=" + dir: "--kube-bin-dir",
		"--node-image=a.tar":    "need --real-node",
		"--services=":           "would be overwritten",
	} {
		output, err := exec.Command(harness.Binary("basalt-sandbox"), "up", "--dir", dir, flag).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s gave %v and %q, want a refusal that says %q", flag, err, output, want)
		}
	}
	if text, err := os.ReadFile(precious); string(text) != "mine" {
		t.Errorf("the user's file now holds %q, %v", text, err)
	}
}

func TestSandboxWantsCredentialsAndReportsItsVersion(t *testing.T) {
	e := harness.New(t)
	version, err := e.Clientset.Discovery().ServerVersion()
	e.Must(err)
	if !strings.HasPrefix(version.GitVersion, "v1."+version.Minor+".") {
		t.Errorf("the API server reports %+v", version)
	}
	anonymous, err := kubernetes.NewForConfig(rest.AnonymousClientConfig(e.Config))
	e.Must(err)
	if _, err := anonymous.CoreV1().Nodes().List(e.Ctx, metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
		t.Errorf("the API server answered a stranger with %v", err)
	}
	bus, err := url.Parse(e.NATSURL)
	e.Must(err)
	if _, err := nats.Connect(bus.Host); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("NATS answered a stranger with %v", err)
	}
}

func TestSandboxRestartsAServiceThatDies(t *testing.T) {
	e := harness.New(t)
	admission := e.Process("admission")
	dead := admission.PID()
	e.Must(syscall.Kill(dead, syscall.SIGKILL))
	e.Eventually("a new process", func() bool { return admission.PID() != dead })
	admission.AwaitReady()
	e.Job("accepted").Task("main", 1).Create()
}

// Every run of the suite ends with CheckDenials. This shows that it can fail, and only for a missing right.
func TestTheDenialCheckSeesRBACAndOwnerReferencesButNotQuota(t *testing.T) {
	e := harness.New(t)
	config, err := clientcmd.BuildConfigFromFlags("", e.Dir.Kubeconfig("controller"))
	e.Must(err)
	controller, err := kubernetes.NewForConfig(config)
	e.Must(err)
	createPod := func(pod *corev1.Pod) error {
		_, err := controller.CoreV1().Pods(e.Namespace).Create(e.Ctx, pod, metav1.CreateOptions{})
		return err
	}
	check := func(what string, refusal error, began time.Time, denied bool) {
		t.Helper()
		if !apierrors.IsForbidden(refusal) {
			t.Fatalf("%s gave %v, want a 403", what, refusal)
		}
		// The audit log is written just after the reply.
		if denied {
			e.Eventually(what+" to fail the check", func() bool { return e.CheckDenials(began) != nil })
		} else {
			e.Consistently("that "+what+" passes the check", time.Second, func() bool { return e.CheckDenials(began) == nil })
		}
	}

	began := time.Now()
	e.Create(&corev1.ResourceQuota{ObjectMeta: e.Meta("none"), Spec: corev1.ResourceQuotaSpec{Hard: harness.Resources("pods=0")}})
	e.Eventually("the quota to hold", func() bool {
		_, err = controller.CoreV1().Pods(e.Namespace).Create(e.Ctx, e.Pod("over"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})
	check("a full quota", err, began, false)

	e.ExpectDenials("controller")
	began = time.Now()
	check("deleting a namespace", controller.CoreV1().Namespaces().Delete(e.Ctx, e.Namespace, metav1.DeleteOptions{}), began, true)

	began = time.Now()
	owned := e.Pod("owned")
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: e.Namespace, UID: "any", BlockOwnerDeletion: new(true)}}
	check("blocking an owner's deletion", createPod(owned), began, true)
}
