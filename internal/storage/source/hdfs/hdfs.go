// Package hdfs reads from Hadoop's file system through the WebHDFS REST API.
package hdfs

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"strconv"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

const maxThreads = 256

// status is the API's FileStatus.
type status struct {
	Type             string `json:"type"`
	PathSuffix       string `json:"pathSuffix"`
	Length           int64  `json:"length"`
	FileID           int64  `json:"fileId"`
	ModificationTime int64  `json:"modificationTime"`
}

func (s status) version() string {
	return fmt.Sprintf("%d-%d-%d", s.FileID, s.ModificationTime, s.Length)
}

// List returns the file at name, or everything in that directory.
func List(ctx context.Context, cfg *source.Config, name string) (source.Listing, error) {
	settings, err := readSettings(cfg.Env)
	if err != nil {
		return source.Listing{}, err
	}
	c, err := newClient(cfg, settings)
	if err != nil {
		return source.Listing{}, err
	}
	threads, err := settings.Int(0, maxThreads, "N_THREADS")
	if err != nil {
		return source.Listing{}, err
	}
	root, err := c.resolve(ctx, settings.Get("HDFS_ROOTPATH"), name)
	if err != nil {
		return source.Listing{}, err
	}
	top, err := c.stat(ctx, root)
	if err != nil {
		return source.Listing{}, err
	}
	if top.Type != "DIRECTORY" {
		return source.Single(c.object(root, root, top)), nil
	}
	return source.Folder(func() (source.Listing, error) {
		listing := source.Listing{MatchTopLevel: true, MaxFiles: threads}
		err := source.Walk("", func(dir string) ([]string, error) { return c.listDir(ctx, root, dir, &listing) })
		return listing, err
	})
}

// resolve returns the absolute form of a path. A relative one starts at root, and a relative root in the user's home.
func (c *client) resolve(ctx context.Context, root, name string) (string, error) {
	if root == "" || path.IsAbs(name) {
		return path.Join("/", name), nil
	}
	var home struct{ Path string }
	if !path.IsAbs(root) {
		if err := c.call(ctx, "GETHOMEDIRECTORY", "/", &home); err != nil {
			return "", err
		}
	}
	return path.Join("/", home.Path, root, name), nil
}

func (c *client) listDir(ctx context.Context, root, dir string, listing *source.Listing) (subdirs []string, err error) {
	var answer struct{ FileStatuses struct{ FileStatus []status } }
	if err := c.call(ctx, "LISTSTATUS", path.Join(root, dir), &answer); err != nil {
		return nil, err
	}
	for _, s := range answer.FileStatuses.FileStatus {
		name := source.FolderPrefix(dir) + s.PathSuffix
		switch s.Type {
		case "DIRECTORY":
			subdirs = append(subdirs, name)
		case "FILE":
			err = listing.Add(c.object(path.Join(root, name), name, s))
		default:
			err = fault.New(fault.Unsafe, "%q is a symbolic link", name)
		}
		if err != nil {
			return nil, err
		}
	}
	return subdirs, nil
}

func (c *client) stat(ctx context.Context, name string) (status, error) {
	var answer struct{ FileStatus status }
	err := c.call(ctx, "GETFILESTATUS", name, &answer)
	return answer.FileStatus, err
}

func (c *client) object(absolute, relative string, listed status) transfer.Object {
	return transfer.Object{
		Path: relative, Size: listed.Length, Version: listed.version(),
		Open: func(ctx context.Context, r transfer.Range) (*transfer.Body, error) {
			query := url.Values{"op": {"OPEN"}}
			if !r.Whole() {
				query.Set("offset", strconv.FormatInt(r.Offset, 10))
				query.Set("length", strconv.FormatInt(r.Length, 10))
			}
			resp, err := c.get(ctx, absolute, query) //nolint:bodyclose // The engine closes it.
			if err != nil {
				return nil, err
			}
			return &transfer.Body{ReadCloser: resp.Body, Whole: r.Whole()}, nil
		},
		Confirm: func(ctx context.Context) error {
			now, err := c.stat(ctx, absolute)
			if err == nil && now.version() != listed.version() {
				return transfer.ErrChanged
			}
			return err
		},
	}
}
