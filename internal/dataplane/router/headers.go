package router

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/version"
)

var (
	// traceContext is W3C Trace Context, which is always passed on.
	traceContext  = []string{"Traceparent", "Tracestate"}
	defaultHeader = http.Header{
		"Content-Type": {jsonType},
		"User-Agent":   {"berth-router/" + version.Version},
	}
)

// A headerFilter picks the request headers that the steps get.
type headerFilter []*regexp.Regexp

func newHeaderFilter(patterns []string, log *zap.Logger) (filter headerFilter) {
	for _, pattern := range patterns {
		if compiled, err := regexp.Compile(strings.TrimSpace(pattern)); err != nil {
			log.Warn("Skipping a pattern of headers to propagate", zap.Error(err))
		} else {
			filter = append(filter, compiled)
		}
	}
	return filter
}

// apply returns a header that must not be changed.
func (f headerFilter) apply(incoming http.Header) http.Header {
	var outgoing http.Header
	for name, values := range incoming {
		if !f.passes(name) {
			continue
		}
		if outgoing == nil {
			outgoing = defaultHeader.Clone()
		}
		outgoing[name] = values
	}
	if outgoing == nil {
		return defaultHeader
	}
	return outgoing
}

func (f headerFilter) passes(name string) bool {
	matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(name) }
	return slices.Contains(traceContext, name) || (slices.ContainsFunc(f, matches) && !slices.Contains(httpbody.TransportHeaders, name))
}
