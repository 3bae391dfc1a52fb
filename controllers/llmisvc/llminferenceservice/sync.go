package llminferenceservice

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// sharedPickerConfig starts the names of the ConfigMaps that any service may use from the manager's namespace.
const sharedPickerConfig = "config-scheduler-"

// A pass is one reconcile of one service.
type pass struct {
	*reconciler
	loop.Scope
	*outcome
	svc  *v1alpha2.LLMInferenceService
	pods pods
	// front is the workload Service's dealings with the activator.
	front *activation.Front
	// bindings names the ClusterRoleBindings that the service still needs.
	bindings []string
	// noPools says why neither kind of InferencePool can be used.
	noPools error
	// err is the most urgent failure so far.
	err error
}

// sync brings the children in line with the service. One part's failure does not hold up the others.
func (p *pass) sync(ctx context.Context) (err error) {
	p.stopped = render.Enabled(p.svc, serving.StopAnnotation)
	p.plan, p.unresolved = p.resolve(ctx)
	if p.stopped {
		return p.prune(ctx) // whether or not the service can be resolved
	} else if p.unresolved != nil {
		return failure.Worse(p.unresolved, p.closeAccess(ctx))
	}
	if p.pods, err = listPods(ctx, p.Cache, p.Owner); err == nil {
		p.front, err = p.activator.Open(ctx, p.Scope, p.plan.ServiceName(), rules.Wish(p.plan.Spec, p.svc.Annotations, p.plan.TLS))
	}
	if err != nil {
		p.unresolved = err
		return failure.Worse(err, p.closeAccess(ctx))
	}

	main := p.plan.Engines[0].Condition
	p.fail(main, p.applyCertificate(ctx))
	for _, engine := range p.plan.Engines {
		p.fail(engine.Condition, p.runEngine(ctx, engine))
	}
	p.fail(main, p.applyService(ctx))
	if p.plan.Scheduler != nil {
		p.fail(v1alpha2.SchedulerWorkloadReady, p.runScheduler(ctx))
	}
	p.fail(main, p.monitor(ctx))
	complete := p.err == nil
	p.route(ctx)
	if complete {
		p.err = failure.Worse(p.err, p.prune(ctx))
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
	return cmp.Or(p.Pass.Prune(ctx), p.pruneBindings(ctx, p.Owner, p.bindings...))
}

// resolve reads what decides the shape of the service, and plans it.
func (p *pass) resolve(ctx context.Context) (*render.Plan, error) {
	cfg, err := p.Settings.Get(ctx)
	if err != nil {
		return nil, err
	}
	p.tls = chooseTLS(p.svc, cfg, p.stopped)
	composed, err := compose.Composer{Configs: p.Cache, Naming: p.Presets, Settings: cfg}.Compose(ctx, p.svc, p.tls.on)
	if err != nil {
		return nil, err
	}
	facts := render.Facts{TLS: p.tls.on}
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
