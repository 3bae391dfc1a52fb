package storage

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

func TestWebFilesAndArchives(t *testing.T) {
	tarball := storagetest.Gzip(t, storagetest.Tar(t, storagetest.Member{Name: "./1/weights.bin", Content: weights}))
	site := files{
		"/a/weights.bin": weights, "/empty": "", "/model.tar.gz": tarball, "/model.zip": storagetest.Zip(t, model),
		"/get": tarball, "/model.pt.gz": storagetest.Gzip(t, weights), "/raw.github/x.bin": "x", "/broken.zip": "PK",
	}
	server := serve(t, func(w http.ResponseWriter, r *http.Request) { sendFile(w, r, "v1", site[r.URL.Path]) })
	for path, want := range map[string]files{
		"/a/weights.bin":      {"weights.bin": weights},
		"/empty":              {"empty": ""},
		"/model.tar.gz?sig=1": {"1/weights.bin": weights},
		"/get?file=model.tgz": {"1/weights.bin": weights},
		"/model.zip":          model,
		"/model.pt.gz":        {"model.pt": weights},
		"/raw.github/x.bin":   {"x.bin": "x"},
	} {
		t.Run(path, func(t *testing.T) { requireDownload(t, nil, server.URL+path, want) })
	}
	requireFailure(t, nil, server.URL+"/broken.zip", fault.Corrupt, "broken.zip: it is not a valid zip file")
}

func TestWebServerWithoutRanges(t *testing.T) {
	for name, header := range map[string]http.Header{
		"with a length": {"Content-Length": {strconv.Itoa(len(weights))}},
		"chunked":       {},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
				request := requests.Add(1)
				w.Header()["Content-Length"] = header["Content-Length"]
				_, _ = io.WriteString(w, weights[:len(weights)/2])
				if request == 2 {
					panic(http.ErrAbortHandler)
				}
				_, _ = io.WriteString(w, weights[len(weights)/2:])
			})
			requireDownload(t, nil, server.URL+"/f", files{"f": weights})
			assert.EqualValues(t, 3, requests.Load())
		})
	}
}

func TestServerGoesSilentHalfway(t *testing.T) {
	content := weights[:testPartSize]
	half := len(content) / 2
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if asked := r.Header.Get("Range"); asked != "" {
			assert.Contains(t, []string{"bytes=0-0", fmt.Sprintf("bytes=%d-%d", half, len(content)-1)}, asked)
			sendFile(w, r, "v1", content)
			return
		}
		w.Header().Set("ETag", `"v1"`)
		_, _ = io.WriteString(w, content[:half])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	var progress []int64
	var notices []string
	dest := t.TempDir()
	_, err := newClient(t, env.Vars{"STORAGE_READ_TIMEOUT": "2"}).Download(t.Context(), Request{
		Source: server.URL + "/f", Dest: dest,
		OnProgress: func(p Progress) { progress = append(progress, p.Bytes) },
		OnNotice:   func(text string) { notices = append(notices, text) },
	})
	require.NoError(t, err)
	storagetest.Require(t, files{"f": content}, dest)
	assert.Subset(t, progress, []int64{0, int64(half), int64(len(content))})
	assert.Contains(t, strings.Join(notices, "\n"), "went silent; trying again")
}

func TestCredentialsStayOnTheirServer(t *testing.T) {
	var signature, redirects atomic.Int32
	cdn := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"Authorization", "X-Api-Key", "Referer"} {
			assert.Empty(t, r.Header.Get(name), name)
		}
		if r.Header.Get("Range") != "bytes=0-0" && r.FormValue("sig") == "1" {
			w.WriteHeader(http.StatusForbidden) // The first signature has expired.
			return
		}
		sendFile(w, r, "v1", weights)
	})
	origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer token" || r.Header.Get("X-Api-Key") != "42":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/f":
			http.Redirect(w, r, "/moved?secret=1", http.StatusFound)
		default:
			redirects.Add(1)
			http.Redirect(w, r, fmt.Sprint(cdn.URL, "/blob?sig=", signature.Add(1)), http.StatusFound)
		}
	})
	vars := env.Vars{"127.0.0.1-headers": "{\r\n\"authorization\": \"Bearer token\\n\", \"X-Api-Key\": 42}\r\n", "STORAGE_CONNECTIONS": "1"}
	requireDownload(t, vars, origin.URL+"/f", files{"f": weights})
	assert.EqualValues(t, 2, redirects.Load(), "one for each signature, not for each range")
	requireFailure(t, nil, origin.URL+"/f", fault.Denied, "access denied (HTTP 401)")
}

func TestPasswordInTheURL(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		sendFile(w, r, "v1", user+" "+password)
	})
	requireDownload(t, nil, strings.Replace(server.URL, "://", "://ann:p%40ss@", 1)+"/f", files{"f": "ann p@ss"})
}

