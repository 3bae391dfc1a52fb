package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/revision"
)

const (
	// ReasonInvalidGPUs is the reason of the error for GPU requests that do not add up to the model's parallelism.
	ReasonInvalidGPUs = "InvalidGPUAllocation"

	// workerAnnotation makes the head's template change whenever the workers' does.
	workerAnnotation = berthPrefix + "worker-template"
	nodesVariable    = "RAY_NODE_COUNT"
)

func (c *Component) workerName() string {
	return names.Label(c.Resolved.Service.Name, c.Suffix()+"-worker")
}
func (c *Component) workerApp() string { return names.Label("isvc."+c.workerName(), "") }

// A layout is how a model's GPUs are spread: nodes counts the head too.
type layout struct{ nodes, headGPUs, workerGPUs int64 }

// spread lays out pipeline × tensor GPUs. Head and worker are the GPUs that each asks for, or zero.
func spread(pipeline, tensor, head, worker int64, perStage bool) (layout, error) {
	total := pipeline * tensor
	switch {
	case perStage:
		return layout{pipeline, tensor, tensor}, nil
	case worker > 0 && max(head, worker) >= total:
		return layout{1, total, 0}, nil
	case worker > 0:
		nodes := (total + worker - 1) / worker
		onWorkers := worker * (nodes - 1)
		if head = cmp.Or(head, total-onWorkers); head+onWorkers < total {
			return layout{}, failure.Stall(ReasonInvalidGPUs,
				"the model needs %d GPUs, but a head with %d and %d workers with %d have %d; give the head %d",
				total, head, nodes-1, worker, head+onWorkers, total-onWorkers)
		}
		return layout{nodes, head, worker}, nil
	case head > 0:
		return layout{1 + max(total-head, 0), head, 1}, nil
	}
	return layout{total, 1, 1}, nil
}

func (c *Component) buildWorker() error {
	svc := c.Resolved.Service
	if c.runtime.Spec == nil || c.runtime.Spec.WorkerSpec == nil || c.Resolved.Mode != v1beta1.Standard || c.UsesRollout() {
		return failure.Stall(ReasonInvalidSpec,
			"spec.predictor.workerSpec needs Standard mode with Deployments, and a model whose runtime has a workerSpec")
	}
	base, own := c.runtime.Spec.WorkerSpec, svc.Spec.Predictor.WorkerSpec
	from := podspec.Container(base.Containers, v1beta1.WorkerContainer)
	if from == nil {
		return failure.Stall(servingruntime.ReasonInvalid, "the workerSpec of %s has no container named %s", c.runtime, v1beta1.WorkerContainer)
	}
	var over corev1.Container
	if len(own.Containers) > 0 {
		over = own.Containers[0]
	}
	over.Name = from.Name
	server, err := c.mergeContainer(*from, over)
	if err != nil {
		return err
	}
	pod, err := c.mergePod(base.ServingRuntimePodSpec, own.PodSpec)
	if err != nil {
		return err
	}
	pipeline := ptr.Deref(cmp.Or(own.PipelineParallelSize, base.PipelineParallelSize), 1)
	tensor := ptr.Deref(cmp.Or(own.TensorParallelSize, base.TensorParallelSize), 1)
	if err := c.allocate(&c.BaseTemplate.Spec.Containers[0], &server, int64(pipeline), int64(tensor)); err != nil {
		return err
	}
	pod.Containers, pod.EphemeralContainers = []corev1.Container{server}, nil

	c.Worker = &corev1.PodTemplateSpec{Spec: pod}
	c.Worker.Labels = merged(without(base.Labels), c.Meta.Labels)
	c.Worker.Annotations = merged(c.Resolved.allowed(base.Annotations), c.Meta.Annotations)
	return nil
}

// allocate sets both servers' GPUs, and tells them of the layout.
func (c *Component) allocate(head, worker *corev1.Container, pipeline, tensor int64) error {
	svc := c.Resolved.Service
	types, _ := servingruntime.GPUTypes(c.Resolved.Settings, c.Meta.Annotations, nil)
	headType, headAsks := gpusOf(head, types)
	workerType, workerAsks := gpusOf(worker, types)
	l, err := spread(pipeline, tensor, headAsks, workerAsks, c.runtime.Spec.Annotations["multinode/executor-backend"] == "mp")
	if err != nil {
		return err
	}
	set := func(server *corev1.Container, gpu corev1.ResourceName, count int64, own ...corev1.EnvVar) {
		gpus := corev1.ResourceList{cmp.Or(gpu, headType, workerType, "nvidia.com/gpu"): *resource.NewQuantity(count, resource.DecimalSI)}
		server.Resources = podspec.FillResources(corev1.ResourceRequirements{Limits: gpus, Requests: gpus, Claims: server.Resources.Claims}, server.Resources)
		number := func(name string, n int64) corev1.EnvVar {
			return corev1.EnvVar{Name: name, Value: strconv.FormatInt(n, 10)}
		}
		podspec.SetEnv(server, slices.Concat([]corev1.EnvVar{
			number(servingruntime.PipelineVariable, pipeline), number(servingruntime.TensorVariable, tensor),
			number(nodesVariable, l.nodes), number("REQUEST_GPU_COUNT", count),
		}, own)...)
	}
	set(head, headType, l.headGPUs, corev1.EnvVar{Name: "MODEL_NAME", Value: svc.Name}, corev1.EnvVar{Name: "MODEL_DIR", Value: modelmount.DefaultPath})
	set(worker, workerType, l.workerGPUs, corev1.EnvVar{Name: "ISVC_NAME", Value: svc.Name})
	return nil
}

