// Package authz admits the callers whose Kubernetes token has a given right. It asks the API
// server with that token, so its user needs no rights of its own. k8s.io/apiserver can do this too,
// but is larger than some of the programs that need it.
package authz

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/utils/lru"
)

const (
	// grantTime is how long a successful check is cached, and so how long a caller whose right was withdrawn
	// may still get in.
	grantTime  = 30 * time.Second
	maxGrants  = 1024
	reviewTime = 10 * time.Second
	reviewPath = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
)

// A Right is the permission to get either a non-resource Path or a resource.
type Right struct {
	Path      string `json:"path,omitempty"`
	Group     string `json:"group,omitempty"`
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Title is what a refusal calls it.
	Title string `json:"-"`
}

// A Refusal is the answer for a caller who is not admitted.
type Refusal struct {
	Status int
	Cause  string
}

// A Guard checks one Right. It is safe for concurrent use.
type Guard struct {
	client     *http.Client
	url, title string
	review     []byte
	// grants maps the digest of a token to the time until which it is admitted.
	grants *lru.Cache
}

// NewGuard returns the guard of a right. The client must carry no credentials of its own.
func NewGuard(client *http.Client, apiServer string, right Right) *Guard {
	attributes, _ := json.Marshal(struct { // strings always marshal
		Right
		Verb string `json:"verb"`
	}{right, "get"})
	field := "resourceAttributes"
	if right.Path != "" {
		field = "nonResourceAttributes"
	}
	return &Guard{
		client: client, url: strings.TrimRight(apiServer, "/") + reviewPath, title: right.Title, grants: lru.New(maxGrants),
		review: fmt.Appendf(nil, `{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectAccessReview","spec":{%q:%s}}`, field, attributes),
	}
}

// Protect answers refused callers in plain text, and passes the others to next.
func (g *Guard) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refusal := g.Check(r); refusal != nil {
			http.Error(w, refusal.Cause, refusal.Status)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Check returns nil if the request's bearer token has the right.
func (g *Guard) Check(r *http.Request) *Refusal {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return &Refusal{http.StatusUnauthorized, "send a Kubernetes token as Authorization: Bearer TOKEN"}
	}
	key := sha256.Sum256([]byte(token))
	if until, found := g.grants.Get(key); found && time.Now().Before(until.(time.Time)) {
		return nil
	}
	refusal := g.ask(r.Context(), token)
	if refusal == nil {
		g.grants.Add(key, time.Now().Add(grantTime))
	}
	return refusal
}

func (g *Guard) ask(ctx context.Context, token string) *Refusal {
	unavailable := func(why any) *Refusal {
		return &Refusal{http.StatusServiceUnavailable, fmt.Sprintf("cannot check the token with the API server: %v", why)}
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTime)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, g.url, bytes.NewReader(g.review))
	if err != nil {
		return unavailable(err)
	}
	req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	resp, err := g.client.Do(req)
	if err != nil {
		return unavailable(err)
	}
	defer resp.Body.Close()
	var review struct{ Status struct{ Allowed bool } }
	switch {
	case resp.StatusCode == http.StatusUnauthorized:
		return &Refusal{http.StatusUnauthorized, "the cluster does not accept the token"}
	case resp.StatusCode/100 != 2 && resp.StatusCode != http.StatusForbidden:
		return unavailable(resp.Status)
	case json.NewDecoder(resp.Body).Decode(&review) != nil || !review.Status.Allowed:
		return &Refusal{http.StatusForbidden, "the token's user may not get " + g.title}
	}
	return nil
}
