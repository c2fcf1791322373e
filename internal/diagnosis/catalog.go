// Package diagnosis tells what Events, container states and pod conditions mean.
//
// It is data and pure functions. entries.go describes each cause, the rules_*.go
// files say how each is recognised, and proof.go what shows that it has cleared.
// Doubt is always resolved away from the class unrecoverable, which can end a job.
package diagnosis

import (
	"slices"

	"github.com/basalt-sh/basalt/pkg/events"
)

// Entry is what the catalog knows about a cause.
type Entry struct {
	Cause Cause
	Class events.Class
	// Meaning says what is happening, and Mend what a user can do about it.
	Meaning string
	Mend    string
	// NodeLocal is set if the fault lies with one node, so that another may do better.
	NodeLocal bool
	// Specificity ranks causes that describe one problem: the highest says most.
	Specificity int
	// Reasons are the reasons that mean this cause whatever the message says.
	Reasons []string

	proof proof
	// nodeDown is set if the fault is that the node is down.
	nodeDown bool
}

// BlamesNode reports whether the cause counts against a node that looks usable.
// Kubernetes itself keeps pods off a node that is down, and it is as good as any once it is back.
func (e Entry) BlamesNode() bool { return e.NodeLocal && !e.nodeDown }

// ClearedWhen says in words which live state proves that the cause is gone.
func (e Entry) ClearedWhen() string { return e.proof.text }

// The values of Entry.Specificity.
const (
	vague    = 1 // only says that something is being retried
	general  = 2 // names the step that fails
	specific = 3 // names why it fails
	decisive = 4 // names why it will go on failing
)

// catalog is compiled once, as a regular expression would be, and never changes.
var catalog = compile()

type index struct {
	entries       []Entry
	byCause       map[Cause]Entry
	causeByReason map[string]Cause
	topics        []*matcher
	topicByReason map[string]*matcher
	exit          *matcher
}

func compile() *index {
	x := &index{
		entries:       slices.Concat(benignEntries(), placementEntries(), startEntries(), disruptionEntries(), unrecoverableEntries(), unknownEntries()),
		byCause:       map[Cause]Entry{},
		causeByReason: map[string]Cause{},
		topicByReason: map[string]*matcher{},
		exit:          exitTopic().compile(),
	}
	for _, entry := range x.entries {
		x.byCause[entry.Cause] = entry
		for _, reason := range entry.Reasons {
			x.causeByReason[reason] = entry.Cause
		}
	}
	for _, topic := range Topics() {
		m := topic.compile()
		x.topics = append(x.topics, m)
		for _, reason := range topic.Reasons {
			x.topicByReason[reason] = m
		}
	}
	return x
}

// Lookup describes a cause. One that is not in the catalog, which a newer
// version may have published, is described like Unknown.
func Lookup(cause Cause) Entry {
	entry, ok := catalog.byCause[cause]
	if !ok {
		entry = catalog.byCause[Unknown]
		entry.Cause = cause
	}
	return entry
}

// Known reports whether the catalog holds the cause.
func Known(cause Cause) bool {
	_, ok := catalog.byCause[cause]
	return ok
}

// Catalog returns every cause, grouped by class.
func Catalog() []Entry { return slices.Clone(catalog.entries) }
