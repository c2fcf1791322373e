package blame

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/basalt-sh/basalt/internal/diagnosis/ending"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// gang is the members' accounts in the order of their ranks.
type gang struct {
	accounts []*account
	// byName finds a member by any of its names. A name that several share gives nil.
	byName map[string]*account
	// named has the members that victims name, and the victims that name each.
	named map[*account][]*account
}

func newGang(members []Member, signatures ending.Signatures) *gang {
	g := &gang{byName: map[string]*account{}, named: map[*account][]*account{}}
	for i := range members {
		a := accountOf(&members[i], signatures)
		g.accounts = append(g.accounts, a)
		for _, name := range append([]string{a.member.Pod, a.member.Node}, a.member.Addresses...) {
			name = strings.ToLower(name)
			if other, taken := g.byName[name]; taken && other != a || name == "" {
				g.byName[name] = nil
			} else {
				g.byName[name] = a
			}
		}
	}
	slices.SortFunc(g.accounts, func(a, b *account) int { return compareRanks(a.member, b.member) })
	for _, a := range g.accounts {
		g.place(a)
		if a.weight != kubernetesFact {
			a.weight = a.weigh()
		}
		// A process that has logged a hardware error may outlive its victims.
		if a.failed() || a.Blame == basalt.BlameHardware {
			a.confirm()
		}
	}
	return g
}

// place works out which members a log speaks for and speaks of.
func (g *gang) place(a *account) {
	var peers []*account
	for _, name := range a.Peers {
		if peer := g.find(name, a); peer != nil && peer != a && !slices.Contains(peers, peer) {
			peers = append(peers, peer)
		}
	}
	// A connection that fails between members is no service's fault.
	if len(peers) > 0 && !a.Custom && (strings.HasPrefix(a.Cause, "network.") || a.Cause == ending.IOFailed) {
		a.Entry, _ = ending.Lookup(ending.PeerUnreachable)
	}
	if a.Blame == basalt.BlameVictim {
		for _, peer := range peers {
			g.named[peer] = append(g.named[peer], a)
		}
	}
	speaker := g.findHost(a.Speaker.Host)
	if speaker == nil && a.Launcher {
		speaker = g.find(a.Speaker, a)
		a.unplaced = speaker == nil && len(g.accounts) > 1
	}
	if speaker != nil {
		a.about = speaker.member
	}
}

// find returns the member that a reporter's log means by a place, or nil.
func (g *gang) find(place ending.Place, reporter *account) *account {
	if place.Host != "" {
		return g.findHost(place.Host)
	}
	if place.Rank == ending.NoRank {
		return nil
	}
	// Counting ranks is trusted only if it puts the reporter where it is known to be.
	if own := reporter.Speaker; own.Rank != ending.NoRank {
		home := g.findHost(own.Host)
		if home == nil && !reporter.Launcher {
			home = reporter
		}
		if home != nil && home != g.findRank(own.Rank, reporter) {
			return nil
		}
	}
	return g.findRank(place.Rank, reporter)
}

func (g *gang) findHost(host string) *account {
	if a, ok := g.byName[host]; ok {
		return a
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return nil
	}
	// A pod's DNS name starts with its name, or with its address in dashes.
	label, _, _ := strings.Cut(host, ".")
	return cmp.Or(g.byName[label], g.byName[strings.ReplaceAll(label, "-", ".")])
}

// findRank deals ranks out to the members in order. A launcher runs none itself.
func (g *gang) findRank(rank int, reporter *account) *account {
	for _, a := range g.accounts {
		if a == reporter && a.Launcher {
			continue
		}
		if rank -= max(1, a.member.Processes); rank < 0 {
			return a
		}
	}
	return nil
}
