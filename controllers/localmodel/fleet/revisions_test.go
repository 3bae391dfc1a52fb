package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
)

func TestChooseRevision(t *testing.T) {
	type copies = []v1alpha1.LocalModelCopy
	whole := func(revision string) v1alpha1.LocalModelCopy {
		return v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloaded, Revision: revision}
	}
	begun := v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloading, Revision: "begun"}
	moved := v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloadError, Reason: downloadjob.ReasonSourceChanged}
	for name, c := range map[string]struct {
		pinned string
		copies copies
		want   string
	}{
		"nothing is known":                     {"", copies{{}, whole("")}, ""},
		"the first report pins":                {"", copies{{}, begun}, "begun"},
		"a whole copy outweighs downloads":     {"", copies{begun, begun, whole("z")}, "z"},
		"after a restore, most nodes win":      {"", copies{whole("a"), whole("b"), whole("b")}, "b"},
		"one copy holds the pin":               {"a", copies{whole("a"), whole("b"), whole("b"), moved}, "a"},
		"the pin outlives all its copies":      {"a", copies{{}, {}}, "a"},
		"unless the source has lost it too":    {"a", copies{{}, moved}, ""},
		"and then follows a node that went on": {"a", copies{begun, moved}, "begun"},
	} {
		assert.Equal(t, c.want, chooseRevision(c.pinned, c.copies), name)
	}
}

func TestADownloadIsComparedWithTheCopyFromKServe(t *testing.T) {
	for name, c := range map[string]struct {
		adopted, downloaded, revision string
		whole                         bool
	}{
		"the adopted copy is unread": {"", "a", "", true},
		"the download is unread":     {"a", "", "", true},
		"they agree":                 {"a", "a", "r", true},
		"they differ":                {"a", "b", "", false},
	} {
		v := &version{CacheVersion: v1alpha1.CacheVersion{Revision: "r"}}
		download := &placement{share: &share{}, node: &node{stored: &v1alpha1.LocalModelNode{}}, version: v}
		download.reported = v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloaded, Revision: "r", Checksum: c.downloaded}
		v.placements = []*placement{download, {reported: v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloaded, Adopted: true, Checksum: c.adopted}}}
		v.compareWithAdopted()
		assert.Equal(t, c.revision, knownRevision(v.CacheVersion), name)
		assert.Equal(t, c.whole, download.isWhole(), name)
		assert.Equal(t, c.adopted, v.adoptedChecksum, name)
	}
}
