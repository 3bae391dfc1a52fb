package storage

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

func keyAt(url, id string) env.Vars {
	return env.Vars{"CONFIDENTIAL_ENABLED": "True", "CDH_ADDR": url, "CONFIDENTIAL_RESOURCE_ID": id}
}

func TestFetchKeyWaitsForItsServer(t *testing.T) {
	var requests atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/cdh/resource/default/key/model.v1", r.URL.Path)
		switch requests.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, modelKey)
		}
	})
	vars, waits := keyAt(server.URL+"/", "kbs:///default/key/model.v1"), 0
	key, err := newClient(t, vars).FetchKey(t.Context(), func(string) { waits++ })
	require.NoError(t, err)
	assert.Equal(t, modelKey, string(key))
	assert.Equal(t, 2, waits)

	key, err = newClient(t, with(vars, env.Vars{"CONFIDENTIAL_ENABLED": "false"})).FetchKey(t.Context(), nil)
	assert.NoError(t, err)
	assert.Nil(t, key)
}

func TestFetchKeyFailures(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch path.Base(r.URL.Path) {
		case "line":
			fmt.Fprintln(w, secret)
		case "silent":
			<-r.Context().Done()
		default:
			http.Error(w, secret, http.StatusNotFound)
		}
	}).URL
	for _, c := range []struct {
		vars   env.Vars
		kind   fault.Kind
		phrase string
	}{
		{keyAt(url, ""), fault.Invalid, "CONFIDENTIAL_RESOURCE_ID is not set"},
		{keyAt(url, secret), fault.Invalid, "is not a resource ID"},
		{keyAt(url, "kbs:///../../a"), fault.Invalid, "is not a resource ID"},
		{env.Vars{"CONFIDENTIAL_ENABLED": "ture"}, fault.Invalid, "set it to true or false"},
		{keyAt(url, "kbs:///a/b/absent"), fault.NotFound, "check that the key broker has this resource"},
		{keyAt(url, "kbs:///a/b/line"), fault.Undecrypted, "it has 33 bytes"},
		{with(keyAt(url, "kbs:///a/b/silent"), env.Vars{"STORAGE_READ_TIMEOUT": "0.05"}), fault.Unavailable, "no key within 50ms"},
		{keyAt("127.0.0.1:"+storagetest.FreePorts(t, 1)[0], "kbs:///a/b/c"), fault.Unavailable, "on attempt 6 of 6; check CDH_ADDR"},
	} {
		_, err := newClient(t, c.vars).FetchKey(t.Context(), func(string) {})
		require.ErrorContains(t, err, c.phrase)
		assert.Equal(t, c.kind, fault.KindOf(err), err)
		assert.NotContains(t, err.Error(), secret)
	}
}

// FuzzResourceID checks that no ID leads away from the key server's resources.
func FuzzResourceID(f *testing.F) {
	f.Add("kbs:///default/key/.model-1")
	f.Add("kbs:///a/../c")
	f.Fuzz(func(t *testing.T, id string) {
		if u, err := newClient(t, keyAt("keys.test", id)).keyURL(); err == nil {
			require.Equal(t, "http://keys.test"+path.Clean(u.Path), u.String())
			require.Equal(t, 5, strings.Count(u.Path, "/"))
		}
	})
}
