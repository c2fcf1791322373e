package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/test/chaos/checker"
	"github.com/basalt-sh/basalt/test/harness"
)

var (
	anyNode     = regexp.MustCompile(`node-\d`)
	firstRetry  = regexp.MustCompile(`"retryCount":1\b`)
	successes   = regexp.MustCompile(`,"succeeded":"[^"]*"`)
	unconfirmed = regexp.MustCompile(`"unconfirmedRestarts":3\b`)
	restartAt   = regexp.MustCompile(`"restartAt":"\d{4}`)
)

// sabotage gives the services bugs, by changing what they write and read about the Jobs that are named for each.
func sabotage(w http.ResponseWriter, request *http.Request, next http.Handler) {
	rewrite := func(old *regexp.Regexp, replacement string) {
		// A body that is cut short is refused upstream, and sent again.
		body, _ := io.ReadAll(request.Body)
		body = old.ReplaceAll(body, []byte(replacement))
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	path := request.URL.Path
	ofPod := func(prefix, subresource string) bool {
		return strings.Contains(path, "/pods/"+prefix) && strings.HasSuffix(path, subresource)
	}
	switch {
	case ofPod("crowded-", "/binding"):
		rewrite(anyNode, "node-0")
	case ofPod("scattered-w-0", "/binding"):
		rewrite(anyNode, "node-3")
	case ofPod("scattered-w-1", "/binding"):
		rewrite(anyNode, "node-7")
	case ofPod("dependent-", "/binding"):
		http.Error(w, "history is down", http.StatusServiceUnavailable)
		return
	case ofPod("patient-", "/log"):
		// It is as if the controller had waited for the answer.
		_, _ = fmt.Fprintln(w, hardwareError)
		return
	case strings.HasSuffix(path, "/jobs/overcharged/status") || strings.HasSuffix(path, "/jobs/miscounted/status"):
		rewrite(firstRetry, `"retryCount":2`)
	case strings.HasSuffix(path, "/jobs/forgetful/status"):
		rewrite(successes, "")
	case strings.HasSuffix(path, "/jobs/gullible/status"):
		rewrite(unconfirmed, `"unconfirmedRestarts":2`)
	case strings.HasSuffix(path, "/jobs/impatient/status"):
		rewrite(restartAt, `"restartAt":"2000`)
	case strings.Contains(path, "/podgroups/littering-") && request.Method == http.MethodDelete:
		http.NotFound(w, request)
		return
	}
	next.ServeHTTP(w, request)
}

// The checker's own tests spoil a made-up history. This one shows that it also sees a real product go wrong.
func TestCheckerCatchesABrokenProduct(t *testing.T) {
	r := newRound(t, options{seed: 1, replicas: 1, size: 1, env: []string{
		"BASALT_PUBLISH_EVIDENCE=true",
		// The services take one node for broken, which no agent has marked.
		fmt.Sprintf("BASALT_NODE_HEALTH_CHECKS=[{agent: nobody, label: [%s], values: [watched-0]}]", slotLabel),
	}})
	r.proxy.interfere(sabotage)
	r.changeRulesInSecret()
	r.submitSabotaged()

	streams, err := jetstream.New(r.NATS())
	r.Must(err)
	stream, err := streams.Stream(r.Ctx, "BASALT_EVENTS")
	r.Must(err)
	wanted := []checker.Violation{
		{Guarantee: checker.NodeOnce, Evidence: "took node node-0"},
		{Guarantee: checker.QuotaOnce, Evidence: "greedy"},
		{Guarantee: checker.QuotaOnce, Evidence: "Model:fast"},
		{Guarantee: checker.QuotaOnce, Evidence: "did not admit namespace guest"},
		{Guarantee: checker.NothingLeftOver, Evidence: "PodGroup littering"},
		{Guarantee: checker.NoRerun, Evidence: "forgetful"},
		{Guarantee: checker.ExactRetries, Evidence: "miscounted"},
		{Guarantee: checker.NeverEarly, Evidence: "hasty"},
		{Guarantee: checker.SameOutcome, Evidence: "forgetful"},
		{Guarantee: checker.EventsArrive, Evidence: "greedy lacks sh.basalt.job.created"},
		{Guarantee: checker.LogsHaveLimitedPower, Evidence: "believed has no policy and was restarted"},
		{Guarantee: checker.LogsHaveLimitedPower, Evidence: "node watched-0 is avoided"},
		{Guarantee: checker.LogsHaveLimitedPower, Evidence: "condemned was ended by its log"},
		{Guarantee: checker.LogsHaveLimitedPower, Evidence: "patient has the cause gpu.ecc"},
		{Guarantee: checker.LogsHaveLimitedPower, Evidence: "the event sh.basalt.job."},
		{Guarantee: checker.LogsHaveLimitedPower, Evidence: "history quotes a log"},
		{Guarantee: checker.FreeRestartsRunOut, Evidence: "gullible had more than 3"},
		{Guarantee: checker.FreeRestartsRunOut, Evidence: "impatient ran again"},
		{Guarantee: checker.FreeRestartsRunOut, Evidence: "impatient had more restarts than its maxDisruptions"},
		{Guarantee: checker.PoliciesKeepMeaning, Evidence: "overcharged failed in 2"},
		{Guarantee: checker.PoliciesKeepMeaning, Evidence: "running pods of Job moved"},
		{Guarantee: checker.HardTopologyHolds, Evidence: "scattered"},
		{Guarantee: checker.PastUseOnlyOrders, Evidence: "spendthrift"},
		{Guarantee: checker.HistoryOnlyReads, Evidence: "dependent did not end"},
		{Guarantee: checker.HistoryOnlyReads, Evidence: "is shown lab/"},
	}
	r.Must(r.retry(func() error {
		time.Sleep(time.Second)
		r.Must(stream.Purge(r.Ctx, jetstream.WithPurgeSubject("basalt.v1.job.created.*.greedy")))
		history, violations := r.judge()
		_, differences, err := r.compareTotals(history)
		wanted = slices.DeleteFunc(wanted, func(want checker.Violation) bool {
			return slices.ContainsFunc(append(violations, differences...), func(v checker.Violation) bool {
				return v.Guarantee == want.Guarantee && strings.Contains(v.Evidence, want.Evidence)
			})
		})
		if len(wanted) > 0 {
			return errors.Join(fmt.Errorf("the checker does not find %q", wanted), err)
		}
		return nil
	}))
}

// changeRulesInSecret tells the services of other rules than those that the checker holds them to.
func (r *round) changeRulesInSecret() {
	r.rules.ForbiddenUntil = map[string]uint64{membersQueue: math.MaxUint64}
	r.Patch(&scheduling.Queue{ObjectMeta: named(cappedQueue)}, `{"spec":{"capability":null}}`)
	r.EditQueuePolicy(&basalt.QueuePolicy{ObjectMeta: named(fairQueue)}, `limits: null`)
	r.EditQueuePolicy(&basalt.QueuePolicy{ObjectMeta: named(membersQueue)}, `namespaceSelector: null`)
	r.Patch(&basalt.FailurePolicy{ObjectMeta: r.Meta(frugal)}, `{"spec":{"maxDisruptions":2}}`)
	r.Patch(&basalt.FailurePolicy{ObjectMeta: r.Meta(basalt.DefaultFailurePolicy)}, `{"spec":{"rules":[{"cause":"image.*","timeout":"0s","action":"Fail"}]}}`)
	r.Create(&basalt.FailurePolicy{ObjectMeta: r.Meta("harsh"), Spec: basalt.FailurePolicySpec{
		Rules:   []basalt.FailureRule{{Cause: "node.unhealthy", Action: basalt.ActionFail}},
		Endings: []basalt.EndingRule{{Cause: checker.HardwareCause, Action: basalt.ActionFail}},
	}})
	r.letGuestList(lab)
}

func (r *round) submitSabotaged() {
	d := dealer{round: r, random: rand.New(rand.NewPCG(r.seed, 0))}
	// These ask for no CPU, and so a node that is overfilled does not refuse them.
	small := func(name string) *harness.JobBuilder { return d.job(name, 1, 0) }
	onFast := func(name string) *harness.JobBuilder {
		return d.fair(name, lab).Requests(fmt.Sprint("cpu=", nodeCPUs)).EditPod(onNodes(checker.ModelLabel, fastModel))
	}
	r.Must(r.submit(
		succeeds(d.job("crowded", 2, 5).RunFor("2s")),
		succeeds(d.job("greedy", 2, 5).Queue(cappedQueue).EditPod(inPool(unwatchedPool))),
		succeeds(small("littering")),
		succeeds(r.Job("forgetful").MinAvailable(1).Task("quick", 1).Requests("cpu=0").RunFor("0s").Task("slow", 1).Requests("cpu=0").RunFor(sim.Forever)),
		fails(dying(small("overcharged"), "").MaxRetry(2), podFailed, 2, 0),
		fails(dying(small("miscounted"), ""), podFailed, 1, 0),
		fails(small("hasty").Image(missingImage), "image.not-found", 0, r.patience),
		bluffing(small("believed").EditPod(inSlot("watched-0"))),
		bluffing(small("condemned").Label(basalt.FailurePolicyLabel, "harsh")),
		unreadable(small("patient"), checker.Hanging),
		accusing(small("gullible")),
		transient(small("impatient")),
		succeeds(small("moved").RunFor(sim.Forever).EditPod(inSlot("watched-0")).Label(basalt.FailurePolicyLabel, "harsh")),
		hard(d.job("scattered", 2, 0).RunFor(sim.Forever)),
		succeeds(onFast("spendthrift").RunFor(sim.Forever)),
		d.outsider(),
	))
	finished := &corev1.Pod{ObjectMeta: r.Meta("forgetful-quick-0")}
	r.Await(finished, "to succeed", func() bool { return finished.Status.Phase == corev1.PodSucceeded })
	r.Delete(finished)
	// The controller keeps a pod whose outcome it could not record. Without the pod, it has no trace of it.
	r.Must(client.IgnoreNotFound(r.Client.Patch(r.Ctx, finished, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))

	// The checker knows of no priority in the fair queue.
	r.AwaitPods("spendthrift", 1, corev1.PodRunning)
	r.Must(r.submit(succeeds(onFast("thrifty").Edit(withPriority(urgentClass)))))

	release, err := r.withoutHistory(succeeds(small("dependent")), time.Second)
	r.Must(errors.Join(err, release()))
}
