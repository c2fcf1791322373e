package service

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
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

func missingRules(ctx context.Context, client authorization.AuthorizationV1Interface, namespace string, rules []rbacv1.PolicyRule) ([]rbacv1.PolicyRule, error) {
	var missing []rbacv1.PolicyRule
	for _, r := range deploy.Requests(rules, namespace) {
		question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &r}}
		answer, err := client.SelfSubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		if !answer.Status.Allowed {
			missing = append(missing, rbacv1.PolicyRule{
				Verbs: []string{r.Verb}, APIGroups: []string{r.Group}, Resources: []string{path.Join(r.Resource, r.Subresource)}, ResourceNames: strings.Fields(r.Name),
			})
		}
	}
	return missing, nil
}
