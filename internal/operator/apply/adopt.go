package apply

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
)

// kserveManager is the field manager of everything that KServe's controllers write.
const kserveManager = "manager"

// adopt prepares a child for its first apply. The fields that KServe, a restore or a plain create
// wrote go to that apply, so that it removes those which it omits. It returns the child as it then is.
func (p *Pass) adopt(ctx context.Context, r request) (client.Object, error) {
	// The cache has no managed fields.
	live, err := p.read(ctx, p.applier.cluster.GetAPIReader(), r)
	if err != nil {
		return nil, err
	}
	if !p.owns(live) && !lacksOnlyOwner(live, r.obj) {
		return nil, NameTaken(r.gvk.Kind, live)
	}
	if count, has := replicasOf(live); has {
		if _, wanted := replicasOf(r.obj); !wanted {
			if live, err = p.handOver(ctx, live, count); err != nil {
				return nil, err
			}
		}
	}
	if err := p.upgradeFields(ctx, r, live); err != nil {
		return nil, fmt.Errorf("adopting %s %s: %w", r.gvk.Kind, r.key.Name, err)
	}
	return live, nil
}

// lacksOnlyOwner recognizes the HPA of a canary that KServe made, which has no owner reference.
func lacksOnlyOwner(live, desired client.Object) bool {
	stored, isHPA := live.(*autoscalingv2.HorizontalPodAutoscaler)
	if !isHPA || len(stored.OwnerReferences) > 0 {
		return false
	}
	wanted, service := desired.(*autoscalingv2.HorizontalPodAutoscaler), stored.Labels[v1beta1.ServiceLabel]
	return service != "" && service == wanted.Labels[v1beta1.ServiceLabel] && stored.Labels["app"] == wanted.Labels["app"] &&
		stored.Spec.ScaleTargetRef == wanted.Spec.ScaleTargetRef
}

// upgradeFields moves the fields, and leaves the result in live.
func (p *Pass) upgradeFields(ctx context.Context, r request, live client.Object) error {
	writers := sets.New(p.applier.fieldManager) // That also covers the labels of addCacheLabels.
	if !IsWritten(live) {
		// Many other controllers have KServe's name too, so it is left alone on a child that Berth made.
		writers.Insert(kserveManager)
		log.FromContext(ctx).Info("Adopting", "kind", r.gvk.Kind, "child", r.key.Name)
	}
	if fields := live.GetManagedFields(); isOrphan(live) && len(fields) > 0 && !slices.ContainsFunc(fields, p.isOwnApply) {
		writers.Insert(fields[0].Manager) // A backup tool has created it anew, and comes first in the list.
	}
	if err := disownDefaults(live, writers); err != nil {
		return err
	}
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, writers, p.applier.fieldManager)
	if err != nil || patch == nil {
		return err
	}
	return p.applier.cluster.GetClient().Patch(ctx, live, client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(p.applier.fieldManager))
}

func (p *Pass) isOwnApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == p.applier.fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// defaults are fields that a child's creator owns without having chosen them.
var defaults = fieldpath.NewSet(
	fieldpath.MakePathOrDie("spec", "type"),
	fieldpath.MakePathOrDie("spec", "sessionAffinity"),
	fieldpath.MakePathOrDie("spec", "internalTrafficPolicy"),
	fieldpath.MakePathOrDie("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"),
)

// disownDefaults takes the defaults out of what the creators own. An admission policy may have
// changed them, and the first apply would put them back.
func disownDefaults(live client.Object, creators sets.Set[string]) error {
	entries := live.GetManagedFields()
	for i, entry := range entries {
		if !creators.Has(entry.Manager) || entry.Operation != metav1.ManagedFieldsOperationUpdate || entry.FieldsV1 == nil {
			continue
		}
		var owned fieldpath.Set
		if err := owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			return err
		}
		kept, err := owned.Difference(defaults).ToJSON()
		if err != nil {
			return err
		}
		entries[i].FieldsV1 = metav1.NewFieldsV1(string(kept))
	}
	live.SetManagedFields(entries)
	return nil
}

// addCacheLabels is for a child that was rendered as if it were new, since the cache did not show it.
// It adds the labels that the cache selects, and returns a conflict, which brings another pass.
func (p *Pass) addCacheLabels(ctx context.Context, r request, live client.Object) error {
	labelled := live.DeepCopyObject().(client.Object)
	labelled.SetLabels(labels.Merge(live.GetLabels(), r.obj.GetLabels()))
	if !maps.Equal(labelled.GetLabels(), live.GetLabels()) {
		if err := p.applier.cluster.GetClient().Patch(ctx, labelled, client.MergeFrom(live), client.FieldOwner(p.applier.fieldManager)); err != nil {
			return fmt.Errorf("labelling %s %s: %w", r.gvk.Kind, r.key.Name, err)
		}
	}
	p.writes = append(p.writes, write{gvk: r.gvk, key: r.key, after: absentVersion})
	return apierrors.NewConflict(schema.GroupResource{Group: r.gvk.Group, Resource: r.gvk.Kind}, r.key.Name, errors.New("the cache does not show it yet"))
}

// replicasOf reads spec.replicas from a workload of any kind.
func replicasOf(obj client.Object) (count int32, has bool) {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj) // it has been through JSON already
	n, has, _ := unstructured.NestedInt64(fields, "spec", "replicas")
	return int32(n), has //nolint:gosec // it is an int32 in every kind
}
