package ending

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

type example struct {
	name, cause string
	process     Process
}

// steps is what a healthy training loop prints.
func steps(from, count int) string {
	var out strings.Builder
	for step := from; step < from+count; step++ {
		fmt.Fprintf(&out, "2026-03-01 10:00:00 INFO epoch 1 step %d loss 2.%d lr 0.0003\n", step, step)
	}
	return out.String()
}

// examples reads testdata/logs.txt. Each log follows "== CAUSE EXIT-CODE: NAME", and a line "<steps>" stands for a long healthy run.
func examples(t testing.TB) []example {
	content, err := os.ReadFile("testdata/logs.txt")
	if err != nil {
		t.Fatal(err)
	}
	header := regexp.MustCompile(`(?m)^== (\S+) (\d+|running): (.+)\n`)
	logs := header.Split(string(content), -1)[1:]
	var all []example
	for i, match := range header.FindAllStringSubmatch(string(content), -1) {
		code, _ := strconv.Atoi(match[2])
		log := strings.NewReplacer("<steps>\n", steps(100, 200), "<cr>", "\r", "<esc>", "\x1b").Replace(logs[i])
		all = append(all, example{match[3], match[1], Process{Log: log, ExitCode: int32(code), Running: match[2] == "running"}})
	}
	return all
}

func TestLogsGetTheirCauses(t *testing.T) {
	for _, e := range examples(t) {
		if got := Read(e.process, nil); got.Cause != e.cause {
			t.Errorf("%s: got %s from %q, want %s", e.name, got.Cause, got.Evidence, e.cause)
		}
	}
}

func TestNoiseBeforeAnErrorChangesNothing(t *testing.T) {
	all := examples(t)
	rapid.Check(t, func(t *rapid.T) {
		e, old := rapid.SampledFrom(all).Draw(t, "log"), rapid.SampledFrom(all).Draw(t, "outlived")
		if Read(e.process, nil).Evidence == "" {
			return
		}
		var noisy strings.Builder
		color, end := rapid.SampledFrom([]string{"", "\x1b[1;31m"}).Draw(t, "color"), rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end")
		for text := range strings.SplitSeq(old.process.Log+steps(1000, 200)+e.process.Log, "\n") {
			noisy.WriteString(color + text + end)
		}
		e.process.Log = noisy.String()
		if got := Read(e.process, nil); got.Cause != e.cause {
			t.Fatalf("%q after %q: got %s from %q, want %s", e.name, old.name, got.Cause, got.Evidence, e.cause)
		}
	})
}

func TestTheCatalogIsSound(t *testing.T) {
	if len(catalog.entries) != len(Causes()) {
		t.Error("a cause is listed twice")
	}
	for _, rule := range Rules() {
		if _, ok := Lookup(rule.Cause); !ok {
			t.Errorf("the cause %s is not described", rule.Cause)
		}
		for _, text := range slices.Concat(rule.Phrases, rule.With, rule.Unless) {
			if text != strings.ToLower(text) {
				t.Errorf("%q can never match, since it has capitals", text)
			}
		}
		for _, phrase := range rule.Phrases {
			text := strings.ReplaceAll(phrase, "*", " x ") + ". " + strings.Join(rule.With[:min(1, len(rule.With))], "")
			if got, _, _ := catalog.match(text); catalog.entries[got.Cause].Blame != catalog.entries[rule.Cause].Blame {
				t.Errorf("%q of %s is hidden by a rule for %q", phrase, rule.Cause, got.Cause)
			}
		}
	}
}

func TestAUsersSignaturesComeFirst(t *testing.T) {
	signatures, err := Compile([]basalt.Signature{
		{Cause: "data.bad-shard", Blame: basalt.BlameWorkload, Log: `ShardError: \S+$`, Mend: "Rebuild the shard."},
		{Cause: "license.busy", Blame: basalt.BlameTransient, Log: `(?i)no licen[sc]e`},
	})
	if err != nil {
		t.Fatal(err)
	}
	const ecc = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
	for log, want := range map[string]string{
		"ShardError: s-7\r\n" + ecc:                      "data.bad-shard",
		"\x1b[31mShardError\x1b[0m: s-7\nNo license":     "data.bad-shard",
		"WARNING No Licence is free":                     "license.busy",
		"ShardError: s-7\n" + steps(1, 50) + ecc:         "gpu.ecc",
		`    raise Failed("ShardError: x")` + "\n" + ecc: "gpu.ecc",
	} {
		got := Read(Process{Log: log, ExitCode: 1}, signatures)
		if got.Cause != want || got.Custom != (want != "gpu.ecc") || want == "data.bad-shard" && got.Mend != "Rebuild the shard." {
			t.Errorf("%.60q: got %+v, want %s", log, got, want)
		}
	}
	if _, err := Compile([]basalt.Signature{{Log: "a"}, {Log: "("}}); err == nil || !strings.Contains(err.Error(), "signatures[1].log") {
		t.Errorf("a bad pattern gave %v", err)
	}
}

