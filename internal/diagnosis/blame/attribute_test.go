package blame

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/diagnosis/ending"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

const (
	ecc      = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
	bug      = "KeyError: 'lr'\n"
	vague    = "RuntimeError: the schedule is exhausted\n"
	timeout  = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
	reset    = "ConnectionResetError: [Errno 104] Connection reset by peer\n"
	training = "step 1 loss 3\nstep 2 loss 2\nstep 3 loss 2\nstep 4 loss 1\n"
)

func closedBy(rank int) string {
	return fmt.Sprintf("RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.%d]:5004\n", rank)
}

func mpiAbort(rank int, where string) string {
	return fmt.Sprintf("MPI_ABORT was invoked on rank %d in communicator MPI_COMM_WORLD\n%s", rank, where)
}

func exits(second int64, code int32, log string) Member {
	return Member{FinishedAt: time.Unix(1000+second, 0), ExitCode: code, Log: log, LogRead: true}
}

func runs(log string) Member { return Member{Running: true, Log: log, LogRead: true} }

func (m Member) unread() Member {
	m.Log, m.LogRead = "", false
	return m
}

func (m Member) by(cause diagnosis.Cause) Member {
	m.Cause = cause
	return m
}

func (m Member) sick() Member {
	m.Health = &HealthReport{Cause: "node.unhealthy", Message: "GpuMemWatch is true"}
	return m
}

func (m Member) with(edit func(*Member)) Member {
	edit(&m)
	return m
}

// gangOf puts the pod p0 on the node n0, p1 on n1, and so on.
func gangOf(members ...Member) []Member {
	for i := range members {
		m := &members[i]
		m.Pod, m.Node, m.Rank, m.Addresses = fmt.Sprint("p", i), fmt.Sprint("n", i), i, []string{fmt.Sprint("10.0.0.", i)}
	}
	return members
}

func summary(r Result) string {
	d := r.Diagnosis
	text := fmt.Sprintf("%s@%s %s %s victims=%d by %s", d.Pod, d.Node, d.Cause, d.Blame, d.Victims, r.Source)
	for i, set := range []bool{d.Confirmed, r.Disruption, r.OnlyVictims, len(r.ReadNext) > 0} {
		if set {
			text += []string{" confirmed", " disruption", " only-victims", " read " + strings.Join(r.ReadNext, ",")}[i]
		}
	}
	return text
}

