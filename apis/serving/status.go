package serving

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ConditionType names one aspect of a resource's state.
type ConditionType string

// Conditions that several kinds report.
const (
	// Ready is True when the resource serves requests.
	Ready ConditionType = "Ready"
	// Stopped is True while the stop annotation keeps the resource's workloads away.
	Stopped ConditionType = "Stopped"
	// Reconciling is present, and True, while the resource moves towards its spec.
	Reconciling ConditionType = "Reconciling"
	// Stalled is present, and True, while the resource cannot reach its spec unless something changes.
	Stalled ConditionType = "Stalled"
	// GatewayReachable is present, and False, while a service is open only to the gateway for language models, which does not serve it.
	GatewayReachable ConditionType = "GatewayReachable"
	// OCIImageVolumeCompatible is present, and False, while a model is an image volume and the
	// cluster's version may not mount that. It has no bearing on Ready.
	OCIImageVolumeCompatible ConditionType = "OciImageVolumeCompatible"
)

// SeverityInfo marks a condition that is outside KServe's definition of Ready.
const SeverityInfo = "Info"

// Condition is one observation of a resource. Unlike metav1.Condition it has a
// severity and may lack a reason, as conditions that KServe stored do.
type Condition struct {
	// type names the aspect that is observed, such as Ready.
	Type ConditionType `json:"type"`
	// status is True, False or Unknown.
	Status metav1.ConditionStatus `json:"status"`
	// severity is Info on conditions that add detail, and empty on the principal ones.
	Severity string `json:"severity,omitempty"`
	// reason is the cause as one CamelCase word, for programs.
	Reason string `json:"reason,omitempty"`
	// message is the cause as a sentence, for people.
	Message string `json:"message,omitempty"`
	// lastTransitionTime is when status last changed.
	// +optional
	LastTransitionTime metav1.Time `json:"lastTransitionTime,omitzero"`
	// observedGeneration is the metadata.generation that this condition describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// Status is the part of status that all kinds with conditions share.
type Status struct {
	// observedGeneration is the metadata.generation that this status describes.
	// It is 0 until a controller has seen the resource.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions are sorted by type. When Ready is not True, its reason and message say why.
	Conditions []Condition `json:"conditions,omitempty"`
	// annotations hold further facts that the controller records.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Condition returns the condition of the given type, or nil.
func (s *Status) Condition(t ConditionType) *Condition {
	for i := range s.Conditions {
		if s.Conditions[i].Type == t {
			return &s.Conditions[i]
		}
	}
	return nil
}

// IsTrue reports whether the condition of the given type is present and True.
func (s *Status) IsTrue(t ConditionType) bool {
	c := s.Condition(t)
	return c != nil && c.Status == metav1.ConditionTrue
}

// Address is a place to send requests to.
type Address struct {
	// name tells several addresses apart.
	Name *string `json:"name,omitempty"`
	// url is the base URL.
	URL string `json:"url,omitempty"`
	// CACerts are the PEM certificates of the authorities to trust for url.
	CACerts *string `json:"CACerts,omitempty"`
	// audience is the OIDC audience that a token for url must have.
	Audience *string `json:"audience,omitempty"`
}
