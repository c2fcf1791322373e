package certificate

import (
	"bytes"
	"context"
	"fmt"
	"net/url"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/webhookconfig"
)

// registration is a webhook configuration, and the part of each webhook that says how to reach the service.
type registration struct {
	object  client.Object
	clients []*admissionregistrationv1.WebhookClientConfig
}

type registrations []registration

func readRegistrations(ctx context.Context, reader client.Reader) (registrations, error) {
	var (
		mutating   admissionregistrationv1.MutatingWebhookConfiguration
		validating admissionregistrationv1.ValidatingWebhookConfiguration
	)
	all := registrations{{object: &mutating}, {object: &validating}}
	for _, r := range all {
		if err := reader.Get(ctx, client.ObjectKey{Name: webhookconfig.Name}, r.object); err != nil {
			return nil, fmt.Errorf("reading the webhook configurations: %w", err)
		}
	}
	for i := range mutating.Webhooks {
		all[0].clients = append(all[0].clients, &mutating.Webhooks[i].ClientConfig)
	}
	for i := range validating.Webhooks {
		all[1].clients = append(all[1].clients, &validating.Webhooks[i].ClientConfig)
	}
	return all, nil
}

// hosts returns the names under which the API server calls the service.
func (all registrations) hosts() []string {
	hosts := sets.New[string]()
	for _, r := range all {
		for _, config := range r.clients {
			if config.Service != nil {
				hosts.Insert(config.Service.Name + "." + config.Service.Namespace + ".svc")
			} else if address, err := url.Parse(*config.URL); err == nil {
				hosts.Insert(address.Hostname())
			}
		}
	}
	return sets.List(hosts)
}

// trust sets each caBundle to what bundle makes of it, and writes the configurations that this changes.
func (all registrations) trust(ctx context.Context, writer client.Writer, bundle func(current []byte) []byte) error {
	for _, r := range all {
		changed := false
		for _, config := range r.clients {
			if wanted := bundle(config.CABundle); !bytes.Equal(wanted, config.CABundle) {
				config.CABundle, changed = wanted, true
			}
		}
		if !changed {
			continue
		}
		if err := writer.Update(ctx, r.object); err != nil {
			return fmt.Errorf("writing the webhooks' caBundle: %w", err)
		}
	}
	return nil
}