func TestEvidenceQuotesTheErrorAndItsFrame(t *testing.T) {
	log := "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\n    main()\n  File \"data.py\", line 4, in load\n    rows[name]\nKeyError: 'x'\nbye\n"
	if got, want := Read(Process{Log: log, ExitCode: 1}, nil).Evidence, "File \"data.py\", line 4, in load\nKeyError: 'x'"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	long := strings.Repeat("é ", 30_000) + "password=" + strings.Repeat("s3cr3t", 300) + " CUDA out of memory " + strings.Repeat("é ", 30_000)
	if got := Read(Process{Log: long, ExitCode: 1}, nil).Evidence; !strings.Contains(got, "password=*** CUDA out of memory") || !utf8.ValidString(got) {
		t.Errorf("a long line gave %q", got)
	}
}

func TestEvidenceIsShortAndCleanWhateverTheLog(t *testing.T) {
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"\n", "\r", "\x1b[", "\x1b]0;", "\xff", "\u202e", "\x00", " ", "[rank1]:", "3: ", "(a pid=1)", "KeyError: ", "CUDA out of memory", `  File "a", line 1`,
		"Traceback (most recent call last):", "MPI_ABORT was invoked on rank 1", "retrying", "step 1", "WARNING ", "token=", strings.Repeat("界", 700),
	}))
	rapid.Check(t, func(t *rapid.T) {
		log := strings.Join(rapid.SliceOfN(pieces, 0, 60).Draw(t, "log"), "")
		for _, got := range []string{Read(Process{Log: log, ExitCode: 1}, nil).Evidence, Excerpt(log)} {
			steers := func(r rune) bool { return r != '\n' && unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }
			if len(got) > basalt.MaxEvidence || !utf8.ValidString(got) || strings.ContainsFunc(got, steers) {
				t.Fatalf("the evidence is %q", got)
			}
		}
	})
}

func TestMask(t *testing.T) {
	for text, want := range map[string]string{
		"GET https://b.s3.example/k?X-Amz-Credential=a%2Fb&X-Amz-Signature=f00 failed": "GET https://b.s3.example/k?*** failed",
		"with url: /c/blob?sv=2024&sig=abc%3D (Caused by x)":                           "with url: /c/blob?*** (Caused by x)",
		"postgres://app:p@ss@db:5432/runs":                                             "postgres://***@db:5432/runs",
		"https://0123abcd@git.example/repo":                                            "https://***@git.example/repo",
		"{'Authorization': 'Basic YTpi', 'Accept': 'x'}":                               "{'Authorization': '***', 'Accept': 'x'}",
		"sent Bearer abc.def-123 twice":                                                "sent Bearer *** twice",
		"AWS_SECRET_ACCESS_KEY=a/b+c WANDB_KEY=1 DB_PASS=x ok":                         "AWS_SECRET_ACCESS_KEY=*** WANDB_KEY=*** DB_PASS=*** ok",
		`{"password": "two words", "user": "app"}`:                                     `{"password": ***, "user": "app"}`,
		`['train.py', '--hf-token', 'abc', '--lr', '1']`:                               `['train.py', '--hf-token', ***, '--lr', '1']`,
		"login --password hunter2 now":                                                 "login --password *** now",
		"redis://app:a/b@db:6379 --wandb-key 1 GITHUB_PAT=x auth=y OAuth: failed":      "redis://***@db:6379 --wandb-key *** GITHUB_PAT=*** auth=*** OAuth: failed",
		"pulled oci://hub.example:5000/app@sha256:00 to file_path=x":                   "",
		"\x1b[36mtoken\x1b[0m=\x1b[35mabc\x1b[0m lr=1":                                 "token=*** lr=1",
		"saw \x1b[1mhf_" + strings.Repeat("a", 34) + "\x1b[0m":                         "saw ***",
		"curl -u app:hunter2 host":                                                     "curl -u app:*** host",
		"invalid token 0a1b2c3d4e5f6a7b":                                               "invalid token ***",
		"saw hf_" + strings.Repeat("a", 34) + " and AKIA" + strings.Repeat("A", 16):    "saw *** and ***",
		"eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln expired":                                  "*** expired",
		"-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- bad":      "-----BEGIN RSA PRIVATE KEY-----*** bad",
		"KeyError: 'lr' max_tokens=5 tokenizer=bpe at https://example.com/a in task-1": "",
	} {
		if want == "" {
			want = text
		}
		if got := Mask(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	var failures string
	for _, e := range examples(b) {
		failures += strings.ReplaceAll(e.process.Log, steps(100, 200), "")
	}
	for name, unit := range map[string]string{
		"training": steps(1, 1000), "errors": failures, "short-lines": "a\n", "one-line": "xid (pci: connection reset token=", "retries": "connection reset\nretrying\n",
	} {
		log := strings.Repeat(unit, MaxTail/len(unit)+1) + "\nKeyError: 'x'"
		b.Run(name, func(b *testing.B) {
			b.SetBytes(MaxTail)
			for b.Loop() {
				Read(Process{Log: log, ExitCode: 1}, nil)
			}
		})
	}
}
