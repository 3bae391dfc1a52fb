package release

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const (
	// KrewFile is the plugin's manifest for krew, kubectl's plugin manager.
	KrewFile = "krew-berth.yaml"
	homepage = "https://github.com/berth-serving/berth"
)

type krewPlugin struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            krewSpec          `json:"spec"`
}

type krewSpec struct {
	Version          string         `json:"version"`
	Homepage         string         `json:"homepage"`
	ShortDescription string         `json:"shortDescription"`
	Platforms        []krewPlatform `json:"platforms"`
}

type krewPlatform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Bin      string               `json:"bin"`
}

// krewArchive packs the plugin with the licence, which krew's index asks for.
func (d *dist) krewArchive(c Component, platform v1.Platform, file string, program []byte) error {
	license, err := os.ReadFile(d.source.Path("LICENSE"))
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	bin, w := executable(plugin, platform), zip.NewWriter(&archive)
	if err := errors.Join(w.AddFS(fstest.MapFS{bin: {Data: program, Mode: 0o755}, "LICENSE": {Data: license, Mode: 0o644}}), w.Close()); err != nil {
		return err
	}
	d.archives = append(d.archives, krewPlatform{
		Selector: metav1.LabelSelector{MatchLabels: map[string]string{"os": platform.OS, "arch": platform.Architecture}},
		URI:      fmt.Sprintf("%s/releases/download/%s/%s/%s", homepage, c.Name, c.Version, file),
		SHA256:   fmt.Sprintf("%x", sha256.Sum256(archive.Bytes())), Bin: bin,
	})
	return os.WriteFile(d.add(file), archive.Bytes(), 0o644)
}

func (d *dist) krewManifest(context.Context) error {
	i := slices.IndexFunc(d.Components, func(c Component) bool { return c.Name == plugin })
	if i < 0 {
		return nil
	}
	text, err := yaml.Marshal(krewPlugin{
		TypeMeta: metav1.TypeMeta{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin"},
		Metadata: metav1.ObjectMeta{Name: "berth"},
		Spec:     krewSpec{Version: d.Components[i].Version, Homepage: homepage, ShortDescription: "Explain, preview and call served models", Platforms: d.archives},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(d.add(KrewFile), text, 0o644)
}
