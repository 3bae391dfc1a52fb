// Command example-transformer stands in front of the iris model. It takes flowers with named
// measurements in millimetres, and answers with each species' full name.
package main

import (
	"errors"
	"flag"
	"log"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
)

type flower struct {
	SepalLength float64 `json:"sepal_length_mm"`
	SepalWidth  float64 `json:"sepal_width_mm"`
	PetalLength float64 `json:"petal_length_mm"`
	PetalWidth  float64 `json:"petal_width_mm"`
}

func (f flower) centimetres() []float64 {
	return []float64{f.SepalLength / 10, f.SepalWidth / 10, f.PetalLength / 10, f.PetalWidth / 10}
}

type request[Instance any] struct {
	Instances []Instance `json:"instances"`
}

type response struct {
	Predictions []string `json:"predictions"`
}

func main() {
	// Berth passes these flags to every transformer.
	name := flag.String("model_name", "model", "name of the model")
	predictorHost := flag.String("predictor_host", "", "host, and perhaps port, of the predictor")
	port := flag.Int("http_port", 8080, "port to serve on")
	flag.Int("workers", 0, "passed with containerConcurrency, and unused: each request has its own goroutine")
	flag.Parse()
	if *predictorHost == "" {
		log.Fatal("--predictor_host is required")
	}
	if err := jsonhttp.ListenAndServe("", *port, newHandler(*name, *predictorHost)); err != nil {
		log.Fatal(err)
	}
}

func newHandler(modelName, predictorHost string) http.Handler {
	path := "/v1/models/" + url.PathEscape(modelName) + ":predict"
	t := transformer{client: &http.Client{Timeout: time.Minute}, predictURL: "http://" + predictorHost + path}
	mux := http.NewServeMux()
	mux.Handle("POST "+path, jsonhttp.Handle(t.predict))
	return mux
}

type transformer struct {
	client     *http.Client
	predictURL string
}

func (t transformer) predict(r *http.Request, in request[flower]) (response, error) {
	var rows request[[]float64]
	for i, f := range in.Instances {
		row := f.centimetres()
		if slices.Min(row) <= 0 {
			return response{}, jsonhttp.Errorf(http.StatusBadRequest,
				"flower %d needs a positive sepal_length_mm, sepal_width_mm, petal_length_mm and petal_width_mm", i)
		}
		rows.Instances = append(rows.Instances, row)
	}
	out, err := jsonhttp.Post[response](r.Context(), t.client, t.predictURL, rows)
	// The predictor's own refusal passes through with its status.
	if _, refused := errors.AsType[*jsonhttp.Error](err); err != nil && !refused {
		err = jsonhttp.Errorf(http.StatusBadGateway, "calling the predictor: %v", err)
	}
	for i, species := range out.Predictions {
		out.Predictions[i] = "Iris " + species
	}
	return out, err
}
