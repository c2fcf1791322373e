package main

import apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

// relax undoes markers on Volcano's types that are wrong where Basalt uses them.
func relax(kind string, root *apiextensions.JSONSchemaProps) {
	switch kind {
	case "Queue":
		// Two services patch their own fields of the status, in either order.
		status := root.Properties["status"]
		status.Required = nil
		root.Properties["status"] = status
	case "JobFlow":
		step := root.Properties["spec"].Properties["flows"].Items.Schema
		step.Properties["patch"] = partial(step.Properties["patch"])
	}
}

// partial makes a schema fit a patch: a default would overwrite the template's
// value, and a required field would have to be repeated. The keys of lists keep
// both, as the API server demands.
func partial(schema apiextensions.JSONSchemaProps) apiextensions.JSONSchemaProps {
	schema.Default, schema.Required = nil, nil
	for name, property := range schema.Properties {
		schema.Properties[name] = partial(property)
	}
	if schema.Items != nil && len(schema.XListMapKeys) == 0 {
		*schema.Items.Schema = partial(*schema.Items.Schema)
	}
	return schema
}
