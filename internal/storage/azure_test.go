package storage

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

// Every test sends these to a server of its own with AZURE_SERVICE_URL.
const (
	blobURL  = "https://acct.blob.core.windows.net/box"
	shareURL = "https://acct.z12.file.storage.azure.net/box"
)

var accountKey = base64.StdEncoding.EncodeToString([]byte("the account key"))

// fakeAzure serves "box" as a container and as a share.
func fakeAzure(objects files) http.HandlerFunc {
	sum := func(name string) string {
		digest := md5.Sum([]byte(objects[name]))
		return base64.StdEncoding.EncodeToString(digest[:])
	}
	return func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/box"), "/")
		switch content, exists := objects[name]; {
		case r.FormValue("restype") == "container":
			page, next := pageOf(objects.Names(), r.FormValue("prefix"), r.FormValue("marker"))
			fmt.Fprint(w, "<EnumerationResults><Blobs>")
			for _, name := range page {
				fmt.Fprintf(w, `<Blob><Name Encoded="true">%s</Name><Properties><Etag>%s</Etag><Content-MD5>%[2]s</Content-MD5>
					<Content-Length>%d</Content-Length></Properties><Metadata><hdi_isfolder>%t</hdi_isfolder></Metadata></Blob>`,
					strings.ReplaceAll(url.PathEscape(name), "&", "%26"), sum(name), len(objects[name]), strings.HasSuffix(name, "folder"))
			}
			fmt.Fprintf(w, "</Blobs><NextMarker>%s</NextMarker></EnumerationResults>", next)
		case r.FormValue("restype") == "directory":
			page, next := pageOf(children(objects, name), "", r.FormValue("marker"))
			fmt.Fprint(w, "<EnumerationResults><Entries>")
			for _, child := range page {
				kind := "File"
				if strings.HasSuffix(child, "/") {
					kind = "Directory"
				}
				fmt.Fprintf(w, "<%s><Name><![CDATA[%s]]></Name></%[1]s>", kind, strings.TrimSuffix(child, "/"))
			}
			fmt.Fprintf(w, "</Entries><NextMarker>%s</NextMarker></EnumerationResults>", next)
		case exists:
			w.Header().Set("Content-MD5", sum(name))
			sendFile(w, r, sum(name), content)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}
}

// children lists one level of dir. A directory ends in a slash.
func children(objects files, dir string) (names []string) {
	for _, name := range objects.Names() {
		if rest, ok := strings.CutPrefix(name, strings.TrimPrefix(dir+"/", "/")); ok {
			names = append(names, strings.SplitAfter(rest, "/")[0])
		}
	}
	return slices.Compact(names)
}

// requireSAS checks a service SAS as "Create a service SAS" describes it.
func requireSAS(service string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		q := r.URL.Query()
		fields := []string{q.Get("sp"), q.Get("st"), q.Get("se"), "/" + service + "/acct/box", "", "", q.Get("spr"), q.Get("sv")}
		if service == "blob" {
			fields = append(fields, q.Get("sr"), "", "")
		}
		mac := hmac.New(sha256.New, []byte("the account key"))
		mac.Write([]byte(strings.Join(append(fields, "", "", "", "", ""), "\n")))
		if q.Get("sig") != base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			w.Header().Set("X-Ms-Error-Code", "AuthenticationFailed")
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next(w, r)
	}
}

func checkBlobs(t *testing.T, endpoint string) {
	anonymous := env.Vars{"AZURE_SERVICE_URL": endpoint}
	vars := with(anonymous, env.Vars{"AZURE_STORAGE_ACCESS_KEY": accountKey + "\n", "AZURE_MAX_CHUNK_CONCURRENCY": "2"})
	assert.Equal(t, len(model), requireDownload(t, vars, blobURL+"/m", model).Verified)
	assert.Equal(t, 1, requireDownload(t, vars, blobURL+"/m/weights.bin", files{"weights.bin": weights}).Verified)
	requireFailure(t, vars, blobURL+"/m-", fault.NotFound, "no such key")
	requireFailure(t, anonymous, blobURL+"/m", fault.Denied, "no Azure credentials were given")
	requireFailure(t, with(vars, env.Vars{"AZURE_STORAGE_ACCESS_KEY": "d3Jvbmc="}), blobURL+"/m", fault.Denied, "access denied")
	requireFailure(t, with(vars, env.Vars{"AZURE_STORAGE_ACCESS_KEY": "!"}), blobURL+"/m", fault.Invalid, "not an account key")

	token, err := sas.BlobSignatureValues{
		Version: "2021-12-02", ContainerName: "box", Permissions: "rl", ExpiryTime: time.Now().UTC().Add(time.Hour),
	}.SignWithSharedKey(sharedKey(t))
	require.NoError(t, err)
	requireDownload(t, anonymous, blobURL+"/m/?"+token.Encode(), model)
	assert.NotContains(t, requireFailure(t, anonymous, blobURL+"/x?"+token.Encode(), fault.NotFound, "/box/x: "), "sig")
}

func sharedKey(t *testing.T) *blob.SharedKeyCredential {
	credential, err := blob.NewSharedKeyCredential("acct", accountKey)
	require.NoError(t, err)
	return credential
}

func TestAzureBlobs(t *testing.T) {
	checkBlobs(t, serve(t, requireSAS("blob", fakeAzure(with(bucketContent, files{"m": "", "m/empty-folder": ""})))).URL)
}

