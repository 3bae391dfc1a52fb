package azure

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	blobsas "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azfile/file"
	filesas "github.com/Azure/azure-sdk-for-go/sdk/storage/azfile/sas"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
)

// sasMargin is how long before and after now a signature holds, for clocks that differ.
const sasMargin = 15 * time.Minute

var entraReason = regexp.MustCompile(`AADSTS\d+[^."\\\n]*`)

// An authorizer adds credentials to a request's header or query.
type authorizer func(ctx context.Context, header http.Header, query url.Values) error

// findAuthorizer returns nil if the request needs nothing added.
func (c *client) findAuthorizer(vars env.Vars) (authorizer, error) {
	token, key := vars.Get("AZURE_ACCESS_TOKEN"), vars.Get("AZURE_STORAGE_ACCESS_KEY")
	switch {
	case c.query.Has("sig"):
		return nil, nil
	case !c.files && token != "":
		return func(_ context.Context, header http.Header, _ url.Values) error {
			header.Set("Authorization", "Bearer "+token)
			return nil
		}, nil
	case !c.files && vars.Get("AZ_CLIENT_ID", "AZURE_CLIENT_ID") != "":
		return c.identity(vars)
	case key != "":
		return c.sharedKey(key), nil
	default:
		return nil, nil
	}
}

func (c *client) identity(vars env.Vars) (authorizer, error) {
	credential, err := c.newCredential(vars)
	if err != nil {
		return nil, fault.New(fault.Invalid, "cannot use AZURE_CLIENT_ID and AZURE_TENANT_ID: %w", err)
	}
	options := policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}}
	return func(ctx context.Context, header http.Header, _ url.Values) error {
		token, err := credential.GetToken(ctx, options) // cached until it nears its end
		if _, ok := errors.AsType[*url.Error](err); ok {
			return remote.NetworkError(err)
		} else if err != nil {
			return fault.New(fault.Denied, "cannot get a token from Microsoft Entra ID: %s", shortReason(err))
		}
		header.Set("Authorization", "Bearer "+token.Token)
		return nil
	}, nil
}

// shortReason picks the reason out of the SDK's page of diagnostics.
func shortReason(err error) string {
	first, _, _ := strings.Cut(err.Error(), "\n")
	return cmp.Or(entraReason.FindString(err.Error()), first)
}

func (c *client) newCredential(vars env.Vars) (azcore.TokenCredential, error) {
	authority, tenant := vars.Get("AZURE_AUTHORITY_HOST"), vars.Get("AZ_TENANT_ID", "AZURE_TENANT_ID")
	options := azcore.ClientOptions{Transport: c.http, Cloud: cloud.Configuration{ActiveDirectoryAuthorityHost: authority}}
	// Discovery asks the public cloud about the authority, which a private one cannot reach.
	private := authority != ""
	if secret := vars.Get("AZ_CLIENT_SECRET", "AZURE_CLIENT_SECRET"); secret != "" {
		return azidentity.NewClientSecretCredential(tenant, vars.Get("AZ_CLIENT_ID", "AZURE_CLIENT_ID"), secret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: private})
	}
	return azidentity.NewDefaultAzureCredential(
		&azidentity.DefaultAzureCredentialOptions{ClientOptions: options, TenantID: tenant, DisableInstanceDiscovery: private})
}

// sharedKey gives each request a fresh, narrow SAS. That is the one way in
// which the SDK signs with an account key outside its own clients.
func (c *client) sharedKey(key string) authorizer {
	sign := c.signForContainer
	if c.files {
		sign = c.signForShare
	}
	return func(_ context.Context, _ http.Header, query url.Values) error {
		now := time.Now().UTC()
		encoded, err := sign(key, now.Add(-sasMargin), now.Add(sasMargin))
		if err != nil {
			return fault.New(fault.Invalid, "AZURE_STORAGE_ACCESS_KEY is not an account key in base64: %w", err)
		}
		sas, err := url.ParseQuery(encoded)
		maps.Copy(query, sas)
		return err
	}
}

func (c *client) signForContainer(key string, start, expiry time.Time) (string, error) {
	credential, err := blob.NewSharedKeyCredential(c.account, key)
	if err != nil {
		return "", err
	}
	permissions := "rl"
	if c.writes {
		permissions = "cw"
	}
	sas, err := blobsas.BlobSignatureValues{
		Version: apiVersion, ContainerName: c.container, Permissions: permissions, StartTime: start, ExpiryTime: expiry,
	}.SignWithSharedKey(credential)
	return sas.Encode(), err
}

func (c *client) signForShare(key string, start, expiry time.Time) (string, error) {
	credential, err := file.NewSharedKeyCredential(c.account, key)
	if err != nil {
		return "", err
	}
	sas, err := filesas.SignatureValues{
		Version: apiVersion, ShareName: c.container, Permissions: "rl", StartTime: start, ExpiryTime: expiry,
	}.SignWithSharedKey(credential)
	return sas.Encode(), err
}
