package engine

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

// A Mount asks for a model's files in one pod template.
type Mount struct {
	// Pod is the template before anything is mounted.
	Pod   *corev1.PodTemplateSpec
	Files modelmount.Request
	// CacheURI is the source that a model cache may supply, or empty. Status is the resource's stored one.
	CacheURI string
	Status   *serving.Status
	// IsUnedited reports whether the owner has changed nothing since a revision, so that its cache and version stay. CacheURI needs it.
	IsUnedited func(since *revision.Revision) bool
	// Role says what a signature policy asks of the pod.
	Role modelmount.Role
	// Inject adds the files to the template, from what the cluster holds for them.
	Inject func(modelmount.Inputs) (modelmount.Result, error)
}

// Mount finds a model's cache, storage container and credentials. It comes before the revision is rendered.
func (r *Runner) Mount(ctx context.Context, m Mount, cfg *settings.Settings) error {
	s := r.scope
	if value := r.resource.GetAnnotations()[origin.RefreshAnnotation]; value != "" && !m.Files.IsEmpty() {
		metav1.SetMetaDataAnnotation(&m.Pod.ObjectMeta, origin.RefreshAnnotation, value)
	}
	if err := r.markCache(ctx, m, cfg); err != nil {
		return err
	}
	gatherer := modelmount.Gatherer{Cache: s.Cache, Objects: s.References, Settings: cfg}
	inputs, err := gatherer.Gather(ctx, s.Owner.Namespace, m.Pod, m.Files)
	if err != nil {
		return err
	}
	inputs.Role, inputs.Hold = m.Role, r.hold()
	if inputs.Policies, err = r.Policies(ctx); err != nil {
		return err
	}
	mounted, err := m.Inject(inputs)
	if err == nil && m.Role == modelmount.Serves {
		err = modelmount.CheckLateVolumes(m.Pod, inputs)
	}
	if err != nil || !mounted.SharedCA {
		return err
	}
	return gatherer.ShareCA(ctx, s.Writer, s.Owner.Namespace)
}

// Policies returns the signature policies that cover the resource. They are the same throughout a pass.
func (r *Runner) Policies(ctx context.Context) (signaturepolicy.Policies, error) {
	if s := r.scope; r.policies == nil {
		found, err := signaturepolicy.Find(ctx, s.Cache, func(kind client.Object) bool { return s.Kinds.Serves(s.Owner, kind) }, s.Owner)
		if err != nil {
			return nil, err
		}
		r.policies = &found
	}
	return *r.policies, nil
}

// watchPolicies has the resources reconciled that a signature policy may cover. All returns every resource.
func watchPolicies(ctx context.Context, mgr *manager.Manager, l *loop.Loop, all handler.MapFunc) (err error) {
	covered := func(ctx context.Context, policy client.Object) []reconcile.Request {
		return slices.DeleteFunc(all(ctx, policy), func(r reconcile.Request) bool {
			return policy.GetNamespace() != "" && r.Namespace != policy.GetNamespace()
		})
	}
	for _, kind := range signaturepolicy.Kinds() {
		err = errors.Join(err, l.Kinds.Add(ctx, kind, func(context.Context) error {
			return l.Watch(source.Kind(mgr.GetCache(), kind, l.EnqueuePaced(covered)))
		}))
	}
	return err
}
