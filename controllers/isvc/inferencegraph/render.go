package inferencegraph

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/base/placeholder"
	"github.com/berth-serving/berth/internal/contract/graph"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// maxArgument is within Linux's 128 KiB, with room for the escaping of dollar signs.
	maxArgument    = 96 << 10
	specFlag       = "--graph-json"
	certificateDir = "/etc/tls/private"
)

func enabled(g *v1alpha1.InferenceGraph, annotation string) bool {
	return strings.EqualFold(strings.TrimSpace(g.Annotations[annotation]), "true")
}

// modeOf returns the mode of a valid graph. A new default does not move one that runs.
func modeOf(g *v1alpha1.InferenceGraph, cfg *settings.Settings) v1beta1.DeploymentMode {
	name := cmp.Or(strings.TrimSpace(g.Annotations[serving.DeploymentModeAnnotation]), string(g.Status.DeploymentMode), string(cfg.Deploy.DefaultMode))
	if mode, _ := v1beta1.ParseDeploymentMode(name); mode == v1beta1.Standard {
		return mode
	}
	return v1beta1.Knative // ModelMesh runs only models
}

// asPart describes the graph in the terms of a predictor with the given pod.
func asPart(g *v1alpha1.InferenceGraph, pod corev1.PodSpec) manifest.Part {
	meta := *g.ObjectMeta.DeepCopy()
	meta.Annotations = labels.Merge(labels.Set{"prometheus.kserve.io/port": strconv.Itoa(graph.MetricsPort)}, meta.Annotations)
	delete(meta.Annotations, v1beta1.WorkloadAnnotation)
	return manifest.Standalone(meta, v1beta1.PredictorSpec{PodSpec: pod, ComponentExtensionSpec: v1beta1.ComponentExtensionSpec{
		MinReplicas: g.Spec.MinReplicas, MaxReplicas: g.Spec.MaxReplicas, ScaleMetric: g.Spec.ScaleMetric, ScaleTarget: g.Spec.ScaleTarget,
		TimeoutSeconds: g.Spec.TimeoutSeconds,
	}})
}

// newRouter returns the workload of a resolved graph. On OpenShift it serves TLS too, for a Route.
func newRouter(g *v1alpha1.InferenceGraph, mode v1beta1.DeploymentMode, cfg *settings.Settings, openShift bool) (*render.Component, error) {
	container, err := routerContainer(g, cfg.Router)
	if err != nil {
		return nil, err
	}
	if mode == v1beta1.Standard {
		container.Name = g.Name
	}
	pod := corev1.PodSpec{
		Containers: []corev1.Container{container}, AutomountServiceAccountToken: new(false),
		Affinity: g.Spec.Affinity, Tolerations: g.Spec.Tolerations, NodeSelector: g.Spec.NodeSelector,
		NodeName: g.Spec.NodeName, ServiceAccountName: g.Spec.ServiceAccountName,
	}
	for _, name := range cfg.Router.PullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	if requiresToken(g) {
		addGuard(&pod, g)
	}
	certificate := names.Label(g.Name, "-serving-cert")
	if openShift {
		mount(&pod, "serving-cert", certificateDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: certificate}})
		podspec.DefaultEnv(&pod.Containers[0], graph.CertificateVariable, certificateDir)
	}
	part := asPart(g, pod)
	if mode == v1beta1.Knative {
		part.Labels = map[string]string{"serving.kserve.io/kind": "InferenceGraph"}
	}
	router := render.Standalone(part, v1alpha1.GraphLabel, mode, cfg)
	if openShift {
		router.Meta.Annotations["service.beta.openshift.io/serving-cert-secret-name"] = certificate
		router.Ports = []corev1.ServicePort{
			{Name: names.Label("http-"+g.Name, ""), Protocol: corev1.ProtocolTCP, Port: 80, TargetPort: intstr.FromInt32(graph.Port)},
			{Name: g.Name, Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromInt32(graph.TLSPort)},
		}
	}
	return router, nil
}

