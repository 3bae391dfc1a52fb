// Package predict sends one request to a model, through the API server and in the model's own protocol.
package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/rollout"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	llm "github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/contract/graph"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// Kinds are those that take predictions.
var Kinds = append(slices.Clone(kinds.Serving), kinds.TrainedModel)

// A Target is a model, and the way to it.
type Target struct {
	Client *http.Client
	// Base is the URL that paths are added to.
	Base     string
	Protocol Protocol
	// Model is empty if the server has to be asked.
	Model string
	// Path is set if it does not follow from the protocol, and OpenAIPrefix comes before OpenAI's paths.
	Path, OpenAIPrefix string
}

// A podPort is a pod, and the port on which it takes a resource's requests.
type podPort struct {
	pod  *corev1.Pod
	port int32
}

// Locate finds the way to one of the Kinds. With no podName it takes the oldest ready pod that is not a canary's.
func Locate(ctx context.Context, c *cluster.Cluster, obj cluster.Object, podName string, protocol Protocol) (*Target, error) {
	t := &Target{Base: "http://localhost", Protocol: protocol}
	if cluster.KindOf(obj) == kinds.TrainedModel {
		host, err := c.Find(ctx, obj.GetNamespace(), kinds.Service.Ref(strings.TrimSpace(cluster.As[v1alpha1.TrainedModel](obj).Spec.InferenceService)), kinds.Service)
		if err != nil {
			return nil, err
		}
		t.Model, obj = obj.GetName(), host
	}
	var err error
	var portOf func(*corev1.Pod) int32
	switch cluster.KindOf(obj) {
	case kinds.Graph:
		t.Protocol, t.Path, portOf = cmp.Or(protocol, V1), "/", func(*corev1.Pod) int32 { return graph.Port }
	case kinds.LLMService:
		portOf, err = t.describeLLM(ctx, c, obj, podName != "")
	default:
		portOf, err = t.describeService(ctx, c, cluster.As[v1beta1.InferenceService](obj))
	}
	if err != nil {
		return nil, err
	}
	d, err := choose(ctx, c, obj, podName, portOf)
	if errors.Is(err, errNoPod) && sleeps(obj) {
		d, err = wake(ctx, c, obj, portOf)
	}
	t.Client = &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport:     c.Transport(d.pod, d.port),
	}
	return t, err
}

// describeService returns a function that gives a pod's port, or 0 if callers do not reach that pod.
func (t *Target) describeService(ctx context.Context, c *cluster.Cluster, svc *v1beta1.InferenceService) (func(*corev1.Pod) int32, error) {
	endpoint.Normalize(svc)
	t.Model, t.OpenAIPrefix = cmp.Or(t.Model, endpoint.ModelName(svc)), "/openai"
	if err := t.followOffer(ctx, c, svc); err != nil {
		return nil, err
	}
	if t.Protocol == "" {
		protocol, err := endpoint.ProtocolOf(ctx, c, svc)
		if t.Protocol = Protocol(protocol); err != nil {
			return nil, fmt.Errorf("%w; to send a request all the same, pass --protocol", err)
		}
	}
	component := v1beta1.PredictorComponent
	if svc.Spec.Transformer != nil {
		component = v1beta1.TransformerComponent
	}
	return func(pod *corev1.Pod) int32 {
		containers := pod.Spec.Containers
		switch ports := modelpod.Front(containers).Ports; {
		case pod.Labels[v1beta1.ComponentLabel] != string(component) || podspec.Container(containers, v1beta1.WorkerContainer) != nil:
			return 0
		case podspec.Container(containers, sidecarapi.Container) != nil:
			return sidecarapi.Port
		case len(ports) > 0:
			return ports[0].ContainerPort
		}
		return modelpod.DefaultPort
	}, nil
}

// followOffer takes the path under which the gateway would call a service that speaks OpenAI's API.
func (t *Target) followOffer(ctx context.Context, c *cluster.Cluster, svc *v1beta1.InferenceService) error {
	var services corev1.ServiceList
	err := c.List(ctx, &services, client.InNamespace(svc.Namespace), client.MatchingLabels{v1beta1.ServiceLabel: svc.Name})
	for i := range services.Items {
		if offered := offer.Of(&services.Items[i]); offered != nil && len(offered.Models) > 0 && t.Protocol == OpenAI {
			t.Model, t.OpenAIPrefix = offered.Models[0], offered.Path
		}
	}
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// describeLLM leaves out the pods that a promotion has replaced and that are still finishing their streams, unless anyPod.
func (t *Target) describeLLM(ctx context.Context, c *cluster.Cluster, obj cluster.Object, anyPod bool) (func(*corev1.Pod) int32, error) {
	t.Protocol = cmp.Or(t.Protocol, OpenAI)
	t.Model, _, _ = unstructured.NestedString(obj.Object, "spec", "model", "name")
	var services corev1.ServiceList
	err := c.List(ctx, &services, client.InNamespace(obj.GetNamespace()), client.MatchingLabels{llm.ComponentLabel: llm.PartOf + "-workload"})
	serving := labels.Everything()
	for _, s := range services.Items {
		if !metav1.IsControlledBy(&s, obj) {
			continue
		}
		if !slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == "http" }) {
			t.Base = "https://localhost"
		}
		if offered := offer.Of(&s); offered != nil && !anyPod {
			serving = labels.SelectorFromSet(offered.Revisions[0].Selector)
		}
	}
	return func(pod *corev1.Pod) int32 {
		if !cluster.IsLLMServer(pod) || !serving.Matches(labels.Set(pod.Labels)) {
			return 0
		}
		return cluster.LLMPort
	}, err
}

func choose(ctx context.Context, c *cluster.Cluster, obj cluster.Object, name string, portOf func(*corev1.Pod) int32) (podPort, error) {
	pods, err := c.Pods(ctx, obj)
	isCanary := rollout.CanaryPods(obj)
	for i := range pods {
		if pod := &pods[i]; portOf(pod) != 0 && (pod.Name == name || (name == "" && cluster.IsReady(pod) && !isCanary(pod))) {
			return podPort{pod, portOf(pod)}, nil
		}
	}
	if name != "" {
		return podPort{}, cmp.Or(err, fmt.Errorf("%q is not a pod that takes the requests of %s", name, obj.GetName()))
	}
	return podPort{}, cmp.Or(err, fmt.Errorf("%s %w; see kubectl berth status %s", obj.GetName(), errNoPod, cluster.Ref(obj)))
}

var errNoPod = errors.New("has no ready pod")
