package deploy

import _ "embed" // for the file below

//go:embed charts/admission/webhooks.yaml
var webhooks string

// Webhooks returns the YAML from which the admission chart makes its webhook configurations.
func Webhooks() []byte {
	return []byte(webhooks)
}
