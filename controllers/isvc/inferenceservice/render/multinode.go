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
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// ReasonInvalidGPUs is the reason of the error for GPU requests that do not add up to the model's parallelism.
	ReasonInvalidGPUs = "InvalidGPUAllocation"

	// generationLabel keeps the head and workers of one template from joining those of another.
	generationLabel = "isvc.generation"
	// workerAnnotation makes the head's template change whenever the workers' does.
	workerAnnotation = berthPrefix + "worker-template"
	nodesVariable    = "RAY_NODE_COUNT"
)

// Worker describes the further pods of a multi-node predictor.
type Worker struct {
	Name, App string
	Template  corev1.PodTemplateSpec
}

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
	svc := c.Plan.Service
	if c.runtime.Spec == nil || c.runtime.Spec.WorkerSpec == nil || c.Plan.Mode != v1beta1.Standard || c.UsesRollout() {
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
	if err := c.allocate(&c.Bare.Spec.Containers[0], &server, int64(pipeline), int64(tensor)); err != nil {
		return err
	}
	pod.Containers, pod.EphemeralContainers = []corev1.Container{server}, nil

	c.Worker = &Worker{Name: names.Label(svc.Name, "-predictor-worker"), Template: corev1.PodTemplateSpec{Spec: pod}}
	c.Worker.App = names.Label("isvc."+c.Worker.Name, "")
	c.Worker.Template.Labels = merged(without(base.Labels), c.Meta.Labels)
	c.Worker.Template.Annotations = merged(c.Plan.allowed(base.Annotations), c.Meta.Annotations)
	return nil
}

// allocate sets both servers' GPUs, and tells them of the layout.
func (c *Component) allocate(head, worker *corev1.Container, pipeline, tensor int64) error {
	svc := c.Plan.Service
	types, _ := servingruntime.GPUTypes(c.Plan.Settings, c.Meta.Annotations, nil)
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

// headRevision keeps the running generation for as long as the template stays, so an edit that
// changes no pod restarts none.
func (c *Component) headRevision(template corev1.PodTemplateSpec, running *Running) (Revision, error) {
	workers, err := digest.JSON(c.Worker.Template)
	if err != nil {
		return Revision{}, err
	}
	template.Annotations[workerAnnotation] = workers
	revision, err := c.labelled(template, running)
	if revision.IsInherited() {
		return revision, err
	}
	generation := c.Plan.Service.Generation
	if running != nil {
		previous, _ := strconv.ParseInt(running.Labels[generationLabel], 10, 64)
		if generation = max(generation, previous+1); revision.Runs(running) {
			generation = previous
		}
	}
	revision.Template.Labels[generationLabel] = strconv.FormatInt(generation, 10)
	return revision, err
}

// Workers returns the Deployment of the workers that go with a head, and the two headless Services
// through which they find each other.
func (c *Component) Workers(head Revision, running *Running) (*appsv1.Deployment, []*corev1.Service, error) {
	generation := head.Template.Labels[generationLabel]
	if running != nil && !head.Held {
		running = nil // the head has moved on, and the workers follow it
	}
	revision, err := c.labelled(c.standardTemplate(c.Worker.Template, c.Worker.App), running)
	if err != nil {
		return nil, nil, err
	}
	headService, workerService := c.headless("head", "-head-", c.App(), &head.Template), c.headless("worker", "-workers-", c.Worker.App, &head.Template)
	server := podspec.Container(revision.Template.Spec.Containers, v1beta1.WorkerContainer)
	if server == nil || podspec.EnvVar(server, nodesVariable) == nil {
		return nil, nil, failure.Stall(ReasonInvalidSpec, "Deployment %s has no %s with the variable %s; give the annotation %s a new value to replace its pods",
			c.Worker.Name, v1beta1.WorkerContainer, nodesVariable, v1beta1.ReleaseAnnotation)
	}
	if !revision.IsInherited() {
		revision.Template.Labels[generationLabel] = generation
		podspec.SetEnv(server, corev1.EnvVar{Name: "HEAD_SVC", Value: headService.Name}, corev1.EnvVar{Name: "WORKER_SVC", Value: workerService.Name})
	}

	// The count is read back from the template, since that may be a held one.
	var nodes int32
	if _, err := fmt.Sscan(podspec.EnvVar(server, nodesVariable).Value, &nodes); err != nil {
		return nil, nil, err
	}
	d := c.Deployment(revision, new(nodes-1))
	d.Name, d.Labels[AppLabel], d.Spec.Selector.MatchLabels[AppLabel] = c.Worker.Name, c.Worker.App, c.Worker.App
	if d.Spec.Strategy.RollingUpdate != nil {
		// A new head serves only once all of its workers are up.
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("100%")), MaxUnavailable: new(intstr.FromString("0%"))}
	}
	return d, []*corev1.Service{headService, workerService}, nil
}

func (c *Component) headless(role, infix, app string, head *corev1.PodTemplateSpec) *corev1.Service {
	generation := head.Labels[generationLabel]
	s := &corev1.Service{ObjectMeta: c.metaOf(head), Spec: corev1.ServiceSpec{
		ClusterIP:                corev1.ClusterIPNone,
		PublishNotReadyAddresses: true,
		Selector:                 map[string]string{AppLabel: app, generationLabel: generation},
	}}
	s.Name, s.Labels["multinode/role"] = names.Label(c.Plan.Service.Name, infix+generation), role
	return s
}
