package storage

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/service"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
	"github.com/berth-serving/berth/internal/testing/tool"
)

// fakeNameNode serves WebHDFS, and redirects reads to a data node.
func fakeNameNode(t *testing.T, objects files) http.HandlerFunc {
	dataNode := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		content := objects[strings.TrimPrefix(r.URL.Path, "/webhdfs/v1/")]
		if length, err := strconv.Atoi(r.FormValue("length")); err == nil {
			offset, _ := strconv.Atoi(r.FormValue("offset"))
			content = content[offset : offset+length]
		}
		fmt.Fprint(w, content)
	})
	status := func(name, suffix string) string {
		if content, ok := objects[name]; ok {
			return fmt.Sprintf(`{"type": "FILE", "pathSuffix": %q, "length": %d, "modificationTime": %d}`,
				suffix, len(content), crc32.ChecksumIEEE([]byte(content)))
		}
		return fmt.Sprintf(`{"type": "DIRECTORY", "pathSuffix": %q}`, suffix)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, "/webhdfs/v1/")
		entries := children(objects, name)
		switch _, isFile := objects[name]; {
		case r.FormValue("op") == "GETHOMEDIRECTORY":
			fmt.Fprint(w, `{"Path": "/user/ann"}`)
		case !isFile && len(entries) == 0:
			http.Error(w, `{"RemoteException": {"exception": "FileNotFoundException", "message": "File does not exist"}}`, http.StatusNotFound)
		case r.FormValue("op") == "GETFILESTATUS":
			fmt.Fprintf(w, `{"FileStatus": %s}`, status(name, ""))
		case r.FormValue("op") == "LISTSTATUS":
			for i, entry := range entries {
				entries[i] = status(path.Join(name, entry), path.Clean(entry))
			}
			fmt.Fprintf(w, `{"FileStatuses": {"FileStatus": [%s]}}`, strings.Join(entries, ","))
		default:
			http.Redirect(w, r, dataNode.URL+r.URL.RequestURI(), http.StatusTemporaryRedirect)
		}
	}
}

func hdfsSecret(t *testing.T, settings files) env.Vars {
	return env.Vars{"HDFS_SECRET_DIR": storagetest.Write(t, settings)}
}

func TestHDFS(t *testing.T) {
	nameNode := fakeNameNode(t, under("data/m/", model))
	active := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "ann&co", r.FormValue("doas"))
		assert.Equal(t, "blue", r.Header.Get("X-Team"))
		nameNode(w, r)
	})
	standby := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"RemoteException": {"exception": "StandbyException"}}`, http.StatusForbidden)
	})
	vars := hdfsSecret(t, files{
		"HDFS_NAMENODE": standby.URL + "; " + active.URL + "/\n", "HDFS_ROOTPATH": "/data/\r\n",
		"USER_PROXY": "ann&co\n", "HEADERS": "\uFEFF" + `{"X-Team": "blue"}`, "N_THREADS": `"2"`,
	})
	requireDownload(t, vars, "hdfs://m", model)
	requireDownload(t, vars, "webhdfs://m/weights.bin", files{"weights.bin": weights})
	requireDownload(t, with(vars, env.Vars{"STORAGE_IGNORE_PATTERNS": "pkg,*.bin"}), "hdfs:///data/m/", files{"config.json": "{}"})
	requireFailure(t, vars, "hdfs://absent", fault.NotFound, "File does not exist")
	requireFailure(t, hdfsSecret(t, nil), "hdfs://m", fault.Invalid, "HDFS_NAMENODE is not set")
}

func TestWhereHDFSPathsStart(t *testing.T) {
	server := serve(t, fakeNameNode(t, files{"m/f": "top", "data/m/f": "data", "user/ann/data/m/f": "home"}))
	for _, c := range []struct{ root, uri, want string }{
		{"", "hdfs://m", "top"}, {"/data", "hdfs://m", "data"}, {"/data", "hdfs:///m", "top"}, {"data", "hdfs://m", "home"}, {"data", "hdfs:///m", "top"},
	} {
		requireDownload(t, hdfsSecret(t, files{"HDFS_NAMENODE": server.URL, "HDFS_ROOTPATH": c.root}), c.uri, files{"f": c.want})
	}
}

func TestHDFSFileReplacedMidway(t *testing.T) {
	newer := files{"f": storagetest.Random("newer", len(weights))}
	before, after := fakeNameNode(t, files{"f": weights}), fakeNameNode(t, newer)
	var requests atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) > 3 {
			after(w, r)
		} else {
			before(w, r)
		}
	})
	requireDownload(t, hdfsSecret(t, files{"HDFS_NAMENODE": server.URL}), "hdfs://f", newer)
}

func TestHDFSMutualTLSFromAStorageSpec(t *testing.T) {
	server := httptest.NewUnstartedServer(fakeNameNode(t, under("m/", model)))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	encode := base64.StdEncoding.EncodeToString
	spec := fmt.Sprintf(`{"type": "hdfs", "HDFS_NAMENODE": %q, "TLS_CA": %q, "TLS_CERT": %[2]q, "TLS_KEY": %q}`,
		server.URL, encode([]byte(certificateOf(server))), encode(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	vars := with(hdfsSecret(t, nil), env.Vars{"STORAGE_CONFIG": spec})
	requireDownload(t, vars, "hdfs://m", model)
	requireFailure(t, with(vars, env.Vars{"STORAGE_OVERRIDE_CONFIG": `{"TLS_CA": "-----BEGIN"}`}), "hdfs://m", fault.Invalid, "must be base64")
}

// startKDC runs MIT Kerberos for the realm TEST. It returns a folder with
// krb5.conf and the keytabs "ann", "stale" and "http".
func startKDC(t *testing.T) string {
	sbin := tool.Conda(t, "krb5", "krb5=1.22") + "/sbin/"
	port, dir := storagetest.FreePorts(t, 1)[0], t.TempDir()
	config := fmt.Sprintf(`[libdefaults]
