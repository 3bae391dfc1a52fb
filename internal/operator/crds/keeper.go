// Package crds keeps a manager's CRDs at least as new as the manager. Helm cannot: it never
// upgrades a chart's crds folder, and a CRD in a release would be deleted or rolled back with it.
package crds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/failure"
)

const (
	// fieldManager is Helm's. Helm 4 applies a chart's CRDs at each install, and would fail on a
	// field that another manager had changed.
	fieldManager = "helm"
	// injectAnnotation has cert-manager put KServe's authority in the conversion webhook.
	injectAnnotation = "cert-manager.io/inject-ca-from"
)

type definition = apiextensionsv1.CustomResourceDefinition

// A Keeper looks after some CRDs of the group serving.kserve.io. Every replica runs one. Its
// manager's scheme needs the groups apiextensions and admissionregistration.
type Keeper struct {
	// Plurals end in .berth for Berth's own kinds.
	Plurals []string
	// Upgrade has it create each CRD, and replace one of an earlier revision.
	Upgrade bool
	// ConvertLike names a ValidatingWebhookConfiguration. Its Service and CA bundle are copied to each CRD's
	// conversion webhook, because a shipped CRD cannot know the namespace of the installation.
	ConvertLike, ConversionPath string

	api    client.Reader
	client client.Client
	// unconverted has the names of the CRDs whose conversion has not been set up since the start.
	unconverted sync.Map
}

// SetupWithManager returns once the CRDs are served, and has mgr keep them so.
func (k *Keeper) SetupWithManager(ctx context.Context, mgr manager.Manager) error {
	if !k.Upgrade && k.ConvertLike == "" {
		return nil
	}
	k.api, k.client = mgr.GetAPIReader(), mgr.GetClient()
	c, err := controller.New("crds", mgr, controller.Options{Reconciler: k, NeedLeaderElection: new(false)})
	if err != nil {
		return err
	}
	var all []reconcile.Request
	for _, plural := range k.Plurals {
		own := reconcile.Request{NamespacedName: client.ObjectKey{Name: plural + "." + serving.GroupName}}
		all = append(all, own)
		if err := errors.Join(k.install(ctx, mgr, plural), watch(mgr, c, reference(own.Name), own)); err != nil {
			return fmt.Errorf("installing the CRD %s: %w", own.Name, err)
		}
	}
	if k.ConvertLike == "" {
		return nil
	}
	for _, crd := range all {
		k.unconverted.Store(crd.Name, true)
	}
	return errors.Join(mgr.AddReadyzCheck("conversion", k.checkConversion),
		watch(mgr, c, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: k.ConvertLike}}, all...))
}

// checkConversion keeps `helm install --wait` from returning while an older version could not be converted.
func (k *Keeper) checkConversion(*http.Request) error {
	for name := range k.unconverted.Range {
		return fmt.Errorf("the conversion webhook of %s is not set up yet", name)
	}
	return nil
}

func (k *Keeper) install(ctx context.Context, mgr manager.Manager, plural string) error {
	if !k.Upgrade {
		return nil
	}
	// Other replicas do the same at the same time.
	if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return k.upgrade(ctx, plural+"."+serving.GroupName) }); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		_, err := mgr.GetRESTMapper().KindFor(schema.ParseGroupResource(plural + "." + serving.GroupName).WithVersion(""))
		return err == nil, nil
	})
}

// watch has a cache of its own for one name, so that RBAC can be limited to that name too.
func watch(mgr manager.Manager, c controller.Controller, obj client.Object, requests ...reconcile.Request) error {
	own, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", obj.GetName()),
		DefaultTransform: func(stored any) (any, error) {
			if obj, ok := stored.(metav1.Object); ok {
				obj.SetManagedFields(nil)
				obj.SetAnnotations(nil) // kubectl's holds the whole CRD
			}
			return stored, nil
		},
	})
	if err != nil {
		return err
	}
	enqueue := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return requests })
	return errors.Join(mgr.Add(everyReplica{own}), c.Watch(source.Kind(own, obj, enqueue)))
}

type everyReplica struct{ cache.Cache }

func (everyReplica) NeedLeaderElection() bool { return false }

func reference(name string) *metav1.PartialObjectMetadata {
	ref := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}
	ref.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	return ref
}

