package eventwatch

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/basalt-sh/basalt/internal/panics"
	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/pkg/events"
)

const (
	queueLength = 4096
	batchSize   = 512

	releaseEvery   = 100 * time.Millisecond
	heartbeatEvery = time.Second
	repeatEvery    = time.Minute
	// gatherFor lets a stream of signals go in batches, which cost far less than as many single ones.
	gatherFor    = 20 * time.Millisecond
	publishRetry = 250 * time.Millisecond
)

// relay carries signals from the watches to the bus, through one queue, so that
// a heartbeat is stored after everything that was queued before it.
type relay struct {
	rt         *service.Runtime
	namespaces []string
	ledger     *ledger
	nodes      nodeReports
	metrics    *metrics
	queue      chan queued
	watches    []*watch
	// readers run the watches.
	readers []func(context.Context)
}

type queued struct {
	event events.Event
	// heard is when a signal that is sent for the first time was read. It is zero for anything else.
	heard time.Time
}

func newRelay(rt *service.Runtime, namespaces []string) *relay {
	r := &relay{rt: rt, namespaces: namespaces, queue: make(chan queued, queueLength)}
	r.ledger = newLedger(r.trace)
	r.metrics = newMetrics(rt.Metrics, r)
	return r
}

func (r *relay) addWatches(core corev1client.CoreV1Interface, namespace string) {
	scope := " in " + cmp.Or(namespace, "all namespaces")
	podsListed := make(chan struct{})
	announceListed := sync.OnceFunc(func() { close(podsListed) })
	pods := &watch{
		name: "pods" + scope, log: r.rt.Log, failed: r.metrics.watchErrors.WithLabelValues("pods").Inc,
		list: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return core.Pods(namespace).List(ctx, o)
		},
		open: core.Pods(namespace).Watch, handle: r.handle,
		beforeList: func() { r.ledger.doubtPods(namespace) },
		afterList: func() {
			r.ledger.dropDoubted(namespace)
			announceListed()
		},
	}
	notes := &watch{
		name: "events" + scope, log: r.rt.Log, failed: r.metrics.watchErrors.WithLabelValues("events").Inc,
		list: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return core.Events(namespace).List(ctx, o)
		},
		open: core.Events(namespace).Watch, handle: r.handle,
	}
	r.watches = append(r.watches, pods, notes)
	r.readers = append(r.readers, pods.run, func(ctx context.Context) {
		select { // Events need their pods' owners.
		case <-podsListed:
			notes.run(ctx)
		case <-ctx.Done():
		}
	})
}

// Start implements manager.Runnable.
func (r *relay) Start(ctx context.Context) error {
	var group sync.WaitGroup
	for _, run := range append(r.readers, r.runTimers, r.publish) {
		group.Go(func() { run(ctx) })
	}
	group.Wait()
	return nil
}

func (r *relay) handle(ctx context.Context, c change) {
	if err := panics.Catch(func() error { r.read(ctx, c); return nil }); err != nil {
		r.rt.Log.Error("skipped an object that could not be read", "error", err)
	}
}

func (r *relay) read(ctx context.Context, c change) {
	switch object := c.object.(type) {
	case *corev1.Pod:
		r.send(ctx, r.ledger.addPod(object, c, time.Now()))
	case *corev1.Node:
		r.send(ctx, r.nodes.update(object, c.deleted, time.Now()))
	case *corev1.Event:
		if c.deleted || c.seen { // An Event's expiry says nothing about its object.
			return
		}
		result := judge(object)
		r.metrics.events.WithLabelValues(string(result)).Inc()
		if result == accepted {
			r.send(ctx, r.ledger.addEvent(signalOfEvent(object, time.Now()), c.listed))
		}
	}
}

func (r *relay) trace(s signal) string {
	if r.rt.Tracer == nil {
		return ""
	}
	return r.rt.Tracer.RecordEvent(s.event())
}

