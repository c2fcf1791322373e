package queue

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	bus "github.com/basalt-sh/basalt/pkg/apis/bus/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// line returns the queues root, org, team and leaf, each the parent of the next.
// Their states are written like "Open Closed Closed* Open", where * marks one closed by its parent.
func line(states string) []scheduling.Queue {
	names := []string{"", rootQueue, "org", "team", "leaf"}
	queues := make([]scheduling.Queue, 4)
	for i, word := range strings.Split(states, " ") {
		queue := &queues[3-i]
		queue.Name, queue.UID, queue.Spec.Parent = names[i+1], types.UID(names[i+1]), names[i]
		state, marked := strings.CutSuffix(word, "*")
		queue.Status.State = vcscheduling.QueueState(state)
		if marked {
			queue.Annotations = map[string]string{closedByParentAnnotation: "true"}
		}
	}
	return queues
}

// commandsOf reads Commands written like "Close:org Open:team", all made in one second, and returns them newest first.
func commandsOf(text string) (commands []bus.Command) {
	for i, word := range strings.Fields(text) {
		action, target, _ := strings.Cut(word, ":")
		commands = append([]bus.Command{{
			ObjectMeta: metav1.ObjectMeta{UID: types.UID(word), ResourceVersion: fmt.Sprint(9 + i)},
			Action:     action + "Queue", Target: &metav1.OwnerReference{Kind: "Queue", Name: target, UID: types.UID(target)},
		}}, commands...)
	}
	return commands
}

func statesOf(plans []*plan) (states, refusals string) {
	var words []string
	for _, p := range plans {
		words = append(words, string(p.status.State))
		if p.closedByParent {
			words[len(words)-1] += "*"
		}
		for _, result := range p.results {
			refusals += result.refusal
		}
	}
	return strings.Join(words, " "), refusals
}

func TestStates(t *testing.T) {
	const open = "Open Open Open Open"
	for name, c := range map[string]struct{ from, commands, want, refusal string }{
		"new queues open":                   {"   ", "", open, ""},
		"closing cascades":                  {open, "Close:org", "Open Closed Closed* Closed*", ""},
		"opening restores":                  {"Open Closed Closed* Closed*", "Open:org", open, ""},
		"but not what was closed itself":    {"Open Closed Closed Closed*", "Open:org", "Open Open Closed Closed*", ""},
		"a child can be closed for good":    {"Open Closed Closed* Closed*", "Close:leaf Open:org", "Open Open Open Closed", ""},
		"a new child of a closed parent":    {"Open Open Closed ", "", "Open Open Closed Closed*", ""},
		"no opening under a closed parent":  {"Open Closed Closed* Closed", "Open:leaf", "Open Closed Closed* Closed", "queue org above it is closed; open that first"},
		"parent and then child":             {"Open Closed Closed Closed*", "Open:org Open:team", open, ""},
		"the later Command wins":            {open, "Close:leaf Open:leaf", open, ""},
		"root stays open":                   {open, "Close:root", open, "the root queue cannot be closed"},
		"an unknown action":                 {open, "Sync:leaf", open, `action "SyncQueue" does not apply to a Queue; use OpenQueue or CloseQueue`},
		"a crash after marking":             {"Open Closed Open* Open", "", "Open Closed Closed* Closed*", ""},
		"a crash before taking a mark off":  {"Open Open Open* Closed*", "", open, ""},
		"a drained queue goes on to Closed": {"Open Open Open Closing", "", "Open Open Open Closed", ""},
	} {
		t.Run(name, func(t *testing.T) {
			if got, refusal := statesOf(decide(line(c.from), nil, commandsOf(c.commands))); got != c.want || refusal != c.refusal {
				t.Errorf("got %q, refusing %q; want %q, refusing %q", got, refusal, c.want, c.refusal)
			}
		})
	}
}

func TestQueueWithPodGroupsCountsThemAndIsClosing(t *testing.T) {
	groups := map[string]counts{"leaf": {"": 1, "Pending": 2, "Inqueue": 4, "Running": 5, "Unknown": 6, "Completed": 7}}
	got := decide(line("Open Open Open Open"), groups, commandsOf("Close:leaf"))[3].status
	if got.State != "Closing" || got.Reason != reasonDraining || [...]int32{got.Pending, got.Inqueue, got.Running, got.Unknown, got.Completed} != [...]int32{3, 4, 5, 6, 7} {
		t.Errorf("got %+v", got)
	}
}

func TestRecordedCommandIsDeletedAndNotCarriedOutAgain(t *testing.T) {
	queues := line("Open Open Open Open")
	queues[0].Status.Commands = []types.UID{"Close:leaf", "deleted"}
	leaf := decide(queues, nil, commandsOf("Close:leaf"))[3]
	if leaf.status.State != "Open" || len(leaf.results) != 0 || len(leaf.spent) != 1 || len(leaf.status.Commands) != 1 {
		t.Errorf("got %+v", leaf)
	}
}

func TestCommandForAnEarlierQueueOfTheSameNameDoesNothing(t *testing.T) {
	commands := commandsOf("Close:leaf")
	commands[0].Target.UID = "earlier"
	if leaf := decide(line("Open Open Open Open"), nil, commands)[3]; leaf.status.State != "Open" || len(leaf.status.Commands) != 0 {
		t.Errorf("got %+v", leaf.status)
	}
}

func TestLoopOfParentsHarmsNoOtherQueue(t *testing.T) {
	queues := line("Open Open Open Open")
	queues[1].Spec.Parent = "leaf"
	if got, _ := statesOf(decide(queues, nil, commandsOf("Close:leaf"))); got != "Open Closed Open Closed*" {
		t.Errorf("root, leaf, org and team are %q", got)
	}
}
