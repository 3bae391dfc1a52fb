package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// inspect returns the manifest of a complete copy. It moves a damaged copy out of models/, and says in
// damage what is wrong.
func (a *Agent) inspect(ctx context.Context, d desiredCopy, last v1alpha1.LocalModelCopy) (whole *manifest, damage string, err error) {
	dir, record := a.disk.published(d.copy), a.disk.manifest(d.copy)
	m, err := readManifest(record)
	if err != nil {
		return nil, "", err
	}
	wasWhole := last.State == v1alpha1.ModelDownloaded
	if !isDir(dir) {
		if wasWhole {
			damage = "its folder was removed"
		}
		// A repair that began at another revision would mix the files of two.
		if m != nil && (!isDir(a.disk.staged(d.copy)) || (m.Job != last.Job && m.Revision != d.revision)) {
			err = a.disk.discard(a.disk.staged(d.copy), record)
		}
		return nil, damage, err
	}

	switch {
	case m == nil && !wasWhole: // Without a manifest it may be partial, since KServe downloads in place.
		return nil, "", a.disk.discard(dir)
	case m == nil:
		damage = "its manifest was removed"
	case !d.accepts(m.Revision):
		return nil, fmt.Sprintf("it had revision %s", m.Revision), a.disk.discard(dir, record)
	default:
		var touched bool
		if damage, touched, err = m.damage(dir); damage == "" && err == nil {
			damage, err = a.checkContent(ctx, d.copy, m, touched)
		}
		if damage == "" || err != nil {
			return m, "", err
		}
		if m.Job == "" { // An adopted copy cannot be repaired: its revision is unknown, and another tenant's folder may share its files.
			return nil, damage, a.disk.discard(dir, record)
		}
	}
	// Move the copy back to staging for repair. The Job then fetches only the files that fail their checksums,
	// and running pods keep the others.
	return nil, damage, cmp.Or(a.disk.discard(a.disk.staged(d.copy)), os.Rename(dir, a.disk.staged(d.copy)))
}

func wholeCopy(m *manifest) v1alpha1.LocalModelCopy {
	c := v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloaded, Revision: m.Revision, Adopted: m.Job == "", Checksum: m.checksum(), Bytes: m.bytes(), ReusedBytes: m.Reused}
	if m.isUnread() {
		c.Reason = modelcache.ReasonUnread
	}
	return c
}

// isUnread reports whether the copy came from KServe, and no checksum run has read it yet.
func (m *manifest) isUnread() bool { return m.Job == "" && m.Checked == 0 }
