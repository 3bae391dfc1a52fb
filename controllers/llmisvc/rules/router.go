package rules

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
)

var (
	// RoutePath is where a spec has its HTTPRoute.
	RoutePath     = root.Child("router", "route", "http")
	schedulerPath = root.Child("router", "scheduler")
)

// HTTP returns a spec's route, which is empty if it has none.
func HTTP(spec *compose.Spec) v1alpha2.HTTPRouteSpec {
	if spec.Router == nil || spec.Router.Route == nil {
		return v1alpha2.HTTPRouteSpec{}
	}
	return ptr.Deref(spec.Router.Route.HTTP, v1alpha2.HTTPRouteSpec{})
}

// Gateways returns the Gateways that a spec names.
func Gateways(spec *compose.Spec) []v1alpha2.GatewayReference {
	if spec.Router == nil || spec.Router.Gateway == nil {
		return nil
	}
	return spec.Router.Gateway.Refs
}

// NamesParentsTwice reports whether a spec has both gateway.refs and the route's parentRefs.
func NamesParentsTwice(spec *compose.Spec) bool {
	route := HTTP(spec).Spec
	return route != nil && len(route.ParentRefs) > 0 && len(Gateways(spec)) > 0
}

// ParentsTwice is the error for a spec that NamesParentsTwice.
func ParentsTwice() *field.Error {
	return field.Invalid(RoutePath.Child("spec"), field.OmitValueType{}, "parentRefs and spec.router.gateway.refs both name Gateways; remove one")
}

func router(spec *compose.Spec, partial bool) (errs field.ErrorList) {
	if spec.Router == nil {
		return nil
	}
	switch http := HTTP(spec); {
	case len(http.Refs) > 0 && http.Spec != nil:
		errs = append(errs, field.Invalid(RoutePath, field.OmitValueType{}, "refs and spec exclude each other; remove one"))
	case len(http.Refs) > 0 && spec.Router.Gateway != nil && len(Gateways(spec)) == 0:
		errs = append(errs, field.Invalid(RoutePath.Child("refs"), field.OmitValueType{},
			"an existing route has its own Gateway; remove spec.router.gateway, or name that Gateway in its refs"))
	case NamesParentsTwice(spec) && !sameParents(http.Spec.ParentRefs, Gateways(spec)):
		errs = append(errs, ParentsTwice())
	}
	errs = append(errs, group(spec, partial)...)
	for i, ref := range Gateways(spec) {
		if ref.Name == "" {
			errs = append(errs, field.Required(root.Child("router", "gateway", "refs").Index(i).Child("name"), "name a Gateway"))
		}
	}
	if s := spec.Router.Scheduler; s != nil {
		errs = append(errs, schedulerReplicas(spec)...)
		errs = append(errs, labels(s.Labels, schedulerPath.Child("labels"))...)
		errs = append(errs, schedulerConfig(s.Config, schedulerPath.Child("config"))...)
	}
	return errs
}

// Group returns the group of a spec's route and its weight there, or nothing.
func Group(spec *compose.Spec) (name string, weight int32) {
	if spec.Router == nil || spec.Router.Route == nil {
		return "", 0
	}
	return ptr.Deref(spec.Router.Route.Group, ""), ptr.Deref(spec.Router.Route.Weight, 0)
}