func TestAzureBlobsOnAzurite(t *testing.T) {
	if _, err := exec.LookPath("azurite-blob"); err != nil {
		t.Skip("azurite-blob is not on the PATH")
	}
	port := storagetest.FreePorts(t, 1)[0]
	cmd := exec.Command("azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port, "--inMemoryPersistence", "--disableTelemetry")
	cmd.Env = append(os.Environ(), "AZURITE_ACCOUNTS=acct:"+accountKey)
	storagetest.Serve(t, cmd, port)
	token, err := sas.AccountSignatureValues{
		Version: "2021-12-02", Permissions: "wc", ResourceTypes: "co", ExpiryTime: time.Now().UTC().Add(time.Hour),
	}.SignWithSharedKey(sharedKey(t))
	require.NoError(t, err)
	endpoint := "http://127.0.0.1:" + port + "/acct"
	put := func(path, content string) {
		req, err := http.NewRequest(http.MethodPut, endpoint+path+token.Encode(), strings.NewReader(content))
		require.NoError(t, err)
		req.Header.Set("X-Ms-Blob-Type", "BlockBlob")
		send(t, req)
	}
	put("/box?restype=container&", "")
	for name, content := range bucketContent {
		put("/box/"+url.PathEscape(name)+"?", content)
	}
	checkBlobs(t, endpoint)

	vars := env.Vars{"AZURE_SERVICE_URL": endpoint, "AZURE_STORAGE_ACCESS_KEY": accountKey}
	client, err := NewClient(vars)
	require.NoError(t, err)
	folder, err := client.OpenFolder(t.Context(), "abfs://box@acct.dfs.core.windows.net/logs")
	require.NoError(t, err)
	require.NoError(t, folder.Put(t.Context(), "b c.json", []byte("{}")))
	requireDownload(t, vars, blobURL+"/logs", files{"b c.json": "{}"})
}

func TestAzureFiles(t *testing.T) {
	deep := with(under("m/", model), files{"m/1/2/3/4/5/6/7": "deep"})
	server := serve(t, requireSAS("file", fakeAzure(with(deep, files{"m-old/stale.bin": "stale"}))))
	vars := env.Vars{"AZURE_SERVICE_URL": server.URL, "AZURE_STORAGE_ACCESS_KEY": accountKey}
	assert.Equal(t, len(deep), requireDownload(t, vars, shareURL+"/m", deep).Verified)
	requireDownload(t, with(vars, env.Vars{"STORAGE_ALLOW_PATTERNS": "m/*.json"}), shareURL, files{"m/config.json": "{}"})
	requireDownload(t, vars, shareURL+"/m/config.json", files{"config.json": "{}"})
}

func TestAzureTokens(t *testing.T) {
	var grants atomic.Int32
	server, trust := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		switch tenant := "https://" + r.Host + "/tenant"; {
		case strings.HasSuffix(r.URL.Path, "/openid-configuration"):
			fmt.Fprintf(w, `{"issuer": "%s/v2.0", "token_endpoint": "%[1]s/token", "authorization_endpoint": "%[1]s/authorize"}`, tenant)
		case r.URL.Path == "/tenant/token" && (r.FormValue("client_secret") == "client-secret" || r.FormValue("client_assertion") == "pod-token"):
			grants.Add(1)
			fmt.Fprint(w, `{"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}`)
		case r.Header.Get("Authorization") == "Bearer granted":
			fakeAzure(model)(w, r)
		default:
			http.Error(w, `{"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret"}`, http.StatusUnauthorized)
		}
	})
	vars := with(trust, env.Vars{"AZURE_SERVICE_URL": server.URL})
	requireDownload(t, with(vars, env.Vars{"AZURE_ACCESS_TOKEN": "granted\n"}), blobURL, model)

	vars = with(vars, env.Vars{"AZURE_AUTHORITY_HOST": server.URL, "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "id", "AZURE_CLIENT_SECRET": "stale"})
	message := requireFailure(t, vars, blobURL, fault.Denied, "AADSTS7000215")
	assert.Less(t, len(message), 300, message)
	requireDownload(t, with(vars, env.Vars{"AZ_CLIENT_SECRET": "client-secret"}), blobURL, model)
	assert.EqualValues(t, 1, grants.Load())

	t.Setenv("AZURE_TOKEN_CREDENTIALS", "WorkloadIdentityCredential") // and never the instance's metadata service
	t.Setenv("AZURE_CLIENT_ID", "id")
	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", storagetest.Write(t, files{"token": "pod-token"})+"/token")
	requireDownload(t, with(vars, env.Vars{"AZURE_CLIENT_SECRET": ""}), blobURL, model)
}

func TestAzureMD5MayBeOutOfDate(t *testing.T) {
	var content atomic.Value
	var reads atomic.Int32
	stale := md5.Sum([]byte("old"))
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			reads.Add(1)
		}
		w.Header().Set("Content-MD5", base64.StdEncoding.EncodeToString(stale[:]))
		sendFile(w, r, content.Load().(string), content.Load().(string))
	})
	client, req := newClient(t, env.Vars{"AZURE_SERVICE_URL": server.URL}), Request{Source: blobURL + "/f", Dest: t.TempDir()}
	content.Store("old")
	for range 2 {
		_, err := client.Download(t.Context(), req)
		require.NoError(t, err)
	}
	assert.EqualValues(t, 1, reads.Load(), "the same ETag and the MD5 together spare a download")

	content.Store("new")
	_, err := client.Download(t.Context(), req)
	assert.ErrorContains(t, err, "may be out of date")
}
