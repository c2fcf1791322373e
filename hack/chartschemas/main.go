// Command chartschemas writes each chart's values.schema.json from deploy/charts/schemas.yaml.
// Helm cannot share definitions between schemas, and YAML's anchors can.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"
)

const folder = "deploy/charts"

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	text, err := os.ReadFile(filepath.Join(folder, "schemas.yaml"))
	if err != nil {
		return err
	}
	var source struct {
		Charts map[string]map[string]json.RawMessage `json:"charts"`
	}
	if err := yaml.Unmarshal(text, &source); err != nil {
		return err
	}
	for chart, schema := range source.Charts {
		schema["$schema"] = json.RawMessage(`"http://json-schema.org/draft-07/schema#"`)
		schema["$comment"] = json.RawMessage(`"Generated from ../schemas.yaml by make generate. Do not edit."`)
		text, err := json.MarshalIndent(schema, "", "  ")
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, chart, "values.schema.json"), append(text, '\n'), 0o644); err != nil {
			return err
		}
	}
	return nil
}