func group(spec *compose.Spec, partial bool) field.ErrorList {
	route, at := ptr.Deref(spec.Router.Route, v1alpha2.GatewayRoutesSpec{}), root.Child("router", "route")
	switch {
	case route.Group == nil && route.Weight == nil:
	case spec.Router.Ingress != nil:
		return field.ErrorList{field.Invalid(at.Child("group"), field.OmitValueType{}, "an Ingress has no weights; remove spec.router.ingress, or the group")}
	case route.Group != nil && len(HTTP(spec).Refs) > 0:
		return field.ErrorList{field.Invalid(at.Child("group"), *route.Group, "Berth must write the route to give it weights; remove http.refs, or the group")}
	case route.Group != nil && !strings.Contains(*route.Group, "{{") && len(validation.IsDNS1123Label(*route.Group)) > 0:
		return field.ErrorList{field.Invalid(at.Child("group"), *route.Group, "must be at most 63 lower-case letters, digits and hyphens")}
	case partial:
	case route.Group == nil:
		return field.ErrorList{field.Required(at.Child("group"), "a weight counts within a group")}
	case route.Weight == nil:
		return field.ErrorList{field.Required(at.Child("weight"), "give this service's share of the group's requests")}
	}
	return nil
}

// routableName has only characters that mean nothing in a path, or in the rules that a Gateway makes of a route.
var routableName = regexp.MustCompile(`^[\w:@+-][\w.:@+-]*(/[\w:@+-][\w.:@+-]*)*$`)

// IsRoutable reports whether the name of a model or an adapter can be part of a route.
func IsRoutable(name string) bool { return len(name) <= 512 && routableName.MatchString(name) }

func sameParents(parents []gatewayv1.ParentReference, gateways []v1alpha2.GatewayReference) bool {
	a, b := sets.New[[3]string](), sets.New[[3]string]()
	for _, p := range parents {
		a.Insert([3]string{string(ptr.Deref(p.Namespace, "")), string(p.Name), string(ptr.Deref(p.SectionName, ""))})
	}
	for _, g := range gateways {
		b.Insert([3]string{string(g.Namespace), string(g.Name), string(ptr.Deref(g.SectionName, ""))})
	}
	return a.Equal(b)
}

func schedulerReplicas(spec *compose.Spec) field.ErrorList {
	if s := compose.Scheduler(spec); s != nil && ptr.Deref(s.Replicas, 1) < 1 {
		return field.ErrorList{field.Invalid(schedulerPath.Child("replicas"), *s.Replicas, "must be at least 1")}
	}
	return nil
}

func schedulerConfig(config *v1alpha2.SchedulerConfigSpec, at *field.Path) (errs field.ErrorList) {
	switch {
	case config == nil:
	case (config.Inline == nil) == (config.Ref == nil):
		errs = append(errs, field.Invalid(at, field.OmitValueType{}, "set exactly one of inline and ref"))
	case config.Inline != nil && len(config.Inline.Raw) <= len("{}"):
		errs = append(errs, field.Invalid(at.Child("inline"), field.OmitValueType{}, "must be an EndpointPickerConfig; remove config for the default one"))
	case config.Ref != nil && config.Ref.Name == "":
		errs = append(errs, field.Invalid(at.Child("ref", "name"), "", "must name a ConfigMap"))
	}
	return errs
}

// IngressRefs refuses a reference to another namespace's Ingress, which the manager could read and the service's owner may not.
func IngressRefs(spec *compose.Spec, namespace string) (errs field.ErrorList) {
	if spec.Router == nil || spec.Router.Ingress == nil {
		return nil
	}
	for i, ref := range spec.Router.Ingress.Refs {
		if given := string(ref.Namespace); given != "" && given != namespace {
			errs = append(errs, field.Invalid(root.Child("router", "ingress", "refs").Index(i).Child("namespace"), given,
				"must be the service's own, since an Ingress leads only to Services of its namespace; remove it"))
		}
	}
	return errs
}

// ExtraPaths refuses them in the namespace "publishers", where a service's own path starts as those of other namespaces' models do.
func ExtraPaths(spec *compose.Spec, namespace string) field.ErrorList {
	if namespace != "publishers" || spec.Router == nil || spec.Router.Route == nil || len(spec.Router.ExtraPaths) == 0 {
		return nil
	}
	return field.ErrorList{field.Forbidden(root.Child("router", "extraPaths"), "could take other namespaces' requests in a namespace of this name; use another")}
}
