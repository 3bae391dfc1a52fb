package storage

import (
	"context"
	"slices"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/signature"
	"github.com/berth-serving/berth/internal/storage/transfer"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// RequiresSignature reports whether the settings have rules that every download must satisfy.
func (c *Client) RequiresSignature() bool { return len(c.rules) > 0 }

// CheckMounted checks the signature of a model that is in dir already, and returns its signer. Source
// only names it in an error.
func (c *Client) CheckMounted(ctx context.Context, source, dir string) (signer string, err error) {
	files := signature.Files{}
	if err = files.AddFolder(dir); err == nil {
		signer, err = c.rules.Verify(ctx, files, func(string) bool { return true })
	}
	if err != nil {
		return "", c.failure("cannot use "+Redact(source), err)
	}
	return signer, nil
}

// expectSignature fails before the transfer if that cannot bring a signature.
func (d *download) expectSignature(p plan) error {
	isSignature := func(o transfer.Object) bool { return o.Path == signature.FileName }
	if d.client.RequiresSignature() && d.arrivesAsListed(p) && !slices.ContainsFunc(p.objects, isSignature) {
		return signature.ErrMissing
	}
	return nil
}

// arrivesAsListed reports whether the plan's objects are the model's files, with nothing to unpack or decrypt.
func (d *download) arrivesAsListed(p plan) bool {
	return p.format == "" && len(p.layers) == 0 && d.Key == nil
}

// noteDigests saves the signature's check from reading again what the transfer has hashed.
func (d *download) noteDigests(p plan) {
	d.digests = map[string][]byte{}
	if !d.client.RequiresSignature() || !d.settings.verify || !d.arrivesAsListed(p) {
		return
	}
	for _, o := range p.objects {
		if o.Sum.Algorithm == checksum.SHA256 && o.Sum.Trust == checksum.Binding {
			d.digests[o.Path] = o.Sum.Digest
		}
	}
}

// checkSignature checks the files as the server will get them, before any has its name.
func (d *download) checkSignature(ctx context.Context, version tree.Version) (err error) {
	if !d.client.RequiresSignature() {
		return nil
	}
	files := signature.Files{}
	for _, path := range version.Kept {
		if err := files.Add(d.Dest, path); err != nil {
			return err
		}
	}
	if err := files.AddFolder(version.Dir); err != nil {
		return err
	}
	for path, file := range files {
		file.SHA256 = d.digests[path]
		files[path] = file
	}
	d.signer, err = d.client.rules.Verify(ctx, files, d.client.filter.Keep)
	return err
}
