package compose

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/base/placeholder"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// values are what templates see, under the names that KServe gave them.
type values struct {
	v1alpha2.LLMInferenceService
	GlobalConfig struct {
		SystemNamespace, IngressGatewayName, IngressGatewayNamespace string
		ModelBasedRoutingHeaderName, InferencePoolNamespacedName     string
		EnableTLS                                                    bool
	}
}

func newValues(svc *v1alpha2.LLMInferenceService, spec *Spec, cfg *settings.Settings, tls bool) values {
	v := values{LLMInferenceService: *svc}
	v.Spec, v.Spec.Model.Name = *spec, &svc.Name
	global, gateway := &v.GlobalConfig, cfg.LLMGateway()
	global.SystemNamespace, global.IngressGatewayNamespace, global.IngressGatewayName = cfg.Installation.Namespace, gateway.Namespace, gateway.Name
	global.EnableTLS, global.ModelBasedRoutingHeaderName = tls, cfg.Ingress.ModelHeader
	global.InferencePoolNamespacedName = svc.Namespace + "/" + PoolName(svc.Name, spec)
	return v
}

// CheckTemplates reports the first template of a config that cannot be filled in.
func CheckTemplates(spec *Spec, cfg *settings.Settings) *field.Error {
	sample := &v1alpha2.LLMInferenceService{ObjectMeta: metav1.ObjectMeta{Namespace: "sample", Name: "sample"}}
	for _, tls := range []bool{false, true} {
		e := expansion{values: newValues(sample, &sample.Spec, cfg, tls), trial: true}
		if fault := e.walk(reflect.ValueOf(spec.DeepCopy())); fault != nil {
			return fault.under("spec")
		}
	}
	return nil
}

// CheckOwnTemplates reports the first template of the service itself that is past a limit. Inherited
// is the result of Inherit. Other faults are left to status, since a config may yet remedy them.
func (c Composer) CheckOwnTemplates(svc *v1alpha2.LLMInferenceService, inherited *Spec) *field.Error {
	e, own := expansion{values: newValues(svc, inherited, c.Settings, false)}, svc.Spec.DeepCopy()
	own.Model.Name = nil
	if fault := e.walk(reflect.ValueOf(own)); fault != nil && errors.Is(fault.err, placeholder.ErrLimit) {
		return fault.under("spec")
	}
	return nil
}

// expand fills in the templates of a merged spec, each once. The names of a model and its adapters
// are text, unless it is a config that names the model.
func expand(spec *Spec, v values, ownName bool) error {
	e, model, at := expansion{values: v}, spec.Model, field.NewPath("spec", "model")
	name := cmp.Or(strings.TrimSpace(ptr.Deref(model.Name, "")), v.Name)
	if !ownName {
		if fault := e.text(&name); fault != nil {
			return fault.under(at.Child("name").String())
		}
	}
	model.Name, e.Spec.Model.Name = &name, &name
	if fault := e.text(&model.URI); fault != nil {
		return fault.under(at.Child("uri").String())
	}
	if model.Confidential != nil {
		if fault := e.text(&model.Confidential.ResourceID); fault != nil {
			return fault.under(at.Child("confidential", "resourceId").String())
		}
	}
	if model.LoRA != nil {
		for i := range model.LoRA.Adapters {
			if fault := e.text(&model.LoRA.Adapters[i].URI); fault != nil {
				return fault.under(at.Child("lora", "adapters").Index(i).Child("uri").String())
			}
		}
	}
	e.Spec.Model.URI, spec.Model = model.URI, v1alpha2.LLMModelSpec{}
	if err := checkScripts(spec, name); err != nil {
		return err
	}
	if fault := e.walk(reflect.ValueOf(spec)); fault != nil {
		return fault.under("spec")
	}
	spec.Model = model
	return nil
}

// Script returns the shell script that a container runs, or "".
func Script(c *corev1.Container) string {
	line := slices.Concat(c.Command, c.Args)
	if len(line) > 2 && strings.HasSuffix(path.Base(line[0]), "sh") && strings.HasPrefix(line[1], "-") && strings.HasSuffix(line[1], "c") {
		return line[2]
	}
	return ""
}

// checkScripts refuses to put a name into a script that would run part of it. How to quote it
// there depends on the script.
func checkScripts(spec *Spec, name string) (err error) {
	if !strings.ContainsAny(name, "$`\\\"';&|<>(){}*?#\n\r") {
		return nil
	}
	EachPod(spec, func(at string, pod *corev1.PodSpec) {
		for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
			if strings.Contains(Script(&c), ".Model.Name") {
				err = fmt.Errorf("spec.model.name has characters that the shell script of container %s in spec.%s would interpret; "+
					"rename the model, or pass the name to the script as an argument, as Berth's presets do", c.Name, at)
			}
		}
	})
	return err
}
