package conversion

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
)

// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=llminferenceservices.serving.kserve.io;llminferenceserviceconfigs.serving.kserve.io,verbs=get
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions/status,resourceNames=llminferenceservices.serving.kserve.io;llminferenceserviceconfigs.serving.kserve.io,verbs=patch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=llminferenceservices;llminferenceserviceconfigs,verbs=list;patch

var kinds = []string{"LLMInferenceService", "LLMInferenceServiceConfig"}

func crdName(kind string) string { return strings.ToLower(kind) + "s." + serving.GroupName }

// CRDs names the definitions that convert by Webhook.
func CRDs() []string { return []string{crdName(kinds[0]), crdName(kinds[1])} }

// Migrate rewrites objects that are stored as v1alpha1, and then drops that version from their
// CRD's list. It keeps trying until ctx ends.
//
// Readable is called once the API server can list every object. Until then a cache of them would
// never fill, the pod would never be ready, and so the API server could never call Webhook.
func Migrate(ctx context.Context, c cluster.Cluster, readable func() error) error {
	var outdated []string
	retry(ctx, "Waiting for stored objects to be readable", func() (err error) {
		outdated, err = findOutdated(ctx, c.GetAPIReader())
		return err
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the manager is stopping
	}
	if err := readable(); err != nil {
		return err
	}
	for _, kind := range outdated {
		retry(ctx, "Could not migrate stored objects", func() error { return migrate(ctx, c, kind) })
	}
	return nil
}

func retry(ctx context.Context, complaint string, try func() error) {
	delay := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 1.5, Steps: 100, Cap: time.Minute}.DelayFunc()
	_ = delay.Until(ctx, true, false, func(context.Context) (bool, error) { // it fails only when ctx ends
		err := try()
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, complaint)
		}
		return err == nil, nil
	})
}

func findOutdated(ctx context.Context, api client.Reader) (outdated []string, _ error) {
	for _, kind := range kinds {
		var crd apiextensionsv1.CustomResourceDefinition
		if err := api.Get(ctx, client.ObjectKey{Name: crdName(kind)}, &crd); err != nil {
			return nil, err
		}
		if slices.Equal(crd.Status.StoredVersions, []string{v1alpha2.GroupVersion.Version}) {
			continue
		}
		if err := each(ctx, api, kind, func(client.Object) error { return nil }); err != nil {
			return nil, err
		}
		outdated = append(outdated, kind)
	}
	return outdated, nil
}

func each(ctx context.Context, api client.Reader, kind string, visit func(client.Object) error) error {
	for next := ""; ; {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(v1alpha2.GroupVersion.WithKind(kind + "List"))
		if err := api.List(ctx, list, client.Limit(200), client.Continue(next)); err != nil {
			return err
		}
		for i := range list.Items {
			list.Items[i].SetGroupVersionKind(v1alpha2.GroupVersion.WithKind(kind))
			if err := visit(&list.Items[i]); err != nil {
				return fmt.Errorf("%s %s: %w", kind, client.ObjectKeyFromObject(&list.Items[i]), err)
			}
		}
		if next = list.Continue; next == "" {
			return nil
		}
	}
}

func migrate(ctx context.Context, c cluster.Cluster, kind string) error {
	// The API server stores an object anew, in the storage version, even for an empty patch.
	err := each(ctx, c.GetAPIReader(), kind, func(obj client.Object) error {
		return client.IgnoreNotFound(c.GetClient().Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte("{}"))))
	})
	if err != nil {
		return err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: crdName(kind)}}
	patch := fmt.Appendf(nil, `{"status": {"storedVersions": [%q]}}`, v1alpha2.GroupVersion.Version)
	if err := c.GetClient().Status().Patch(ctx, crd, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Migrated stored objects", "kind", kind, "version", v1alpha2.GroupVersion.Version)
	return nil
}
