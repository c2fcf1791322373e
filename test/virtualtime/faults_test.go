package virtualtime_test

import (
	"compress/gzip"
	"encoding/json"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// symptom is the way in which a fault shows.
type symptom string

const (
	markThenCrash symptom = "an agent marks the node, and processes crash with no message"
	logThenMark   symptom = "processes log an ECC error, and an agent marks the node later"
	onlyLog       symptom = "processes log an ECC error, and nothing marks the node"
	linkDown      symptom = "an agent marks the node, a rank hangs, and its peers time out"
	nodeDies      symptom = "the node dies"
)

func symptoms() []symptom { return []symptom{markThenCrash, logThenMark, onlyLog, linkDown, nodeDies} }

func (s symptom) mark(since metav1.Time) corev1.NodeCondition {
	if s == linkDown {
		return corev1.NodeCondition{Type: "IBLinkFlapping", Status: corev1.ConditionTrue, LastTransitionTime: since}
	}
	return corev1.NodeCondition{Type: "GpuMemWatch", Status: corev1.ConditionTrue, Reason: "GpuMemWatchIsNotHealthy", LastTransitionTime: since}
}

const (
	// warmUp is how long a new process runs on a broken node before it meets the fault.
	warmUp = 30 * time.Second
	// agentLag is the longest that a health agent takes to notice a fault.
	agentLag = 2 * time.Minute
	// markLingers is how long after it has cleared a mark still explains a failure; see docs/nodes.md.
	markLingers = 10 * time.Minute
	// collectiveTimeout is PyTorch's default for NCCL.
	collectiveTimeout = 10 * time.Minute
)

type fault struct {
	node          int
	start, length time.Duration
	symptom       symptom
}

type activeFault struct {
	fault
	// noticed is zero until the node's object shows the fault.
	noticed  time.Time
	repaired bool
}

func (w *world) breakNode(n *node, f *activeFault) {
	n.faults = append(n.faults, f)
	unlessRepaired := func(wait time.Duration, do func()) {
		w.after(wait, func() {
			if !f.repaired {
				do()
			}
		})
	}
	began := w.now
	notice := func() {
		f.noticed = w.now
		if until := began.Add(f.length + markLingers); f.symptom != nodeDies && until.After(n.markCounts) {
			n.markCounts = until
		}
		w.publishNode(n)
	}
	switch f.symptom {
	case markThenCrash, linkDown:
		notice()
	case logThenMark:
		unlessRepaired(w.between(0, agentLag), notice)
	case nodeDies:
		unlessRepaired(lostAfter, notice)
		unlessRepaired(lostAfter+evictAfter, func() { w.evictAll(n) })
	}
	for _, p := range n.pods {
		w.strike(p, f)
	}
	w.after(f.length, func() {
		f.repaired, n.faults = true, slices.DeleteFunc(n.faults, func(other *activeFault) bool { return other == f })
		if w.publishNode(n); f.symptom == nodeDies && !n.dead() {
			w.reboot(n)
		}
	})
}

// evictAll spares no pod, not even one that has succeeded.
func (w *world) evictAll(n *node) {
	for _, p := range slices.Clone(n.pods) {
		if p.object.Status.Phase == corev1.PodPending {
			w.ledger.hardwareFailed(p.job.object.Name, string(nodeDies), true)
		}
		w.disrupt(p, "DeletionByTaintManager")
	}
}

// strike has a process meet a fault of its node.
func (w *world) strike(p *pod, f *activeFault) {
	needsNoLink := f.symptom == linkDown && p.program().size == 1
	if p.working() && !needsNoLink {
		w.ledger.hardwareFailed(p.job.object.Name, string(f.symptom), f.symptom == nodeDies || !f.noticed.IsZero())
		switch f.symptom {
		case markThenCrash:
			w.crash(p, ending{code: 139, reason: "Error"})
		case logThenMark, onlyLog:
			w.crash(p, ending{code: 1, reason: "Error", log: eccLog})
		case linkDown:
			w.interrupt(p, collectiveTimeout, peerTimedOut)
		case nodeDies:
			// The peers' network cards give up within a minute, or else their watchdogs do.
			if w.random.IntN(2) == 0 {
				w.interrupt(p, w.between(0, time.Minute), peerClosed)
			} else {
				w.interrupt(p, collectiveTimeout, peerTimedOut)
			}
		}
	}
	if f.symptom == nodeDies && p.alive {
		w.kill(p, false)
	}
}

// madeUpFaults last from seconds to days, with every symptom in turn.
func madeUpFaults(s scenario, count int) (faults []fault) {
	random, lengths := rand.New(rand.NewPCG(s.seed, 1)), []time.Duration{time.Minute, 20 * time.Minute, 4 * time.Hour, 2 * day}
	upTo := func(most time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(most))).Truncate(time.Second)
	}
	for i := range count {
		faults = append(faults, fault{random.IntN(s.nodes), upTo(s.length), upTo(lengths[random.IntN(len(lengths))]), symptoms()[i%len(symptoms())]})
	}
	return faults
}

// traceEvent is the start or the end of a fault in InfiniteHBD-Trace (Shou et al., SIGCOMM 2025).
type traceEvent struct {
	Node  string                       `json:"node_id"`
	Day   float64                      `json:"event_time"`
	Type  string                       `json:"event_type"`
	Fault struct{ Class, Desc string } `json:"fault_type"`
}

// symptoms returns those that the class of the fault allows. The trace does not say how a fault showed.
func (e traceEvent) symptoms() []symptom {
	switch e.Fault.Class {
	case "GPU":
		return []symptom{markThenCrash, logThenMark, onlyLog}
	case "NIC", "Parameter Plane Cable":
		return []symptom{linkDown}
	case "Power Supply", "Motherboard", "CPU", "System Crash", "Operating System":
		return []symptom{nodeDies}
	}
	return symptoms()
}

// readFaults deals the trace's servers out among the nodes, since it lists only those that failed.
func readFaults(tb testing.TB, s scenario, file string) (faults []fault) {
	must := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	zipped, err := os.Open(file)
	must(err)
	defer func() { must(zipped.Close()) }()
	text, err := gzip.NewReader(zipped)
	must(err)
	var events []traceEvent
	must(json.NewDecoder(text).Decode(&events))

	random := rand.New(rand.NewPCG(s.seed, 1))
	unused, nodeOf := random.Perm(s.nodes), map[string]int{}
	timeOf := func(e traceEvent) time.Duration { return time.Duration(e.Day * float64(day)).Truncate(time.Second) }
	for i, start := range events {
		if start.Type != "fault_start" {
			continue
		}
		if _, known := nodeOf[start.Node]; !known {
			nodeOf[start.Node], unused = unused[0], unused[1:]
		}
		// Faults of one server can overlap.
		end := slices.IndexFunc(events[i:], func(e traceEvent) bool {
			return e.Type == "fault_end" && e.Node == start.Node && e.Fault == start.Fault
		})
		if end < 0 {
			tb.Fatalf("the fault of %s on day %v never ends", start.Node, start.Day)
		}
		allowed := start.symptoms()
		faults = append(faults, fault{nodeOf[start.Node], timeOf(start), timeOf(events[i+end]) - timeOf(start), allowed[random.IntN(len(allowed))]})
	}
	return faults
}
