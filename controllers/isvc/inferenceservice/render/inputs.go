package render

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/modelmount"
)

// ownerInputs is everything that a service's owner controls and that shapes a pod. Replica counts,
// routing and the cluster's settings are not in it.
type ownerInputs struct {
	Pod         *corev1.PodSpec           `json:"pod,omitempty"`
	Model       *v1beta1.ModelSpec        `json:"model,omitempty"`
	ART         *v1beta1.ARTExplainerSpec `json:"art,omitempty"`
	Worker      *v1beta1.WorkerSpec       `json:"worker,omitempty"`
	Predictor   string                    `json:"predictor,omitempty"`
	Files       modelmount.Request        `json:"files"`
	Workers     string                    `json:"workers,omitempty"`
	Labels      map[string]string         `json:"labels,omitempty"`
	Annotations map[string]string         `json:"annotations,omitempty"`
	Release     string                    `json:"release,omitempty"`
	Logger      *v1beta1.LoggerSpec       `json:"logger,omitempty"`
	Batcher     *v1beta1.Batcher          `json:"batcher,omitempty"`
}

// runtimeInputs are the other objects that shape a pod. Those that Berth's charts ship count by
// name alone, so that an upgrade restarts nothing.
type runtimeInputs struct {
	Name     string                          `json:"name,omitempty"`
	Pod      *v1alpha1.ServingRuntimePodSpec `json:"pod,omitempty"`
	Worker   *v1alpha1.WorkerSpec            `json:"worker,omitempty"`
	Download *corev1.Container               `json:"download,omitempty"`
}

func (c *Component) ownerInputs() ownerInputs {
	svc, sidecar := c.Plan.Service, c.Sidecar()
	in := ownerInputs{
		Logger:      sidecar.Logger,
		Batcher:     sidecar.Batcher,
		Pod:         c.Pod,
		Files:       c.Files(),
		Labels:      without(merged(svc.Labels, c.Labels), controlKeys),
		Annotations: without(merged(svc.Annotations, c.Annotations), withheldAnnotations, controlKeys),
		Release:     svc.Annotations[v1beta1.ReleaseAnnotation],
	}
	switch c.Type {
	case v1beta1.PredictorComponent:
		in.Model, in.Worker = c.model(), svc.Spec.Predictor.WorkerSpec
	case v1beta1.ExplainerComponent:
		in.ART = svc.Spec.Explainer.ART
		fallthrough
	default:
		in.Workers, in.Predictor = c.workersFlag().value, c.protocolFlag().value+c.Plan.predictorHost()
	}
	return in
}

func (c *Component) runtimeInputs() (in runtimeInputs) {
	if c.runtime.Spec != nil {
		if in.Name = c.runtime.String(); !c.runtime.IsBuiltIn() {
			in.Pod, in.Worker = &c.runtime.Spec.ServingRuntimePodSpec, c.runtime.Spec.WorkerSpec
		}
	}
	if download := c.Mounted.Container; download != nil && download.Labels[serving.BuiltInLabel] != download.Name {
		in.Download = &download.Spec.Container
	}
	return in
}
