package llminferenceservice

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/poller"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/hostclaim"
)

// sharedPickerConfig starts the names of the ConfigMaps that any service may use from the manager's namespace.
const sharedPickerConfig = "config-scheduler-"

// A Syncer makes passes over LLMInferenceServices. The controller and the kubectl plugin share it.
type Syncer struct {
	Options
	Engine *engine.Engine
	// adapters asks pods what they have loaded.
	adapters poller.Poller[adapterWatch, adapterReports]
	claims   *hostclaim.Claims
	// gatewayServices holds the metadata of the Services that belong to Gateways.
	gatewayServices client.Reader
	// namespaces is the manager's limit. With one, it has no right to ClusterRoleBindings.
	namespaces manager.Namespaces
	// ruleNamesRefused is when the cluster's HTTPRoute last turned out to have no names for rules.
	ruleNamesRefused atomic.Pointer[time.Time]
}

// NewSyncer returns one that watches nothing.
func NewSyncer(opts Options, gatewayServices client.Reader) *Syncer {
	// KServe's pods have only the second label.
	ownerOf := func(pod client.Object) string {
		return cmp.Or(pod.GetLabels()[render.ServiceLabel], pod.GetLabels()[render.NameLabel])
	}
	return &Syncer{Options: opts, gatewayServices: gatewayServices, Engine: &engine.Engine{Kind: Kind, OwnerOf: ownerOf, SharesVersions: true}}
}

// Sync brings a service's children in line with it, and returns its status.
func (y *Syncer) Sync(ctx context.Context, s *loop.Scope, svc *v1alpha2.LLMInferenceService) (v1alpha2.LLMInferenceServiceStatus, error) {
	runner, err := y.Engine.Open(ctx, s, svc)
	if err != nil {
		return svc.Status, err
	}
	if len(svc.Status.Annotations) == 0 { // The service is new, or restored.
		svc.Status.Annotations = lasting(runner.Notes.Status)
	}
	p := &pass{Syncer: y, Scope: s, outcome: &outcome{}, svc: svc, runner: runner, gateways: sets.New[client.ObjectKey]()}
	err = p.sync(ctx)
	if failure.IsOutage(err) && !errors.Is(err, context.Canceled) {
		s.Events.Eventf(svc, nil, corev1.EventTypeWarning, "UpdateFailed", "Update", "%s", conditions.Note(err.Error()))
	}
	status := p.status(svc, y.Presets, metav1.NewTime(s.Now))
	runner.RecordCacheUses(&status.Status)
	status.Rollouts = runner.Rollouts
	status.ModelVersions = runner.ModelVersions(status.ModelVersions)
	runner.Notes.Status = lasting(status.Annotations)
	return status, failure.Worse(err, runner.SaveNotes(ctx))
}

// lasting returns those annotations of a status that a restore must not lose: the presets' names, and whether pods speak TLS.
func lasting(annotations map[string]string) map[string]string {
	annotations = maps.Clone(annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return key != tlsRecord && key != releaseRecord && !compose.IsPreset(key) })
	return annotations
}

// A pass is one reconcile of one service.
type pass struct {
	*Syncer
	*loop.Scope
	*outcome
	svc    *v1alpha2.LLMInferenceService
	runner *engine.Runner
	// bindings names the ClusterRoleBindings that the service still needs.
	bindings []string
	// traffic is the main workload's, and bothSlots is true while the service runs two revisions.
	traffic   engine.Traffic
	bothSlots bool
	// noPools says why neither kind of InferencePool can be used.
	noPools error
	// poolParents has the status of the pool in each API group.
	poolParents [][]inferencev1.ParentStatus
	// gateways are those that the service's routes attach to, and onIstio is true if Istio runs one.
	gateways sets.Set[client.ObjectKey]
	onIstio  bool
	// err is the most urgent failure so far.
	err error
}

// sync brings the children in line with the service. One part's failure does not hold up the others.
func (p *pass) sync(ctx context.Context) error {
	p.stopped = render.Enabled(p.svc, serving.StopAnnotation)
	p.resolved, p.unresolved = p.resolve(ctx)
	if p.stopped {
		p.adapters.Stop(p.Owner, poller.All)
		if err := p.stopWorkloads(ctx); err != nil {
			return err
		}
		return p.prune(ctx) // whether or not the service can be resolved
	} else if p.unresolved != nil {
		return failure.Worse(p.unresolved, p.closeAccess(ctx))
	}

	main := p.resolved.Engines[0].Condition
	p.fail(main, failure.Worse(p.applyCertificate(ctx), p.prepareForGateway(ctx)))
	p.fail(main, p.applyAdapterLists(ctx))
	p.workloads.Service = &v1alpha2.ObservedWorkload{Kind: "Service", Name: p.resolved.ServiceName()}
	p.runWorkloads(ctx)
	if p.observeAdapters(); p.slotUnknown {
		return failure.Worse(p.err, p.closeAccess(ctx))
	}
	p.fail(main, p.monitor(ctx))
	p.complete = p.err == nil
	p.route(ctx)
	if p.complete {
		p.err = failure.Worse(p.err, errors.Join(p.prune(ctx), p.pruneHistory(ctx)))
	}
	return p.err
}

