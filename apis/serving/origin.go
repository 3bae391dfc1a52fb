package serving

// ModelVersion says which version of one source a revision serves.
type ModelVersion struct {
	// revision is the name of the revision.
	Revision string `json:"revision"`
	// source is the URI, without credentials.
	Source string `json:"source,omitempty"`
	// version is a commit, a digest, or a hash of the versions of a folder's files.
	Version string `json:"version,omitempty"`
	// signedBy names the signer, if a policy has required one.
	SignedBy string `json:"signedBy,omitempty"`
}
