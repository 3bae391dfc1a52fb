package archive

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
	"github.com/berth-serving/berth/internal/testing/property"
)

type (
	files  = storagetest.Files
	member = storagetest.Member
)

var limits = Limits{Bytes: 1 << 20, Members: 20}

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	os.Exit(m.Run())
}

func file(name, content string) member { return member{Name: name, Content: content} }
func symlink(name, target string) member {
	return member{Type: tar.TypeSymlink, Name: name, Content: target}
}

// unpack extracts into a folder "out", alone in the folder that it returns.
func unpack(t testing.TB, format Format, content string) (string, error) {
	parent := storagetest.Write(t, files{"archive": content})
	require.NoError(t, os.Mkdir(parent+"/out", 0o755))
	_, err := Unpack(context.Background(), format, parent+"/archive", parent+"/out", Consume, limits)
	return parent, err
}

// requireContained fails if anything was written beside "out", or any link
// leads out of it, or it holds more than the limit.
func requireContained(t require.TestingT, parent string) {
	entries, err := os.ReadDir(parent)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	out, err := filepath.EvalSymlinks(parent + "/out")
	require.NoError(t, err)
	require.NoError(t, filepath.WalkDir(out, func(name string, _ fs.DirEntry, err error) error {
		if target, linkErr := filepath.EvalSymlinks(name); linkErr == nil {
			require.True(t, strings.HasPrefix(target+"/", out+"/"), "%s leads to %s", name, target)
		}
		if info, statErr := os.Lstat(name); statErr == nil {
			require.LessOrEqual(t, info.Size(), limits.Bytes+1)
		}
		return err
	}))
}

func TestFormats(t *testing.T) {
	plain := storagetest.Tar(t, file("d/f", "hello"))
	var packed bytes.Buffer
	w, err := xz.NewWriter(&packed)
	require.NoError(t, err)
	_, err = io.WriteString(w, plain)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	// Go cannot write bzip2. This is d/f again, from `tar -cj`.
	bzipped, err := base64.StdEncoding.DecodeString("QlpoOTFBWSZTWRfJJGAAAHB7gMkAAAJAAP+AAAJnRJ4ABAggAFQ0kPIQZG1Aep6CSmiPSBoAAfbTeKEHNSEIpSYw8kCIKD9NvGQLWQNmyyW2uCHDFeEnMxAMvvT/MGd30IiAuLuSKcKEgL5JIwA=")
	require.NoError(t, err)

	for name, content := range map[string]string{
		"m.tar": plain, "m.TGZ": storagetest.Gzip(t, plain), "m.tar.xz": packed.String(), "m.tbz2": string(bzipped),
		"misnamed.tar.gz": plain, "padded.tgz": storagetest.Gzip(t, plain) + strings.Repeat("\x00", 512),
		"m.zip": storagetest.Zip(t, files{"d/": "", "d/f": "hello"}), "windows.zip": storagetest.Zip(t, files{`d\f`: "hello"}),
	} {
		t.Run(name, func(t *testing.T) {
			parent, err := unpack(t, FormatOf(name), content)
			require.NoError(t, err)
			storagetest.Require(t, files{"out/d/f": "hello"}, parent)
			info, err := os.Stat(parent + "/out/d/f")
			require.NoError(t, err)
			assert.EqualValues(t, 0o644, info.Mode(), "another user can read it")
		})
	}
}

func TestLinksAndRepeats(t *testing.T) {
	parent, err := unpack(t, Tar, storagetest.Tar(t,
		member{Type: tar.TypeDir, Name: "./"},
		file("blobs/1", "old"), file("blobs/1", "new"),
		symlink("snapshot/model", "../blobs/1"),
		member{Type: tar.TypeLink, Name: "copy", Content: "./blobs/1"},
	))
	require.NoError(t, err)
	storagetest.Require(t, files{"blobs/1": "new", "copy": "new", "snapshot/model": "-> ../blobs/1"}, parent+"/out")
}