func TestWebFailures(t *testing.T) {
	var failures atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/loop":
			http.Redirect(w, r, r.URL.String(), http.StatusFound)
		case "/login.bin":
			fmt.Fprint(w, "<!DOCTYPE html><p>Sign in")
		case "/failing":
			failures.Add(1)
			w.WriteHeader(http.StatusBadGateway)
		case "/tomorrow":
			w.Header().Set("Retry-After", "86400")
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			http.NotFound(w, r)
		}
	})
	closed := "http://127.0.0.1:" + storagetest.FreePorts(t, 1)[0]
	for _, c := range []struct {
		url    string
		kind   fault.Kind
		phrase string
	}{
		{server.URL + "/absent", fault.NotFound, "not found (HTTP 404)"},
		{server.URL + "/loop", fault.Unknown, "redirects more than 10 times"},
		{server.URL + "/login.bin", fault.Invalid, "sent a web page"},
		{server.URL + "/failing", fault.Unavailable, "(HTTP 502), on attempt 3 of 3"},
		{server.URL + "/tomorrow", fault.Unavailable, "asks for a wait of 24h"},
		{closed + "/f", fault.Unavailable, "connection refused"},
	} {
		signed := strings.Replace(c.url, "://", "://user:hunter2@", 1) + "?X-Amz-Signature=abcdef"
		message := requireFailure(t, env.Vars{"STORAGE_MAX_ATTEMPTS": "3"}, signed, c.kind, c.phrase)
		assert.Contains(t, message, c.url+": ")
		assert.NotRegexp(t, "hunter2|abcdef", message)
	}
	requireFailure(t, env.Vars{"127.0.0.1-headers": "Authorization: x"}, server.URL+"/f", fault.Invalid, "127.0.0.1-headers is not a JSON object")
}

func TestResumesAfterItWasStopped(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var served atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("sig") == "first" && served.Add(1) == 4 { // the probe and two parts have gone
			stop()
			<-r.Context().Done()
			return
		}
		sendFile(w, r, "v1", weights)
	})
	client, dest := newClient(t, env.Vars{"STORAGE_CONNECTIONS": "1"}), storagetest.Write(t, files{"other": "kept", "f": "old"})
	_, err := client.Download(ctx, Request{Source: server.URL + "/f?sig=first", Dest: dest})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, "old", storagetest.Read(t, dest)["f"])

	var last Progress
	_, err = client.Download(t.Context(), Request{
		Source: server.URL + "/f?sig=second", Dest: dest, Durable: true, OnProgress: func(p Progress) { last = p },
	})
	require.NoError(t, err)
	assert.EqualValues(t, 2*testPartSize, last.Reused)
	storagetest.Require(t, files{"other": "kept", "f": weights}, dest)
}

func TestAnotherQueryDoesNotResumeFromTheFirst(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	shards := map[string]string{"a": strings.Repeat("a", len(weights)), "b": weights}
	var served atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("shard") == "a" && served.Add(1) == 4 {
			stop()
			<-r.Context().Done()
			return
		}
		sendFile(w, r, "same", shards[r.FormValue("shard")])
	})
	client, dest := newClient(t, env.Vars{"STORAGE_CONNECTIONS": "1"}), t.TempDir()
	_, err := client.Download(ctx, Request{Source: server.URL + "/f?shard=a", Dest: dest})
	require.ErrorIs(t, err, context.Canceled)
	_, err = client.Download(t.Context(), Request{Source: server.URL + "/f?shard=b", Dest: dest})
	require.NoError(t, err)
	storagetest.Require(t, files{"f": weights}, dest)
}

func TestAnETagThatNeverHolds(t *testing.T) {
	var requests atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) { sendFile(w, r, fmt.Sprint(requests.Add(1)), weights) })
	assert.Empty(t, requireDownload(t, nil, server.URL+"/f", files{"f": weights}).Revision)
}

func TestAFileThatChangedOnceKeepsItsRevision(t *testing.T) {
	var requests atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		sendFile(w, r, fmt.Sprint(min(requests.Add(1), 2)), weights)
	})
	assert.Equal(t, "2", requireDownload(t, nil, server.URL+"/f", files{"f": weights}).Revision)
}

func TestARedirectThatSetsACookie(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch _, err := r.Cookie("guest"); {
		case r.URL.Path == "/share/f":
			http.SetCookie(w, &http.Cookie{Name: "guest", Value: "1", Path: "/"})
			http.Redirect(w, r, "/files/f", http.StatusFound)
		case err != nil:
			w.WriteHeader(http.StatusForbidden)
		default:
			sendFile(w, r, "v1", weights)
		}
	})
	client := newClient(t, nil)
	_, err := client.Download(t.Context(), Request{Source: server.URL + "/share/f", Dest: t.TempDir()})
	require.NoError(t, err)
	_, err = client.Download(t.Context(), Request{Source: server.URL + "/files/f", Dest: t.TempDir()})
	assert.ErrorContains(t, err, "access denied", "one download's cookies are not another's")
}

func TestAContentEncodingIsUndone(t *testing.T) {
	site := files{"/vocab.json": storagetest.Gzip(t, "{}"), "/m.tgz": storagetest.Gzip(t, storagetest.Tar(t, storagetest.Member{Name: "f", Content: "x"}))}
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		sendFile(w, r, "v1", site[r.URL.Path])
	})
	requireDownload(t, nil, server.URL+"/vocab.json", files{"vocab.json": "{}"})
	requireDownload(t, nil, server.URL+"/m.tgz", files{"f": "x"})
}
