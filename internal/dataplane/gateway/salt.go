package gateway

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const saltKeyField = "key"

// loadSaltKey returns the secret that all replicas share. The first to start makes it.
func loadSaltKey(ctx context.Context, c client.Client, key client.ObjectKey) ([]byte, error) {
	secret := &corev1.Secret{}
	err := c.Get(ctx, key, secret)
	if apierrors.IsNotFound(err) {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: map[string][]byte{saltKeyField: []byte(rand.Text() + rand.Text())}}
		if err = c.Create(ctx, secret); apierrors.IsAlreadyExists(err) {
			err = c.Get(ctx, key, secret)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", key, err)
	} else if len(secret.Data[saltKeyField]) < sha256.Size {
		return nil, fmt.Errorf("the %q of Secret %s must have at least %d bytes; delete the Secret for a new one", saltKeyField, key, sha256.Size)
	}
	return secret.Data[saltKeyField], nil
}

// salt returns the cache_salt of a namespace. A caller's own divides that namespace's cache further.
func (g *gateway) salt(namespace, own string) string {
	mac := hmac.New(sha256.New, g.saltKey)
	mac.Write([]byte(namespace + "/" + own))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
