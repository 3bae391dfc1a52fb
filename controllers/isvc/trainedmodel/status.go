package trainedmodel

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

const (
	reasonNotReady = "InferenceServiceNotReady"
	// kserveFinalizer is on models that KServe has seen. Berth needs none, since it writes the list
	// from the models that exist.
	kserveFinalizer = "trainedmodel.finalizer"
	// parallel is how many models or pods of one service are dealt with at once.
	parallel = 16
)

func (c claim) labels(h host) map[string]string {
	all := labels.Merge(c.model.Labels, labels.Set{v1alpha1.HostLabel: h.name, v1alpha1.AllocatedLabel: h.name})
	if !c.isAllocated() {
		delete(all, v1alpha1.AllocatedLabel)
	}
	return all
}

func (c claim) status(h host, now metav1.Time) v1alpha1.TrainedModelStatus {
	var set conditions.Set
	set.Require(v1alpha1.IsMMSPredictor, "", h.multiModel)
	set.Require(v1alpha1.MemoryResourceAvailable, "", c.fits)
	if c.heldBack {
		h.ready = conditions.False(signaturepolicy.ReasonUnchecked, h.unchecked)
	}
	set.Require(v1alpha1.InferenceServiceReady, "", h.ready)
	set.Inform(v1alpha1.Loaded, c.loaded(h.pods))
	status := v1alpha1.TrainedModelStatus{Status: *c.model.Status.Status.DeepCopy()}
	set.Commit(&status.Status, c.model.Generation, now)
	status.Annotations = labels.Merge(status.Annotations, labels.Set{hostedAnnotation: hostedMark(c.model)})
	if c.listed != nil && h.protocol != "" {
		if status.URL = h.protocol.URL(h.url, c.model.Name); h.address != "" {
			status.Address = &serving.Address{URL: h.protocol.URL(h.address, c.model.Name)}
		}
	}
	return status
}

// loaded is the state of the model in the pod that is worst off.
func (c claim) loaded(pods []podReport) conditions.State {
	if c.listed == nil {
		return conditions.False("NotListed", "the model goes to the service's pods once it is Ready")
	}
	if len(pods) == 0 {
		return conditions.Pending("NoPods", "no pod of the service runs the sidecar that loads models")
	}
	worst, digest := conditions.True("", ""), c.listed.Digest()
	for _, pod := range pods {
		if state := pod.state(c.model.Name, digest); state.IsWorseThan(worst) {
			worst = state
		}
	}
	return worst
}

func (p podReport) state(model, digest string) conditions.State {
	switch progress := p.report[model]; {
	case p.err != nil:
		return conditions.Pending("PodUnreachable", fmt.Sprintf(
			"pod %s does not say what it has loaded; it needs Berth's sidecar, and its port %d must be open to isvc-manager", p.name, sidecarapi.AdminPort))
	case progress.Digest != digest || progress.Phase == sidecarapi.Loading:
		// One message for both, and without a pod's name, saves a write for each model.
		return conditions.Pending(string(sidecarapi.Loading), "the model is on its way; the kubelet may take a minute to pass the list on")
	case progress.Phase == sidecarapi.Loaded:
		return conditions.True("", "")
	case progress.Phase == sidecarapi.DownloadFailed:
		return conditions.False(string(sidecarapi.DownloadFailed), fmt.Sprintf("pod %s: %s", p.name, progress.Message))
	default:
		return conditions.False(string(sidecarapi.LoadFailed), fmt.Sprintf("pod %s: %s", p.name, progress.Message))
	}
}

// publish writes what differs of a model's labels and status. It does not change m, which is the cache's.
func (r *reconciler) publish(ctx context.Context, m *v1alpha1.TrainedModel, labels map[string]string, status v1alpha1.TrainedModelStatus) error {
	relabel, report := !maps.Equal(m.Labels, labels), !equality.Semantic.DeepEqual(m.Status, status)
	if !relabel && !report {
		return nil
	}
	m = m.DeepCopy()
	if relabel {
		if err := r.setLabels(ctx, m, labels); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if !report {
		return nil
	}
	pass := r.applier.Begin(m)
	defer pass.Settle(ctx)
	return reporter.Publish(ctx, pass, r.events, m, &m.Status.Status, &status.Status, status)
}

// setLabels never sends or decodes the spec, which may not fit its Go type.
func (r *reconciler) setLabels(ctx context.Context, m *v1alpha1.TrainedModel, labels map[string]string) error {
	stored := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, Labels: m.Labels, ResourceVersion: m.ResourceVersion}}
	stored.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("TrainedModel"))
	patch := client.MergeFromWithOptions(stored.DeepCopy(), client.MergeFromWithOptimisticLock{})
	stored.Labels = labels
	err := r.view.GetClient().Patch(ctx, stored, patch, client.FieldOwner(r.view.Name))
	m.ResourceVersion = stored.ResourceVersion
	return err
}

// dropFinalizer lets a model that is being deleted go.
func (r *reconciler) dropFinalizer(ctx context.Context, m *v1alpha1.TrainedModel) error {
	i := slices.Index(m.Finalizers, kserveFinalizer)
	if m.DeletionTimestamp == nil || i < 0 {
		return nil
	}
	pass := r.applier.Begin(m)
	defer pass.Settle(ctx)
	return pass.Finalizers(ctx, slices.Delete(slices.Clone(m.Finalizers), i, i+1))
}

// forEach goes through all items, and returns the first error.
func forEach[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
