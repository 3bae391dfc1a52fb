package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/berth-serving/berth/internal/contract/apikey"
	"github.com/berth-serving/berth/internal/dataplane/gateway/catalog"
	"github.com/berth-serving/berth/internal/dataplane/gateway/llmapi"
)

const (
	modelsPath = "/v1/models"
	// discardTime is how long net/http may wait for the body of a request that is refused unread.
	discardTime = 2 * time.Second
)

// ServeHTTP answers a caller. Nothing is told to one without a key, not even which paths there are.
func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(discardTime)) // A read reports a closed connection.
	}
	dialect := llmapi.DialectOf(r)
	caller, fault := g.authenticate(r)
	if fault != nil {
		w.Header().Set("Connection", "close")
		g.metrics.refused.WithLabelValues("", fault.Code).Inc()
		fault.Write(w, dialect)
		return
	}
	name, namesModel := strings.CutPrefix(r.URL.Path, modelsPath+"/")
	switch endpoint := llmapi.Endpoints[r.URL.Path]; {
	case endpoint != nil && r.Method == http.MethodPost:
		x := &exchange{gateway: g, w: w, r: r, dialect: dialect, endpoint: endpoint, caller: caller, start: time.Now()}
		x.run()
	case r.URL.Path == modelsPath && r.Method == http.MethodGet:
		var all []llmapi.Model
		for _, m := range g.catalog.List(caller) {
			all = append(all, describe(m, caller))
		}
		llmapi.WriteModels(w, all)
	case namesModel && r.Method == http.MethodGet:
		if m := g.catalog.Find(caller, name); m != nil {
			llmapi.WriteJSON(w, http.StatusOK, describe(m, caller))
		} else {
			unknownModel(name).Write(w, dialect)
		}
	case endpoint != nil:
		w.Header().Set("Allow", http.MethodPost)
		(&llmapi.Error{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Message: "this path takes only POST"}).Write(w, dialect)
	default:
		(&llmapi.Error{Status: http.StatusNotFound, Code: "unknown_url", Message: "the gateway does not serve this method and path"}).Write(w, dialect)
	}
}

func describe(m *catalog.Model, caller catalog.Caller) llmapi.Model {
	return llmapi.Model{Name: m.NameFor(caller), Owner: m.Namespace, Created: m.Created}
}

// unknownModel is also the answer for one that exists, so that a caller learns nothing of other namespaces.
func unknownModel(name string) *llmapi.Error {
	return &llmapi.Error{
		Status: http.StatusNotFound, Code: "model_not_found", Param: "model",
		Message: fmt.Sprintf("there is no model %.200q that this key may use; GET %s lists those that it may", name, modelsPath),
	}
}

func (g *gateway) authenticate(r *http.Request) (caller catalog.Caller, _ *llmapi.Error) {
	secret := r.Header.Get("X-Api-Key")
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); secret == "" && strings.EqualFold(scheme, "Bearer") {
		secret = strings.TrimSpace(token)
	}
	var err error
	if _, isKey := apikey.Parse(secret); isKey {
		caller, err = g.catalog.Authenticate(secret, time.Now())
	} else if caller, err = g.authenticateAccount(r, secret); err != nil && !errors.Is(err, errBadToken) {
		g.log.V(1).Info("Could not review a token", "cause", err.Error())
		return caller, &llmapi.Error{Status: http.StatusServiceUnavailable, Code: "token_not_reviewed", Message: "the token cannot be checked at present", RetryAfter: time.Second}
	} else if err != nil {
		err = fmt.Errorf("send a key, or a ServiceAccount's token for the audience %q, as \"Authorization: Bearer\" or \"x-api-key\"", g.Audience)
	}
	if err != nil {
		return caller, &llmapi.Error{Status: http.StatusUnauthorized, Code: "invalid_api_key", Message: err.Error()}
	}
	return caller, nil
}

// authenticateAccount refuses one whose namespace is not watched, since its limits would be unknown.
func (g *gateway) authenticateAccount(r *http.Request, token string) (catalog.Caller, error) {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	caller, err := g.tokens.authenticate(r.Context(), token, address)
	if err == nil && !g.WatchNamespaces.Has(caller.Namespace) {
		err = errBadToken
	}
	return caller, err
}
