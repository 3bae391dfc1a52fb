package main

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
)

// disk answers with the size of each file under dir, and -1 for each folder.
func disk(dir string) http.Handler {
	list := func(w http.ResponseWriter, _ *http.Request) {
		sizes := map[string]int64{}
		_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				sizes[name] = -1
			} else if info, err := os.Lstat(dir + "/" + name); err == nil {
				sizes[name] = info.Size()
			}
			return nil // Files come and go meanwhile.
		})
		_ = json.NewEncoder(w).Encode(sizes)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /list", list)
	mux.HandleFunc("POST /remove/{path...}", func(w http.ResponseWriter, r *http.Request) {
		root, err := os.OpenRoot(dir)
		if err == nil {
			defer root.Close()
			// Moved aside first, it is gone at once, and the agent's repair cannot get in the way.
			err = root.Rename(r.PathValue("path"), "removed")
		}
		if err == nil {
			err = root.RemoveAll("removed")
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		list(w, r)
	})
	mux.HandleFunc("POST /read/{path...}", func(w http.ResponseWriter, r *http.Request) {
		content, _ := fs.ReadFile(os.DirFS(dir), r.PathValue("path")) // An absent file reads as empty.
		_ = json.NewEncoder(w).Encode(content)
	})
	// This answers with its error, if any.
	mux.HandleFunc("POST /corrupt/{path...}", func(w http.ResponseWriter, r *http.Request) {
		var failure string
		if err := corrupt(dir, r.PathValue("path")); err != nil {
			failure = err.Error()
		}
		_ = json.NewEncoder(w).Encode(failure)
	})
	return mux
}

// corrupt changes a file's first byte, and keeps its size and time.
func corrupt(dir, name string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return err
	}
	if _, err := file.WriteString("!"); err != nil {
		return err
	}
	return root.Chtimes(name, before.ModTime(), before.ModTime())
}
