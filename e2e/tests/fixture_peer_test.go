//go:build e2e

package tests

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

type instances struct {
	Instances [][]float64 `json:"instances"`
}

type predictions struct {
	Predictions []string `json:"predictions"`
}

// startPeer runs e2e/internal/peer behind the Service peer.
func (f *fixture) startPeer() {
	f.t.Helper()
	f.apply("peer.yaml", map[string]string{"Namespace": f.namespace, "Image": f.load(image.Peer)})
}

// postOnce posts once to port 8080 of a pod behind a Service.
func postOnce[Out any](ctx context.Context, f *fixture, service, path string, in any) (Out, error) {
	client := env.HTTPClient(kube.Endpoint{Namespace: f.namespace, Service: service, PodPort: 8080})
	return jsonhttp.Post[Out](ctx, client, "http://"+service+path, in)
}

// awaitAnswer is postOnce, for as long as it fails.
func awaitAnswer[Out any](f *fixture, service, path string, in any) (out Out) {
	f.t.Helper()
	f.eventually("an answer from "+service, func(ctx context.Context) (err error) {
		out, err = postOnce[Out](ctx, f, service, path, in)
		return err
	})
	return out
}

// startTraffic has the peer post the quiz to a URL until the end of the test.
func (f *fixture) startTraffic(url string, callers int) {
	f.t.Helper()
	body, err := json.Marshal(instances{quiz.Flowers})
	require.NoError(f.t, err)
	awaitAnswer[any](f, "peer", "/load", struct {
		URL, Body string
		Callers   int
	}{url, string(body), callers})
	f.requireNoFailedRequest()
}

// requireNoFailedRequest waits for further requests to each URL of startTraffic. All so far must have succeeded.
func (f *fixture) requireNoFailedRequest() {
	f.t.Helper()
	const ok, further = "200 OK", 25
	type outcomes = map[string]map[string]int
	before, now := awaitAnswer[outcomes](f, "peer", "/outcomes", nil), outcomes{}
	f.eventually("further requests", func(context.Context) error {
		now = awaitAnswer[outcomes](f, "peer", "/outcomes", nil)
		for url, counts := range now {
			if len(counts) < 2 && counts[ok] < before[url][ok]+further {
				return fmt.Errorf("%s has given %v", url, counts)
			}
		}
		return nil
	})
	require.NotEmpty(f.t, now)
	for url, counts := range now {
		require.Equal(f.t, map[string]int{ok: counts[ok]}, counts, url)
	}
}

// predictURL is where pods ask a service's predictor.
func predictURL(service *v1beta1.InferenceService) string {
	return "http://" + predictorName(service) + "/v1/models/" + service.Name + ":predict"
}

// uploadLoudModel stores an iris model that answers in capitals, and returns its URI and its answers to the quiz.
func (f *fixture) uploadLoudModel() (uri string, species []string) {
	f.t.Helper()
	model, err := softmax.Parse(quiz.Model)
	require.NoError(f.t, err)
	for i := range model.Classes {
		model.Classes[i].Name = strings.ToUpper(model.Classes[i].Name)
	}
	content, err := json.Marshal(model)
	require.NoError(f.t, err)
	f.upload(f.key("loud/"+softmax.FileName), content)
	for _, name := range quiz.Species {
		species = append(species, strings.ToUpper(name))
	}
	return stack.S3URI(f.key("loud")), species
}
