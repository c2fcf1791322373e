package service

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/yaml"

	"github.com/basalt-sh/basalt/deploy"
)

// reportMissingPermissions waits for the API server, then prints the rules that the service lacks.
// The service starts anyway: most of its work may not need them, and the rest resumes once they are granted.
func (r *Runtime) reportMissingPermissions(ctx context.Context, definition Definition) error {
	wanted, err := deploy.PermissionsOf(definition.Name)
	if definition.Permissions != nil {
		wanted, err = definition.Permissions()
	}
	if err != nil {
		return err
	}
	client, err := authorization.NewForConfig(r.Config)
	if err != nil {
		return err
	}
	for role, scope := range map[string]struct {
		namespace string
		rules     []rbacv1.PolicyRule
	}{"ClusterRole": {"", wanted.Cluster}, "Role": {r.Namespace, wanted.Namespace}} {
		missing, err := missingRules(ctx, client, scope.namespace, scope.rules)
		for ; err != nil; missing, err = missingRules(ctx, client, scope.namespace, scope.rules) {
			r.Log.Warn("waiting for the API server", "error", err)
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(time.Second):
			}
		}
		if len(missing) == 0 {
			continue
		}
		text, err := yaml.Marshal(missing)
		if err != nil {
			return err
		}
		r.Log.Error("missing permissions", "count", len(missing))
		fmt.Fprintf(os.Stderr, "# Add to the rules of the %s basalt-%s:\n%s", role, definition.Name, text)
	}
	return nil
}

// missingRules asks about each verb on each resource, which works with any authorizer.
func missingRules(ctx context.Context, client authorization.AuthorizationV1Interface, namespace string, rules []rbacv1.PolicyRule) ([]rbacv1.PolicyRule, error) {
	var missing []rbacv1.PolicyRule
	for _, rule := range rules {
		for _, single := range validation.BreakdownRule(rule) {
			if len(single.Resources) == 0 {
				continue
			}
			resource, subresource, _ := strings.Cut(single.Resources[0], "/")
			question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: namespace, Verb: single.Verbs[0], Group: single.APIGroups[0], Resource: resource, Subresource: subresource, Name: strings.Join(single.ResourceNames, ""),
			}}}
			answer, err := client.SelfSubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
			if err != nil {
				return nil, err
			}
			if !answer.Status.Allowed {
				missing = append(missing, single)
			}
		}
	}
	return missing, nil
}
