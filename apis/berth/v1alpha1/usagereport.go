package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// UsageReport is what the callers of its namespace used on one day, UTC, after which it is named. The
// gateway writes it, and reads budgets back from it. `kubectl berth usage` adds reports up.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type UsageReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// rows has one entry for each key and model.
	// +optional
	// +listType=atomic
	Rows []UsageRow `json:"rows,omitempty"`
	// writers says how much of each replica's usage the rows have, so that none is added twice.
	// +optional
	Writers map[string]int64 `json:"writers,omitempty"`
}

// UsageReportList is a list of UsageReport objects.
// +kubebuilder:object:root=true
type UsageReportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []UsageReport `json:"items"`
}

// UsageRow is the usage of one model by one key.
type UsageRow struct {
	// key is the name of an APIKey, or serviceaccount/<name>.
	Key string `json:"key"`
	// model is publishers/<namespace>/models/<name>.
	Model string `json:"model"`

	Usage `json:",inline"`
}

// Usage counts requests and their tokens.
type Usage struct {
	// requests counts those that an engine worked on, and not those that it refused.
	Requests int64 `json:"requests"`
	// inputTokens includes cachedTokens.
	InputTokens int64 `json:"inputTokens"`
	// outputTokens counts those that were generated.
	OutputTokens int64 `json:"outputTokens"`
	// cachedTokens counts input that an engine found in its cache, where it reports that.
	// +optional
	CachedTokens int64 `json:"cachedTokens,omitempty"`
	// estimatedRequests counts those whose tokens are estimates, since the engine gave no count.
	// +optional
	EstimatedRequests int64 `json:"estimatedRequests,omitempty"`
}

// Tokens is what counts towards a limit.
func (u Usage) Tokens() int64 { return u.InputTokens + u.OutputTokens }

// Plus returns the sum of two usages.
func (u Usage) Plus(other Usage) Usage {
	return Usage{
		u.Requests + other.Requests, u.InputTokens + other.InputTokens, u.OutputTokens + other.OutputTokens,
		u.CachedTokens + other.CachedTokens, u.EstimatedRequests + other.EstimatedRequests,
	}
}