// gpusOf returns the type and number of GPUs that a container asks for. As in Kubernetes, a limit
// without a request is the request.
func gpusOf(c *corev1.Container, types []string) (corev1.ResourceName, int64) {
	for _, name := range types {
		for _, list := range []corev1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
			if count, set := list[corev1.ResourceName(name)]; set {
				return corev1.ResourceName(name), count.Value()
			}
		}
	}
	return "", 0
}

// withWorkers returns the head's template and the workers'.
func (c *Component) withWorkers(head corev1.PodTemplateSpec) []corev1.PodTemplateSpec {
	workers := c.standardTemplate(*c.Worker, c.workerApp())
	podspec.DelayStop(&workers.Spec, []corev1.Container{{Name: v1beta1.WorkerContainer}})
	// API types always marshal.
	head.Annotations[workerAnnotation], _ = digest.JSON([]any{c.withoutInert(workers.Labels), c.withoutInert(workers.Annotations), workers.Spec})
	return []corev1.PodTemplateSpec{head, workers}
}

// number labels pods with their revision's number, which keeps the head and the workers of one
// revision from joining those of another. KServe's templates have theirs already.
func number(r *revision.Revision, pods ...*corev1.PodTemplateSpec) {
	for _, pod := range pods {
		if !r.IsInherited() {
			pod.Labels[revision.NumberLabel] = strconv.FormatInt(r.Number, 10)
		}
	}
}

// addWorkers adds the Deployment of the workers, and the two headless Services through which they and their head find each other.
func (c *Component) addWorkers(o *engine.Objects, r *revision.Revision, head, workers *corev1.PodTemplateSpec) error {
	number(r, head, workers)
	headService, workerService := c.headless("head", "-head-", c.App(), head), c.headless("worker", "-workers-", c.workerApp(), head)
	server := podspec.Container(workers.Spec.Containers, v1beta1.WorkerContainer)
	if server == nil || podspec.EnvVar(server, nodesVariable) == nil {
		return failure.Stall(ReasonInvalidSpec, "Deployment %s has no %s with the variable %s; give the annotation %s a new value to replace its pods",
			c.workerName(), v1beta1.WorkerContainer, nodesVariable, v1beta1.ReleaseAnnotation)
	}
	if !r.IsInherited() {
		podspec.SetEnv(server, corev1.EnvVar{Name: "HEAD_SVC", Value: headService.Name}, corev1.EnvVar{Name: "WORKER_SVC", Value: workerService.Name})
	}

	// The count is read back from the template, since that may be a held one.
	var nodes int32
	if _, err := fmt.Sscan(podspec.EnvVar(server, nodesVariable).Value, &nodes); err != nil {
		return err
	}
	d := c.deployment(*workers, new(nodes-1))
	d.Name, d.Labels[AppLabel], d.Spec.Selector.MatchLabels[AppLabel] = c.workerName(), c.workerApp(), c.workerApp()
	if d.Spec.Strategy.RollingUpdate != nil {
		// A new head serves only once all of its workers are up.
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("100%")), MaxUnavailable: new(intstr.FromString("0%"))}
	}
	o.First, o.Workers = append(o.First, headService, workerService), d
	return nil
}

func (c *Component) headless(role, infix, app string, head *corev1.PodTemplateSpec) *corev1.Service {
	generation := head.Labels[revision.NumberLabel]
	s := &corev1.Service{ObjectMeta: c.metaOf(head), Spec: corev1.ServiceSpec{
		ClusterIP:                corev1.ClusterIPNone,
		PublishNotReadyAddresses: true,
		Selector:                 map[string]string{AppLabel: app, revision.NumberLabel: generation},
	}}
	s.Name, s.Labels["multinode/role"] = names.Label(c.Resolved.Service.Name, infix+generation), role
	return s
}
