package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/storagetest"
	"github.com/berth-serving/berth/internal/testing/property"
)

const partSize = 100

var (
	content = storagetest.Random("content", 10*partSize+1)
	errStop = errors.New("stopped")
)

func newEngine(connections int) *Engine {
	return &Engine{
		Connections: semaphore.NewWeighted(int64(connections)), Files: connections, Parts: connections,
		PartSize: partSize, Retry: remote.Retry{Attempts: 2},
	}
}

func newJob(dir string, objects ...Object) Job {
	return Job{Objects: objects, Dir: filepath.Join(dir, "files"), Journal: filepath.Join(dir, "journal"), Counters: &Counters{}}
}

// object serves content, each answer passing through edit if that is not nil.
func object(name, content string, edit func(r Range, answer string) (string, error)) Object {
	digest := sha256.Sum256([]byte(content))
	return Object{
		Path: name, Size: int64(len(content)), Version: string(digest[:]), Sum: checksum.FromBytes(checksum.SHA256, digest[:]),
		Open: func(_ context.Context, r Range) (_ *Body, err error) {
			answer := content
			if !r.Whole() {
				answer = content[r.Offset : r.Offset+r.Length]
			}
			if edit != nil {
				answer, err = edit(r, answer)
			}
			return &Body{ReadCloser: io.NopCloser(iotest.HalfReader(strings.NewReader(answer))), Whole: r.Whole()}, err
		},
	}
}

// stopAt fails every request from offset on.
func stopAt(offset int64) func(Range, string) (string, error) {
	return func(r Range, answer string) (string, error) {
		if r.Offset >= offset {
			return "", errStop
		}
		return answer, nil
	}
}

func TestAnyCutsStillGiveTheFile(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		want := content[:rapid.IntRange(0, len(content)).Draw(rt, "size")]
		cuts := rapid.SliceOfN(rapid.IntRange(1, 2*partSize), 1, 8).Draw(rt, "cuts")
		engine := newEngine(rapid.IntRange(1, 5).Draw(rt, "connections"))
		engine.SkipChecksums = rapid.Bool().Draw(rt, "skip checksums")
		var requests, sent atomic.Int64
		job := newJob(t.TempDir(), object("a/f", want, func(_ Range, answer string) (string, error) {
			answer = answer[:min(len(answer), cuts[int(requests.Add(1))%len(cuts)])]
			sent.Add(int64(len(answer)))
			return answer, nil
		}))
		require.NoError(rt, engine.Run(t.Context(), job))
		require.Equal(rt, storagetest.Files{"a/f": want}, storagetest.Read(t, job.Dir))
		require.EqualValues(rt, len(want), sent.Load(), "no byte is fetched twice")
		require.EqualValues(rt, len(want), job.Counters.Bytes.Load())
	})
}

func TestResume(t *testing.T) {
	other := storagetest.Random("other", len(content))
	editJournal := func(edit func([]byte) []byte) func(*testing.T, Job) {
		return func(t *testing.T, job Job) {
			journal, err := os.ReadFile(job.Journal)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(job.Journal, edit(journal), 0o600))
		}
	}
	for name, c := range map[string]struct {
		between func(*testing.T, Job)
		reused  int64
	}{
		"from where it stopped": {func(*testing.T, Job) {}, 4 * partSize},
		"with a torn journal":   {editJournal(func(j []byte) []byte { return append(j, "torn"...) }), 4 * partSize},
		"not after a reboot":    {editJournal(func(j []byte) []byte { return bytes.Replace(j, []byte("\n"), []byte("0\n"), 1) }), 0},
		"not without the file":  {func(t *testing.T, job Job) { require.NoError(t, os.Remove(job.Dir+"/f")) }, 0},
		"not after another version was begun": {func(t *testing.T, job Job) {
			job.Objects = []Object{object("f", other, stopAt(6*partSize)), object("g", "g", stopAt(0))}
			require.ErrorIs(t, newEngine(1).Run(t.Context(), job), errStop)
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			dir, engine := t.TempDir(), newEngine(1)
			engine.SkipChecksums = true // The journal alone must get it right.
			first := newJob(dir, object("dropped/x", "x", nil), object("f", content, stopAt(4*partSize)))
			require.ErrorIs(t, engine.Run(t.Context(), first), errStop)
			c.between(t, first)

			second := newJob(dir, object("f", content, nil))
			require.NoError(t, engine.Run(t.Context(), second))
			storagetest.Require(t, storagetest.Files{"f": content}, second.Dir)
			assert.Equal(t, c.reused, second.Counters.Reused.Load())
		})
	}
}