default_realm = TEST
udp_preference_limit = 1
[realms]
TEST = {
  kdc = %s
  kdc_listen = %[1]s
  kdc_tcp_listen = %[1]s
  database_name = %s/db
  key_stash_file = %[2]s/stash
}
`, "127.0.0.1:"+port, dir)
	require.NoError(t, os.WriteFile(dir+"/krb5.conf", []byte(config), 0o600))
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(sbin+program, args...)
		cmd.Env = []string{"KRB5_CONFIG=" + dir + "/krb5.conf", "KRB5_KDC_PROFILE=" + dir + "/krb5.conf"}
		return cmd
	}
	steps := []*exec.Cmd{command("kdb5_util", "create", "-s", "-P", "master")}
	for _, query := range []string{
		"addprinc -randkey +requires_preauth ann", "ktadd -k " + dir + "/stale ann", "ktadd -k " + dir + "/ann ann",
		"addprinc -randkey HTTP/127.0.0.1", "ktadd -k " + dir + "/http HTTP/127.0.0.1",
	} {
		steps = append(steps, command("kadmin.local", "-p", "admin", "-q", query))
	}
	for _, step := range steps {
		output, err := step.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	storagetest.Serve(t, command("krb5kdc", "-n"), port)
	return dir
}

func TestHDFSKerberos(t *testing.T) {
	t.Parallel()
	dir := startKDC(t)
	realm := storagetest.Read(t, dir)
	serviceKeys, err := keytab.Load(dir + "/http")
	require.NoError(t, err)
	server := serve(t, spnego.SPNEGOKRB5Authenticate(fakeNameNode(t, under("m/", model)), serviceKeys, service.DecodePAC(false)).ServeHTTP)
	settings := files{"HDFS_NAMENODE": server.URL, "KERBEROS_PRINCIPAL": "ann@TEST\n", "KERBEROS_KEYTAB": realm["ann"], "KERBEROS_CONFIG": realm["krb5.conf"]}

	requireDownload(t, hdfsSecret(t, settings), "hdfs://m", model)
	requireFailure(t, hdfsSecret(t, with(settings, files{"KERBEROS_KEYTAB": realm["stale"]})), "hdfs://m", fault.Denied, "denied by Kerberos")
	requireFailure(t, hdfsSecret(t, with(settings, files{"KERBEROS_KEYTAB": "text"})), "hdfs://m", fault.Invalid, "not a keytab")
	requireFailure(t, hdfsSecret(t, files{"HDFS_NAMENODE": server.URL}), "hdfs://m", fault.Denied, "HTTP 401")
}
