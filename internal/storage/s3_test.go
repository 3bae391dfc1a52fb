package storage

import (
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
	"github.com/berth-serving/berth/internal/testing/tool"
)

const seaweedIdentities = `{"identities": [
	{"name": "admin", "actions": ["Admin"], "credentials": [{"accessKey": "admin", "secretKey": "admin-secret"}]},
	{"name": "reader", "actions": ["Read"], "credentials": [{"accessKey": "reader", "secretKey": "reader-secret"}]},
	{"name": "anonymous", "actions": ["Read:public", "List:public"]}]}`

// startSeaweedFS returns the endpoint of a server with these buckets.
func startSeaweedFS(t *testing.T, buckets map[string]files) string {
	weed := filepath.Join(tool.Conda(t, "seaweedfs", "seaweedfs=4.18"), "bin", "weed")
	dir := storagetest.Write(t, files{"identities.json": seaweedIdentities})
	cmd := exec.Command(weed, "server", "-dir="+dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=64", "-volume.max=64", "-s3", "-s3.port.iceberg=0", "-s3.config="+dir+"/identities.json")
	ports := storagetest.FreePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		cmd.Args = append(cmd.Args, "-"+part+".port="+ports[i], "-"+part+".port.grpc="+ports[4+i])
	}
	storagetest.Serve(t, cmd, ports[0])
	endpoint := "http://127.0.0.1:" + ports[0]
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	put := func(path, content string) {
		req, err := http.NewRequest(http.MethodPut, endpoint+httpbinding.EscapePath(path, false), strings.NewReader(content))
		require.NoError(t, err)
		req.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
		admin := aws.Credentials{AccessKeyID: "admin", SecretAccessKey: "admin-secret"}
		require.NoError(t, signer.SignHTTP(t.Context(), admin, req, "UNSIGNED-PAYLOAD", "s3", "us-east-1", time.Now()))
		send(t, req)
	}
	for bucket, objects := range buckets {
		put("/"+bucket, "")
		for _, key := range objects.Names() {
			put("/"+bucket+"/"+key, objects[key])
		}
	}
	return endpoint
}

