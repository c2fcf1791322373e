// Package controller is the service that runs Jobs, JobFlows, CronJobs, Commands, PodGroups and Queues, and acts on incidents.
package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/cutover"
	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/services/controller/job"
	"github.com/basalt-sh/basalt/services/controller/job/lifecycle"
)

type options struct {
	incidents     incidentOptions
	guard         cutover.Guard
	backoff       lifecycle.Backoff
	incidentsOnly bool
	releasePods   bool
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
		Chore:         o.chore,
		Setup:         o.setup,
	}
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	flags.DurationVar(&o.backoff.Initial, "restart-backoff", time.Second, "wait before a job's first restart; it doubles with each restart in quick succession")
	flags.DurationVar(&o.backoff.Max, "restart-backoff-max", 5*time.Minute, "longest wait before a restart")
	flags.BoolVar(&o.incidentsOnly, "incidents-only", false, "only watch other controllers' workloads for incidents; needs no Volcano CRD, and is safe beside a live Volcano")
	flags.BoolVar(&o.releasePods, "release-pods", false, "take Basalt's finalizer off every pod and exit; for after an uninstall")
	o.incidents.addFlags(flags)
	o.guard.AddFlags(flags)
}

func (o *options) permissions() (deploy.Permissions, error) {
	if o.incidentsOnly {
		return deploy.PermissionsOf("controller", "incidents", "leader")
	}
	return deploy.PermissionsOf("controller")
}

func (o *options) chore() service.Chore {
	if o.releasePods {
		return job.ReleasePods
	}
	return nil
}

func (o *options) setup(ctx context.Context, runtime *service.Runtime) error {
	if o.backoff.Initial < 0 || o.backoff.Max < o.backoff.Initial {
		return fmt.Errorf("--restart-backoff is %s: it must be from 0 to --restart-backoff-max, %s", o.backoff.Initial, o.backoff.Max)
	}
	if !o.incidentsOnly {
		if err := o.guard.AwaitNoController(ctx, runtime); err != nil {
			return err
		}
	}
	tracker, err := setupIncidents(ctx, runtime, o.incidents)
	if err != nil || o.incidentsOnly {
		return err
	}
	return errors.Join(job.Setup(ctx, runtime, tracker, o.backoff), setupWorkloads(ctx, runtime))
}
