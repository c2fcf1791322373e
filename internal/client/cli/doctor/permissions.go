package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/prose"
)

type request = authorizationv1.ResourceAttributes

func (d *Doctor) checkPermissions(ctx context.Context, service string) Result {
	check, account := service+" permissions", "basalt-"+service
	var parts []string
	switch {
	case service == "controller" && d.IncidentsOnly:
		parts = []string{"incidents", "leader"}
	case service == "admission":
		// It needs the rest only to issue its own certificates, and then the webhook check fails without them.
		parts = []string{"review"}
	}
	wanted, err := deploy.PermissionsOf(service, parts...)
	if err != nil {
		return Result{Verdict: Failed, Check: check, Detail: err.Error()}
	}
	denied, err := d.refusedTo(ctx, account, wanted)
	switch {
	case err != nil:
		return unchecked(check, "create subjectaccessreviews", err)
	case len(denied) == 0:
		return Result{Verdict: OK, Check: check, Detail: fmt.Sprintf("%s/%s has all that it needs", d.Namespace, account)}
	case service == "controller" && !d.IncidentsOnly && d.lacksOnlyLogs(ctx, account, denied):
		return Result{Warning, check, fmt.Sprintf("%s/%s may not read logs, so it finds no stalls and diagnoses failures without them", d.Namespace, account),
			"Unless that is meant, set the controller's readLogs to true."}
	}
	return Result{Failed, check, fmt.Sprintf("%s/%s may not %s", d.Namespace, account, prose.List(denied, 6)),
		fmt.Sprintf("Install or upgrade the chart, or add those rules to the ClusterRole and Role %s; they are in deploy/charts/%s/rbac.", account, service)}
}

// lacksOnlyLogs reports whether the controller is denied just what readLogs: false leaves out.
func (d *Doctor) lacksOnlyLogs(ctx context.Context, account string, denied []string) bool {
	logs, err := deploy.PermissionsOf("controller", "logs")
	if err != nil {
		return false
	}
	deniedOfLogs, err := d.refusedTo(ctx, account, logs)
	return err == nil && len(deniedOfLogs) == len(denied) && slices.Contains(denied, "get pods/log")
}

// refusedTo returns what a service account is not allowed of some permissions, in words.
func (d *Doctor) refusedTo(ctx context.Context, account string, wanted deploy.Permissions) ([]string, error) {
	requests := slices.Concat(deploy.Requests(wanted.Cluster, ""), deploy.Requests(wanted.Namespace, d.Namespace))
	return refused(ctx, requests, func(ctx context.Context, r *request) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			ResourceAttributes: r, User: "system:serviceaccount:" + d.Namespace + ":" + account,
			Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + d.Namespace, "system:authenticated"},
		}}
		err := d.Cluster.Create(ctx, review)
		return review.Status.Allowed, err
	})
}

func (d *Doctor) checkOwnPermissions(ctx context.Context) Result {
	const check = "your permissions"
	requests := deploy.Requests([]rbacv1.PolicyRule{
		{APIGroups: []string{"batch.volcano.sh"}, Resources: []string{"jobs"}, Verbs: []string{"create", "get", "list", "watch", "patch", "delete"}},
		{APIGroups: []string{"bus.volcano.sh"}, Resources: []string{"commands"}, Verbs: []string{"create"}},
		{APIGroups: []string{""}, Resources: []string{"pods", "events"}, Verbs: []string{"list"}},
		{APIGroups: []string{""}, Resources: []string{"pods/log"}, Verbs: []string{"get"}},
	}, d.Cluster.Namespace)
	denied, err := refused(ctx, requests, func(ctx context.Context, r *request) (bool, error) {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: r}}
		err := d.Cluster.Create(ctx, review)
		return review.Status.Allowed, err
	})
	switch {
	case err != nil:
		return unchecked(check, "create selfsubjectaccessreviews", err)
	case len(denied) == 0:
		return Result{Verdict: OK, Check: check, Detail: "you can run jobs in " + d.Cluster.Namespace}
	}
	return Result{Warning, check, fmt.Sprintf("in %s you may not %s", d.Cluster.Namespace, prose.List(denied, 6)), "Choose another namespace with -n, or ask to be bound to the role edit in this one."}
}

// refused returns the requests that are not allowed, in words.
func refused(ctx context.Context, requests []request, allowed func(context.Context, *request) (bool, error)) ([]string, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	denied := make([]string, len(requests))
	for i, r := range requests {
		group.Go(func() error {
			ok, err := allowed(ctx, &r)
			if !ok {
				denied[i] = r.Verb + " " + strings.TrimSuffix(strings.TrimSuffix(r.Resource+"."+r.Group, ".")+"/"+r.Subresource, "/")
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(denied, func(text string) bool { return text == "" }), err
}
