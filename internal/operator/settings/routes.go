package settings

// Ingress is the key ingress. It says how callers outside the cluster reach the models. See docs/routing.md.
type Ingress struct {
	// EnableGatewayAPI gives an InferenceService HTTPRoutes in place of an Ingress.
	EnableGatewayAPI Switch `json:"enableGatewayApi"`
	// Gateway is the Gateway that HTTPRoutes attach to, as `namespace/name`.
	Gateway string `json:"kserveIngressGateway"`
	// ClassName is the class of each Ingress. If it is empty, the cluster's default class applies.
	ClassName string `json:"ingressClassName"`
	// Domain is the domain of the services' hosts.
	Domain string `json:"ingressDomain"`
	// AdditionalDomains lists further domains, in each of which a service gets a host too.
	AdditionalDomains []string `json:"additionalIngressDomains"`
	// DomainTemplate makes a service's host. It may use `.Labels` and `.Annotations` too.
	DomainTemplate string `json:"domainTemplate"`
	// PathTemplate gives each service a path on the domain itself, as `/serving/{{ .Namespace }}/{{ .Name }}` does.
	PathTemplate string `json:"pathTemplate"`
	// URLScheme is the scheme of the URLs in a service's status, which is http or https.
	URLScheme string `json:"urlScheme"`
	// DisableCreation leaves the routes of InferenceServices in Standard mode to you.
	DisableCreation Switch `json:"disableIngressCreation"`
	// DisableHTTPRouteTimeout leaves the timeouts out of HTTPRoutes, for a Gateway that refuses them.
	DisableHTTPRouteTimeout Switch `json:"disableHTTPRouteTimeout"`
	// LLMTLS makes the pods of LLMInferenceServices serve TLS.
	LLMTLS Switch `json:"enableLLMInferenceServiceTLS"`
	// ModelHeader is the header by which callers choose a language model. See docs/llm-routing.md.
	ModelHeader string `json:"modelBasedRoutingHeaderName"`
	// ModelRouting says whether routes match on that header. With `disabled` none does, and with `forced` a Gateway cannot
	// opt out. Any other value lets it.
	ModelRouting ModelRouting `json:"modelBasedRoutingMode"`
	// IstioGateway is Istio's gateway for callers outside the cluster, in Knative mode.
	IstioGateway string `json:"ingressGateway"`
	// LocalGateway is Istio's gateway for callers inside the cluster, in Knative mode.
	LocalGateway string `json:"localGateway"`
	// LocalGatewayService is the host of that gateway's Service.
	LocalGatewayService string `json:"localGatewayService"`
	// KnativeLocalGatewayService is the host to which a VirtualService sends requests. If empty, it is
	// `localGatewayService`.
	KnativeLocalGatewayService string `json:"knativeLocalGatewayService"`
	// DisableIstioVirtualHost makes no VirtualService in Knative mode.
	DisableIstioVirtualHost Switch `json:"disableIstioVirtualHost"`
}

// ModelRouting says whether routes match on Ingress.ModelHeader.
type ModelRouting string

// The values of ModelRouting. Any other counts as enabled, which lets a Gateway opt out.
const (
	ModelRoutingForced   ModelRouting = "forced"
	ModelRoutingDisabled ModelRouting = "disabled"
)

// Service is the key service. It describes the Services in front of the models.
type Service struct {
	// Headless makes new Services headless. The activator cannot serve such a one.
	Headless Switch `json:"serviceClusterIPNone"`
}

// OpenShift is the key openshift. It is Berth's own.
type OpenShift struct {
	// Route publishes services in Standard mode through Routes in place of an Ingress.
	Route Switch `json:"route"`
}
