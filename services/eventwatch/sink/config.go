package sink

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/basalt-sh/basalt/pkg/events"
)

const (
	defaultTimeout     = 10 * time.Second
	defaultMaxAttempts = 12
)

// mode is one of the two content modes of the CloudEvents HTTP binding.
type mode string

const (
	structured mode = "structured"
	binary     mode = "binary"
)

// config is one sink, as the operator writes it.
type config struct {
	Name   string        `json:"name"`
	URL    string        `json:"url"`
	Filter events.Filter `json:"filter"`
	Mode   mode          `json:"mode"`
	// The two secrets are read for each request, so they can be rotated without a restart.
	BearerTokenFile string          `json:"bearerTokenFile"`
	SigningKeyFile  string          `json:"signingKeyFile"`
	CAFile          string          `json:"caFile"`
	Timeout         metav1.Duration `json:"timeout"`
	MaxAttempts     int             `json:"maxAttempts"`
}

// parseConfig reads a sinks file and fills in the defaults.
func parseConfig(text []byte) ([]config, error) {
	var file struct {
		Sinks []config `json:"sinks"`
	}
	if err := yaml.UnmarshalStrict(text, &file); err != nil {
		return nil, err
	}
	var problems field.ErrorList
	for i := range file.Sinks {
		c, path := &file.Sinks[i], field.NewPath("sinks").Index(i)
		c.Mode = cmp.Or(c.Mode, structured)
		c.Timeout.Duration = cmp.Or(c.Timeout.Duration, defaultTimeout)
		c.MaxAttempts = cmp.Or(c.MaxAttempts, defaultMaxAttempts)
		problems = append(problems, c.validate(path)...)
		if slices.ContainsFunc(file.Sinks[:i], func(other config) bool { return other.Name == c.Name }) {
			problems = append(problems, field.Duplicate(path.Child("name"), c.Name))
		}
	}
	return file.Sinks, problems.ToAggregate()
}

func (c config) validate(path *field.Path) (problems field.ErrorList) {
	if len(validation.IsDNS1123Label(c.Name)) > 0 {
		problems = append(problems, field.Invalid(path.Child("name"), c.Name, "use up to 63 lower-case letters, digits and dashes"))
	}
	if address, err := url.Parse(c.URL); err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		// A webhook's URL is often its secret.
		problems = append(problems, field.Invalid(path.Child("url"), field.OmitValueType{}, "write it as https://host/path"))
	}
	switch {
	case c.Mode != structured && c.Mode != binary:
		problems = append(problems, field.NotSupported(path.Child("mode"), c.Mode, []mode{structured, binary}))
	case c.Mode == binary && c.SigningKeyFile != "":
		problems = append(problems, field.Invalid(path.Child("mode"), c.Mode, "a signature covers only the body, so use structured with signingKeyFile"))
	}
	if c.Timeout.Duration < 0 {
		problems = append(problems, field.Invalid(path.Child("timeout"), c.Timeout.Duration.String(), "must be positive"))
	}
	if c.MaxAttempts < 0 {
		problems = append(problems, field.Invalid(path.Child("maxAttempts"), c.MaxAttempts, "must be at least 1"))
	}
	return append(problems, validateFilter(c.Filter, path.Child("filter"))...)
}

func validateFilter(filter events.Filter, path *field.Path) (problems field.ErrorList) {
	if filter.Noun != "" && !slices.Contains(events.Nouns(), filter.Noun) {
		return field.ErrorList{field.NotSupported(path.Child("noun"), filter.Noun, events.Nouns())}
	}
	var verbs []events.Verb
	for _, noun := range events.Nouns() {
		if filter.Noun == "" || filter.Noun == noun {
			verbs = append(verbs, noun.Verbs()...)
		}
	}
	if filter.Verb != "" && !slices.Contains(verbs, filter.Verb) {
		slices.Sort(verbs)
		problems = append(problems, field.NotSupported(path.Child("verb"), filter.Verb, slices.Compact(verbs)))
	}
	for _, part := range []struct{ field, value string }{{"namespace", filter.Namespace}, {"name", filter.Name}} {
		if strings.ContainsAny(part.value, "*>, ") {
			problems = append(problems, field.Invalid(path.Child(part.field), part.value, "give one exact name, or leave it out to match all"))
		}
	}
	return problems
}
