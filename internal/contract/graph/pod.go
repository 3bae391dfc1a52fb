package graph

// What the controller and the router agree on. Berth's own settings are variables and not flags,
// so that a cluster that still names KServe's router image keeps working.
const (
	Port        = 8080
	TLSPort     = 8443
	MetricsPort = 9082

	// HeadersVariable lists the patterns of headers to propagate, separated by commas.
	HeadersVariable = "PROPAGATE_HEADERS"
	// MaxBodyVariable is the limit of a body, in bytes.
	MaxBodyVariable = "MAX_BODY_BYTES"
	// CertificateVariable is a folder with tls.crt and tls.key, to serve on TLSPort.
	CertificateVariable = "TLS_CERT_DIR"
	// AuthorityDir holds ca.crt, the authority of the API server.
	AuthorityDir = "/etc/berth/cluster"
)