func hostile(t testing.TB) map[string]string {
	big := strings.Repeat("0", int(limits.Bytes)/2+1)
	crowd := make([]member, limits.Members+1)
	for i := range crowd {
		crowd[i] = file("f", "")
	}
	return map[string]string{
		"parent.tar":         storagetest.Tar(t, file("a/../../f", "x")),
		"absolute.tar":       storagetest.Tar(t, file("/f", "x")),
		"link.tar":           storagetest.Tar(t, symlink("a/l", "../..")),
		"absolute-link.tar":  storagetest.Tar(t, symlink("l", "/")),
		"through-link.tar":   storagetest.Tar(t, symlink("l", "."), file("l/f", "x")),
		"link-in-link.tar":   storagetest.Tar(t, symlink("a", "."), symlink("a/b", "..")),
		"hard-link.tar":      storagetest.Tar(t, member{Type: tar.TypeLink, Name: "l", Content: "../archive"}),
		"long-link.tar":      storagetest.Tar(t, symlink("l", strings.Repeat("a/", maxLinkTarget))),
		"device.tar":         storagetest.Tar(t, member{Type: tar.TypeChar, Name: "null"}),
		"crowd.tar":          storagetest.Tar(t, crowd...),
		"bomb.tgz":           storagetest.Gzip(t, storagetest.Tar(t, file("a", big), file("b", big))),
		"bomb-after-end.tgz": storagetest.Gzip(t, storagetest.Tar(t, file("a", big))+big),
		"bomb.gz":            storagetest.Gzip(t, big+big),
		"bomb.zip":           storagetest.Zip(t, files{"a": big, "b": big}),
		"parent.zip":         storagetest.Zip(t, files{`..\f`: "x"}),
	}
}

func TestHostileArchivesAreRefused(t *testing.T) {
	for name, content := range hostile(t) {
		t.Run(name, func(t *testing.T) {
			parent, err := unpack(t, FormatOf(name), content)
			assert.Equal(t, fault.Unsafe, fault.KindOf(err), err)
			requireContained(t, parent)
		})
	}
}

func TestDamagedArchives(t *testing.T) {
	content := storagetest.Random("f", 4096)
	tgz, zipped := storagetest.Gzip(t, storagetest.Tar(t, file("f", content))), storagetest.Zip(t, files{"f": content})
	flip := func(s string, i int) string { return s[:i] + string([]byte{^s[i]}) + s[i+1:] }
	for name, content := range map[string]string{
		"cut.tgz": tgz[:2000], "bad-crc.tgz": flip(tgz, len(tgz)-6), "empty.tar": "", "text.tar": "<html>",
		"cut.zip": zipped[:2000], "flipped.zip": flip(zipped, 2000),
	} {
		_, err := unpack(t, FormatOf(name), content)
		assert.Equal(t, fault.Corrupt, fault.KindOf(err), "%s: %v", name, err)
	}
}

func TestNoArrangementOfLinksGetsOut(t *testing.T) {
	path := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a", "b", ".", ".."}), 1, 3).Draw(t, "elements"), "/")
	})
	entry := rapid.Custom(func(t *rapid.T) member {
		kind := rapid.SampledFrom([]byte{tar.TypeSymlink, tar.TypeSymlink, tar.TypeLink, tar.TypeDir, 0}).Draw(t, "type")
		return member{Type: kind, Name: path.Draw(t, "name"), Content: path.Draw(t, "target")}
	})
	property.Check(t, func(rt *rapid.T) {
		parent, _ := unpack(t, Tar, storagetest.Tar(t, rapid.SliceOfN(entry, 1, 4).Draw(rt, "members")...))
		requireContained(rt, parent)
	})
}

func TestConsumingFreesTheArchive(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("holes are punched only on Linux")
	}
	content := strings.Repeat("x", 3*releaseStep)
	dir := storagetest.Write(t, files{"archive": storagetest.Tar(t, file("f", content))})
	held, err := os.Open(dir + "/archive")
	require.NoError(t, err)
	defer held.Close()
	_, err = Unpack(t.Context(), Tar, dir+"/archive", dir, Consume, Limits{Bytes: 1 << 30, Members: 1})
	require.NoError(t, err)
	storagetest.Require(t, files{"f": content}, dir)
	info, err := held.Stat()
	require.NoError(t, err)
	assert.LessOrEqual(t, info.Sys().(*syscall.Stat_t).Blocks*512, int64(2*releaseStep+bufferSize))
}

func FuzzUnpack(f *testing.F) {
	for name, content := range hostile(f) {
		if len(content) < 4096 {
			f.Add(name, []byte(content))
		}
	}
	f.Add("ok.zip", []byte(storagetest.Zip(f, files{"d/f": "hello"})))
	f.Add("ok.tgz", []byte(storagetest.Gzip(f, storagetest.Tar(f, file("d/f", "hello"), symlink("l", "d/f")))))
	f.Add("ok.gz", []byte(storagetest.Gzip(f, "hello")))
	f.Fuzz(func(t *testing.T, name string, content []byte) {
		parent, _ := unpack(t, FormatOf(name), string(content))
		requireContained(t, parent)
	})
}
