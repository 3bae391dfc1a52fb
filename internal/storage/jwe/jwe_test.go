package jwe

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
	"github.com/berth-serving/berth/internal/testing/property"
)

const (
	testLimit = 1 << 20
	// The files in testdata were made by jwcrypto 1.1.0, from this text under testKey.
	testText = "the weights"
)

var testKey = strings.Repeat("k", 32)

func fileOf(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

func decrypt(text, key string) (string, error) {
	m, err := Parse(fileOf(text))
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = m.Decrypt(context.Background(), &out, []byte(key), testLimit)
	return out.String(), err
}

// recipe says how go-jose is to encrypt.
type recipe struct {
	alg, enc, aad string
	zip           bool
}

func (r recipe) keySize() int {
	if r.alg == direct {
		return encryptions[r.enc].keySize
	}
	return wrappings[r.alg].keySize
}

func (r recipe) encrypt(t require.TestingT, key, content string) *jose.JSONWebEncryption {
	options := &jose.EncrypterOptions{}
	if r.zip {
		options.Compression = jose.DEFLATE
	}
	encrypter, err := jose.NewEncrypter(jose.ContentEncryption(r.enc), jose.Recipient{Algorithm: jose.KeyAlgorithm(r.alg), Key: []byte(key)}, options)
	require.NoError(t, err)
	var aad []byte
	if r.aad != "" {
		aad = []byte(r.aad)
	}
	message, err := encrypter.EncryptWithAuthData([]byte(content), aad)
	require.NoError(t, err)
	return message
}

func (r recipe) compact(t require.TestingT, key, content string) string {
	text, err := r.encrypt(t, key, content).CompactSerialize()
	require.NoError(t, err)
	return text
}

// drawMessage favours sizes around the end of a chunk.
func drawMessage(t *rapid.T) (r recipe, key, content string) {
	r.alg = rapid.SampledFrom(append(slices.Sorted(maps.Keys(wrappings)), direct)).Draw(t, "alg")
	r.enc = rapid.SampledFrom(slices.Sorted(maps.Keys(encryptions))).Draw(t, "enc")
	r.zip = rapid.IntRange(0, 3).Draw(t, "zip") == 3
	size := max(rapid.IntRange(0, 3).Draw(t, "chunks")*chunkSize+rapid.IntRange(-40, 40).Draw(t, "more"), 0)
	seed := rapid.String().Draw(t, "seed")
	return r, storagetest.Random("key"+seed, r.keySize()), storagetest.Random(seed, size)
}

// reordered writes the members of a JSON object in any order, with white space.
func reordered(t *rapid.T, object string) string {
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(object), &members))
	members["other"] = json.RawMessage(`{"ciphertext": "a \" decoy"}`)
	gap := rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(t, "gap")
	var lines []string
	for _, name := range rapid.Permutation(slices.Sorted(maps.Keys(members))).Draw(t, "order") {
		lines = append(lines, gap+`"`+name+`"`+gap+":"+gap+string(members[name]))
	}
	return "{" + strings.Join(lines, ",") + gap + "}"
}

func TestDecryptsWhatGoJoseEncrypts(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		r, key, content := drawMessage(t)
		compact := r.compact(t, key, content)
		r.aad = rapid.StringN(0, 40, -1).Draw(t, "aad")
		for _, text := range []string{compact, reordered(t, r.encrypt(t, key, content).FullSerialize())} {
			got, err := decrypt(rapid.SampledFrom([]string{"", "\uFEFF", "\n"}).Draw(t, "before")+text+"\r\n", key)
			require.NoError(t, err)
			require.True(t, got == content)
		}
	})
}

