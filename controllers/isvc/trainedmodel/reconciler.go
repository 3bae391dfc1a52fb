// Package trainedmodel is the controller and the webhook of TrainedModel.
//
// Its unit of work is a service with all of its models. They share one memory limit and one
// ConfigMap, so no two workers can race for either, and a burst of changes costs one write of the list.
package trainedmodel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
)

// heldBackRetry is how often a model that waits for a signature policy is tried. Neither a policy nor the end of a pod brings an event.
const heldBackRetry = 5 * time.Second

type reconciler struct {
	// view's cache has the models and their ConfigMaps, and services the rest.
	view     *manager.Manager
	services client.Reader
	applier  *apply.Applier
	events   events.EventRecorder
}

// A host is a service, as its models see it.
type host struct {
	name string
	// ready and multiModel are the states of the first two conditions.
	ready, multiModel conditions.State
	url, address      string
	protocol          endpoint.Protocol
	// pods is nil if no model is listed.
	pods []podReport
	// unchecked is the result of whyUnchecked.
	unchecked string
}

func (h host) access() access {
	switch {
	case h.unchecked != "":
		return removeOnly
	case h.ready.IsTrue() && h.multiModel.IsTrue():
		return addModels
	}
	return editListed
}

// Reconcile takes the name of a service, which may not exist.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var models v1alpha1.TrainedModelList
	err := r.view.GetCache().List(ctx, &models, client.InNamespace(req.Namespace), client.MatchingFields{hostIndex: req.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return reconcile.Result{}, err
	}
	svc := &v1beta1.InferenceService{}
	if err := r.services.Get(ctx, req.NamespacedName, svc); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	} else if err != nil || svc.DeletionTimestamp != nil {
		return failure.Result(r.orphans(ctx, req.NamespacedName, models.Items))
	}
	endpoint.Normalize(svc)
	again, err := r.sync(ctx, svc, models.Items)
	if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return failure.Result(err)
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// sync returns when to look at the service's pods again, or zero.
func (r *reconciler) sync(ctx context.Context, svc *v1beta1.InferenceService, models []v1alpha1.TrainedModel) (time.Duration, error) {
	h, err := describe(ctx, r.services, svc)
	if err == nil {
		h.unchecked, err = whyUnchecked(ctx, r.services, svc)
	}
	if err != nil {
		return 0, err
	}
	pass := r.applier.Begin(svc)
	defer pass.Settle(ctx)
	claims, listErr := writeList(ctx, pass, r.view.GetAPIReader(), svc, h, models)
	if _, known := errors.AsType[*failure.Error](listErr); known {
		h.multiModel = conditions.FromError(listErr)
	} else if listErr != nil {
		return 0, listErr
	}
	listed := sets.New[string]()
	for _, c := range claims {
		if c.listed != nil {
			listed.Insert(c.model.Name)
		}
	}
	if listed.Len() > 0 {
		if h.pods, err = askPods(ctx, r.services, svc, listed); err != nil {
			return 0, err
		}
	}
	err = forEach(claims, func(c claim) error { return r.publish(ctx, c.model, c.labels(h), c.status(h, metav1.Now())) })
	// This comes after the list, which is what the finalizer stands for.
	releaseErr := forEach(models, func(m v1alpha1.TrainedModel) error { return r.dropFinalizer(ctx, &m) })
	again := nextAsk(claims, h.pods)
	if slices.ContainsFunc(claims, func(c claim) bool { return c.heldBack }) {
		again = min(cmp.Or(again, heldBackRetry), heldBackRetry)
	}
	return again, cmp.Or(err, releaseErr, listErr)
}

func describe(ctx context.Context, runtimes client.Reader, svc *v1beta1.InferenceService) (h host, err error) {
	h = host{name: svc.Name, url: svc.Status.URL, address: endpoint.Address(svc), ready: conditions.True("", ""), multiModel: conditions.True("", "")}
	if why := endpoint.Unready(svc); why != "" {
		h.ready = conditions.False(reasonNotReady, why)
	}
	if !takesModels(svc) {
		h.multiModel = conditions.False("IsNotMMSPredictor", fmt.Sprintf(
			"InferenceService %s takes no TrainedModels; remove its own storageUri, or give its custom server MULTI_MODEL_SERVER=true", svc.Name))
	}
	// A server with gRPC alone can still load models. They just have no URL.
	if h.protocol, err = endpoint.ProtocolOf(ctx, runtimes, svc); failure.IsOutage(err) {
		return h, err
	}
	return h, nil
}

// takesModels is for a normalized service.
func takesModels(svc *v1beta1.InferenceService) bool {
	return manifest.IsMultiModel(svc) && svc.Status.DeploymentMode != v1beta1.ModelMesh
}

func memoryLimit(svc *v1beta1.InferenceService) resource.Quantity {
	if server := manifest.Parts(svc)[0].Server(); server != nil {
		return server.Resources.Limits[corev1.ResourceMemory]
	}
	return resource.Quantity{}
}

// writeList allocates the service's memory, and stores the outcome in its ConfigMap. That is kept
// when a service ceases to take models, since its old pods mount it.
func writeList(ctx context.Context, pass apply.Writer, api loop.Getter, svc *v1beta1.InferenceService, h host, models []v1alpha1.TrainedModel) ([]claim, error) {
	key, stored := client.ObjectKey{Namespace: svc.Namespace, Name: manifest.ModelConfigName(svc.Name)}, &corev1.ConfigMap{}
	found, err := pass.Existing(ctx, key.Name, stored)
	if err == nil && !found && h.multiModel.IsTrue() && len(models) > 0 {
		// KServe's lacks the label, and its entries must not be lost.
		err = client.IgnoreNotFound(api.Get(ctx, key, stored))
	}
	if err != nil {
		return nil, err
	}
	var listed []sidecarapi.Model
	_ = json.Unmarshal([]byte(stored.Data[sidecarapi.ModelsFile]), &listed) // A broken list is written anew.
	claims := allocate(models, listed, memoryLimit(svc), h.access())
	if found || h.multiModel.IsTrue() {
		_, err = apply.Child(ctx, pass, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: labels.Merge(svc.Labels, labels.Set{v1beta1.ServiceLabel: svc.Name})},
			Data:       map[string]string{sidecarapi.ModelsFile: list(claims)},
		})
	}
	return claims, err
}
