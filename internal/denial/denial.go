// Package denial recognises the API server's refusals that a missing RBAC rule explains.
package denial

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Reason is the status reason of an object that a missing permission blocks.
const Reason = "PermissionDenied"

// The API server gives no structured detail, and uses 403 for quotas and admission too.
var missingRule = regexp.MustCompile(`User "([^"]*)" cannot (\S+) resource "([^"]*)" in API group "([^"]*)"(?: in the namespace "([^"]*)")?`)

// Request is what RBAC refused. Its namespace is empty if it was for the whole cluster.
type Request struct{ User, Verb, Resource, Group, Namespace string }

// FullResource returns the resource as kubectl names it, with its group.
func (r Request) FullResource() string { return strings.TrimSuffix(r.Resource+"."+r.Group, ".") }

// Parse finds the refused request in the message of a 403 response.
func Parse(message string) (Request, bool) {
	match := missingRule.FindStringSubmatch(message)
	if match == nil {
		return Request{}, false
	}
	return Request{User: match[1], Verb: match[2], Resource: match[3], Group: match[4], Namespace: match[5]}, true
}

// Explain says which permission is missing and how to grant it, if err is such a refusal.
func Explain(err error) (string, bool) {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) || !apierrors.IsForbidden(refusal) {
		return "", false
	}
	return ExplainMessage(refusal.ErrStatus.Message)
}

// ExplainMessage is Explain for the message of a 403 response.
func ExplainMessage(message string) (string, bool) {
	if r, ok := Parse(message); ok {
		return fmt.Sprintf("%s is forbidden to %s %s: add the rule {apiGroups: [%q], resources: [%s], verbs: [%s]} to its role; Basalt carries on once it is granted",
			r.User, r.Verb, r.FullResource(), r.Group, r.Resource, r.Verb), true
	}
	if strings.Contains(message, "cannot set blockOwnerDeletion") || strings.Contains(message, "cannot set an ownerRef") {
		return message + ": grant update on the owner's finalizers subresource and delete on the owned kind; Basalt carries on once they are granted", true
	}
	return "", false
}
