package diagnosis

import "strings"

// Topic is one thing that a component was doing, such as pulling an image, with
// the rules that tell its failures apart. The same words mean different things
// in different topics: "not found" is fatal to a pull, but not to a mount.
//
// Phrases are matched without regard to case, by whole words, and never inside
// a name. In a phrase, "" stands for a name, a colon for any punctuation or
// either end of the message, "..." for any words, and a leading ^ for the start.
type Topic struct {
	Name string
	// Reasons put a signal in this topic.
	Reasons []string
	// Phrases put a signal in this topic when its reason says nothing.
	Phrases []string
	// Until, if the message has it, starts a part that is ignored.
	Until string
	// Rules are tried in order, and Otherwise is the cause if none matches.
	Rules     []Rule
	Otherwise Cause
}

// Rule gives a cause to a message that has any of its phrases.
type Rule struct {
	Cause   Cause
	Phrases []string
}

func when(cause Cause, phrases ...string) Rule { return Rule{Cause: cause, Phrases: phrases} }

// Topics returns the recognition rules, in the order in which their phrases are tried.
func Topics() []Topic {
	return []Topic{
		stoppingTopic(), refusalTopic(), evictionTopic(), taintEvictionTopic(), nodeAdmissionTopic(), appArmorTopic(),
		schedulingTopic(), gangTopic(), queueTopic(), bindingTopic(), provisionTopic(), attachTopic(), mountTopic(),
		sandboxTopic(), inspectTopic(), pullTopic(), containerTopic(), syncTopic(), exitTopic(),
	}
}

// phrase is a compiled phrase: runs of words that must appear in order.
type phrase struct {
	runs    []string
	atStart bool
}

func compilePhrase(source string) phrase {
	source, atStart := strings.CutPrefix(source, "^")
	p := phrase{atStart: atStart}
	for i, run := range strings.Split(source, " ... ") {
		// A full stop would merge with the run's own punctuation, so words fence it instead.
		words := strings.TrimSuffix(strings.TrimPrefix(string(toProse("< "+run+" >")), " : <"), "> : ")
		if atStart && i == 0 {
			words = " :" + words
		}
		p.runs = append(p.runs, words)
	}
	return p
}

func (p phrase) in(text prose) bool {
	rest := string(text)
	if p.atStart && !strings.HasPrefix(rest, p.runs[0]) {
		return false
	}
	for _, run := range p.runs {
		i := strings.Index(rest, run)
		if i < 0 {
			return false
		}
		rest = rest[i+len(run)-1:] // The last space also starts the next word.
	}
	return true
}

type phrases []phrase

func compilePhrases(sources []string) phrases {
	compiled := make(phrases, len(sources))
	for i, source := range sources {
		compiled[i] = compilePhrase(source)
	}
	return compiled
}

func (ps phrases) anyIn(text prose) bool {
	for _, p := range ps {
		if p.in(text) {
			return true
		}
	}
	return false
}

// matcher is a compiled Topic.
type matcher struct {
	topic   Topic
	selects phrases
	until   string
	rules   []phrases
}

func (t Topic) compile() *matcher {
	m := &matcher{topic: t, selects: compilePhrases(t.Phrases)}
	if t.Until != "" {
		m.until = compilePhrase(t.Until).runs[0]
	}
	for _, rule := range t.Rules {
		m.rules = append(m.rules, compilePhrases(rule.Phrases))
	}
	return m
}

func (m *matcher) cause(text prose) Cause {
	if m.until != "" {
		if i := strings.Index(string(text), m.until); i >= 0 {
			text = text[:i+len(m.until)]
		}
	}
	for i, rule := range m.rules {
		if rule.anyIn(text) {
			return m.topic.Rules[i].Cause
		}
	}
	return m.topic.Otherwise
}
