package backend

import (
	"cmp"
	"context"
	"slices"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// PodIndex is the name of the cache index that finds a component's pods.
const PodIndex = "component"

// IndexPod is the function of PodIndex.
func IndexPod(pod client.Object) []string { return []string{podKey(pod.GetLabels())} }

func podKey(labels map[string]string) string {
	return cmp.Or(labels[v1beta1.ServiceLabel], labels[v1alpha1.GraphLabel]) + "/" + labels[v1beta1.ComponentLabel]
}

// pods are those of one component.
type pods struct {
	component *render.Component
	items     []corev1.Pod
}

func listPods(ctx context.Context, s Scope, c *render.Component) (pods, error) {
	items, err := Pods(ctx, s.Cache, c.Meta.Namespace, c.Meta.Labels)
	return pods{c, items}, err
}

// Pods returns the cached pods of the component that has these labels. Do not change them.
func Pods(ctx context.Context, cache client.Reader, namespace string, labels map[string]string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := cache.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{PodIndex: podKey(labels)}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

func (p pods) with(label, value string) pods {
	p.items = slices.DeleteFunc(slices.Clone(p.items), func(pod corev1.Pod) bool { return pod.Labels[label] != value })
	return p
}

func (p pods) summary() podhealth.Summary {
	downloaders := []string{modelmount.InitializerName, modelmount.ModelcarInitName}
	if custom := p.component.Mounted.Container; custom != nil {
		downloaders = append(downloaders, custom.Spec.Container.Name)
	}
	return podhealth.Summarize(p.items, downloaders...)
}

// running describes the workload that these pods belong to.
func (p pods) running(workload client.Object) *render.Running {
	s := p.summary()
	return revision.Of(workload, s.Ready == 0 && s.Fault != nil)
}

// monitor adds the component's PodMonitor. A model is ready whether or not it can be scraped.
func monitor(ctx context.Context, s Scope, c *render.Component, w *Workload) error {
	if c.IsExternal() || !c.WantsPodMonitor(c.Plan.Settings) {
		return nil
	}
	err := s.Require(ctx, &monitoringv1.PodMonitor{})
	if optionalkinds.IsMissing(err) {
		w.detail(v1beta1.MonitoringReady, conditions.FromError(err))
		return nil
	} else if err == nil {
		_, err = apply.Child(ctx, s.Pass, c.PodMonitor())
	}
	return err
}

func (w *Workload) detail(t serving.ConditionType, state conditions.State) {
	if w.Details == nil {
		w.Details = map[serving.ConditionType]conditions.State{}
	}
	w.Details[t] = state
}
