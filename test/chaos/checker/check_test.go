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
		return Change{Kind: KindPod, Name: name, UID: uid, Namespace: "lab", Queue: "q", Phase: phase, MilliCPU: 1000, Pod: Pod{Job: job, Run: run, Node: node}}
	}
	history := History{End: time.Unix(20, 0), Changes: []Change{
		0:  {Kind: KindNode, Name: "n", UID: "n", MilliCPU: 2000, Node: Node{Rack: "r1", Model: "fast"}},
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
		12: {Kind: KindJob, Name: "bad", UID: "bad", Phase: "Failed", Reason: "container.failed", Retries: 1, Sequence: 3, Job: Job{HasPolicies: true, Attempts: []Attempt{
			{Number: 1, Reason: "container.failed", Action: "RestartJob", Charge: "Retry", Diagnosis: Diagnosis{Cause: HardwareCause, Pod: "bad-0", Node: "n"}},
		}}},
		13: {Kind: KindNode, Name: "m", UID: "m", MilliCPU: 2000, Node: Node{Rack: "r2"}},
		14: {Kind: KindNodeRecord, Name: "n", UID: "r", Phase: "Suspect", Node: Node{Failures: []NodeFailure{{"Log", "lab"}}}},
	}}
	history.Changes[10].Pod.BoundAt = time.Unix(10, 0)
	for object, verbs := range map[string][]string{"good": {"created", "completed"}, "bad": {"created", "restarted", "failed"}} {
		for i, verb := range verbs {
			history.Events = append(history.Events, Event{ID: object + verb, Type: "sh.basalt.job." + verb + ".v1", Object: object, Sequence: int64(i + 1)})
		}
	}
	return history, Rules{PartialGang: time.Second, Limits: []Limit{{Queue: "q", MilliCPU: 2000}}, FairQueue: "q", Promises: []Promise{
		{Kind: KindJob, Name: "good", Phase: "Completed", OneRack: true},
		{Kind: KindJob, Name: "bad", Phase: "Failed", Reason: "container.failed", Retries: 1, Deadline: 2 * time.Second},
	}}
}

// spoiling is a change to the sound round, and the one guarantee that it breaks, if any.
type spoiling struct {
	spoil func(*History, *Rules)
	want  Guarantee
}

// again repeats a change at the end, with an edit.
func again(index int, edit func(*Change)) func(*History, *Rules) {
	return func(h *History, _ *Rules) {
		h.Changes = append(h.Changes, h.Changes[index])
		edit(&h.Changes[len(h.Changes)-1])
	}
}

func number(history History) {
	for i := range history.Changes {
		history.Changes[i].Version, history.Changes[i].Seen = uint64(i), time.Unix(int64(i), 0)
	}
}

func expect(t *testing.T, cases map[string]spoiling) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			history, rules := sound()
			c.spoil(&history, &rules)
			number(history)
			violations := Check(history, rules)
			if (len(violations) == 0) != (c.want == "") || slices.ContainsFunc(violations, func(v Violation) bool { return v.Guarantee != c.want }) {
				t.Errorf("got %v, want %q", violations, c.want)
			}
		})
	}
}

