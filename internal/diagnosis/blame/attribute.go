package blame

import (
	"cmp"
	"slices"

	"github.com/basalt-sh/basalt/internal/diagnosis/ending"
	"github.com/basalt-sh/basalt/internal/ordering"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// Attribute finds the member whose ending explains the others'. The order of the members does not matter.
//
// It ranks by what Kubernetes and each log say, and goes by time only between equals. If
// the members that failed are all victims, it looks for the culprit among those that did not.
func Attribute(members []Member, signatures ending.Signatures) Result {
	g := newGang(members, signatures)
	if !slices.ContainsFunc(g.accounts, (*account).failed) {
		return Result{}
	}
	best := g.strongest()
	onlyVictims := best.weight <= complaint && slices.ContainsFunc(g.accounts, func(a *account) bool { return a.Blame == basalt.BlameVictim })
	if onlyVictims {
		best = cmp.Or(g.suspect(), best)
	}
	result := g.resultFor(best)
	result.OnlyVictims = onlyVictims && !best.confirmed
	return result
}

// AttributeStall finds the member that holds up a gang in which none has failed: one whose log ends in an error, whose node
// reports a fault, or of which its peers complain. If none stands out, the result has no diagnosis.
func AttributeStall(members []Member, signatures ending.Signatures) Result {
	g := newGang(members, signatures)
	if len(g.accounts) == 0 {
		return Result{}
	}
	for _, a := range g.accounts {
		if a.member.Running && a.about.Health != nil {
			a.confirm()
		}
	}
	best := slices.MaxFunc(g.accounts, compareAccounts)
	if best.weight <= complaint {
		best = g.suspect()
	}
	if best == nil || best.disruption {
		return Result{ReadNext: g.unread(MaxReadNext)}
	}
	result := g.resultFor(best)
	result.Stall = true
	return result
}

func (g *gang) resultFor(best *account) Result {
	result := Result{
		Diagnosis: basalt.Diagnosis{
			Cause: best.Cause, Blame: best.Blame, Mend: best.Mend, Evidence: best.Evidence,
			Pod: best.about.Pod, Container: best.about.Container, Node: best.about.Node,
			Victims: g.victimsOf(best), Confirmed: best.confirmed,
		},
		Source: best.source, Disruption: best.disruption,
	}
	if !best.member.Running { // A launcher exits with the code of the rank that failed.
		result.ExitCode = new(best.member.ExitCode)
	}
	unconfirmed := best.Blame == basalt.BlameHardware && best.source != SourceKubernetes && !best.confirmed
	if unconfirmed && (best.unplaced || g.allReport(best)) {
		result.Diagnosis.Node = ""
	}
	switch {
	case best.weight < ownError:
		result.ReadNext = g.unread(MaxReadNext)
	case unconfirmed && g.logsRead() < logsToCompare:
		result.ReadNext = g.unread(logsToCompare - g.logsRead())
	}
	return result
}

// logsToCompare is how many logs it takes to tell a fault of one node from one that every rank reports.
const logsToCompare = 4

// strongest returns the account that explains most.
func (g *gang) strongest() *account {
	// An error in the log of a pod that still runs may have been caught, so it counts only if those that failed give no cause.
	best := slices.MaxFunc(slices.DeleteFunc(slices.Clone(g.accounts), func(a *account) bool { return !a.failed() }), compareAccounts)
	if best.weight < suddenDeath {
		return slices.MaxFunc(g.accounts, compareAccounts)
	}
	if best.weight != kubernetesFact || best.member.FinishedAt.IsZero() {
		return best
	}
	// What happened to one pod cannot explain an error of its own that another had died of before.
	earlier := slices.DeleteFunc(slices.Clone(g.accounts), func(a *account) bool {
		return a.weight < ownError || a.weight == kubernetesFact || a.member.Running || a.member.FinishedAt.IsZero() ||
			!a.member.FinishedAt.Before(best.member.FinishedAt)
	})
	if len(earlier) > 0 {
		return slices.MaxFunc(earlier, compareAccounts)
	}
	return best
}

// compareAccounts puts the account that explains more last.
func compareAccounts(a, b *account) int {
	return cmp.Or(cmp.Compare(a.weight, b.weight), ordering.Bools(a.confirmed, b.confirmed), -compareEndings(a.member, b.member))
}

// compareEndings orders members by when they ended, and those with no time last.
func compareEndings(a, b *Member) int {
	untimed := func(m *Member) bool { return m.Running || m.FinishedAt.IsZero() }
	order := ordering.Bools(untimed(a), untimed(b))
	if !untimed(a) && !untimed(b) {
		order = a.FinishedAt.Compare(b.FinishedAt)
	}
	return cmp.Or(order, compareRanks(a, b))
}

func compareRanks(a, b *Member) int {
	return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Pod, b.Pod))
}

// victimsOf counts the other pods that failed, and have no cause of their own.
func (g *gang) victimsOf(culprit *account) int32 {
	if culprit.Blame == basalt.BlameVictim {
		return 0
	}
	var victims int32
	for _, a := range g.accounts {
		switch {
		case !a.failed() || a.member == culprit.about:
		case a.Blame == basalt.BlameVictim, a.about == culprit.about:
			victims++
		case a.weight < ownError && a.weight < culprit.weight && a.Cause != culprit.Cause:
			victims++
		}
	}
	return victims
}

// allReport reports whether members on several nodes have the culprit's cause, and none is known not to.
func (g *gang) allReport(culprit *account) bool {
	elsewhere := false
	for _, a := range g.accounts {
		switch {
		case a.Cause == culprit.Cause:
			elsewhere = elsewhere || a.about.Node != culprit.about.Node
		case a.member.Running, a.failed() && a.hasText():
			return false
		}
	}
	return elsewhere
}
