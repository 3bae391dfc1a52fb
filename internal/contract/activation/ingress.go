package activation

import "strconv"

// IngressTimeouts returns the annotations that make an Ingress wait that many seconds for a reply. The
// Ingress API has no such field, and both NGINX controllers give up after 60 s, while a model may still wake.
func IngressTimeouts(seconds int64) map[string]string {
	text := strconv.FormatInt(seconds, 10)
	return map[string]string{"nginx.ingress.kubernetes.io/proxy-read-timeout": text, "nginx.org/proxy-read-timeout": text + "s"}
}
