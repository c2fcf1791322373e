package certificate

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/internal/webhookconfig"
)

const (
	// SecretName is the Secret, in the service's namespace, through which the replicas share the certificate.
	SecretName = "basalt-admission-certs"

	minLifetime = 10 * time.Second
	// retryDelay follows a lost race with another replica, and starts the back-off after an error.
	retryDelay    = 50 * time.Millisecond
	maxRetryDelay = 10 * time.Second
)

var errNoCertificate = errors.New("there is no trusted certificate yet; both webhook configurations " + webhookconfig.Name + " must exist")

// Rotator keeps one replica supplied with a certificate that the API server trusts.
type Rotator struct {
	reader    client.Reader
	writer    client.Writer
	namespace string
	schedule  schedule
	log       *slog.Logger
	expiry    prometheus.Gauge
	serving   atomic.Pointer[issued]
}

// CachedObjects limits the manager's watches to the two configurations that the service may read.
func CachedObjects() map[client.Object]cache.ByObject {
	ours := cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", webhookconfig.Name)}
	return map[client.Object]cache.ByObject{
		&admissionregistrationv1.MutatingWebhookConfiguration{}:   ours,
		&admissionregistrationv1.ValidatingWebhookConfiguration{}: ours,
	}
}

// Setup adds a Rotator to the runtime, whose manager must cache as CachedObjects says.
func Setup(runtime *service.Runtime, lifetime time.Duration) (*Rotator, error) {
	if lifetime < minLifetime {
		return nil, fmt.Errorf("--cert-lifetime: %s is too short; use at least %s", lifetime, minLifetime)
	}
	r := &Rotator{
		reader:    runtime.Manager.GetAPIReader(),
		writer:    runtime.Manager.GetClient(),
		namespace: runtime.Namespace,
		schedule:  schedule{lifetime: lifetime},
		log:       runtime.Log,
		expiry: promauto.With(runtime.Metrics).NewGauge(prometheus.GaugeOpts{
			Name: "basalt_admission_certificate_expiry_timestamp_seconds",
			Help: "When the self-issued certificate that this replica serves expires.",
		}),
	}
	runtime.AddReadyCheck("certificate", func() error {
		_, err := r.GetCertificate(nil)
		return err
	})
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](retryDelay, maxRetryDelay)
	return r, ctrl.NewControllerManagedBy(runtime.Manager).Named("certificate").
		For(&admissionregistrationv1.ValidatingWebhookConfiguration{}).
		Watches(&admissionregistrationv1.MutatingWebhookConfiguration{}, &handler.EnqueueRequestForObject{}).
		WithOptions(controller.Options{RateLimiter: backOff}).
		Complete(r)
}

// GetCertificate is for tls.Config.
func (r *Rotator) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	serving := r.serving.Load()
	if serving == nil {
		return nil, errNoCertificate
	}
	return &serving.pair, nil
}

// Reconcile implements reconcile.Reconciler.
func (r *Rotator) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	wait, err := r.advance(ctx)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return ctrl.Result{RequeueAfter: retryDelay}, nil
	}
	return ctrl.Result{RequeueAfter: wait}, err
}

// advance takes the rotation as far as it may go now. The configurations are read before the
// Secret, so a replica that has missed a newer certificate fails to write them, and cannot drop its CA.
func (r *Rotator) advance(ctx context.Context) (time.Duration, error) {
	registrations, err := readRegistrations(ctx, r.reader)
	if err != nil {
		return 0, err
	}
	hosts, now := registrations.hosts(), time.Now()
	if len(hosts) == 0 {
		return 0, fmt.Errorf("the webhook configurations %s have no webhooks", webhookconfig.Name)
	}
	secret, newest, err := r.newest(ctx, hosts, now)
	if err != nil {
		return 0, err
	}
	if err := registrations.trust(ctx, r.writer, func(current []byte) []byte { return r.schedule.bundle(current, newest, now) }); err != nil {
		return 0, err
	}
	if newest.published.IsZero() {
		newest.published = time.Now()
		secret.Data[publishedKey] = []byte(newest.published.UTC().Format(time.RFC3339Nano))
		if err := r.writer.Update(ctx, secret); err != nil {
			return 0, fmt.Errorf("writing Secret %s: %w", SecretName, err)
		}
	}
	chosen := r.schedule.choose(r.serving.Load(), newest, hosts, now)
	r.serving.Store(chosen)
	r.expiry.Set(float64(chosen.pair.Leaf.NotAfter.Unix()))
	return r.schedule.untilNextStage(chosen, newest, now), nil
}

// newest returns the shared certificate, after replacing it if it is missing, damaged or due.
func (r *Rotator) newest(ctx context.Context, hosts []string, now time.Time) (*corev1.Secret, *issued, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: SecretName}}
	if err := r.reader.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return nil, nil, fmt.Errorf("reading Secret %s: %w", SecretName, err)
	}
	stored, err := parse(secret.Data)
	if err == nil && stored.validFor(hosts, now) && now.Before(r.schedule.renewAt(stored.pair.Leaf)) {
		return secret, stored, nil
	}
	if secret.Data, err = issue(hosts, r.schedule.lifetime); err != nil {
		return nil, nil, err
	}
	if secret.ResourceVersion == "" {
		err = r.writer.Create(ctx, secret)
	} else {
		err = r.writer.Update(ctx, secret)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("writing Secret %s: %w", SecretName, err)
	}
	r.log.Info("issued a serving certificate", "hosts", hosts, "lifetime", r.schedule.lifetime)
	fresh, err := parse(secret.Data)
	return secret, fresh, err
}
