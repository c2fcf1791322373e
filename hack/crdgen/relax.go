package main

import apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

// relax corrects the markers on Volcano's types where they are wrong for Basalt.
func relax(kind string, root *apiextensions.JSONSchemaProps) {
	switch kind {
	case "Job", "JobTemplate":
		defaultTaskRetries(root.Properties["spec"])
	case "CronJob":
		defaultTaskRetries(root.Properties["spec"].Properties["jobTemplate"].Properties["spec"])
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

// defaultTaskRetries lets Go code tell an explicit maxRetry: 0 from an absent one.
func defaultTaskRetries(jobSpec apiextensions.JSONSchemaProps) {
	task := jobSpec.Properties["tasks"].Items.Schema
	retries := task.Properties["maxRetry"]
	retries.Default = &apiextensions.JSON{Raw: []byte("3")}
	task.Properties["maxRetry"] = retries
}

// partial makes a schema fit a patch: a default would overwrite the template's
// value, and a required field would have to be repeated.
func partial(schema apiextensions.JSONSchemaProps) apiextensions.JSONSchemaProps {
	schema.Default, schema.Required = nil, nil
	for name, property := range schema.Properties {
		schema.Properties[name] = partial(property)
	}
	if len(schema.XListMapKeys) > 0 {
		// The API server wants the keys of such a list required or defaulted.
		schema.XListType, schema.XListMapKeys = nil, nil
	}
	if schema.Items != nil {
		*schema.Items.Schema = partial(*schema.Items.Schema)
	}
	return schema
}
