// Package webhookconfig builds the registrations of Basalt's admission webhooks
// from the same file as the chart.
package webhookconfig

import (
	"bytes"
	"fmt"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/basalt-sh/basalt/deploy"
)

// Name is the name of both configurations.
const Name = "basalt-admission"

type source struct {
	Mutating []struct {
		admissionregistrationv1.MutatingWebhook `json:",inline"`
		Path                                    string `json:"path"`
	} `json:"mutating"`
	Validating []struct {
		admissionregistrationv1.ValidatingWebhook `json:",inline"`
		Path                                      string `json:"path"`
	} `json:"validating"`
}

// Configurations returns the registrations for a server that is reached by the given URL or Service.
// Each webhook gets its own path. The namespace is that of Basalt's service accounts.
func Configurations(server admissionregistrationv1.WebhookClientConfig, namespace string) (
	*admissionregistrationv1.MutatingWebhookConfiguration, *admissionregistrationv1.ValidatingWebhookConfiguration,
) {
	var hooks source
	if err := yaml.Unmarshal(bytes.ReplaceAll(deploy.Webhooks(), []byte("NAMESPACE"), []byte(namespace)), &hooks); err != nil {
		panic(fmt.Sprintf("the embedded webhooks.yaml is malformed: %v", err))
	}
	version := admissionregistrationv1.SchemeGroupVersion.String()
	mutating := &admissionregistrationv1.MutatingWebhookConfiguration{
		TypeMeta:   metav1.TypeMeta{APIVersion: version, Kind: "MutatingWebhookConfiguration"},
		ObjectMeta: metav1.ObjectMeta{Name: Name},
	}
	for _, hook := range hooks.Mutating {
		hook.ClientConfig = atPath(server, hook.Path)
		mutating.Webhooks = append(mutating.Webhooks, hook.MutatingWebhook)
	}
	validating := &admissionregistrationv1.ValidatingWebhookConfiguration{
		TypeMeta:   metav1.TypeMeta{APIVersion: version, Kind: "ValidatingWebhookConfiguration"},
		ObjectMeta: metav1.ObjectMeta{Name: Name},
	}
	for _, hook := range hooks.Validating {
		hook.ClientConfig = atPath(server, hook.Path)
		validating.Webhooks = append(validating.Webhooks, hook.ValidatingWebhook)
	}
	return mutating, validating
}

func atPath(server admissionregistrationv1.WebhookClientConfig, path string) admissionregistrationv1.WebhookClientConfig {
	config := *server.DeepCopy()
	if config.URL != nil {
		*config.URL = strings.TrimSuffix(*config.URL, "/") + path
	}
	if config.Service != nil {
		config.Service.Path = &path
	}
	return config
}