func routerContainer(g *v1alpha1.InferenceGraph, cfg settings.Router) (corev1.Container, error) {
	spec, err := json.Marshal(g.Spec)
	if err != nil {
		return corev1.Container{}, err
	}
	if len(spec) > maxArgument {
		return corev1.Container{}, failure.Stall(render.ReasonInvalidSpec, "the spec is %d bytes with its services' URLs, and may be %d; split the graph", len(spec), maxArgument)
	}
	c := corev1.Container{
		Image: cfg.Image, ImagePullPolicy: cfg.PullPolicy, Args: []string{specFlag, podspec.Literal(string(spec))}, Resources: g.Spec.Resources,
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:        corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/readyz", Port: intstr.FromInt32(graph.Port), Scheme: corev1.URISchemeHTTP}},
			InitialDelaySeconds: 5, PeriodSeconds: 5, TimeoutSeconds: 2, SuccessThreshold: 1, FailureThreshold: 3,
		},
		SecurityContext: podspec.Restricted(),
	}
	c.SecurityContext.Privileged, c.SecurityContext.ReadOnlyRootFilesystem = new(false), new(true)
	if len(c.Resources.Requests)+len(c.Resources.Limits) == 0 {
		c.Resources = cfg.Requirements()
	}
	if patterns := strings.Join(cfg.Headers.Propagate, ","); patterns != "" {
		podspec.DefaultEnv(&c, graph.HeadersVariable, podspec.Literal(patterns))
	}
	if limit, _ := maxBody(g); limit > 0 {
		podspec.DefaultEnv(&c, graph.MaxBodyVariable, strconv.FormatInt(limit, 10))
	}
	return c, nil
}

// addGuard uses flags, so that a router that cannot check tokens does not start.
func addGuard(pod *corev1.PodSpec, g *v1alpha1.InferenceGraph) {
	c := &pod.Containers[0]
	c.Args = append(c.Args, authFlag, "--inferencegraph-name", g.Name)
	podspec.DefaultEnv(c, "POD_NAMESPACE", g.Namespace)
	mount(pod, "cluster-authority", graph.AuthorityDir, corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}},
	})
}

func mount(pod *corev1.PodSpec, name, path string, source corev1.VolumeSource) {
	podspec.AddVolume(pod, corev1.Volume{Name: name, VolumeSource: source})
	podspec.AddMount(&pod.Containers[0], corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: true})
}

// newRoute leaves the host to OpenShift.
func newRoute(router *render.Component, g *v1alpha1.InferenceGraph) *thirdparty.Route {
	route := &thirdparty.Route{ObjectMeta: *router.Meta.DeepCopy(), Spec: thirdparty.RouteSpec{
		To:   thirdparty.RouteTarget{Kind: "Service", Name: g.Name},
		Port: thirdparty.RoutePort{TargetPort: intstr.FromString(g.Name)},
		TLS:  &thirdparty.RouteTLS{Termination: "reencrypt", Insecure: "Redirect"},
	}}
	route.Name = names.Label(g.Name, "-route")
	// The default of 30 s would cut a reply off before the router's own limit.
	const timeout = "haproxy.router.openshift.io/timeout"
	if seconds := ptr.Deref(ptr.Deref(g.Spec.RouterTimeouts, v1alpha1.RouterTimeouts{}).ServerWrite, defaultWriteSeconds); seconds > 0 {
		route.Annotations[timeout] = cmp.Or(route.Annotations[timeout], fmt.Sprintf("%ds", seconds+1))
	}
	return route
}

// templateURL is the URL that KServe reports. Like KServe, Berth leaves the route to it to the user.
func templateURL(g *v1alpha1.InferenceGraph, cfg *settings.Settings) (string, error) {
	values := placeholder.Values{Name: g.Name, Namespace: g.Namespace, Labels: g.Labels, Annotations: g.Annotations}
	host, err := cfg.Ingress.Host(values, cfg.Ingress.Domain)
	if err != nil {
		return "", failure.Stall(render.ReasonInvalidHost, "the setting ingress.domainTemplate does not work for this graph: %v", err)
	}
	return "http://" + host, nil
}