func TestEverySizeAroundABlockAndAChunk(t *testing.T) {
	content := storagetest.Random("content", chunkSize+34)
	for _, enc := range []string{"A256GCM", "A128CBC-HS256"} {
		for more := range 35 {
			for _, size := range []int{more, chunkSize - 17 + more} {
				got, err := decrypt(recipe{alg: direct, enc: enc}.compact(t, testKey, content[:size]), testKey)
				require.NoError(t, err, "%s, %d bytes", enc, size)
				require.True(t, got == content[:size], "%s, %d bytes", enc, size)
			}
		}
	}
}

func TestAnyChangeIsNoticed(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		r, key, content := drawMessage(t)
		parts := strings.Split(r.compact(t, key, content), ".")
		for i, part := range parts {
			data, err := decode(part)
			require.NoError(t, err)
			if len(data) == 0 {
				continue
			}
			at := rapid.IntRange(0, len(data)-1).Draw(t, "at")
			flipped := bytes.Clone(data)
			flipped[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
			for _, changed := range [][]byte{flipped, data[:at], append(data, make([]byte, 16)...)} {
				forged := slices.Clone(parts)
				forged[i] = encoding.EncodeToString(changed)
				_, err := decrypt(strings.Join(forged, "."), key)
				require.Equal(t, fault.Undecrypted, fault.KindOf(err), "part %d: %v", i, err)
			}
		}
		_, err := decrypt(strings.Join(parts, "."), storagetest.Random("another", len(key)))
		require.ErrorContains(t, err, "encrypted with another key")
	})
}

func TestChunksCannotChangePlaces(t *testing.T) {
	parts := strings.Split(storagetest.Encrypt(t, testKey, storagetest.Random("content", 3*chunkSize)), ".")
	text := parts[3]
	parts[3] = text[encodedChunk:2*encodedChunk] + text[:encodedChunk] + text[2*encodedChunk:]
	_, err := decrypt(strings.Join(parts, "."), testKey)
	assert.ErrorIs(t, err, ErrDamaged)
}

func jwcryptoFiles(t testing.TB) storagetest.Files {
	files := storagetest.Read(t, "testdata")
	maps.DeleteFunc(files, func(name, _ string) bool { return filepath.Ext(name) != ".jwe" })
	require.NotEmpty(t, files)
	return files
}

func TestDecryptsWhatJwcryptoEncrypts(t *testing.T) {
	for name, text := range jwcryptoFiles(t) {
		got, err := decrypt(text, testKey)
		require.NoError(t, err, name)
		assert.Equal(t, testText, got, name)
	}
}

