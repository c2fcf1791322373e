package scheduler

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/basalt-sh/basalt/internal/burst"
	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/services/scheduler/plan"
)

const (
	// usageEvery is how often, at most, the queues' status and metrics are refreshed.
	usageEvery = time.Second
	// retryEvery is how often waiting gangs are tried for no reason, in case a wake-up was missed.
	retryEvery = 5 * time.Minute
	// A pass that takes longer than slowPass only to count a large gang again is followed
	// by a pause, so that the changes of its pods gather and its cost stays in proportion.
	slowPass, longestPassPause = 200 * time.Microsecond, 250 * time.Millisecond
	pausePerWork               = 50
)

// loop owns a planner, and the watches and workers around it.
type loop struct {
	*leader
	informers informers.SharedInformerFactory
	pods      corelisters.PodLister
	inbox     inbox
	planner   *plan.Planner
	// presenting is the object of which the planner is being told.
	presenting metav1.Object

	// starts counts admissions, new pods and binds. While they come in a burst, other writes give way.
	starts *burst.Detector

	binder  *binder
	reports *reports
	sick    *sickNodes
	// forecasts only reads the planner.
	forecasts *forecasts
	network   *network
	// workers are the goroutines that write. start waits for them.
	workers sync.WaitGroup
	// preparing cancels the preparations in flight. Only the loop's goroutine uses it.
	preparing map[plan.Ticket]context.CancelFunc
}

// inbox holds the changes for the planner, in order. Posting never blocks.
type inbox struct {
	mu     sync.Mutex
	queued []func(*plan.Planner)
	posted chan struct{}
}

func (in *inbox) post(change func(*plan.Planner)) {
	in.mu.Lock()
	in.queued = append(in.queued, change)
	in.mu.Unlock()
	select {
	case in.posted <- struct{}{}:
	default:
	}
}

func (in *inbox) take() []func(*plan.Planner) {
	in.mu.Lock()
	defer in.mu.Unlock()
	queued := in.queued
	in.queued = nil
	return queued
}

func newLoop(s *leader) *loop {
	l := &loop{
		leader:    s,
		informers: informers.NewSharedInformerFactoryWithOptions(s.client, 0, informers.WithTransform(newTrimmer(s.options.sick.Health).trim)),
		inbox:     inbox{posted: make(chan struct{}, 1)},
		starts:    burst.NewDetector(),
		preparing: map[plan.Ticket]context.CancelFunc{},
	}
	l.pods = l.informers.Core().V1().Pods().Lister()
	l.binder = newBinder(l)
	l.reports = newReports(l)
	l.sick = newSickNodes(l)
	l.forecasts = newForecasts(l)
	l.network = newNetwork(l)
	return l
}

// start schedules until ctx ends.
func (l *loop) start(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer l.workers.Wait()
	defer cancel()
	l.binder.start(ctx)
	l.reports.start(ctx)
	l.forecasts.start(ctx)
	if l.planner, err = l.watch(ctx); err != nil {
		return err
	}
	if err := l.sick.start(ctx); err != nil {
		return err
	}
	l.rt.Log.Info("scheduling", "names", l.options.plan.SchedulerNames, "preemption", l.options.plan.Preemption)
	l.run(ctx, l.planner)
	return nil
}

func (l *loop) run(ctx context.Context, planner *plan.Planner) {
	alarm := time.NewTimer(retryEvery)
	defer alarm.Stop()
	retry := time.NewTicker(retryEvery)
	defer retry.Stop()
	var usageDue <-chan time.Time
	for {
		if wakeAt := l.pass(ctx, planner); wakeAt.IsZero() {
			alarm.Stop()
		} else {
			alarm.Reset(time.Until(wakeAt))
		}
		l.current.Store(l)
		l.forecasts.notePass()
		if usageDue == nil {
			usageDue = time.After(usageEvery)
		}
		for woken := false; !woken; {
			woken = true
			select {
			case <-ctx.Done():
				return
			case <-l.inbox.posted:
			case <-alarm.C:
			case <-retry.C:
				planner.RetryAll()
			case <-l.forecasts.asked:
				woken = false
				l.forecasts.given <- planner.Forecast()
			case <-usageDue:
				usageDue, woken = nil, false
				l.reports.usage(planner.Usage())
				l.network.report(planner)
				l.reports.policyStatuses(planner.PolicyUpdates())
			}
		}
	}
}

// pass gives the planner the changes and hands out what it decides. It returns when to run again.
func (l *loop) pass(ctx context.Context, planner *plan.Planner) time.Time {
	began := time.Now()
	planner.SetTime(began)
	for _, change := range l.inbox.take() {
		change(planner)
	}
	l.sick.review(planner, began)
	d := planner.Pass()
	took := time.Since(began)
	l.metrics.pass.Observe(took.Seconds())

	for _, binding := range d.Bindings {
		l.binder.submit(ctx, binding)
	}
	for _, update := range d.Groups {
		l.reports.group(update)
	}
	for _, update := range d.PastUse {
		l.reports.pastUse.put(update.Policy.Name, update, 0)
	}
	for _, preparation := range d.Preparations {
		l.prepare(ctx, preparation)
	}
	for _, ticket := range d.Cancellations {
		if cancel := l.preparing[ticket]; cancel != nil {
			cancel()
		}
	}
	for _, eviction := range d.Evictions {
		l.workers.Go(func() { l.evict(ctx, eviction) })
	}
	for _, cleanup := range d.Cleanups {
		l.workers.Go(func() {
			if err := cleanup(ctx); err != nil && ctx.Err() == nil {
				l.rt.Log.Warn("the devices of a pod that found no node were not freed", "error", err)
			}
		})
	}
	for _, notice := range d.Notices {
		l.reports.notice(notice)
	}
	for _, kept := range d.Kept {
		l.reports.kept.put(kept.Pod.UID, kept, 0)
	}
	for _, a := range d.Announcements {
		l.announce(a, began)
	}
	if took > slowPass && d.OnlyCounts() && !d.WakeAt.Equal(began) {
		service.Pause(ctx, min(pausePerWork*took, longestPassPause))
	}
	if review := l.sick.WakeAt(); d.WakeAt.IsZero() || !review.IsZero() && review.Before(d.WakeAt) {
		return review
	}
	return d.WakeAt
}
