package render

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// Standalone returns the component of a part that is no service's. Its children take its name,
// and have that in the label ownerLabel. It holds no model, so new defaults roll out at once.
func Standalone(part manifest.Part, ownerLabel string, mode v1beta1.DeploymentMode, cfg *settings.Settings) *Component {
	svc := part.Service()
	c := &Component{Part: part, Resolved: &Resolved{Service: svc, Settings: cfg, Mode: mode}, ownerLabel: ownerLabel}
	c.Resolved.labels = without(svc.Labels, []string{v1beta1.ServiceLabel})
	c.Resolved.Components = []*Component{c}
	c.Meta = metav1.ObjectMeta{Name: svc.Name, Namespace: svc.Namespace, Labels: merged(c.Resolved.labels, c.identity()), Annotations: c.Resolved.propagated()}
	c.BaseTemplate = corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: merged(c.Meta.Labels, part.Labels), Annotations: maps.Clone(c.Meta.Annotations)},
		Spec:       *part.Pod,
	}
	c.Template = c.BaseTemplate
	return c
}

// identityKeys are the labels that tell the component's pods from any other's, in every mode.
func (c *Component) identityKeys() []string {
	if c.ownerLabel != "" {
		return []string{c.ownerLabel}
	}
	return []string{v1beta1.ServiceLabel, v1beta1.ComponentLabel}
}

func (c *Component) identity() map[string]string {
	if c.ownerLabel != "" {
		return map[string]string{c.ownerLabel: c.Resolved.Service.Name}
	}
	return map[string]string{v1beta1.ServiceLabel: c.Resolved.Service.Name, v1beta1.ComponentLabel: string(c.Type)}
}
