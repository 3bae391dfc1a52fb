// Crasher runs as an ephemeral container beside a Go program, and on request makes that crash.
// Deleting a pod would not do: even with no grace period, it gets to stop in good order.
package main

import (
	"log"
	"net/http"
	"os"
	"syscall"
)

func main() {
	http.HandleFunc("/ready", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/crash", func(w http.ResponseWriter, _ *http.Request) {
		// A container's first process ignores a SIGKILL from inside the container.
		target, err := os.FindProcess(1)
		if err == nil {
			err = target.Signal(syscall.SIGABRT)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	log.Fatal(http.ListenAndServe(":9000", nil))
}
