package virtualtime_test

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"
)

// violation is a kind of broken promise.
type violation string

const (
	lost               violation = "lost"
	ranTwice           violation = "ran twice"
	chargedForHardware violation = "charged for hardware"
	undercharged       violation = "not charged for its own fault"
)

// limit is one of those in docs/diagnosis.md, past which a job pays for hardware.
type limit string

const (
	unconfirmedLimit limit = "more than 3 hardware errors that only a log shows, with no 10 minutes of running between"
	disruptionLimit  limit = "more than 10 hardware faults, with no hour of running between"
	readLimit        limit = "only one log of more than 48 shows the error, and it was not read"
)

// ledger compares what really happened to each job with its phase and its retryCount. It uses none of Basalt's code.
type ledger struct {
	now      *time.Time
	accounts map[string]*account

	violations map[violation][]string
	// struck counts the runs that hardware ended, by symptom.
	struck map[string]int
	// pastLimit counts the charges for hardware that a limit allows, and failedPastLimit the jobs that failed with such a charge.
	pastLimit                         map[limit]int
	chargedPastLimit, failedPastLimit int

	completed, failed, processes, ownFaults, excused int
	gpuHours                                         float64
}

type account struct {
	gpus    int
	members []member
	phase   string
	// wholeSince is when the last of its members came up. It is zero while one is missing.
	wholeSince time.Time
	// charges counts its retries and its failure. owed is how many of its own faults have yet to be charged.
	charges, owed int
	// faults and unconfirmed count towards the limits, and reached is the one that the latest fault has passed.
	faults, unconfirmed int
	reached             limit
	paidForHardware     bool
	// unread is set while only a log shows the latest fault, and nobody has read it. Logs are read in parallel.
	unread atomic.Bool
	// excusable is set if its latest own fault came while one of its nodes had a recent mark.
	excusable bool
}

type member struct {
	processes int
	since     time.Time
	succeeded bool
}

func newLedger(now *time.Time) *ledger {
	return &ledger{now: now, accounts: map[string]*account{}, violations: map[violation][]string{}, struck: map[string]int{}, pastLimit: map[limit]int{}}
}

func (l *ledger) report(kind violation, job, format string, args ...any) {
	l.violations[kind] = append(l.violations[kind], fmt.Sprintf("%s at %s: %s", job, l.now.Format(time.DateTime), fmt.Sprintf(format, args...)))
}

func (l *ledger) submitted(job string, members, gpus int) {
	l.accounts[job] = &account{gpus: gpus, members: make([]member, members)}
}

func (l *ledger) started(job string, index int) {
	a := l.accounts[job]
	m := &a.members[index]
	switch {
	case m.succeeded:
		l.report(ranTwice, job, "member %d starts after it has succeeded", index)
	case m.processes > 0:
		l.report(ranTwice, job, "member %d starts while it still runs", index)
	}
	if a.excusable && a.owed > 0 {
		a.owed--
		l.excused++
	}
	a.excusable = false
	l.processes++
	m.processes, m.since = m.processes+1, *l.now
	if !slices.ContainsFunc(a.members, func(m member) bool { return m.processes == 0 && !m.succeeded }) {
		a.wholeSince = *l.now
	}
}

func (l *ledger) ended(job string, index int, succeeded bool) {
	a := l.accounts[job]
	m := &a.members[index]
	m.processes, m.succeeded = m.processes-1, m.succeeded || succeeded
	l.gpuHours += float64(a.gpus) * l.now.Sub(m.since).Hours()
	if !succeeded {
		a.endRun(*l.now)
	}
}

// endRun forgets the faults from before a long enough run.
func (a *account) endRun(now time.Time) {
	if a.wholeSince.IsZero() {
		return
	}
	if now.Sub(a.wholeSince) >= 10*time.Minute {
		a.unconfirmed = 0
	}
	if now.Sub(a.wholeSince) >= time.Hour {
		a.faults = 0
	}
	a.wholeSince = time.Time{}
}

// failedByItself takes a job's own fault. Beside a health agent's mark, Basalt may give it the benefit of the doubt.
func (l *ledger) failedByItself(job string, besideMark bool) {
	a := l.accounts[job]
	l.ownFaults++
	a.owed, a.excusable = a.owed+1, besideMark
}

func (l *ledger) hardwareErrorRead(job string) { l.accounts[job].unread.Store(false) }

// hardwareFailed takes a fault that has ended a run. It is confirmed if more than a log shows it.
func (l *ledger) hardwareFailed(job, symptom string, confirmed bool) {
	a := l.accounts[job]
	a.endRun(*l.now)
	l.struck[symptom]++
	a.unread.Store(!confirmed)
	if a.faults++; !confirmed {
		a.unconfirmed++
	}
	switch {
	case a.faults > 10:
		a.reached = disruptionLimit
	case !confirmed && a.unconfirmed > 3:
		a.reached = unconfirmedLimit
	default:
		a.reached = ""
	}
}

// read takes each status that the controller stores, and finds what every new charge is for.
func (l *ledger) read(job, phase string, retries int, message string) {
	a, charges := l.accounts[job], retries
	if phase == "Failed" {
		charges++
		if a.phase != phase && retries < maxRetry && a.reached != disruptionLimit {
			l.report(lost, job, "it failed with retries left: %s", message)
		}
	}
	for a.phase = phase; a.charges < charges; a.charges++ {
		switch {
		case a.owed > 0:
			a.owed--
		case len(a.members) > 48 && a.unread.Swap(false):
			l.pastLimit[readLimit]++
			a.reached, a.paidForHardware = "", true
		case a.reached != "":
			l.pastLimit[a.reached]++
			a.reached, a.paidForHardware = "", true
		default:
			l.report(chargedForHardware, job, "it has %d members: %s", len(a.members), message)
		}
	}
	if retries > maxRetry {
		l.report(undercharged, job, "it has had %d retries", retries)
	}
}

// close judges how every job has ended.
func (l *ledger) close() {
	for _, job := range slices.Sorted(maps.Keys(l.accounts)) {
		a := l.accounts[job]
		switch done := !slices.ContainsFunc(a.members, func(m member) bool { return !m.succeeded }); {
		case a.phase == "Completed" && done:
			l.completed++
		case a.phase == "Failed" && !done:
			l.failed++
		default:
			l.report(lost, job, "its phase is %q, and that its work is done is %t", a.phase, done)
		}
		if a.owed > 0 {
			l.report(undercharged, job, "%d faults were free", a.owed)
		}
		if a.paidForHardware {
			if l.chargedPastLimit++; a.phase == "Failed" {
				l.failedPastLimit++
			}
		}
	}
}
