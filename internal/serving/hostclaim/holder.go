package hostclaim

import (
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// recordKey is the annotation in a service's status that lists its hosts.
const recordKey = "berth.serving.kserve.io/hosts"

// Record notes in a service's status the hosts that it was granted.
func Record(status *serving.Status, hosts []string) {
	delete(status.Annotations, recordKey)
	if len(hosts) == 0 {
		return
	}
	if status.Annotations == nil {
		status.Annotations = map[string]string{}
	}
	status.Annotations[recordKey] = strings.Join(hosts, " ")
}

// A holder is a service that has a host.
type holder struct {
	kind  string
	key   client.ObjectKey
	since time.Time
}

func (h holder) is(other holder) bool { return h.kind == other.kind && h.key == other.key }

// holderOf returns a service, or the one that a route belongs to. It goes by a route's labels,
// since a restore from backup may drop its owner reference.
func holderOf(obj client.Object) holder {
	h := holder{key: client.ObjectKeyFromObject(obj), since: obj.GetCreationTimestamp().Time}
	switch obj.(type) {
	case *v1beta1.InferenceService:
		h.kind = "InferenceService"
	case *v1alpha2.LLMInferenceService:
		h.kind = "LLMInferenceService"
	default:
		if name := obj.GetLabels()[v1beta1.ServiceLabel]; name != "" {
			h.kind, h.key.Name = "InferenceService", name
		} else {
			h.kind, h.key.Name = "LLMInferenceService", obj.GetLabels()["app.kubernetes.io/name"]
		}
	}
	return h
}

// hostsOf returns what a route answers to, or what a service has recorded.
func hostsOf(obj client.Object) (hosts []string) {
	switch obj := obj.(type) {
	case *v1beta1.InferenceService:
		return strings.Fields(obj.Status.Annotations[recordKey])
	case *v1alpha2.LLMInferenceService:
		return strings.Fields(obj.Status.Annotations[recordKey])
	case *thirdparty.Route:
		return []string{obj.Spec.Host}
	case *networkingv1.Ingress:
		for _, rule := range obj.Spec.Rules {
			hosts = append(hosts, rule.Host)
		}
	case *gatewayv1.HTTPRoute:
		for _, host := range obj.Spec.Hostnames {
			hosts = append(hosts, string(host)+pathOf(obj))
		}
	}
	return hosts
}

// pathOf returns the prefix of an InferenceService's route on hosts that all services share, or "".
func pathOf(route *gatewayv1.HTTPRoute) string {
	rules := route.Spec.Rules
	if len(rules) == 0 || len(rules[len(rules)-1].Matches) == 0 {
		return ""
	}
	path := ptr.Deref(rules[len(rules)-1].Matches[0].Path, gatewayv1.HTTPPathMatch{})
	if ptr.Deref(path.Type, "") != gatewayv1.PathMatchPathPrefix {
		return ""
	}
	return strings.TrimSuffix(ptr.Deref(path.Value, ""), "/")
}

// keepHosts is a cache's transform. It drops all of a route that hostsOf and holderOf do not read.
func keepHosts(obj any) (any, error) {
	switch route := obj.(type) {
	case *networkingv1.Ingress:
		for i := range route.Spec.Rules {
			route.Spec.Rules[i].HTTP = nil
		}
	case *gatewayv1.HTTPRoute:
		route.Spec.ParentRefs, route.Status = nil, gatewayv1.HTTPRouteStatus{}
		if n := len(route.Spec.Rules); n > 0 {
			route.Spec.Rules = []gatewayv1.HTTPRouteRule{{Matches: route.Spec.Rules[n-1].Matches}}
		}
	}
	if route, is := obj.(client.Object); is {
		route.SetAnnotations(nil)
		route.SetManagedFields(nil)
	}
	return obj, nil
}
