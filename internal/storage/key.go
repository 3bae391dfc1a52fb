package storage

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/jwe"
	"github.com/berth-serving/berth/internal/storage/remote"
)

const (
	// defaultKeyServer is where a confidential pod reaches its Confidential Data Hub.
	defaultKeyServer = "http://127.0.0.1:8006"
	maxKeyAnswer     = 64 << 10
)

// resourceID refuses an element of dots alone, which would lead to another path of the key server.
var resourceID = regexp.MustCompile(`^kbs://((?:/\.*[\w-][\w.-]*){3})$`)

// FetchKey returns the key for Request.Key, or nil if the settings do not ask for decryption. It tells
// notice of each retry.
func (c *Client) FetchKey(ctx context.Context, notice func(string)) ([]byte, error) {
	u, err := c.keyURL()
	if err != nil {
		return nil, c.failure("cannot decrypt the model", err)
	} else if u == nil {
		return nil, nil
	}
	key, err := c.awaitKey(ctx, u, notice)
	if err != nil {
		return nil, c.failure(fmt.Sprintf("cannot get the key %s from %s", c.env.Get("CONFIDENTIAL_RESOURCE_ID"), u.Host), err)
	}
	return key, nil
}

func (c *Client) keyURL() (*url.URL, error) {
	if enabled, err := c.env.Bool("CONFIDENTIAL_ENABLED", false); !enabled {
		return nil, err
	}
	id := c.env.Get("CONFIDENTIAL_RESOURCE_ID")
	m := resourceID.FindStringSubmatch(id)
	if m == nil {
		// The value is not shown, in case it is the key itself.
		state := "is not a resource ID"
		if id == "" {
			state = "is not set"
		}
		return nil, fault.New(fault.Invalid, "CONFIDENTIAL_RESOURCE_ID %s; set confidential.resourceId to kbs:///REPOSITORY/TYPE/TAG", state)
	}
	server, err := remote.ParseEndpoint("CDH_ADDR", cmp.Or(c.env.Get("CDH_ADDR"), defaultKeyServer), "http")
	if err != nil {
		return nil, err
	}
	return remote.Join(server, "cdh/resource"+m[1]), nil
}

// awaitKey retries, since the key server may start with the pod. All attempts share one timeout.
func (c *Client) awaitKey(ctx context.Context, u *url.URL, notice func(string)) (key []byte, err error) {
	s := c.settings
	ctx, cancel := context.WithTimeoutCause(ctx, s.readTimeout,
		fault.New(fault.Unavailable, "it gave no key within %s; check CDH_ADDR, and that the pod passes attestation", s.readTimeout))
	defer cancel()
	trust, _ := remote.NewTLSConfig(c.env) // The download reports a bad bundle.
	client := remote.NewClient(remote.Options{TLS: trust, ConnectTimeout: s.connectTimeout, ReadTimeout: s.readTimeout, Direct: true})
	defer client.CloseIdleConnections()
	retry := remote.Retry{Attempts: s.attempts, Backoff: s.backoff, Notify: func(err error, wait time.Duration) {
		notice(fault.Redact(retryNotice(err, wait), c.secrets...))
	}}
	err = retry.Do(ctx, func() (err error) {
		key, err = getKey(ctx, client, u)
		return err
	})
	if fault.KindOf(err) == fault.Unavailable && remote.Status(err) == 0 && ctx.Err() == nil {
		err = fmt.Errorf("%w; check CDH_ADDR, and that the pod's runtime class is a confidential one", err)
	}
	return key, err
}

func getKey(ctx context.Context, client *http.Client, u *url.URL) ([]byte, error) {
	// No answer of this server is quoted, since any may hold a secret.
	resp, err := remote.Do(client, remote.NewRequest(ctx, http.MethodGet, u, nil), func(r *remote.Refusal) {
		r.Reason += "; check that the key broker has this resource, and that its policy admits the pod"
	})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	key, err := io.ReadAll(io.LimitReader(resp.Body, maxKeyAnswer))
	if err != nil {
		return nil, remote.NetworkError(err)
	}
	if !jwe.IsKeySize(len(key)) {
		return nil, fault.New(fault.Undecrypted,
			"it has %d bytes, and a key has 16, 24, 32, 48 or 64; store the raw bytes, without an encoding or a line break", len(key))
	}
	return key, nil
}
