// Package oci reads a model from an OCI registry: a ModelPack or ORAS artifact, or an image's /models.
package oci

import (
	"cmp"
	"context"
	_ "crypto/sha256" // go-digest knows only the algorithms that are linked.
	"encoding/json"
	"slices"
	"strings"

	"github.com/distribution/reference"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/source"
)

// maxIndexDepth bounds indexes that name further indexes.
const maxIndexDepth = 4

// An Address is a manifest in a registry. It has a tag or a digest.
type Address struct{ registry, repository, tag, digest string }

// Parse reads what follows oci+fetch://, as a container runtime reads the name of an image.
func Parse(text string) (Address, error) {
	named, err := reference.ParseDockerRef(strings.TrimRight(text, "/"))
	if err != nil { // Its text could repeat a password.
		return Address{}, fault.New(fault.Invalid,
			"the URI must be oci+fetch://REGISTRY/REPOSITORY with a lower-case repository, and may go on with :TAG or @sha256:DIGEST")
	}
	at := Address{registry: strings.ToLower(reference.Domain(named)), repository: reference.Path(named)}
	if digested, ok := named.(reference.Digested); ok {
		at.digest = digested.Digest().String()
	} else if tagged, ok := named.(reference.Tagged); ok {
		at.tag = tagged.Tag()
	}
	return at, nil
}

// A document is a manifest or an index.
type document struct {
	ocispec.Manifest
	Manifests []ocispec.Descriptor `json:"manifests"`
	digest    string
}

// List returns the layers of the manifest at the address. The revision is that manifest's digest.
func List(ctx context.Context, cfg *source.Config, at Address) (source.Listing, error) {
	repo, err := openRepository(cfg, at)
	if err != nil {
		return source.Listing{}, err
	}
	doc, err := repo.manifest(ctx, cmp.Or(at.digest, cfg.Revision, at.tag))
	if err != nil {
		return source.Listing{}, err
	}
	revision := doc.digest
	for depth := 0; len(doc.Manifests) > 0; depth++ {
		if depth == maxIndexDepth {
			return source.Listing{}, fault.New(fault.Unsafe, "its indexes are nested more than %d deep", maxIndexDepth)
		}
		if doc, err = repo.manifest(ctx, choose(doc.Manifests).Digest.String()); err != nil {
			return source.Listing{}, err
		}
	}
	listing, err := listLayers(doc.Manifest, repo.blob, cfg.Notice)
	listing.Revision = revision
	return listing, err
}

// choose does not go by this machine's platform, since replicas on different nodes must get the same files.
func choose(manifests []ocispec.Descriptor) ocispec.Descriptor {
	rank := func(d ocispec.Descriptor) int {
		switch p := d.Platform; {
		case p != nil && p.OS == "linux" && p.Architecture == "amd64":
			return 0
		case p != nil && p.OS == "unknown": // This is how BuildKit attaches an attestation.
			return 2
		}
		return 1
	}
	return slices.MinFunc(manifests, func(a, b ocispec.Descriptor) int { return rank(a) - rank(b) })
}

func parseDocument(data []byte, digest string) (document, error) {
	doc := document{digest: digest}
	if json.Unmarshal(data, &doc) != nil || doc.SchemaVersion != 2 {
		return doc, fault.New(fault.Invalid, "it is neither an OCI manifest nor one of Docker's schema 2; push it again with a current tool")
	}
	for _, d := range slices.Concat(doc.Manifests, doc.Layers) {
		if d.Digest.Validate() != nil || d.Digest.Algorithm() != "sha256" || d.Size < 0 {
			return doc, fault.New(fault.Unsafe, "its manifest names %.80q with %d bytes, and only a SHA-256 digest with a size can be verified", d.Digest, d.Size)
		}
	}
	return doc, nil
}
