package storage

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"strings"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/source/azure"
	"github.com/berth-serving/berth/internal/storage/source/gcs"
	"github.com/berth-serving/berth/internal/storage/source/git"
	"github.com/berth-serving/berth/internal/storage/source/hdfs"
	"github.com/berth-serving/berth/internal/storage/source/huggingface"
	"github.com/berth-serving/berth/internal/storage/source/modelscope"
	"github.com/berth-serving/berth/internal/storage/source/oci"
	"github.com/berth-serving/berth/internal/storage/source/s3"
	"github.com/berth-serving/berth/internal/storage/source/web"
)

const (
	maxURI = 16 << 10
	// maxShownURI leaves room for the reason in a termination message.
	maxShownURI = 1 << 10
)

var (
	bucketName = regexp.MustCompile(`^\w[\w.:-]*$`)
	// devOpsRepository is how Azure DevOps names a repository, to which ".git" cannot be added.
	devOpsRepository = regexp.MustCompile(`/_git/[^/]+/*$`)
	modelScopeModel  = regexp.MustCompile(`^(\w[\w.-]*/\w[\w.-]*)(?::(\S*))?$`)
)

// store names a kind of source.
type store string

const (
	storeLocal      store = "local"
	storeS3         store = "s3"
	storeGCS        store = "gs"
	storeAzure      store = "azure"
	storeHub        store = "hf"
	storeModelScope store = "modelscope"
	storeHDFS       store = "hdfs"
	storeGit        store = "git"
	storeOCI        store = "oci"
	storeWeb        store = "web"
)

type lister func(context.Context, *source.Config) (source.Listing, error)

// address is a parsed source URI.
type address struct {
	store store
	// path is set for a local source, and list for any other.
	path string
	list lister
}

// Redact returns a source URI without its credentials and query string.
func Redact(uri string) string {
	uri = strings.TrimSpace(uri)
	if scheme, rest, ok := strings.Cut(uri, "://"); ok {
		if _, err := url.Parse(uri); err != nil {
			// A password pasted without escaping may hold the characters that end a host.
			rest, _, _ = strings.Cut(rest, "=")
			rest = rest[strings.LastIndexByte(rest, '@')+1:]
		}
		rest, _, _ = strings.Cut(rest, "?")
		uri = scheme + "://" + rest
	}
	uri = fault.Redact(uri)
	return uri[:min(len(uri), maxShownURI)]
}

func parseURI(uri string) (address, error) {
	uri = strings.TrimSpace(uri)
	if uri == "" || len(uri) > maxURI {
		return address{}, fault.New(fault.Invalid, "the source must be a URI of 1 to %d bytes", maxURI)
	}
	scheme, rest, ok := strings.Cut(uri, "://")
	if !ok {
		return address{store: storeLocal, path: uri}, nil
	}
	// Only web addresses are URLs. In the others "%", "?" and "#" are part of a name.
	switch scheme = strings.ToLower(scheme); scheme {
	case "file":
		return address{store: storeLocal, path: cmp.Or(rest, ".")}, nil
	case "s3":
		return parseBucket(storeS3, rest, s3.List)
	case "gs":
		return parseBucket(storeGCS, rest, gcs.List)
	case "hf":
		return parseHub(rest)
	case "modelscope":
		return parseModelScope(rest)
	case origin.FetchScheme:
		return parseArtifact(rest)
	case "hdfs", "webhdfs":
		return address{store: storeHDFS, list: func(ctx context.Context, cfg *source.Config) (source.Listing, error) {
			return hdfs.List(ctx, cfg, rest)
		}}, nil
	case "http", "https":
		return parseURL(uri)
	case "pvc", "oci":
		return address{}, fault.New(fault.Invalid, "a %s:// source is mounted into the pod and cannot be downloaded", scheme)
	default:
		return address{}, fault.New(fault.Invalid, "the scheme is not one of s3, gs, hf, modelscope, oci+fetch, hdfs, webhdfs, https, http and file")
	}
}

func parseBucket(store store, rest string,
	list func(ctx context.Context, cfg *source.Config, bucket, key string) (source.Listing, error),
) (address, error) {
	bucket, key, _ := strings.Cut(rest, "/")
	if !bucketName.MatchString(bucket) {
		return address{}, fault.New(fault.Invalid, "the URI must start with a bucket's name, as in %s://bucket/path", store)
	}
	return address{store: store, list: func(ctx context.Context, cfg *source.Config) (source.Listing, error) {
		return list(ctx, cfg, bucket, strings.TrimLeft(key, "/"))
	}}, nil
}

func parseHub(rest string) (address, error) {
	at, err := huggingface.Parse(rest)
	if err != nil {
		return address{}, err
	}
	return address{store: storeHub, list: func(ctx context.Context, cfg *source.Config) (source.Listing, error) {
		return huggingface.List(ctx, cfg, at)
	}}, nil
}

func parseArtifact(rest string) (address, error) {
	at, err := oci.Parse(rest)
	if err != nil {
		return address{}, err
	}
	return address{store: storeOCI, list: func(ctx context.Context, cfg *source.Config) (source.Listing, error) {
		return oci.List(ctx, cfg, at)
	}}, nil
}

func parseModelScope(rest string) (address, error) {
	m := modelScopeModel.FindStringSubmatch(strings.TrimRight(rest, "/"))
	if m == nil {
		return address{}, fault.New(fault.Invalid,
			"the URI must be modelscope://OWNER/NAME or modelscope://OWNER/NAME:REVISION; choose files with STORAGE_ALLOW_PATTERNS")
	}
	return address{store: storeModelScope, list: func(ctx context.Context, cfg *source.Config) (source.Listing, error) {
		return modelscope.List(ctx, cfg, m[1], m[2])
	}}, nil
}

func parseURL(uri string) (address, error) {
	u, err := url.Parse(uri)
	if err != nil || u.Hostname() == "" {
		// The parser's own error quotes the URL.
		return address{}, fault.New(fault.Invalid, "it is not a valid URL; check the host, and write %% as %%25")
	}
	u.Host = strings.ToLower(u.Host)
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	at := func(store store, list func(context.Context, *source.Config, *url.URL) (source.Listing, error)) (address, error) {
		return address{store: store, list: func(ctx context.Context, cfg *source.Config) (source.Listing, error) {
			return list(ctx, cfg, u)
		}}, nil
	}
	switch {
	case azure.Serves(u.Hostname()):
		return at(storeAzure, azure.List)
	case devOpsRepository.MatchString(u.Path) && (u.Query().Has("version") || u.Query().Has("path")):
		return address{}, fault.New(fault.Invalid, "only a repository's whole default branch can be fetched; remove version and path from the URL")
	case devOpsRepository.MatchString(u.Path), strings.HasSuffix(strings.TrimRight(u.Path, "/"), ".git"):
		return at(storeGit, git.List)
	case u.Path == "" || strings.HasSuffix(u.Path, "/"):
		return address{}, fault.New(fault.Invalid, "the URL must end in the name of a file")
	default:
		return at(storeWeb, web.List)
	}
}
