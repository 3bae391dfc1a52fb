// Command example-server is a complete model server in a few hundred lines. It serves softmax
// models over the v1 protocol and the Open Inference Protocol (v2). See docs/custom-runtime.md.
package main

import (
	"flag"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
)

func main() {
	name := flag.String("model_name", "model", "name of the model that lies directly in --model_dir")
	dir := flag.String("model_dir", "/mnt/models", "folder that holds model.json, or one subfolder per model")
	host := flag.String("http_host", "", "address to serve on (default all)")
	port := flag.Int("http_port", 8080, "port to serve on")
	flag.Parse()

	// An oci:// model's folder appears only once the container that holds it has started.
	if os.Getenv("MODEL_INIT_MODE") == "async" {
		waitFor(*dir)
	}
	// Loading comes before listening, so the default TCP readiness probe tells the truth.
	models, err := openRepository(*dir, *name)
	if err != nil {
		log.Fatal(err)
	}
	if err := jsonhttp.ListenAndServe(*host, *port, newHandler(models)); err != nil {
		log.Fatal(err)
	}
}

// waitFor gives dir a minute to appear.
func waitFor(dir string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if _, err := os.Stat(dir); err == nil {
			return
		}
	}
}

func newHandler(models *repository) http.Handler {
	mux := http.NewServeMux()
	v1{models}.register(mux)
	v2{models}.register(mux)
	return mux
}
