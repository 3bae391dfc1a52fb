package logger

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/berth-serving/berth/internal/storage"
)

const (
	// maxExtension keeps a name within what every store accepts.
	maxExtension = 200
	// marshalCopies is roughly the memory that encoding an object takes, as a multiple of its events' size.
	marshalCopies = 8
)

// A storeSink writes each batch as one object.
type storeSink struct {
	folder *storage.Folder
	dir    string
	// common is the same in every record.
	common  record
	marshal func(context.Context, []record) (object []byte, extension string, err error)
	// memory limits the objects that are being encoded or written to room bytes in all. A larger object waits
	// until it is the only one.
	memory *semaphore.Weighted
	room   int64
}

func newStoreSink(ctx context.Context, cfg Config, u, source *url.URL, client *http.Client) (*storeSink, error) {
	s := &storeSink{
		dir: strings.TrimLeft(path.Join(cfg.Namespace, cfg.Service, cfg.Component, path.Clean("/"+cfg.Store.Path)), "/"),
		common: record{
			URL: u, SourceURI: source, InferenceService: cfg.Service, Namespace: cfg.Namespace, Component: cfg.Component,
			Endpoint: cfg.Endpoint, Annotations: cfg.Annotations, CertName: filepath.Base(cfg.AuthorityFile), TLSSkipVerify: cfg.SkipVerify,
		},
	}
	s.room = 2 * cfg.QueueBytes
	s.memory = semaphore.NewWeighted(s.room)
	cfg.Budget.SetAside(s.room)
	name := strings.ToLower(strings.TrimSpace(cfg.Store.Format))
	switch format := formats[name]; {
	case cfg.Store.MarshallerURL != "":
		s.marshal = func(ctx context.Context, records []record) ([]byte, string, error) {
			return marshalRemotely(ctx, client, cfg.Store.MarshallerURL, records, s.room)
		}
	case format != nil:
		s.marshal = func(_ context.Context, records []record) ([]byte, string, error) {
			object, err := format(records)
			return object, name, err
		}
	default:
		return nil, fmt.Errorf("--log-store-format is %q; use json, csv or parquet, or set --log-marshaller-url", cfg.Store.Format)
	}
	store, err := cfg.Store.Client()
	if err == nil {
		s.folder, err = store.OpenFolder(ctx, cfg.URL)
	}
	return s, err
}

func (s *storeSink) send(ctx context.Context, events []*event) error {
	var size int64
	for _, e := range events {
		size = min(size+marshalCopies*e.size(), s.room)
	}
	if err := s.memory.Acquire(ctx, size); err != nil {
		return err
	}
	defer s.memory.Release(size)
	records := make([]record, len(events))
	for i, e := range events {
		r := s.common
		r.Bytes, r.ContentType, r.ReqType, r.ID, r.Metadata, r.OccurrenceTime = e.body, e.contentType, typePrefix+e.kind, e.id, e.metadata, e.time
		records[i] = r
	}
	object, extension, err := s.marshal(ctx, records)
	if err != nil {
		return err
	}
	return s.folder.Put(ctx, path.Join(s.dir, objectName(events[0], extension)), object)
}

// objectName contains no id that a caller chose, because a caller could use that to overwrite another batch.
func objectName(first *event, extension string) string {
	id := first.id
	if first.chosen {
		id = uuid.NewString()
	}
	extension = url.PathEscape(cmp.Or(strings.TrimLeft(extension, "."), "json"))
	return id + "-" + first.kind + "." + extension[:min(len(extension), maxExtension)]
}
