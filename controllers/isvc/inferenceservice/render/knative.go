package render

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelpod"
)

const (
	// knativeContainer is what Knative calls a container that has no name.
	knativeContainer = "user-container"
	knativeScaling   = "autoscaling.knative.dev/"
	// InitialScaleAnnotation is the number of pods that a new Knative revision starts with.
	InitialScaleAnnotation = knativeScaling + "initial-scale"
)

// serviceAnnotations go on the Knative Service, and all others on its revisions.
var serviceAnnotations = []string{"serving.knative.dev/rollout-duration", "serving.knative.openshift.io/enablePassthrough"}

// KnativeRevision returns the pod template to run. Features is Knative's ConfigMap of that name.
// Unless they allow what a single source needs, that source is left to the pod webhook.
func (c *Component) KnativeRevision(running *Running, features map[string]string) (Revision, error) {
	files := c.Files()
	template := *c.Template.DeepCopy()
	if len(files.Many) == 0 && !c.knativeAllowsMount(features) {
		template = *c.Bare.DeepCopy()
		modelpod.Defer(&template, files, c.Plan.Settings)
	} else if len(files.Many) == 0 {
		modelpod.MarkMounted(&template)
	}
	c.Sidecar().Defer(&template, c.Plan.Settings)
	template.Labels = merged(c.Plan.withhold(template.Labels), c.identity())
	for _, key := range serviceAnnotations {
		delete(template.Annotations, key)
	}
	return c.revise(template, running)
}

// knativeAllowsMount reports whether the component has a model, and Knative admits all that Mount added for it.
func (c *Component) knativeAllowsMount(features map[string]string) bool {
	bare, mounted := &c.Bare.Spec, &c.Template.Spec
	added := mounted.Volumes[min(len(bare.Volumes), len(mounted.Volumes)):]
	claims := slices.ContainsFunc(added, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
	for _, feature := range []struct {
		name, byDefault string
		needed          bool
	}{
		{"kubernetes.podspec-init-containers", "disabled", len(mounted.InitContainers) > len(bare.InitContainers)},
		{"kubernetes.podspec-volumes-emptydir", "enabled", slices.ContainsFunc(added, func(v corev1.Volume) bool { return v.EmptyDir != nil })},
		{"kubernetes.podspec-persistent-volume-claim", "disabled", claims},
		{"kubernetes.podspec-persistent-volume-write", "disabled", claims},
		{"kubernetes.podspec-nodeselector", "disabled", len(mounted.NodeSelector) > len(bare.NodeSelector)},
		{"kubernetes.podspec-shareprocessnamespace", "disabled", !ptr.Equal(mounted.ShareProcessNamespace, bare.ShareProcessNamespace)},
		{"multi-container", "enabled", len(mounted.Containers) > len(bare.Containers)},
	} {
		if feature.needed && !strings.EqualFold(cmp.Or(features[feature.name], feature.byDefault), "enabled") {
			return false
		}
	}
	return !c.Files().IsEmpty()
}

// KnativeService returns the component's Knative Service. ZeroInitialScale is whether Knative allows that.
func (c *Component) KnativeService(revision Revision, zeroInitialScale bool) *thirdparty.KnativeService {
	s := &thirdparty.KnativeService{ObjectMeta: *c.Meta.DeepCopy()}
	s.Annotations = merged(revision.Record)
	if c.isClusterLocal() {
		s.Labels[serving.KnativeVisibilityLabel] = serving.ClusterLocal
	}
	for _, key := range serviceAnnotations {
		if value, set := c.Meta.Annotations[key]; set {
			s.Annotations[key] = value
		}
	}
	s.Spec.Traffic = c.traffic()
	s.Spec.Template = thirdparty.RevisionTemplate{
		ObjectMeta: metav1.ObjectMeta{Labels: revision.Template.Labels, Annotations: c.knativeAnnotations(&revision.Template, zeroInitialScale)},
		Spec: thirdparty.RevisionSpec{
			PodSpec:                     revision.Template.Spec,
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
func (c *Component) traffic() []v1beta1.TrafficTarget {
	latest := v1beta1.TrafficTarget{LatestRevision: new(true), Percent: new(int64(100))}
	if manifest.Enabled(c.Plan.Service, "serving.kserve.io/enable-tag-routing") {
		latest.Tag = "latest"
	}
	stable, share := c.Plan.Service.Status.Components[c.Type].LatestRolledoutRevision, ptr.Deref(c.CanaryTrafficPercent, 100)
	if stable == "" || share >= 100 {
		return []v1beta1.TrafficTarget{latest}
	}
	latest.Percent = &share
	return []v1beta1.TrafficTarget{latest, {RevisionName: stable, LatestRevision: new(false), Percent: new(100 - share), Tag: "prev"}}
}
