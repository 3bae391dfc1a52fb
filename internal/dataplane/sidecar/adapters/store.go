package adapters

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/puller"
	"github.com/berth-serving/berth/internal/storage/tree"
)

const stateFile = "state.json"

// A state is what a restarted sidecar must know of one adapter. It lies beside a folder for each version.
type state struct {
	Name string `json:"name"`
	// Serving is the ID of the version that gets its requests, and Source says where that came from.
	Serving string `json:"serving,omitempty"`
	Source  source `json:"source,omitzero"`
	// Fetched and FetchedSource are the same for the last version which was downloaded whole.
	Fetched       string `json:"fetched,omitempty"`
	FetchedSource source `json:"fetchedSource,omitzero"`
	// Fatal is that of a version during whose load the server went down. It is never tried again.
	Fatal string `json:"fatal,omitempty"`
}

// A source has the digest of an adapter's spec, and the version that was found there.
type source struct{ Digest, Version string }

// idFor returns the ID under which the server is to have what a spec asks for. The manager
// holds the version that the first pod has loaded, which that pod need not load again.
func (known state) idFor(want sidecarapi.Spec) string {
	if known.Serving != "" && known.Source == (source{want.Digest(), cmp.Or(want.Version, known.Source.Version)}) {
		return known.Serving
	}
	return sidecarapi.AdapterID(known.Name, want.StorageURI+"\n"+want.Version)
}

// A store is a puller.Store for adapters. It loads a new version beside the last, which serves on if that fails.
type store struct {
	api      v1alpha2.LiveAdapters
	dir      string
	download puller.Download
	server   puller.Server
	table    *table

	// loading lets one load run at a time, so that a crash of the server is blamed on the right adapter.
	loading sync.Mutex

	mu sync.Mutex
	// lost names the adapters that a restarted server has not been given again.
	lost sets.Set[string]
}

func (s *store) folder(name string) string { return filepath.Join(s.dir, digest.Bytes([]byte(name))) }

func readState(folder string) (known state) {
	data, _ := os.ReadFile(filepath.Join(folder, stateFile))
	_ = json.Unmarshal(data, &known) // A new adapter has none.
	return known
}

func (s *store) save(known state) error {
	data, _ := json.Marshal(known) // Strings always marshal.
	return errors.Join(os.MkdirAll(s.folder(known.Name), tree.DirMode), os.WriteFile(filepath.Join(s.folder(known.Name), stateFile), data, tree.FileMode))
}

// Names also lets the versions that served before a restart of the sidecar go on.
func (s *store) Names() (names []string, _ error) {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if known := readState(filepath.Join(s.dir, entry.Name())); known.Name != "" {
			names, err = append(names, known.Name), errors.Join(err, s.table.replace(context.Background(), known.Name, known.Serving))
		}
	}
	return names, err
}

func (s *store) Version(name string) string { return readState(s.folder(name)).Source.Version }

func (*store) Accepts(name string) bool { return name != "" }

func (s *store) Install(ctx context.Context, name string, want sidecarapi.Spec) (phase sidecarapi.Phase, err error) {
	known := readState(s.folder(name))
	known.Name = name
	id := known.idFor(want)
	if err := s.restore(ctx, &known); err != nil {
		return sidecarapi.LoadFailed, err
	}
	if known.Serving != id {
		if err := s.fetch(ctx, &known, id, want); err != nil {
			return sidecarapi.DownloadFailed, err
		}
		if err := s.load(ctx, &known, id); err != nil {
			return sidecarapi.LoadFailed, err
		}
		known.Source = known.FetchedSource
	}
	if err := s.serve(ctx, known, id); err != nil {
		return sidecarapi.LoadFailed, err
	}
	return sidecarapi.Loaded, nil
}

// restore gives a restarted server the version that was serving, which need not be the one that is wanted now.
func (s *store) restore(ctx context.Context, known *state) error {
	if known.Serving == "" {
		return nil
	}
	err := s.load(ctx, known, known.Serving)
	if errors.Is(err, puller.ErrServerDown) || ctx.Err() != nil {
		return err
	}
	if err != nil { // The version that is wanted is tried next, and its error is the one to report.
		known.Serving, err = "", s.table.replace(ctx, known.Name, "")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lost.Delete(known.Name)
	return err
}

func (s *store) fetch(ctx context.Context, known *state, id string, want sidecarapi.Spec) error {
	if known.Fetched == id {
		return nil
	}
	dir := filepath.Join(s.folder(known.Name), id)
	if err := errors.Join(s.save(*known), s.sweep(ctx, known.Name, known.Serving, id)); err != nil {
		return err
	}
	version, err := s.download(ctx, want, dir)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, s.api.File)); err != nil {
		return fmt.Errorf("the source has no %s, so it is not an adapter; name the folder that holds that file", s.api.File)
	}
	known.Fetched, known.FetchedSource = id, source{want.Digest(), version}
	return s.save(*known)
}

