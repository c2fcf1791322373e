package checker

import (
	"slices"
	"testing"
	"time"
)

// sound is a round without violations: on a node of 2 CPUs, a gang of two succeeds, and then a job fails twice.
// The change with index i is seen at second i.
func sound() (History, Rules) {
	pod := func(name, uid, job, run, node, phase string) Change {
		return Change{Kind: KindPod, Name: name, UID: uid, Phase: phase, MilliCPU: 1000, Pod: Pod{Job: job, Run: run, Node: node, Queue: "q"}}
	}
	history := History{End: time.Unix(20, 0), Changes: []Change{
		0:  {Kind: KindNode, Name: "n", UID: "n", MilliCPU: 2000},
		1:  {Kind: KindVolume, Name: "v", UID: "v", Claim: "c"},
		2:  {Kind: KindJob, Name: "good", UID: "good", MinAvailable: 2},
		3:  pod("good-1", "g1", "good", "0", "", "Pending"),
		4:  pod("good-0", "g0", "good", "0", "n", "Running"),
		5:  pod("good-1", "g1", "good", "0", "n", "Running"),
		6:  pod("good-0", "g0", "good", "0", "n", "Succeeded"),
		7:  pod("good-1", "g1", "good", "0", "n", "Succeeded"),
		8:  {Kind: KindJob, Name: "good", UID: "good", MinAvailable: 2, Phase: "Completed", Sequence: 2},
		9:  {Kind: KindJob, Name: "bad", UID: "bad"},
		10: pod("bad-0", "b0", "bad", "0", "n", "Failed"),
		11: pod("bad-0", "b1", "bad", "1", "n", "Failed"),
		12: {Kind: KindJob, Name: "bad", UID: "bad", Phase: "Failed", Reason: "container.failed", Retries: 1, Sequence: 3},
	}}
	history.Changes[10].Pod.BoundAt = time.Unix(10, 0)
	for object, verbs := range map[string][]string{"good": {"created", "completed"}, "bad": {"created", "restarted", "failed"}} {
		for i, verb := range verbs {
			history.Events = append(history.Events, Event{ID: object + verb, Type: "sh.basalt.job." + verb + ".v1", Object: object, Sequence: int64(i + 1)})
		}
	}
	return history, Rules{PartialGang: time.Second, QueueMilliCPU: map[string]int64{"q": 2000}, Promises: []Promise{
		{Kind: KindJob, Name: "good", Phase: "Completed"},
		{Kind: KindJob, Name: "bad", Phase: "Failed", Reason: "container.failed", Retries: 1, Deadline: 2 * time.Second},
	}}
}

func TestEachGuaranteeCanFailAlone(t *testing.T) {
	// again repeats a change at the end, with an edit.
	again := func(index int, edit func(*Change)) func(*History, *Rules) {
		return func(h *History, _ *Rules) {
			h.Changes = append(h.Changes, h.Changes[index])
			edit(&h.Changes[len(h.Changes)-1])
		}
	}
	for name, c := range map[string]struct {
		spoil func(*History, *Rules)
		want  Guarantee
	}{
		"nothing wrong":      {func(*History, *Rules) {}, ""},
		"another outcome":    {func(_ *History, r *Rules) { r.Promises[0].Phase = "Failed" }, SameOutcome},
		"another cause":      {func(h *History, _ *Rules) { h.Changes[12].Reason = "pod.deleted" }, SameOutcome},
		"an early failure":   {func(_ *History, r *Rules) { r.Promises[1].Deadline = 3 * time.Second }, NeverEarly},
		"a pod run again":    {again(6, func(c *Change) { c.UID = "g2" }), NoRerun},
		"a pod of a new run": {again(6, func(c *Change) { c.UID, c.Pod.Run = "g2", "1" }), ""},
		"a step run again":   {func(h *History, _ *Rules) { h.Changes[2].UID = "earlier" }, NoRerun},
		"a retry miscounted": {func(h *History, _ *Rules) { h.Changes[12].Retries = 2 }, ExactRetries},
		"a run too many":     {again(11, func(c *Change) { c.UID, c.Pod.Run = "b2", "2" }), ExactRetries},
		"a run too few":      {func(h *History, _ *Rules) { h.Changes[11].Pod.Run = "0" }, ExactRetries},
		"a full node":        {func(h *History, _ *Rules) { h.Changes[0].MilliCPU = 1999 }, NodeOnce},
		"a full node, in a gap": {func(h *History, _ *Rules) {
			h.Changes[0].MilliCPU, h.Gaps = 1999, []Gap{{After: 4, Until: 5}}
		}, ""},
		"a full queue":         {func(_ *History, r *Rules) { r.QueueMilliCPU["q"] = 1999 }, QuotaOnce},
		"a volume given twice": {again(1, func(c *Change) { c.Claim = "d" }), VolumeOnce},
		"a partial gang":       {func(_ *History, r *Rules) { r.PartialGang = time.Second / 2 }, NoPartialGang},
		"a lost event": {func(h *History, _ *Rules) {
			h.Events = slices.DeleteFunc(h.Events, func(e Event) bool { return e.ID == "badrestarted" })
		}, EventsArrive},
		"an event never numbered": {func(h *History, _ *Rules) { h.Changes[8].Sequence = 1 }, EventsArrive},
		"a resend with a new id":  {func(h *History, _ *Rules) { h.Events = append(h.Events, h.Events[0]); h.Events[0].ID = "new" }, EventsArrive},
		"a finalizer":             {again(7, func(c *Change) { c.Pod.Finalizers = 1 }), NothingLeftOver},
		"a PodGroup":              {again(1, func(c *Change) { c.Kind = KindGroup }), NothingLeftOver},
	} {
		t.Run(name, func(t *testing.T) {
			history, rules := sound()
			c.spoil(&history, &rules)
			for i := range history.Changes {
				history.Changes[i].Version, history.Changes[i].Seen = uint64(i), time.Unix(int64(i), 0)
			}
			violations := Check(history, rules)
			if (len(violations) == 0) != (c.want == "") || slices.ContainsFunc(violations, func(v Violation) bool { return v.Guarantee != c.want }) {
				t.Errorf("got %v, want %q", violations, c.want)
			}
		})
	}
}
