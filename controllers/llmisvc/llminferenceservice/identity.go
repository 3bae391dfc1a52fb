package llminferenceservice

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
)

// readAccount gives a workload the ServiceAccount that Berth makes for it, if it has one.
func (p *pass) readAccount(ctx context.Context, w *render.Workload) error {
	if !w.Identity.IsMade() {
		return nil
	}
	var source, live corev1.ServiceAccount
	_, err := p.Writer.Existing(ctx, w.Identity.Name, &live)
	err = cmp.Or(err, client.IgnoreNotFound(p.lookUp(ctx, p.inNamespace(cmp.Or(w.Identity.Source, "default")), &source)))
	w.Account = w.ServiceAccount(&source, &live)
	return err
}

func (p *pass) inNamespace(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: p.svc.Namespace, Name: name}
}

// serviceOfBinding returns the service that a ClusterRoleBinding was made for.
func serviceOfBinding(obj client.Object) (service client.ObjectKey, found bool) {
	binding := obj.(*rbacv1.ClusterRoleBinding)
	if len(binding.Subjects) == 0 || binding.Labels[render.PartOfLabel] != render.PartOf {
		return service, false
	}
	service = client.ObjectKey{Namespace: binding.Subjects[0].Namespace, Name: binding.Labels[render.NameLabel]}
	return service, service.Namespace != "" && slices.Contains(render.BindingNames(service), binding.Name)
}

// applyBinding makes a ClusterRoleBinding, which cannot have an owner in a namespace.
func (p *pass) applyBinding(ctx context.Context, desired *rbacv1.ClusterRoleBinding) error {
	if p.namespaces.IsLimited() {
		return nil
	}
	p.bindings = append(p.bindings, desired.Name)
	live, err := ownBinding(ctx, p.Scope, desired.Name)
	switch {
	case err != nil:
		return err
	case live != nil && slices.Equal(live.Subjects, desired.Subjects):
		return nil
	case live != nil:
		return p.Writer.Share(ctx, desired)
	}
	// A namespace and a name that are joined by a hyphen can spell those of another service.
	if err = p.Writer.Create(ctx, desired); apierrors.IsAlreadyExists(err) {
		return failure.Wait(time.Minute, apply.ReasonNameTaken, "ClusterRoleBinding %s already exists and is not this service's; delete it, or choose another name", desired.Name)
	}
	return err
}

// ownBinding returns the service's ClusterRoleBinding of the given name, or nil.
func ownBinding(ctx context.Context, s *loop.Scope, name string) (*rbacv1.ClusterRoleBinding, error) {
	binding := &rbacv1.ClusterRoleBinding{}
	err := s.Cache.Get(ctx, client.ObjectKey{Name: name}, binding)
	if service, found := serviceOfBinding(binding); !found || service != s.Owner {
		return nil, client.IgnoreNotFound(err)
	}
	return binding, nil
}

// pruneBindings deletes those of a service that are not wanted. The service may be gone.
func (y *Syncer) pruneBindings(ctx context.Context, s *loop.Scope, wanted ...string) error {
	for _, name := range render.BindingNames(s.Owner) {
		if y.namespaces.IsLimited() || slices.Contains(wanted, name) {
			continue
		}
		binding, err := ownBinding(ctx, s, name)
		if binding != nil {
			err = s.Writer.Delete(ctx, binding)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
