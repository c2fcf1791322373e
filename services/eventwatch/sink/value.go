package sink

import (
	"strings"
	"unicode"

	"golang.org/x/net/publicsuffix"
)

// value is text from an event. A template compares it as it is, and prints it as String returns it.
type value string

// String returns one line in which a chat service finds no mention, link or formatting.
// Slack has no escape for its formatting marks, and each service has a dialect, so each mark gives way to a character that looks like it.
func (v value) String() string {
	text := []rune(strings.Join(strings.FieldsFunc(string(v), func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' }), " "))
	var out strings.Builder
	for i, r := range text {
		before := ' '
		if i > 0 {
			before = text[i-1]
		}
		out.WriteString(escapeRune(before, r, text[i+1:]))
	}
	return out.String()
}

// escapeRune returns what stands for a character, given the one before it and all that follow.
func escapeRune(before, r rune, after []rune) string {
	const toFullwidth = '！' - '!'
	var marks bool
	switch r {
	case '`':
		return "'"
	case '.':
		if before != ' ' && isTopLevelDomain(firstLabel(after)) {
			return "[.]"
		}
	case ':':
		if len(after) > 1 && after[0] == '/' && after[1] == '/' {
			return "[:]"
		}
	case '<', '>', '*', '~':
		marks = true
	case '_':
		marks = !inWord(before) || len(after) == 0 || !inWord(after[0])
	case '@':
		// Some services find these even in the middle of a word.
		next := strings.ToLower(firstLabel(after))
		marks = !inWord(before) || strings.HasPrefix(next, "everyone") || strings.HasPrefix(next, "here")
	case '#':
		marks = !inWord(before)
	case '(', '[':
		marks = before == ']'
	case '{':
		marks = before == '{' // An Adaptive Card runs {{DATE(...)}}.
	}
	if marks {
		return string(r + toFullwidth)
	}
	return string(r)
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// firstLabel returns the start of a text, as far as it could be one label of a host name.
func firstLabel(text []rune) string {
	end := 0
	for end < len(text) && (inWord(text[end]) || text[end] == '-') {
		end++
	}
	return strings.TrimRight(string(text[:end]), "-")
}

// isTopLevelDomain tells example.com, of which chat services make a link, from gpu.ecc.
func isTopLevelDomain(label string) bool {
	_, managed := publicsuffix.PublicSuffix("example." + strings.ToLower(label))
	return managed
}
