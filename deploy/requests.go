package deploy

import (
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// Requests spells rules out as one request for each verb on each resource, which any authorizer can answer.
func Requests(rules []rbacv1.PolicyRule, namespace string) []authorizationv1.ResourceAttributes {
	var requests []authorizationv1.ResourceAttributes
	for _, rule := range rules {
		for _, single := range validation.BreakdownRule(rule) {
			if len(single.Resources) == 0 {
				continue
			}
			resource, subresource, _ := strings.Cut(single.Resources[0], "/")
			request := authorizationv1.ResourceAttributes{
				Namespace: namespace, Verb: single.Verbs[0], Group: single.APIGroups[0],
				Resource: resource, Subresource: subresource, Name: strings.Join(single.ResourceNames, ""),
			}
			if !slices.Contains(requests, request) {
				requests = append(requests, request)
			}
		}
	}
	return requests
}
