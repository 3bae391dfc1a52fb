package render

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/revision"
)

const (
	// knativeContainer is what Knative calls a container that has no name.
	knativeContainer = "user-container"
	knativeScaling   = "autoscaling.knative.dev/"
	// StableTag is on the traffic target of the revision that a canary is measured against.
	StableTag = "prev"
	// InitialScaleAnnotation is the number of pods that a new Knative revision starts with.
	InitialScaleAnnotation = knativeScaling + "initial-scale"
)

// serviceAnnotations go on the Knative Service, and all others on its revisions.
var serviceAnnotations = []string{"serving.knative.dev/rollout-duration", "serving.knative.openshift.io/enablePassthrough"}

// KnativeSpec translates the component for engine.PlanKnative. Features is Knative's ConfigMap config-features.
func (c *Component) KnativeSpec(features map[string]string) *engine.Spec {
	spec := c.commonSpec(knative{c: c, features: features})
	spec.Canary.Possible = !c.IsStandalone()
	spec.Slots = []engine.Slot{{
		Workload: &thirdparty.KnativeService{ObjectMeta: metav1.ObjectMeta{Name: c.Meta.Name}}, Pods: labels.SelectorFromValidatedSet(c.identity()),
	}}
	return spec
}

// knative is the renderer of a component in Knative mode. Knative makes the workload, the Service
// and the autoscaler, so the engine asks only for the template.
type knative struct {
	engine.Renderer
	c        *Component
	features map[string]string
}

func (k knative) Desired(int) (*revision.Desired, error) {
	if k.c.Resolved.Incomplete {
		return nil, nil
	}
	return k.c.desired(k.c.knativeTemplate(k.features))
}

// knativeTemplate leaves a single source to the pod webhook, unless Knative's features allow what it needs.
func (c *Component) knativeTemplate(features map[string]string) corev1.PodTemplateSpec {
	files := c.Files()
	template := *c.Template.DeepCopy()
	if len(files.Many) == 0 && !c.knativeAllowsMount(features) {
		template = *c.BaseTemplate.DeepCopy()
		modelpod.Defer(&template, files, c.Resolved.Settings)
	} else if len(files.Many) == 0 {
		modelpod.MarkMounted(&template)
	}
	c.Sidecar().Defer(&template, c.Resolved.Settings)
	manifest.FitKnative(&template.Spec)
	template.Labels = merged(c.Resolved.withhold(template.Labels), c.identity())
	for _, key := range serviceAnnotations {
		delete(template.Annotations, key)
	}
	return template
}

// knativeAllowsMount reports whether the component has a model, and Knative admits all that Mount added for it.
func (c *Component) knativeAllowsMount(features map[string]string) bool {
	base, mounted := &c.BaseTemplate.Spec, &c.Template.Spec
	added := mounted.Volumes[min(len(base.Volumes), len(mounted.Volumes)):]
	claims := slices.ContainsFunc(added, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
	for _, feature := range []struct {
		name, byDefault string
		needed          bool
	}{
		{"kubernetes.podspec-init-containers", "disabled", len(mounted.InitContainers) > len(base.InitContainers)},
		{"kubernetes.podspec-volumes-emptydir", "enabled", slices.ContainsFunc(added, func(v corev1.Volume) bool { return v.EmptyDir != nil })},
		{"kubernetes.podspec-volumes-image", "disabled", c.Mounted.ImageVolume},
		{"kubernetes.podspec-persistent-volume-claim", "disabled", claims},
		{"kubernetes.podspec-persistent-volume-write", "disabled", claims},
		{"kubernetes.podspec-nodeselector", "disabled", len(mounted.NodeSelector) > len(base.NodeSelector)},
		{"kubernetes.podspec-shareprocessnamespace", "disabled", !ptr.Equal(mounted.ShareProcessNamespace, base.ShareProcessNamespace)},
		{"kubernetes.podspec-fieldref", "disabled", slices.ContainsFunc(mounted.InitContainers, func(c corev1.Container) bool { return podspec.EnvVar(&c, origin.NodeVariable) != nil })},
		{"multi-container", "enabled", len(mounted.Containers) > len(base.Containers)},
	} {
		if feature.needed && !strings.EqualFold(cmp.Or(features[feature.name], feature.byDefault), "enabled") {
			return false
		}
	}
	return !c.Files().IsEmpty()
}

// KnativeService returns the component's Knative Service. Stable names the last of its revisions that
// had all the traffic, if there is one. ZeroInitialScale is whether Knative allows that.
func (c *Component) KnativeService(r *revision.Revision, stable string, zeroInitialScale bool) *thirdparty.KnativeService {
	s := &thirdparty.KnativeService{ObjectMeta: *c.Meta.DeepCopy()}
	s.Annotations = nil
	r.Mark(s)
	if c.isClusterLocal() {
		s.Labels[serving.KnativeVisibilityLabel] = serving.ClusterLocal
	}
	for _, key := range serviceAnnotations {
		if value, set := c.Meta.Annotations[key]; set {
			s.Annotations[key] = value
		}
	}
	s.Spec.Traffic = c.traffic(stable)
	s.Spec.Template = thirdparty.RevisionTemplate{
		ObjectMeta: metav1.ObjectMeta{Labels: r.Main().Labels, Annotations: c.knativeAnnotations(r.Main(), zeroInitialScale)},
		Spec: thirdparty.RevisionSpec{
			PodSpec:                     r.Main().Spec,
			ContainerConcurrency:        c.ContainerConcurrency,
			TimeoutSeconds:              c.TimeoutSeconds,
			ResponseStartTimeoutSeconds: c.TimeoutSeconds,
		},
	}
	return s
}

func (c *Component) knativeAnnotations(template *corev1.PodTemplateSpec, zeroInitialScale bool) map[string]string {
	annotations := merged(map[string]string{knativeScaling + "class": "kpa.autoscaling.knative.dev"}, template.Annotations)
	annotations[knativeScaling+"min-scale"] = strconv.Itoa(int(ptr.Deref(c.MinReplicas, 1)))
	if c.MaxReplicas != 0 {
		annotations[knativeScaling+"max-scale"] = strconv.Itoa(int(c.MaxReplicas))
	}
	if c.ScaleTarget != nil {
		annotations[knativeScaling+"target"] = strconv.Itoa(int(*c.ScaleTarget))
	}
	if c.ScaleMetric != nil {
		annotations[knativeScaling+"metric"] = string(*c.ScaleMetric)
	}
	// Knative would refuse the whole Service for a value that it does not allow.
	if scale := settings.Text(strings.TrimSpace(annotations[InitialScaleAnnotation])).Count(); scale == nil || (*scale == 0 && !zeroInitialScale) {
		delete(annotations, InitialScaleAnnotation)
	} else {
		annotations[InitialScaleAnnotation] = strconv.Itoa(int(*scale))
	}
	return annotations
}

// traffic gives the canary's share to the latest revision, and the rest to the last one that had it all.
func (c *Component) traffic(stable string) []v1beta1.TrafficTarget {
	latest := v1beta1.TrafficTarget{LatestRevision: new(true), Percent: new(int64(100))}
	if manifest.Enabled(c.Resolved.Service, "serving.kserve.io/enable-tag-routing") {
		latest.Tag = "latest"
	}
	share := ptr.Deref(c.CanaryTrafficPercent, 100)
	if stable == "" || share >= 100 {
		return []v1beta1.TrafficTarget{latest}
	}
	latest.Percent = &share
	return []v1beta1.TrafficTarget{latest, {RevisionName: stable, LatestRevision: new(false), Percent: new(100 - share), Tag: StableTag}}
}
