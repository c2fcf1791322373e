package ending

import (
	"slices"
	"strings"
	"time"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

const (
	// stepsToOutlive is how many steps of progress show that an error was not fatal.
	// Other ranks and progress bars can report a step or two after one that was.
	stepsToOutlive = 3
	// timeToOutlive is the same in time. It is longer than the half hour for which a collective may wait.
	timeToOutlive = 40 * time.Minute
	// A free retry needs an error near the end. These are the most ordinary lines that may follow it.
	chatterAfterTransient = 40
	chatterAfterHardware  = 400
	// chatterWhileRunning is the most that may follow an error in a process that has not ended.
	chatterWhileRunning = 5
	// stdoutBuffer is the most that Python holds back from a pipe, and prints after its last error.
	stdoutBuffer = 8 << 10
)

// choose returns the finding that ended the process.
func (s *scan) choose(p Process) (finding, bool) {
	current := slices.DeleteFunc(slices.Clone(s.findings), func(f finding) bool { return s.outlived(f, p) })
	var best finding
	for i, later := range current {
		if i == 0 || s.supersedes(later, best) {
			best = later
		}
	}
	if best.Cause == "" || best.Cause == LauncherSummary {
		for _, fallback := range []func(Process) (finding, bool){s.beforeFlush, s.beforeAbort, s.lastWord} {
			if f, ok := fallback(p); ok {
				return f, true
			}
		}
	}
	if best.Blame == basalt.BlameTransient && slices.ContainsFunc(current, s.isLoopback) {
		best.Entry = catalog.entries[IOFailed]
	}
	return best, best.Cause != ""
}

// isLoopback reports whether an error is about a connection within the pod, which is not the network's fault.
func (s *scan) isLoopback(f finding) bool {
	if f.Cause != IOFailed && f.Cause != "service.unavailable" && !strings.HasPrefix(f.Cause, "network.") {
		return false
	}
	return slices.ContainsFunc(s.lines[f.line:min(len(s.lines), f.line+2)], func(l line) bool {
		return containsAny(l.lower, "localhost:", "localhost/", "'localhost'", `"localhost"`, "localhost port", "127.0.0.1", "/0.0.0.0", "'0.0.0.0'", "[::1]")
	})
}

// lastWord finds an error that was logged below its due level, if the process exited by itself right after it.
func (s *scan) lastWord(p Process) (finding, bool) {
	const reach = 10
	f := s.lastWarning
	if f == nil || p.Running || bySignal(p.ExitCode) != Unexplained {
		return finding{}, false
	}
	end := len(s.lines)
	if i := slices.IndexFunc(s.findings, func(other finding) bool { return other.Cause == LauncherSummary && other.line > f.line }); i >= 0 {
		end = s.findings[i].line
	}
	after := slices.DeleteFunc(slices.Clone(s.lines[f.line+1:end]), line.isStackFrame)
	return *f, f.steps == s.steps() && len(after) <= reach
}

// beforeAbort finds the reason that a program gave, in words of its own, just before it called MPI_Abort.
func (s *scan) beforeAbort(p Process) (finding, bool) {
	const reach = 8
	from := s.firstNotOutlived(p)
	end := from + slices.IndexFunc(s.lines[from:], func(l line) bool {
		return containsAny(l.lower, "mpi_abort was invoked", "application called mpi_abort")
	})
	for i := max(from, end-reach); i < end; i++ {
		if l := s.lines[i]; !l.isNotice() && containsAny(l.lower, "error", "fatal", "exception", "invalid", "cannot", "could not") {
			return finding{Entry: catalog.entries[CodeException], line: i, vague: true}, true
		}
	}
	return finding{}, false
}

// firstNotOutlived returns the first line after which the process made too few steps to show that it went on.
func (s *scan) firstNotOutlived(p Process) int {
	outlive := stepsToOutlive
	if p.Running {
		outlive = 1
	}
	if s.steps() < outlive {
		return 0
	}
	return s.stepLines[s.steps()-outlive]
}

// outlived reports whether the process went on after an error, or ended in a way that the error does not explain.
func (s *scan) outlived(f finding, p Process) bool {
	steps, chatter := s.steps()-f.steps, s.chatter-f.chatter
	switch {
	case steps >= stepsToOutlive, !f.trace.fromTop && s.since(s.datedLine(f)) > timeToOutlive,
		p.Running && !f.trace.fromTop && (steps > 0 || chatter > chatterWhileRunning):
		return true
	case f.Blame == basalt.BlameTransient:
		return chatter > chatterAfterTransient || !f.trace.fromTop && (steps > 1 || p.Running || bySignal(p.ExitCode) == SignalKilled || bySignal(p.ExitCode) == SignalTerm)
	case f.Blame == basalt.BlameHardware:
		return chatter > chatterAfterHardware
	}
	// Scripts go on after a command fails.
	return !f.raised && f.Blame == basalt.BlameWorkload && f.Cause != "code.device-assert" && chatter > chatterAfterTransient
}

// datedLine returns the line that tells when an error happened: its own, or the one that introduces its traceback.
func (s *scan) datedLine(f finding) line {
	if _, column := s.lines[f.line].clock(); column < 0 && f.trace.start > 0 {
		if intro := s.lines[f.trace.start-1]; containsAny(intro.lower, "error", "fail", "exception") {
			return intro
		}
	}
	return s.lines[f.line]
}

// beforeFlush finds a fatal traceback that seems outlived only because Python printed its buffered output on the way out.
func (s *scan) beforeFlush(p Process) (finding, bool) {
	if p.Running || p.ExitCode != 1 {
		return finding{}, false
	}
	for _, f := range slices.Backward(s.findings) {
		if f.Cause != LauncherSummary {
			return f, f.trace.fromTop && f.Blame != basalt.BlameTransient && s.lines[f.line].end-s.lines[s.lastStepLine()].end <= stdoutBuffer
		}
	}
	return finding{}, false
}

func (s *scan) lastStepLine() int {
	if len(s.stepLines) == 0 {
		return len(s.lines) - 1
	}
	return s.stepLines[len(s.stepLines)-1]
}

// supersedes reports whether a later finding explains the ending better than the best one so far.
// Otherwise the first error stands, since the later ones tend to follow from it.
func (s *scan) supersedes(later, best finding) bool {
	follows := later.trace.chained
	switch {
	case later.Cause == LauncherSummary:
		return false
	case best.Cause == LauncherSummary:
		return true
	case later.steps > best.steps && later.hasOwnCause() && later.Cause != best.Cause && s.lines[later.line].tag == s.lines[best.line].tag:
		return true
	case best.vague:
		// A general error often has its real reason on the next lines.
		return later.hasOwnCause() && !later.vague && (later.Blame != basalt.BlameTransient || !later.trace.open) ||
			later.Blame == basalt.BlameVictim && later.line-best.line <= 3 && !later.trace.open
	}
	switch best.Blame {
	case basalt.BlameUnknown:
		return explainsUnknown(later, best)
	case basalt.BlameVictim:
		return later.Cause == SignalKilled || later.hasOwnCause() && !later.vague && !follows && later.Blame != basalt.BlameTransient
	case basalt.BlameTransient:
		return overrulesTransient(later, best)
	case basalt.BlameHardware:
		return !best.raised && later.trace.open && !follows && later.Blame == basalt.BlameWorkload && !later.vague && !later.followsFromGPU(best)
	}
	return overrulesOwn(later, best)
}

// hasOwnCause reports whether the error says what went wrong in this process.
func (f finding) hasOwnCause() bool {
	return f.Blame != basalt.BlameVictim && f.Blame != basalt.BlameUnknown
}

// followsFromGPU reports whether a broken GPU can cause the error. One that cannot be used at all trips a program's checks.
func (f finding) followsFromGPU(fault finding) bool {
	return f.Cause == "code.illegal-access" || f.Cause == "code.diverged" || fault.Cause == "gpu.fabric-not-ready"
}

func explainsUnknown(later, best finding) bool {
	switch {
	case later.vague:
		return !best.raised && best.Cause != SignalKilled && best.Cause != SignalCrashed && later.trace.open
	case later.Blame == basalt.BlameVictim:
		return best.Cause != SignalKilled && best.Cause != SignalCrashed && best.Cause != "gpu.unspecified" && best.Cause != "io.write-failed"
	case later.Blame == basalt.BlameTransient:
		return best.Cause == IOFailed
	case later.Blame == basalt.BlameWorkload:
		return !later.trace.chained
	}
	return later.hasOwnCause()
}

func overrulesTransient(later, best finding) bool {
	switch {
	case later.Blame == basalt.BlameTransient:
		return !best.raised && later.raised
	case later.Blame == basalt.BlameVictim:
		return later.trace.chained || !best.raised && later.raised
	case later.Blame == basalt.BlameUnknown:
		return later.Cause != IOFailed && !later.trace.chained
	case later.vague:
		return later.trace.open && !later.trace.chained
	}
	return true
}

func overrulesOwn(later, best finding) bool {
	switch {
	case later.Blame == basalt.BlameHardware:
		return best.followsFromGPU(later) && later.Cause != "gpu.nvlink" || !best.raised && later.raised && best.Cause != "code.device-assert"
	case best.raised:
		// A reason that a rule knows says more than the bare type before it.
		return best.Cause == CodeException && later.Blame == basalt.BlameResources && !later.trace.open
	}
	// The program logged the earlier line and went on, until an exception ended it.
	return best.Cause != "code.device-assert" && best.Cause != "shm.full" && later.trace.open && !later.vague && later.hasOwnCause() &&
		(best.Blame == basalt.BlameWorkload || later.Blame != basalt.BlameTransient)
}
