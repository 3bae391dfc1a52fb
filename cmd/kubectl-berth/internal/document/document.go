// Package document reads manifests from files, folders and standard input, in the encodings that editors use.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// maxSize is the limit of one file.
const maxSize = 32 << 20

// A Document is one object of a file.
type Document struct {
	*unstructured.Unstructured
	// Place is the file and the line at which the object, or the list that holds it, begins.
	Place string
}

// Locate prefixes err, or each of the errors that it joins, with the document's file, line and name.
func (d Document) Locate(err error) error {
	if joined, several := err.(interface{ Unwrap() []error }); several {
		var all []error
		for _, one := range joined.Unwrap() {
			all = append(all, d.Locate(one))
		}
		return errors.Join(all...)
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", d, err)
}

func (d Document) String() string {
	return strings.TrimSpace(d.Place + ": " + d.GetKind() + " " + d.GetName())
}

// Load reads files, the manifests in folders, and standard input for "-".
func Load(paths []string, stdin io.Reader) (all []Document, _ error) {
	var errs []error
	for _, path := range paths {
		for _, file := range expand(path) {
			text, err := ReadText(file, stdin)
			if file == "-" {
				file = "stdin"
			}
			var docs []Document
			if err == nil {
				docs, err = Parse(file, text)
			}
			all, errs = append(all, docs...), append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	} else if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no object", strings.Join(paths, ", "))
	}
	return all, nil
}

func expand(path string) (files []string) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return []string{path} // Reading it tells what is wrong.
	}
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files
}

// ReadText returns a file, or standard input for "-". A byte-order mark is heeded and dropped.
func ReadText(path string, stdin io.Reader) ([]byte, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		stdin = file
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(stdin, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if len(text) > maxSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxSize>>20)
	}
	return text, err
}

// Parse returns the objects in YAML or JSON, with lists unpacked.
func Parse(file string, text []byte) (docs []Document, _ error) {
	var errs []error
	line := 1
	for _, part := range split(text) {
		place := fmt.Sprintf("%s:%d", file, line+bytes.Count(preamble.Find(part), newline))
		value, err := decode(part, line)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		errs = append(errs, collect(value, place, &docs))
		line += bytes.Count(part, newline)
	}
	return docs, errors.Join(errs...)
}

var (
	newline   = []byte("\n")
	separator = regexp.MustCompile(`(?m)^---(\s|$)`)
	preamble  = regexp.MustCompile(`^((---)?\s*(#.*)?\n)*`)
)

// split cuts text into documents, and leaves nothing out.
func split(text []byte) (parts [][]byte) {
	start := 0
	for values := json.NewDecoder(bytes.NewReader(text)); ; {
		if err := values.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			return parts
		} else if err != nil {
			break
		}
		parts, start = append(parts, text[start:values.InputOffset()]), int(values.InputOffset())
	}
	parts, start = nil, 0
	for _, at := range separator.FindAllIndex(text, -1) {
		parts, start = append(parts, text[start:at[0]]), at[0]
	}
	return append(parts, text[start:])
}

// decode reads a document that begins at the given line of its file.
func decode(part []byte, line int) (value any, err error) {
	data := part
	if !json.Valid(part) {
		if data, err = yaml.YAMLToJSON(part); err != nil {
			_, err = yaml.YAMLToJSON(append(bytes.Repeat(newline, line-1), part...)) // for the file's line numbers
			return nil, err
		}
	}
	err = utiljson.Unmarshal(data, &value)
	return value, err
}

func collect(value any, place string, docs *[]Document) error {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		var errs []error
		for _, item := range value {
			errs = append(errs, collect(item, place, docs))
		}
		return errors.Join(errs...)
	case map[string]any:
		doc := Document{&unstructured.Unstructured{Object: value}, place}
		if items, has := value["items"]; has && strings.HasSuffix(doc.GetKind(), "List") {
			return collect(items, place, docs)
		}
		for _, key := range []string{"apiVersion", "kind"} {
			if text, _ := value[key].(string); text == "" {
				return fmt.Errorf("%s: %s: Required value: every object needs one; check its spelling and indentation", place, key)
			}
		}
		*docs = append(*docs, doc)
		return nil
	}
	return fmt.Errorf("%s: this is not a Kubernetes object, which has apiVersion, kind and metadata", place)
}
