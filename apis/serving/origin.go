package serving

// ModelVersion says which version of one source a revision serves.
type ModelVersion struct {
	// revision is the name of the revision.
	Revision string `json:"revision"`
}
