package sidecar

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/puller"
)

// The headers of Knative's probes, which KServe uses in every mode.
const (
	probeHeader = "K-Network-Probe"
	hashHeader  = "K-Network-Hash"
)

// A Probe is a container's readiness probe. One of another type than these passes, and is left to the kubelet.
type Probe struct {
	HTTPGet, TCPSocket, GRPC *target
	TimeoutSeconds           int
}

type target struct {
	Scheme, Host, Path string
	// Port is a number, or a name that stands for the server's port.
	Port        json.RawMessage
	HTTPHeaders []struct{ Name, Value string }
}

// ParseProbes reads one probe or an array of them. Empty text has none.
func ParseProbes(text string) (probes []Probe, err error) {
	if text = usertext.Trim(text); !strings.HasPrefix(text, "[") {
		text = "[" + text + "]"
	}
	if err := json.Unmarshal([]byte(text), &probes); err != nil {
		return nil, fmt.Errorf("not the JSON of a Kubernetes probe: %w", err)
	}
	return probes, nil
}

// health answers probes on behalf of the server.
type health struct {
	server  string
	probes  []Probe
	drainer *drain.Drainer
	models  *puller.Puller
	// transport treats the server as the kubelet does, which trusts any certificate.
	transport *http.Transport
}

func newHealth(server string, probes []Probe, drainer *drain.Drainer) *health {
	return &health{
		server: server, probes: probes, drainer: drainer,
		transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	}
}

func (h *health) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind, agent := r.Header.Get(probeHeader), r.UserAgent()
		readiness := strings.HasPrefix(agent, "kube-probe/") || strings.HasPrefix(agent, "Knative-Activator-Probe")
		switch {
		case !readiness && kind != "probe":
			next.ServeHTTP(w, r)
		case h.drainer.Draining():
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		case readiness && kind == "queue":
			if err := h.ready(r.Context()); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			} else {
				_, _ = io.WriteString(w, kind) // Only a prober who left can make it fail.
			}
		case readiness:
			http.Error(w, "a readiness probe needs the header "+probeHeader+": queue", http.StatusBadRequest)
		case r.Header.Get(hashHeader) == "":
			http.Error(w, "a network probe needs the header "+hashHeader, http.StatusBadRequest)
		default:
			w.Header().Set(hashHeader, r.Header.Get(hashHeader))
		}
	})
}

func (h *health) ready(ctx context.Context) error {
	for _, probe := range h.probes {
		if err := h.run(ctx, probe); err != nil {
			return fmt.Errorf("the model server is not ready: %w", err)
		}
	}
	if h.models == nil {
		return nil
	}
	if h.models.Verify(); !h.models.Started() {
		return errors.New("the models are still loading")
	}
	return nil
}

func (h *health) run(ctx context.Context, probe Probe) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(max(probe.TimeoutSeconds, 1))*time.Second)
	defer cancel()
	if probe.HTTPGet != nil {
		return h.get(ctx, probe.HTTPGet)
	}
	socket := cmp.Or(probe.TCPSocket, probe.GRPC)
	if socket == nil {
		return nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", h.address(socket))
	if err != nil {
		return err
	}
	return conn.Close()
}

func (h *health) address(t *target) string {
	host, port, _ := net.SplitHostPort(h.server) // The flags have been checked.
	if _, err := strconv.Atoi(string(t.Port)); err == nil && string(t.Port) != "0" {
		port = string(t.Port)
	}
	return net.JoinHostPort(cmp.Or(t.Host, host), port)
}

func (h *health) get(ctx context.Context, t *target) error {
	url := cmp.Or(strings.ToLower(t.Scheme), "http") + "://" + h.address(t) + "/" + strings.TrimPrefix(t.Path, "/")
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for _, header := range t.HTTPHeaders {
		req.Header.Add(header.Name, header.Value)
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	req.Header.Set("User-Agent", cmp.Or(req.UserAgent(), "kube-probe/berth"))
	resp, err := h.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("its probe answered %s", resp.Status)
	}
	return nil
}
