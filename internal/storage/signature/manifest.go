package signature

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/blake2b"

	"github.com/berth-serving/berth/internal/storage/tree"
)

const (
	statementType = "https://in-toto.io/Statement/v1"
	predicateType = "https://model_signing/signature/v1.0"
)

// alwaysIgnored are outside every signature, with all that is under them.
var alwaysIgnored = []string{".git", ".gitattributes", ".github", ".gitignore", tree.RecordName}

var hashes = map[string]func() hash.Hash{
	"sha256": sha256.New,
	"blake2b": func() hash.Hash {
		h, _ := blake2b.New512(nil) // Only a key can be wrong.
		return h
	},
}

type statement struct {
	Type    string `json:"_type"`
	Subject []struct {
		Digest map[string]string `json:"digest"`
	} `json:"subject"`
	PredicateType string `json:"predicateType"`
	Predicate     struct {
		Resources     []resource `json:"resources"`
		Serialization struct {
			Method      string   `json:"method"`
			HashType    string   `json:"hash_type"`
			IgnorePaths []string `json:"ignore_paths"`
		} `json:"serialization"`
	} `json:"predicate"`
}

type resource struct {
	Name      string `json:"name"`
	Algorithm string `json:"algorithm"`
	Digest    string `json:"digest"`
}

// A manifest is what a signature says of a model's files.
type manifest struct {
	algorithm string
	sharded   bool
	// pieces has the shards of each file in order, or one piece for the whole file.
	pieces  map[string][]piece
	ignored map[string]bool
}

// A piece is a range of a file. It has no bounds unless the manifest is sharded.
type piece struct {
	start, end int64
	digest     []byte
}

func parseManifest(payload []byte) (*manifest, error) {
	var s statement
	if json.Unmarshal(payload, &s) != nil || s.Type != statementType || s.PredicateType != predicateType || len(s.Subject) != 1 || len(s.Predicate.Resources) == 0 {
		return nil, refusal("%s is not a statement of the type %s; sign the model with model-signing 1.0 or later", FileName, predicateType)
	}
	how := s.Predicate.Serialization
	if hashes[how.HashType] == nil || (how.Method != "files" && how.Method != "shards") {
		return nil, refusal("%s hashes %.20q with %.20q; sign files or shards, with sha256 or blake2b", FileName, how.Method, how.HashType)
	}
	m := &manifest{algorithm: how.HashType, sharded: how.Method == "shards", pieces: map[string][]piece{}, ignored: map[string]bool{}}
	for _, name := range slices.Concat(alwaysIgnored, how.IgnorePaths) {
		m.ignored[path.Clean(name)] = true
	}
	total := sha256.New()
	for _, r := range s.Predicate.Resources {
		digest, err := m.add(r)
		if err != nil {
			return nil, err
		}
		total.Write(digest)
	}
	if hex.EncodeToString(total.Sum(nil)) != s.Subject[0].Digest["sha256"] {
		return nil, refusal("the subject of %s is not the digest of the files that it lists; sign the model again", FileName)
	}
	for _, pieces := range m.pieces {
		slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.start, b.start) })
	}
	return m, nil
}

var shardName = regexp.MustCompile(`(?s)^(.+):(\d{1,18}):(\d{1,18})$`)

func (m *manifest) add(r resource) ([]byte, error) {
	digest, err := hex.DecodeString(r.Digest)
	name, p, shard := r.Name, piece{digest: digest}, shardName.FindStringSubmatch(r.Name)
	if m.sharded && shard != nil {
		name = shard[1]
		p.start, _ = strconv.ParseInt(shard[2], 10, 64) // Both have few enough digits.
		p.end, _ = strconv.ParseInt(shard[3], 10, 64)
	}
	// model-signing adds the size of a shard to the algorithm's name.
	if err != nil || !strings.HasPrefix(r.Algorithm, m.algorithm) || (m.sharded && p.start >= p.end) {
		return nil, refusal("%s has a malformed entry for %.200q; sign the model again", FileName, r.Name)
	}
	m.pieces[name] = append(m.pieces[name], p)
	return digest, nil
}

// missing returns the signed paths that files lacks, in order.
func (m *manifest) missing(files Files) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.pieces)), func(path string) bool {
		_, present := files[path]
		return present
	})
}

func (m *manifest) ignores(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if m.ignored[name] {
			return true
		}
	}
	return false
}
