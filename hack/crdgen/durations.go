package main

import (
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// durationPattern admits only what time.ParseDuration can read, with too few digits to overflow.
const durationPattern = `^-?(0|\d{1,6}(\.\d+)?h|\d{1,7}(\.\d+)?m|\d{1,9}(\.\d+)?(s|ms|us|µs|ns))(\d{1,7}(\.\d+)?(m|s|ms|us|µs|ns)){0,4}$`

// checkDurations gives a pattern to the durations in Volcano's specs, which are any string there.
// One stored value that cannot be decoded would stop every Go client from listing its kind.
func checkDurations(schema *apiextensions.JSONSchemaProps, path string) {
	if strings.HasSuffix(path, ".policies.timeout") || strings.HasSuffix(path, ".runningEstimate") {
		schema.Pattern = durationPattern
	}
	for name, property := range schema.Properties {
		checkDurations(&property, path+"."+name)
		schema.Properties[name] = property
	}
	if schema.Items != nil {
		checkDurations(schema.Items.Schema, path)
	}
}
