package logger

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/storage"
	"github.com/berth-serving/berth/internal/storage/env"
)

type delivery struct {
	path   string
	header http.Header
	body   []byte
}

// recordTo returns a sink that passes on what it gets.
func recordTo(deliveries chan<- delivery) http.Handler {
	return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		deliveries <- delivery{r.URL.Path, r.Header, body}
	})
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// start returns a logger with one worker, which keeps the events in order.
func start(t *testing.T, url string, adjust func(*Config)) *Logger {
	cfg := Config{
		URL: url, Requests: true, Responses: true, Workers: 1, QueueBytes: 1 << 20,
		Source: "pod-1", Service: "m", Namespace: "ns", Component: "predictor", AuthorityFile: filepath.Join(t.TempDir(), "ca.crt"),
	}
	adjust(&cfg)
	l, err := New(t.Context(), cfg, nil, zap.NewNop())
	require.NoError(t, err)
	return l
}

// predict calls a server that answers in capitals, and refuses "bad". Header holds names and values in turn.
func predict(l *Logger, body string, header ...string) string {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	l.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) == "bad" {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = w.Write(bytes.ToUpper(body))
	})).ServeHTTP(w, r)
	return w.Body.String()
}

func (l *Logger) count(outcome string) int {
	return int(testutil.ToFloat64(l.outcomes.WithLabelValues(outcome)))
}

func TestCloudEvents(t *testing.T) {
	events := make(chan delivery, 9)
	l := start(t, serve(t, recordTo(events)), func(c *Config) {
		c.Headers, c.Annotations = []string{"x-team", "X-Absent"}, map[string]string{"k": "v"}
	})
	assert.Equal(t, "ASK", predict(l, "ask", "Content-Type", "text/csv", "X-Team", "a", "X-Team", "b", "Authorization", "secret"))
	predict(l, "bad", "Ce-Id", "own")
	l.Close(time.Minute)

	require.Len(t, events, 3, "a refusal is not logged")
	asked, answered, refused := <-events, <-events, <-events
	assert.Equal(t, []string{"ask", "ASK", "bad"}, []string{string(asked.body), string(answered.body), string(refused.body)})
	assert.Len(t, asked.header.Get("Ce-Id"), 36)
	for kind, e := range map[string]delivery{"request": asked, "response": answered} {
		for name, want := range map[string]string{
			"Ce-Specversion": "1.0", "Ce-Type": "org.kubeflow.serving.inference." + kind, "Ce-Id": asked.header.Get("Ce-Id"), "Ce-Source": "pod-1",
			"Ce-Inferenceservicename": "m", "Ce-Namespace": "ns", "Ce-Component": "predictor", "Content-Type": "text/csv",
			"Ce-Metadata": `{"X-Team":["a","b"]}`, "Ce-Annotations": `{"k":"v"}`, "Authorization": "",
		} {
			assert.Equal(t, want, e.header.Get(name), name)
		}
		for _, name := range []string{"Ce-Time", "Ce-Recordedtime"} {
			_, err := time.Parse(time.RFC3339Nano, e.header.Get(name))
			assert.NoError(t, err)
		}
	}
	assert.Equal(t, []string{"own", "{}"}, []string{refused.header.Get("Ce-Id"), refused.header.Get("Ce-Metadata")})
}

func TestASlowSinkSlowsNoPrediction(t *testing.T) {
	release := make(chan struct{})
	l := start(t, serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release })), func(c *Config) {
		c.Responses, c.QueueBytes = false, 10*(eventOverhead+36+1)
	})
	for range 100 {
		require.Equal(t, "A", predict(l, "a"))
	}
	large := strings.Repeat("a", int(l.cfg.QueueBytes))
	assert.Equal(t, strings.ToUpper(large), predict(l, large))
	close(release)
	l.Close(time.Minute)
	assert.Equal(t, []int{10, 90, 1}, []int{l.count(sent), l.count(queueFull), l.count(tooLarge)})
}