func (r *relay) send(ctx context.Context, signals []signal) {
	for _, s := range signals {
		r.metrics.signals.WithLabelValues(string(s.Class), s.Cause).Inc()
		r.enqueue(ctx, queued{event: s.event(), heard: s.heard})
	}
}

func (r *relay) enqueue(ctx context.Context, item queued) {
	select {
	case r.queue <- item:
	case <-ctx.Done():
	}
}

// runTimers does all that goes by the clock: releasing held signals, repeats and heartbeats.
func (r *relay) runTimers(ctx context.Context) {
	release, heartbeat := time.NewTicker(releaseEvery), time.NewTicker(heartbeatEvery)
	defer release.Stop()
	defer heartbeat.Stop()
	var last beat
	for {
		select {
		case <-ctx.Done():
			return
		case <-release.C:
			released, _ := r.ledger.release(time.Now())
			r.send(ctx, released)
		case <-heartbeat.C:
			r.beat(ctx, &last)
		}
	}
}

// beat is what one heartbeat must know of those before it.
type beat struct {
	stamp    time.Time
	repeated time.Time
	epoch    uint64
}

func (r *relay) beat(ctx context.Context, last *beat) {
	// Looking at the streams first reveals one that was lost, so that the repeats go before the heartbeat.
	if !r.rt.Bus.Connected() || r.rt.Bus.EnsureStreams(ctx) != nil {
		return
	}
	now := time.Now()
	stamp, err := r.progress(now)
	if epoch := r.rt.Bus.Epoch(); last.repeated.IsZero() {
		last.epoch, last.repeated = epoch, now
	} else if epoch != last.epoch || now.Sub(last.repeated) >= repeatEvery {
		last.epoch, last.repeated = epoch, now
		r.repeat(ctx, now)
	}
	released, clearUntil := r.ledger.release(now)
	r.send(ctx, released)
	if clearUntil.Before(stamp) {
		stamp = clearUntil
	}
	if err != nil || !stamp.After(last.stamp) {
		return
	}
	last.stamp = stamp
	r.metrics.readUntil.Set(float64(stamp.UnixMilli()) / 1000)
	r.enqueue(ctx, queued{event: events.Event{
		ID: events.NewID("heartbeat", strconv.FormatInt(stamp.UnixNano(), 10)), Time: stamp, Verb: events.Sent,
		Data: &events.Heartbeat{Namespaces: r.namespaces},
	}})
}

func (r *relay) repeat(ctx context.Context, now time.Time) {
	for _, s := range append(r.ledger.repeats(now), r.nodes.repeats()...) {
		event := s.event()
		event.Repeat = now.UnixMilli()
		r.metrics.repeats.Inc()
		r.enqueue(ctx, queued{event: event})
	}
}

// progress returns the time up to which every watch has handled all changes, and the faults of those that are down.
func (r *relay) progress(now time.Time) (time.Time, error) {
	until := now
	var faults []error
	for _, w := range r.watches {
		read, err := w.progress(now)
		if read.Before(until) {
			until = read
		}
		faults = append(faults, err)
	}
	return until, errors.Join(faults...)
}

func (r *relay) health() error {
	_, err := r.progress(time.Now())
	return err
}

// publish sends the queue in order, and gives nothing up.
func (r *relay) publish(ctx context.Context) {
	for {
		var items []queued
		select {
		case <-ctx.Done():
			return
		case first := <-r.queue:
			items = append(items, first)
		}
		for len(items) < batchSize && len(r.queue) > 0 {
			items = append(items, <-r.queue)
		}
		batch := make([]events.Event, len(items))
		for i, item := range items {
			batch[i] = item.event
		}
		for r.rt.Publish(ctx, batch...) != nil {
			if !service.Pause(ctx, publishRetry) {
				return
			}
		}
		for _, item := range items {
			if !item.heard.IsZero() {
				r.metrics.lag.Observe(time.Since(item.heard).Seconds())
			}
		}
		if len(r.queue) < batchSize {
			service.Pause(ctx, gatherFor)
		}
	}
}
