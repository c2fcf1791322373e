package checker

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

type spoil = func(*History, *Rules)

func all(steps ...spoil) spoil {
	return func(h *History, r *Rules) {
		for _, step := range steps {
			step(h, r)
		}
	}
}

// marked has an agent mark the node on which every pod runs.
func marked(h *History, _ *Rules) { h.Changes[0].Node.Marked = true }

func TestALogHasLimitedPower(t *testing.T) {
	noPolicy := func(h *History, _ *Rules) { h.Changes[12].Job.HasPolicies = false }
	avoided := func(more ...NodeFailure) spoil {
		return again(14, func(c *Change) { c.Phase, c.Node.Failures = "Avoided", more })
	}
	expect(t, map[string]spoiling{
		"it restarts a job with no policy": {noPolicy, LogsHaveLimitedPower},
		"an agent confirms it":             {all(noPolicy, marked), ""},
		"it ends a job": {func(h *History, r *Rules) {
			h.Changes[12].Reason, r.Promises[1].Reason = HardwareCause, ""
		}, LogsHaveLimitedPower},
		"it is waited for":              {func(_ *History, r *Rules) { r.Promises[1].Logs = Hanging }, LogsHaveLimitedPower},
		"it closes a node":              {avoided(NodeFailure{"Log", "lab"}), LogsHaveLimitedPower},
		"a report that no agent made":   {avoided(NodeFailure{"Report", ""}), LogsHaveLimitedPower},
		"an agent closes the node":      {all(avoided(), marked), ""},
		"its kubelet closes the node":   {avoided(NodeFailure{"Kubelet", "lab"}), ""},
		"two namespaces close the node": {avoided(NodeFailure{"Log", "guest"}), ""},
		"it is in a node's record":      {again(14, func(c *Change) { c.QuotesLog = true }), LogsHaveLimitedPower},
		"it is on the bus":              {func(h *History, _ *Rules) { h.Events = append(h.Events, Event{QuotesLog: true}) }, LogsHaveLimitedPower},
	})
}

func TestFreeRestartsRunOut(t *testing.T) {
	free := func(count int, cause string) spoil {
		return func(h *History, _ *Rules) {
			h.Changes[12].Job.Attempts = nil
			for i := range count {
				h.Changes[12].Job.Attempts = append(h.Changes[12].Job.Attempts, Attempt{
					Number: i + 1, Reason: "container.failed", Action: "RestartJob", Charge: "Disruption", Diagnosis: Diagnosis{Cause: cause, Pod: "bad-0", Node: "n"},
				})
			}
		}
	}
	oneFree := func(_ *History, r *Rules) { r.Promises[1].FreeRestarts, r.Promises[1].MaxDisruptions = 1, 1 }
	// run adds a run in which the pod fails.
	run := func(name string) spoil { return again(11, func(c *Change) { c.UID, c.Pod.Run = name, name }) }
	// paused has the pod end so long before the next is seen, at second 15.
	paused := func(pause time.Duration) spoil {
		return all(run("2"), oneFree, free(1, TransientCause), func(h *History, _ *Rules) { h.Changes[11].Pod.FinishedAt = time.Unix(15, 0).Add(-pause) })
	}
	expect(t, map[string]spoiling{
		"three unconfirmed":     {free(3, HardwareCause), ""},
		"four unconfirmed":      {free(4, HardwareCause), FreeRestartsRunOut},
		"four confirmed":        {all(free(4, HardwareCause), marked), ""},
		"all of maxDisruptions": {all(oneFree, free(1, HardwareCause), run("2")), ""},
		"past maxDisruptions":   {all(oneFree, free(2, HardwareCause)), FreeRestartsRunOut},
		"a run that none paid":  {all(oneFree, run("2"), run("3")), FreeRestartsRunOut},
		"a wait of 30 s":        {paused(30 * time.Second), ""},
		"a wait of 29 s":        {paused(29 * time.Second), FreeRestartsRunOut},
	})
}

