package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

// inspect returns the manifest of a whole copy. A copy that is not whole leaves models/, and damage
// says why.
func (a *Agent) inspect(ctx context.Context, w want, last v1alpha1.LocalModelCopy) (whole *manifest, damage string, err error) {
	dir, record := a.disk.published(w.copy), a.disk.manifest(w.copy)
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
		if m != nil && (!isDir(a.disk.staged(w.copy)) || (m.Job != last.Job && m.Revision != w.revision)) {
			err = a.disk.discard(a.disk.staged(w.copy), record)
		}
		return nil, damage, err
	}

	switch {
	case m == nil && !wasWhole: // Nothing vouches for it: KServe downloads in place.
		return nil, "", a.disk.discard(dir)
	case m == nil:
		damage = "its manifest was removed"
	case !w.accepts(m.Revision):
		return nil, fmt.Sprintf("it had revision %s", m.Revision), a.disk.discard(dir, record)
	default:
		var touched bool
		if damage, touched, err = m.damage(dir); damage == "" && err == nil {
			damage, err = a.checkContent(ctx, w.copy, m, touched)
		}
		if damage == "" || err != nil {
			return m, "", err
		}
		if m.Job == "" { // Its revision is unknown, and its files may be linked into another tenant's folder.
			return nil, damage, a.disk.discard(dir, record)
		}
	}
	// The Job fetches only the files that fail their checksums, and pods that run keep the others.
	return nil, damage, cmp.Or(a.disk.discard(a.disk.staged(w.copy)), os.Rename(dir, a.disk.staged(w.copy)))
}

func wholeCopy(m *manifest) v1alpha1.LocalModelCopy {
	return v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloaded, Revision: m.Revision, Adopted: m.Job == "", Bytes: m.bytes()}
}
