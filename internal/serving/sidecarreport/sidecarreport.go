// Package sidecarreport asks the sidecar of a pod what it has loaded.
package sidecarreport

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/operator/conditions"
)

const (
	askTimeout = 2 * time.Second
	// maxEntry bounds the bytes of one model's entry in a report, and of the reply's header. The pod
	// that answers is the tenant's, and may run anything.
	maxEntry = 64 << 10
)

// A sidecar has no right to write to the API server, so it is asked. No redirect or proxy is followed.
var sidecars = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: maxEntry}

// Ask returns what the pod at an address says of the listed models or adapters.
func Ask(ctx context.Context, ip string, listed sets.Set[string]) (sidecarapi.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(ip, strconv.Itoa(sidecarapi.AdminPort))+sidecarapi.ReportPath, nil)
	if err != nil {
		return nil, err
	}
	resp, err := sidecars.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New(resp.Status)
	}
	return Read(resp.Body, listed)
}

// Read reads one entry at a time and keeps only those of listed models, so a pod cannot fill the manager's memory.
func Read(body io.Reader, listed sets.Set[string]) (sidecarapi.Report, error) {
	report, limited := sidecarapi.Report{}, &io.LimitedReader{R: body, N: maxEntry}
	decoder := json.NewDecoder(limited)
	if open, err := decoder.Token(); open != json.Delim('{') {
		return nil, cmp.Or(err, errors.New("the report is no JSON object"))
	}
	for limited.N = maxEntry; decoder.More(); limited.N = maxEntry {
		var progress sidecarapi.Progress
		key, err := decoder.Token()
		if err == nil {
			err = decoder.Decode(&progress)
		}
		if err != nil {
			return nil, err
		}
		if name, _ := key.(string); listed.Has(name) {
			progress.Message, progress.Version = conditions.Clip(progress.Message), conditions.Note(progress.Version)
			report[name] = progress
		}
	}
	_, err := decoder.Token()
	return report, err
}
