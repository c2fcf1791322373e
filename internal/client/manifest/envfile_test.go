package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func readEnvText(t *testing.T, text string) ([]Variable, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "train.env")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadEnvFile(path)
}

func TestAnEnvFileMeansTheSameHoweverItIsSaved(t *testing.T) {
	const clean = "RATE=0.1\nTITLE=über run\nEMPTY=\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":         clean,
		"from Notepad":  "\uFEFFRATE=0.1\r\nTITLE=über run\r\nEMPTY=",
		"as UTF-16":     wide,
		"for a shell":   "#!/bin/sh\nexport RATE='0.1'\n\nexport\tTITLE=\"über run\"\nexport EMPTY=\"\"\n",
		"with spaces":   "  RATE = 0.1  \nTITLE= \"über run\" \nEMPTY= \n \n",
		"with comments": "# rates\nRATE=0.1 # low # or not\nTITLE='über run'  # it's new\nEMPTY= # none\n# end",
	} {
		got, err := readEnvText(t, text)
		if diff := cmp.Diff([]Variable{{Name: "RATE", Value: "0.1"}, {Name: "TITLE", Value: "über run"}, {Name: "EMPTY"}}, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestAnEnvFileKeepsEveryCharacterOfAValue(t *testing.T) {
	for written, want := range map[string]string{
		`http://h/p?a=b#top`: `http://h/p?a=b#top`, `#fff`: `#fff`, `it's`: `it's`, `{"a": 1}`: `{"a": 1}`, `C:\new`: `C:\new`, `5$`: `5$`,
		`'$HOME \n # x'`: `$HOME \n # x`, `"say \"\$x\" \\"`: `say "$x" \`, "'one\ntwo'": "one\ntwo", "\"one\ntwo\"": "one\ntwo",
	} {
		got, err := readEnvText(t, "A="+written+"\nB\n")
		if diff := cmp.Diff([]Variable{{Name: "A", Value: want}, {Name: "B", Inherited: true}}, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", written, err, diff)
		}
	}
}

func TestAnEnvFileIsRefusedWhereItCouldMeanTwoThings(t *testing.T) {
	for line, want := range map[string]string{
		"PATH=$PATH:/secret": "refers to a variable", `A="${B}secret"`: "refers to a variable", "A=$(cat secret)": "refers to a variable",
		`A="secret\n"`: "backslash", `A="secret`: "write NAME=VALUE", `A='se'cret`: "write NAME=VALUE", "A: secret": "write NAME=VALUE",
		"=secret": "write NAME=VALUE", "set A=secret": "write NAME=VALUE", "A=secret\xfc": "not UTF-8", "A=se\x00cret": "holds a NUL",
	} {
		_, err := readEnvText(t, "KEY='a\nb'\n"+line+"\n")
		if _, problem, _ := strings.Cut(errorText(err), "train.env:3: "); !strings.Contains(problem, want) || strings.Contains(problem, "secret") {
			t.Errorf("%s: got %v, want %q at line 3, and no value", line, err, want)
		}
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
