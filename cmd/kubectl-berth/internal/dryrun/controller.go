package dryrun

import (
	"context"

	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/controllers/isvc"
	"github.com/berth-serving/berth/controllers/isvc/inferencegraph"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice"
	"github.com/berth-serving/berth/controllers/isvc/trainedmodel"
	"github.com/berth-serving/berth/controllers/llmisvc"
	llmadmission "github.com/berth-serving/berth/controllers/llmisvc/admission"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/llminferenceservice"
	"github.com/berth-serving/berth/controllers/localmodel"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// A controller is the code that a manager runs for one kind, with that manager's flags and settings.
type controller struct {
	cache    *reader
	settings *settings.Store
	presets  compose.Naming
	webhooks map[string]*admission.Webhook

	// sync makes one pass over a resource, and replaces its status. It is nil for a kind that has no children.
	sync       func(context.Context, *loop.Scope, client.Object) error
	childKinds []client.Object
}

func newController(s *store, kind kinds.Kind, installed cluster.Component) (*controller, error) {
	def := kinds.Managers[kind.Manager]()
	in, err := manager.InstallationOf(def, installed.Namespace, installed.Args, installed.Getenv)
	if err != nil {
		return nil, err
	}
	c, llm := &controller{cache: newReader(s, def.ChildLabel)}, llmisvc.Options(installed.Getenv)
	c.settings, c.presets = settings.NewStore(in, c.cache, &events.FakeRecorder{}), llm.Presets
	switch kind.Manager {
	case kinds.ISVCManager:
		c.webhooks = isvc.Webhooks(c.cache, c.settings)
	case kinds.LLMManager:
		c.webhooks = llmadmission.Webhooks(c.cache, nil, c.settings, llm)
	case kinds.LocalModelManager:
		c.webhooks = localmodel.Webhooks(c.cache)
	}

	switch kind {
	case kinds.Service:
		y := inferenceservice.NewSyncer()
		c.cache.prepareFor(y.Engine)
		c.childKinds, c.sync = inferenceservice.ChildKinds(), syncOf(y.Sync, func(svc *v1beta1.InferenceService) *v1beta1.InferenceServiceStatus { return &svc.Status })
	case kinds.LLMService:
		y := llminferenceservice.NewSyncer(llm, newReader(s, gatewayv1.GatewayNameLabelKey))
		c.cache.prepareFor(y.Engine)
		c.childKinds, c.sync = llminferenceservice.ChildKinds(), syncOf(y.Sync, func(svc *v1alpha2.LLMInferenceService) *v1alpha2.LLMInferenceServiceStatus { return &svc.Status })
	case kinds.Graph:
		y := inferencegraph.NewSyncer(c.cache)
		c.cache = newReader(s, v1alpha1.GraphLabel)
		c.cache.prepareFor(y.Engine)
		c.childKinds, c.sync = inferencegraph.ChildKinds(), syncOf(y.Sync, func(g *v1alpha1.InferenceGraph) *v1alpha1.InferenceGraphStatus { return &g.Status })
	case kinds.TrainedModel:
		c.sync = syncOf(trainedmodel.Preview, func(m *v1alpha1.TrainedModel) *v1alpha1.TrainedModelStatus { return &m.Status })
	}
	return c, nil
}

// syncOf gives sync a copy of the resource, since it may normalize that.
func syncOf[T client.Object, S any](sync func(context.Context, *loop.Scope, T) (S, error), statusOf func(T) *S) func(context.Context, *loop.Scope, client.Object) error {
	return func(ctx context.Context, scope *loop.Scope, obj client.Object) (err error) {
		*statusOf(obj.(T)), err = sync(ctx, scope, obj.DeepCopyObject().(T))
		return err
	}
}
