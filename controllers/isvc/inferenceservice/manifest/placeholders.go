package manifest

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/placeholder"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// HasPlaceholders reports whether those in a container of a predictor with a model are filled in.
func HasPlaceholders(container string) bool {
	return container == v1beta1.ServerContainer || container == v1beta1.TransformerContainer
}

// checkPlaceholders tries the service's own. Those of its runtime are tried once that is chosen.
func (c *checker) checkPlaceholders() {
	p := Parts(c.svc)[0]
	if p.Inline == nil {
		return
	}
	var budget placeholder.Budget
	values := placeholder.Values{Name: c.svc.Name, Namespace: c.svc.Namespace, Labels: c.svc.Labels, Annotations: c.svc.Annotations}
	try := func(container corev1.Container, at *field.Path) {
		if _, fault := podspec.ExpandStrings(container, at, func(s string) (string, error) { return budget.ExpandPlain(s, values) }); fault != nil {
			c.refuse(fault)
		}
	}
	try(*p.Inline.Container, p.Path().Child(p.Inline.Field))
	for i, container := range p.Pod.Containers {
		if HasPlaceholders(container.Name) {
			try(container, p.Path().Child("containers").Index(i))
		}
	}
}
