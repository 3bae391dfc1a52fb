//go:build e2e

package tests

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

type batched struct {
	predictions
	BatchID string `json:"batchId"`
}

func TestLoggerAndBatcher(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.startPeer()
	service := f.service(f.uploadModel())
	rows := int32(len(quiz.Flowers))
	service.Spec.Predictor.Logger = &v1beta1.LoggerSpec{Mode: v1beta1.LogAll, URL: new("http://peer/sink")}
	service.Spec.Predictor.Batcher = &v1beta1.Batcher{MaxBatchSize: &rows, MaxLatency: new(int32(25_000))} // so only a full batch is sent
	f.serve(service)
	type event struct{ ID, Type, Source, Body string }
	f.eventually("the first event, which shows that the route and the sink work", func(context.Context) error {
		if f.requireRightAnswers(service); len(awaitAnswer[[]event](f, "peer", "/events", nil)) == 0 {
			return errors.New("there is none")
		}
		return nil
	})

	replies := make([]batched, rows)
	var callers sync.WaitGroup
	for i := range replies {
		callers.Go(func() {
			var err error
			replies[i], err = jsonhttp.Post[batched](t.Context(), env.GatewayClient(), service.Status.URL+"/v1/models/iris:predict", instances{quiz.Flowers[i : i+1]})
			assert.NoError(t, err)
		})
	}
	callers.Wait()
	require.NotEmpty(t, replies[0].BatchID)

	pod := f.onlyPod(service).Name
	for i, reply := range replies {
		require.Equal(t, batched{predictions{quiz.Species[i : i+1]}, replies[0].BatchID}, reply)
		sent, err := json.Marshal(instances{quiz.Flowers[i : i+1]})
		require.NoError(t, err)
		var response event
		f.eventually("the two events of a request", func(context.Context) error {
			events := awaitAnswer[[]event](f, "peer", "/events", nil)
			for _, request := range events {
				for _, response = range events {
					if strings.TrimSpace(request.Body) == string(sent) && request.Type == "org.kubeflow.serving.inference.request" &&
						response.ID == request.ID && response.Type == "org.kubeflow.serving.inference.response" {
						return nil
					}
				}
			}
			return fmt.Errorf("the sink has %v", events)
		})
		var logged batched
		require.NoError(t, json.Unmarshal([]byte(response.Body), &logged))
		require.Equal(t, reply, logged)
		require.Equal(t, pod, response.Source)
	}
}

func TestLoggingToS3(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	service := f.service(f.uploadModel())
	service.Spec.Predictor.Logger = &v1beta1.LoggerSpec{Mode: v1beta1.LogRequest, URL: new(stack.S3URI("logs")), Storage: &v1beta1.LoggerStorageSpec{
		StorageSpec:        v1beta1.StorageSpec{Path: new("audit"), Key: new("unused"), Parameters: map[string]string{"format": "json"}},
		ServiceAccountName: new(stack.ModelAccount),
	}}
	f.serve(service)
	f.requireRightAnswers(service)

	payloads := []string{"one payload", "another"}
	for _, payload := range payloads {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, service.Status.URL+"/v1/models/iris:predict", strings.NewReader(payload))
		require.NoError(t, err)
		req.Header.Set("Ce-Id", "same")
		resp, err := env.GatewayClient().Do(req)
		require.NoError(t, err)
		resp.Body.Close()
	}
	f.eventually("a record of each request", func(ctx context.Context) error {
		objects, err := env.Objects(ctx, "logs/"+f.namespace+"/iris/predictor/audit")
		var stored []string
		for _, object := range objects {
			var record struct {
				ID    string
				Bytes []byte
			}
			if json.Unmarshal(object, &record) == nil && record.ID == "same" {
				stored = append(stored, string(record.Bytes))
			}
		}
		if slices.Sort(stored); err == nil && !slices.Equal(stored, slices.Sorted(slices.Values(payloads))) {
			return fmt.Errorf("the store has %q", stored)
		}
		return err
	})
}

func TestTrainedModels(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	service := f.service("")
	service.Spec.Predictor.Model.StorageURI = nil
	service.Spec.Predictor.Model.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("128Mi")}
	f.create(service)
	add := func(name, uri string) *v1alpha1.TrainedModel {
		m := &v1alpha1.TrainedModel{ObjectMeta: f.meta(name), Spec: v1alpha1.TrainedModelSpec{
			InferenceService: service.Name, Model: v1alpha1.ModelSpec{StorageURI: uri, Framework: "softmax", Memory: resource.MustParse("1Mi")},
		}}
		f.create(m)
		return m
	}
	uri, loudSpecies := f.uploadLoudModel()
	plain, loud, absent := add("plain", f.uploadModel()), add("loud", uri), add("absent", stack.S3URI(f.key("absent")))
	pod := f.readyPod(service)
	// The kubelet refreshes a ConfigMap's volume about once a minute, and whenever its pod changes.
	hurry := func() { f.annotate(&pod, "example.com/refresh", rand.Text()) }
	loaded := func(m *v1alpha1.TrainedModel, want string) string {
		require.NoError(t, env.WaitFor(t.Context(), m, "to report Loaded "+want, func() error {
			if c := m.Status.Condition(v1alpha1.Loaded); c == nil || string(c.Status)+c.Reason != want || !m.Status.IsTrue(serving.Ready) {
				hurry()
				return fmt.Errorf("its conditions are %+v", m.Status.Conditions)
			}
			return nil
		}))
		return m.Status.Condition(v1alpha1.Loaded).Message
	}
	predict := func(m *v1alpha1.TrainedModel) []string {
		got, err := stack.Call[predictions](t.Context(), env, m.Status.URL, instances{quiz.Flowers})
		require.NoError(t, err)
		return got.Predictions
	}
	loaded(plain, "True")
	loaded(loud, "True")
	require.Contains(t, loaded(absent, "FalseDownloadFailed"), "absent")
	require.Equal(t, quiz.Species, predict(plain))
	require.Equal(t, loudSpecies, predict(loud))
	require.Contains(t, f.berth(0, "predict", "tm/loud", "-d", f.json(quiz.Flowers)), f.json(loudSpecies))
	require.Regexp(t, `(?s)Cause:  DownloadFailed.*InferenceService iris  Ready.*Pod `+pod.Name, f.berth(1, "status", "absent"))

	for _, m := range []*v1alpha1.TrainedModel{loud, plain} {
		require.Equal(t, quiz.Species, predict(plain))
		require.NoError(t, env.Delete(t.Context(), m))
		f.eventually("the server to unload "+m.Name, func(ctx context.Context) error {
			hurry()
			if _, err := jsonhttp.Post[any](ctx, env.GatewayClient(), m.Status.URL, instances{quiz.Flowers}); err == nil || !strings.Contains(err.Error(), "is not loaded") {
				return fmt.Errorf("it does not say so: %w", err)
			}
			return nil
		})
	}
	require.Equal(t, pod.UID, f.onlyPod(service).UID)

	require.NoError(t, env.Delete(t.Context(), service))
	f.waitUntilGone(absent)
}
