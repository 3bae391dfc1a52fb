package storage

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// maxShownNames keeps a notice to one line.
const maxShownNames = 5

// sourceID identifies a source in a folder's record. It covers the query, which may select the file. It
// leaves out the password, since anyone may read the record.
func sourceID(uri string) string {
	_, query, _ := strings.Cut(strings.TrimSpace(uri), "?")
	return origin.SourceID(Redact(uri) + "?" + query)
}

func (d *download) destination() tree.Destination {
	beside := map[string]bool{}
	for _, uri := range d.Beside {
		beside[sourceID(uri)] = true
	}
	// A source inside the destination may be made of what earlier downloads left.
	inside := false
	if d.address.store == storeLocal {
		relative, err := filepath.Rel(tree.Resolve(d.Dest), tree.Resolve(d.address.path))
		inside = err == nil && filepath.IsLocal(relative)
	}
	return tree.Destination{
		Dir: d.Dest, Source: sourceID(d.Source), Record: d.Record,
		Beside: func(source string) bool { return inside || beside[source] },
	}
}

// openStage also frees the room that unfinished downloads of other sources have taken.
func (d *download) openStage(ctx context.Context) (err error) {
	// Without its query a URL names the same stage after it is signed again.
	wanted := []string{Redact(d.Source)}
	for _, uri := range d.Beside {
		wanted = append(wanted, Redact(uri))
	}
	if err := tree.RemoveAbandoned(d.Dest, wanted); err != nil {
		d.notice("cannot remove an abandoned download: %v", err)
	}
	d.stage, err = tree.OpenStage(ctx, d.Dest, wanted[0], func() {
		d.notice("waiting for another download of the same source into %s", d.Dest)
	})
	return err
}

// clearStage removes what a killed process has left and no run can resume from, since it takes room.
func (d *download) clearStage() (err error) {
	for _, name := range []string{"scratch", "unpacked", "links", "decrypted", "draft", "layers"} {
		err = errors.Join(err, os.RemoveAll(d.stage.Path(name)))
	}
	return err
}

func (d *download) publish(ctx context.Context, version tree.Version) error {
	if d.Key != nil {
		return d.publishDecrypted(ctx, version)
	}
	return d.install(ctx, version)
}

func (d *download) install(ctx context.Context, version tree.Version) error {
	if err := d.checkSignature(ctx, version); err != nil {
		return err
	}
	if d.Durable {
		if err := tree.Sync(version.Dir); err != nil {
			return err
		}
	}
	unknown, err := d.stage.Publish(ctx, d.destination(), version)
	if len(unknown) > 0 {
		d.notice("%s also holds %s, which no download is known to have written; remove what belongs to an earlier model",
			d.Dest, strings.Join(unknown[:min(len(unknown), maxShownNames)], ", "))
	}
	if err != nil || !d.Durable {
		return err
	}
	return tree.Sync(d.Dest)
}
