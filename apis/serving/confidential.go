package serving

// ConfidentialSpec has a model's files decrypted in the pod, after they are downloaded.
type ConfidentialSpec struct {
	// enabled decrypts each file that holds a JWE.
	Enabled bool `json:"enabled"`
	// resourceId names the key, as kbs:///<repository>/<type>/<tag>.
	ResourceID string `json:"resourceId,omitempty"`
}

// IsEnabled is false for nil.
func (c *ConfidentialSpec) IsEnabled() bool { return c != nil && c.Enabled }
