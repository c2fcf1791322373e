package diagnosis

import "strings"

// prose is a message reduced to what its component said, in a form that rules
// can search. It is lower case, with one space on each side of every word.
// Each run of punctuation is the word ":", as are the start and the end. Each
// quoted string, and each name in a place where components print names without
// quotes, is the word `"`.
//
// Words end only at spaces and at punctuation next to a space, so an image
// reference, URL, host or path is one word, and no phrase matches a part of it.
type prose string

const (
	pause = ":"
	name  = `"`

	// maxNesting bounds how deep errors quoted inside errors are followed.
	maxNesting = 4
)

func toProse(message string) prose {
	r := reader{out: make([]byte, 0, len(message)+16)}
	r.out = append(r.out, ' ')
	r.emit(pause)
	r.read(strings.ToLower(strings.TrimPrefix(message, "(combined from similar events): ")), 0)
	r.emit(pause)
	return prose(r.out)
}

type reader struct {
	out []byte
	// recent holds the latest words, newest first.
	recent [3]string
}

func (r *reader) emit(word string) {
	if word == pause && r.recent[0] == pause {
		return
	}
	r.out = append(append(r.out, word...), ' ')
	r.recent = [3]string{word, r.recent[0], r.recent[1]}
}

func (r *reader) read(text string, depth int) {
	for text != "" {
		switch c := text[0]; {
		case c == ' ' || c == '\t':
			text = text[1:]
		case c == '\n' || c == '\r':
			r.emit(pause)
			text = text[1:]
		case strings.HasPrefix(text, `\n`):
			r.emit(pause)
			text = text[2:]
		case c == '{' && r.recent[0] == "taint", c == '[' && strings.HasSuffix(r.recent[0], "volumes="):
			r.emit(name)
			text = text[min(indexAnyOrEnd(text, "]}")+1, len(text)):]
		case strings.IndexByte("([{", c) >= 0:
			r.emit(pause)
			text = text[1:]
		default:
			if inside, rest, ok := cutQuoted(text); ok {
				r.quoted(inside, rest, depth)
				text = rest
			} else {
				text = r.word(text)
			}
		}
	}
}

// word reads one word, with the punctuation that follows it, and returns the rest.
func (r *reader) word(text string) string {
	end := wordEnd(text)
	word := strings.TrimRight(text[:end], `:;,.!?)]}\`)
	switch {
	case word == "":
	case word == "=" && r.recent[0] == "desc": // gRPC's way to start an error.
		r.emit(pause)
	case r.expectsName():
		r.emit(name)
	default:
		r.emit(word)
	}
	if len(word) < end {
		r.emit(pause)
	}
	return text[end:]
}

func wordEnd(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case ' ', '\t', '\n', '\r', '"', '[':
			return i
		case '\\':
			if text[i-1] != '\\' {
				return i
			}
		}
	}
	return len(text)
}

// expectsName reports whether the words so far are ones that components follow with an unquoted name.
func (r *reader) expectsName() bool {
	switch last, before := r.recent[0], r.recent[1]; last {
	case "lookup":
		return before == pause
	case "for":
		return before == "denied" || before == "manifest"
	case "manifest":
		return before == "reading"
	case pause:
		return before == "image" && r.recent[2] == "such"
	}
	return false
}

// quoted reads a quoted string: a name, unless it is an error that one component quotes from another.
func (r *reader) quoted(inside, rest string, depth int) {
	isKey := strings.HasPrefix(rest, ":") && r.recent[0] == pause && (inside == "message" || inside == "details")
	switch {
	case isKey:
		r.emit("message")
	case depth < maxNesting && strings.Contains(inside, " ") && r.expectsError():
		r.emit(pause)
		r.read(inside, depth+1)
		r.emit(pause)
	default:
		r.emit(name)
	}
}

func (r *reader) expectsError() bool {
	introducer := r.recent[0]
	if introducer == pause {
		if r.recent[2] == "with" { // failed to "StartContainer" for "main" with ErrImagePull: "..."
			return true
		}
		introducer = r.recent[1]
	}
	switch strings.TrimSuffix(introducer, "=") {
	case "caused", "message", "msg", "err", "body", "desc":
		return true
	}
	return false
}

// cutQuoted splits text that starts with a quoted string. The quotes may be
// escaped, as they are inside another quoted string. A string that was cut
// short runs to the end, so that a truncated name is still a name.
func cutQuoted(text string) (inside, rest string, ok bool) {
	escapes := len(text) - len(strings.TrimLeft(text, `\`))
	if escapes == len(text) {
		return "", "", false
	}
	quote, body := text[escapes], text[escapes+1:]
	switch quote {
	case '"':
		run := 0
		for i := range len(body) {
			if body[i] == '"' && run%(2*escapes+2) == escapes {
				return body[:i-escapes], body[i+1:], true
			}
			if run++; body[i] != '\\' {
				run = 0
			}
		}
		return body, "", true
	case '\'', '`':
		inside, rest, _ = strings.Cut(body, string(quote))
		return inside, rest, true
	}
	return "", "", false
}

func indexAnyOrEnd(text, chars string) int {
	if i := strings.IndexAny(text, chars); i >= 0 {
		return i
	}
	return len(text)
}
