package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// A childKind is one that the tree shows, with the way to sum up an object of it.
type childKind struct {
	schema.GroupVersionKind
	describe func(cluster.Object) (Health, string)
}

func child(like client.Object, describe func(cluster.Object) (Health, string)) childKind {
	gvks, _, _ := kinds.Scheme.ObjectKinds(like) // Every manager's kinds are there.
	return childKind{gvks[0], describe}
}

var childKinds = sync.OnceValue(func() []childKind {
	return []childKind{
		child(&appsv1.Deployment{}, replicated), child(&thirdparty.Rollout{}, replicated), child(&lwsv1.LeaderWorkerSet{}, replicated),
		child(&thirdparty.KnativeService{}, conditioned), child(&corev1.Service{}, service),
		child(&autoscalingv2.HorizontalPodAutoscaler{}, autoscaler), child(&kedav1.ScaledObject{}, conditioned), child(&thirdparty.VariantAutoscaling{}, conditioned),
		child(&networkingv1.Ingress{}, ingress), child(&gatewayv1.HTTPRoute{}, route), child(&thirdparty.Route{}, route), child(&thirdparty.VirtualService{}, conditioned),
		child(&inferencev1.InferencePool{}, route), child(&thirdparty.AlphaInferencePool{}, route),
		child(&monitoringv1.PodMonitor{}, conditioned), child(&thirdparty.Collector{}, conditioned),
	}
})

func (k childKind) node(obj cluster.Object) *Node {
	n := &Node{Kind: k.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if k.Group == "serving.knative.dev" {
		n.Kind = "KnativeService"
	}
	n.Health, n.Summary = k.describe(obj)
	return n
}

// replicated reads the fields that Rollouts and LeaderWorkerSets share with Deployments.
func replicated(obj cluster.Object) (Health, string) {
	d := cluster.As[appsv1.Deployment](obj)
	wanted, s := ptr.Deref(d.Spec.Replicas, 1), d.Status
	summary := fmt.Sprintf("%d/%d ready", s.ReadyReplicas, wanted)
	if s.Replicas > s.UpdatedReplicas {
		summary += fmt.Sprintf(", %d/%d updated", s.UpdatedReplicas, wanted)
	}
	for _, c := range s.Conditions {
		if (c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue) || c.Reason == "ProgressDeadlineExceeded" {
			return Failing, summary + ": " + c.Message
		}
	}
	if s.ReadyReplicas < wanted || s.Replicas > s.UpdatedReplicas {
		return Progressing, summary
	}
	return Ready, summary
}

func conditioned(obj cluster.Object) (Health, string) {
	status := kinds.Status(obj)
	switch c := status.Condition(serving.Ready); {
	case c == nil:
		return "", ""
	case c.Status == metav1.ConditionTrue:
		return Ready, ""
	case c.Status == metav1.ConditionFalse:
		return Failing, cmp.Or(c.Message, c.Reason)
	default:
		return Progressing, cmp.Or(c.Message, c.Reason)
	}
}

func service(obj cluster.Object) (Health, string) {
	spec := cluster.As[corev1.Service](obj).Spec
	var ports []string
	for _, p := range spec.Ports {
		ports = append(ports, fmt.Sprintf("port %d to %s", p.Port, &p.TargetPort))
	}
	return "", cmp.Or(spec.ExternalName, strings.Join(ports, ", "))
}

func autoscaler(obj cluster.Object) (Health, string) {
	hpa := cluster.As[autoscalingv2.HorizontalPodAutoscaler](obj)
	least := ptr.Deref(hpa.Spec.MinReplicas, 1)
	summary := fmt.Sprintf("%d to %d replicas", least, hpa.Spec.MaxReplicas)
	for _, c := range hpa.Status.Conditions {
		if c.Type == autoscalingv2.ScalingActive && c.Status == corev1.ConditionFalse && least < hpa.Spec.MaxReplicas {
			return Failing, summary + ": " + c.Message
		}
	}
	return "", summary
}

func ingress(obj cluster.Object) (Health, string) {
	var hosts []string
	for _, rule := range cluster.As[networkingv1.Ingress](obj).Spec.Rules {
		if !slices.Contains(hosts, rule.Host) {
			hosts = append(hosts, rule.Host)
		}
	}
	return "", strings.Join(hosts, ", ")
}

// route reads what each Gateway or router says of an object.
func route(obj cluster.Object) (Health, string) {
	status := cluster.As[struct {
		Status struct {
			Parents []serving.Status `json:"parents"`
			Parent  []serving.Status `json:"parent"`
			Ingress []serving.Status `json:"ingress"`
		} `json:"status"`
	}](obj).Status
	health, summary := Progressing, "nothing has accepted it yet"
	for _, parent := range slices.Concat(status.Parents, status.Parent, status.Ingress) {
		for _, c := range parent.Conditions {
			if c.Status == metav1.ConditionFalse {
				return Failing, c.Reason + ": " + c.Message
			}
			if c.Status == metav1.ConditionTrue {
				health, summary = Ready, ""
			}
		}
	}
	return health, summary
}

func jobNode(job *batchv1.Job) *Node {
	n := &Node{Kind: "Job", Namespace: job.Namespace, Name: job.Name, Health: Progressing}
	if end := modelcache.JobEnd(job); end != nil && end.Type == batchv1.JobFailed {
		n.Health, n.Summary = Failing, end.Message
	} else if end != nil {
		n.Health = Ready
	}
	return n
}

// downloaders names the containers of a pod that fetch files.
func downloaders(pod *corev1.Pod) (names []string) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if strings.Contains(c.Name, modelmount.InitializerName) || c.Name == modelmount.ModelcarInitName || c.Name == modelmount.DownloadName {
			names = append(names, c.Name)
		}
	}
	return names
}