// fail notes an error, if there is one, as the state of a condition.
func (p *pass) fail(t serving.ConditionType, err error) {
	if err != nil {
		p.observe(t, conditions.FromError(err))
		p.err = failure.Worse(p.err, err)
	}
}

func (p *pass) prune(ctx context.Context) error {
	return cmp.Or(p.Writer.Prune(ctx), p.pruneBindings(ctx, p.Scope, p.bindings...))
}

func (p *pass) pruneHistory(ctx context.Context) error {
	var names []string
	for _, w := range p.resolved.Workloads() {
		name, _ := w.Names()
		names = append(names, name)
	}
	return p.runner.Prune(ctx, names...)
}

// resolve reads what decides the shape of the service, and divides it into workloads.
func (p *pass) resolve(ctx context.Context) (*render.Resolved, error) {
	cfg, err := p.Settings.Get(ctx)
	if err != nil {
		return nil, err
	}
	p.tls = chooseTLS(p.svc, cfg, p.stopped)
	readConfig := func(ctx context.Context, ref *corev1.ConfigMapKeySelector) (string, error) {
		return p.pickerConfig(ctx, ref, cfg)
	}
	composed, err := compose.Composer{Configs: p.Cache, Naming: p.Presets, Settings: cfg, PickerConfig: readConfig}.Compose(ctx, p.svc, p.tls.on)
	if err != nil {
		return nil, err
	}
	err = p.lookUp(ctx, p.inNamespace("vllm"), &corev1.Service{})
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	facts := render.Facts{TLS: p.tls.on, HasVLLMService: err == nil}
	policies, err := p.runner.Policies(ctx)
	if err != nil {
		return nil, err
	}
	facts.SignatureRules = policies.Digest()
	if composed.Spec.Model.LoRA != nil {
		var containers v1alpha1.ClusterStorageContainerList
		if err := p.Cache.List(ctx, &containers, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		facts.StorageContainers = containers.Items
	}
	if s := compose.Scheduler(composed.Spec); s != nil && compose.PoolRef(composed.Spec) == "" {
		facts.Pools, facts.AlphaPools = p.poolKinds(ctx)
		if s.Config != nil && s.Config.Ref != nil && s.Config.Ref.Name != "" {
			if facts.PickerConfig, err = p.pickerConfig(ctx, s.Config.Ref, cfg); err != nil {
				return nil, err
			}
		}
	}
	return render.New(p.svc, composed, cfg, facts)
}

// poolKinds reports which kinds of InferencePool are served. With neither, the first to arrive brings another pass.
func (p *pass) poolKinds(ctx context.Context) (newer, older bool) {
	kinds := p.Kinds
	if newer, older = kinds.Serves(p.Owner, &inferencev1.InferencePool{}), kinds.Serves(p.Owner, &thirdparty.AlphaInferencePool{}); newer || older {
		return newer, older
	}
	p.noPools = p.Require(ctx, &inferencev1.InferencePool{})
	return p.noPools == nil, p.Require(ctx, &thirdparty.AlphaInferencePool{}) == nil
}

func (p *pass) pickerConfig(ctx context.Context, ref *corev1.ConfigMapKeySelector, cfg *settings.Settings) (string, error) {
	var cm corev1.ConfigMap
	name, key := strings.TrimSpace(ref.Name), cmp.Or(strings.TrimSpace(ref.Key), "epp")
	err := p.lookUp(ctx, client.ObjectKey{Namespace: p.svc.Namespace, Name: name}, &cm)
	if apierrors.IsNotFound(err) && strings.HasPrefix(name, sharedPickerConfig) {
		err = p.lookUp(ctx, client.ObjectKey{Namespace: cfg.Installation.Namespace, Name: name}, &cm)
	}
	switch {
	case apierrors.IsNotFound(err):
		return "", failure.Stall(compose.ReasonNotFound, "there is no ConfigMap %q; create it, or correct spec.router.scheduler.config.ref", name)
	case err == nil && strings.TrimSpace(cm.Data[key]) == "":
		return "", failure.Stall(compose.ReasonNotFound, "ConfigMap %s has nothing under the key %q, which spec.router.scheduler.config.ref names", name, key)
	}
	return cm.Data[key], err
}

// lookUp reads an object that the spec names, and has the service reconciled when it changes.
func (p *pass) lookUp(ctx context.Context, key client.ObjectKey, into client.Object) error {
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 || (key.Namespace != "" && len(validation.IsDNS1123Label(key.Namespace)) > 0) {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name) // nothing can have this name
	}
	return p.References.Get(ctx, key, into)
}
