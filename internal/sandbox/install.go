package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
	"github.com/basalt-sh/basalt/internal/webhookconfig"
)

const tokenLifetime = 365 * 24 * time.Hour

// install does what the charts do, from the same CRDs, RBAC rules and webhook definitions.
func (s *Sandbox) install(ctx context.Context) error {
	if !s.options.Install {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: layout.Namespace}}
	if err := s.Client.Create(ctx, namespace); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	manifests, err := deploy.CRDs()
	if err != nil {
		return err
	}
	crds := make([]apiextensionsv1.CustomResourceDefinition, len(manifests))
	var group errgroup.Group
	for i, manifest := range manifests {
		group.Go(func() error {
			if err := yaml.Unmarshal(manifest, &crds[i]); err != nil {
				return err
			}
			return s.put(ctx, &crds[i])
		})
	}
	for _, service := range deploy.AllServices() {
		group.Go(func() error { return s.installService(ctx, service) })
	}
	group.Go(func() error { return s.installUserRoles(ctx) })
	group.Go(func() error { return s.installHistoryDiscovery(ctx) })
	group.Go(func() error { return s.registerWebhooks(ctx) })
	if err := group.Wait(); err != nil {
		return err
	}
	return s.await(ctx, "the CRDs", func(context.Context) error { return s.discovered(crds) })
}

// put creates an object, or replaces the one of an earlier run.
func (s *Sandbox) put(ctx context.Context, object client.Object) error {
	err := s.Client.Create(ctx, object)
	if apierrors.IsAlreadyExists(err) {
		err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			stored := object.DeepCopyObject().(client.Object)
			if err := s.Client.Get(ctx, client.ObjectKeyFromObject(object), stored); err != nil {
				return err
			}
			object.SetResourceVersion(stored.GetResourceVersion())
			return s.Client.Update(ctx, object)
		})
	}
	if err != nil {
		return fmt.Errorf("install %T %s: %w", object, object.GetName(), err)
	}
	return nil
}

// apply is put for an object in which others set fields that must stay.
func (s *Sandbox) apply(ctx context.Context, object client.Object) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	return s.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: content}), client.FieldOwner("basalt-sandbox"), client.ForceOwnership)
}

func (s *Sandbox) discovered(crds []apiextensionsv1.CustomResourceDefinition) error {
	_, lists, err := s.clientset.Discovery().ServerGroupsAndResources()
	if err != nil {
		return err
	}
	for _, crd := range crds {
		version := schema.GroupVersion{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name}.String()
		if !slices.ContainsFunc(lists, func(list *metav1.APIResourceList) bool {
			return list.GroupVersion == version && slices.ContainsFunc(list.APIResources, func(resource metav1.APIResource) bool {
				return resource.Name == crd.Spec.Names.Plural
			})
		}) {
			return fmt.Errorf("%s is not served", crd.Name)
		}
	}
	return nil
}

// installService gives a service its account, its shipped rights and a kubeconfig.
func (s *Sandbox) installService(ctx context.Context, service string) error {
	permissions, err := deploy.PermissionsOf(service)
	if err != nil {
		return err
	}
	if service == "controller" {
		// As if every value under workloads were true, so that any operator can be tried.
		optional, err := deploy.PermissionsFor()
		if err != nil {
			return err
		}
		permissions.Cluster = append(permissions.Cluster, optional.Cluster...)
	}
	name := "basalt-" + service
	global, local := metav1.ObjectMeta{Name: name}, metav1.ObjectMeta{Name: name, Namespace: layout.Namespace}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: name, Namespace: layout.Namespace}}
	account := &corev1.ServiceAccount{ObjectMeta: local}
	for _, object := range []client.Object{
		account,
		&rbacv1.ClusterRole{ObjectMeta: global, Rules: permissions.Cluster},
		&rbacv1.ClusterRoleBinding{ObjectMeta: global, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}},
		&rbacv1.Role{ObjectMeta: local, Rules: permissions.Namespace},
		&rbacv1.RoleBinding{ObjectMeta: local, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}},
	} {
		if err := s.put(ctx, object); err != nil {
			return err
		}
	}
	if s.options.runs(service) {
		// Its holder ended with the last run, and nobody need wait for it to expire.
		if err := s.Client.Delete(ctx, &coordinationv1.Lease{ObjectMeta: local}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))}}
	if err := s.Client.SubResource("token").Create(ctx, account, token); err != nil {
		return err
	}
	host := s.apiHost()
	if len(s.options.APIHosts) > 0 {
		host = s.options.APIHosts[0]
	}
	return s.writeKubeconfig(service, s.apiAddress(host), &clientcmdapi.AuthInfo{Token: token.Status.Token})
}

func (s *Sandbox) installUserRoles(ctx context.Context) error {
	roles, bindings, err := deploy.UserRoles()
	errs := []error{err}
	for i := range roles {
		errs = append(errs, s.put(ctx, &roles[i]))
	}
	for i := range bindings {
		errs = append(errs, s.put(ctx, &bindings[i]))
	}
	return errors.Join(errs...)
}

// registerWebhooks leaves the CA bundle to the admission service, as the chart does.
func (s *Sandbox) registerWebhooks(ctx context.Context) error {
	url := s.options.WebhookURL
	if s.options.runs("admission") {
		url = "https://" + s.state.address(webhookSlot)
	}
	mutating, validating := webhookconfig.Configurations(admissionregistrationv1.WebhookClientConfig{URL: &url}, layout.Namespace)
	for _, configuration := range []client.Object{mutating, validating} {
		var err error
		if url == "" {
			err = client.IgnoreNotFound(s.Client.Delete(ctx, configuration))
		} else {
			err = s.apply(ctx, configuration)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
