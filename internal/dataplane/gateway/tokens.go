package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/apikey"
	"github.com/berth-serving/berth/internal/dataplane/gateway/catalog"
)

// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create

const (
	// reviewLife is how long the API server's verdict on a token holds while it can be asked again.
	reviewLife = 30 * time.Second
	// Each sender may have this many new tokens reviewed a second, after a first burst.
	reviewRate, reviewBurst = 10, 100
	maxReviews              = 10000
	reviewTimeout           = 3 * time.Second
)

var (
	errBadToken       = errors.New("the token is not valid")
	errTooManyReviews = errors.New("too many new tokens have come from this sender")
)

// tokenReviews authenticates ServiceAccounts. It is safe for concurrent use.
type tokenReviews struct {
	client   client.Client
	audience string
	// accepted has a review for each token's hash, and rates a limiter for each sender.
	accepted, rates *lru.Cache
	calls           singleflight.Group
	// keys are those that sign the cluster's tokens, as read through issuer.
	issuer rest.Interface
	keys   atomic.Pointer[jose.JSONWebKeySet]
}

type review struct {
	caller catalog.Caller
	at     time.Time
}

func newTokenReviews(c client.Client, issuer rest.Interface, audience string) *tokenReviews {
	return &tokenReviews{client: c, issuer: issuer, audience: audience, accepted: lru.New(maxReviews), rates: lru.New(maxReviews)}
}

// authenticate goes on taking a token that it has accepted while the API server is down, until the token expires.
func (t *tokenReviews) authenticate(ctx context.Context, token, address string) (catalog.Caller, error) {
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512})
	if err != nil || !t.claimsFit(parsed) {
		return catalog.Caller{}, errBadToken
	}
	hash := apikey.Hash(token)
	cached, isKnown := t.accepted.Get(hash)
	known, _ := cached.(review)
	if isKnown && time.Since(known.at) < reviewLife {
		return known.caller, nil
	}
	caller, err, _ := t.calls.Do(hash, func() (any, error) {
		if !isKnown && !t.rateOf(t.senderOf(parsed, address)).Allow() {
			return catalog.Caller{}, errTooManyReviews
		}
		caller, err := t.ask(ctx, token)
		if isKnown && err != nil && !errors.Is(err, errBadToken) {
			caller, err = known.caller, nil
		}
		if t.accepted.Remove(hash); err == nil {
			t.accepted.Add(hash, review{caller, time.Now()})
		}
		return caller, err
	})
	return caller.(catalog.Caller), err
}

// claimsFit reads a token without checking its signature, to refuse most at no cost to the API server.
func (t *tokenReviews) claimsFit(parsed *jwt.JSONWebToken) bool {
	var claims jwt.Claims
	return t.audience != "" && parsed.UnsafeClaimsWithoutVerification(&claims) == nil &&
		claims.Audience.Contains(t.audience) && claims.Expiry != nil && time.Now().Before(claims.Expiry.Time())
}

// senderOf is the namespace of a token that the cluster has signed, and otherwise the caller's address.
// Callers behind a proxy share an address, and one's forged tokens must not hold up the others.
func (t *tokenReviews) senderOf(parsed *jwt.JSONWebToken, address string) string {
	var claims struct {
		Kubernetes struct {
			Namespace string `json:"namespace"`
		} `json:"kubernetes.io"`
	}
	if keys := t.keys.Load(); keys != nil && parsed.Claims(keys, &claims) == nil {
		return claims.Kubernetes.Namespace
	}
	return address
}

// refreshKeys keeps the last ones if it fails. Without any, every token counts against its address.
func (t *tokenReviews) refreshKeys(ctx context.Context) {
	var keys jose.JSONWebKeySet
	if data, err := t.issuer.Get().AbsPath("/openid/v1/jwks").SetHeader("Accept", "*/*").DoRaw(ctx); err == nil && json.Unmarshal(data, &keys) == nil {
		t.keys.Store(&keys)
	}
}

func (t *tokenReviews) rateOf(sender string) *rate.Limiter {
	limiter, found := t.rates.Get(sender)
	if !found {
		limiter = rate.NewLimiter(reviewRate, reviewBurst)
		t.rates.Add(sender, limiter)
	}
	return limiter.(*rate.Limiter)
}

func (t *tokenReviews) ask(ctx context.Context, token string) (catalog.Caller, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout) // Other callers may wait for this call.
	defer cancel()
	r := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{t.audience}}}
	if err := t.client.Create(ctx, r); err != nil {
		return catalog.Caller{}, err
	}
	account, isAccount := strings.CutPrefix(r.Status.User.Username, "system:serviceaccount:")
	namespace, name, _ := strings.Cut(account, ":")
	if !r.Status.Authenticated || !isAccount || !slices.Contains(r.Status.Audiences, t.audience) {
		return catalog.Caller{}, errBadToken
	}
	return catalog.Caller{Namespace: namespace, Name: "serviceaccount/" + name}, nil
}