func TestEachGuaranteeCanFailAlone(t *testing.T) {
	limit := func(limit Limit) func(*History, *Rules) {
		return func(_ *History, r *Rules) { r.Limits = []Limit{limit} }
	}
	expect(t, map[string]spoiling{
		"nothing wrong":      {func(*History, *Rules) {}, ""},
		"another outcome":    {func(_ *History, r *Rules) { r.Promises[0].Phase = "Failed" }, SameOutcome},
		"another cause":      {func(h *History, _ *Rules) { h.Changes[12].Reason = "pod.deleted" }, SameOutcome},
		"an early failure":   {func(_ *History, r *Rules) { r.Promises[1].Deadline = 3 * time.Second }, NeverEarly},
		"a pod run again":    {again(6, func(c *Change) { c.UID = "g2" }), NoRerun},
		"a pod of a new run": {again(6, func(c *Change) { c.UID, c.Pod.Run = "g2", "1" }), ""},
		"a step run again":   {func(h *History, _ *Rules) { h.Changes[2].UID = "earlier" }, NoRerun},
		"a retry miscounted": {func(h *History, _ *Rules) { h.Changes[12].Retries = 2 }, ExactRetries},
		"a run too many":     {again(11, func(c *Change) { c.UID, c.Pod.Run = "b2", "2" }), PoliciesKeepMeaning},
		"a run too few":      {func(h *History, _ *Rules) { h.Changes[11].Pod.Run = "0" }, PoliciesKeepMeaning},
		"a full node":        {func(h *History, _ *Rules) { h.Changes[0].MilliCPU = 1999 }, NodeOnce},
		"a full node, in a gap": {func(h *History, _ *Rules) {
			h.Changes[0].MilliCPU, h.Gaps = 1999, []Gap{{After: 4, Until: 5}}
		}, ""},
		"a full queue":         {func(_ *History, r *Rules) { r.Limits[0].MilliCPU = 1999 }, QuotaOnce},
		"a volume given twice": {again(1, func(c *Change) { c.Claim = "d" }), VolumeOnce},
		"a partial gang":       {func(_ *History, r *Rules) { r.PartialGang = time.Second / 2 }, NoPartialGang},
		"a lost event": {func(h *History, _ *Rules) {
			h.Events = slices.DeleteFunc(h.Events, func(e Event) bool { return e.ID == "badrestarted" })
		}, EventsArrive},
		"an event never numbered":   {func(h *History, _ *Rules) { h.Changes[8].Sequence = 1 }, EventsArrive},
		"a resend with a new id":    {func(h *History, _ *Rules) { h.Events = append(h.Events, h.Events[0]); h.Events[0].ID = "new" }, EventsArrive},
		"a finalizer":               {again(7, func(c *Change) { c.Pod.Finalizers = 1 }), NothingLeftOver},
		"a PodGroup":                {again(1, func(c *Change) { c.Kind = KindGroup }), NothingLeftOver},
		"a batch/v1 Job's PodGroup": {again(1, func(c *Change) { c.Kind, c.Foreign = KindGroup, true }), ""},
		"a full model":              {limit(Limit{Queue: "q", Model: "fast", MilliCPU: 1999}), QuotaOnce},
		"another model":             {limit(Limit{Queue: "q", Model: "slow", MilliCPU: 1999}), ""},
		"a full namespace":          {limit(Limit{Queue: "q", Namespace: "lab", MilliCPU: 1999}), QuotaOnce},
		"another namespace":         {limit(Limit{Queue: "q", Namespace: "guest", MilliCPU: 1999}), ""},
		"a forbidden queue":         {func(_ *History, r *Rules) { r.ForbiddenUntil = map[string]uint64{"q": 5} }, QuotaOnce},
		"a queue opened in time":    {func(_ *History, r *Rules) { r.ForbiddenUntil = map[string]uint64{"q": 4} }, ""},
	})
}

func TestTimeWithoutALeaderIsMeasured(t *testing.T) {
	var history History
	renew := func(service string, second int64) {
		history.Changes = append(history.Changes, Change{Kind: KindLease, Name: "basalt-" + service, Seen: time.Unix(second, 0)})
	}
	for second := range int64(60) {
		if renew("controller", second); second <= 10 || second >= 30 {
			renew("scheduler", second)
		}
	}
	leaderless := newJudge(history, Rules{}).leaderless()
	for span, want := range map[[2]int64]time.Duration{{0, 60}: 15 * time.Second, {20, 25}: 5 * time.Second, {30, 60}: 0} {
		if got := leaderless.within(time.Unix(span[0], 0), time.Unix(span[1], 0)); got != want {
			t.Errorf("from second %d to %d: got %s, want %s", span[0], span[1], got, want)
		}
	}
}
