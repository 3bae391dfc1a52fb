package credentials_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/credentials"
)

// repeating is an account that lists one Secret so many times.
type repeating int

func (n repeating) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if account, is := into.(*corev1.ServiceAccount); is {
		account.Secrets = slices.Repeat([]corev1.ObjectReference{{Name: "large"}}, int(n))
	}
	return nil
}

func TestAnAccountsSecretsAreBounded(t *testing.T) {
	found, err := credentials.Gather(t.Context(), repeating(64), settings.Credentials{}, credentials.Query{})
	assert.NoError(t, err)
	assert.Len(t, found.Secrets, 64)
	_, err = credentials.Gather(t.Context(), repeating(50_000), settings.Credentials{}, credentials.Query{})
	assert.ErrorContains(t, err, "ServiceAccount default lists 50000 secrets, and may list 64")
}
