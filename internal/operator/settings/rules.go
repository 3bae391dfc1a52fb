package settings

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/base/placeholder"
)

var countOrPercent = regexp.MustCompile(`^(\d{1,9}%?)?$`)

func (d *Deploy) complete(defaults *Settings, at *field.Path) (errs field.ErrorList) {
	mode, ok := v1beta1.ParseDeploymentMode(string(cmp.Or(d.DefaultMode, defaults.Deploy.DefaultMode)))
	if !ok {
		errs = append(errs, field.NotSupported(at.Child("defaultDeploymentMode"), d.DefaultMode,
			[]v1beta1.DeploymentMode{v1beta1.Standard, v1beta1.Knative, v1beta1.ModelMesh}))
	}
	d.DefaultMode = mode
	check := func(name string, value Text) {
		if !countOrPercent.MatchString(string(value)) {
			errs = append(errs, field.Invalid(at.Child("deploymentRolloutStrategy", "defaultRollout", name), value,
				"must be a count such as 1 or a percentage such as 25%"))
		}
	}
	check("maxSurge", d.Strategy.Default.MaxSurge)
	check("maxUnavailable", d.Strategy.Default.MaxUnavailable)
	return errs
}

func (i *Ingress) complete(defaults *Settings, at *field.Path) (errs field.ErrorList) {
	i.Gateway = cmp.Or(i.Gateway, defaults.Ingress.Gateway)
	i.IstioGateway = cmp.Or(i.IstioGateway, defaults.Ingress.IstioGateway)
	i.LocalGateway = cmp.Or(i.LocalGateway, defaults.Ingress.LocalGateway)
	i.LocalGatewayService = cmp.Or(i.LocalGatewayService, defaults.Ingress.LocalGatewayService)
	i.DomainTemplate = cmp.Or(i.DomainTemplate, defaults.Ingress.DomainTemplate)
	i.URLScheme = cmp.Or(strings.ToLower(strings.TrimRight(i.URLScheme, ":/")), defaults.Ingress.URLScheme)
	if i.URLScheme != "http" && i.URLScheme != "https" {
		errs = append(errs, field.NotSupported(at.Child("urlScheme"), i.URLScheme, []string{"http", "https"}))
	}
	i.ModelHeader, i.ModelRouting = cmp.Or(i.ModelHeader, defaults.Ingress.ModelHeader), ModelRouting(strings.ToLower(string(i.ModelRouting)))
	if len(validation.IsHTTPHeaderName(i.ModelHeader)) > 0 {
		errs = append(errs, field.Invalid(at.Child("modelBasedRoutingHeaderName"), i.ModelHeader, "must be the name of one header"))
	}
	domain := func(at *field.Path, text string) string {
		if text = strings.ToLower(strings.TrimRight(text, "./")); len(validation.IsDNS1123Subdomain(text)) > 0 {
			errs = append(errs, field.Invalid(at, text, "must be a domain such as models.example.com, with no scheme or port"))
		}
		return text
	}
	i.Domain = domain(at.Child("ingressDomain"), cmp.Or(i.Domain, defaults.Ingress.Domain))
	for n, additional := range i.AdditionalDomains {
		i.AdditionalDomains[n] = domain(at.Child("additionalIngressDomains").Index(n), additional)
	}
	if key := i.GatewayKey(); bool(i.EnableGatewayAPI) && len(validation.IsDNS1123Label(key.Namespace))+len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		errs = append(errs, field.Invalid(at.Child("kserveIngressGateway"), i.Gateway, "must be <namespace>/<name>"))
	}
	// Whether the host is valid may depend on a service's labels, so only the template is tried here.
	sample := placeholder.Values{Name: "name", Namespace: "namespace"}
	if _, err := new(placeholder.Budget).Expand(i.DomainTemplate, sample); err != nil {
		errs = append(errs, field.Invalid(at.Child("domainTemplate"), i.DomainTemplate, err.Error()))
	}
	if _, err := i.Path(sample); err != nil {
		errs = append(errs, field.Invalid(at.Child("pathTemplate"), i.PathTemplate, err.Error()))
	}
	return errs
}

