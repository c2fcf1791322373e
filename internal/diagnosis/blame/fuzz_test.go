package blame

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/basalt-sh/basalt/internal/diagnosis/ending"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// FuzzLogs reads a log alone, and as that of one member of a gang.
func FuzzLogs(f *testing.F) {
	examples, err := os.ReadFile("../ending/testdata/logs.txt")
	if err != nil {
		f.Fatal(err)
	}
	expand := strings.NewReplacer("<steps>\n", training, "<cr>", "\r", "<esc>", "\x1b")
	peers := []string{timeout, closedBy(0), ecc, training, mpiAbort(1, ""), ""}
	for i, log := range regexp.MustCompile(`(?m)^== .*\n`).Split(string(examples), -1)[1:] {
		f.Add(expand.Replace(log), peers[i%len(peers)], []uint8{1, 1, 134, 137, 0}[i%5], uint16(len(log)-9))
	}
	f.Add("\x1b]0;title\a\x1b[31mValueError\x1b[0m: \u202e\xff\x00\u009b"+strings.Repeat("é ", 600), reset, uint8(1), uint16(700))

	f.Fuzz(func(t *testing.T, log, peerLog string, exitCode uint8, place uint16) {
		if len(log)+len(peerLog) > 16<<10 {
			t.Skip("longer inputs only slow the search")
		}
		// Code 0 stands for a process that still runs.
		process := ending.Process{Log: log, ExitCode: int32(exitCode), Running: exitCode == 0}
		checkReading(t, process)
		checkSecretStaysHidden(t, process, int(place)%(len(log)+1))
		checkAttribution(t, gangOf(exits(0, process.ExitCode, log), exits(1, 1, peerLog), runs(training)))
	})
}

func checkReading(t *testing.T, process ending.Process) {
	log, reading := process.Log, ending.Read(process, nil)
	if entry, known := ending.Lookup(reading.Cause); !known || entry != reading.Entry {
		t.Fatalf("%+v is not in the catalog", reading.Entry)
	}
	checkEvidence(t, reading.Evidence)
	if free := reading.Blame == basalt.BlameHardware || reading.Blame == basalt.BlameTransient; free && reading.Evidence == "" {
		t.Fatalf("%s earns a free restart with no evidence", reading.Cause)
	}
	if !strings.ContainsAny(log, "\r\x1b") {
		process.Log = "\uFEFF" + strings.ReplaceAll(log, "\n", "\x1b[0m\r\n\x1b[31m")
		if other := ending.Read(process, nil); !reflect.DeepEqual(reading, other) {
			t.Fatalf("a byte-order mark, colors and CRLF turn %+v into %+v", reading, other)
		}
	}
	recovered := ending.Process{Log: log + "\n" + training + "step 5 loss 1\nstep 6 loss 1\n", Running: true}
	if got := ending.Read(recovered, nil); got.Evidence != "" {
		t.Fatalf("a process that trains on is blamed for %q", got.Evidence)
	}
}

func checkEvidence(t *testing.T, evidence string) {
	steers := func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }
	if len(evidence) > basalt.MaxEvidence || !utf8.ValidString(evidence) || strings.ContainsFunc(evidence, steers) {
		t.Fatalf("this evidence is not fit to show: %q", evidence)
	}
}

func checkSecretStaysHidden(t *testing.T, process ending.Process, at int) {
	const start = "hf_Zq7Zq7Zq"
	if strings.Contains(process.Log, "Zq") {
		return
	}
	process.Log = process.Log[:at] + "  \x1b[1m" + start + strings.Repeat("7Zq", 9) + "\x1b[0m " + process.Log[at:]
	// An escape sequence that the log leaves open takes the token's surroundings with it.
	if line := process.Log[strings.LastIndexByte(process.Log[:at], '\n')+1 : at]; strings.Contains(line, "\x1b") {
		return
	}
	for _, shown := range []string{ending.Read(process, nil).Evidence, ending.Mask(process.Log)} {
		if strings.Contains(shown, start) {
			t.Fatalf("the token shows in %q", shown)
		}
	}
}

func checkAttribution(t *testing.T, members []Member) {
	result := Attribute(members, nil)
	d := result.Diagnosis
	checkEvidence(t, d.Evidence)
	if _, known := ending.Lookup(d.Cause); !known || d.Pod == "" || int(d.Victims) >= len(members) {
		t.Fatalf("the diagnosis is %s", summary(result))
	}
	if d.Confirmed || result.Disruption {
		t.Fatalf("logs alone have given %s", summary(result))
	}
	slices.Reverse(members)
	if other := Attribute(members, nil); !reflect.DeepEqual(result, other) {
		t.Fatalf("the members' order turns %s into %s", summary(result), summary(other))
	}
}
