package gcs

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
)

const readOnlyScope = "https://www.googleapis.com/auth/devstorage.read_only"

// findTokens follows Application Default Credentials. It returns nil if there
// are none, but a key file that was named must work.
func findTokens(ctx context.Context, vars env.Vars, client *http.Client, scope string) (oauth2.TokenSource, error) {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, client)
	if file := vars.Get("GOOGLE_APPLICATION_CREDENTIALS"); file != "" {
		tokens, err := tokensFromFile(ctx, file, scope)
		if err != nil {
			return nil, fault.New(fault.Invalid, "cannot use the key file that GOOGLE_APPLICATION_CREDENTIALS names: %w", err)
		}
		return tokens, nil
	}
	// As in Google's clients, an emulator is not offered the machine's identity.
	if vars.Get("STORAGE_EMULATOR_HOST") == "" {
		if credentials, err := google.FindDefaultCredentials(ctx, scope); err == nil {
			return credentials.TokenSource, nil
		}
	}
	return nil, nil
}

func tokensFromFile(ctx context.Context, file, scope string) (oauth2.TokenSource, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	data = usertext.Decode(data)
	var key struct{ Type google.CredentialsType }
	if json.Unmarshal(data, &key) != nil || key.Type == "" {
		return nil, errors.New("it is not a JSON key as Google issues it; check that it is not encoded twice")
	}
	if key.Type != google.ServiceAccount {
		// Federation and impersonation trade tokens at services that need this one.
		scope = "https://www.googleapis.com/auth/cloud-platform"
	}
	credentials, err := google.CredentialsFromJSONWithType(ctx, data, key.Type, scope)
	if err != nil {
		return nil, err
	}
	return credentials.TokenSource, nil
}

func tokenError(err error) error {
	if _, ok := errors.AsType[*url.Error](err); ok {
		return remote.NetworkError(err)
	}
	kind := fault.Unavailable // The library does not always say whether it got an answer.
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.Response.StatusCode/100 == 4 {
		kind = fault.Denied
	}
	return fault.New(kind, "cannot get a token for the Google credentials: %w", err)
}
