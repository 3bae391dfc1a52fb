package llminferenceservice

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// bindingIndex finds a service's ClusterRoleBindings, which cannot have an owner in a namespace.
const bindingIndex = "service"

// applyIdentity gives the pods of template their account and its rights.
func (p *pass) applyIdentity(ctx context.Context, w *render.Workload, template *corev1.PodTemplateSpec) error {
	children := w.Grants(template)
	if w.Identity.IsMade() {
		var source, live corev1.ServiceAccount
		_, err := p.Pass.Existing(ctx, w.Identity.Name, &live)
		if err := cmp.Or(err, client.IgnoreNotFound(p.lookUp(ctx, p.inNamespace(cmp.Or(w.Identity.Source, "default")), &source))); err != nil {
			return err
		}
		children = slices.Insert(children, 0, client.Object(w.ServiceAccount(&source, &live)))
	}
	return p.applyAll(ctx, children...)
}

// spareIdentities is for as long as the pods of an earlier shape still serve.
func (p *pass) spareIdentities() {
	for _, kind := range []client.Object{&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}} {
		p.Pass.Keep(kind)
	}
}

func (p *pass) inNamespace(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: p.svc.Namespace, Name: name}
}

func (p *pass) applyAll(ctx context.Context, children ...client.Object) error {
	for _, child := range children {
		if _, err := apply.Child(ctx, p.Pass, child); err != nil {
			return err
		}
	}
	return nil
}

// serviceOfBinding returns the service that a ClusterRoleBinding was made for.
func serviceOfBinding(obj client.Object) (service client.ObjectKey, found bool) {
	binding := obj.(*rbacv1.ClusterRoleBinding)
	if len(binding.Subjects) == 0 || binding.Labels[render.PartOfLabel] != render.PartOf {
		return service, false
	}
	service = client.ObjectKey{Namespace: binding.Subjects[0].Namespace, Name: binding.Labels[render.NameLabel]}
	return service, service.Namespace != "" && render.IsBindingOf(service, binding.Name)
}

func indexBinding(obj client.Object) []string {
	if service, found := serviceOfBinding(obj); found {
		return []string{service.String()}
	}
	return nil
}

func (p *pass) applyBinding(ctx context.Context, desired *rbacv1.ClusterRoleBinding) error {
	if p.namespaces.IsLimited() {
		return nil
	}
	p.bindings = append(p.bindings, desired.Name)
	live := &rbacv1.ClusterRoleBinding{}
	err := p.Cache.Get(ctx, client.ObjectKeyFromObject(desired), live)
	if apierrors.IsNotFound(err) {
		if err = p.Client.Create(ctx, desired, client.FieldOwner(p.Name)); !apierrors.IsAlreadyExists(err) {
			return describe(err, "creating", desired)
		}
		err = p.api.Get(ctx, client.ObjectKeyFromObject(desired), live)
	}
	if err != nil {
		return err
	}
	// A namespace and a name that are joined by a hyphen can spell those of another service.
	if service, _ := serviceOfBinding(live); service != p.Owner {
		return failure.Wait(time.Minute, apply.ReasonNameTaken, "ClusterRoleBinding %s already exists and is not this service's; delete it, or choose another name", live.Name)
	}
	if slices.Equal(live.Subjects, desired.Subjects) {
		return nil
	}
	live.Subjects = desired.Subjects
	return describe(p.Client.Update(ctx, live, client.FieldOwner(p.Name)), "updating", live)
}

// pruneBindings deletes those of a service that are not wanted. The service may be gone.
func (r *reconciler) pruneBindings(ctx context.Context, service client.ObjectKey, wanted ...string) error {
	if r.namespaces.IsLimited() {
		return nil
	}
	var bindings rbacv1.ClusterRoleBindingList
	err := r.Client.List(ctx, &bindings, client.MatchingFields{bindingIndex: service.String()})
	for _, binding := range bindings.Items {
		if err == nil && !slices.Contains(wanted, binding.Name) {
			err = describe(client.IgnoreNotFound(r.Client.Delete(ctx, &binding, client.Preconditions{UID: &binding.UID})), "deleting", &binding)
		}
	}
	return err
}

func describe(err error, action string, binding *rbacv1.ClusterRoleBinding) error {
	if err != nil {
		return fmt.Errorf("%s ClusterRoleBinding %s: %w", action, binding.Name, err)
	}
	return nil
}
