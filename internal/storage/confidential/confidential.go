// Package confidential turns a folder with encrypted files into one with their plaintext.
package confidential

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-serving/berth/internal/storage/jwe"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// Job is the decryption of one folder.
type Job struct {
	Key []byte
	// From is used up. Its other files move to To, which must not exist yet.
	From, To string
	// Draft is a free name on the same file system. It holds each plaintext until its tag is verified.
	Draft string
	// Limit returns how far a compressed file of that size may expand.
	Limit  func(size int64) int64
	Notice func(string)
}

// Run returns the paths in To that were decrypted. If it fails, From has only whole files, as they came.
func (j Job) Run(ctx context.Context) (decrypted []string, err error) {
	files, err := j.find(ctx)
	if err != nil {
		return nil, err
	}
	if len(files) > 0 {
		j.Notice("decrypting")
	}
	if err := os.Mkdir(j.To, tree.DirMode); err != nil {
		return nil, err
	}
	for _, f := range files {
		err := j.decrypt(ctx, f)
		// A damaged copy goes too, or every later run would resume from it.
		if err == nil || errors.Is(err, jwe.ErrDamaged) {
			err = errors.Join(err, os.Remove(filepath.Join(j.From, f.path)))
		}
		if err != nil {
			return nil, fmt.Errorf("cannot decrypt %s: %w", f.path, err)
		}
		decrypted = append(decrypted, f.plainPath)
	}
	return decrypted, j.moveRest()
}

func (j Job) decrypt(ctx context.Context, f encrypted) error {
	in, err := open(filepath.Join(j.From, f.path))
	if err != nil {
		return err
	}
	defer in.Close()
	message, err := jwe.Parse(in.content())
	if err != nil {
		return err
	}
	if err := tree.CheckSpace(j.To, message.Size()); err != nil {
		return err
	}
	draft, err := os.OpenFile(j.Draft, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, in.plainMode())
	if err != nil {
		return err
	}
	defer os.Remove(j.Draft)
	if err := errors.Join(message.Decrypt(ctx, draft, j.Key, j.Limit(in.info.Size())), draft.Close()); err != nil {
		return err
	}
	name := filepath.Join(j.To, f.plainPath)
	if err := os.MkdirAll(filepath.Dir(name), tree.DirMode); err != nil {
		return err
	}
	return os.Rename(j.Draft, name)
}

// moveRest drops a plain file whose name a plaintext has taken, since only the plaintext is authentic.
func (j Job) moveRest() error {
	return walk(j.From, func(path string, entry fs.DirEntry) error {
		to := filepath.Join(j.To, path)
		if entry.IsDir() {
			return os.MkdirAll(to, tree.DirMode)
		}
		if _, err := os.Lstat(to); err == nil {
			j.Notice(path + " is left out, since an encrypted file has the same name")
			return nil
		}
		return os.Rename(filepath.Join(j.From, path), to)
	})
}

// walk gives visit paths that are relative to dir.
func walk(dir string, visit func(path string, entry fs.DirEntry) error) error {
	return filepath.WalkDir(dir, func(full string, entry fs.DirEntry, err error) error {
		if err != nil || full == dir {
			return err
		}
		return visit(full[len(dir)+1:], entry)
	})
}