// GatewayKey returns the Gateway that HTTPRoutes attach to.
func (i *Ingress) GatewayKey() types.NamespacedName {
	namespace, name, _ := strings.Cut(i.Gateway, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// Host returns the public host of the object that values describe, within domain.
func (i *Ingress) Host(values placeholder.Values, domain string) (string, error) {
	values.IngressDomain = domain
	host, err := new(placeholder.Budget).Expand(i.DomainTemplate, values)
	if err != nil {
		return "", err
	}
	if host = names.Host(host); len(validation.IsDNS1123Subdomain(host)) > 0 {
		return "", fmt.Errorf("%q is not a valid host name", host)
	}
	return host, nil
}

var barePath = regexp.MustCompile(`^(/[\w.~-]+)+$`)

// Path returns the public path of the object that values describe, or "" without a path template.
func (i *Ingress) Path(values placeholder.Values) (string, error) {
	if i.PathTemplate == "" {
		return "", nil
	}
	rendered, err := new(placeholder.Budget).Expand(i.PathTemplate, values)
	if rendered = strings.TrimRight(rendered, "/"); err == nil && !barePath.MatchString(rendered) {
		err = fmt.Errorf("%q is not a path such as /serving/name", rendered)
	}
	return rendered, err
}

func (i *InferenceService) complete(_ *Settings, at *field.Path) field.ErrorList {
	return i.Resources.check(at.Child("resource"))
}

func (s *StorageInitializer) complete(defaults *Settings, at *field.Path) field.ErrorList {
	d := defaults.StorageInitializer
	s.Image = cmp.Or(s.Image, d.Image)
	s.CABundleMountPath = path.Clean(cmp.Or(s.CABundleMountPath, d.CABundleMountPath))
	s.ModelcarCPU, s.ModelcarMemory = cmp.Or(s.ModelcarCPU, d.ModelcarCPU), cmp.Or(s.ModelcarMemory, d.ModelcarMemory)
	errs, modes := s.check(at), []OCIMode{OCIModelcar, OCINative, OCIFetch}
	if s.OCIMode = OCIMode(strings.ToLower(string(s.OCIMode))); s.OCIMode != "" && !slices.Contains(modes, s.OCIMode) {
		errs = append(errs, field.NotSupported(at.Child("ociModelMode"), s.OCIMode, modes))
	}
	errs = append(errs, s.checkRegistries(at)...)
	errs = append(errs, checkQuantity(at.Child("cpuModelcar"), s.ModelcarCPU)...)
	errs = append(errs, checkQuantity(at.Child("memoryModelcar"), s.ModelcarMemory)...)
	return append(errs, checkCount(at.Child("uidModelcar"), s.ModelcarUID)...)
}

func (a *Autoscaler) complete(_ *Settings, at *field.Path) field.ErrorList {
	return append(checkCount(at.Child("scaleUpStabilizationWindowSeconds"), a.ScaleUpWindow),
		checkCount(at.Child("scaleDownStabilizationWindowSeconds"), a.ScaleDownWindow)...)
}

func (c *Collector) complete(defaults *Settings, at *field.Path) field.ErrorList {
	errs := c.Resources.check(at.Child("resource"))
	c.ScrapeInterval = cmp.Or(c.ScrapeInterval, defaults.Collector.ScrapeInterval)
	if _, err := time.ParseDuration(c.ScrapeInterval); err != nil {
		errs = append(errs, field.Invalid(at.Child("scrapeInterval"), c.ScrapeInterval, "must be a duration such as 5s"))
	}
	return errs
}

func checkCount(at *field.Path, text Text) field.ErrorList {
	if text != "" && text.Count() == nil {
		return field.ErrorList{field.Invalid(at, text, "must be a whole number that is not negative")}
	}
	return nil
}

func (c *Credentials) complete(defaults *Settings, _ *field.Path) field.ErrorList {
	d := defaults.Credentials
	c.StorageSecretName = cmp.Or(c.StorageSecretName, d.StorageSecretName)
	c.GCS.FileName = cmp.Or(c.GCS.FileName, d.GCS.FileName)
	return nil
}

func (r Resources) check(at *field.Path) field.ErrorList {
	errs := checkQuantity(at.Child("cpuRequest"), r.CPURequest)
	errs = append(errs, checkQuantity(at.Child("cpuLimit"), r.CPULimit)...)
	errs = append(errs, checkQuantity(at.Child("memoryRequest"), r.MemoryRequest)...)
	errs = append(errs, checkQuantity(at.Child("memoryLimit"), r.MemoryLimit)...)
	given := r.Requirements()
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		request := given.Requests[name]
		if limit, set := given.Limits[name]; set && request.Cmp(limit) > 0 {
			errs = append(errs, field.Invalid(at.Child(string(name)+"Request"), request.String(),
				fmt.Sprintf("must not exceed %sLimit, which is %s", name, &limit)))
		}
	}
	return errs
}

func checkQuantity(at *field.Path, text Text) field.ErrorList {
	if _, err := resource.ParseQuantity(text.Or("0")); err != nil {
		return field.ErrorList{field.Invalid(at, text, "must be a quantity such as 500m or 2Gi")}
	}
	return nil
}
