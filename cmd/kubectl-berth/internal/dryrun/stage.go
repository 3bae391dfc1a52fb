package dryrun

import (
	"context"
	"net/http"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache/informertest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/recorder"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/controllers/isvc/inferencegraph"
	"github.com/berth-serving/berth/controllers/isvc/trainedmodel"
	"github.com/berth-serving/berth/controllers/llmisvc"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/llminferenceservice"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// A stage is a manager that is never started. It keeps the webhooks and the controller that are
// added to it, so that they can be called one request at a time.
type stage struct {
	// Manager is nil. Setting up needs only the methods below.
	ctrlmanager.Manager
	client   *storeClient
	settings *settings.Store
	presets  compose.Naming

	webhooks   hooks
	controller reconcile.Reconciler
}

// newStage sets up the manager of a kind as it is installed, with that kind's controller.
func newStage(ctx context.Context, on *store, kind kinds.Kind, installed cluster.Component) (*stage, error) {
	def := kinds.Managers[kind.Manager]()
	in, err := manager.InstallationOf(def, installed.Namespace, installed.Args, installed.Getenv)
	if err != nil {
		return nil, err
	}
	if kind == kinds.Graph {
		def.ChildLabel = v1alpha1.GraphLabel
	}
	llm := llmisvc.Options(installed.Getenv)
	s := &stage{client: newClient(on, def.Name, def.ChildLabel), webhooks: hooks{paths: map[string]http.Handler{}}, presets: llm.Presets}
	for like, rule := range def.Cache {
		gvk, _ := s.client.GroupVersionKindFor(like) // The scheme has every manager's kinds.
		s.client.exceptions[gvk] = rule.Label
	}
	s.settings = settings.NewStore(in, s.client, s.GetEventRecorder(def.Name))
	mgr := &manager.Manager{Manager: s, Name: def.Name, Settings: s.settings, Offline: true}
	if err := def.Setup(ctx, mgr); err != nil {
		return nil, err
	}
	// A running manager adds these once it has found work for them.
	switch kind {
	case kinds.Graph:
		err = inferencegraph.SetupWithView(ctx, mgr, mgr)
	case kinds.TrainedModel:
		err = trainedmodel.SetupWithView(ctx, mgr, mgr)
	case kinds.LLMService:
		llm.GatewayServices = newClient(on, def.Name, gatewayv1.GatewayNameLabelKey)
		err = llminferenceservice.Setup(ctx, mgr, llm)
	}
	return s, err
}

func newClient(on *store, fieldManager, childLabel string) *storeClient {
	selector, _ := labels.Parse(childLabel) // These are constants.
	return &storeClient{
		store: on, manager: fieldManager, selector: selector,
		exceptions: map[schema.GroupVersionKind]labels.Selector{}, indexes: map[indexID]client.IndexerFunc{},
	}
}

// Add keeps the last controller, and drops whatever else would run in the background.
func (s *stage) Add(r ctrlmanager.Runnable) error {
	if controller, is := r.(reconcile.Reconciler); is {
		s.controller = controller
	}
	return nil
}

func (s *stage) GetClient() client.Client                       { return s.client }
func (s *stage) GetAPIReader() client.Reader                    { return s.client }
func (s *stage) GetFieldIndexer() client.FieldIndexer           { return s.client }
func (s *stage) GetScheme() *runtime.Scheme                     { return kinds.Scheme }
func (s *stage) GetRESTMapper() meta.RESTMapper                 { return s.client.RESTMapper() }
func (s *stage) GetConfig() *rest.Config                        { return &rest.Config{} }
func (s *stage) GetHTTPClient() *http.Client                    { return &http.Client{Transport: nowhere{}} }
func (s *stage) GetLogger() logr.Logger                         { return logr.Discard() }
func (s *stage) GetEventRecorder(string) recorder.EventRecorder { return &events.FakeRecorder{} }
func (s *stage) GetWebhookServer() webhook.Server               { return s.webhooks }

func (s *stage) GetControllerOptions() config.Controller {
	return config.Controller{SkipNameValidation: new(true)}
}

func (s *stage) GetCache() cache.Cache {
	return storeCache{&informertest.FakeInformers{Scheme: kinds.Scheme}, s.client}
}

type nowhere struct{}

func (nowhere) RoundTrip(*http.Request) (*http.Response, error) { return nil, errUnsupported }

// hooks is a webhook server that only notes what is registered.
type hooks struct {
	webhook.Server
	paths map[string]http.Handler
}

func (h hooks) Register(path string, hook http.Handler) { h.paths[path] = hook }

// A storeCache reads from the store. Its informers never report anything.
type storeCache struct {
	cache.Informers
	client.Reader
}
