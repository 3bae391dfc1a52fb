// Package enginemetrics reads a language model server's load from its /metrics.
package enginemetrics

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/config/presets"
	"github.com/berth-serving/berth/internal/base/autoscale"
)

const (
	timeout = 2 * time.Second
	maxPage = 4 << 20
	// maxNames bounds the work for each line, since a tenant chooses the names.
	maxNames = 8
)

// ErrNoQueue is the error for a page without the number of waiting requests.
var ErrNoQueue = errors.New("the server reports no queue")

// Read asks the server at a base URL. With nil names, it knows those of the built-in engines.
func Read(ctx context.Context, transport http.RoundTripper, url string, names *v1alpha2.EngineMetrics) (autoscale.EngineLoad, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/metrics", nil)
	if err != nil {
		return autoscale.EngineLoad{}, err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return autoscale.EngineLoad{}, err
	}
	defer resp.Body.Close()
	return Parse(io.LimitReader(resp.Body, maxPage), names)
}

// Parse picks a few lines from a page of thousands, which a full parser would build objects for.
// An engine has a series for each of its ranks.
func Parse(page io.Reader, names *v1alpha2.EngineMetrics) (load autoscale.EngineLoad, _ error) {
	names = cmp.Or(names, new(presets.Metrics()))
	lines, hasQueue := bufio.NewScanner(page), false
	for lines.Scan() {
		line := lines.Bytes()
		end := max(bytes.IndexAny(line, "{ "), 0)
		isIn := func(all []string) bool {
			return slices.ContainsFunc(all[:min(len(all), maxNames)], func(name string) bool { return name == string(line[:end]) })
		}
		waiting, running := isIn(names.Waiting), isIn(names.Running)
		if !waiting && !running && !isIn(names.CacheUse) {
			continue
		}
		text, _, _ := strings.Cut(strings.TrimSpace(string(line[max(end, bytes.LastIndexByte(line, '}')+1):])), " ")
		switch value, err := strconv.ParseFloat(text, 64); {
		case err != nil || math.IsNaN(value) || value < 0 || value > 1e6:
		case waiting:
			load.Waiting, hasQueue = load.Waiting+int(value), true
		case running:
			load.Running += int(value)
		default:
			load.CacheUse = max(load.CacheUse, value)
		}
	}
	if !hasQueue {
		return load, cmp.Or(lines.Err(), ErrNoQueue)
	}
	return load, lines.Err()
}
