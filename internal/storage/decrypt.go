package storage

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/berth-serving/berth/internal/storage/confidential"
	"github.com/berth-serving/berth/internal/storage/transfer"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// decryptedMark starts the recorded version of a file that was decrypted.
const decryptedMark = "decrypted "

// publishDecrypted decrypts in the stage. So the destination never has a mix of plaintext and ciphertext,
// and its record lists the files that are really there.
func (d *download) publishDecrypted(ctx context.Context, version tree.Version) error {
	job := confidential.Job{
		Key: d.Key, From: version.Dir, To: d.stage.Path("decrypted"), Draft: d.stage.Path("draft"),
		Limit: d.expansionLimit, Notice: func(text string) { d.notice("%s", text) },
	}
	defer os.RemoveAll(job.To)
	decrypted, err := job.Run(ctx)
	if err != nil {
		return err
	}
	for _, path := range decrypted {
		if stamp, ok := version.Versions[path]; ok {
			version.Versions[path] = decryptedMark + stamp
		}
	}
	d.decrypted = len(decrypted)
	for _, path := range version.Kept {
		if strings.HasPrefix(version.Versions[path], decryptedMark) {
			d.decrypted++
		}
	}
	if d.decrypted == 0 {
		d.notice("no file is encrypted, so all are used as they are; the name of an encrypted file must end in .jwe, unless it is a compact JWE")
	}
	version.Dir = job.To
	return d.install(ctx, version)
}

// keepDecrypted has job keep the files that an earlier run made from the same objects with the same key.
// The source's checksums are those of the ciphertext, so the record has to tell in their place.
func (d *download) keepDecrypted(plan plan, job *transfer.Job, version *tree.Version) {
	stamps, recorded := d.stamps(plan), job.Recorded
	version.Versions, job.Installed = stamps, ""
	job.Has = func(path string) bool {
		path = confidential.PlainName(path)
		stamp, ok := stamps[path]
		return ok && stamp == strings.TrimPrefix(recorded[path].Version, decryptedMark)
	}
	job.Keep = func(path string) {
		path = confidential.PlainName(path)
		version.Kept, stamps[path] = append(version.Kept, path), recorded[path].Version
	}
}

// stamps identifies objects by their names after decryption. It leaves out those that must be fetched each
// time: without a checksum, sharing a name, or perhaps needed for a link to them.
func (d *download) stamps(plan plan) map[string]string {
	stamps, seen := map[string]string{}, map[string]bool{}
	if len(plan.links) > 0 || !d.settings.verify {
		return stamps
	}
	for _, o := range plan.objects {
		name := confidential.PlainName(o.Path)
		if seen[name] || o.Version == "" || (o.Sum.IsZero() && o.FindSum == nil) {
			delete(stamps, name)
		} else {
			mac := hmac.New(sha256.New, d.Key)
			_, _ = fmt.Fprintf(mac, "berth record %q %q %d %x", o.Path, o.Version, o.Size, o.Sum.Digest)
			stamps[name] = fmt.Sprintf("%.16x", mac.Sum(nil))
		}
		seen[name] = true
	}
	return stamps
}