func TestAttribute(t *testing.T) {
	twoGPUs := func(m *Member) { m.Processes = 2 }
	marked := func(m *Member) { m.Maintenance = true }
	for _, c := range []struct {
		name    string
		members []Member
		want    string
	}{
		{"the culprit ends last", gangOf(exits(0, 1, closedBy(2)), exits(0, 134, timeout), exits(9, 1, ecc)), "p2@n2 gpu.ecc hardware victims=2 by log"},
		{"time breaks a tie", gangOf(exits(1, 1, bug), exits(0, 1, bug)), "p1@n1 code.exception workload victims=0 by log"},
		{"a killed rank says nothing", gangOf(exits(0, 1, timeout), exits(1, 137, training)), "p1@n1 signal.killed unknown victims=1 by kubernetes"},
		{"a sudden death explains a reset", gangOf(exits(0, 1, reset), exits(1, 139, training)), "p1@n1 signal.crashed unknown victims=1 by kubernetes"},
		{"a bug outweighs a reset", gangOf(exits(0, 1, reset), exits(1, 1, bug)), "p1@n1 code.exception workload victims=1 by log"},
		{"a connection to a member is no service", gangOf(exits(0, 1, "ConnectTimeout: host='p1.job.ns.svc' connect timed out"), runs(""), runs("")),
			"p1@n1 process.hung unknown victims=1 by log only-victims"},
		{"without logs the first to end is named", gangOf(exits(1, 1, "").unread(), exits(0, 1, "").unread()),
			"p1@n1 container.failed unknown victims=0 by kubernetes read p1,p0"},
		{"a termination message stands in for the log", gangOf(exits(0, 1, "").unread(), exits(1, 1, "").unread().with(func(m *Member) { m.Message = bug })),
			"p1@n1 code.exception workload victims=1 by log"},

		{"a running peer has the error", gangOf(exits(0, 1, timeout), runs(training), runs(ecc)), "p2@n2 gpu.ecc hardware victims=1 by log"},
		{"a running peer's old error", gangOf(exits(0, 1, timeout), runs(training), runs(ecc+training)), "p0@n0 peer.timeout victim victims=0 by log only-victims"},
		{"a running peer's error does not excuse a bug", gangOf(exits(0, 1, bug), runs(ecc)), "p0@n0 code.exception workload victims=0 by log"},
		{"the only rank that does not complain", gangOf(exits(0, 1, timeout), runs(training), runs(timeout), exits(1, 1, closedBy(0))),
			"p1@n1 process.hung unknown victims=2 by log only-victims"},
		{"the rank that victims name", gangOf(exits(0, 1, closedBy(3)), runs("").unread(), runs("").unread(), runs("").unread()),
			"p3@n3 process.hung unknown victims=1 by log only-victims read p3,p1,p2"},
		{"a rank that left early", gangOf(exits(1, 1, closedBy(1)), exits(0, 0, training)), "p1@n1 process.left-early unknown victims=1 by log only-victims"},
		{"a task that had finished is not suspected", gangOf(exits(0, 0, ""), exits(1, 1, timeout)), "p1@n1 peer.timeout victim victims=0 by log only-victims"},
		{"the rare state is read first", gangOf(exits(0, 1, timeout), exits(1, 1, "").unread(), exits(1, 1, "").unread(), runs("").unread()),
			"p3@n3 process.hung unknown victims=3 by log only-victims read p3,p1,p2"},

		{"mpirun names a host", gangOf(exits(0, 1, ecc+mpiAbort(0, "mpirun has exited due to process rank 0 with PID 0 on node p2.job calling")), runs(""), runs("")),
			"p2@n2 gpu.ecc hardware victims=1 by log"},
		{"mpirun names a host on its next line", gangOf(exits(0, 1, bug+"mpirun has exited due to process rank 9 with PID 0 on\nnode p1 exiting improperly."), runs(""), runs("")),
			"p1@n1 code.exception workload victims=1 by log"},
		{"mpirun names a rank", gangOf(exits(0, 1, bug+mpiAbort(1, "")), runs("").with(twoGPUs), runs("").with(twoGPUs)), "p1@n1 code.exception workload victims=1 by log"},
		{"mpirun's rank is killed", gangOf(exits(0, 137, "prterun noticed that process rank 1 with PID 9 on node p2 exited on\nsignal 9 (Killed)."), runs(""), runs("")),
			"p2@n2 signal.killed unknown victims=1 by log"},
		{"an MPI victim aborts first", gangOf(exits(0, 1, "[p1:00000] *** An error occurred in Socket closed\n"+
			"prterun has exited due to process rank 0 with PID 0 on node p1 calling\n"), runs(""), runs(""), runs("")), "p1@n1 peer.closed victim victims=0 by log only-victims"},
		{"and mpirun notices the death after it", gangOf(exits(0, 1, "[p1:00000] *** An error occurred in Socket closed\n"+mpiAbort(0, "")+
			"prterun noticed that process rank 2 with PID 9 on node p3 exited on\nsignal 9 (Killed)."), runs(""), runs(""), runs("")), "p3@n3 signal.killed unknown victims=1 by log"},
		{"an MPI rank waits for another", gangOf(exits(0, 1, "TimeoutError: timed out waiting for rank 2\n"+mpiAbort(0, "")), runs(""), runs(""), runs("")),
			"p3@n3 process.hung unknown victims=1 by log only-victims"},
		{"mpirun loses a daemon", gangOf(exits(0, 1, "PRTE has lost communication with a remote daemon.\n  HNP daemon   : [a@0,0] on node p0\n  Remote daemon: [a@0,2] on node p2\n"), runs(""), runs("")),
			"p2@n2 process.hung unknown victims=1 by log only-victims"},
		{"the launcher's node is not blamed for a stranger", gangOf(exits(0, 1, ecc+mpiAbort(7, "")), runs("")), "p0@ gpu.ecc hardware victims=0 by log"},

		{"an eviction explains exits", gangOf(exits(0, 1, reset), exits(5, 143, "").by(diagnosis.PodEvicted)), "p1@n1 pod.evicted transient victims=1 by kubernetes disruption"},
		{"a lost node explains exits", gangOf(exits(0, 1, timeout), runs("").unread().by(diagnosis.NodeLost)), "p1@n1 node.lost hardware victims=1 by kubernetes disruption"},
		{"an OOM kill explains exits", gangOf(exits(0, 1, closedBy(1)), exits(1, 137, ecc).by(diagnosis.LimitOOMKilled)), "p1@n1 host.out-of-memory resources victims=1 by kubernetes"},
		{"a later eviction does not excuse a bug", gangOf(exits(0, 1, bug), exits(5, 143, "").by(diagnosis.PodEvicted)), "p0@n0 code.exception workload victims=0 by log"},

		{"a node confirms hardware", gangOf(exits(0, 1, ecc), exits(1, 1, ecc).sick()), "p1@n1 gpu.ecc hardware victims=0 by log confirmed"},
		{"even before the pod ends", gangOf(exits(0, 1, timeout), runs(ecc).sick()), "p1@n1 gpu.ecc hardware victims=1 by log confirmed"},
		{"a node explains a victim", gangOf(exits(0, 1, timeout), exits(1, 1, timeout).sick()), "p1@n1 node.unhealthy hardware victims=1 by kubernetes confirmed"},
		{"a node explains a hang", gangOf(exits(0, 1, timeout), runs(""), runs("").sick()), "p2@n2 node.unhealthy hardware victims=1 by kubernetes confirmed"},
		{"a node does not excuse a bug", gangOf(exits(0, 1, bug).sick()), "p0@n0 code.exception workload victims=0 by log"},
		{"nor an error elsewhere", gangOf(exits(0, 1, timeout).sick(), exits(1, 1, vague)), "p1@n1 code.exception workload victims=1 by log"},
		{"maintenance explains an exit", gangOf(exits(0, 1, timeout), exits(1, 143, training).with(marked)), "p1@n1 node.maintenance transient victims=1 by kubernetes disruption"},
		{"but no bug", gangOf(exits(0, 1, bug).with(marked)), "p0@n0 code.exception workload victims=0 by log"},
		{"nor a bug elsewhere", gangOf(exits(0, 1, timeout).with(marked), exits(1, 1, bug)), "p1@n1 code.exception workload victims=1 by log"},
		{"every rank reports the fault", gangOf(exits(0, 1, ecc), exits(0, 1, ecc)), "p0@ gpu.ecc hardware victims=0 by log"},
		{"some ranks report the fault", gangOf(exits(0, 1, ecc), exits(0, 1, ecc), runs(training)), "p0@n0 gpu.ecc hardware victims=0 by log"},
		{"one log cannot tell whether all do", gangOf(exits(0, 1, ecc), exits(0, 1, "").unread()), "p0@n0 gpu.ecc hardware victims=1 by log read p1"},
		{"nothing failed", gangOf(exits(0, 0, bug), runs(ecc)), "@   victims=0 by "},
	} {
		if got := summary(Attribute(c.members, nil)); got != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestAttributeStall(t *testing.T) {
	for want, members := range map[string][]Member{
		"p1@n1 gpu.ecc hardware victims=0 by log":        gangOf(runs(timeout), runs(ecc), runs(training)),
		"p2@n2 process.hung unknown victims=0 by log":    gangOf(runs(timeout), runs(timeout), runs(training)),
		"@   victims=0 by ":                              gangOf(runs(training), runs(ecc+training)),
		"@   victims=0 by  read p1":                      gangOf(runs(training), runs("").unread()),
		"p0@n0 code.exception workload victims=0 by log": gangOf(runs(bug), runs("").sick()),
	} {
		if got := summary(AttributeStall(members, nil)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestASignatureDecidesWithItsMendAndTheExitCode(t *testing.T) {
	signatures, err := ending.Compile([]basalt.Signature{{Cause: "data.bad-shard", Blame: basalt.BlameWorkload, Log: "bad shard", Mend: "Rebuild it."}})
	if err != nil {
		t.Fatal(err)
	}
	got := Attribute(gangOf(exits(0, 1, ecc), exits(1, 42, "bad shard 7, token=abc")), signatures)
	want := Result{ExitCode: new(int32(42)), Source: SourceSignature, Diagnosis: basalt.Diagnosis{
		Cause: "data.bad-shard", Blame: basalt.BlameWorkload, Pod: "p1", Node: "n1", Evidence: "bad shard 7, token=***", Mend: "Rebuild it.",
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func anyGang(logs []string, causes []diagnosis.Cause) *rapid.Generator[[]Member] {
	member := rapid.Custom(func(t *rapid.T) Member {
		m := exits(rapid.Int64Range(0, 2).Draw(t, "second"), rapid.SampledFrom([]int32{0, 1, 1, 134, 137, 143}).Draw(t, "code"), rapid.SampledFrom(logs).Draw(t, "log"))
		m.Running, m.Cause = rapid.Bool().Draw(t, "running"), rapid.SampledFrom(causes).Draw(t, "cause")
		switch rapid.IntRange(0, 5).Draw(t, "state") {
		case 0:
			return m.unread()
		case 1:
			return m.sick()
		}
		return m
	})
	return rapid.Map(rapid.SliceOfN(member, 1, 6), func(members []Member) []Member { return gangOf(members...) })
}

func TestTheOrderOfMembersDoesNotMatter(t *testing.T) {
	logs := []string{ecc, bug, vague, timeout, reset, training, closedBy(0), closedBy(1), closedBy(2), ecc + mpiAbort(1, "")}
	rapid.Check(t, func(t *rapid.T) {
		members := anyGang(logs, []diagnosis.Cause{"", "", "", "", diagnosis.PodEvicted, diagnosis.LimitOOMKilled}).Draw(t, "gang")
		before := slices.Clone(members)
		got, again := Attribute(members, nil), Attribute(rapid.Permutation(members).Draw(t, "order"), nil)
		if !reflect.DeepEqual(got, again) || !reflect.DeepEqual(members, before) {
			t.Fatalf("got %s, and then %s", summary(got), summary(again))
		}
		if int(got.Diagnosis.Victims) >= len(members) {
			t.Fatalf("%s has more victims than peers", summary(got))
		}
	})
}

func TestAPodThatDiesOfABugEarnsNoFreeRetry(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		peers := anyGang([]string{timeout, reset, training, closedBy(0), ecc + training}, []diagnosis.Cause{""}).Draw(t, "peers")
		culprit := exits(9, 1, rapid.SampledFrom([]string{bug, vague}).Draw(t, "error"))
		if got := Attribute(gangOf(append(peers, culprit)...), nil); got.Diagnosis.Blame != basalt.BlameWorkload {
			t.Fatal(summary(got))
		}
	})
}

func TestTheLastOfALargeGangToEndIsReadFirst(t *testing.T) {
	members := make([]Member, 64)
	for i := range members {
		members[i] = exits(int64(1+i%5), 1, "").unread()
	}
	members[50] = exits(9, 1, "").unread()
	gangOf(members...)
	if got, want := Attribute(members, nil).ReadNext[:2], []string{members[50].Pod, members[0].Pod}; got[0] != want[0] || got[1] != want[1] {
		t.Errorf("it reads %v first, want the last and the first to end: %v", got, want)
	}
}

func BenchmarkAttribute(b *testing.B) {
	members := make([]Member, 10_000)
	for i := range members {
		if members[i] = exits(int64(i%7), 1, closedBy(i+1)); i >= MaxReadNext {
			members[i] = members[i].unread()
		}
	}
	gangOf(members...)
	for b.Loop() {
		Attribute(members, nil)
	}
}