func TestS3OnSeaweedFS(t *testing.T) {
	t.Parallel()
	many := files{}
	for i := range 1010 { // A page holds 1,000.
		many[fmt.Sprintf("%04d", i)] = ""
	}
	endpoint := startSeaweedFS(t, map[string]files{
		"models": with(with(under("m/", model), under("many/", many)), files{
			"m/marker/": "", "m-old/stale.bin": "stale", "packed/model.zip": storagetest.Zip(t, model),
		}),
		"public": {"a": "1", "b/c": "2"},
	})
	vars := env.Vars{"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "admin", "AWS_SECRET_ACCESS_KEY": "admin-secret"}

	t.Run("a folder is exactly the files under it", func(t *testing.T) {
		result := requireDownload(t, vars, "s3://models/m", model)
		assert.Equal(t, len(model), result.Verified)
		assert.Equal(t, result.Revision, requireDownload(t, vars, " s3://models/m/\n", model).Revision)
	})
	t.Run("pages", func(t *testing.T) { requireDownload(t, vars, "s3://models/many", many) })
	t.Run("an empty object", func(t *testing.T) { requireDownload(t, vars, "s3://models/many/0001", files{"0001": ""}) })
	t.Run("a folder with one archive", func(t *testing.T) { requireDownload(t, vars, "s3://models/packed", model) })
	t.Run("one object, without the right to list and whatever the patterns", func(t *testing.T) {
		reader := with(vars, env.Vars{"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "reader-secret", "STORAGE_IGNORE_PATTERNS": "*"})
		requireDownload(t, reader, "s3://models/m/weights.bin", files{"weights.bin": weights})
	})
	t.Run("patterns", func(t *testing.T) {
		requireDownload(t, with(vars, env.Vars{"STORAGE_ALLOW_PATTERNS": "*.json, pkg/", "STORAGE_IGNORE_PATTERNS": `["*.txt"]`}),
			"s3://models/m", files{"config.json": "{}", "pkg/__init__.py": ""})
		requireFailure(t, with(vars, env.Vars{"STORAGE_ALLOW_PATTERNS": "*.onnx"}), "s3://models/m", fault.NotFound, "leave none of its 4 files")
	})
	t.Run("a whole bucket, anonymously", func(t *testing.T) {
		anonymous := env.Vars{"S3_ENDPOINT": strings.TrimPrefix(endpoint, "http://") + "/", "S3_USE_HTTPS": "0", "awsAnonymousCredential": "True"}
		requireDownload(t, anonymous, "s3://public", files{"a": "1", "b/c": "2"})
		requireFailure(t, anonymous, "s3://models/m", fault.Denied, "access denied")
	})
	t.Run("a storage spec", func(t *testing.T) {
		requireDownload(t, env.Vars{
			"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_ACCESS_KEY_ID": "other", "AWS_SESSION_TOKEN": "other",
			"STORAGE_CONFIG":          `{"type": "s3", "endpoint_url": "` + endpoint + `", "access_key_id": "admin\n", "secret_access_key": "old", "anonymous": false}`,
			"STORAGE_OVERRIDE_CONFIG": `{"secret_access_key": "admin-secret\r\n"}`,
		}, "s3://models/m", model)
	})
	t.Run("failures", func(t *testing.T) {
		requireFailure(t, vars, "s3://models/m-", fault.NotFound, "no such key")
		requireFailure(t, vars, "s3://absent/m", fault.NotFound, "no such bucket")
		requireFailure(t, with(vars, env.Vars{"AWS_SECRET_ACCESS_KEY": "wrong"}), "s3://models/m", fault.Denied, "AWS_SECRET_ACCESS_KEY is not")
		requireFailure(t, with(vars, env.Vars{"AWS_ACCESS_KEY_ID": "wrong"}), "s3://models/m", fault.Denied, "does not know this AWS_ACCESS_KEY_ID")
		requireFailure(t, with(vars, env.Vars{"AWS_ENDPOINT_URL": endpoint[len("http://"):]}), "s3://models/m", fault.Invalid, "does not speak HTTPS")
	})
}

// fakeS3 serves the bucket "b", for what SeaweedFS cannot be made to do.
func fakeS3(objects files) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		etag := func(key string) string { return fmt.Sprintf("%x", md5.Sum([]byte(objects[key]))) }
		if key, ok := strings.CutPrefix(r.URL.Path, "/b/"); ok {
			if content, ok := objects[key]; ok {
				sendFile(w, r, etag(key), content)
			} else {
				w.WriteHeader(http.StatusNotFound)
			}
			return
		}
		page, next := pageOf(objects.Names(), r.FormValue("prefix"), r.FormValue("continuation-token"))
		fmt.Fprintf(w, "<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>%t</IsTruncated>", next != "")
		for _, key := range page {
			fmt.Fprintf(w, "<Contents><Key>%s</Key><ETag>&quot;%s&quot;</ETag><Size>%d</Size></Contents>", url.QueryEscape(key), etag(key), len(objects[key]))
		}
		fmt.Fprintf(w, "<NextContinuationToken>%s</NextContinuationToken></ListBucketResult>", next)
	}
}

func s3At(endpoint string) env.Vars {
	return env.Vars{"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
}

func TestS3StoredChecksums(t *testing.T) {
	// These are the published check values of each algorithm.
	const content = "123456789"
	for header, digest := range map[string]string{
		"Crc32":     "cbf43926",
		"Crc32c":    "e3069283",
		"Crc64nvme": "ae8b14860a799888",
		"Sha1":      "f7c3bc1d808e04732adf679965ccc34ca7ae3441",
		"Sha256":    "15e2b0d3c33891ebb0f1ef609ec419420c20e320ce94c65fbc8c3312448eb225",
	} {
		t.Run(header, func(t *testing.T) {
			var raw []byte
			_, err := fmt.Sscanf(digest, "%x", &raw)
			require.NoError(t, err)
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("X-Amz-Checksum-Mode") == "ENABLED" {
					w.Header().Set("X-Amz-Checksum-"+header, base64.StdEncoding.EncodeToString(raw))
				}
				fakeS3(files{"good/f": content, "bad/f": weights})(w, r)
			})
			assert.Equal(t, 1, requireDownload(t, s3At(server.URL), "s3://b/good", files{"f": content}).Verified)
			requireFailure(t, s3At(server.URL), "s3://b/bad", fault.Mismatch, "f: checksum mismatch")
		})
	}
}

func TestS3ETagThatIsNoMD5(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		etag := strings.Repeat("0", 32)
		switch r.URL.Path {
		case "/b/kms":
			w.Header().Set("X-Amz-Server-Side-Encryption", "aws:kms")
		case "/b/multipart":
			etag += "-3"
			w.Header().Set("X-Amz-Checksum-Crc32", "AAAAAA==-3")
		}
		sendFile(w, r, etag, weights)
	})
	vars := s3At(server.URL)
	assert.Zero(t, requireDownload(t, vars, "s3://b/kms", files{"kms": weights}).Verified)
	assert.Zero(t, requireDownload(t, vars, "s3://b/multipart", files{"multipart": weights}).Verified)
	assert.Zero(t, requireDownload(t, vars, "s3://b/plain", files{"plain": weights}).Verified, "as lakeFS gives it")
	requireDownload(t, with(vars, env.Vars{"STORAGE_VERIFY_CHECKSUMS": "false"}), "s3://b/plain", files{"plain": weights})
}