func TestRefusals(t *testing.T) {
	good := storagetest.Encrypt(t, testKey, testText)
	object := storagetest.EncryptAsJSON(t, testKey, testText)
	replacing := func(i int, part string) string {
		parts := strings.Split(good, ".")
		parts[i] = part
		return strings.Join(parts, ".")
	}
	headed := func(header string) string { return replacing(0, encoding.EncodeToString([]byte(header))) }
	adding := func(member string) string { return strings.TrimSuffix(object, "}") + "," + member + "}" }
	for _, c := range []struct{ text, want string }{
		{"", "neither five parts"},
		{good[:strings.LastIndex(good, ".")], "ends before its tag"},
		{good + "\n" + good, "not base64url on one line"},
		{replacing(3, "AAAA\n\n\n\nAAAA"), "not base64url on one line"},
		{replacing(2, "AAAA"), "needs an IV of 12 bytes and a tag of 16, and it has 3 and 16"},
		{headed(`{"alg":"RSA-OAEP","enc":"A256GCM"}`), `its "alg" is "RSA-OAEP"`},
		{headed(`{"alg":"A256KW","enc":"XC20P"}`), `its "enc" is "XC20P"`},
		{headed(`{"alg":"A128KW","enc":"A256GCM"}`), "needs a key of 16 bytes, and the key has 32"},
		{headed(`{"alg":"A256KW","enc":"A256GCM","crit":["exp"]}`), `the extension "exp"`},
		{headed(`{"alg":"A256KW","enc":"A256GCM","zip":"GZ"}`), `compressed with "GZ"`},
		{`{"weights": []}`, `with a "ciphertext"`},
		{object[:len(object)-5], "cut short"},
		{adding(`"unprotected":{"zip":"DEF"}`), "outside its protected header"},
		{adding(`"aad":"AAAA"`), "does not match its tag"},
		{adding(`"recipients":[{},{}]`), "none of its 2 recipients"},
		{adding(`"x":"` + strings.Repeat("x", maxEnvelope) + `"`), "more than 256 KiB"},
		{recipe{alg: direct, enc: "A256GCM", zip: true}.compact(t, testKey, strings.Repeat("0", testLimit+1)), "expands to more than 1.0 MiB"},
	} {
		_, err := decrypt(c.text, testKey)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestGCMEndsWithItsCounter(t *testing.T) {
	_, err := newGCM([]byte(testKey), &Message{ciphertext: io.NewSectionReader(nil, 0, maxGCMSize/3*4+8)})
	assert.ErrorContains(t, err, "64 GiB")
}

func TestDecryptStopsWithItsContext(t *testing.T) {
	m, err := Parse(fileOf(storagetest.Encrypt(t, testKey, testText)))
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, m.Decrypt(ctx, io.Discard, []byte(testKey), testLimit), context.Canceled)
}

func TestIsCompact(t *testing.T) {
	good := storagetest.Encrypt(t, testKey, testText)
	token := encoding.EncodeToString([]byte(`{"alg":"HS256"}`)) + ".e30.c2ln"
	for text, want := range map[string]bool{
		good:                              true,
		good[:strings.Index(good, ".")+5]: true,
		"eyJx" + good[5:]:                 true,
		token:                             false,
		token + "\n" + token:              false,
		encoding.EncodeToString([]byte(`{"enc":"utf-8"}`)): false,
	} {
		got, err := IsCompact(fileOf(text))
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
}

// FuzzDecrypt checks that a file is refused with a known kind of error, or has the text that was encrypted.
func FuzzDecrypt(f *testing.F) {
	for _, text := range jwcryptoFiles(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, err := IsCompact(fileOf(text))
		require.NoError(t, err)
		if got, err := decrypt(text, testKey); err != nil {
			require.Equal(t, fault.Undecrypted, fault.KindOf(err), err)
		} else {
			require.Equal(t, testText, got)
		}
	})
}

// BenchmarkDecrypt reads from the page cache. Its bytes per operation do not depend on the file's size.
func BenchmarkDecrypt(b *testing.B) {
	content := storagetest.Random("content", 32<<20)
	for name, serialize := range map[string]func() string{
		"A256GCM":       func() string { return storagetest.Encrypt(b, testKey, content) },
		"A256GCM-JSON":  func() string { return storagetest.EncryptAsJSON(b, testKey, content) },
		"A128CBC-HS256": func() string { return recipe{alg: "A256KW", enc: "A128CBC-HS256"}.compact(b, testKey, content) },
		"A256CBC-HS512": func() string { return recipe{alg: "A256KW", enc: "A256CBC-HS512"}.compact(b, testKey, content) },
	} {
		b.Run(name, func(b *testing.B) {
			text := serialize()
			file, err := os.Open(storagetest.Write(b, storagetest.Files{"f": text}) + "/f")
			require.NoError(b, err)
			defer file.Close()
			b.SetBytes(int64(len(content)))
			b.ReportAllocs()
			start := cpuTime(b)
			for b.Loop() {
				m, err := Parse(io.NewSectionReader(file, 0, int64(len(text))))
				require.NoError(b, err)
				require.NoError(b, m.Decrypt(b.Context(), io.Discard, []byte(testKey), testLimit))
			}
			b.ReportMetric(float64(b.N*len(content))/1e6/(cpuTime(b)-start).Seconds(), "MB/cpu-s")
		})
	}
}

// cpuTime depends less than the clock on what else the machine does.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