func TestDamageIsFetchedOnceMore(t *testing.T) {
	for _, want := range []string{content, content[:partSize]} {
		damaged := func(times int64) Job {
			var seen atomic.Int64
			return newJob(t.TempDir(), object("f", want, func(r Range, answer string) (string, error) {
				if r.Offset == 0 && seen.Add(1) <= times {
					return "!!" + answer[2:], nil
				}
				return answer, nil
			}))
		}
		job := damaged(1)
		require.NoError(t, newEngine(4).Run(t.Context(), job))
		storagetest.Require(t, storagetest.Files{"f": want}, job.Dir)

		job = damaged(2)
		assert.Equal(t, fault.Mismatch, fault.KindOf(newEngine(4).Run(t.Context(), job)))
		storagetest.Require(t, storagetest.Files{"f": ""}, job.Dir)
	}
}

func TestServerThatIgnoresRanges(t *testing.T) {
	o := object("f", content, nil)
	open := o.Open
	o.Open = func(ctx context.Context, _ Range) (*Body, error) { return open(ctx, Range{}) }
	job := newJob(t.TempDir(), o)
	require.NoError(t, newEngine(4).Run(t.Context(), job))
	storagetest.Require(t, storagetest.Files{"f": content}, job.Dir)
}

func TestServerThatNeverGetsFurther(t *testing.T) {
	requests := 0
	o := object("f", content, func(_ Range, answer string) (string, error) {
		requests++
		return answer[:partSize], nil
	})
	o.Version = "" // so each attempt starts from the first byte
	assert.Equal(t, fault.Unavailable, fault.KindOf(newEngine(1).Run(t.Context(), newJob(t.TempDir(), o))))
	assert.Equal(t, 3, requests)
}

// No answer comes until every connection is in use, so this ends only if the
// lead grows while the hash waits.
func TestSlowNetworkGetsEveryConnection(t *testing.T) {
	const connections = 8
	var open atomic.Int64
	var once sync.Once
	full := make(chan struct{})
	job := newJob(t.TempDir(), object("f", content, func(_ Range, answer string) (string, error) {
		defer open.Add(-1)
		n := open.Add(1)
		assert.LessOrEqual(t, n, int64(connections))
		if n == connections {
			once.Do(func() { close(full) })
		}
		<-full
		return answer, nil
	}))
	require.NoError(t, newEngine(connections).Run(t.Context(), job))
	assert.EqualValues(t, 1, job.Counters.Verified.Load())
}

// Whatever a journal says, the file ends up right, and only bytes that are on disk count as reused.
func FuzzJournal(f *testing.F) {
	want := object("f", content, nil)
	id := (&file{Object: &want}).id()
	record := func(offset, length, done int64) []byte {
		data, err := binary.Append(nil, binary.LittleEndian, entry{id, offset, length, done})
		require.NoError(f, err)
		return data
	}
	f.Add(slices.Concat(record(0, partSize, partSize), record(partSize, partSize, 7), record(10*partSize, 1, 1)), uint16(150))
	f.Add(append(record(-partSize, partSize, -1), "torn"...), uint16(0))
	f.Fuzz(func(t *testing.T, entries []byte, written uint16) {
		onDisk := content[:min(int(written), len(content))]
		job := newJob(storagetest.Write(t, storagetest.Files{"files/f": onDisk, "journal": string(journalHeader()) + string(entries)}), want)
		engine := newEngine(1)
		engine.SkipChecksums = true // The journal alone must get it right.
		require.NoError(t, engine.Run(t.Context(), job))
		storagetest.Require(t, storagetest.Files{"f": content}, job.Dir)
		require.LessOrEqual(t, job.Counters.Reused.Load(), int64(len(onDisk)))
		require.EqualValues(t, len(content), job.Counters.Bytes.Load())
	})
}
