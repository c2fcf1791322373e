package ending

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// Excerpt makes a text fit to be stored as evidence: valid UTF-8 with no control
// codes but newlines, with secrets masked, and at most MaxEvidence bytes long.
func Excerpt(text string) string {
	return prose.Head(strings.TrimSpace(Mask(clean(text))), basalt.MaxEvidence)
}

// clean removes color codes and whatever else a terminal would act on. A carriage return starts a new line.
func clean(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for text != "" {
		plain := 0
		for plain < len(text) && (' ' <= text[plain] && text[plain] <= '~' || text[plain] == '\n') {
			plain++
		}
		out.WriteString(text[:plain])
		if text = text[plain:]; text == "" {
			break
		}
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\x1b':
			size = escapeLength(text)
		case r == '\r' && !strings.HasPrefix(text, "\r\n"):
			out.WriteByte('\n')
		case r == '\t':
			out.WriteString("    ")
		case !unicode.IsControl(r) && !unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp):
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

func withoutEscapes(text string) string {
	var out strings.Builder
	for {
		at := strings.IndexByte(text, '\x1b')
		if at < 0 {
			return out.String() + text
		}
		out.WriteString(text[:at])
		text = text[at+escapeLength(text[at:]):]
	}
}

// escapeLength measures the escape sequence that starts a text. None runs past its line.
func escapeLength(text string) int {
	ends := func(byte) bool { return true }
	switch {
	case strings.HasPrefix(text, "\x1b["):
		ends = func(c byte) bool { return c >= '@' }
	case strings.HasPrefix(text, "\x1b]"):
		ends = func(c byte) bool { return c == '\a' || c == '\\' }
	case !strings.HasPrefix(text, "\x1b("):
		return 1
	}
	for i := 2; i < len(text); i++ {
		if text[i] == '\n' {
			return i
		} else if ends(text[i]) {
			return i + 1
		}
	}
	return len(text)
}

// A secret's pattern matches the text to keep in its first group, and then the secret.
type secret struct {
	// hints are texts in lower case, one of which is in every match. They spare most lines the search.
	hints   []string
	pattern *regexp.Regexp
}

const (
	masked = "***"
	// secretName matches the end of a name such as HF_TOKEN or clientSecret, but not of max_tokens or tokenizer.
	secretName  = `(?:token|secret|passw(?:or)?d|passphrase|[_.-]pass|_pat|(?:\b|_)auth|pwd|credentials?|(?:api|wandb|access|secret|private|account|auth|license|signing|encryption|master)[_.-]?key(?:[_-]?id)?)`
	secretValue = `(?:\\?"[^"\n]*"?|'[^'\n]*'?|[^\s"']+)`
)

var secrets = []secret{
	{[]string{"private key"}, regexp.MustCompile(`(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)(?s:.*?)(?:-----END [A-Z ]*-----|\z)`)},
	{[]string{"://"}, regexp.MustCompile(`(://)(?:[^\s/@:]*:(?:[^\s/]*|[^\s\d/][^\s@]*)|[^\s/@:]+)(?P<after>@)`)},
	// Every store has its own names for the parts of a signed URL, so the whole query goes.
	{[]string{"?"}, regexp.MustCompile(`(/[^\s?]*\?)[\w.%-]+=[^\s"'<>)]*`)},
	{[]string{"hooks."}, regexp.MustCompile(`(hooks\.slack\.com/\w+/)[\w/]+`)},
	{[]string{"authorization", "cookie"}, regexp.MustCompile(`(?i)((?:authorization|cookie)\\?["']?\s*[:=] *b?\\?["']?)[^"'\n]+`)},
	{[]string{"bearer "}, regexp.MustCompile(`(?i)(\bbearer +)[\w.~+/=-]{6,}`)},
	{[]string{"token", "secret", "pass", "pwd", "credential", "key", "_pat", "auth"}, regexp.MustCompile(
		`(?i)(` + secretName + `\\?["']? *(?:=>?|:) *b?|--[\w-]*` + secretName + `["',]* +)` + secretValue)},
	{[]string{"_key=", "sig=", "signature="}, regexp.MustCompile(`(_KEY=|(?i:\bsig=|signature=))` + secretValue)},
	{[]string{"token ", "key ", "password ", "provided: "}, regexp.MustCompile(`(?i)(\b(?:token|api key|password)(?: is| provided:)? +["']?)[\w.+/=-]*\d[\w.+/=-]{7,}`)},
	{[]string{" -u ", "--user "}, regexp.MustCompile(`(curl .*(?:-u|--user) +[^\s:]+:)\S+`)},
	{[]string{"akia", "asia", "aiza", "hf_", "gh", "github_pat_", "glpat-", "sk-", "sk_", "xox", "eyj", "ya29.", "nvapi-", "wandb_v1_", "dapi"}, regexp.MustCompile(
		`(\b)(?:A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|(?:hf_|gh[pousr]_|sk_live_|dapi)[A-Za-z0-9]{16,}|` +
			`(?:github_pat_|glpat-|sk-|xox[a-z]-|nvapi-|wandb_v1_|ya29\.)[\w.-]{16,}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*)`)},
}

// Mask replaces tokens, passwords, keys, the credentials in URLs and the queries of URLs by "***".
// It knows secrets by their names and their forms, so it misses one that is printed bare and has no known form.
// It removes color codes, which could part a secret from its name.
func Mask(text string) string {
	text = withoutEscapes(text)
	lower := asciiLower(text)
	for _, s := range secrets {
		if containsAny(lower, s.hints...) {
			text = s.pattern.ReplaceAllString(text, "${1}"+masked+"${after}")
		}
	}
	return text
}

// quote returns the part of a line that is around a place in it, masked, in at most limit bytes.
func quote(text string, at, limit int) string {
	if len(text) <= limit {
		return Mask(text)
	}
	// Masking comes before the cut, which could part a secret from its name.
	const margin = 8 << 10
	from := max(0, at-margin)
	whole := Mask(text[from:min(len(text), at+margin)])
	start := min(len(Mask(text[from:at])), len(whole)) - limit/2
	if start <= 0 || len(whole) <= limit {
		return prose.Head(whole, limit)
	}
	return prose.Head("..."+strings.ToValidUTF8(whole[start:], ""), limit)
}
