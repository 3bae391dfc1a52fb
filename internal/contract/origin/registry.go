package origin

const (
	// FetchScheme is that of an OCI artifact or image which is downloaded.
	FetchScheme = "oci+fetch"

	// PullSecretsVariable names a Docker config file, or a folder of them.
	PullSecretsVariable = "STORAGE_PULL_SECRETS"
	// PlainHTTPVariable lists the registries that are reached without TLS.
	PlainHTTPVariable = "STORAGE_OCI_PLAIN_HTTP"
	// MirrorsVariable holds a JSON array of Mirror.
	MirrorsVariable = "STORAGE_OCI_MIRRORS"
	// NodeVariable holds the address that takes the place of NodePlaceholder in a mirror's URL.
	NodeVariable = "STORAGE_NODE_IP"
	// NodePlaceholder stands for the address of the pod's node.
	NodePlaceholder = "{node}"
)

// A Mirror is asked for content before its registry is.
type Mirror struct {
	// Registry is a host, with its port if it has one, or "*" for all.
	Registry string `json:"registry"`
	URL      string `json:"url"`
	// SendCredentials gives the mirror those of the registry, for a proxy that signs in with them.
	SendCredentials bool `json:"sendCredentials,omitempty"`
}
