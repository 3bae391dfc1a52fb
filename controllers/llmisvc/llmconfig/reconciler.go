// Package llmconfig is the controller of LLMInferenceServiceConfig. It says which services use a
// config, and keeps a config from being deleted under them.
package llmconfig

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
)

// +kubebuilder:rbac:groups=serving.kserve.io,resources=llminferenceserviceconfigs,verbs=list;watch;patch
// +kubebuilder:rbac:groups=serving.kserve.io,resources=llminferenceserviceconfigs/status,verbs=patch

const (
	// Finalizer is KServe's. A config has it only while it is in use, so any other can be deleted while Berth is down.
	Finalizer = "serving.kserve.io/llmisvcconfig-finalizer"

	// maxListed bounds status.referencedBy, since a preset may have thousands of users.
	maxListed = 100
	// sharedDelay gathers the changes of a shared config's users into one write.
	sharedDelay = 2 * time.Second

	reasonBlocked = "DeletionBlocked"
)

type reconciler struct {
	client client.Client
	events events.EventRecorder
	// system is the manager's namespace.
	system string
}

// Setup adds the controller to mgr.
func Setup(mgr *manager.Manager) error {
	r := &reconciler{client: mgr.GetClient(), events: mgr.GetEventRecorder(mgr.Name), system: mgr.Settings.Namespace()}
	return builder.ControllerManagedBy(mgr).WithOptions(mgr.ControllerOptions()).
		For(&v1alpha2.LLMInferenceServiceConfig{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: loop.IsEdit})).
		Watches(&v1alpha2.LLMInferenceService{}, r.onService()).
		Complete(reconcile.AsReconciler(r.client, r))
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// onService wakes the configs that a service begins or ceases to use.
func (r *reconciler) onService() handler.EventHandler {
	named := func(obj client.Object) sets.Set[client.ObjectKey] {
		return namedBy(obj.(*v1alpha2.LLMInferenceService), r.system)
	}
	wake := func(q queue, configs sets.Set[client.ObjectKey]) {
		for config := range configs {
			if request := (reconcile.Request{NamespacedName: config}); config.Namespace == r.system {
				q.AddAfter(request, sharedDelay)
			} else {
				q.Add(request)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { wake(q, named(e.Object)) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { wake(q, named(e.Object)) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			before, now := e.ObjectOld.(*v1alpha2.LLMInferenceService), e.ObjectNew.(*v1alpha2.LLMInferenceService)
			if !slices.Equal(before.Status.AppliedConfigs, now.Status.AppliedConfigs) || !slices.Equal(before.Spec.BaseRefs, now.Spec.BaseRefs) {
				wake(q, named(before).Union(named(now)))
			}
		},
	}
}

// Reconcile writes the finalizer first, so that a status which says "in use" is true of a deletion too.
func (r *reconciler) Reconcile(ctx context.Context, config *v1alpha2.LLMInferenceServiceConfig) (reconcile.Result, error) {
	key := client.ObjectKeyFromObject(config)
	users, err := Users(ctx, r.client, key, r.system)
	if err != nil {
		return reconcile.Result{}, err
	}
	// The webhook protects a shared preset. One that KServe's finalizer already holds still waits for its users.
	protected := len(users) > 0 && (!IsSharedPreset(key, r.system) || config.DeletionTimestamp != nil)
	if err = r.setFinalizer(ctx, config, protected); err == nil {
		err = r.writeStatus(ctx, config, users)
	}
	return failure.Result(client.IgnoreNotFound(err))
}

func (r *reconciler) setFinalizer(ctx context.Context, config *v1alpha2.LLMInferenceServiceConfig, wanted bool) error {
	before := metadataOf(config)
	after := before.DeepCopy()
	if !wanted {
		controllerutil.RemoveFinalizer(after, Finalizer)
	} else if config.DeletionTimestamp == nil {
		controllerutil.AddFinalizer(after, Finalizer)
	}
	if slices.Equal(before.Finalizers, after.Finalizers) {
		return nil
	}
	return r.client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// metadataOf is for a patch whose answer need not fit the Go type.
func metadataOf(config *v1alpha2.LLMInferenceServiceConfig) *metav1.PartialObjectMetadata {
	meta := &metav1.PartialObjectMetadata{ObjectMeta: config.ObjectMeta}
	meta.SetGroupVersionKind(v1alpha2.GroupVersion.WithKind("LLMInferenceServiceConfig"))
	return meta
}

func (r *reconciler) writeStatus(ctx context.Context, config *v1alpha2.LLMInferenceServiceConfig, users []client.ObjectKey) error {
	status := statusOf(config, users, metav1.Now())
	if equality.Semantic.DeepEqual(status, config.Status) {
		return nil
	}
	patch, err := json.Marshal([]jsonpatch.Operation{jsonpatch.NewOperation("add", "/status", status)})
	if err == nil {
		err = r.client.Status().Patch(ctx, metadataOf(config), client.RawPatch(types.JSONPatchType, patch))
	}
	if use := status.Condition(v1alpha2.ConfigInUse); err == nil && use.Reason == reasonBlocked {
		r.events.Eventf(config, nil, corev1.EventTypeWarning, reasonBlocked, "Delete", "%s", use.Message)
	}
	return err
}

func statusOf(config *v1alpha2.LLMInferenceServiceConfig, users []client.ObjectKey, now metav1.Time) v1alpha2.LLMInferenceServiceConfigStatus {
	status := v1alpha2.LLMInferenceServiceConfigStatus{Status: *config.Status.Status.DeepCopy()}
	for _, user := range users[:min(len(users), maxListed)] {
		status.ReferencedBy = append(status.ReferencedBy, v1alpha2.ObjectReference{Namespace: gatewayv1.Namespace(user.Namespace), Name: gatewayv1.ObjectName(user.Name)})
	}
	var set conditions.Set
	switch {
	case len(users) == 0:
		set.Inform(v1alpha2.ConfigInUse, conditions.False("NotInUse", ""))
	case config.DeletionTimestamp != nil:
		set.Inform(v1alpha2.ConfigInUse, conditions.True(reasonBlocked, "it is deleted once no service uses it, and "+DescribeUsers(users)+" it"))
	default:
		set.Inform(v1alpha2.ConfigInUse, conditions.True("InUse", DescribeUsers(users)+" it"))
	}
	if fault := decode.Fault(config); fault != nil {
		set.Require(v1alpha2.PresetsCombined, serving.SeverityInfo, conditions.FromError(failure.Stall(compose.ReasonInvalid, "%v", fault)))
	}
	set.Commit(&status.Status, config.Generation, now)
	return status
}
