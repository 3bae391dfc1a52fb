// Package manifest reads, completes and checks an InferenceService as its owner wrote it.
package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// A Part is a predictor, transformer or explainer in the terms that all three share. It points
// into the service.
type Part struct {
	Type v1beta1.ComponentType
	Pod  *corev1.PodSpec
	*v1beta1.ComponentExtensionSpec
	// Inline is set if the server is given as model or art rather than in Pod.Containers.
	Inline *Inline

	service    *v1beta1.InferenceService
	standalone bool
}

// Inline is what model and art have in common.
type Inline struct {
	Field     string
	Container *corev1.Container
	URI       string
	Storage   *v1beta1.ModelStorageSpec
}

// Parts returns the components that svc has, the predictor first.
func Parts(svc *v1beta1.InferenceService) []Part {
	p := &svc.Spec.Predictor
	parts := []Part{{Type: v1beta1.PredictorComponent, Pod: &p.PodSpec, ComponentExtensionSpec: &p.ComponentExtensionSpec, service: svc}}
	if m := p.Model; m != nil {
		parts[0].Inline = &Inline{"model", &m.Container, ptr.Deref(m.StorageURI, ""), m.Storage}
	}
	if t := svc.Spec.Transformer; t != nil {
		parts = append(parts, Part{Type: v1beta1.TransformerComponent, Pod: &t.PodSpec, ComponentExtensionSpec: &t.ComponentExtensionSpec, service: svc})
	}
	if e := svc.Spec.Explainer; e != nil {
		part := Part{Type: v1beta1.ExplainerComponent, Pod: &e.PodSpec, ComponentExtensionSpec: &e.ComponentExtensionSpec, service: svc}
		if art := e.ART; art != nil {
			part.Inline = &Inline{"art", &art.Container, art.StorageURI, art.Storage}
		}
		parts = append(parts, part)
	}
	return parts
}

// Path is the part's place in its resource.
func (p Part) Path() *field.Path {
	if p.standalone {
		return field.NewPath("spec")
	}
	return field.NewPath("spec", string(p.Type))
}

// ChildName returns the name of the part's children.
func (p Part) ChildName() string { return names.Label(p.service.Name, p.Suffix()) }

// Suffix follows the service's name in those of the part's children.
func (p Part) Suffix() string {
	if name := p.service.Spec.Predictor.Name; name != "" && p.Type == v1beta1.PredictorComponent {
		return "-" + name + "-" + string(p.Type)
	}
	return "-" + string(p.Type)
}

// Annotation returns the part's own value for key, else the service's.
func (p Part) Annotation(key string) string {
	return strings.TrimSpace(cmp.Or(p.Annotations[key], p.service.Annotations[key]))
}

// Class returns who sets the part's replica count in Standard mode.
func (p Part) Class() v1beta1.AutoscalerClass {
	return cmp.Or(v1beta1.AutoscalerClass(p.Annotation(serving.AutoscalerClassAnnotation)), v1beta1.AutoscalerHPA)
}

// UsesRollout reports whether the part runs as an Argo Rollout in Standard mode.
func (p Part) UsesRollout() bool {
	return strings.EqualFold(p.Annotation(v1beta1.WorkloadAnnotation), "Rollout")
}

// RolloutSteps returns the part's canary steps for Argo Rollouts.
func (p Part) RolloutSteps() (steps []runtime.RawExtension, err error) {
	text := p.Annotation(v1beta1.RolloutStepsAnnotation)
	if text == "" {
		return nil, nil
	}
	if decode.YAML(text, &steps) != nil || slices.ContainsFunc(steps, func(s runtime.RawExtension) bool { return !bytes.HasPrefix(s.Raw, []byte("{")) }) {
		return nil, errors.New(`must be a list of steps, such as [{"setWeight": 20}, {"pause": {}}]`)
	}
	return steps, nil
}

// WantsPodMonitor reports whether the part's metrics are to be scraped.
func (p Part) WantsPodMonitor(cfg *settings.Settings) bool {
	if wanted, err := strconv.ParseBool(p.Annotation(v1beta1.PodMonitorAnnotation)); err == nil {
		return wanted
	}
	return bool(cfg.Monitoring.PodMonitor)
}

// Server returns the container that the owner wrote for the part's server, or nil.
func (p Part) Server() *corev1.Container {
	if p.Inline != nil {
		return p.Inline.Container
	}
	if c := podspec.Container(p.Pod.Containers, v1beta1.ServerContainer); c != nil || len(p.Pod.Containers) == 0 {
		return c
	}
	return &p.Pod.Containers[0]
}

// Files returns the model files that the part needs.
func (p Part) Files() modelmount.Request {
	r := modelmount.Request{Many: p.StorageURIs, Targets: []string{v1beta1.ServerContainer, v1beta1.TransformerContainer}}
	if predictor := &p.service.Spec.Predictor; p.Type == v1beta1.PredictorComponent {
		r.Container = strings.TrimSpace(ptr.Deref(predictor.StorageContainerName, ""))
		r.Confidential = modelmount.Decryption(ptr.Deref(predictor.Model, v1beta1.ModelSpec{}).Confidential)
	}
	if p.Inline != nil {
		if r.URI = p.Inline.URI; p.Inline.Storage != nil {
			r.Storage = &p.Inline.Storage.StorageSpec
		}
	} else if server := p.Server(); server != nil {
		r.Targets[0] = server.Name
		if v := podspec.EnvVar(server, modelmount.URIVariable); v != nil {
			r.URI = v.Value
		}
	}
	return r
}

// Mode returns the service's mode. Once it is in the status it is fixed. The result may be a name
// that is no mode, if the service was stored without passing admission.
func Mode(svc *v1beta1.InferenceService, cfg *settings.Settings) v1beta1.DeploymentMode {
	name := cmp.Or(string(svc.Status.DeploymentMode), strings.TrimSpace(svc.Annotations[serving.DeploymentModeAnnotation]), string(cfg.Deploy.DefaultMode))
	mode, _ := v1beta1.ParseDeploymentMode(name)
	return cmp.Or(mode, v1beta1.DeploymentMode(name))
}

// Enabled reports whether svc has the given annotation with the value true, in any case.
func Enabled(svc *v1beta1.InferenceService, annotation string) bool {
	return strings.EqualFold(strings.TrimSpace(svc.Annotations[annotation]), "true")
}
