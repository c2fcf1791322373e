// Package chaos runs a seeded mix of workloads on a sandbox while it injects faults, and has package checker judge the result.
//
//	CHAOS_SEED=1 CHAOS_JOBS=60 CHAOS_FAULTS=22 go test ./test/chaos
//
// CHAOS_MINUTES ends the faults and the submissions early. The seed fixes the workloads and the order of the faults.
// What they meet depends on timing too.
package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/test/chaos/checker"
)

const (
	faultInterval = 2 * time.Second
	// backlog is how much unfinished work there may be, in a cluster of size 1, before the round waits for the services to catch up.
	// With much more, the faults would be over before most of the work had begun.
	backlog = 40
	// The cluster grows by one for so many jobs, until it could run more than the services can start.
	jobsPerSize, maxSize = 250, 5
	// maxRepeats is how often a round may go on, with every workload and fault once more, because its faults kept a feature from showing.
	maxRepeats = 2
)

func setting(t *testing.T, name string, fallback int) int {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < 1 {
		t.Fatalf("%s is %q: give a whole number, 1 or more", name, text)
	}
	return value
}

func TestGuaranteesHoldUnderFaults(t *testing.T) {
	seed, jobs := uint64(setting(t, "CHAOS_SEED", 1)), setting(t, "CHAOS_JOBS", 60)
	random := rand.New(rand.NewPCG(seed, 0))
	r := newRound(t, options{seed: seed, replicas: 2, size: min(1+jobs/jobsPerSize, maxSize)})
	t.Logf("the logs are in %s", r.Dir.Path("logs"))
	r.Must(r.fillCluster("before"))
	goroutines := r.goroutines()

	began, budget := time.Now(), time.Duration(setting(t, "CHAOS_MINUTES", 24*60))*time.Minute
	release := r.submitWaitingWork(dealer{round: r, random: random})
	r.run(r.mix(jobs, random), r.schedule(setting(t, "CHAOS_FAULTS", len(r.faults())), random), random, began.Add(budget))
	release()
	// Whatever has not settled is for the checker to name.
	settled := r.settle() == nil
	for repeats := 0; settled && !t.Failed() && repeats < maxRepeats && len(r.unexercised()) > 0; repeats++ {
		t.Logf("going on, as the round has had no %q", r.unexercised())
		r.run(r.mix(1, random), r.schedule(len(r.faults()), random), random, time.Now().Add(budget))
		settled = r.settle() == nil
	}

	var found result
	found.history, found.violations = r.judge()
	compared, differences := r.judgeTotals(found.history)
	found.compared, found.violations, found.took = compared, append(found.violations, differences...), time.Since(began)
	r.summarize(found)
	for _, violation := range found.violations {
		t.Errorf("%s: %s", violation.Guarantee, violation.Evidence)
	}
	for _, missing := range r.unexercised() {
		t.Errorf("the round has had no %s", missing)
	}
	if compared.Exact == 0 {
		t.Error("no job's usage could be compared with history's to the second")
	}
	if settled {
		r.Must(r.fillCluster("after"))
		r.checkGoroutines(goroutines)
	}
}

// run spreads the workloads between the faults, and returns when every fault has ended.
func (r *round) run(workloads []workload, faults []fault, random *rand.Rand, deadline time.Time) {
	faulting := &injector{round: r, targets: map[string]*sync.Mutex{}}
	defer faulting.running.Wait()
	for i, f := range faults {
		next, upTo := time.After(faultInterval), (i+1)*len(workloads)/len(faults)
		err := r.submit(workloads[i*len(workloads)/len(faults) : upTo]...)
		if <-next; err == nil {
			faulting.start(f, random.Uint64())
			err = r.retry(r.catchUp)
		}
		if err != nil {
			r.T.Errorf("stopping after %d faults: %v", i, err)
		}
		if (i+1)%20 == 0 {
			r.T.Logf("%s: %d of %d faults and %d of %d workloads, of which %d are unfinished",
				time.Now().Format(time.TimeOnly), i+1, len(faults), upTo, len(workloads), r.recorder.Unfinished())
		}
		if err != nil || time.Now().After(deadline) || r.uninterrupted.Err() != nil {
			return
		}
	}
}

