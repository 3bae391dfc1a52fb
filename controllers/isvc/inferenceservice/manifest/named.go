package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/overlay"
	"github.com/berth-serving/berth/internal/operator/zeros"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// MaxCanaries bounds the backends of one route, which Gateway API limits to 16.
const MaxCanaries = 10

var canaryPath = field.NewPath("spec", "canary")

// Alone returns a copy of a service that has only the given predictor. It shares memory with both.
func Alone(svc *v1beta1.InferenceService, predictor v1beta1.PredictorSpec) *v1beta1.InferenceService {
	alone := *svc
	alone.Spec = v1beta1.InferenceServiceSpec{Predictor: predictor}
	return &alone
}

// CanaryService returns a normalized service as it would be with one of its canaries as the only
// predictor. A canary is rendered from that, so it has the pods that its promotion asks for.
func CanaryService(svc *v1beta1.InferenceService, index int) (*v1beta1.InferenceService, error) {
	canary := Alone(svc, *svc.Spec.Canary[index].Predictor.DeepCopy())
	Normalize(canary)
	own, inherited := &canary.Spec.Predictor, svc.Spec.Predictor.DeepCopy()
	yieldTo(own, inherited)
	merged, err := overlay.Merge(inherited, own)
	if err != nil {
		return nil, err
	}
	ownZeros := zeros.Below(svc.Spec.Zeros, "canary", strconv.Itoa(index), "predictor")
	zeros.Clear(merged, ownZeros)
	for _, path := range ownZeros {
		canary.Spec.Zeros = append(canary.Spec.Zeros, append([]string{"predictor"}, path...))
	}
	canary.Spec.Predictor = *merged
	for _, path := range svc.Spec.Zeros {
		if !zeros.HasValue(&canary.Spec, path) { // Otherwise the canary has set what the predictor left empty.
			canary.Spec.Zeros = append(canary.Spec.Zeros, path)
		}
	}
	addSchemaDefaults(&canary.Spec.Predictor)
	fixReplicas(canary, canaryReplicas(svc, index))
	return canary, nil
}

// yieldTo removes from the stable predictor what would contradict a canary's own.
func yieldTo(own, inherited *v1beta1.PredictorSpec) {
	ownFiles := Parts(&v1beta1.InferenceService{Spec: v1beta1.InferenceServiceSpec{Predictor: *own}})[0].Files()
	if !ownFiles.IsEmpty() {
		inherited.StorageURIs = nil
	}
	switch model := inherited.Model; {
	case own.Model == nil:
		inherited.Model = nil
	case model == nil:
		inherited.Containers = slices.DeleteFunc(inherited.Containers, func(c corev1.Container) bool { return c.Name == v1beta1.ServerContainer })
	default:
		podspec.AvoidConflicts(&model.Container, &own.Model.Container)
		if !ownFiles.IsEmpty() {
			if model.StorageURI = nil; model.Storage != nil {
				model.Storage.Path = nil
			}
		}
		if format := own.Model.ModelFormat.Name; format != "" && format != model.ModelFormat.Name {
			model.ModelFormat.Version, model.Runtime, model.RuntimeVersion = nil, nil, nil
		}
	}
}

// addSchemaDefaults does for a canary what the CRD does for the predictor. A canary's schema is open, and so has no defaults.
func addSchemaDefaults(p *v1beta1.PredictorSpec) {
	for i := range p.StorageURIs {
		p.StorageURIs[i].MountPath = cmp.Or(p.StorageURIs[i].MountPath, modelmount.DefaultPath)
	}
	for _, c := range slices.Concat(p.Containers, p.InitContainers, []corev1.Container{ptr.Deref(p.Model, v1beta1.ModelSpec{}).Container}) {
		for i := range c.Ports {
			c.Ports[i].Protocol = cmp.Or(c.Ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
}

// fixReplicas keeps a canary at one count, whatever scales the predictor.
func fixReplicas(canary *v1beta1.InferenceService, count int32) {
	p := &canary.Spec.Predictor
	p.ScaleMetric, p.ScaleTarget, p.ScaleMetricType, p.AutoScaling, p.CanaryTrafficPercent, p.Rollout = nil, nil, nil, nil, nil, nil
	switch Parts(canary)[0].Class() {
	case v1beta1.AutoscalerHPA:
		count = max(count, 1)
	case v1beta1.AutoscalerKEDA:
		p.Annotations = labels.Merge(p.Annotations, labels.Set{serving.AutoscalerClassAnnotation: string(v1beta1.AutoscalerNone)})
	}
	p.MinReplicas, p.MaxReplicas = &count, count
}

// canaryReplicas is a canary's minReplicas, or else its share of the predictor's, rounded up.
func canaryReplicas(svc *v1beta1.InferenceService, index int) int32 {
	canary, least := &svc.Spec.Canary[index], max(ptr.Deref(svc.Spec.Predictor.MinReplicas, 1), 1)
	return ptr.Deref(canary.Predictor.MinReplicas, int32((int64(least)*int64(canary.TrafficPercent)+99)/100))
}

// StableReplicas returns what the canaries leave of the predictor's minReplicas, which may be unset.
// Only those count that take requests, since the predictor answers for the others. In a new service they start together.
func StableReplicas(svc *v1beta1.InferenceService) *int32 {
	least := svc.Spec.Predictor.MinReplicas
	if least == nil || len(svc.Spec.Canary) == 0 {
		return least
	}
	left := int64(*least)
	for i, canary := range svc.Spec.Canary {
		if svc.Status.ObservedGeneration == 0 || slices.ContainsFunc(svc.Status.CanaryStatuses, func(s v1beta1.CanaryStatus) bool {
			return s.Name == strings.TrimSpace(canary.Predictor.Name) && s.Ready && canary.TrafficPercent > 0
		}) {
			left -= int64(canaryReplicas(svc, i))
		}
	}
	return new(int32(max(left, 1)))
}
