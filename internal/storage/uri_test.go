package storage

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/testing/property"
)

var stores = map[string]store{
	"s3://b":                                     storeS3,
	"S3://b/100%/a?b#c":                          storeS3,
	"gs://a.b_c/m/":                              storeGCS,
	"hf://org/name.v2:refs/pr/1":                 storeHub,
	"hf://org/name/q4/a.gguf:v1":                 storeHub,
	"modelscope://org/name:v1":                   storeModelScope,
	"webhdfs://m":                                storeHDFS,
	"https://a.blob.core.windows.net/c?sig=x":    storeAzure,
	"https://A.z7.file.storage.azure.net/s/m":    storeAzure,
	"https://a.blob.core.windows.net.example/c":  storeWeb,
	"https://example.com/org/model.git":          storeGit,
	"https://raw.githubusercontent.com/o/r/m.pt": storeWeb,
	"https://example.com/m.pt?from=x.git":        storeWeb,
	"https://dev.azure.com/org/p/_git/model":     storeGit,
	"https://example.com/_git/model/file.pt":     storeWeb,
	"file://relative":                            storeLocal,
	"/mnt/pvc/m":                                 storeLocal,
}

func TestParseURI(t *testing.T) {
	for uri, want := range stores {
		got, err := parseURI(uri)
		require.NoError(t, err, uri)
		assert.Equal(t, want, got.store, uri)
	}
	for uri, phrase := range map[string]string{
		" ":                                  "must be a URI",
		"s3://" + strings.Repeat("b", 1<<20): "must be a URI",
		"s3:///m":                            "bucket's name",
		"s3://b@host/m":                      "bucket's name",
		"hf://gpt2":                          "hf://OWNER/NAME",
		"hf://org/name/../other":             "hf://OWNER/NAME",
		"hf://org/name@v1":                   "hf://OWNER/NAME",
		"modelscope://org/name/subfolder":    "STORAGE_ALLOW_PATTERNS",
		"hf://../name":                       "hf://OWNER/NAME",
		"https://example.com/dir/":           "name of a file",
		"https://example.com/100%":           "write % as %25",
		"https://dev.azure.com/o/p/_git/m?version=GBdev": "default branch",
		"pvc://claim":         "mounted into the pod",
		"ftp://example.com/m": "scheme is not one of",
	} {
		_, err := parseURI(uri)
		assert.ErrorContains(t, err, phrase)
	}
}

func TestRedactKeepsOnlyTheLocation(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		u := url.URL{Scheme: "https", Host: "example.com", Path: "/" + rapid.StringMatching(`[a-z/@.]{0,9}`).Draw(t, "path")}
		want := u.String()
		u.User = url.UserPassword(rapid.String().Draw(t, "user"), rapid.String().Draw(t, "password"))
		u.RawQuery = url.Values{"sig": {rapid.String().Draw(t, "signature")}}.Encode()
		assert.Equal(t, want, Redact(u.String()))
	})
	for _, password := range []string{"a/b", "a?b", "a b", "a@b", "a#b", "%"} { // pasted without escaping
		assert.Equal(t, "https://example.com/m.git", Redact("https://user:"+password+"@example.com/m.git"), password)
	}
}

func FuzzParseURI(f *testing.F) {
	for uri := range stores {
		f.Add(uri)
	}
	f.Fuzz(func(t *testing.T, uri string) {
		if address, err := parseURI(uri); err != nil {
			require.Equal(t, fault.Invalid, fault.KindOf(err))
		} else {
			require.NotEqual(t, address.list == nil, address.path == "")
		}
		require.NotContains(t, Redact(uri), "\n")
		require.Equal(t, sourceID(uri), sourceID(" "+uri+"\r\n"))
		if u, err := url.Parse("https://" + uri); err == nil && u.User == nil && u.Host != "" && !strings.Contains(strings.ToUpper(uri), "CANARY") {
			require.NotContains(t, Redact("https://ann:CANARY@"+uri), "CANARY")
		}
		if !strings.Contains(strings.ToUpper(uri), "CANARY") {
			require.NotContains(t, Redact("https://"+uri+"?sig=CANARY"), "CANARY")
		}
	})
}
