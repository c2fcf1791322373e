// Package linked holds the main functions of the servers that are compiled into
// basalt-sandbox. Nothing else should import it: it takes minutes to build.
package linked

import (
	"runtime/debug"
	_ "time/tzdata" // for CronJobs' time zones
	_ "unsafe"      // for go:linkname

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	"k8s.io/component-base/version"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	controllermanager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
)

// kubernetesVersion is the variable that Kubernetes' own build sets with -ldflags,
// which "go install" cannot pass. Unset, it is v0.0.0, which kubectl and Helm reject.
//
//go:linkname kubernetesVersion k8s.io/component-base/version.gitVersion
var kubernetesVersion string

// APIServer runs kube-apiserver.
func APIServer(args []string) error { return runKubernetes(apiserver.NewAPIServerCommand, args) }

// ControllerManager runs kube-controller-manager.
func ControllerManager(args []string) error {
	return runKubernetes(controllermanager.NewControllerManagerCommand, args)
}

// Scheduler runs kube-scheduler.
func Scheduler(args []string) error {
	return runKubernetes(func() *cobra.Command { return scheduler.NewSchedulerCommand() }, args)
}

func runKubernetes(newCommand func() *cobra.Command, args []string) error {
	if err := stampVersion(); err != nil {
		return err
	}
	command := newCommand()
	command.SetArgs(args)
	return cli.RunNoErrOutput(command)
}

func stampVersion() error {
	if info, known := debug.ReadBuildInfo(); known {
		for _, module := range info.Deps {
			if module.Path == "k8s.io/kubernetes" {
				kubernetesVersion = module.Version
			}
		}
	}
	return version.SetDynamicVersion(kubernetesVersion)
}