func TestCloseGivesUpOnADeadSink(t *testing.T) {
	l := start(t, serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})), func(*Config) {})
	predict(l, "a")
	l.Close(time.Millisecond)
	assert.Equal(t, 2, l.count(failed))
}

func TestTrust(t *testing.T) {
	sink := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	sink.Config.ErrorLog = zap.NewStdLog(zap.NewNop())
	sink.StartTLS()
	defer sink.Close()
	delivered := func(adjust func(*Config)) int {
		l := start(t, sink.URL, adjust)
		predict(l, "a")
		l.Close(time.Minute)
		return l.count(sent)
	}
	assert.Zero(t, delivered(func(*Config) {}))
	assert.Equal(t, 2, delivered(func(c *Config) { c.SkipVerify = true }))
	assert.Equal(t, 2, delivered(func(c *Config) {
		require.NoError(t, os.WriteFile(c.AuthorityFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sink.Certificate().Raw}), 0o600))
	}))
}

func startStore(t *testing.T, store StoreConfig) (*Logger, <-chan delivery) {
	objects := make(chan delivery, 9)
	vars := env.Vars{"AWS_ENDPOINT_URL": serve(t, recordTo(objects)), "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
	store.Path, store.Client = "/logs/", func() (*storage.Client, error) { return storage.NewClient(vars) }
	l := start(t, "s3://bucket/prefix", func(c *Config) { c.Store, c.Headers = store, []string{"X-Team"} })
	t.Cleanup(func() { l.Close(time.Minute) })
	predict(l, "ask", "Ce-Id", "7", "X-Team", "a")
	return l, objects
}

const folder = "/bucket/prefix/ns/m/predictor/logs/"

func named(ending string) string { return "^" + folder + `[-0-9a-f]{36}-` + ending + "$" }

func TestJSONObjects(t *testing.T) {
	l, objects := startStore(t, StoreConfig{Format: "json", BatchSize: 1})
	object := <-objects
	assert.Regexp(t, named("request.json"), object.path)
	assert.Regexp(t, `^{"url":{"Scheme":"s3",.*"Host":"bucket".*},"bytes":"YXNr","reqType":"org.kubeflow.serving.inference.request","id":"7",`+
		`"sourceUri":{.*},"inferenceService":"m","namespace":"ns","component":"predictor","metadata":{"X-Team":\["a"\]},"certName":"ca.crt","occurrenceTime":".+"}$`,
		string(object.body))
	assert.Regexp(t, named("response.json"), (<-objects).path)

	predict(l, "bad", "Ce-Id", "7")
	assert.NotEqual(t, object.path, (<-objects).path, "a caller cannot overwrite a record")

	predict(l, "bad")
	var own record
	object = <-objects
	require.NoError(t, json.Unmarshal(object.body, &own))
	assert.Equal(t, folder+own.ID+"-request.json", object.path)
}

func TestABatchIsWrittenWhenItIsOldOrThePodStops(t *testing.T) {
	_, byAge := startStore(t, StoreConfig{Format: "json", BatchSize: 9, BatchInterval: time.Millisecond})
	assert.Regexp(t, named("request.json"), (<-byAge).path)

	l, objects := startStore(t, StoreConfig{Format: "json", BatchSize: 9})
	l.StopBatching()
	var records []struct{ Bytes []byte }
	require.NoError(t, json.Unmarshal((<-objects).body, &records))
	assert.Equal(t, []struct{ Bytes []byte }{{[]byte("ask")}, {[]byte("ASK")}}, records)
}

func TestTables(t *testing.T) {
	want := row{"s3://bucket/prefix", "QVNL", "", typePrefix + "response", "7", "pod-1", "m", "ns", "predictor", "", `{"X-Team":["a"]}`, "{}", "ca.crt", false}

	_, objects := startStore(t, StoreConfig{Format: "parquet", BatchSize: 2})
	object := <-objects
	assert.Regexp(t, named("request.parquet"), object.path)
	rows, err := parquet.Read[row](bytes.NewReader(object.body), int64(len(object.body)))
	require.NoError(t, err)
	assert.Equal(t, []row{want}, rows[1:])
	file, err := parquet.OpenFile(bytes.NewReader(object.body), int64(len(object.body)))
	require.NoError(t, err)
	payloads := file.ColumnIndexes()[1]
	assert.Equal(t, []string{"QVNL", "YXNr"}, []string{string(payloads.MinValues[0]), string(payloads.MaxValues[0])}, "readers skip pages by these")

	_, objects = startStore(t, StoreConfig{Format: " CSV", BatchSize: 2})
	lines, err := csv.NewReader(bytes.NewReader((<-objects).body)).ReadAll()
	require.NoError(t, err)
	require.Len(t, lines, 3)
	assert.Equal(t, "url,bytes,contentType,reqType,id,sourceUri,inferenceService,namespace,component,endpoint,metadata,annotations,certName,tlsSkipVerify",
		strings.Join(lines[0], ","))
	assert.Equal(t, []string{want.URL, want.Bytes, "", want.ReqType, "7", "pod-1", "m", "ns", "predictor", "", want.Metadata, "{}", "ca.crt", "false"}, lines[2])
}

func TestALargePayloadLeavesParquetWithoutAnIndex(t *testing.T) {
	large := record{URL: &url.URL{}, SourceURI: &url.URL{}, Bytes: bytes.Repeat([]byte("x"), maxIndexed)}
	object, err := toParquet([]record{large})
	require.NoError(t, err)
	file, err := parquet.OpenFile(bytes.NewReader(object), int64(len(object)))
	require.NoError(t, err)
	payloads := file.Metadata().RowGroups[0].Columns[1]
	assert.Zero(t, payloads.ColumnIndexOffset)
	assert.Nil(t, payloads.MetaData.Statistics.MaxValue)
	rows, err := parquet.Read[row](bytes.NewReader(object), int64(len(object)))
	require.NoError(t, err)
	assert.True(t, len(rows) == 1 && rows[0] == large.row())
}

func TestACustomMarshaller(t *testing.T) {
	marshaller := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var records []record
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&records))
		w.Header().Set("X-Log-Marshal-Extension", "txt")
		for _, r := range records {
			_, _ = w.Write(r.Bytes)
		}
	}))
	_, objects := startStore(t, StoreConfig{Format: "other", MarshallerURL: marshaller, BatchSize: 2})
	object := <-objects
	assert.Regexp(t, named("request.txt askASK"), object.path+" "+string(object.body))
}

