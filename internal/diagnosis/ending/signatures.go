package ending

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
)

// Signatures are a user's own signatures, compiled. The zero value has none.
// Lists may be joined: an earlier signature wins over a later one.
type Signatures []Signature

// Signature is one of a user's signatures, compiled.
type Signature struct {
	spec    basalt.Signature
	pattern *regexp.Regexp
	// steps is the size of the pattern's program. A search costs at most that for each byte.
	steps int
}

// Compile compiles the signatures of a FailurePolicy.
func Compile(specs []basalt.Signature) (Signatures, error) {
	var compiled Signatures
	for i, spec := range specs {
		signature, err := compileSignature(spec)
		if err != nil {
			return nil, fmt.Errorf("signatures[%d].log: %w", i, err)
		}
		compiled = append(compiled, signature)
	}
	return compiled, nil
}

func compileSignature(spec basalt.Signature) (Signature, error) {
	parsed, err := syntax.Parse(spec.Log, syntax.Perl)
	if err != nil {
		return Signature{}, err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return Signature{}, err
	}
	pattern, err := regexp.Compile(spec.Log)
	return Signature{spec: spec, pattern: pattern, steps: len(program.Inst)}, err
}

const (
	// searchSteps bounds what all signatures together may spend on one log. Large ones search only its end, but at least minSearched bytes.
	searchSteps = 16 << 20
	minSearched = 2 << 10
)

// match returns the last line that the first matching signature finds, among those that the program did not outlive.
func (signatures Signatures) match(s *scan, p Process) (finding, bool) {
	steps := 1
	for _, signature := range signatures {
		steps += signature.steps
	}
	from := s.firstNotOutlived(p)
	for _, signature := range signatures {
		if i, at, ok := signature.lastIn(s.lines[from:], max(minSearched, searchSteps/steps)); ok {
			spec := signature.spec
			return finding{Entry: Entry{Cause: spec.Cause, Blame: spec.Blame, Mend: spec.Mend}, line: from + i, at: at}, true
		}
	}
	return finding{}, false
}

func (s Signature) lastIn(lines []line, budget int) (index, at int, ok bool) {
	prefix, _ := s.pattern.LiteralPrefix()
	for i, l := range slices.Backward(lines) {
		if !strings.Contains(l.text, prefix) || strings.HasPrefix(l.said(), "raise ") {
			continue
		}
		if match := s.pattern.FindStringIndex(l.text[:min(len(l.text), budget)]); match != nil {
			return i, match[0], true
		}
		if budget -= len(l.text); budget <= 0 {
			break
		}
	}
	return 0, 0, false
}
