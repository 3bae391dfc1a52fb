package doctor

import (
	"context"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/dryrun"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
)

const agent = "localmodel-agent"

// checkManagers finds the resources that no running manager is responsible for.
func (e *checker) checkManagers(ctx context.Context) error {
	all, err := e.cluster.Resources(ctx, e.namespace, kinds.Service, kinds.LLMService, kinds.Graph, kinds.TrainedModel, kinds.Cache, kinds.NamespaceCache)
	if slices.Contains(e.snapshot.Unseen(), dryrun.UnseenComponents) {
		return err
	}
	for _, obj := range all {
		needed := []string{cluster.KindOf(obj).Manager}
		if needed[0] == kinds.LocalModelManager {
			needed = append(needed, agent)
		}
		for _, name := range needed {
			switch id := dryrun.IDOf(obj).String(); {
			case cluster.Responsible(e.snapshot.Components(), name, obj.GetNamespace()) != nil:
			case e.kserve[needed[0]] != "":
				e.add(takeover, Note, "A takeover needs the chart "+name, "", id)
			default:
				e.add(inUse, Problem, "No "+name+" works on some resources", "Install the chart "+name+", or add their namespaces to its watchNamespaces.", id)
			}
		}
	}
	return err
}

// checkResources runs the controllers' own logic on each resource, and reports what it lacks.
func (e *checker) checkResources(ctx context.Context) error {
	run := e.snapshot.NewRun()
	ids, err := run.Resources(ctx, e.namespace)
	if err != nil {
		return err
	}
	needs, err := e.newNeeds(ctx)
	if err != nil {
		return err
	}
	before := len(e.Findings)
	for _, id := range ids {
		outcome, err := run.Reconcile(ctx, id)
		if err != nil {
			return err
		}
		if c := outcome.Obstacle(); c != nil {
			e.add(inUse, Problem, c.Reason+": "+c.Message, "", id.String())
		}
		for _, c := range outcome.Status.Conditions {
			if c.Type == v1beta1.NeedsManager {
				e.add(inUse, Note, "After an uninstall of isvc-manager, new pods of these would start without their model",
					"Before you uninstall it, follow the message of their condition NeedsManager.", id.String())
			}
			if c.Status == metav1.ConditionFalse && (c.Type == v1beta1.MonitoringReady || (c.Type == serving.Sleeping && c.Reason == serving.ReasonNoActivator)) {
				e.add(inUse, Warning, c.Reason+": "+c.Message, "", id.String())
			}
		}
		for _, child := range outcome.Children {
			if lack, advice := needs.of(child); lack != "" {
				e.add(inUse, Warning, lack, advice, id.String())
			}
		}
		if err := e.checkTakeover(ctx, id, outcome); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(e.Findings[before:], func(f *Finding) bool { return f.Area == inUse && f.Level != Note }) {
		e.add(inUse, OK, fmt.Sprintf("Services, graphs and TrainedModels that have all they need: %d", len(ids)), "")
	}
	return nil
}

// needs finds missing cluster features that a resource's children rely on. Status does not show these,
// because the resource is Ready without them.
type needs struct {
	metrics bool
	// classes is nil if the user may not list them.
	classes *networkingv1.IngressClassList
}

func (e *checker) newNeeds(ctx context.Context) (n needs, err error) {
	// A metrics API that is registered but does not answer gives an error here, and counts as absent.
	n.metrics, _ = e.cluster.Serves(schema.GroupVersionKind{Group: "metrics.k8s.io", Version: "v1beta1", Kind: "PodMetrics"})
	n.classes = &networkingv1.IngressClassList{}
	if err = e.cluster.List(ctx, n.classes); err != nil {
		n.classes = nil
	}
	return n, e.warnIfForbidden(err, "the IngressClasses")
}

func (n needs) of(child cluster.Object) (lack, advice string) {
	switch child.GetKind() {
	case "HorizontalPodAutoscaler":
		spec := cluster.As[autoscalingv2.HorizontalPodAutoscaler](child).Spec
		if !n.metrics && spec.MaxReplicas > ptr.Deref(spec.MinReplicas, 1) && slices.ContainsFunc(spec.Metrics, func(m autoscalingv2.MetricSpec) bool { return m.Resource != nil }) {
			return "The cluster has no metrics API, so nothing scales on CPU or memory", "Install metrics-server."
		}
	case "Ingress":
		class := ptr.Deref(cluster.As[networkingv1.Ingress](child).Spec.IngressClassName, "")
		if class != "" && n.classes != nil && !slices.ContainsFunc(n.classes.Items, func(c networkingv1.IngressClass) bool { return c.Name == class }) {
			return "There is no IngressClass " + class + ", so these may be out of reach from outside the cluster",
				"Install that ingress controller, or change the setting ingress.ingressClassName."
		}
	}
	return "", ""
}
