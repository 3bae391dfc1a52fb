// Package signature checks a model's files against a signature in the OpenSSF model-signing format.
// sigstore-go checks who made the signature, and this package that it covers exactly those files.
// Neither makes a request.
package signature

import (
	"cmp"
	"context"
	"os"
	"slices"

	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/fault"
)

const (
	// FileName is that of the signature, at the top of the model's folder.
	FileName = "model.sig"
	maxSize  = 16 << 20
)

// ErrMissing is the error for a model without a signature.
var ErrMissing = refusal("a signature is required, and there is no %s; sign the model's folder with model_signing, and name that folder as the source", FileName)

func refusal(format string, args ...any) error { return fault.New(fault.Unsigned, format, args...) }

// Rules must all be satisfied.
type Rules []origin.Rule

// Verify returns the name of the signer that satisfies the first rule. Selected says which files the
// download's patterns keep.
func (rules Rules) Verify(ctx context.Context, files Files, selected func(path string) bool) (signer string, _ error) {
	bundle, err := readBundle(files)
	if err != nil {
		return "", err
	}
	for _, rule := range rules {
		name, err := findSigner(rule, bundle)
		if err != nil {
			return "", err
		}
		signer = cmp.Or(signer, name)
	}
	signed, err := parseManifest(bundle.GetDsseEnvelope().GetPayload())
	if err != nil {
		return "", err
	}
	whole := slices.IndexFunc(rules, func(r origin.Rule) bool { return !r.Partial })
	for _, path := range signed.missing(files) {
		if selected(path) {
			return "", refusal("the signed file %.200q is missing; upload it, or sign the model again", path)
		} else if whole >= 0 {
			return "", refusal("the patterns leave out the signed file %.200q; remove them, or set allowPatterns in %s", path, rules[whole].Policy)
		}
	}
	return signer, signed.compare(ctx, files)
}

func readBundle(files Files) (*protobundle.Bundle, error) {
	file, found := files[FileName]
	if !found {
		return nil, ErrMissing
	}
	if file.Size > maxSize {
		return nil, refusal("%s has more than %d MiB; sign fewer files, or larger shards", FileName, maxSize>>20)
	}
	data, err := os.ReadFile(file.Name)
	if err != nil {
		return nil, err
	}
	bundle := &protobundle.Bundle{}
	// Versions of model-signing before 1.1 write fields that a bundle does not have.
	if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, bundle) != nil || bundle.GetDsseEnvelope() == nil {
		return nil, refusal("%s is not a Sigstore bundle with a DSSE envelope; make it with model_signing", FileName)
	}
	return bundle, nil
}
