// Package cutover keeps Basalt from working beside a live Volcano that serves the same objects.
// Two schedulers would overfill nodes, and two controllers would undo each other's writes.
package cutover

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/kubernetes"

	"github.com/basalt-sh/basalt/internal/service"
)

const (
	waitingInterval = 2 * time.Second
	workingInterval = 30 * time.Second
)

// Guard holds a service back while its counterpart in Volcano is live. The zero value is ready to use.
type Guard struct {
	disabled bool
}

// AddFlags adds the flag that turns the guard off.
func (g *Guard) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&g.disabled, "ignore-volcano", false, "work even beside a live Volcano that seems to serve the same objects")
}

// AwaitNoController returns once no Volcano controller is live. Until then the service is not ready, and says why.
// If one comes back later, the manager stops with that reason, so that the restarted service waits here again.
func (g *Guard) AwaitNoController(ctx context.Context, rt *service.Runtime) error {
	return g.await(ctx, rt, volcanoController())
}

// AwaitNoScheduler does the same for a Volcano scheduler that answers to any of the names.
func (g *Guard) AwaitNoScheduler(ctx context.Context, rt *service.Runtime, names ...string) error {
	return g.await(ctx, rt, volcanoScheduler(names))
}

func (g *Guard) await(ctx context.Context, rt *service.Runtime, rival rival) error {
	if g.disabled {
		return nil
	}
	client, err := kubernetes.NewForConfig(rt.Config)
	if err != nil {
		return err
	}
	w := &watch{rt: rt, search: search{client: client, rival: rival}}
	rt.AddReadyCheck("cut-over", w.ready)
	for w.obstructed(ctx) {
		if !service.Pause(ctx, waitingInterval) {
			return ctx.Err()
		}
	}
	return rt.Manager.Add(w)
}

// watch looks for one rival, before the service starts its work and for as long as it works.
type watch struct {
	rt       *service.Runtime
	search   search
	obstacle atomic.Pointer[string]
}

// obstructed looks once, and logs the obstacle if it is a new one.
func (w *watch) obstructed(ctx context.Context) bool {
	var obstacle string
	switch evidence, err := w.search.run(ctx); {
	case err != nil:
		obstacle = "cannot tell whether Volcano is live: " + err.Error()
	case evidence != "":
		obstacle = w.search.rival.explain(evidence)
	default:
		w.obstacle.Store(nil)
		return false
	}
	if last := w.obstacle.Swap(&obstacle); last == nil || *last != obstacle {
		w.rt.Log.Error("not starting", "reason", obstacle)
	}
	return true
}

func (w *watch) ready() error {
	if obstacle := w.obstacle.Load(); obstacle != nil {
		return errors.New(*obstacle)
	}
	return nil
}

// Start ends the manager if the rival comes back. Only evidence does that, never a failed look.
func (w *watch) Start(ctx context.Context) error {
	for service.Pause(ctx, workingInterval) {
		evidence, err := w.search.run(ctx)
		if evidence != "" {
			return fmt.Errorf("giving way: %s", w.search.rival.explain(evidence))
		}
		if err != nil {
			w.rt.Log.Debug("cannot tell whether Volcano is live", "error", err)
		}
	}
	return nil
}

// NeedLeaderElection is false, as a standby must give way too.
func (*watch) NeedLeaderElection() bool { return false }
