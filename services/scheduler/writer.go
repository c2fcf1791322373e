package scheduler

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/basalt-sh/basalt/internal/burst"
)

const (
	pacedWorkers = 8
	rushWorkers  = 16
	// writeBurst is how many paced writes go at once after a quiet time.
	writeBurst = 20
)

// pace is the most writes a second, during a burst of starts and at other times.
type pace struct{ busy, idle rate.Limit }

// writer makes the writes that follow decisions. It keeps only the latest value of each key,
// never has two writes of one key in flight, and repeats a write that fails.
type writer[K comparable, V any] struct {
	what       string
	write      func(context.Context, V) error
	log        *slog.Logger
	starts     *burst.Detector
	busy, idle *rate.Limiter
	// limit is how many values may wait. Further ones are dropped. 0 is no limit.
	limit int

	paced, rush workqueue.TypedRateLimitingInterface[K]
	mu          sync.Mutex
	pending     map[K]V
	writing     map[K]bool
}

func newWriter[K comparable, V any](l *loop, what string, p pace, write func(context.Context, V) error) *writer[K, V] {
	queue := func() workqueue.TypedRateLimitingInterface[K] {
		return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[K](50*time.Millisecond, 30*time.Second))
	}
	return &writer[K, V]{
		what: what, write: write, log: l.rt.Log, starts: l.starts,
		busy: rate.NewLimiter(p.busy, writeBurst), idle: rate.NewLimiter(p.idle, writeBurst),
		paced: queue(), rush: queue(), pending: map[K]V{}, writing: map[K]bool{},
	}
}

// put has a value written at the writer's pace, no sooner than after a delay.
func (w *writer[K, V]) put(key K, value V, delay time.Duration) {
	if w.store(key, value) {
		w.paced.AddAfter(key, delay)
	}
}

// putNow has a value written ahead of the others.
func (w *writer[K, V]) putNow(key K, value V) {
	if w.store(key, value) {
		w.rush.Add(key)
	}
}

// drop forgets a value whose write has not begun.
func (w *writer[K, V]) drop(key K) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.pending, key)
}

func (w *writer[K, V]) store(key K, value V) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.limit > 0 && len(w.pending) >= w.limit {
		return false
	}
	w.pending[key] = value
	return true
}

func (w *writer[K, V]) start(ctx context.Context, workers *sync.WaitGroup) {
	context.AfterFunc(ctx, w.paced.ShutDown)
	context.AfterFunc(ctx, w.rush.ShutDown)
	for i := range pacedWorkers + rushWorkers {
		queue := w.rush
		if i < pacedWorkers {
			queue = w.paced
		}
		workers.Go(func() {
			for key, closed := queue.Get(); !closed && ctx.Err() == nil; key, closed = queue.Get() {
				if queue == w.rush || w.awaitTurn(ctx, key) {
					w.process(ctx, queue, key)
				}
				queue.Done(key)
			}
		})
	}
}

// awaitTurn reports whether the key has a value to write, once the pace allows that.
func (w *writer[K, V]) awaitTurn(ctx context.Context, key K) bool {
	w.mu.Lock()
	_, due := w.pending[key]
	w.mu.Unlock()
	if !due {
		w.paced.Forget(key)
		return false
	}
	if w.starts.Active(time.Now()) {
		return w.busy.Wait(ctx) == nil
	}
	return w.idle.Wait(ctx) == nil
}

func (w *writer[K, V]) process(ctx context.Context, queue workqueue.TypedRateLimitingInterface[K], key K) {
	w.mu.Lock()
	value, due := w.pending[key]
	if !due || w.writing[key] {
		w.mu.Unlock()
		if queue.Forget(key); due {
			queue.AddAfter(key, 10*time.Millisecond)
		}
		return
	}
	delete(w.pending, key)
	w.writing[key] = true
	w.mu.Unlock()

	attempt, cancel := context.WithTimeout(ctx, requestTimeout)
	err := w.write(attempt, value)
	cancel()

	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.writing, key)
	if err == nil || apierrors.IsNotFound(err) || ctx.Err() != nil {
		queue.Forget(key)
		return
	}
	if !apierrors.IsConflict(err) {
		w.log.Warn("a write failed and will be repeated", "what", w.what, "key", key, "error", err)
	}
	if _, newer := w.pending[key]; !newer {
		w.pending[key] = value
	}
	queue.AddRateLimited(key)
}