func (r *round) catchUp() error {
	if count := r.recorder.Unfinished(); count > backlog*r.size {
		return fmt.Errorf("%d workloads are unfinished", count)
	}
	return nil
}

// submitWaitingWork submits what must wait through every fault. Releasing it admits the outsider, and deletes the rest.
func (r *round) submitWaitingWork(d dealer) (release func()) {
	unplaceable := d.unplaceable()
	r.Must(r.submit(append(unplaceable, d.outsider())...))
	// If they never say why they wait, the checker and the coverage find that.
	_ = r.retry(func() error {
		silent := func(w workload) bool {
			return r.recorder.Workload(w.promise.Kind, w.promise.Name).Reason != w.promise.WaitsWith
		}
		forbidden := r.recorder.Live(checker.KindGroup, func(group checker.Change) bool { return group.Reason == "QueueForbidden" })
		if slices.ContainsFunc(unplaceable, silent) || len(forbidden) == 0 {
			return errors.New("not all say why they wait")
		}
		return nil
	})
	return func() {
		namespace := &corev1.Namespace{ObjectMeta: named(guest)}
		admit := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, memberLabel))
		r.Must(r.retry(func() error { return r.Client.Patch(r.Ctx, namespace, admit) }))
		version, err := strconv.ParseUint(namespace.ResourceVersion, 10, 64)
		r.Must(err)
		r.rules.ForbiddenUntil = map[string]uint64{membersQueue: version}
		for _, w := range unplaceable {
			r.Must(r.remove(w.objects[0]))
		}
	}
}

// unexercised returns what the round has yet to bring about.
func (r *round) unexercised() (missing []string) {
	for _, feature := range checker.Cover(r.recorder.History(), r.rules).Missing() {
		missing = append(missing, string(feature))
	}
	for _, f := range r.faults() {
		if r.injected[f.name] == 0 {
			missing = append(missing, "fault: "+f.name)
		}
	}
	if r.balancer.served[0].Load() == 0 || r.balancer.served[1].Load() == 0 {
		missing = append(missing, "calls to both admission replicas")
	}
	return missing
}

// fillCluster runs a gang that needs every CPU, and so shows that nothing holds any.
// Each pod selects its node, as it would not be given one that is avoided.
func (r *round) fillCluster(name string) error {
	builder := r.Job(name)
	for slot := range r.slots {
		builder.Task(slot, 1).Requests(fmt.Sprint("cpu=", nodeCPUs)).RunFor("0s").EditPod(inSlot(slot))
	}
	if err := r.submit(succeeds(builder)); err != nil {
		return err
	}
	return r.retry(func() error {
		if r.recorder.Workload(checker.KindJob, name).Phase != "Completed" {
			return r.stillWaiting(name, "complete")
		}
		return nil
	})
}

// goroutines returns, for each service, the count of the replica that has most.
func (r *round) goroutines() map[string]float64 {
	counts := map[string]float64{}
	for _, service := range deploy.AllServices() {
		for _, process := range r.processes(service) {
			r.Must(r.retry(func() error {
				count, err := r.metric(process, "go_goroutines")
				counts[service] = max(counts[service], count)
				return err
			}))
		}
	}
	return counts
}

func (r *round) checkGoroutines(before map[string]float64) {
	// Connections and timers come and go.
	const slack = 40
	var after map[string]float64
	r.Must(r.retryFor(r.patience/3, func() error {
		after = r.goroutines()
		for service, count := range after {
			if count > before[service]+slack {
				return fmt.Errorf("%s: %s had %.0f goroutines and now has %.0f", checker.NothingLeftOver, service, before[service], count)
			}
		}
		return nil
	}))
	r.T.Logf("goroutines before: %v, after: %v", before, after)
}
