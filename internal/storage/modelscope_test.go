package storage

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
)

const modelScopeCap = 3000

// fakeModelScope serves the model org/model at the revisions master and v1/rc. Large files are on another server.
func fakeModelScope(t *testing.T, repo files) http.HandlerFunc {
	cdn := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization")+r.Header.Get("Cookie"))
		sendFile(alwaysOK{w}, r, "cdn", weights)
	})
	return func(w http.ResponseWriter, r *http.Request) {
		content, found := repo[r.FormValue("FilePath")]
		switch revision := r.FormValue("Revision"); {
		case revision != "master" && revision != "v1/rc":
			fmt.Fprint(w, `{"Code": 200, "Success": true, "Data": {"Files": null}}`)
		case r.URL.Path == "/api/v1/models/org/model/repo/files":
			entries := modelScopeTree(repo, r.FormValue("Root"), r.FormValue("Recursive") == "True")
			_ = json.NewEncoder(w).Encode(map[string]any{"Code": 200, "Data": map[string]any{"Files": entries[:min(len(entries), modelScopeCap)]}})
		case r.URL.Path != "/api/v1/models/org/model/repo" || !found:
			http.Error(w, `{"Code": 10010205001, "Success": false, "Message": "record not found"}`, http.StatusNotFound)
		case content == weights:
			http.Redirect(w, r, cdn.URL+"/blob?auth_key=x", http.StatusFound)
		default:
			sendFile(alwaysOK{w}, r, "scope", content)
		}
	}
}

func modelScopeTree(repo files, root string, recursive bool) (entries []map[string]any) {
	seen := map[string]bool{}
	for _, file := range repo.Names() {
		entry := map[string]any{"Type": "blob", "Size": len(repo[file]), "Sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(repo[file])))}
		for name := file; name != "." && !seen[name]; name, entry = path.Dir(name), map[string]any{"Type": "tree"} {
			seen[name], entry["Path"] = true, name
			if rest, inside := strings.CutPrefix("/"+name, strings.TrimSuffix("/"+root, "/")+"/"); inside && (recursive || !strings.Contains(rest, "/")) {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

// alwaysOK sends a range with the status 200, as ModelScope does.
type alwaysOK struct{ http.ResponseWriter }

func (w alwaysOK) WriteHeader(int) { w.ResponseWriter.WriteHeader(http.StatusOK) }

func TestModelScope(t *testing.T) {
	repo := with(model, files{"data.zip": "not unpacked"})
	vars := env.Vars{"MODELSCOPE_ENDPOINT": serve(t, fakeModelScope(t, repo)).URL + "/", "MODELSCOPE_DOMAIN": "not an address"}
	assert.Equal(t, len(repo), requireDownload(t, vars, "modelscope://org/model", repo).Verified)
	requireDownload(t, with(vars, env.Vars{"STORAGE_ALLOW_PATTERNS": "*.zip"}), "modelscope://org/model:v1/rc", files{"data.zip": "not unpacked"})
	requireFailure(t, vars, "modelscope://org/model:v9", fault.NotFound, `no files at the revision "v9"`)
	requireFailure(t, vars, "modelscope://org/other", fault.NotFound, "if the model is private, set MODELSCOPE_API_TOKEN (HTTP 404, record not found)")
}

func TestModelScopeToken(t *testing.T) {
	scope := fakeModelScope(t, model)
	vars := env.Vars{"MODELSCOPE_DOMAIN": serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch cookie, err := r.Cookie("m_session_id"); {
		case err != nil:
			fmt.Fprint(w, `{"Code": 10010101001, "Success": false, "Message": "sign in"}`)
		case cookie.Value != "ms-accepted" || r.Header.Get("Authorization") != "Bearer ms-accepted":
			http.Error(w, `{"Message": "bad token `+cookie.Value+`"}`, http.StatusForbidden)
		default:
			scope(w, r)
		}
	}).URL}
	token := func(value string) env.Vars { return with(vars, env.Vars{"MODELSCOPE_API_TOKEN": value}) }
	requireDownload(t, token("ms-accepted\n"), "modelscope://org/model", model)
	requireFailure(t, token(""), "modelscope://org/model", fault.Unknown, "sign in); check the model's name, and set MODELSCOPE_API_TOKEN")
	requireFailure(t, token("ms-mistyped"), "modelscope://org/model", fault.Denied, "bad token [redacted]")
	requireFailure(t, token("Bearer ms-accepted"), "modelscope://org/model", fault.Invalid, "the token alone")
}

func TestModelScopeListsPastItsCap(t *testing.T) {
	nested, flat := files{"z/last.json": "z", "top.json": "top"}, files{}
	wanted := with(nested, nil)
	for i := range modelScopeCap {
		nested[fmt.Sprintf("data/%d/%d", i%2, i)], flat[fmt.Sprint("data/", i)] = "", ""
	}
	at := func(repo files) env.Vars {
		return env.Vars{"MODELSCOPE_ENDPOINT": serve(t, fakeModelScope(t, repo)).URL, "STORAGE_ALLOW_PATTERNS": "*.json"}
	}
	requireDownload(t, at(nested), "modelscope://org/model", wanted)
	requireFailure(t, at(flat), "modelscope://org/model", fault.Unsafe, `the folder "/data" has 3000 entries or more`)
}

func TestModelScopeBranchMovesDuringTheDownload(t *testing.T) {
	for _, next := range []files{{"a": "new", "b": "old"}, {"b": "old"}, {"a": "old", "b": "old", "c": "new"}} {
		before, after := fakeModelScope(t, files{"a": "old", "b": "old"}), fakeModelScope(t, next)
		var moved atomic.Bool
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if moved.Swap(true) {
				after(w, r)
			} else {
				before(w, r)
			}
		})
		requireDownload(t, env.Vars{"MODELSCOPE_ENDPOINT": server.URL}, "modelscope://org/model", next)
	}
}
