// Package controller is the service that runs Jobs, JobFlows, CronJobs, Commands, PodGroups and Queues, and acts on incidents.
package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/cutover"
	"github.com/basalt-sh/basalt/internal/schedulername"
	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/services/controller/incident/foreign"
	"github.com/basalt-sh/basalt/services/controller/job"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
	"github.com/basalt-sh/basalt/services/controller/podlogs"
)

type options struct {
	incidents       incidentOptions
	guard           cutover.Guard
	backoff         lifecycle.Backoff
	schedulers      schedulername.Names
	incidentsOnly   bool
	readLogs        bool
	publishEvidence bool
	releasePods     bool
}

// Definition returns the controller service.
func Definition() service.Definition {
	o := &options{}
	return service.Definition{
		Name:          "controller",
		Summary:       "basalt-controller runs Jobs, flows and queues, and acts on incidents when their timeouts pass.",
		LeaderElected: true,
		Flags:         o.addFlags,
		Manager:       func(manager *ctrl.Options) { manager.Cache.DefaultTransform = newTrimmer().trim },
		Permissions:   o.permissions,
		OneOff:        o.oneOff,
		Setup:         o.setup,
	}
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	flags.DurationVar(&o.backoff.Initial, "restart-backoff", time.Second, "wait before a job's first restart; it doubles with each restart in quick succession")
	flags.DurationVar(&o.backoff.Max, "restart-backoff-max", 5*time.Minute, "longest wait before a restart")
	flags.BoolVar(&o.incidentsOnly, "incidents-only", false, "only watch other controllers' workloads for incidents; needs no Volcano CRD, and is safe beside a live Volcano")
	flags.BoolVar(&o.releasePods, "release-pods", false, "take Basalt's finalizer off every pod, leave Jobs as Volcano needs them, and exit; for after an uninstall")
	flags.BoolVar(&o.readLogs, "read-logs", true, "read the logs of pods that fail or stall, and keep their ends; if false, the controller needs no right to logs")
	flags.BoolVar(&o.publishEvidence, "publish-evidence", false, "put a diagnosis's log lines in events, where every subscriber can read them")
	o.incidents.addFlags(flags)
	o.schedulers.AddFlag(flags)
	o.guard.AddFlags(flags)
}

func (o *options) permissions() (deploy.Permissions, error) {
	if o.incidentsOnly {
		return deploy.PermissionsOf("controller", "incidents", "leader")
	}
	if !o.readLogs {
		return deploy.PermissionsWithout("controller", "logs")
	}
	return deploy.PermissionsOf("controller")
}

func (o *options) oneOff() service.OneOff {
	if o.releasePods {
		return job.Release
	}
	return nil
}

func (o *options) setup(ctx context.Context, runtime *service.Runtime) error {
	if o.backoff.Initial < 0 || o.backoff.Max < o.backoff.Initial {
		return fmt.Errorf("--restart-backoff is %s: it must be from 0 to --restart-backoff-max, %s", o.backoff.Initial, o.backoff.Max)
	}
	if err := o.schedulers.Validate(); err != nil {
		return err
	}
	if !o.incidentsOnly {
		if err := o.guard.AwaitNoController(ctx, runtime); err != nil {
			return err
		}
	}
	logs, err := o.logReader(runtime)
	if err != nil {
		return err
	}
	tracker, err := setupIncidents(ctx, runtime, o.incidents, foreign.Options{Schedulers: o.schedulers, Logs: logs, PublishEvidence: o.publishEvidence})
	if err != nil || o.incidentsOnly {
		return err
	}
	return errors.Join(job.Setup(ctx, runtime, tracker, job.Options{Backoff: o.backoff, Schedulers: o.schedulers, Logs: logs, PublishEvidence: o.publishEvidence}), setupWorkloads(ctx, runtime, o.schedulers))
}

// logReader returns nil if the controller may not read logs.
func (o *options) logReader(runtime *service.Runtime) (*podlogs.Reader, error) {
	if !o.readLogs || o.incidentsOnly {
		return nil, nil
	}
	pods, err := typedcorev1.NewForConfig(runtime.Config)
	if err != nil {
		return nil, err
	}
	return podlogs.NewReader(pods, runtime.Metrics), nil
}