func TestS3ReadsThatNeverAgreeAreRefused(t *testing.T) {
	var reads atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		sendFile(w, r, strings.Repeat("0", 32), fmt.Sprint(reads.Add(1)))
	})
	requireFailure(t, s3At(server.URL), "s3://b/f", fault.Mismatch, string(checksum.MD5))
}

func TestS3FindsTheRegion(t *testing.T) {
	var misdirected atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/eu-west-3/s3/") {
			misdirected.Add(1)
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-3")
			w.WriteHeader(http.StatusMovedPermanently) // S3 sends no Location with it.
			return
		}
		fakeS3(under("m/", model))(w, r)
	})
	requireDownload(t, s3At(server.URL), "s3://b/m", model)
	assert.EqualValues(t, 1, misdirected.Load())
}

func TestS3ObjectReplacedMidway(t *testing.T) {
	newer := with(model, files{"weights.bin": storagetest.Random("newer", len(weights))})
	var ranges atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "" {
			ranges.Add(1)
		}
		if ranges.Load() > 2 {
			fakeS3(newer)(w, r)
		} else {
			fakeS3(model)(w, r)
		}
	})
	requireDownload(t, with(s3At(server.URL), env.Vars{"STORAGE_VERIFY_CHECKSUMS": "false"}), "s3://b", newer)
}

func TestS3DefaultChain(t *testing.T) {
	server, trust := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("WebIdentityToken") == "pod-token":
			fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
				<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>session</SessionToken>
				<Expiration>2999-01-01T00:00:00Z</Expiration>
				</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
		case strings.Contains(r.Header.Get("Authorization"), "Credential=ROLE/") && r.Header.Get("X-Amz-Security-Token") == "session":
			fakeS3(model)(w, r)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	})
	dir := storagetest.Write(t, files{"token": "pod-token"})
	for _, name := range []string{
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
	} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_CONFIG_FILE", dir+"/absent")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", dir+"/absent")
	t.Setenv("AWS_ENDPOINT_URL_STS", server.URL)
	vars := with(trust, env.Vars{"AWS_ENDPOINT_URL": server.URL})
	requireFailure(t, vars, "s3://b", fault.Denied, "no S3 credentials were found")

	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/models")
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", dir+"/token")
	requireDownload(t, vars, "s3://b", model)
}

func TestUnsafeObjectNames(t *testing.T) {
	for phrase, objects := range map[string]files{
		"leaves the destination":   {"m/../../escape": "x"},
		"both a file and a folder": {"m/a": "x", "m/a/b": "y"},
		"would both be stored as":  {"m/a/b": "x", "m/a//b": "y"},
		"is not allowed":           {"m/.berth-partial-0/journal": "x"},
		"too long":                 {"m/" + strings.Repeat("n", 256): "x"},
	} {
		requireFailure(t, s3At(serve(t, fakeS3(objects)).URL), "s3://b/m", fault.Unsafe, phrase)
	}
	markers := files{"m": "", "m/a": "", "m/a/b": "y", "m/c_$folder$": ""}
	requireDownload(t, s3At(serve(t, fakeS3(markers)).URL), "s3://b/m", files{"a/b": "y"})
}

func TestBrokenListings(t *testing.T) {
	const truncated = "<ListBucketResult><IsTruncated>true</IsTruncated>"
	sized := func(size int64) string {
		return fmt.Sprintf("<ListBucketResult><Contents><Key>f</Key><Size>%d</Size></Contents></ListBucketResult>", size)
	}
	for _, c := range []struct {
		body   string
		kind   fault.Kind
		phrase string
	}{
		{truncated + "<NextContinuationToken>a</NextContinuationToken></ListBucketResult>", fault.Unknown, "round in a circle"},
		{truncated + "</ListBucketResult>", fault.Unknown, "cut its listing short"},
		{"<html>the store's console</html>", fault.Invalid, "check the endpoint"},
		{sized(1 << 62), fault.Unsafe, "more than 64.0 TiB"},
		{sized(60 << 40), fault.DiskFull, "the disk is full: 60.0 TiB more is needed"},
	} {
		server := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, c.body) })
		requireFailure(t, s3At(server.URL), "s3://b", c.kind, c.phrase)
	}
}
