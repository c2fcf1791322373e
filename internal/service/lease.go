package service

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 12 * time.Second
	retryPeriod   = time.Second
)

// ErrNotLeading is the error of a write that was not sent because another replica may lead by now.
var ErrNotLeading = errors.New("this replica does not hold the lease")

// lease is a leader-election lock that remembers when it was last renewed.
// The API server does not check leases, so a leader that was paused would
// otherwise carry on writing until its next renewal failed.
type lease struct {
	resourcelock.Interface
	name      string
	renewedAt atomic.Pointer[time.Time]
}

func newLease(config *rest.Config, namespace, name string) (*lease, error) {
	config = rest.CopyConfig(config)
	config.Timeout = renewDeadline / 2
	client, err := coordination.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	return &lease{name: name, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
	}}, nil
}

func (l *lease) configure(options *ctrl.Options) {
	options.LeaderElection = true
	options.LeaderElectionID = l.name
	options.LeaderElectionResourceLockInterface = l
	options.LeaderElectionReleaseOnCancel = true
	options.LeaseDuration = ptr.To(leaseDuration)
	options.RenewDeadline = ptr.To(renewDeadline)
	options.RetryPeriod = ptr.To(retryPeriod)
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *lease) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	if record.HolderIdentity != l.Identity() {
		l.renewedAt.Store(nil)
		return send(ctx, record)
	}
	sentAt := time.Now()
	if err := send(ctx, record); err != nil {
		return err
	}
	l.renewedAt.Store(&sentAt)
	return nil
}

func (l *lease) held() bool {
	renewedAt := l.renewedAt.Load()
	return renewedAt != nil && time.Since(*renewedAt) < renewDeadline
}

// fence stops every write unless the lease is held, by the monotonic clock.
func (l *lease) fence(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		// Access reviews are questions, although they are posted.
		if request.Method == http.MethodGet || strings.Contains(request.URL.Path, "/apis/authorization.k8s.io/") || l.held() {
			return next.RoundTrip(request)
		}
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, ErrNotLeading
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