func (s *store) load(ctx context.Context, known *state, id string) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	if known.Fatal == id {
		return errors.New("the model server went down while it loaded this adapter, so this pod does not try again; give the adapter another source")
	}
	if loaded, err := s.loaded(ctx); err != nil || loaded.Has(id) {
		return err
	}
	status, reply, err := s.call(ctx, s.api.LoadPath, id, filepath.Join(s.folder(known.Name), id))
	switch {
	case errors.Is(err, puller.ErrServerDown) || ctx.Err() != nil:
	case err != nil:
		known.Fatal = id
		err = errors.Join(err, s.save(*known))
	case status != http.StatusOK:
		err = fmt.Errorf("the model server answered %d to the load: %s", status, puller.Shorten(strings.ReplaceAll(reply, id, known.Name)))
	}
	return err
}

// serve gives an adapter's requests to a version, or with an empty ID to none. It removes the others once their streams have ended.
func (s *store) serve(ctx context.Context, known state, id string) error {
	if known.Serving, known.Fetched, known.FetchedSource = id, id, known.Source; id != "" {
		if err := s.save(known); err != nil {
			return err
		}
	}
	if err := s.table.replace(ctx, known.Name, id); err != nil {
		return err
	}
	return s.sweep(ctx, known.Name, id)
}

// sweep unloads and deletes all versions of an adapter but the given ones.
func (s *store) sweep(ctx context.Context, name string, kept ...string) error {
	entries, _ := os.ReadDir(s.folder(name)) // Without a folder there is no version.
	for _, entry := range entries {
		if !entry.IsDir() || sets.New(kept...).Has(entry.Name()) {
			continue
		}
		// Any status will do, since the server may never have had this version.
		if _, _, err := s.call(ctx, s.api.UnloadPath, entry.Name(), ""); err != nil && !errors.Is(err, puller.ErrServerDown) {
			return err
		}
		if err := os.RemoveAll(filepath.Join(s.folder(name), entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) Remove(ctx context.Context, name string) error {
	s.mu.Lock()
	s.lost.Delete(name)
	s.mu.Unlock()
	if err := s.serve(ctx, state{Name: name}, ""); err != nil {
		return err
	}
	return os.RemoveAll(s.folder(name))
}

func (s *store) Has(_ context.Context, name string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.lost.Has(name), nil
}

func (s *store) call(ctx context.Context, path, id, dir string) (status int, reply string, _ error) {
	body, _ := json.Marshal(struct {
		Name string `json:"lora_name"`
		Path string `json:"lora_path,omitempty"`
	}{id, dir}) // Strings always marshal.
	return s.server.Do(ctx, http.MethodPost, path, string(body), puller.LoadTimeout)
}

// loaded returns the names in the server's list of models. A server that is still starting counts as down.
func (s *store) loaded(ctx context.Context) (sets.Set[string], error) {
	status, reply, err := s.server.Do(ctx, http.MethodGet, "/v1/models", "", puller.AskTimeout)
	var list struct{ Data []struct{ ID string } }
	switch {
	case err != nil:
		return nil, err
	case status == http.StatusUnauthorized:
		return nil, errors.New("the model server asks for an API key; give it that through envFrom, which this container reads too")
	case status != http.StatusOK || json.Unmarshal([]byte(reply), &list) != nil:
		return nil, puller.ErrServerDown
	}
	ids := sets.New[string]()
	for _, model := range list.Data {
		ids.Insert(model.ID)
	}
	return ids, nil
}

// check returns the adapters that the server has lost. One that has restarted lists none, while one that is
// short of memory may drop some by itself and load them again on demand. A server that is only slow has lost none.
func (s *store) check(ctx context.Context) (lost []string, _ error) {
	serving := s.table.names()
	loaded, err := s.loaded(ctx)
	if errors.Is(err, puller.ErrServerDown) {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && loaded.Intersection(sets.KeySet(serving)).Len() == 0 {
		for _, name := range serving {
			s.lost.Insert(name)
		}
	}
	return s.lost.UnsortedList(), nil
}
