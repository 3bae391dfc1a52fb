// Package keys makes, rotates and revokes the gateway's keys. Only a key's hash reaches the cluster.
package keys

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/apikey"
)

// Create stores an APIKey with the given spec and a new hash, and returns the key.
func Create(ctx context.Context, c client.Client, name client.ObjectKey, spec berthv1alpha1.APIKeySpec) (string, error) {
	key := apikey.New(name)
	spec.Hash = apikey.Hash(key)
	err := c.Create(ctx, &berthv1alpha1.APIKey{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}, Spec: spec})
	if apierrors.IsAlreadyExists(err) {
		err = fmt.Errorf("namespace %s already has a key named %q; rotate it, or choose another name", name.Namespace, name.Name)
	}
	return key, err
}

// A Rotation says how a key is replaced.
type Rotation struct {
	// Grace is how long the old key goes on working.
	Grace time.Duration
	// ExpiresAt, unless it is nil, replaces the key's expiry.
	ExpiresAt *metav1.Time
}

// Rotate gives an APIKey a new hash, and returns the key.
func Rotate(ctx context.Context, c client.Client, name client.ObjectKey, r Rotation, now time.Time) (string, error) {
	key := apikey.New(name)
	return key, edit(ctx, c, name, func(spec *berthv1alpha1.APIKeySpec) error {
		switch state := stateOf(spec, now); {
		case state == Revoked:
			return errors.New("the key is revoked, and stays so; create another")
		case state == Expired && r.ExpiresAt == nil:
			return errors.New("the key has expired, and so would the new one; pass --expires-in")
		}
		spec.Previous, spec.Hash = previous(spec, r.Grace, now), apikey.Hash(key)
		if r.ExpiresAt != nil {
			spec.ExpiresAt = r.ExpiresAt
		}
		return nil
	})
}

// previous never lets the old key work for longer than it would have without the rotation.
func previous(spec *berthv1alpha1.APIKeySpec, grace time.Duration, now time.Time) *berthv1alpha1.PreviousKey {
	end := metav1.NewTime(now.Add(grace))
	if spec.ExpiresAt.Before(&end) {
		end = *spec.ExpiresAt
	}
	if !end.After(now) {
		return nil
	}
	return &berthv1alpha1.PreviousKey{Hash: spec.Hash, ExpiresAt: end}
}

// Revoke has the gateway refuse a key, and the one from before its last rotation.
func Revoke(ctx context.Context, c client.Client, name client.ObjectKey) error {
	return edit(ctx, c, name, func(spec *berthv1alpha1.APIKeySpec) error {
		spec.Revoked = true
		return nil
	})
}

// edit patches, to keep the fields of a newer CRD. The lock keeps a rotation from missing a revocation.
func edit(ctx context.Context, c client.Client, name client.ObjectKey, change func(*berthv1alpha1.APIKeySpec) error) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored := &berthv1alpha1.APIKey{}
		if err := c.Get(ctx, name, stored); err != nil {
			return err
		}
		patch := client.MergeFromWithOptions(stored.DeepCopy(), client.MergeFromWithOptimisticLock{})
		if err := change(&stored.Spec); err != nil {
			return err
		}
		return c.Patch(ctx, stored, patch)
	})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no key named %q in namespace %s", name.Name, name.Namespace)
	}
	return err
}
