package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// recheckInterval is how often the authority's age is looked at. It costs no request.
const recheckInterval = time.Hour

var errNotReady = errors.New("the webhook's certificate authority is not published yet")

// A Keeper maintains the Secret, publishes its authority in the webhook configurations, and
// serves certificates. Every replica runs one.
type Keeper struct {
	// Namespace holds the Service and the Secret.
	Namespace string
	// Name is the name of the Service, the Secret, and the mutating and validating webhook
	// configurations. Either configuration may be absent.
	Name  string
	Clock clock.PassiveClock

	client client.Client

	mu     sync.Mutex
	ring   keyring
	leaf   *tls.Certificate
	issuer *authority
}

// SetupWithManager runs the Keeper in mgr, whether or not that leads.
func (k *Keeper) SetupWithManager(mgr manager.Manager) error {
	// Use a cache for just this name, so that the RBAC rules can be limited to that name too.
	own, err := cluster.New(mgr.GetConfig(), func(o *cluster.Options) {
		o.HTTPClient = mgr.GetHTTPClient()
		o.Cache.DefaultFieldSelector = fields.OneTermEqualSelector("metadata.name", k.Name)
		o.Cache.DefaultNamespaces = map[string]cache.Config{k.Namespace: {}}
	})
	if err != nil {
		return err
	}
	k.client = own.GetClient()
	c, err := controller.New("webhook-certificate", mgr, controller.Options{Reconciler: k, NeedLeaderElection: new(false)})
	if err != nil {
		return err
	}
	enqueue := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: k.Namespace, Name: k.Name}}}
	})
	for _, kind := range []client.Object{&corev1.Secret{}, &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}} {
		if err := c.Watch(source.Kind(own.GetCache(), kind, enqueue)); err != nil {
			return err
		}
	}
	return errors.Join(mgr.Add(own), mgr.AddReadyzCheck("certificate", k.ready))
}

// Reconcile brings the Secret and the configurations up to date.
func (k *Keeper) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	ring, err := k.syncSecret(ctx, req.NamespacedName)
	if err == nil {
		err = k.publish(ctx, ring.bundle())
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return reconcile.Result{RequeueAfter: time.Second}, nil // another replica was first
	} else if err != nil {
		return reconcile.Result{}, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ring = ring
	return reconcile.Result{RequeueAfter: recheckInterval}, nil
}

func (k *Keeper) syncSecret(ctx context.Context, key client.ObjectKey) (keyring, error) {
	secret := &corev1.Secret{}
	if err := k.client.Get(ctx, key, secret); client.IgnoreNotFound(err) != nil {
		return keyring{}, err
	}
	now := k.Clock.Now()
	ring := parseKeyring(secret.Data, now)
	if ring.current == nil {
		// The Secret was lost or damaged. Treat the new authority as the successor of the one in use, so that API
		// servers trust it before it signs.
		k.mu.Lock()
		trusted := k.ring
		k.mu.Unlock()
		successor, err := newAuthority(now)
		if err != nil {
			return keyring{}, err
		}
		if ring = (keyring{current: successor}); trusted.current != nil {
			ring.previous = trusted.signer(now)
		}
	}
	ring, err := ring.renewed(now)
	if err != nil || maps.EqualFunc(secret.Data, ring.data(), bytes.Equal) {
		return ring, err
	}
	secret.Namespace, secret.Name, secret.Data = key.Namespace, key.Name, ring.data()
	if secret.ResourceVersion == "" {
		return ring, k.client.Create(ctx, secret)
	}
	return ring, k.client.Update(ctx, secret)
}

func (k *Keeper) publish(ctx context.Context, bundle []byte) error {
	var mutating admissionv1.MutatingWebhookConfiguration
	var validating admissionv1.ValidatingWebhookConfiguration
	return errors.Join(
		k.inject(ctx, &mutating, bundle, func(visit func(*admissionv1.WebhookClientConfig)) {
			for i := range mutating.Webhooks {
				visit(&mutating.Webhooks[i].ClientConfig)
			}
		}),
		k.inject(ctx, &validating, bundle, func(visit func(*admissionv1.WebhookClientConfig)) {
			for i := range validating.Webhooks {
				visit(&validating.Webhooks[i].ClientConfig)
			}
		}),
	)
}

func (k *Keeper) inject(ctx context.Context, config client.Object, bundle []byte, each func(func(*admissionv1.WebhookClientConfig))) error {
	if err := k.client.Get(ctx, client.ObjectKey{Name: k.Name}, config); err != nil {
		return client.IgnoreNotFound(err)
	}
	changed := false
	each(func(c *admissionv1.WebhookClientConfig) {
		changed = changed || !bytes.Equal(c.CABundle, bundle)
		c.CABundle = bundle
	})
	if !changed {
		return nil
	}
	return k.client.Update(ctx, config)
}

// GetCertificate is for tls.Config. It renews the certificate at half its life.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ring.current == nil {
		return nil, errNotReady
	}
	now := k.Clock.Now()
	signer := k.ring.signer(now)
	if k.leaf == nil || !signer.Leaf.Equal(k.issuer.Leaf) || now.Add(leafLifetime/2).After(k.leaf.Leaf.NotAfter) {
		leaf, err := signer.issue(fmt.Sprintf("%s.%s.svc", k.Name, k.Namespace), now)
		if err != nil {
			return nil, err
		}
		k.leaf, k.issuer = leaf, signer
	}
	return k.leaf, nil
}

func (k *Keeper) ready(*http.Request) error {
	_, err := k.GetCertificate(nil)
	return err
}
