package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbus "volcano.sh/apis/pkg/apis/bus/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/test/chaos/checker"
)

var (
	anyNode    = regexp.MustCompile(`node-\d`)
	firstRetry = regexp.MustCompile(`"retryCount":1\b`)
	successes  = regexp.MustCompile(`,"succeeded":"[^"]*"`)
)

// sabotage gives the services bugs, by changing what they write about the Jobs that are named for each.
func sabotage(w http.ResponseWriter, request *http.Request, next http.Handler) {
	rewrite := func(old *regexp.Regexp, replacement string) {
		// A body that is cut short is refused upstream, and sent again.
		body, _ := io.ReadAll(request.Body)
		body = old.ReplaceAll(body, []byte(replacement))
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	switch path := request.URL.Path; {
	case strings.Contains(path, "/pods/crowded-") && strings.HasSuffix(path, "/binding"):
		rewrite(anyNode, "node-0")
	case strings.HasSuffix(path, "/jobs/overcharged/status"):
		rewrite(firstRetry, `"retryCount":2`)
	case strings.HasSuffix(path, "/jobs/forgetful/status"):
		rewrite(successes, "")
	case strings.Contains(path, "/podgroups/littering-") && request.Method == http.MethodDelete:
		http.NotFound(w, request)
		return
	}
	next.ServeHTTP(w, request)
}

// The checker's own tests spoil a made-up history. This one shows that it also sees a real product go wrong.
func TestCheckerCatchesABrokenProduct(t *testing.T) {
	r := newRound(t, 1, 1)
	r.proxy.interfere(sabotage)
	// The services are also told of other limits than those that the checker holds them to.
	r.Patch(&scheduling.Queue{ObjectMeta: metav1.ObjectMeta{Name: cappedQueue}}, `{"spec":{"capability":null}}`)
	r.Patch(&basalt.FailurePolicy{ObjectMeta: r.Meta("default")}, `{"spec":{"rules":[{"cause":"image.*","timeout":"0s","action":"Fail"}]}}`)
	never := corev1.RestartPolicyNever
	r.submit(
		succeeds(r.Job("crowded").Task("w", 2).Requests("cpu=5").RestartPolicy(never)),
		succeeds(r.Job("greedy").Queue(cappedQueue).Task("w", 2).Requests("cpu=5")),
		succeeds(r.Job("littering").Task("w", 1)),
		succeeds(r.Job("forgetful").MinAvailable(1).Task("quick", 1).RunFor("0s").Task("slow", 1).RunFor(sim.Forever)),
		fails(r.Job("overcharged").MaxRetry(2).Policies(restartOn(vcbus.PodFailedEvent)).Task("w", 1).RunFor("0s").ExitCode(1), "container.failed", 2, 0),
		fails(r.Job("hasty").Task("w", 1).Image(sim.MissingHost+"/app:1"), "image.not-found", 0, patience),
	)
	finished := &corev1.Pod{ObjectMeta: r.Meta("forgetful-quick-0")}
	r.Await(finished, "to succeed", func() bool { return finished.Status.Phase == corev1.PodSucceeded })
	r.Delete(finished)
	// The controller keeps a pod whose outcome it could not record. Without the pod, it has no trace of it.
	r.Patch(finished, `{"metadata":{"finalizers":null}}`)

	streams, err := jetstream.New(r.NATS())
	r.Must(err)
	stream, err := streams.Stream(r.Ctx, "BASALT_EVENTS")
	r.Must(err)
	r.Must(r.retryFor(r.Timeout, func() error {
		r.Must(stream.Purge(r.Ctx, jetstream.WithPurgeSubject("basalt.v1.job.created.*.greedy")))
		_, violations := r.judge(pollInterval)
		var missed []error
		for guarantee, culprit := range map[checker.Guarantee]string{
			checker.NodeOnce: "crowded", checker.QuotaOnce: "greedy", checker.NothingLeftOver: "PodGroup littering", checker.NoRerun: "forgetful",
			checker.ExactRetries: "overcharged", checker.NeverEarly: "hasty", checker.SameOutcome: "forgetful", checker.EventsArrive: "greedy lacks sh.basalt.job.created",
		} {
			if !slices.ContainsFunc(violations, func(v checker.Violation) bool {
				return v.Guarantee == guarantee && strings.Contains(v.Evidence, culprit)
			}) {
				missed = append(missed, fmt.Errorf("no violation of %q by %s", guarantee, culprit))
			}
		}
		return errors.Join(missed...)
	}))
}