func examine(pod *corev1.Pod) podhealth.Summary {
	return podhealth.Summarize([]corev1.Pod{*pod}, downloaders(pod)...)
}

// downloading returns the container that is fetching files now, if any.
func downloading(pod *corev1.Pod) string {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Running != nil && slices.Contains(downloaders(pod), c.Name) {
			return c.Name
		}
	}
	return ""
}

func podNode(pod *corev1.Pod) *Node {
	n := &Node{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, Health: Progressing, pod: pod}
	var facts []string
	switch s := examine(pod); {
	case pod.DeletionTimestamp != nil:
		n.Health, facts = Stopped, []string{"terminating"}
	case pod.Status.Phase == corev1.PodSucceeded:
		n.Health, facts = Ready, []string{"completed"}
	case s.Fault != nil:
		n.Health, facts = Failing, []string{s.Fault.Reason}
	case downloading(pod) != "":
		facts = []string{"downloading"}
	case s.Ready > 0:
		n.Health = Ready
	default:
		facts = []string{"starting"}
	}
	if pod.Spec.NodeName != "" {
		facts = append(facts, "on "+pod.Spec.NodeName)
	}
	var restarts int32
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		restarts += c.RestartCount
	}
	if restarts > 0 {
		facts = append(facts, fmt.Sprintf("restarts: %d", restarts))
	}
	n.Summary = strings.Join(facts, ", ")
	return n
}

// workloadOf returns the kind and name of the child that a pod comes from.
func workloadOf(pod *corev1.Pod) string {
	if name := pod.Labels["leaderworkerset.sigs.k8s.io/name"]; name != "" {
		return "LeaderWorkerSet " + name
	} else if name := pod.Labels["serving.knative.dev/service"]; name != "" {
		return "KnativeService " + name
	}
	owner := ptr.Deref(metav1.GetControllerOf(pod), metav1.OwnerReference{})
	if hash := pod.Labels["rollouts-pod-template-hash"]; hash != "" {
		return "Rollout " + strings.TrimSuffix(owner.Name, "-"+hash)
	} else if owner.Kind == "ReplicaSet" {
		return "Deployment " + strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	return owner.Kind + " " + owner.Name
}
