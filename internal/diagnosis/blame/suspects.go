package blame

import (
	"cmp"
	"slices"
	"time"

	"github.com/basalt-sh/basalt/internal/diagnosis/ending"
	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// suspect returns the member that the victims' endings point to, or nil if none stands out.
func (g *gang) suspect() *account {
	victims := slices.DeleteFunc(slices.Clone(g.accounts), func(a *account) bool { return a.Blame != basalt.BlameVictim })
	if len(victims) == 0 {
		return nil
	}
	complained := map[*Member]bool{}
	for _, victim := range victims {
		complained[victim.member], complained[victim.about] = true, true
	}
	quiet := slices.DeleteFunc(slices.Clone(g.accounts), func(a *account) bool {
		return complained[a.member] || !a.member.Running && !a.failed() && len(g.named[a]) == 0
	})
	if len(quiet) == 0 {
		return nil
	}
	found := slices.MaxFunc(quiet, func(a, b *account) int {
		return cmp.Or(g.compareSuspicion(a, b), -compareEndings(a.member, b.member))
	})
	if len(g.named[found]) == 0 && found.member.Health == nil {
		// Members whose logs are unread may be victims too, so one that still runs stands out among them.
		running := slices.DeleteFunc(slices.Clone(quiet), (*account).failed)
		switch {
		case len(running) == 1:
			found = running[0]
		case len(quiet) > 1:
			return nil
		}
	}
	if len(g.named[found]) > 0 {
		victims = g.named[found]
	}
	return impliedAccount(*found, slices.MaxFunc(victims, compareAccounts))
}

// compareSuspicion puts last the member on a broken node, and otherwise the one that most victims name.
func (g *gang) compareSuspicion(a, b *account) int {
	return cmp.Or(ordering.Bools(a.member.Health != nil, b.member.Health != nil), cmp.Compare(len(g.named[a]), len(g.named[b])))
}

// impliedAccount gives a member that says nothing itself the account that a victim's complaint implies.
func impliedAccount(a account, victim *account) *account {
	switch {
	case a.member.Running:
		a.Entry, _ = ending.Lookup(ending.ProcessHung)
	case !a.failed():
		a.Entry, _ = ending.Lookup(ending.ProcessLeft)
	}
	a.Evidence = ending.Excerpt(victim.member.Pod + " reports:\n" + victim.Evidence)
	a.weight, a.source = unexplained, SourceLog
	if a.member.Health != nil && a.member.Running {
		a.blameNode(a.member.Health)
	}
	return &a
}

// unread names the members whose logs may explain more, the most promising first.
func (g *gang) unread(most int) []string {
	// Victims end alike, so a member that is in a rare state is the likelier culprit. One that
	// is slow to exit stands out while it runs, and afterwards only by having ended last.
	type state struct {
		running, last bool
		exitCode      int32
	}
	last := g.lastToEnd()
	stateOf := func(a *account) state {
		if a.member.Running {
			return state{running: true}
		}
		return state{exitCode: a.member.ExitCode, last: a == last}
	}
	alike := map[state]int{}
	var unread []*account
	for _, a := range g.accounts {
		alike[stateOf(a)]++
		if !a.member.LogRead && a.weight != kubernetesFact && (a.member.Running || a.failed()) {
			unread = append(unread, a)
		}
	}
	slices.SortFunc(unread, func(a, b *account) int {
		return cmp.Or(cmp.Compare(len(g.named[b]), len(g.named[a])), g.compareSuspicion(b, a),
			cmp.Compare(alike[stateOf(a)], alike[stateOf(b)]), compareEndings(a.member, b.member))
	})
	var pods []string
	for _, a := range unread[:min(most, len(unread))] {
		pods = append(pods, a.member.Pod)
	}
	return pods
}

// lastToEnd returns the member that failed after all others, or nil if there is a tie or the gang's logs can be read at once.
func (g *gang) lastToEnd() (last *account) {
	if len(g.accounts) <= MaxReadNext {
		return nil
	}
	var latest time.Time
	for _, a := range g.accounts {
		switch at := a.member.FinishedAt; {
		case a.member.Running || !a.failed():
		case at.After(latest):
			last, latest = a, at
		case at.Equal(latest):
			last = nil
		}
	}
	return last
}

func (g *gang) logsRead() int {
	read := 0
	for _, a := range g.accounts {
		if a.member.LogRead {
			read++
		}
	}
	return read
}