// Reconcile upgrades a CRD again after an older chart has overwritten it. It does not recreate one that
// was deleted.
func (k *Keeper) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	err := k.api.Get(ctx, req.NamespacedName, reference(req.Name))
	if err == nil && k.Upgrade {
		err = k.upgrade(ctx, req.Name)
	}
	var converted bool
	if err == nil && k.ConvertLike != "" {
		converted, err = k.convert(ctx, req.Name)
	}
	if converted || apierrors.IsNotFound(err) {
		k.unconverted.Delete(req.Name)
	}
	return failure.Result(client.IgnoreNotFound(err))
}

func (k *Keeper) upgrade(ctx context.Context, name string) error {
	revision, err := shippedRevision(name)
	if err != nil {
		return err
	}
	key, ref, live := client.ObjectKey{Name: name}, reference(name), &definition{}
	if err = k.api.Get(ctx, key, ref); err == nil && revisionOf(ref) < revision {
		err = k.api.Get(ctx, key, live)
	}
	if client.IgnoreNotFound(err) != nil || max(revisionOf(ref), revisionOf(live)) >= revision {
		return err
	}
	next, err := shipped(name)
	if err != nil {
		return err
	}
	if lost := firstLoss(live, next); lost != "" {
		log.FromContext(ctx).Error(errors.New("it has "+lost+", which Berth's lacks"),
			"Leaving a CRD as it is. Berth ignores such fields, and its own newer ones cannot be stored", "crd", name)
		return nil
	}
	if converts(live) {
		next.Spec.Conversion = live.Spec.Conversion
	}
	log.FromContext(ctx).Info("Applying a CRD", "crd", name, "from", revisionOf(live), "to", revision)
	return k.apply(ctx, live, next.Annotations, next.Spec)
}

func converts(def *definition) bool {
	return def.Spec.Conversion != nil && def.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// convert reports whether the CRD already needs no change. If it does, the change brings another pass.
func (k *Keeper) convert(ctx context.Context, name string) (done bool, _ error) {
	var live definition
	var config admissionv1.ValidatingWebhookConfiguration
	if err := k.api.Get(ctx, client.ObjectKey{Name: name}, &live); err != nil || len(live.Spec.Versions) < 2 {
		return err == nil, err
	}
	if err := k.api.Get(ctx, client.ObjectKey{Name: k.ConvertLike}, &config); err != nil || len(config.Webhooks) == 0 {
		return false, client.IgnoreNotFound(err) // Helm creates it after the Deployment.
	}
	from := config.Webhooks[0].ClientConfig
	if from.Service == nil || len(from.CABundle) == 0 {
		return false, nil
	}
	if live.Annotations[injectAnnotation] != "" {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: null}}}`, injectAnnotation)
		return false, k.client.Patch(ctx, reference(name), client.RawPatch(types.MergePatchType, patch))
	}
	spec := live.Spec
	spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"},
		ClientConfig: &apiextensionsv1.WebhookClientConfig{CABundle: from.CABundle, Service: &apiextensionsv1.ServiceReference{
			Namespace: from.Service.Namespace, Name: from.Service.Name, Port: from.Service.Port, Path: &k.ConversionPath,
		}},
	}}
	if equality.Semantic.DeepEqual(spec.Conversion, live.Spec.Conversion) {
		return true, nil
	}
	annotations := map[string]string{}
	if revision, has := live.Annotations[RevisionAnnotation]; has {
		annotations[RevisionAnnotation] = revision
	}
	return false, k.apply(ctx, &live, annotations, spec)
}

// apply fails with a conflict if the CRD has changed since live was read. Live is empty if there was none.
func (k *Keeper) apply(ctx context.Context, live *definition, annotations map[string]string, spec apiextensionsv1.CustomResourceDefinitionSpec) error {
	ref := reference(spec.Names.Plural + "." + spec.Group)
	ref.Annotations, ref.ResourceVersion = annotations, cmp.Or(live.ResourceVersion, "1")
	data, err := json.Marshal(struct {
		*metav1.PartialObjectMetadata
		Spec apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
	}{ref, spec})
	if err != nil {
		return err
	}
	err = k.client.Patch(ctx, ref, client.RawPatch(types.ApplyPatchType, data), client.FieldOwner(fieldManager), client.ForceOwnership)
	if apierrors.IsAlreadyExists(err) {
		return apierrors.NewConflict(apiextensionsv1.Resource("customresourcedefinitions"), ref.Name, err)
	}
	return err
}
