// Command asyncapi prints docs/asyncapi.yaml. Run it from the root of the repository.
package main

import (
	_ "embed"
	"fmt"
	"log"
	"maps"
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"
	"sigs.k8s.io/yaml"

	"github.com/basalt-sh/basalt/pkg/events"
)

//go:embed header.yaml
var header string

const schemasAt = "#/components/schemas/"

type document struct {
	Channels   map[string]channel   `json:"channels"`
	Operations map[string]operation `json:"operations"`
	Components components           `json:"components"`
}

type components struct {
	Parameters map[string]parameter   `json:"parameters"`
	Messages   map[string]message     `json:"messages"`
	Schemas    jsonschema.Definitions `json:"schemas"`
}

type reference struct {
	Ref string `json:"$ref"`
}

type parameter struct {
	Description string `json:"description"`
}

type channel struct {
	Address    string               `json:"address"`
	Parameters map[string]reference `json:"parameters"`
	Messages   map[string]reference `json:"messages"`
}

type operation struct {
	Action  string    `json:"action"`
	Channel reference `json:"channel"`
}

type message struct {
	Name     string             `json:"name"`
	Summary  string             `json:"summary"`
	Delivery string             `json:"x-delivery"`
	Stream   string             `json:"x-stream"`
	Payload  *jsonschema.Schema `json:"payload"`
}

// cloudEvent is the envelope, as Basalt fills it in.
type cloudEvent struct {
	SpecVersion     string `json:"specversion" jsonschema:"enum=1.0"`
	ID              string `json:"id" jsonschema:"minLength=1" jsonschema_description:"The same each time that the event is sent."`
	Source          string `json:"source" jsonschema:"pattern=^/basalt/(admission|controller|eventwatch|scheduler)$"`
	Type            string `json:"type"`
	Time            string `json:"time" jsonschema:"format=date-time"`
	Subject         string `json:"subject,omitempty" jsonschema_description:"The object's namespace and name, with a slash between."`
	DataContentType string `json:"datacontenttype" jsonschema:"enum=application/json"`
	Sequence        string `json:"sequence,omitempty" jsonschema:"pattern=^[0-9]+$" jsonschema_description:"Orders the guaranteed events of one job or flow, from 1."`
	TraceParent     string `json:"traceparent,omitempty" jsonschema_description:"W3C trace context, when tracing is on."`
}

func main() {
	text, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(text)
}

func generate() (string, error) {
	schemas, err := reflectSchemas()
	if err != nil {
		return "", err
	}
	doc := document{Channels: map[string]channel{}, Operations: map[string]operation{}, Components: components{
		Schemas: schemas, Messages: map[string]message{},
		Parameters: map[string]parameter{
			"namespace": {"The object's namespace, or _ if it has none."},
			"name":      {"The object's name, with _ for each dot."},
		},
	}}
	for _, noun := range events.Nouns() {
		for _, verb := range noun.Verbs() {
			if err := doc.add(noun, verb); err != nil {
				return "", err
			}
		}
	}
	text, err := yaml.Marshal(doc)
	return header + strings.ReplaceAll(string(text), "#/$defs/", schemasAt), err
}

func reflectSchemas() (jsonschema.Definitions, error) {
	reflector := jsonschema.Reflector{
		AllowAdditionalProperties: true, // Version 1 may gain fields.
		Mapper: func(t reflect.Type) *jsonschema.Schema {
			if t != reflect.TypeFor[events.Class]() {
				return nil
			}
			classes := &jsonschema.Schema{Type: "string"}
			for _, class := range events.NounSignal.Verbs() {
				classes.Enum = append(classes.Enum, class)
			}
			return classes
		},
	}
	if err := reflector.AddGoComments("github.com/basalt-sh/basalt", "pkg/events"); err != nil {
		return nil, err
	}
	schemas := jsonschema.Definitions{"CloudEvent": reflector.Reflect(cloudEvent{}).Definitions["cloudEvent"]}
	for _, noun := range events.Nouns() {
		maps.Copy(schemas, reflector.Reflect(events.NewData(noun)).Definitions)
	}
	return schemas, nil
}

func (d document) add(noun events.Noun, verb events.Verb) error {
	name, data := string(noun)+"."+string(verb), events.NewData(noun)
	described, ok := kinds()[name]
	if !ok {
		return fmt.Errorf("%s has no summary: add it to hack/asyncapi/events.go", name)
	}
	delivery, eventType := "best-effort", events.Event{Verb: verb, Data: data}.Type()
	if described.guaranteed {
		delivery = "at-least-once"
	}
	own := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties(), Required: []string{"data"}}
	own.Properties.Set("type", &jsonschema.Schema{Const: eventType})
	own.Properties.Set("data", &jsonschema.Schema{Ref: schemasAt + reflect.TypeOf(data).Elem().Name()})
	d.Components.Messages[name] = message{
		Name: eventType, Summary: described.summary, Delivery: delivery, Stream: events.StreamOf(noun),
		Payload: &jsonschema.Schema{AllOf: []*jsonschema.Schema{{Ref: schemasAt + "CloudEvent"}, own}},
	}
	d.Channels[name] = channel{
		Address:    "basalt.v1." + name + ".{namespace}.{name}",
		Parameters: map[string]reference{"namespace": {"#/components/parameters/namespace"}, "name": {"#/components/parameters/name"}},
		Messages:   map[string]reference{"event": {"#/components/messages/" + name}},
	}
	d.Operations[name] = operation{Action: "send", Channel: reference{"#/channels/" + name}}
	return nil
}
