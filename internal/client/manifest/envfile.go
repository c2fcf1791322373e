package manifest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"
)

const maxEnvFileSize = 1 << 20

// Variable is an entry of an env file.
type Variable struct {
	Name, Value string
	// Inherited is true for a bare name, whose value is to come from the reader's own environment.
	Inherited bool
}

var (
	envComment = regexp.MustCompile(`\A[ \t]*(?:#.*)?(?:\n|\z)`)
	// The groups are the name, the equals sign, and the value in single quotes, in double quotes or bare.
	envEntry = regexp.MustCompile(`\A[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)` +
		`(?:[ \t]*(=)(?:[ \t]*(?:'([^']*)'|"((?:[^"\\]|\\(?s:.))*)")|([ \t]*?|[ \t]+[^\s'"#].*?|[^\s'"].*?)))?(?:[ \t]+#.*)?[ \t]*(?:\n|\z)`)
	expansion   = regexp.MustCompile(`\$[A-Za-z_{(]`)
	shellEscape = regexp.MustCompile(`\\([\\"$])`)
)

// ReadEnvFile reads lines of NAME=VALUE. The tools that read such files expand variables and escapes each in its own way,
// and the libraries drop what they cannot expand. So a value that would depend on the reader is refused.
func ReadEnvFile(path string) ([]Variable, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	defer file.Close()
	return readEnv(path, file)
}

func readEnv(path string, file io.Reader) ([]Variable, error) {
	text, err := readText(file, maxEnvFileSize)
	if err != nil {
		return nil, fileError(path, err)
	}
	var variables []Variable
	for rest, line := string(text), 1; rest != ""; {
		read := envComment.FindString(rest)
		if read == "" {
			var variable Variable
			if variable, read, err = readVariable(rest); err != nil {
				return nil, &Error{Position{File: path, Line: line}, err.Error()}
			}
			variables = append(variables, variable)
		}
		rest, line = rest[len(read):], line+strings.Count(read, "\n")
	}
	return variables, nil
}

// readVariable reads the entry that text starts with. Its errors quote no value, which could be a password.
func readVariable(text string) (variable Variable, read string, err error) {
	match := envEntry.FindStringSubmatch(text)
	if match == nil {
		return variable, "", errors.New("write NAME=VALUE, with the whole value or none of it in quotes")
	}
	name, literal, quoted, bare := match[1], match[3], match[4], strings.TrimSpace(match[5])
	switch unescaped := shellEscape.ReplaceAllString(quoted, " "); {
	case !utf8.ValidString(match[0]):
		err = fmt.Errorf("the value of %s is not UTF-8; save the file as UTF-8", name)
	case strings.ContainsRune(match[0], 0):
		err = fmt.Errorf("the value of %s holds a NUL, which no environment variable can; remove it", name)
	case expansion.MatchString(unescaped + " " + bare):
		err = fmt.Errorf("the value of %s refers to a variable, and none is expanded; write the value out, or put it in single quotes to keep the $", name)
	case strings.Contains(unescaped, `\`):
		err = fmt.Errorf("the value of %s has a backslash in double quotes; use single quotes to keep it, and a real line break for a new line", name)
	}
	return Variable{Name: name, Value: literal + shellEscape.ReplaceAllString(quoted, "$1") + bare, Inherited: match[2] == ""}, match[0], err
}
