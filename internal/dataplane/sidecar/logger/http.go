package logger

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
)

func newClient(cfg Config) (*http.Client, error) {
	trust := &tls.Config{InsecureSkipVerify: cfg.SkipVerify}
	bundle, err := os.ReadFile(cfg.AuthorityFile)
	if err == nil {
		err = remote.Trust(trust, bundle, cfg.AuthorityFile)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--logger-ca-cert-file: %w", err)
	}
	return &http.Client{
		Transport: &http.Transport{
			DialContext: new(net.Dialer).DialContext,
			Proxy:       http.ProxyFromEnvironment, TLSClientConfig: trust, MaxIdleConnsPerHost: cfg.Workers, IdleConnTimeout: httpbody.IdleTime,
		},
		// Other redirects would turn the POST into a GET, and report success for an event that was lost.
		CheckRedirect: func(req *http.Request, via []*http.Request) error {
			if req.Method != http.MethodPost || len(via) > 5 {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}, nil
}

// retry goes on for as long as sendTimeout allows.
var retry = remote.Retry{Attempts: math.MaxInt, Backoff: 100 * time.Millisecond}

// post returns a reply with a status of 2xx, and tries again while the server is busy or away. Its
// errors do not show the URL, which may hold a token.
func post(ctx context.Context, client *http.Client, address string, header http.Header, body []byte) (resp *http.Response, err error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("its address is not a URL")
	}
	var last error
	err = retry.Do(ctx, func() error {
		req := &http.Request{Method: http.MethodPost, URL: u, Header: header}
		resp, last = remote.Do(client, remote.WithBody(req.WithContext(ctx), body), noRetryOn500) //nolint:bodyclose // The caller closes it.
		return last
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", u.Host, cmp.Or(last, err))
	}
	return resp, nil
}

// noRetryOn500 gives up after a 500. The event itself may be the cause, and retrying it would hold up all others.
func noRetryOn500(r *remote.Refusal) {
	if r.Status == http.StatusInternalServerError {
		r.Kind = fault.Unknown
	}
}

// discard reads a short body, so that its connection is used again.
func discard(resp *http.Response) {
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10)
	resp.Body.Close()
}

// An httpSink posts CloudEvents 1.0 in binary mode.
type httpSink struct {
	client *http.Client
	url    string
	// header is the same on every event.
	header http.Header
}

func newHTTPSink(cfg Config, u *url.URL, client *http.Client) *httpSink {
	header := http.Header{
		"Ce-Specversion": {"1.0"}, "Ce-Source": {cfg.Source}, "Ce-Inferenceservicename": {cfg.Service},
		"Ce-Namespace": {cfg.Namespace}, "Ce-Component": {cfg.Component}, "Ce-Endpoint": {cfg.Endpoint},
	}
	if len(cfg.Annotations) > 0 {
		header.Set("Ce-Annotations", jsonObject(cfg.Annotations))
	}
	return &httpSink{client: client, url: u.String(), header: header}
}

func (s *httpSink) send(ctx context.Context, events []*event) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	e, header := events[0], make(http.Header, len(s.header)+7)
	maps.Copy(header, s.header)
	header["Ce-Type"], header["Ce-Id"] = []string{typePrefix + e.kind}, []string{e.id}
	header["Ce-Time"] = []string{e.time.UTC().Format(time.RFC3339Nano)}
	header["Ce-Recordedtime"] = []string{time.Now().UTC().Format(time.RFC3339Nano)}
	header["Ce-Metadata"] = []string{jsonObject(e.metadata)}
	if e.contentType != "" {
		header["Content-Type"] = []string{e.contentType}
	}
	resp, err := post(ctx, s.client, s.url, header, e.body)
	if err == nil {
		discard(resp)
	}
	return err
}

func jsonObject[V string | []string](m map[string]V) string {
	if len(m) == 0 {
		return "{}"
	}
	text, _ := json.Marshal(m) // strings always marshal
	return string(text)
}

// marshalRemotely has a service turn records into an object.
func marshalRemotely(ctx context.Context, client *http.Client, address string, records []record, limit int64) (object []byte, extension string, err error) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	body, err := json.Marshal(records)
	if err != nil {
		return nil, "", err
	}
	resp, err := post(ctx, client, address, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return nil, "", fmt.Errorf("the marshaller: %w", err)
	}
	defer resp.Body.Close()
	if object, err = io.ReadAll(http.MaxBytesReader(nil, resp.Body, limit)); err != nil {
		return nil, "", fmt.Errorf("the marshaller's reply, of at most %d bytes: %w", limit, err)
	}
	return object, resp.Header.Get("X-Log-Marshal-Extension"), nil
}