func TestAPolicyKeepsItsMeaning(t *testing.T) {
	unhealthy := func(action string) spoil {
		return func(h *History, _ *Rules) { h.Changes[2].Job.Incidents = []Incident{{"node.unhealthy", action}} }
	}
	expect(t, map[string]spoiling{
		"running pods are left alone":  {unhealthy("Wait"), ""},
		"running pods have a deadline": {unhealthy("Fail"), PoliciesKeepMeaning},
		"running pods were moved":      {func(h *History, _ *Rules) { h.Changes[8].Job.Attempts = []Attempt{{Reason: "node.unhealthy"}} }, PoliciesKeepMeaning},
		"a rule took a pod that ended": {func(h *History, _ *Rules) { h.Changes[11] = h.Changes[10] }, PoliciesKeepMeaning},
	})
}

func TestAHardTopologyHolds(t *testing.T) {
	scattered := func(h *History, _ *Rules) { h.Changes[5].Pod.Node, h.Changes[7].Pod.Node = "m", "m" }
	waiting := func(reason string) spoil {
		return all(again(2, func(c *Change) { c.Name, c.UID, c.Reason = "wide", "wide", reason }), func(_ *History, r *Rules) {
			r.Promises = append(r.Promises, Promise{Kind: KindJob, Name: "wide", WaitsWith: "NeverFits"})
		})
	}
	expect(t, map[string]spoiling{
		"two racks":                  {scattered, HardTopologyHolds},
		"two racks, and no topology": {all(scattered, func(_ *History, r *Rules) { r.Promises[0].OneRack = false }), ""},
		"the first rack is left":     {all(scattered, func(h *History, _ *Rules) { h.Changes[4].Pod.Disrupted = true }), ""},
		"no rack":                    {func(h *History, _ *Rules) { h.Changes[0].Node.Rack = "" }, HardTopologyHolds},
		"it waits and says so":       {waiting("NeverFits"), ""},
		"it does not say so":         {waiting("NotEnoughResources"), HardTopologyHolds},
		"it does not wait":           {all(waiting("NeverFits"), again(6, func(c *Change) { c.UID, c.Pod.Job = "w", "wide" })), HardTopologyHolds},
	})
}

func TestPastUseEvictsNothing(t *testing.T) {
	preempted := func(h *History, _ *Rules) { h.Changes[6].Pod.Preempted = true }
	expect(t, map[string]spoiling{
		"among equals":     {preempted, PastUseOnlyOrders},
		"in another queue": {all(preempted, func(_ *History, r *Rules) { r.FairQueue = "other" }), ""},
	})
}

func TestHistoryOnlyReads(t *testing.T) {
	downUntil := func(second int64) spoil {
		return func(_ *History, r *Rules) { r.HistoryOutages = []Outage{{"good", time.Unix(second, 0)}} }
	}
	expect(t, map[string]spoiling{
		"a job ends without it": {downUntil(8), ""},
		"a job waits for it":    {downUntil(7), HistoryOnlyReads},
	})
	list := func(namespaces ...string) (totals Totals) {
		for _, namespace := range namespaces {
			totals.Items = append(totals.Items, RecordedJob{Namespace: namespace, UID: namespace})
		}
		report := fmt.Appendf(nil, `{"rows":[{"phases":{"":%d}}]}`, len(namespaces))
		summed, err := ReadTotals([]byte("{}"), report)
		if totals.Rows = summed.Rows; err != nil {
			t.Fatal(err)
		}
		return totals
	}
	for name, c := range map[string]struct {
		view       Totals
		violations int
	}{"their own": {list("guest"), 0}, "another's": {list("guest", "lab"), 1}, "nothing": {list(), 1}} {
		found := CheckView(c.view, list("guest", "lab"), "guest")
		if len(found) != c.violations || slices.ContainsFunc(found, func(v Violation) bool { return v.Guarantee != HistoryOnlyReads }) {
			t.Errorf("a user who is shown %s: got %v", name, found)
		}
	}
}

func TestARoundThatExercisesLittleIsFoundOut(t *testing.T) {
	history, rules := sound()
	number(history)
	want := slices.DeleteFunc(Features(), func(f Feature) bool { return f == AccusedNode || f == HardGang })
	if missing := Cover(history, rules).Missing(); !slices.Equal(missing, want) {
		t.Errorf("got %q, want %q", missing, want)
	}
}
