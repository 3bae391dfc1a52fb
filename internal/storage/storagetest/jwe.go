package storagetest

import (
	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/require"
)

// Encrypt returns content as a compact JWE, under a key of 32 bytes.
func Encrypt(t require.TestingT, key, content string) string {
	text, err := encrypt(t, key, content).CompactSerialize()
	require.NoError(t, err)
	return text
}

// EncryptAsJSON is Encrypt with the JSON serialization.
func EncryptAsJSON(t require.TestingT, key, content string) string {
	return encrypt(t, key, content).FullSerialize()
}

func encrypt(t require.TestingT, key, content string) *jose.JSONWebEncryption {
	encrypter, err := jose.NewEncrypter(jose.A256GCM, jose.Recipient{Algorithm: jose.A256KW, Key: []byte(key)}, nil)
	require.NoError(t, err)
	message, err := encrypter.Encrypt([]byte(content))
	require.NoError(t, err)
	return message
}
