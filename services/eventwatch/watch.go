package eventwatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/basalt-sh/basalt/internal/ordering"
)

const (
	pageSize     = 500
	listTimeout  = time.Minute
	watchTimeout = 5 * time.Minute
	firstRetry   = 250 * time.Millisecond
	longestRetry = 5 * time.Second
	// drainedAfter is how long a watch must have nothing to read to count as having read everything.
	drainedAfter = 2 * time.Millisecond
	// settleTime is what a new watch is given to start delivering its backlog.
	settleTime = 250 * time.Millisecond
)

// change is one object as a watch delivers it.
type change struct {
	object  runtime.Object
	deleted bool
	// listed is set if a list found the object, so that when it changed is not known.
	listed bool
	// seen is set if an earlier list or watch has delivered this very version.
	seen bool
}

// watch follows one resource for as long as its context lasts.
//
// It is not an informer, because an informer keeps every object, or at least
// a whole list, in memory, and tells neither whether it is connected nor how
// far it has read.
type watch struct {
	name   string
	log    *slog.Logger
	list   func(context.Context, metav1.ListOptions) (runtime.Object, error)
	open   func(context.Context, metav1.ListOptions) (apiwatch.Interface, error)
	handle func(context.Context, change)
	// beforeList and afterList enclose each list; afterList is not called if it fails. Either may be nil.
	beforeList, afterList func()
	// failed counts a fault.
	failed func()

	// version is where the watch has got to, and expired says that the server can no longer resume there.
	version string
	expired bool

	mutex sync.Mutex
	fault error
	// readUntil is the latest time at which there was nothing left to read.
	readUntil time.Time
	// idleSince is when the present wait for a change began; zero if it is busy or disconnected.
	idleSince time.Time
}

func (w *watch) run(ctx context.Context) {
	delay := firstRetry
	for ctx.Err() == nil {
		began := time.Now()
		err := w.listAndWatch(ctx)
		if time.Since(began) > longestRetry {
			delay = firstRetry
		}
		switch {
		case ctx.Err() != nil:
			return
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			w.expired = true
		case err != nil:
			w.log.Warn("a watch is down", "watch", w.name, "error", err)
			w.failed()
			w.setFault(err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait.Jitter(delay, 0.2)):
		}
		delay = min(2*delay, longestRetry)
	}
}

func (w *watch) listAndWatch(ctx context.Context) error {
	if w.version == "" || w.expired {
		if err := w.listAll(ctx); err != nil {
			return err
		}
	}
	// The server ends the watch first; the deadline is for one that has silently gone.
	connected, cancel := context.WithTimeout(ctx, watchTimeout+time.Minute)
	defer cancel()
	stream, err := w.open(connected, metav1.ListOptions{ResourceVersion: w.version, AllowWatchBookmarks: true, TimeoutSeconds: ptr.To(int64(watchTimeout.Seconds()))})
	if err != nil {
		return err
	}
	defer stream.Stop()
	return w.follow(ctx, stream)
}

// listAll handles one page at a time, so a long list takes no more memory than a short one.
func (w *watch) listAll(ctx context.Context) error {
	if w.beforeList != nil {
		w.beforeList()
	}
	for next := ""; ; {
		pageCtx, cancel := context.WithTimeout(ctx, listTimeout)
		page, err := w.list(pageCtx, metav1.ListOptions{Limit: pageSize, Continue: next})
		cancel()
		if err != nil {
			return err
		}
		w.setFault(nil)
		position, err := meta.ListAccessor(page)
		if err != nil {
			return err
		}
		// A server that is behind our version has been restored from a backup.
		resumes := atOrBefore(w.version, position.GetResourceVersion())
		err = meta.EachListItem(page, func(object runtime.Object) error {
			w.handle(ctx, change{object: object, listed: true, seen: resumes && atOrBefore(versionOf(object), w.version)})
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		if next = position.GetContinue(); next == "" {
			w.version, w.expired = position.GetResourceVersion(), false
			break
		}
	}
	if w.afterList != nil {
		w.afterList()
	}
	return nil
}

func (w *watch) follow(ctx context.Context, stream apiwatch.Interface) error {
	settled := time.Now().Add(settleTime)
	defer w.setIdle(time.Time{})
	for delivered := false; ; delivered = true {
		w.setIdle(ordering.Latest(time.Now(), settled))
		item, open := <-stream.ResultChan()
		switch {
		case !open && !delivered && time.Now().Before(settled):
			// This is also how client-go reports a connection that was reset.
			return errors.New("the watch ended at once")
		case !open:
			return nil
		case item.Type == apiwatch.Error:
			return apierrors.FromObject(item.Object)
		}
		w.setBusy()
		if item.Type != apiwatch.Bookmark {
			w.handle(ctx, change{object: item.Object, deleted: item.Type == apiwatch.Deleted})
		}
		w.version = versionOf(item.Object)
	}
}

func (w *watch) setFault(err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.fault = err
}

func (w *watch) setIdle(since time.Time) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.idleSince = since
}

func (w *watch) setBusy() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.advance(time.Now())
	w.idleSince, w.fault = time.Time{}, nil
}

func (w *watch) advance(now time.Time) {
	if !w.idleSince.IsZero() && now.Sub(w.idleSince) >= drainedAfter {
		w.readUntil, w.fault = now, nil
	}
}

// progress returns the time up to which every change has been handled, and why the watch is down if it is.
func (w *watch) progress(now time.Time) (time.Time, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.advance(now)
	if w.fault != nil {
		return w.readUntil, fmt.Errorf("%s: %w", w.name, w.fault)
	}
	return w.readUntil, nil
}

func versionOf(object runtime.Object) string {
	if accessor, ok := object.(metav1.Object); ok {
		return accessor.GetResourceVersion()
	}
	return ""
}

func atOrBefore(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order <= 0
}
