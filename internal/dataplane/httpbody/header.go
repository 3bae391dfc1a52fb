package httpbody

import "net/http"

// TransportHeaders describe one connection or the encoding of one body. They must not be copied to a
// request that we make ourselves.
var TransportHeaders = []string{
	"Accept-Encoding", "Connection", "Content-Encoding", "Content-Length", "Expect", "Keep-Alive", "Proxy-Authorization",
	"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// RemoveTransportHeaders deletes the TransportHeaders from header.
func RemoveTransportHeaders(header http.Header) {
	for _, name := range TransportHeaders {
		delete(header, name)
	}
}
