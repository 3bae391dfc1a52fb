package stack

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

const (
	// ActivatorRelease is the name of the activator's chart and of its Helm release.
	ActivatorRelease = "activator"
	// Trafficgen is the program of package traffic.
	Trafficgen image.Program = "e2e/internal/traffic/trafficgen"
)

// InstallActivator installs its chart, with a delay for scaling down that a test can wait for.
func (s *Stack) InstallActivator(ctx context.Context) error {
	return s.InstallComponent(ctx, ActivatorRelease, "--set", "scaleDownDelay=2")
}

// TrafficgenService returns a service, not yet created, that runs Trafficgen's image and answers "v1".
func TrafficgenService(meta metav1.ObjectMeta, image string) *v1beta1.InferenceService {
	service := &v1beta1.InferenceService{ObjectMeta: meta}
	service.Spec.Predictor.Containers = []corev1.Container{trafficgen(image)}
	return service
}

func trafficgen(image string) corev1.Container {
	return corev1.Container{
		Name: "kserve-container", Image: image, Env: []corev1.EnvVar{{Name: traffic.NameVariable, Value: "v1"}},
		Ports:                    []corev1.ContainerPort{{Name: "http", ContainerPort: traffic.HTTPPort}, {Name: "grpc", ContainerPort: traffic.GRPCPort}},
		ReadinessProbe:           &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 5, ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(traffic.HTTPPort)}}},
		Resources:                corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi")}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// LetSleep has a service's predictor sleep after the given time.
func LetSleep(service *v1beta1.InferenceService, idle time.Duration) *v1beta1.InferenceService {
	service.Spec.Predictor.MinReplicas = new(int32(0))
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, serving.IdleTimeoutAnnotation, idle.String())
	return service
}

// WaitUntilAsleep refreshes service until it says that it sleeps.
func (s *Stack) WaitUntilAsleep(ctx context.Context, service *v1beta1.InferenceService) error {
	return s.WaitFor(ctx, service, "to sleep", func() error {
		if !service.Status.IsTrue(serving.Sleeping) || !service.Status.IsTrue(serving.Ready) {
			return fmt.Errorf("its conditions are %+v", service.Status.Conditions)
		}
		return nil
	})
}

// A Caller is a pod that sends requests through Services, which a port-forward would bypass.
type Caller struct {
	stack *Stack
	at    kube.Endpoint
}

// StartCaller runs Trafficgen's image in a namespace, and waits until it takes orders.
func (s *Stack) StartCaller(ctx context.Context, namespace, image string) (Caller, error) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: "caller", Labels: map[string]string{"app": "caller"}}
	c := Caller{s, kube.Endpoint{Namespace: namespace, Service: meta.Name, PodPort: traffic.HTTPPort}}
	if err := s.Create(ctx, &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: meta.Labels, ClusterIP: corev1.ClusterIPNone}}); err != nil {
		return c, err
	}
	if err := s.Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{ServiceAccountName: ModelAccount, Containers: []corev1.Container{trafficgen(image)}}}); err != nil {
		return c, err
	}
	return c, poll.Until(ctx, kube.Patience, "the caller", func(ctx context.Context) error {
		_, err := c.Ask(ctx, traffic.TallyPath, traffic.Order{})
		return err
	})
}

// Ask posts an order to one of the paths in package traffic.
func (c Caller) Ask(ctx context.Context, path string, order traffic.Order) (traffic.Tally, error) {
	client := c.stack.HTTPClient(c.at)
	client.Timeout = kube.Patience
	return jsonhttp.Post[traffic.Tally](ctx, client, "http://"+c.at.Service+path, order)
}