func TestABusySinkGetsTheEventLater(t *testing.T) {
	for status, want := range map[int]string{429: sent, 503: sent, 400: failed, 500: failed} {
		var posts atomic.Int32
		l := start(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if assert.Equal(t, "a", string(body)); posts.Add(1) == 1 {
				w.Header().Set("Retry-After", "0")
				w.WriteHeader(status)
			}
		})), func(c *Config) { c.Responses = false })
		predict(l, "a")
		l.Close(time.Minute)
		assert.Equal(t, 1, l.count(want), status)
	}
}

func TestPastTheBudget(t *testing.T) {
	budget := httpbody.NewBudget(QueueShare * 2000)
	l := start(t, serve(t, recordTo(make(chan delivery, 9))), func(c *Config) { c.Budget = budget })
	defer l.Close(time.Minute)
	assert.EqualValues(t, 2000, l.cfg.QueueBytes, "the queue is part of the budget")

	others := budget.NewHold()
	w := httptest.NewRecorder()
	l.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		require.True(t, others.TryTake(budget.Size()-1))
		_, _ = io.WriteString(w, "whole")
	})).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader("a")))
	assert.Equal(t, "whole", w.Body.String(), "a reply does not wait for its copy")
	assert.Equal(t, 1, l.count(noMemory))

	synctest.Test(t, func(t *testing.T) { assert.Contains(t, predict(l, "more"), "no memory free") })
}
