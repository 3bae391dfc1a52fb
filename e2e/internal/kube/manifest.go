package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Render fills in a YAML template and decodes it.
func Render(manifest string, values any) ([]*unstructured.Unstructured, error) {
	text, err := Fill(manifest, values)
	if err != nil {
		return nil, err
	}
	return Decode(text)
}

// Fill fills in a YAML template. Templates pass each value through `json`, so that it stays one
// scalar whatever it holds.
func Fill(manifest string, values any) ([]byte, error) {
	t, err := template.New("manifest").Funcs(template.FuncMap{"json": toJSON}).Parse(manifest)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = t.Execute(&text, values)
	return text.Bytes(), err
}

// Decode returns the objects of a YAML stream.
func Decode(manifest []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest))
	for {
		object := &unstructured.Unstructured{}
		switch err := decoder.Decode(object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("decoding a manifest: %w", err)
		case len(object.Object) > 0:
			objects = append(objects, object)
		}
	}
}

func toJSON(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}
