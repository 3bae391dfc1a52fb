package top

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// A servedModel is a resource that runs pods, with what was read of it.
type servedModel struct {
	resource cluster.Object
	// pods are those that have not ended.
	pods []*corev1.Pod
	// services are the namespace/name of each of its Services.
	services []string
	// offer is empty unless it is a language model.
	offer    offer.Offer
	readings map[source]reading
}

// listModels costs the same few requests however many models there are.
func listModels(ctx context.Context, c *cluster.Cluster, namespace string) (models []*servedModel, _ error) {
	resources, err := c.Resources(ctx, namespace, kinds.Serving...)
	if err != nil {
		return nil, err
	}
	byRef, byUID := map[string]*servedModel{}, map[types.UID]*servedModel{}
	for _, obj := range resources {
		m := &servedModel{resource: obj, readings: map[source]reading{}}
		models, byRef[cluster.Ref(obj)], byUID[obj.GetUID()] = append(models, m), m, m
	}
	for _, selector := range cluster.Selectors() {
		var pods corev1.PodList
		var services corev1.ServiceList
		if err := cmp.Or(c.List(ctx, &pods, client.InNamespace(namespace), selector), c.List(ctx, &services, client.InNamespace(namespace), selector)); err != nil {
			return nil, err
		}
		for i := range pods.Items {
			pod := &pods.Items[i]
			if m := byRef[cluster.OwnerOf(pod)]; m != nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
				m.pods = append(m.pods, pod)
			}
		}
		for i := range services.Items {
			if owner := metav1.GetControllerOf(&services.Items[i]); owner != nil && byUID[owner.UID] != nil {
				byUID[owner.UID].addService(&services.Items[i])
			}
		}
	}
	return models, nil
}

func (m *servedModel) addService(s *corev1.Service) {
	m.services = append(m.services, client.ObjectKeyFromObject(s).String())
	if offered := offer.Of(s); offered != nil {
		m.offer = *offered
	}
}

// servers are the pods that run the model and answer for it. Others, such as a transformer's, see the same requests again.
func (m *servedModel) servers() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(m.pods), func(pod *corev1.Pod) bool {
		switch kind := cluster.KindOf(m.resource); {
		case pod.DeletionTimestamp != nil:
			return true
		case kind == kinds.LLMService:
			return !cluster.IsLLMServer(pod)
		case kind == kinds.Service:
			return pod.Labels[v1beta1.ComponentLabel] != string(v1beta1.PredictorComponent) || podspec.Container(pod.Spec.Containers, v1beta1.WorkerContainer) != nil
		}
		return false
	})
}

func (m *servedModel) readyServers() []*corev1.Pod {
	return slices.DeleteFunc(m.servers(), func(pod *corev1.Pod) bool { return !cluster.IsReady(pod) })
}

// metricsOf returns where a server has its metrics.
func (m *servedModel) metricsOf(pod *corev1.Pod) (port int32, url string) {
	port, path := modelpod.MetricsEndpoint(pod.Annotations)
	if cluster.KindOf(m.resource) == kinds.LLMService {
		port = cluster.LLMPort
	} else if ports := modelpod.Front(pod.Spec.Containers).Ports; len(ports) > 0 && pod.Annotations[modelpod.MetricsPortAnnotation] == "" {
		port = ports[0].ContainerPort
	}
	if m.offer.TLS != nil {
		return port, "https://localhost/" + strings.TrimPrefix(path, "/")
	}
	return port, "http://localhost/" + strings.TrimPrefix(path, "/")
}

// gpus counts those that the model's pods hold on their nodes.
func (m *servedModel) gpus() (count int64) {
	for _, pod := range m.pods {
		for _, c := range pod.Spec.Containers {
			for name, limit := range c.Resources.Limits {
				if pod.Spec.NodeName != "" && isGPU(string(name)) {
					count += limit.Value()
				}
			}
		}
	}
	return count
}

// isGPU also takes the parts of a divided or shared card.
func isGPU(resource string) bool {
	_, name, _ := strings.Cut(resource, "/")
	return name == "gpu" || name == "gpu.shared" || name == "gaudi" || strings.HasPrefix(name, "mig-")
}
